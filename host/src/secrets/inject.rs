//! Putting a value where its placeholder stands, in the encoding of that place.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use regex::bytes::Regex;

use super::{Secret, unusable};
use crate::error::Result;
use crate::model::effect::Request;
use crate::model::secrets::Spot;

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// A webhook's secret is often several segments long, and a bot's token has a colon.
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/').remove(b':');

/// `request.url` must be normalised. Its origin is never touched.
pub fn inject(request: &mut Request, secret: &Secret, spot: Spot) -> Result<()> {
    refuse_open_escapes(request, secret, spot)?;
    let end = request.url.len();
    let path_at = request.url.match_indices('/').nth(2).map_or(end, |(at, _)| at);
    let query_at = request.url.find('?').unwrap_or(end);
    let mut in_url = |range: std::ops::Range<usize>, set| {
        let filled = request.url[range.clone()]
            .replace(&secret.placeholder, &percent_encode(&secret.value, set).to_string());
        request.url.replace_range(range, &filled);
    };
    match spot {
        Spot::Path => in_url(path_at..query_at, IN_PATH),
        Spot::Query => in_url(query_at..end, IN_QUERY),
        Spot::Header => request.headers.iter_mut().try_for_each(|(_, value)| in_header(value, secret))?,
        Spot::Body => request.body = replace(&request.body, secret, &as_in_body(request, secret)?),
    }
    Ok(())
}

/// A server would read the start of the value as the rest of the escape, and its echo would not be recognised.
fn refuse_open_escapes(request: &Request, secret: &Secret, spot: Spot) -> Result<()> {
    static OPEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)(%[[:xdigit:]]?|\\(u[[:xdigit:]]{0,3}|x[[:xdigit:]]?)?|&#x?[[:xdigit:]]*)$")
            .expect("the pattern is valid")
    });
    let texts: Vec<&[u8]> = match spot {
        Spot::Path | Spot::Query => vec![request.url.as_bytes()],
        Spot::Header => request.headers.iter().map(|(_, value)| value.as_slice()).collect(),
        Spot::Body => vec![&request.body],
    };
    let is_open = |text: &&[u8]| {
        memchr::memmem::find_iter(text, &secret.placeholder)
            .any(|at| OPEN.is_match(&text[at.saturating_sub(16)..at]))
    };
    if texts.iter().any(is_open) {
        Err(unusable(&secret.name, "would follow an unfinished escape"))
    } else {
        Ok(())
    }
}

fn in_header(header: &mut Vec<u8>, secret: &Secret) -> Result<()> {
    let basic = header.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic "));
    let credentials = basic.and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded.trim_ascii()).ok());
    *header = match credentials.map(|plain| (replace(&plain, secret, &secret.value), plain)) {
        Some((filled, plain)) if filled != plain => {
            format!("Basic {}", BASE64_STANDARD.encode(filled)).into_bytes()
        }
        _ => replace(header, secret, &secret.value),
    };
    match http::HeaderValue::from_bytes(header) {
        Ok(_) => Ok(()),
        Err(_) => {
            Err(unusable(&secret.name, "has a line break or a control character, which no header can hold"))
        }
    }
}

fn as_in_body(request: &Request, secret: &Secret) -> Result<Vec<u8>> {
    let kind = request
        .headers
        .iter()
        .find(|(name, _)| name == "content-type")
        .map(|(_, kind)| kind.to_ascii_lowercase());
    let is = |wanted: &str| {
        kind.as_ref().is_some_and(|kind| memchr::memmem::find(kind, wanted.as_bytes()).is_some())
    };
    if is("x-www-form-urlencoded") {
        return Ok(percent_encode(&secret.value, IN_QUERY).to_string().into_bytes());
    }
    if !is("json") {
        return Ok(secret.value.clone());
    }
    let text = str::from_utf8(&secret.value)
        .map_err(|_| unusable(&secret.name, "is not text, so JSON cannot hold it"))?;
    let quoted = serde_json::Value::from(text).to_string();
    Ok(quoted[1..quoted.len() - 1].into())
}

fn replace(text: &[u8], secret: &Secret, with: &[u8]) -> Vec<u8> {
    let mut filled = Vec::with_capacity(text.len());
    let mut copied = 0;
    for at in memchr::memmem::find_iter(text, &secret.placeholder) {
        filled.extend_from_slice(&text[copied..at]);
        filled.extend_from_slice(with);
        copied = at + secret.placeholder.len();
    }
    filled.extend_from_slice(&text[copied..]);
    filled
}

/// Keeps a response searchable. Where a secret may be echoed (`exposed`), the guest also loses its means of having
/// that cut into pieces or recoded.
pub fn ask_for_plain_text(request: &mut Request, exposed: bool) {
    let recodes = |name: &str| {
        (name.ends_with("range") && name != "content-range")
            || matches!(name, "accept-charset" | "te" | "a-im")
    };
    request.headers.retain(|(name, _)| name != "accept-encoding" && !(exposed && recodes(name)));
    request.headers.push(("accept-encoding".into(), b"identity".to_vec().into()));
}
