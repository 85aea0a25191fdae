//! The view as a tree in memory, which grows by one entry for each name that the guest uses.
//!
//! An entry is looked up in the real directory once, and keeps what it found. A node that came from
//! there remembers where, so renaming a directory moves one entry, whatever lies under it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use rustix::io::Errno;

use super::error::{Blame, Fault, Outcome, Quota};
use super::real::{RealDir, if_present};
use super::scratch::Scratch;
use super::stage::is_staging;
use super::stamp::{Found, Identity, Kind, since_epoch};
use super::view::{Clock, Mount};
use super::walk::MAX_PATH_IN_MOUNT;

/// Bounds the host's memory, since even a name that was not found is remembered.
pub(super) const MAX_PATHS: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodeId(usize);

/// A name in a directory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub dir: NodeId,
    pub leaf: Arc<str>,
}

/// What a name held in the real directory, and what it holds in the view.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Entry {
    pub was: Option<NodeId>,
    pub now: Option<NodeId>,
}

/// What a guest learns about a file. Times count from the Unix epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stat {
    pub kind: Kind,
    /// Stands in for the inode number, and is the same in every attempt.
    pub id: u128,
    pub links: u64,
    pub size: u64,
    pub accessed: Duration,
    pub modified: Duration,
    pub changed: Duration,
}

pub(super) struct Origin {
    /// `None` for the root of a mount.
    pub name: Option<Name>,
    pub found: Found,
    /// Whether every edit from now on is sure to show in the stamp.
    pub watched: bool,
}

pub(super) struct Node {
    pub mount: usize,
    pub stat: Stat,
    pub origin: Option<Origin>,
    /// The name given last. Only a directory is sure to have no other.
    pub name: Option<Name>,
    pub entries: BTreeMap<Arc<str>, Entry>,
    /// Whether a name that is not in `entries` is known to be absent.
    pub listed: bool,
    pub target: CString,
    /// The inode that reads come from, once a real file has been opened.
    pub source: Option<u64>,
    /// Whether the view holds the content, and the quotas count it.
    pub private: bool,
    /// Whether any of the content came from the real file.
    pub inherited: bool,
    /// Whether publication makes this anew, rather than leaving or moving the real one.
    pub rewritten: bool,
    /// Whether publication keeps these times, which the guest chose or has not disturbed.
    pub timed: bool,
    /// Each descriptor holds a clone.
    pub holders: Arc<()>,
}

pub(super) struct Mounted {
    pub grant: Mount,
    pub real: RealDir,
    pub root: NodeId,
}

pub(super) struct Tree {
    pub mounts: Vec<Mounted>,
    pub hidden: BTreeSet<Identity>,
    /// The directories and links on the way to a hidden directory, which must stay where they are.
    pub pinned: BTreeSet<Identity>,
    pub scratch: Scratch,
    pub clock: Clock,
    /// Every name that may differ from the real directory.
    pub edited: BTreeSet<Name>,
    /// The real files whose content was read.
    pub read: BTreeSet<NodeId>,
    pub in_listings: Arc<AtomicUsize>,
    /// Whether the operation under way must answer [`Fault::Slow`] rather than take long.
    pub hurried: bool,
    nodes: Vec<Node>,
    paths: usize,
    made: u64,
}

impl Tree {
    pub fn new(scratch: Scratch, clock: Clock) -> Self {
        let (mounts, hidden, pinned, edited, read, in_listings, hurried, nodes, paths, made) =
            Default::default();
        Self {
            mounts,
            hidden,
            pinned,
            scratch,
            clock,
            edited,
            read,
            in_listings,
            hurried,
            nodes,
            paths,
            made,
        }
    }

    pub fn add_mount(&mut self, grant: Mount, real: RealDir, found: Found) {
        let root = self.add_real(self.mounts.len(), None, found, grant.guest.as_bytes());
        self.mounts.push(Mounted { grant, real, root });
    }

    /// A node that the guest makes. It has no name yet.
    pub fn add_new(&mut self, mount: usize, kind: Kind) -> Outcome<NodeId> {
        self.count_path()?;
        self.made += 1;
        let (id, now) = (hash(0, &self.made.to_le_bytes()), (self.clock)());
        let stat = Stat { kind, id, links: 0, size: 0, accessed: now, modified: now, changed: now };
        Ok(self.add(mount, stat, None))
    }

    fn add_real(&mut self, mount: usize, name: Option<Name>, found: Found, label: &[u8]) -> NodeId {
        let id = hash(name.as_ref().map_or(1, |name| self[name.dir].stat.id), label);
        self.add(mount, Stat::of(found, id), Some(Origin { name, found, watched: false }))
    }

