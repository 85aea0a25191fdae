//! Calls to the outside, and their answers.
//!
//! The journal stores these types with postcard, which goes by position: add variants at the end, and
//! change no field without a migration.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub type Headers = Vec<(String, ByteBuf)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Http(Request),
}

/// A request as the guest made it. Header names are in lower case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Headers,
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Response(Response),
    Failed(NetError),
    /// The body was past the step's limit, and was not kept.
    TooLarge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
}

/// Why a guest got no response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NetError {
    Denied,
    PrivateAddress,
    Dns,
    Connect,
    ConnectTimeout,
    Certificate,
    Tls,
    Terminated,
    ResponseTimeout,
    Protocol,
}

/// The same for equal calls, whatever the order of their differently named headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 32]);

/// One call of a step: its content, and how many equal ones came before it in the attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(pub [u8; 16]);

impl Fingerprint {
    pub fn nth(self, ordinal: u32) -> CallId {
        CallId(derive(&self.0, &ordinal.to_le_bytes()))
    }
}

impl CallId {
    /// Unique to the journal that owns `nonce`. A corrected request gets a new key, as servers demand.
    pub fn idempotency_key(self, nonce: &[u8; 32]) -> String {
        uuid::Builder::from_random_bytes(derive(nonce, &self.0)).into_uuid().to_string()
    }
}

fn derive(key: &[u8; 32], input: &[u8]) -> [u8; 16] {
    let mut derived = [0; 16];
    blake3::Hasher::new_keyed(key).update(input).finalize_xof().fill(&mut derived);
    derived
}

impl Call {
    pub fn fingerprint(&self) -> Fingerprint {
        let mut hasher = blake3::Hasher::new();
        let mut add = |part: &[u8]| {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        };
        let Self::Http(request) = self;
        [request.method.as_bytes(), request.url.as_bytes(), &request.body].into_iter().for_each(&mut add);
        for (name, value) in request.sorted_headers() {
            add(name.as_bytes());
            add(value);
        }
        Fingerprint(hasher.finalize().into())
    }

    /// One line for a person.
    pub fn summary(&self) -> String {
        let Self::Http(request) = self;
        format!("{} {:.300}", request.method, request.url)
    }

    pub fn size(&self) -> usize {
        let Self::Http(request) = self;
        request.url.len() + size_of_headers(&request.headers) + request.body.len()
    }

    /// The lines in which `other` differs, cut to what a person can read.
    pub fn difference(&self, other: &Self) -> String {
        let (ours, theirs) = (self.lines(), other.lines());
        let mut text = String::new();
        for (sign, these, those) in [('-', &ours, &theirs), ('+', &theirs, &ours)] {
            for (at, line) in these.iter().enumerate().filter(|(_, line)| !those.contains(line)).take(8) {
                let counterpart =
                    those.get((at + those.len()).wrapping_sub(these.len())).map_or("", String::as_str);
                let common = line.chars().zip(counterpart.chars()).take_while(|(a, b)| a == b).count();
                let skipped = if common > 120 { common - 60 } else { 0 };
                let shown: String = line.chars().skip(skipped).take(240).collect();
                let _infallible = write!(text, "\n  {sign} {}{shown}", if skipped > 0 { "…" } else { "" });
            }
        }
        text
    }

    fn lines(&self) -> Vec<String> {
        let Self::Http(request) = self;
        let headers = request
            .sorted_headers()
            .into_iter()
            .map(|(name, value)| format!("{name}: {}", value.escape_ascii()));
        let body = format!("body: {}", String::from_utf8_lossy(&request.body).replace('\n', "\\n"));
        [format!("{} {}", request.method, request.url)].into_iter().chain(headers).chain([body]).collect()
    }
}

impl Request {
    fn sorted_headers(&self) -> Vec<&(String, ByteBuf)> {
        let mut headers: Vec<_> = self.headers.iter().collect();
        headers.sort_by_key(|(name, _)| name);
        headers
    }
}

impl Answer {
    pub fn size(&self) -> usize {
        match self {
            Self::Response(response) => size_of_headers(&response.headers) + response.body.len(),
            Self::Failed(_) | Self::TooLarge => 0,
        }
    }
}

fn size_of_headers(headers: &Headers) -> usize {
    headers.iter().map(|(name, value)| size_of::<(String, ByteBuf)>() + name.len() + value.len()).sum()
}

/// What is known of an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EffectStatus {
    Applied,
    Refused,
    Unknown,
    /// A person found that it did not happen. A retry sends it once more, under the same key.
    NotApplied,
}

impl EffectStatus {
    pub const ALL: [Self; 4] = [Self::Applied, Self::Refused, Self::Unknown, Self::NotApplied];

    pub fn of_response(status: u16) -> Self {
        match status {
            200..400 => Self::Applied,
            400..500 => Self::Refused,
            _ => Self::Unknown,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Refused => "refused",
            Self::Unknown => "unknown",
            Self::NotApplied => "not-applied",
        }
    }
}
