//! What a step may reach.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::is_default;
use super::names::{Name, did_you_mean};
use super::scope::{Target, UrlScope};
use super::secrets::SecretGrant;
use super::units::Span;

/// Where a step finds its run's own folder.
pub const WORKSPACE: &str = "/work";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table of grants")]
pub struct Grants {
    #[serde(skip_serializing_if = "is_default")]
    pub http: Vec<HttpGrant>,
    #[serde(skip_serializing_if = "is_default")]
    pub dirs: Vec<DirGrant>,
    #[serde(skip_serializing_if = "is_default")]
    pub workspace: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<ToolGrant>,
}

impl Grants {
    /// The most precise grant that covers a request, with its position.
    pub fn for_request(&self, method: &str, target: &Target) -> Option<(usize, &HttpGrant)> {
        let covering = self.http.iter().enumerate().filter(|(_, grant)| {
            grant.methods.iter().any(|granted| granted.0 == method) && grant.url.covers(target)
        });
        covering.rev().max_by_key(|(_, grant)| grant.url.precision())
    }

    /// A step that can make no effect needs no journal.
    pub fn allow_effects(&self) -> bool {
        self.http.iter().any(|grant| grant.methods.iter().any(|method| grant.is_effect(&method.0)))
            || self.tools.iter().any(|grant| grant.resend != Resend::Always)
    }

    pub fn in_words(&self) -> Vec<String> {
        let (http, dirs) =
            (self.http.iter().map(ToString::to_string), self.dirs.iter().map(ToString::to_string));
        http.chain(dirs).chain(self.tools.iter().map(ToString::to_string)).collect()
    }

    pub fn allow_writes(&self) -> bool {
        self.workspace || self.dirs.iter().any(|grant| grant.write)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretGrant> {
        self.http.iter().flat_map(|grant| &grant.secrets)
    }

    /// Where effects can go. A step's key is bound to this.
    pub fn destinations(&self) -> Vec<String> {
        let mut all: Vec<String> = (self.http.iter())
            .flat_map(|grant| {
                let effects = grant.methods.iter().filter(|method| grant.is_effect(&method.0));
                effects.map(|method| format!("{method} {}", grant.url.to_string().trim_end_matches('/')))
            })
            .chain(
                self.tools
                    .iter()
                    .filter(|grant| grant.resend != Resend::Always)
                    .map(|grant| format!("tool {}", grant.name)),
            )
            .collect();
        all.sort();
        all.dedup();
        all
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { url = \"https://…\", methods = [\"GET\"] }")]
pub struct HttpGrant {
    pub url: UrlScope,
    #[serde(default = "Method::only_get")]
    pub methods: Vec<Method>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resend: Resend,
    /// Makes GET, HEAD and OPTIONS effects too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effect: bool,
    /// Lets the host's name resolve to a loopback, private or link-local address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub private: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub idempotency: Idempotency,
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: Vec<SecretGrant>,
    /// The effects that one step may make under this grant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max: Option<u32>,
    /// A person approves each effect, exactly as it will be sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approve: bool,
}

pub fn is_read(method: &str) -> bool {
    matches!(method, "GET" | "HEAD" | "OPTIONS")
}

impl HttpGrant {
    /// Whether it can lead to this machine, or to its network.
    pub fn reaches_private(&self) -> bool {
        let root = self.url.root();
        self.private || root.is_localhost() || root.address().is_some_and(super::scope::is_private)
    }

    /// Whether this reaches all that `other` does, with the same secrets.
    pub fn covers(&self, other: &Self) -> bool {
        let has = |wanted: &SecretGrant| {
            self.secrets.iter().any(|secret| {
                secret.variable() == wanted.variable()
                    && wanted.spots().iter().all(|spot| secret.spots().contains(spot))
            })
        };
        self.url.covers(other.url.root())
            && other.methods.iter().all(|method| self.methods.contains(method))
            && other.secrets.iter().all(has)
    }

    pub fn is_effect(&self, method: &str) -> bool {
        self.resend != Resend::Always && (self.effect || !is_read(method))
    }

    /// For how long after it was first sent an unknown effect may be sent again.
    pub fn resend_window(&self) -> Option<Span> {
        (self.resend == Resend::Keyed).then_some(self.idempotency.retention)
    }
}

impl fmt::Display for HttpGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods: Vec<&str> = self.methods.iter().map(|method| &*method.0).collect();
        write!(f, "{} {}", methods.join(", "), self.url)?;
        self.secrets.iter().try_for_each(|secret| write!(f, ", with {secret}"))?;
        if self.private {
            f.write_str(", also at private addresses")?;
        }
        write_terms(f, self.resend, self.idempotency.retention, self.max, self.approve)
    }
}

