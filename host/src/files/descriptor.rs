//! What a guest holds: an open file or directory, with the operations and errors of WASI.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::MutexGuard;
use rustix::io::Errno;

use super::error::Outcome;
use super::stamp::Kind;
use super::tree::{NodeId, Stat, Tree};
use super::view::View;
use super::walk::Listing;

/// The most that one read returns, and that one write should be given.
pub const MAX_TRANSFER: usize = 1 << 20;

#[derive(Debug, Clone, Copy, Default)]
pub struct Open {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    pub directory: bool,
    pub follow: bool,
}

impl Open {
    pub(super) fn writes(self) -> bool {
        self.write || self.create || self.truncate
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Position {
    At(u64),
    End,
}

/// Since the Unix epoch. `None` leaves a time as it is.
#[derive(Debug, Clone, Copy, Default)]
pub struct Times {
    pub accessed: Option<Duration>,
    pub modified: Option<Duration>,
}

#[derive(Clone)]
pub struct Descriptor {
    view: View,
    node: NodeId,
    _hold: Arc<()>,
    hurried: bool,
    pub kind: Kind,
    pub reads: bool,
    pub writes: bool,
    /// Whether its mount was granted for writing.
    pub mutable: bool,
}

impl Descriptor {
    pub(super) fn new(view: &View, tree: &Tree, node: NodeId, reads: bool, writes: bool) -> Self {
        let (kind, mutable) = (tree[node].stat.kind, tree.mount(node).grant.writable);
        let _hold = tree[node].holders.clone();
        Self { view: view.clone(), node, _hold, hurried: false, kind, reads, writes, mutable }
    }

    /// The same descriptor, but answering [`Slow`](super::Fault::Slow) to what would take long.
    /// Reads, writes and `set_size` never do.
    pub fn hurried(&self) -> Self {
        Self { hurried: true, ..self.clone() }
    }

    fn tree(&self) -> MutexGuard<'_, Tree> {
        self.view.lock(self.hurried)
    }

    fn edit(&self) -> Outcome<MutexGuard<'_, Tree>> {
        require(self.mutable, Errno::PERM).map(|()| self.tree())
    }

    fn edit_dir(&self) -> Outcome<MutexGuard<'_, Tree>> {
        require(self.kind == Kind::Dir, Errno::NOTDIR).and_then(|()| self.edit())
    }

    pub fn open(&self, path: &str, how: Open) -> Outcome<Self> {
        require(self.kind == Kind::Dir, Errno::NOTDIR)?;
        require(!(how.directory && (how.create || how.exclusive || how.truncate)), Errno::INVAL)?;
        let mut tree = if how.writes() { self.edit()? } else { self.tree() };
        let node = tree.open(self.node, path, how)?;
        Ok(Self::new(&self.view, &tree, node, how.read || !how.write, how.writes()))
    }

    /// Returns nothing only at the end of the file, or when asked for nothing.
    pub fn read(&self, offset: u64, len: usize) -> Outcome<Vec<u8>> {
        require(self.kind == Kind::File && self.reads, Errno::BADF)?;
        self.tree().read(self.node, offset, len.min(MAX_TRANSFER))
    }

    pub fn write(&self, at: Position, bytes: &[u8]) -> Outcome {
        require(self.kind == Kind::File, Errno::BADF)?;
        let mut tree = self.edit()?;
        require(self.writes, Errno::BADF)?;
        tree.write(self.node, at, bytes)
    }

    pub fn set_size(&self, size: u64) -> Outcome {
        require(self.kind == Kind::File, Errno::BADF)?;
        let mut tree = self.edit()?;
        require(self.writes, Errno::INVAL)?;
        tree.set_size(self.node, size)
    }

    pub fn stat(&self) -> Stat {
        self.tree()[self.node].stat
    }

    pub fn stat_at(&self, path: &str, follow: bool) -> Outcome<Stat> {
        let mut tree = self.tree();
        let node = tree.locate(self.node, path, follow)?.node()?;
        Ok(tree[node].stat)
    }

    /// The view's own clock, for a guest that sets a time to "now".
    pub fn now(&self) -> Duration {
        (self.tree().clock)()
    }

    pub fn set_times(&self, times: Times) -> Outcome {
        self.edit()?.set_times(self.node, times)
    }

    pub fn set_times_at(&self, path: &str, follow: bool, times: Times) -> Outcome {
        let mut tree = self.edit_dir()?;
        let node = tree.locate(self.node, path, follow)?.node()?;
        tree.set_times(node, times)
    }

    pub fn list(&self) -> Outcome<Listing> {
        self.tree().listing(self.node)
    }

    pub fn read_link(&self, path: &str) -> Outcome<String> {
        let mut tree = self.tree();
        let link = tree.locate(self.node, path, false)?.node()?;
        tree.target(link).map(String::from)
    }

    pub fn create_dir(&self, path: &str) -> Outcome {
        self.edit_dir()?.create_dir(self.node, path)
    }

    pub fn symlink(&self, target: &str, path: &str) -> Outcome {
        self.edit_dir()?.symlink(target, self.node, path)
    }

    pub fn unlink(&self, path: &str) -> Outcome {
        self.edit_dir()?.unlink(self.node, path)
    }

    pub fn remove_dir(&self, path: &str) -> Outcome {
        self.edit_dir()?.remove_dir(self.node, path)
    }

    /// `to` must belong to the same view.
    pub fn hard_link(&self, path: &str, to: &Self, new_path: &str) -> Outcome {
        require(to.mutable, Errno::PERM)?;
        self.edit_dir()?.hard_link(self.node, path, to.node, new_path)
    }

    /// `to` must belong to the same view.
    pub fn rename(&self, path: &str, to: &Self, new_path: &str) -> Outcome {
        require(to.mutable, Errno::PERM)?;
        self.edit_dir()?.rename(self.node, path, to.node, new_path)
    }
}

fn require(condition: bool, otherwise: Errno) -> Outcome {
    if condition { Ok(()) } else { Err(otherwise.into()) }
}
