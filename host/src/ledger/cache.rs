//! Plans and inputs in their parsed form. Both are immutable, and are found by keys that are never reused.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::slots::RunSeq;
use super::tx::{Json, Tx};
use crate::error::{Code, Error, Result};
use crate::model::check::{Contract, World, check};
use crate::model::names::{Digest, ModuleRef, Name, Pin};
use crate::model::plan::Plan;

/// Of stored text. The shelf is emptied when it is full, but always takes the newest entry.
const CAPACITY: usize = 64 << 20;
const WEIGHT_OF_ENTRY: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Cache {
    pub plans: Shelf<Digest, Plan>,
    inputs: Shelf<String, Map<String, Value>>,
}

pub(super) struct Shelf<K, V>(Mutex<(HashMap<K, Arc<V>>, usize)>);

impl<K, V> Default for Shelf<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> Shelf<K, V> {
    pub fn get_or(&self, key: K, load: impl FnOnce() -> Result<(Arc<V>, usize)>) -> Result<Arc<V>> {
        if let Some(found) = self.0.lock().0.get(&key) {
            return Ok(found.clone());
        }
        let (value, size) = load()?;
        let (entries, weight) = &mut *self.0.lock();
        if *weight > CAPACITY {
            (*entries, *weight) = Default::default();
        }
        *weight += size + WEIGHT_OF_ENTRY;
        entries.insert(key, value.clone());
        Ok(value)
    }
}

/// The outside as it was when a plan was stored.
struct Pinned(BTreeMap<ModuleRef, Pin>);

impl World for Pinned {
    fn module(&mut self, reference: &ModuleRef) -> Result<Pin> {
        self.0.remove(reference).ok_or_else(|| Error::internal(format!("`{reference}` was not pinned")))
    }

    fn contract(&mut self, _: &Pin) -> Option<&Contract> {
        None
    }

    fn directory(&mut self, path: &Path) -> Result<PathBuf> {
        Ok(path.to_owned())
    }

    fn is_trusted(&self) -> bool {
        true
    }

    fn secret(&mut self, _: &Name) -> Result<()> {
        Ok(())
    }

    fn tool(&mut self, _: &Name) -> Result<()> {
        Ok(())
    }
}

impl Tx<'_> {
    pub(super) fn plan(&self, digest: Digest) -> Result<Arc<Plan>> {
        self.shared.cache.plans.get_or(digest, || {
            let (Json(pins), text): (_, String) =
                self.one("SELECT pins, text FROM plans WHERE digest = ?", [digest])?;
            let damaged = |cause: String| {
                Error::new(Code::Ledger, format!("the stored plan {digest} is damaged: {cause}"))
            };
            let document = serde_json::from_str(&text).map_err(|cause| damaged(cause.to_string()))?;
            let plan = check(document, None, &mut Pinned(pins))
                .map_err(|problems| damaged(format!("{problems:?}")))?;
            Ok((Arc::new(plan), text.len()))
        })
    }

    pub(super) fn inputs(&self, run: RunSeq, id: &str) -> Result<Arc<Map<String, Value>>> {
        self.shared.cache.inputs.get_or(id.to_owned(), || {
            let (Json(inputs), size): (_, u32) =
                self.one("SELECT inputs, octet_length(inputs) FROM runs WHERE seq = ?", [run])?;
            Ok((Arc::new(inputs), size as usize))
        })
    }
}
