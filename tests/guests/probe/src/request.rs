//! Requests through raw `wasi:http`. A reply is `{"status", "body"}` or `{"error"}`.

use std::io::{Read, Write};
use std::time::Duration;

use serde_json::{Value, json};
use wasip2::clocks::monotonic_clock;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};
use wasip2::io::poll::{Pollable, poll};

/// A request that was handed to the host, and whose reply has not been read.
pub struct Pending(Result<FutureIncomingResponse, ErrorCode>);

impl Pending {
    /// The URL's path reaches the host exactly as it is spelt.
    pub fn start(method: &str, url: &str, headers: &[(String, String)], bytes: &[u8]) -> Self {
        let (scheme, rest) = url.split_once("://").expect("a scheme");
        let (authority, path) = rest.split_at(rest.find('/').expect("a path"));
        let fields = Fields::new();
        for (name, value) in headers {
            if fields.append(name, value.as_bytes()).is_err() {
                return Self(Err(ErrorCode::InternalError(Some(format!("the header {name} is forbidden")))));
            }
        }
        let request = OutgoingRequest::new(fields);
        let method = match method {
            "GET" => Method::Get,
            "POST" => Method::Post,
            other => Method::Other(other.to_owned()),
        };
        let scheme = if scheme == "https" { Scheme::Https } else { Scheme::Http };
        request.set_method(&method).expect("a valid method");
        request.set_scheme(Some(&scheme)).expect("a valid scheme");
        request.set_authority(Some(authority)).expect("a valid authority");
        request.set_path_with_query(Some(path)).expect("a valid path");

        let body = request.body().expect("the body is taken once");
        let future = outgoing_handler::handle(request, None);
        if future.is_ok() {
            // These fail when the host has given up on the request, and then the future says why.
            let mut stream = body.write().expect("the stream is taken once");
            let _ = stream.write_all(bytes).and_then(|()| Write::flush(&mut stream));
            drop(stream);
            let _ = OutgoingBody::finish(body, None);
        }
        Self(future)
    }

    fn subscribe(&self) -> Pollable {
        self.0.as_ref().map_or_else(|_| monotonic_clock::subscribe_duration(0), |future| future.subscribe())
    }

    pub fn finish(self) -> Value {
        self.read().unwrap_or_else(|error| json!({"error": error}))
    }

    /// Drops the response's future if the time runs out first.
    pub fn finish_within(self, time: Duration) -> Value {
        let ready = poll(&[&self.subscribe(), &monotonic_clock::subscribe_duration(time.as_nanos() as u64)]);
        if ready.contains(&0) { self.finish() } else { json!({"error": "gave up"}) }
    }

    fn read(self) -> Result<Value, String> {
        let future = self.0.map_err(|code| code.to_string())?;
        future.subscribe().block();
        let answer = future.get().expect("the future is ready").expect("the answer is taken once");
        let response = answer.map_err(|code| code.to_string())?;
        let incoming = response.consume().expect("the body is taken once");
        let mut body = String::new();
        let mut stream = incoming.stream().expect("the stream is taken once");
        stream.read_to_string(&mut body).map_err(|cause| cause.to_string())?;
        Ok(json!({"status": response.status(), "body": body}))
    }
}

/// Reads each reply as it becomes ready, and lists them in that order.
pub fn finish_all(mut pending: Vec<Pending>) -> Value {
    let mut replies = Vec::new();
    while !pending.is_empty() {
        // A pollable is a child of its future, and must be dropped first.
        let first = {
            let pollables: Vec<_> = pending.iter().map(Pending::subscribe).collect();
            poll(&pollables.iter().collect::<Vec<_>>())[0]
        };
        replies.push(pending.remove(first as usize).finish());
    }
    Value::Array(replies)
}
