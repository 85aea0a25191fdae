//! Calls to the outside, and their answers.
//!
//! The journal stores these types with postcard, which goes by position: add variants at the end, and
//! change no field without a migration.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("the journal's types have a known length")
}

pub(crate) fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> crate::Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| {
        crate::Error::new(crate::Code::Ledger, format!("a stored journal is damaged: {cause}"))
    })
}

pub type Headers = Vec<(String, ByteBuf)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Http(Request),
    Tool(ToolCall),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub name: String,
    pub argument: Option<String>,
    #[serde(with = "serde_bytes")]
    pub stdin: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolReply {
    pub exit_code: i32,
    #[serde(with = "serde_bytes")]
    pub stdout: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub stderr: Vec<u8>,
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
    /// A response that was not kept, because it could not be searched for secrets; and why.
    Withheld(String),
    Denied(String),
    Tool(ToolReply),
    NotStarted(String),
    /// It began, and did not end by itself.
    Lost(String),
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
        match self {
            Self::Http(request) => {
                [b"http", request.method.as_bytes(), request.url.as_bytes(), &request.body]
                    .into_iter()
                    .for_each(&mut add);
                request
                    .sorted_headers()
                    .into_iter()
                    .flat_map(|(name, value)| [name.as_bytes(), value])
                    .for_each(add);
            }
            Self::Tool(call) => {
                [b"tool", call.name.as_bytes(), &call.stdin]
                    .into_iter()
                    .chain(call.argument.as_deref().map(str::as_bytes))
                    .for_each(add);
            }
        }
        Fingerprint(hasher.finalize().into())
    }

    /// One line for a person.
    pub fn summary(&self) -> String {
        match self {
            Self::Http(request) => format!("{:.20} {:.300}", request.method, request.url),
            Self::Tool(ToolCall { name, argument: Some(argument), .. }) => {
                format!("tool {name:.128} {:?}", format!("{argument:.120}"))
            }
            Self::Tool(call) => format!("tool {:.128}", call.name),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Http(request) => request.url.len() + size_of_headers(&request.headers) + request.body.len(),
            Self::Tool(call) => {
                call.name.len() + call.argument.as_ref().map_or(0, String::len) + call.stdin.len()
            }
        }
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

    /// All of it, for a person.
    pub fn lines(&self) -> Vec<String> {
        let line = |label: &str, text: &[u8]| match std::str::from_utf8(text) {
            Ok(text) if !text.contains('\n') => format!("{label}: {text}"),
            _ => format!("{label}, escaped: {}", text.escape_ascii()),
        };
        match self {
            Self::Http(request) => {
                let headers = request.sorted_headers().into_iter().map(|(name, value)| line(name, value));
                [format!("{} {}", request.method, request.url)]
                    .into_iter()
                    .chain(headers)
                    .chain([line("body", &request.body)])
                    .collect()
            }
            Self::Tool(call) => {
                let argument = call.argument.as_ref().map(|argument| line("argument", argument.as_bytes()));
                [format!("tool {}", call.name)]
                    .into_iter()
                    .chain(argument)
                    .chain([line("stdin", &call.stdin)])
                    .collect()
            }
        }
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
            Self::Tool(reply) => reply.stdout.len() + reply.stderr.len(),
            Self::Withheld(why) | Self::Denied(why) | Self::NotStarted(why) | Self::Lost(why) => why.len(),
            Self::Failed(_) | Self::TooLarge => 0,
        }
    }

    /// What an effect that got this answer is, as far as the answer alone tells.
    pub(crate) fn status(&self) -> EffectStatus {
        match self {
            Self::Response(response) => EffectStatus::of_response(response.status),
            Self::Tool(_) | Self::TooLarge | Self::Withheld(_) => EffectStatus::Applied,
            Self::Failed(NetError::Terminated | NetError::ResponseTimeout | NetError::Protocol)
            | Self::Lost(_) => EffectStatus::Unknown,
            Self::Failed(_) | Self::Denied(_) | Self::NotStarted(_) => EffectStatus::Refused,
        }
    }
}

fn size_of_headers(headers: &Headers) -> usize {
    headers.iter().map(|(name, value)| size_of::<(String, ByteBuf)>() + name.len() + value.len()).sum()
}

super::words! {
    /// What is known of an effect.
    EffectStatus "an effect's status" {
        Applied "applied",
        Refused "refused",
        Unknown "unknown",
        /// A person found that it did not happen. A retry sends it once more, under the same key.
        NotApplied "not-applied",
        /// It waits for a person, and has not been sent.
        Held "held",
        /// The next attempt sends it.
        Approved "approved",
    }
}

impl EffectStatus {
    pub fn of_response(status: u16) -> Self {
        match status {
            200..400 => Self::Applied,
            400..500 => Self::Refused,
            _ => Self::Unknown,
        }
    }
}
