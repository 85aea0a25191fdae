//! The console's files, which are inside the binary. They hold no data, and so need no token.

use axum::response::{IntoResponse, Response};
use http::{Method, Uri, header};
use stepwell::{Code, Error};

use super::problem::Problem;

#[derive(rust_embed::Embed)]
#[folder = "console"]
struct Assets;

pub async fn asset(method: Method, uri: Uri) -> Result<Response, Problem> {
    let name = if uri.path() == "/" { Some("index.html") } else { uri.path().strip_prefix("/console/") };
    let file = name.filter(|_| matches!(method, Method::GET | Method::HEAD)).and_then(Assets::get);
    let file = file.ok_or_else(|| {
        Error::new(Code::NotFound, "there is no such route").hint("/openapi.json lists them")
    })?;
    Ok(([(header::CONTENT_TYPE, format!("{}; charset=utf-8", file.metadata.mimetype()))], file.data)
        .into_response())
}
