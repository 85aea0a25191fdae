//! Secrets' values: kept apart from the ledger, put into requests, and taken out of responses.

mod inject;
mod redact;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::inject::{ask_for_plain_text, inject};
pub use self::redact::redact;
use crate::error::{Code, Error, Result};
use crate::home::{private_directory, write_private};
use crate::model::names::Name;
use crate::model::secrets::placeholder;
use crate::model::units::Size;

pub const MAX_SECRET: Size = Size(16 << 10);
const MAX_CACHED: usize = 1024;

/// It has no `Debug`, so that it cannot end up in a message.
pub struct Secret {
    pub name: Name,
    placeholder: String,
    value: Vec<u8>,
    /// Matches the value, however a server spells it.
    echo: regex::bytes::Regex,
}

impl Secret {
    fn new(name: &Name, value: Vec<u8>) -> Result<Self> {
        // A server trims a header before it echoes it.
        let echo = redact::echo_pattern(
            Some(value.trim_ascii()).filter(|trimmed| !trimmed.is_empty()).unwrap_or(&value),
        )
        .ok_or_else(|| unusable(name, "is too long to search responses for"))?;
        Ok(Self { name: name.clone(), placeholder: placeholder(name), value, echo })
    }
}

fn unusable(name: &Name, why: &str) -> Error {
    Error::new(Code::SecretUnsafe, format!("the secret {name} {why}"))
}

/// One private file for each secret, at `NAMESPACE/NAME`.
pub struct Vault {
    root: PathBuf,
    cache: Mutex<HashMap<PathBuf, Arc<Secret>>>,
}

impl Vault {
    pub fn new(root: PathBuf) -> Self {
        Self { root, cache: Mutex::default() }
    }

    fn path(&self, namespace: &Name, name: &str) -> PathBuf {
        self.root.join(&**namespace).join(name)
    }

    pub fn set(&self, namespace: &Name, name: &Name, value: &[u8]) -> Result<()> {
        if value.is_empty() || value.len() > MAX_SECRET.bytes() {
            return Err(Error::new(Code::Usage, format!("a secret's value has from 1 byte to {MAX_SECRET}"))
                .hint(format!("pass it on stdin, as in `stepwell secret set {name} < FILE`")));
        }
        let folder = self.path(namespace, "");
        private_directory(&folder).map_err(|cause| Error::home(&folder, cause))?;
        write_private(&self.path(namespace, name), &[value])
    }

    pub fn names(&self, namespace: &Name) -> Result<Vec<Name>> {
        let folder = self.path(namespace, "");
        let entries = match folder.read_dir() {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|cause| Error::home(&folder, cause))?,
        };
        let mut names: Vec<Name> =
            entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
        names.sort();
        Ok(names)
    }

    /// The namespace and the name of each.
    pub fn all(&self) -> Result<Vec<(Name, Name)>> {
        let (mut all, folders) = (Vec::new(), self.root.read_dir().into_iter().flatten());
        for namespace in folders.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<Name>().ok()) {
            all.extend(self.names(&namespace)?.into_iter().map(|name| (namespace.clone(), name)));
        }
        Ok(all)
    }

    /// For a backup.
    pub fn value(&self, namespace: &Name, name: &Name) -> Result<Vec<u8>> {
        self.using(namespace, name, |path| std::fs::read(path))
    }

    pub fn remove(&self, namespace: &Name, name: &Name) -> Result<()> {
        self.using(namespace, name, |path| std::fs::remove_file(path))
    }

    pub fn require(&self, namespace: &Name, name: &Name) -> Result<()> {
        self.using(namespace, name, |path| path.metadata().map(drop))
    }

    /// Reads the file each time, so that a new value counts from the next request.
    pub fn get(&self, namespace: &Name, name: &Name) -> Result<Arc<Secret>> {
        let (path, value) = self.using(namespace, name, |path| Ok((path.clone(), std::fs::read(path)?)))?;
        if let Some(same) = self.cache.lock().get(&path).filter(|cached| cached.value == value) {
            return Ok(same.clone());
        }
        let secret = Arc::new(Secret::new(name, value)?);
        let mut cache = self.cache.lock();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(path, secret.clone());
        Ok(secret)
    }

    fn using<T>(
        &self,
        namespace: &Name,
        name: &Name,
        action: impl FnOnce(&PathBuf) -> std::io::Result<T>,
    ) -> Result<T> {
        let path = self.path(namespace, name);
        action(&path).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => {
                Error::new(Code::SecretMissing, format!("there is no secret {name}"))
                    .hint(format!("`stepwell secret set {name}` stores it"))
            }
            _ => Error::home(&path, cause),
        })
    }
}
