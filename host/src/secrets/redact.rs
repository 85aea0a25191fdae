//! Taking echoed values out of a response, before it is stored or seen.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use regex::bytes::{NoExpand, Regex, RegexBuilder};

use super::Secret;
use crate::model::effect::{Answer, Response};

/// A shorter piece of base64 would match by chance.
const MIN_BASE64: usize = 4;

/// Matches a value that is raw, hex or base64, with any of its characters escaped for a URL, JSON or HTML.
pub(super) fn echo_pattern(value: &[u8]) -> Option<Regex> {
    let mut spellings = vec![spelt(value), format!("(?i:{})", hex::encode(value))];
    // In Basic credentials the value starts at any of three offsets. The characters at its edges, which it
    // shares with its neighbours, hold some of its bits, so they are taken too.
    for offset in 0..3 {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], value].concat());
        let (start, end) = ((offset * 8).div_ceil(6), (offset + value.len()) * 8 / 6);
        if let Some(own) = encoded.get(start..end).filter(|own| own.len() >= MIN_BASE64) {
            let edge = |shared: bool| if shared { "[A-Za-z0-9+/_-]?" } else { "" };
            let own: String = own
                .chars()
                .map(|c| match c {
                    '+' => format!("(?:-|{})", character('+')),
                    '/' => format!("(?:_|{})", character('/')),
                    _ => c.to_string(),
                })
                .collect();
            spellings.push(format!("{}{own}{}", edge(offset > 0), edge(end < encoded.len())));
        }
    }
    RegexBuilder::new(&spellings.join("|")).unicode(false).size_limit(256 << 20).nest_limit(64).build().ok()
}

fn spelt(value: &[u8]) -> String {
    let chunks = value.utf8_chunks().flat_map(|chunk| {
        let invalid = chunk.invalid().iter().map(|byte| format!("(?:\\x{byte:02x}|(?i:%{byte:02x}))"));
        chunk.valid().chars().map(character).chain(invalid)
    });
    // The optional NUL is for UTF-16.
    chunks.collect::<Vec<_>>().join("\\x00?")
}

fn character(c: char) -> String {
    let bytes = c.encode_utf8(&mut [0; 4]).as_bytes().to_vec();
    let each = |form: fn(&u8) -> String| bytes.iter().map(form).collect::<String>();
    let (raw, percent) = (each(|byte| format!("\\x{byte:02x}")), each(|byte| format!("%(?:25)*{byte:02x}")));
    if c.is_ascii_alphanumeric() {
        return format!("(?i:{raw}|{percent})");
    }
    let units: String = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\\\+u{unit:04x}")).collect();
    let special = match c {
        ' ' => "|\\+|%2b",
        '\n' => "|\\\\+n",
        '\r' => "|\\\\+r",
        '\t' => "|\\\\+t",
        '&' => "|&amp;",
        '<' => "|&lt;",
        '>' => "|&gt;",
        '"' => "|&quot;",
        '\'' => "|&apos;",
        _ => "",
    };
    // The longest spelling comes first, so that `%25` is not taken for `%` with something left over.
    format!("(?i:{percent}|{units}|&#0*{};|&#x0*{:x};{special}|\\\\*{raw})", u32::from(c), u32::from(c))
}

/// Replaces each value by its placeholder. A body that cannot be searched is withheld.
pub fn redact(mut response: Response, secrets: &[Arc<Secret>], exposed: bool, limit: usize) -> Answer {
    if exposed && response.status == 206 {
        return Answer::Withheld("it is only a part, which could hold a part of a secret".into());
    }
    let length = response.body.len();
    if let Err(answer) = decode(&mut response, limit) {
        return answer;
    }
    // Longest first: one value may hold another.
    let mut secrets: Vec<&Secret> = secrets.iter().map(|secret| &**secret).collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.value.len()));
    for secret in secrets {
        response.headers.retain(|(name, _)| !secret.echo.is_match(name.as_bytes()));
        for text in response.headers.iter_mut().map(|(_, value)| &mut **value).chain([&mut response.body]) {
            if let Cow::Owned(clean) = secret.echo.replace_all(text, NoExpand(secret.placeholder.as_bytes()))
            {
                *text = clean;
            }
        }
    }
    if response.body.len() != length {
        let header = response.headers.iter_mut().filter(|(name, _)| name == "content-length");
        header.for_each(|(_, value)| **value = response.body.len().to_string().into_bytes());
    }
    if response.body.len() > limit { Answer::TooLarge } else { Answer::Response(response) }
}

