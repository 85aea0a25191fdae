//! The routes whose bodies are bytes: modules and uploads going in, and a run's files coming out.

use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::header;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use stepwell::{Action, AddOptions, Clearance, Digest, Entry, Error, MAX_MODULE, Name, Result, Size};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::gate::{Caller, busy};
use super::problem::{Problem, json};
use super::request::{self, Chunks, PathParams, Shape};
use crate::doors::ops::{Listing, Upload};

const MAX_UPLOAD: Size = Size::mib(1024);

/// Validate, store and compile a module, and point a name at it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddModule {
    module: Name,
    /// Refuse the bytes unless they have this digest.
    sha256: Option<Digest>,
    /// Accept a new version that asks for more than the one before.
    #[serde(default)]
    yes: bool,
}

/// Keep a file for a day, for the inputs of runs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UploadFile {
    /// The file that a step finds has the extension of this name.
    name: Option<String>,
}

/// Give a file of a run's workspace, or list a directory as JSON.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetFile {
    run: String,
    #[serde(default)]
    path: PathBuf,
}

pub fn split<T: DeserializeOwned + JsonSchema + 'static>(
    path: PathParams,
    request: Request,
) -> Result<(T, Body)> {
    let (head, body) = request.into_parts();
    Ok((request::decode(request::add_head(Default::default(), Shape::of::<T>(), path, &head)?)?, body))
}

/// Into a file that has no name, so that a slow sender holds no memory and a lost one leaves nothing.
async fn spool(caller: &Caller, body: Body, limit: Size) -> Result<File> {
    let home = caller.stepwell.home_path();
    let failed = |cause| Error::home(home, cause);
    let (mut chunks, mut file) =
        (Chunks::new(body, limit), tokio::fs::File::from(tempfile::tempfile_in(home).map_err(failed)?));
    while let Some(data) = chunks.next().await? {
        file.write_all(&data).await.map_err(failed)?;
    }
    file.flush().await.map_err(failed)?;
    let mut file = file.into_std().await;
    file.rewind().map(|()| file).map_err(failed)
}

pub async fn add_module(
    Extension(caller): Extension<Arc<Caller>>,
    path: PathParams,
    request: Request,
) -> Result<Response, Problem> {
    caller.stepwell.require(Action::Modules).await?;
    let (AddModule { module, sha256, yes }, body) = split(path, request)?;
    let _turn = caller.share.uploads.try_acquire().map_err(|_| busy("uploads of this namespace"))?;
    let (mut chunks, mut wasm) = (Chunks::new(body, MAX_MODULE), Vec::new());
    while let Some(data) = chunks.next().await? {
        wasm.extend_from_slice(&data);
    }
    Ok(json(&caller.stepwell.add_module(module, wasm, AddOptions { sha256, accept_wider: yes }).await?))
}

pub async fn upload(
    Extension(caller): Extension<Arc<Caller>>,
    path: PathParams,
    request: Request,
) -> Result<Response, Problem> {
    caller.stepwell.admit(Clearance::Agent)?;
    let (UploadFile { name }, body) = split(path, request)?;
    let _turn = caller.share.uploads.try_acquire().map_err(|_| busy("uploads of this namespace"))?;
    let file = spool(&caller, body, MAX_UPLOAD).await?;
    Ok(json(&Upload { id: caller.stepwell.upload(&name.unwrap_or_default(), file).await? }))
}

pub async fn download(
    Extension(caller): Extension<Arc<Caller>>,
    path: PathParams,
    request: Request,
) -> Result<Response, Problem> {
    let (GetFile { run, path }, _) = split(path, request)?;
    let file = match caller.stepwell.get(&caller.stepwell.find(&run).await?, &path).await? {
        Entry::Directory(entries) => return Ok(json(&Listing { entries })),
        Entry::File(file) => file,
    };
    // Whatever a step wrote, no browser shows it as a page of this site.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, "attachment".to_owned()),
        (header::CONTENT_LENGTH, file.metadata().map_err(Error::internal)?.len().to_string()),
    ];
    // The caller keeps its place until the last byte.
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from(file), 256 << 10)
        .inspect(move |_| drop(caller.clone()));
    Ok((headers, Body::from_stream(chunks)).into_response())
}
