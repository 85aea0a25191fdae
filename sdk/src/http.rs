//! A blocking HTTP client over `wasi:http`.
//!
//! It neither retries nor follows redirects. Whether a request may be sent again is the host's
//! decision, made from the step's grants.

use std::fmt::Display;
use std::io::{Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};

use crate::Error;

/// Starts a GET request.
pub fn get(url: impl Into<String>) -> Request {
    Request::new("GET", url)
}

/// Starts a POST request.
pub fn post(url: impl Into<String>) -> Request {
    Request::new("POST", url)
}

/// A request that has not been sent.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `send`"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        Self { method: method.to_ascii_uppercase(), url: url.into(), headers: Vec::new(), body: Vec::new() }
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Sets the body to `value` as JSON, with its content type.
    pub fn json(self, value: &impl Serialize) -> Result<Self, Error> {
        let body = serde_json::to_vec(value).map_err(|cause| self.invalid(cause))?;
        Ok(self.header("content-type", "application/json").body(body))
    }

    /// Sends the request and reads the whole response, whatever its status.
    ///
    /// # Errors
    ///
    /// `http-invalid` (permanent) for a malformed request, `http-denied` (permanent) for one outside
    /// the step's grants, and `http-failed` (retryable) when no whole answer came.
    pub fn send(self) -> Result<Response, Error> {
        let request = self.head()?;
        let body = request.body().expect("the body is taken once");
        let future = outgoing_handler::handle(request, None).map_err(|code| self.refusal(code))?;
        // A write fails when the host has given up on the request, and then the future says why.
        let written = write(body, &self.body);
        future.subscribe().block();
        let answer = future.get().expect("the future is ready").expect("the answer is taken once");
        let response = answer.map_err(|code| self.refusal(code))?;
        written.and_then(|()| read(&response)).map_err(|cause| self.failed(cause))
    }

    fn head(&self) -> Result<OutgoingRequest, Error> {
        let uri: http::Uri = self.url.parse().map_err(|cause| self.invalid(cause))?;
        let scheme = match uri.scheme_str() {
            Some("http") => Scheme::Http,
            Some("https") => Scheme::Https,
            _ => return Err(self.invalid("the URL must begin with http:// or https://")),
        };
        let method = match self.method.as_str() {
            "GET" => Method::Get,
            "HEAD" => Method::Head,
            "POST" => Method::Post,
            "PUT" => Method::Put,
            "PATCH" => Method::Patch,
            "DELETE" => Method::Delete,
            "OPTIONS" => Method::Options,
            other => Method::Other(other.to_owned()),
        };
        let target = match uri.query() {
            Some(query) => format!("{}?{query}", uri.path()),
            None => uri.path().to_owned(),
        };
        let headers = Fields::from_list(&self.headers).map_err(|cause| self.invalid(cause))?;
        let request = OutgoingRequest::new(headers);
        request
            .set_method(&method)
            .and_then(|()| request.set_scheme(Some(&scheme)))
            .and_then(|()| request.set_authority(uri.authority().map(http::uri::Authority::as_str)))
            .and_then(|()| request.set_path_with_query(Some(&target)))
            .map_err(|()| self.invalid("the method or the URL is malformed"))?;
        Ok(request)
    }

    fn invalid(&self, cause: impl Display) -> Error {
        Error::permanent("http-invalid", self.describe(cause))
    }

    fn failed(&self, cause: impl Display) -> Error {
        Error::retryable("http-failed", self.describe(cause))
    }

    fn refusal(&self, code: ErrorCode) -> Error {
        match code {
            ErrorCode::HttpRequestDenied => Error::permanent("http-denied", self.describe("not granted")),
            other => self.failed(other),
        }
    }

    fn describe(&self, cause: impl Display) -> String {
        format!("{} {}: {cause}", self.method, self.url)
    }
}

fn write(body: OutgoingBody, bytes: &[u8]) -> std::io::Result<()> {
    // The stream is a child of the body, and must be dropped before the body is finished.
    {
        let mut stream = body.write().expect("the stream is taken once");
        stream.write_all(bytes)?;
        Write::flush(&mut stream)?;
    }
    OutgoingBody::finish(body, None).map_err(std::io::Error::other)
}

fn read(response: &IncomingResponse) -> std::io::Result<Response> {
    let incoming = response.consume().expect("the body is taken once");
    let mut body = Vec::new();
    incoming.stream().expect("the stream is taken once").read_to_end(&mut body)?;
    Ok(Response { status: response.status(), headers: response.headers().entries(), body })
}

/// A whole response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

impl Response {
    /// Turns a status other than 2xx into an error such as `http-404`. Of those, 408, 429 and 5xx
    /// are retryable.
    pub fn success(self) -> Result<Self, Error> {
        const EXCERPT: usize = 512;
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let excerpt = String::from_utf8_lossy(&self.body[..self.body.len().min(EXCERPT)]);
        Err(Error {
            code: format!("http-{}", self.status),
            message: format!("the server answered {}: {excerpt}", self.status),
            retry: matches!(self.status, 408 | 429 | 500..),
        })
    }

    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| &value[..])
    }

    /// The body as UTF-8, or the permanent error `response-invalid`.
    pub fn text(&self) -> Result<&str, Error> {
        str::from_utf8(&self.body).map_err(|cause| Error::permanent("response-invalid", cause))
    }

    /// The body as JSON, or the permanent error `response-invalid`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_slice(&self.body).map_err(|cause| Error::permanent("response-invalid", cause))
    }
}
