//! `policy.toml`, which can change at any time.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

use super::{expand, read_settings, settings, write_private};
use crate::error::{Code, Error, Result};
use crate::model::names::Name;
use crate::model::policy::Policy;
use crate::model::problem::{Problem, Problems};

pub struct PolicyFile {
    path: PathBuf,
    last: Mutex<Option<Reading>>,
}

struct Reading {
    text: Vec<u8>,
    policy: Arc<Policy>,
    tenants: HashMap<Name, Arc<Policy>>,
    parsed: Instant,
    read: Instant,
}

impl Reading {
    fn of(&mut self, namespace: Option<&Name>) -> Arc<Policy> {
        let Some(namespace) = namespace else { return self.policy.clone() };
        self.tenants
            .entry(namespace.clone())
            .or_insert_with(|| self.policy.for_namespace(namespace).into())
            .clone()
    }
}

impl PolicyFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, last: Mutex::default() }
    }

    /// The policy of this moment, for a namespace or as it is written: the `accepted` text if there is one, or else the file's.
    pub fn now(&self, accepted: Option<String>, namespace: Option<&Name>) -> Result<Arc<Policy>> {
        let text = accepted
            .map_or_else(|| read_settings(&self.path, Code::PolicyInvalid), |text| Ok(text.into_bytes()))?;
        let (mut last, now) = (self.last.lock(), Instant::now());
        // What is remembered is dropped after a while even if the text is the same, since its paths may lead elsewhere.
        let reading = match last
            .take()
            .filter(|last| last.text == text && now - last.parsed < Duration::from_secs(1))
        {
            Some(same) => Reading { read: now, ..same },
            None => Reading {
                policy: Arc::new(self.parse(text.clone())?),
                text,
                tenants: HashMap::new(),
                parsed: now,
                read: now,
            },
        };
        Ok(last.insert(reading).of(namespace))
    }

    /// The policy of a moment ago, if it was read then.
    pub fn recent(&self, namespace: &Name) -> Option<Arc<Policy>> {
        let mut last = self.last.lock();
        last.as_mut()
            .filter(|last| last.read.elapsed() < Duration::from_millis(10))
            .map(|last| last.of(Some(namespace)))
    }

    pub fn text(&self) -> Result<String> {
        read_settings(&self.path, Code::PolicyInvalid)
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The file's text, if it is a valid policy.
    pub fn checked_text(&self) -> Result<String> {
        let bytes = read_settings(&self.path, Code::PolicyInvalid)?;
        self.parse(bytes.clone()).map(|_| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn parse(&self, bytes: Vec<u8>) -> Result<Policy> {
        let document = settings(&self.path, bytes, Code::PolicyInvalid)?;
        let mut policy: Policy = document.decode()?;
        let mut problems = Problems::default();
        for (place, path) in policy.paths_mut() {
            *path = resolve(&expand(path));
            if !path.is_absolute() {
                problems.push(Problem::new(place, "a policy's paths are absolute, or start with `~/`"));
            }
        }
        document.report(problems).map(|()| policy)
    }

    /// Adds entries to lists under `allow`, keeping the file's comments and layout, and returns its new text.
    /// The file must be the `accepted` one, or someone else's edit would be accepted along with them.
    pub fn add_entries(
        &self,
        accepted: Option<&str>,
        namespace: &Name,
        alone: bool,
        entries: &[(&str, Value)],
    ) -> Result<String> {
        // A home that has joined a shared ledger has no file of its own.
        let text = Some(self.checked_text()?)
            .filter(|_| self.path.exists())
            .or(accepted.map(Into::into))
            .unwrap_or_default();
        if accepted.is_some_and(|accepted| accepted != text) {
            return Err(Error::new(Code::WrongState, "policy.toml has edits that are not accepted")
                .hint("look at them with `stepwell policy accept` first"));
        }
        let mut document: DocumentMut = text.parse().map_err(Error::internal)?;
        let allow = allow_of(&mut document, namespace, alone);
        for (list, entry) in entries {
            let inline = toml::Value::try_from(entry).map_err(Error::internal)?.to_string();
            let entry: toml_edit::Value = inline.parse().map_err(Error::internal)?;
            match (allow[*list].or_insert(toml_edit::value(toml_edit::Array::new())), entry) {
                (Item::ArrayOfTables(tables), toml_edit::Value::InlineTable(entry)) => {
                    tables.push(entry.into_table())
                }
                (Item::Value(toml_edit::Value::Array(array)), entry) => push_line(array, entry),
                _ => return Err(Error::internal(format!("`allow.{list}` is not a list"))),
            }
        }
        let text = document.to_string();
        self.parse(text.clone().into_bytes())?;
        self.replace(&text).map(|()| text)
    }

    pub fn replace(&self, text: &str) -> Result<()> {
        // The file may be a link into a repository.
        write_private(&resolve(&self.path).components().collect::<PathBuf>(), &[text.as_bytes()])
    }
}

/// The `allow` that holds for this namespace, and for no tenant beside it. That is the home's if it is `alone`.
fn allow_of<'a>(document: &'a mut DocumentMut, namespace: &Name, alone: bool) -> &'a mut Item {
    let is_listed = document.get("namespaces").is_some_and(|all| all.get(namespace.as_str()).is_some());
    if !is_listed && alone {
        return document.entry("allow").or_insert_with(toml_edit::table);
    }
    let own = document["namespaces"].or_insert(toml_edit::table())[namespace.as_str()]
        .or_insert(toml_edit::table());
    if !is_listed {
        own["inherit"] = toml_edit::value(true);
    }
    own["allow"].or_insert(toml_edit::table())
}

/// Adds an entry on a line of its own. A comment after the last entry stays beside that one.
fn push_line(array: &mut toml_edit::Array, entry: toml_edit::Value) {
    let comment = array.trailing().as_str().unwrap_or_default().trim_end().to_owned();
    array.push_formatted(entry.decorated(format!("{comment}\n  "), ""));
    array.set_trailing_comma(true);
    array.set_trailing("\n");
}

/// Resolves symlinks in as much of an absolute path as exists.
fn resolve(path: &Path) -> PathBuf {
    let existing = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().filter(|start| start.is_absolute()).find_map(existing).unwrap_or_else(|| path.to_owned())
}
