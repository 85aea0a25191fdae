//! Gathering an operation's fields from a request's path, query, headers and body, within bounds.

use std::any::TypeId;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request};
use bytes::Bytes;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use stepwell::{Code, Error, Result, Size, parse_json};
use tokio::sync::OwnedSemaphorePermit;

use super::gate::{BODY_BUDGET, Caller, busy};

pub const MAX_JSON: Size = Size::mib(32);
const VALUE_BYTES: usize = 80;
/// A longer body is parsed away from the threads that serve.
const QUICK_TO_PARSE: usize = 1 << 20;
/// The longest pause in a body.
const PATIENCE: Duration = Duration::from_secs(30);

pub type PathParams = Result<RawPathParams, RawPathParamsRejection>;

/// What is needed of an operation's schema to read a request.
pub struct Shape {
    /// The fields that are numbers or flags, which a query has as text.
    scalars: Vec<String>,
    has_key: bool,
}

impl Shape {
    pub fn of<T: JsonSchema + 'static>() -> &'static Self {
        static KNOWN: LazyLock<Mutex<HashMap<TypeId, &'static Shape>>> = LazyLock::new(Mutex::default);
        KNOWN
            .lock()
            .entry(TypeId::of::<T>())
            .or_insert_with(|| Box::leak(Self::new(schemars::schema_for!(T).as_value()).into()))
    }

    fn new(schema: &Value) -> Self {
        let is_scalar = |field: &Value| {
            matches!(field["type"].as_str().or(field["type"][0].as_str()), Some("integer" | "boolean"))
        };
        let fields = schema["properties"].as_object().into_iter().flatten();
        let scalars = fields.filter(|(_, field)| is_scalar(field)).map(|(name, _)| name.clone()).collect();
        Self { scalars, has_key: schema["properties"].get("key").is_some() }
    }
}

fn refuse(message: String) -> Error {
    Error::new(Code::Usage, message).hint("/openapi.json describes each request")
}

/// Also returns the body's share of memory, to hold while the fields are.
pub async fn fields(
    caller: &Caller,
    shape: &Shape,
    path: PathParams,
    request: Request,
) -> Result<(Value, Vec<OwnedSemaphorePermit>)> {
    let (head, body) = request.into_parts();
    let (bytes, held) = read(caller, body).await?;
    let text = str::from_utf8(&bytes).map_err(|cause| refuse(format!("the body is not UTF-8: {cause}")))?;
    let body = match text.trim_start_matches('\u{feff}').trim_start() {
        "" => Map::new(),
        text => match parse(text).map_err(|cause| refuse(format!("the body is not JSON: {cause}")))? {
            Value::Object(fields) => fields,
            _ => return Err(refuse("the body is not a JSON object".into())),
        },
    };
    Ok((add_head(body, shape, path, &head)?, held))
}

fn parse(text: &str) -> serde_json::Result<Value> {
    if text.len() > QUICK_TO_PARSE {
        tokio::task::block_in_place(|| parse_json(text))
    } else {
        parse_json(text)
    }
}

/// A field that is given in two places must be the same in both.
pub fn add_head(
    mut fields: Map<String, Value>,
    shape: &Shape,
    path: PathParams,
    head: &http::request::Parts,
) -> Result<Value> {
    let path = path.map_err(|cause| refuse(cause.body_text()))?;
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    // The IETF's draft puts a key in quotes.
    let keys = head.headers.get_all("idempotency-key").iter().filter(|_| shape.has_key).map(
        |key| -> Result<(Cow<str>, Cow<str>)> {
            let key = str::from_utf8(key.as_bytes())
                .map_err(|_| refuse("`Idempotency-Key` is not UTF-8".into()))?;
            Ok((
                "key".into(),
                key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key).into(),
            ))
        },
    );
    for pair in path.iter().map(|(name, text)| (name.into(), text.into())).chain(query).map(Ok).chain(keys) {
        let (name, text) = pair?;
        let scalar =
            shape.scalars.iter().any(|scalar| *scalar == name).then(|| parse_json(&text).ok()).flatten();
        let value = scalar.unwrap_or_else(|| text.into());
        if fields
            .insert(name.to_string(), value.clone())
            .is_some_and(|other| !other.is_null() && other != value)
        {
            return Err(refuse(format!("`{name}` is given twice, with different values")));
        }
    }
    Ok(fields.into())
}

pub fn decode<T: DeserializeOwned>(fields: Value) -> Result<T> {
    serde_path_to_error::deserialize(fields).map_err(|cause| refuse(format!("{:.500}", cause.to_string())))
}

/// A body's pieces, up to a limit.
pub struct Chunks {
    body: Body,
    left: u64,
    limit: Size,
}

impl Chunks {
    pub fn new(body: Body, limit: Size) -> Self {
        Self { body, left: limit.0, limit }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let too_large =
            || Error::new(Code::TooLarge, format!("the body is larger than the limit of {}", self.limit));
        if self.body.size_hint().lower() > self.left {
            return Err(too_large());
        }
        let frame = tokio::time::timeout(PATIENCE, self.body.frame())
            .await
            .map_err(|_| refuse("the body stopped coming".into()))?;
        let Some(frame) =
            frame.transpose().map_err(|cause| refuse(format!("the body broke off: {cause}")))?
        else {
            return Ok(None);
        };
        let data = frame.into_data().unwrap_or_default();
        self.left = self.left.checked_sub(data.len() as u64).ok_or_else(too_large)?;
        Ok(Some(data))
    }
}

pub async fn read(caller: &Caller, body: Body) -> Result<(Vec<u8>, Vec<OwnedSemaphorePermit>)> {
    let mut weight = 0;
    let (mut chunks, mut bytes, mut held) =
        (Chunks::new(body, MAX_JSON), Vec::new(), Vec::<OwnedSemaphorePermit>::new());
    while let Some(data) = chunks.next().await? {
        // Parsed, each value takes far more room than its text.
        let more = data.len() + VALUE_BYTES * memchr::memchr3_iter(b',', b'[', b'{', &data).count();
        weight += more;
        if weight > BODY_BUDGET[1] {
            return Err(Error::new(
                Code::TooLarge,
                "the body has too many values: over about a million commas and brackets",
            )
            .hint("upload bulky data as a file"));
        }
        for (at, budget) in caller.share.bodies.iter().enumerate() {
            let more =
                budget.clone().try_acquire_many_owned(more as u32).map_err(|_| busy("large requests"))?;
            match held.get_mut(at) {
                Some(held) => held.merge(more),
                None => held.push(more),
            }
        }
        bytes.extend_from_slice(&data);
    }
    Ok((bytes, held))
}