/// What happens to an effect whose outcome is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Resend {
    #[default]
    Never,
    Keyed,
    Always,
}

/// How a server wants its idempotency key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table with `header`, `quoted` or `retention`")]
pub struct Idempotency {
    pub header: HeaderName,
    pub quoted: bool,
    pub retention: Span,
}

impl Default for Idempotency {
    fn default() -> Self {
        let header = HeaderName(http::HeaderName::from_static("idempotency-key"));
        Self { header, quoted: false, retention: Span::secs(23 * 3600) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeaderName(pub http::HeaderName);

impl FromStr for HeaderName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name: http::HeaderName =
            text.parse().map_err(|_| format!("`{text}` is not the name of a header"))?;
        match name.as_str() {
            "host" | "content-length" | "transfer-encoding" | "connection" | "upgrade" | "te" | "expect" => {
                Err(format!("the header `{text}` is part of HTTP itself, and cannot carry a key"))
            }
            _ => Ok(Self(name)),
        }
    }
}

impl fmt::Display for HeaderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An HTTP method, in upper case however it was typed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Method(String);

impl Method {
    /// No CONNECT, which opens a tunnel, and no TRACE, which echoes credentials.
    const KNOWN: [&str; 17] = [
        "GET",
        "HEAD",
        "OPTIONS",
        "POST",
        "PUT",
        "PATCH",
        "DELETE",
        "QUERY",
        "PURGE",
        "PROPFIND",
        "PROPPATCH",
        "MKCOL",
        "COPY",
        "MOVE",
        "LOCK",
        "UNLOCK",
        "REPORT",
    ];

    pub fn only_get() -> Vec<Self> {
        vec![Self("GET".into())]
    }
}

impl FromStr for Method {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_ascii_uppercase();
        if Self::KNOWN.contains(&upper.as_str()) {
            return Ok(Self(upper));
        }
        let hint = did_you_mean(text, Self::KNOWN)
            .unwrap_or_else(|| "list each one, as in [\"GET\", \"POST\"]".into());
        Err(format!("`{text}` is not a method that can be granted; {hint}"))
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

super::serde_as_string!(HeaderName, Method);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { path = \"data\", at = \"/data\" }")]
pub struct DirGrant {
    /// In a checked plan this is absolute and free of symlinks.
    pub path: PathBuf,
    /// Where the guest finds it.
    pub at: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub write: bool,
}

impl fmt::Display for DirGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "read {}{}", if self.write { "and write " } else { "" }, self.path.display())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(
    remote = "Self",
    deny_unknown_fields,
    expecting = "a tool's name, or a table with `name`, `resend` and `max`"
)]
#[schemars(!remote, transform = super::schema::or_name)]
pub struct ToolGrant {
    pub name: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resend: Resend,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max: Option<u32>,
    /// A person approves each effect, exactly as it will be sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approve: bool,
}

super::name_or_table!(ToolGrant);

impl ToolGrant {
    pub fn resend_window(&self) -> Option<Span> {
        (self.resend == Resend::Keyed).then(|| Idempotency::default().retention)
    }
}

impl fmt::Display for ToolGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "call the tool {}", self.name)?;
        write_terms(f, self.resend, Idempotency::default().retention, self.max, self.approve)
    }
}

fn write_terms(
    f: &mut fmt::Formatter<'_>,
    resend: Resend,
    retention: Span,
    max: Option<u32>,
    approve: bool,
) -> fmt::Result {
    match resend {
        Resend::Never => {}
        Resend::Keyed => write!(f, ", resent under the same key for up to {retention}")?,
        Resend::Always => f.write_str(", repeated freely")?,
    }
    if approve {
        f.write_str(", each time with approval")?;
    }
    max.map_or(Ok(()), |max| write!(f, ", at most {max} time{}", if max == 1 { "" } else { "s" }))
}
