//! A response as the step's output.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::value::RawValue;
use stepwell_sdk::http::Response;

#[derive(Serialize)]
pub struct Output {
    status: u16,
    headers: BTreeMap<String, String>,
    #[serde(flatten)]
    body: Body,
    /// Absent when the body is not the JSON that its type promises: the request has been answered,
    /// and failing would lose the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    json: Option<Box<RawValue>>,
}

#[derive(Serialize)]
enum Body {
    #[serde(rename = "body")]
    Text(String),
    #[serde(rename = "body_base64")]
    Base64(String),
}

impl From<Response> for Output {
    fn from(response: Response) -> Self {
        let mut headers = BTreeMap::<String, String>::new();
        for (name, value) in &response.headers {
            let value = String::from_utf8_lossy(value);
            headers
                .entry(name.to_ascii_lowercase())
                .and_modify(|earlier| *earlier = format!("{earlier}, {value}"))
                .or_insert_with(|| value.into_owned());
        }
        let json =
            headers.get("content-type").filter(|kind| is_json(kind)).and_then(|_| response.json().ok());
        let body = String::from_utf8(response.body)
            .map_or_else(|error| Body::Base64(BASE64_STANDARD.encode(error.as_bytes())), Body::Text);
        Self { status: response.status, headers, body, json }
    }
}

fn is_json(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    essence == "application/json" || essence.ends_with("+json")
}