    fn add(&mut self, mount: usize, stat: Stat, origin: Option<Origin>) -> NodeId {
        let new = origin.is_none();
        self.nodes.push(Node {
            mount,
            stat,
            name: origin.as_ref().and_then(|origin| origin.name.clone()),
            origin,
            entries: BTreeMap::new(),
            listed: new,
            target: CString::default(),
            source: None,
            private: new,
            inherited: !new,
            rewritten: new,
            timed: !new,
            holders: Arc::default(),
        });
        NodeId(self.nodes.len() - 1)
    }

    fn count_path(&mut self) -> Outcome {
        self.paths += 1;
        if self.paths > MAX_PATHS { Err(Quota::Paths(MAX_PATHS).into()) } else { Ok(()) }
    }

    pub fn lookup(&mut self, name: &Name) -> Outcome<Option<NodeId>> {
        if is_staging(&name.leaf) {
            return Err(Fault::Hidden);
        }
        if let Some(entry) = self[name.dir].entries.get(&name.leaf) {
            return Ok(entry.now);
        }
        self.count_path()?;
        let found = if self[name.dir].origin.is_some() { self.load(name)? } else { None };
        self[name.dir].entries.insert(name.leaf.clone(), Entry { was: found, now: found });
        Ok(found)
    }

    fn load(&mut self, name: &Name) -> Outcome<Option<NodeId>> {
        let (real, path) = (self.real(name.dir), self.real_path(name.dir).join(&*name.leaf));
        if path.as_os_str().len() > MAX_PATH_IN_MOUNT {
            return Err(Errno::NAMETOOLONG.into());
        }
        let Some(found) = if_present(real.find(&path)).guest(&path)? else { return Ok(None) };
        let is_mount_point =
            self[name.dir].origin.as_ref().is_some_and(|dir| dir.found.volume != found.volume);
        if self.hidden.contains(&found.identity) || is_mount_point && real.is_procfs(&path).guest(&path)? {
            return Err(Fault::Hidden);
        }
        if self[name.dir].listed {
            return Ok(None);
        }
        let is_link = found.stamp.kind == Kind::Link;
        let target = if is_link { real.read_link(&path).guest(&path)? } else { CString::default() };
        let node = self.add_real(self[name.dir].mount, Some(name.clone()), found, name.leaf.as_bytes());
        self[node].target = target;
        Ok(Some(node))
    }

    pub fn entry(&self, name: &Name) -> Entry {
        self[name.dir].entries.get(&name.leaf).copied().unwrap_or_default()
    }

    pub fn mount(&self, node: NodeId) -> &Mounted {
        &self.mounts[self[node].mount]
    }

    pub fn real(&self, node: NodeId) -> &RealDir {
        &self.mount(node).real
    }

    /// Where a real node is in the real directory, relative to its mount.
    pub fn real_path(&self, node: NodeId) -> PathBuf {
        let names = std::iter::successors(self[node].real_name(), |name| self[name.dir].real_name());
        names.map(|name| &*name.leaf).collect::<Vec<_>>().into_iter().rev().collect()
    }

    /// The names that lead from a directory up to its mount in the view, nearest first.
    pub fn lineage(&self, dir: NodeId) -> impl Iterator<Item = &Name> {
        std::iter::successors(self[dir].name.as_ref(), |name| self[name.dir].name.as_ref())
    }

    /// Must come before the operation has changed anything.
    pub fn take_long(&self) -> Outcome {
        if self.hurried { Err(Fault::Slow) } else { Ok(()) }
    }
}

impl Node {
    pub fn real_name(&self) -> Option<&Name> {
        self.origin.as_ref()?.name.as_ref()
    }

    pub fn is_dir(&self) -> bool {
        self.stat.kind == Kind::Dir
    }
}

impl Stat {
    /// Hides what an earlier attempt may have changed: the time of access, and a directory's size.
    pub(super) fn of(Found { stamp, .. }: Found, id: u128) -> Self {
        let (modified, changed) = (since_epoch(stamp.modified), since_epoch(stamp.changed));
        let size = if stamp.kind == Kind::Dir { 0 } else { stamp.size };
        Self { kind: stamp.kind, id, links: 1, size, accessed: modified, modified, changed }
    }
}

fn hash(parent: u128, label: &[u8]) -> u128 {
    let mut id = [0; 16];
    blake3::Hasher::new().update(&parent.to_le_bytes()).update(label).finalize_xof().fill(&mut id);
    u128::from_le_bytes(id)
}

impl NodeId {
    pub fn file_name(self) -> String {
        self.0.to_string()
    }
}

impl Index<NodeId> for Tree {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl IndexMut<NodeId> for Tree {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0]
    }
}
