//! Runs' workspaces in a shared ledger, or in a backup. The ledger has the files, and one home at a time a working copy.

use serde::{Deserialize, Serialize};

use super::RunRef;
use super::leases::{Lease, RunContext};
use super::slots::{Slot, StepKey};
use super::tx::{Json, Tx, params};
use crate::error::Result;
use crate::model::names::Digest;
use crate::model::state::State;

/// Another home has to fetch all the files, so the one that has them gets this long to take the next step.
const HEAD_START_MS: i64 = 500;
const ASK_AGAIN_MS: i64 = 25;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Node {
    Directory,
    File { modified: (u64, u32), blob: String },
    Link { target: String },
}

/// How a workspace changes. Paths start at its root, which is the empty one.
#[derive(Debug, Default)]
pub struct Update {
    /// Each goes, with all that is under it.
    pub cleared: Vec<String>,
    pub nodes: Vec<(String, Node)>,
}

/// Under which the blobs of a run's files lie.
pub fn blobs_of(run: &str) -> String {
    format!("file/{run}")
}

/// A path's key: its directory's digest, and its own name.
fn split(path: &str) -> (Digest, &str) {
    let (parent, leaf) = path.rsplit_once('/').unwrap_or(("", path));
    (Digest::of(parent), leaf)
}

pub fn join(directory: &str, leaf: &str) -> String {
    if directory.is_empty() { leaf.to_owned() } else { format!("{directory}/{leaf}") }
}

impl Tx<'_> {
    /// Makes this home the one that has the workspace, unless another still uses it. The step then asks again.
    pub(super) fn take_workspace(&self, context: &RunContext, slot: Slot) -> Result<bool> {
        let (run, here) = (slot.run(), &self.shared.site.id);
        let holder: Option<(String, i64)> =
            self.optional("SELECT home, used FROM workspaces WHERE run = ?", [run])?;
        if let Some((_, used)) = holder.filter(|(home, _)| home != here) {
            let uses_it = |slot: &Slot| slot.step(&context.plan).spec.grants.workspace;
            let writes_elsewhere =
                |slot: &Slot| slot.step(&context.plan).spec.grants.dirs.iter().any(|grant| grant.write);
            let mut committed: Vec<Slot> = self.all(
                "SELECT id, node, item, undoes FROM staging JOIN steps ON id = step
                 WHERE step BETWEEN ? AND ? AND committed IS NOT NULL AND home <> ''",
                StepKey::range(run),
            )?;
            committed.retain(uses_it);
            let is_busy = self.slots_in(run, State::Running)?.iter().any(uses_it)
                || committed.iter().any(writes_elsewhere);
            if is_busy || self.now.steady - used < HEAD_START_MS {
                return self.put(slot.key, State::Pending, ASK_AGAIN_MS).map(|()| false);
            }
            // Their changes are in the other home's copy alone, so they can be made again.
            for slot in committed {
                self.execute("DELETE FROM staging WHERE step = ?", [slot.key])?;
                self.release_files(slot.key)?;
            }
        }
        self.execute(
            "INSERT INTO workspaces VALUES (?1, ?2, ?3, ?4) ON CONFLICT (run) DO UPDATE SET used = ?3, home = ?4,
             epoch = CASE WHEN workspaces.home = ?4 THEN workspaces.epoch ELSE ?2 END",
            params![run, rand::random::<i64>(), self.now.steady, here],
        )
        .map(|()| true)
    }

    /// What a working copy that is up to date was made under.
    pub fn workspace_epoch(&self, lease: &Lease) -> Result<i64> {
        self.fence(lease)?;
        self.value("SELECT epoch FROM workspaces WHERE run = ?", [lease.slot.run()])
    }

    pub fn node(&self, run: &RunRef, path: &str) -> Result<Option<Node>> {
        let (parent, leaf) = split(path);
        let found = self.optional(
            "SELECT node FROM workspace_files WHERE run = ? AND parent = ? AND leaf = ?",
            params![run.seq, parent, leaf],
        )?;
        Ok(found.map(|(Json(node),)| node))
    }

    /// Sorted by name.
    pub fn children(&self, run: &RunRef, directory: &str) -> Result<Vec<(String, Node)>> {
        let sql = "SELECT leaf, node FROM workspace_files WHERE run = ? AND parent = ? ORDER BY leaf";
        Ok(self
            .all(sql, params![run.seq, Digest::of(directory)])?
            .into_iter()
            .map(|(leaf, Json(node))| (leaf, node))
            .collect())
    }

    pub fn update_workspace(&self, run: &RunRef, update: &Update) -> Result<()> {
        let mut going = Vec::new();
        for path in &update.cleared {
            going.extend(self.node(run, path)?.map(|node| (path.clone(), node)));
        }
        while let Some((path, node)) = going.pop() {
            match node {
                Node::Directory => going.extend(
                    self.children(run, &path)?.into_iter().map(|(leaf, node)| (join(&path, &leaf), node)),
                ),
                Node::File { blob, .. } => self.remove_blobs(&blob)?,
                Node::Link { .. } => {}
            }
            let (parent, leaf) = split(&path);
            self.execute(
                "DELETE FROM workspace_files WHERE run = ? AND parent = ? AND leaf = ?",
                params![run.seq, parent, leaf],
            )?;
        }
        for (path, node) in &update.nodes {
            let (parent, leaf) = split(path);
            self.execute(
                "INSERT INTO workspace_files VALUES (?, ?, ?, ?)",
                params![run.seq, parent, leaf, Json(node)],
            )?;
        }
        self.execute("UPDATE workspaces SET used = ? WHERE run = ?", [self.now.steady, run.seq])
    }

    pub fn forget_workspace(&self, run: &RunRef) -> Result<()> {
        self.execute("DELETE FROM workspace_files WHERE run = ?", [run.seq])?;
        self.execute("DELETE FROM workspaces WHERE run = ?", [run.seq])?;
        self.remove_blobs(&blobs_of(&run.id))
    }

    /// The runs whose files the ledger has.
    pub fn runs_with_files(&self) -> Result<Vec<RunRef>> {
        let rows = self.all("SELECT seq, id FROM runs WHERE seq IN (SELECT run FROM workspace_files)", [])?;
        Ok(rows.into_iter().map(|(seq, id)| RunRef { seq, id }).collect())
    }

    /// Whether this home's copy of a run's workspace is still of use.
    pub fn needs_copy(&self, run: &str) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM runs JOIN workspaces ON run = seq WHERE id = ? AND home = ? AND status <> 'succeeded')",
            [run, &self.shared.site.id],
        )
    }
}
