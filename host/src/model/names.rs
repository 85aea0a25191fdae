//! Names, digests and references to modules, parsed at the edge.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

/// The name of a module, step, input, secret, tool or namespace. It is safe as a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

impl Name {
    const MAX_BYTES: usize = 128;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The namespace of a caller that names none. Its operators are the home's.
    pub fn default_namespace() -> Self {
        Self("default".into())
    }

    /// Of the step that evaluates a plan's `output`. No plan can spell it.
    pub(crate) fn of_output() -> Self {
        Self("(output)".into())
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > Self::MAX_BYTES {
            return Err(format!("a name has 1 to {} bytes, not {}", Self::MAX_BYTES, text.len()));
        }
        if let Some(bad) = text.chars().find(|c| !c.is_alphanumeric() && !matches!(c, '-' | '_')) {
            return Err(format!("`{text}` holds {bad:?}; a name has only letters, digits, `-` and `_`"));
        }
        if text.starts_with('-') {
            return Err(format!("`{text}` starts with `-`, which a command line would read as an option"));
        }
        Ok(Self(text.into()))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A SHA-256, written `sha256:` and 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub(crate) [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(text), &mut bytes)
            .map_err(|_| format!("`{text}` is not a digest: that is `sha256:` and 64 hex digits"))?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

/// How a plan or a policy names a registered module.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ModuleRef {
    Name(Name),
    Digest(Digest),
    Both(Name, Digest),
}

impl FromStr for ModuleRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("${{") {
            return Err("expressions work in data, never in `module`".into());
        }
        if text.contains(['/', '\\']) || text.ends_with(".wasm") {
            return Err(format!(
                "`{text}` is a path or a URL, and only registered modules run; \
                 register the file with `stepwell module add FILE --name NAME`"
            ));
        }
        Ok(match text.split_once('@') {
            Some((name, digest)) => Self::Both(name.parse()?, digest.parse()?),
            None if text.starts_with("sha256:") => Self::Digest(text.parse()?),
            None => Self::Name(text.parse()?),
        })
    }
}

impl fmt::Display for ModuleRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Digest(digest) => digest.fmt(f),
            Self::Both(name, digest) => write!(f, "{name}@{digest}"),
        }
    }
}

super::serde_as_string!(Name, Digest, ModuleRef);

/// The code that a reference meant when its run was submitted.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Pin {
    pub digest: Digest,
    /// Every name that the digest was registered under, so that no spelling slips past a policy.
    pub names: Vec<Name>,
}

impl Pin {
    pub fn is(&self, reference: &ModuleRef) -> bool {
        match reference {
            ModuleRef::Name(name) => self.names.contains(name),
            ModuleRef::Digest(digest) | ModuleRef::Both(_, digest) => self.digest == *digest,
        }
    }
}

/// A hint that names the known word closest to a mistyped one.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let typed = typed.to_lowercase();
    // Comparing with every step of a huge plan would make each typo cost as much as the plan.
    let scored =
        known.into_iter().take(2000).map(|word| (strsim::osa_distance(&typed, &word.to_lowercase()), word));
    let (distance, word) = scored.min_by_key(|(distance, _)| *distance)?;
    (distance <= word.len().div_ceil(3)).then(|| format!("did you mean `{word}`?"))
}
