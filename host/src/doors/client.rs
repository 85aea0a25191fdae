//! A server, as the command line and `stepwell mcp` reach it. It repeats no request that may have arrived.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use http::{Method, Request, Response, header};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stepwell::{AddOptions, Added, Code, Entry, Error, Name, Result, Stepwell};

use super::ops::{FILES_PATH, Listing, MODULE_PATH, NAMESPACE_HEADER, Operation, UPLOADS_PATH, Upload};

pub type Body = BoxBody<Bytes, std::io::Error>;
pub type Http = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Body>;

/// Trusts what the steps of this home would.
pub fn http(home: &Path) -> Result<Http> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(10)));
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    let connector = HttpsConnectorBuilder::new().with_tls_config(Stepwell::client_tls(home)?).https_or_http();
    let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    // Sooner than the server closes an idle connection.
    Ok(builder.pool_idle_timeout(Duration::from_secs(10)).build(connector.enable_http1().wrap_connector(tcp)))
}

pub fn body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed()
}

/// An error with all of its causes.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

#[derive(Clone)]
pub struct Client {
    http: Http,
    base: String,
    token: String,
    namespace: Option<Name>,
}

impl Client {
    pub fn new(url: &str, token: &str, namespace: Option<Name>) -> Result<Self> {
        let base = url::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            Error::new(Code::Usage, format!("`{url}` is not a server's URL"))
                .hint("write it as http://127.0.0.1:7070")
        })?;
        let (http, base) = (http(&Stepwell::default_home()?)?, base.as_str().trim_end_matches('/').into());
        Ok(Self { http, base, token: token.trim().into(), namespace })
    }

    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        let mut fields =
            serde_json::to_value(operation).map_err(|cause| Error::new(Code::Usage, cause.to_string()))?;
        let path = fill(O::PATH, &mut fields);
        let response = match O::METHOD {
            Method::GET | Method::DELETE => {
                self.send(O::METHOD, &(path + &query(&fields)), "application/json", body(""))
            }
            method => self.send(method, &path, "application/json", body(fields.to_string())),
        };
        self.json(response.await?).await
    }

    pub async fn add_module(&self, name: Name, wasm: Vec<u8>, options: AddOptions) -> Result<Added> {
        let mut fields = json!({ "module": name, "sha256": options.sha256, "yes": options.accept_wider });
        let target = fill(MODULE_PATH, &mut fields) + &query(&fields);
        self.json(self.send(Method::PUT, &target, "application/wasm", body(wasm)).await?).await
    }

    pub async fn upload(&self, path: &Path) -> Result<String> {
        let file = tokio::fs::File::open(path).await.and_then(|file| match path.is_dir() {
            true => Err(std::io::ErrorKind::IsADirectory.into()),
            false => Ok(file),
        });
        let file = file.map_err(|cause| {
            Error::new(Code::InputInvalid, format!("cannot read {}: {cause}", path.display()))
        })?;
        let frames = tokio_util::io::ReaderStream::with_capacity(file, 256 << 10).map_ok(Frame::data);
        let target = UPLOADS_PATH.to_owned()
            + &query(&json!({ "name": path.file_name().map(|name| name.to_string_lossy()) }));
        let response = self.send(
            Method::POST,
            &target,
            "application/octet-stream",
            BodyExt::boxed(StreamBody::new(frames)),
        );
        self.json::<Upload>(response.await?).await.map(|upload| upload.id)
    }

    pub async fn get(&self, run: &str, path: &Path) -> Result<Entry> {
        let target = format!(
            "{}/{}",
            fill(FILES_PATH, &mut json!({ "run": run })),
            encoded(&json!(path.to_string_lossy()))
        );
        let mut response =
            self.send(Method::GET, target.trim_end_matches('/'), "application/json", body("")).await?;
        if response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json") {
            return self.json::<Listing>(response).await.map(|listing| Entry::Directory(listing.entries));
        }
        let mut file: File = tempfile::tempfile().map_err(Error::internal)?;
        while let Some(frame) = response.frame().await {
            let data =
                frame.map_err(|cause| self.unreachable(&causes(&cause)))?.into_data().unwrap_or_default();
            file.write_all(&data).map_err(Error::internal)?;
        }
        file.rewind().map(|()| Entry::File(file)).map_err(Error::internal)
    }

    fn send(
        &self,
        method: Method,
        target: &str,
        kind: &str,
        body: Body,
    ) -> impl Future<Output = Result<Response<Incoming>>> + use<'_> {
        let request = Request::builder().method(method).uri(format!("{}{target}", self.base));
        let request = request
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token))
            .header(header::CONTENT_TYPE, kind);
        let request = self
            .namespace
            .iter()
            .fold(request, |request, name| request.header(NAMESPACE_HEADER, encoded(&json!(name))));
        async move {
            let request = request
                .body(body)
                .map_err(|cause| Error::new(Code::Usage, format!("cannot make the request: {cause}")))?;
            let response =
                self.http.request(request).await.map_err(|cause| self.unreachable(&causes(&cause)))?;
            if response.status().is_success() {
                Ok(response)
            } else {
                Err(self.json::<Error>(response).await?)
            }
        }
    }

    async fn json<T: DeserializeOwned>(&self, response: Response<Incoming>) -> Result<T> {
        let status = response.status();
        let bytes = response.collect().await.map_err(|cause| self.unreachable(&causes(&cause)))?.to_bytes();
        serde_json::from_slice(&bytes).map_err(|cause| {
            self.unreachable(&format!("it answered {status}, with a body that is not understood: {cause}"))
        })
    }

    fn unreachable(&self, cause: &str) -> Error {
        Error::new(Code::Unreachable, format!("no answer from {}: {cause}", self.base))
            .hint("the request may have arrived; a run that has a `--key` is safe to submit again")
    }
}

fn encoded(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string()
}

/// Moves fields into a route's path.
fn fill(route: &str, fields: &mut Value) -> String {
    let segments = route.split('/').map(|segment| {
        match segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(name) => {
                encoded(&fields.as_object_mut().and_then(|fields| fields.remove(name)).unwrap_or_default())
            }
            None => segment.to_owned(),
        }
    });
    segments.collect::<Vec<_>>().join("/")
}

fn query(fields: &Value) -> String {
    let given = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let separators = ["?"].into_iter().chain(std::iter::repeat("&"));
    separators
        .zip(given)
        .map(|(separator, (name, value))| format!("{separator}{name}={}", encoded(value)))
        .collect()
}
