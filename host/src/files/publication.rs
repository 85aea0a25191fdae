//! The record of a commit, and the report of applying it.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::error::{Blame, Error};
use super::publisher::publish;
use super::stamp::Stamp;

/// All that a process needs to make one attempt's changes real.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Publication {
    pub(super) attempt: Uuid,
    pub(super) batches: Vec<Batch>,
}

/// The changes to one mount.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Batch {
    pub root: PathBuf,
    pub items: Vec<Item>,
}

/// A removal only takes, new content is only put, and a rename does both.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Item {
    pub take: Option<PathBuf>,
    pub put: Option<PathBuf>,
    /// What the step means to remove or replace.
    pub drops: Option<Stamp>,
}

/// A version that was set aside, because someone changed `path` after the last check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Kept {
    pub path: PathBuf,
    pub kept_as: PathBuf,
    pub whose: Whose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Whose {
    /// The other party's, which the step replaced or removed.
    Theirs,
    /// The step's, whose directory was gone.
    Step,
}

impl Publication {
    /// Makes the changes real and durable, or finishes doing so. Reports the versions that any call
    /// has set aside and that are still there. After an error it can be called again.
    pub fn apply(&self) -> Result<Vec<Kept>, Error> {
        self.apply_stepwise(&|| Ok(()))
    }

    /// Calls `pause` before each change, and stops if it fails.
    pub(super) fn apply_stepwise(&self, pause: &dyn Fn() -> io::Result<()>) -> Result<Vec<Kept>, Error> {
        let mut kept = Vec::new();
        for batch in &self.batches {
            kept.extend(publish(self.attempt, batch, pause).host("publish to", &batch.root)?);
        }
        Ok(kept)
    }
}

impl Batch {
    /// Each path to take, with its slot.
    pub fn takes(&self) -> impl Iterator<Item = (&Path, usize)> {
        self.items.iter().enumerate().filter_map(|(slot, item)| Some((item.take.as_deref()?, slot)))
    }
}

impl Item {
    pub fn path(&self) -> &Path {
        self.put.as_deref().or(self.take.as_deref()).unwrap_or(Path::new(""))
    }
}
