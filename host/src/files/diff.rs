//! How the view differs from the real directories, and whether those have changed meanwhile.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{Blame, Conflict, Error};
use super::real::{RealDir, if_present};
use super::stamp::{Seen, Stamp};
use super::tree::{Entry, Name, NodeId, Tree};
use super::walk::MAX_PATH_IN_MOUNT;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Change {
    /// As the guest names it.
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// `None` for a directory. Of a deleted file, the size that it had.
    pub size: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Created,
    Modified,
    Deleted,
    Renamed { from: PathBuf },
}

impl Tree {
    /// The entries that differ from the real directory. What the guest has undone does not.
    pub fn edits(&self) -> impl Iterator<Item = (&Name, Entry)> {
        let entries = self.edited.iter().map(|name| (name, self.entry(name)));
        entries
            .filter(|(_, entry)| entry.was != entry.now || entry.now.is_some_and(|now| self[now].rewritten))
    }

    /// The edits in real directories. Every other edit lies under one of these.
    fn real_edits(&self) -> impl Iterator<Item = (&Name, Entry)> {
        self.edits().filter(|(name, _)| self[name.dir].origin.is_some())
    }

    /// Where a name will be once published, relative to its mount.
    pub fn view_path(&self, name: &Name) -> Result<PathBuf, Error> {
        let names: Vec<_> =
            [name].into_iter().chain(self.lineage(name.dir)).take(MAX_PATH_IN_MOUNT).collect();
        let path: PathBuf = names.iter().rev().map(|name| &*name.leaf).collect();
        if path.as_os_str().len() > MAX_PATH_IN_MOUNT { Err(Error::PathTooLong) } else { Ok(path) }
    }

    fn host_path(&self, node: NodeId) -> PathBuf {
        self.mount(node).grant.host.iter().chain(&self.real_path(node)).collect()
    }

    pub fn guest_path(&self, node: NodeId, path: &Path) -> PathBuf {
        Path::new(&self.mount(node).grant.guest).join(path)
    }

    pub fn stamp(&self, node: NodeId) -> Option<Stamp> {
        self[node].origin.as_ref().map(|origin| origin.found.stamp)
    }

    pub fn touched(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> =
            self.real_edits().map(|(name, _)| self.host_path(name.dir).join(&*name.leaf)).collect();
        paths.sort();
        paths.dedup_by(|path, above| path.starts_with(above));
        paths
    }

    pub fn read_paths(&self) -> Vec<Seen> {
        let seen = |&node| Some(Seen { path: self.host_path(node), stamp: self.stamp(node)? });
        self.read.iter().filter_map(seen).collect()
    }

    pub fn conflict_on(&self, node: NodeId) -> Error {
        Conflict { path: self.host_path(node), was_read: self.read.contains(&node) }.into()
    }

    pub fn verify(&self) -> Result<(), Error> {
        let was_read = |entry: &Entry| entry.was.is_some_and(|was| self.read.contains(&was));
        let mut edits: Vec<_> = self.real_edits().collect();
        edits.sort_by_key(|(name, entry)| (!was_read(entry), name.dir));
        for edits in edits.chunk_by(|(one, _), (other, _)| one.dir == other.dir) {
            let parent = edits[0].0.dir;
            let host = self.host_path(parent);
            let dir = self.reopen(parent).host("inspect", &host)?;
            for (name, entry) in edits {
                let holds = dir.as_ref().map_or(Ok(false), |dir| self.still_holds(dir, name, entry.was));
                if !holds.host("inspect", &host)? {
                    return Err(Conflict { path: host.join(&*name.leaf), was_read: was_read(entry) }.into());
                }
            }
        }
        Ok(())
    }

    /// Finds a real directory by its path, as the publisher will, unless another has taken its place.
    fn reopen(&self, dir: NodeId) -> io::Result<Option<RealDir>> {
        let root = RealDir::open(&self.mount(dir).grant.host);
        let Some(real) = if_present(root.and_then(|root| root.dir(self.real_path(dir))))? else {
            return Ok(None);
        };
        let identity = self[dir].origin.as_ref().map(|origin| origin.found.identity);
        Ok((Some(real.find("")?.identity) == identity).then_some(real))
    }

    fn still_holds(&self, dir: &RealDir, name: &Name, was: Option<NodeId>) -> io::Result<bool> {
        let leaf = Path::new(&*name.leaf);
        let Some((was, stamp)) = was.and_then(|was| Some((was, self.stamp(was)?))) else {
            return Ok(if_present(dir.find(leaf))?.is_none());
        };
        let is_removed_dir = self[was].is_dir() && self[was].stat.links == 0;
        Ok(stamp.matches(dir, leaf)? && !(is_removed_dir && self.has_unseen(was)?))
    }

    pub fn changes(&self) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        for (name, entry) in self.edits() {
            let (node, path, kind) = match (entry.was, entry.now) {
                (_, Some(now)) => (now, self.view_path(name)?, self.arrival(entry.was, now)),
                (Some(was), None) if self[was].stat.links == 0 => {
                    (was, self.real_path(was), ChangeKind::Deleted)
                }
                _ => continue,
            };
            let size = (!self[node].is_dir()).then_some(self[node].stat.size);
            changes.push(Change { path: self.guest_path(node, &path), kind, size });
        }
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(changes)
    }

    fn arrival(&self, was: Option<NodeId>, now: NodeId) -> ChangeKind {
        match (self[now].real_name(), was) {
            (Some(first), _) if self.entry(first).now != Some(now) => {
                ChangeKind::Renamed { from: self.guest_path(now, &self.real_path(now)) }
            }
            (_, Some(was)) if was == now || self[was].stat.links == 0 => ChangeKind::Modified,
            _ => ChangeKind::Created,
        }
    }
}
