//! The request that a step's input describes.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use stepwell_sdk::Error;
use stepwell_sdk::http::Request;

/// Leaves a placeholder as it is, so that the host can find it.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, Value>,
    #[serde(default)]
    query: BTreeMap<String, Value>,
    body: Option<String>,
    json: Option<Box<RawValue>>,
    auth: Option<Auth>,
    /// Statuses from 400 up that succeed.
    #[serde(default)]
    pub accept_status: Vec<u16>,
}

/// `bearer` and `password` name environment variables.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Auth {
    bearer: Option<String>,
    user: Option<String>,
    password: Option<String>,
}

impl Input {
    pub fn request(&self) -> Result<Request, Error> {
        let mut request = Request::new(self.method.as_deref().unwrap_or("GET"), self.url()?);
        for (name, value) in pairs(&self.headers)? {
            request = request.header(name, value);
        }
        if let Some(auth) = &self.auth {
            if self.has_header("authorization") {
                return Err(invalid("give `auth` or an Authorization header, not both"));
            }
            request = request.header("authorization", auth.header()?);
        }
        if self.json.is_some() && !self.has_header("content-type") {
            request = request.header("content-type", "application/json");
        }
        match (&self.body, &self.json) {
            (Some(_), Some(_)) => Err(invalid("give `body` or `json`, not both")),
            (Some(body), None) => Ok(request.body(expand(body)?)),
            (None, Some(json)) => Ok(request.body(expand(json.get())?)),
            (None, None) => Ok(request),
        }
    }

    fn url(&self) -> Result<String, Error> {
        let mut url = expand(&self.url)?;
        url.truncate(url.find('#').unwrap_or(url.len()));
        for (name, value) in pairs(&self.query)? {
            let [name, value] = [name, &value].map(|text| utf8_percent_encode(text, RESERVED));
            let separator = if url.contains('?') { '&' } else { '?' };
            url = format!("{url}{separator}{name}={value}");
        }
        Ok(url)
    }

    fn has_header(&self, wanted: &str) -> bool {
        self.headers.keys().any(|name| name.eq_ignore_ascii_case(wanted))
    }
}

impl Auth {
    fn header(&self) -> Result<String, Error> {
        match (&self.bearer, &self.user, &self.password) {
            (Some(token), None, None) => Ok(format!("Bearer {}", variable(token)?)),
            (None, Some(user), password) => {
                let password = password.as_deref().map(variable).transpose()?.unwrap_or_default();
                Ok(format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{password}", expand(user)?))))
            }
            _ => Err(invalid("`auth` takes `bearer`, or `user` and `password`")),
        }
    }
}

/// A list repeats its name.
fn pairs(fields: &BTreeMap<String, Value>) -> Result<Vec<(&str, String)>, Error> {
    let mut pairs = Vec::new();
    for (name, field) in fields {
        for value in field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice) {
            let text = match value {
                Value::String(text) => expand(text)?,
                Value::Number(_) | Value::Bool(_) => value.to_string(),
                _ => return Err(invalid(format!("`{name}` must be a string, a number or a boolean"))),
            };
            pairs.push((name.as_str(), text));
        }
    }
    Ok(pairs)
}

/// Replaces each `{secret:VAR}` with that environment variable.
fn expand(text: &str) -> Result<String, Error> {
    let mut parts = text.split("{secret:");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').ok_or_else(|| invalid("`{secret:` lacks its `}`"))?;
        expanded += &variable(name)?;
        expanded += rest;
    }
    Ok(expanded)
}

fn variable(name: &str) -> Result<String, Error> {
    std::env::var(name).map_err(|_| invalid(format!("no grant of this step names the secret `{name}`")))
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::permanent("input-invalid", message)
}