/// Undoes the compression of a server that ignored `Accept-Encoding: identity`.
fn decode(response: &mut Response, limit: usize) -> Result<(), Answer> {
    let is_coding = |name: &str| matches!(name, "content-encoding" | "transfer-encoding");
    let mut declared: Vec<_> = response.headers.iter().filter(|(name, _)| is_coding(name)).collect();
    declared.sort_by_key(|(name, _)| name);
    let codings: Vec<Vec<u8>> = declared
        .iter()
        .flat_map(|(_, value)| value.split(|byte| *byte == b','))
        .map(|coding| coding.trim_ascii().to_ascii_lowercase())
        .collect();
    for coding in codings.iter().rev().filter(|_| !response.body.is_empty()).collect::<Vec<_>>() {
        let packed = response.body.as_slice();
        let reader: Box<dyn Read> = match coding.as_slice() {
            b"" | b"identity" | b"chunked" => continue,
            b"gzip" | b"x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            b"deflate" => Box::new(flate2::read::ZlibDecoder::new(packed)),
            _ => {
                return Err(Answer::Withheld(
                    "it has an encoding that cannot be searched for secrets".into(),
                ));
            }
        };
        let mut plain = Vec::new();
        reader
            .take(limit as u64 + 1)
            .read_to_end(&mut plain)
            .map_err(|_| Answer::Withheld("its compression is broken".into()))?;
        if plain.len() > limit {
            return Err(Answer::TooLarge);
        }
        response.body = plain;
    }
    response.headers.retain(|(name, _)| !is_coding(name));
    Ok(())
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
    use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

    use super::*;

    const VALUE: &str = "sk/9 \"é\"+&%?>>>~\\x";

    fn shown(value: &[u8], body: &[u8]) -> String {
        let secret = Arc::new(Secret::new(&"KEY".parse().unwrap(), value.into()).unwrap());
        let response = Response { status: 200, headers: Vec::new(), body: body.into() };
        let Answer::Response(response) =
            redact(response, std::slice::from_ref(&secret), true, usize::MAX - 1)
        else {
            panic!()
        };
        String::from_utf8_lossy(&response.body).replace(&secret.placeholder, "#")
    }

    #[test]
    fn every_spelling_of_an_echo_is_replaced() {
        let json = |text: &str| serde_json::Value::from(text).to_string().trim_matches('"').to_owned();
        let percent = |text: &str| percent_encode(text.as_bytes(), NON_ALPHANUMERIC).to_string();
        let echoes = [
            VALUE.to_owned(),
            VALUE.to_ascii_uppercase(),
            json(VALUE),
            json(&json(VALUE)),
            json(VALUE).replace('/', "\\/").replace('é', "\\u00E9"),
            percent(VALUE),
            percent(&percent(VALUE)),
            percent(VALUE).replace("%20", "+").replace("%2F", "/").to_lowercase(),
            VALUE.replace('&', "&amp;").replace('"', "&#34;").replace('>', "&gt;"),
            hex::encode(VALUE),
        ];
        for echo in echoes {
            assert_eq!(shown(VALUE.as_bytes(), format!("<{echo}>").as_bytes()), "<#>", "{echo}");
        }
    }

    #[test]
    fn basic_credentials_are_found_at_every_offset() {
        for user in ["", "u:", "us:", "use:"] {
            for engine in [BASE64_STANDARD, BASE64_URL_SAFE] {
                let left = shown(VALUE.as_bytes(), engine.encode(format!("{user}{VALUE}")).as_bytes());
                assert_eq!(
                    left.trim_end_matches('='),
                    format!("{}#", &engine.encode(user)[..user.len() * 8 / 6])
                );
            }
        }
    }

    #[test]
    fn the_longest_value_can_be_searched_for() {
        let value: Vec<u8> = (0..super::super::MAX_SECRET.0).map(|at| (at * at % 94) as u8 + 33).collect();
        assert_eq!(shown(&value, &[b"<", &value[..], b">"].concat()), "<#>");
    }
}
