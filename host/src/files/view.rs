//! One attempt's view of its mounts, as the host uses it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;
use uuid::Uuid;

use super::descriptor::Descriptor;
use super::diff::Change;
use super::error::{Blame, Error, Fault};
use super::publication::Publication;
use super::real::RealDir;
use super::scratch::Scratch;
use super::stamp::{Identity, Seen};
use super::tree::Tree;

#[derive(Debug, Clone)]
pub struct Mount {
    /// Canonical.
    pub host: PathBuf,
    pub guest: String,
    pub writable: bool,
}

/// The time since the Unix epoch. It is called with the view locked.
pub type Clock = Box<dyn Fn() -> Duration + Send>;

pub struct Options {
    /// For this view alone, and inside a hidden directory. Made on the first write, and removed
    /// when the view and its descriptors are dropped.
    pub scratch: PathBuf,
    /// Directories that no guest can see, enter or displace. They must exist. A mount whose root
    /// lies inside one works, so only the host may choose such a root.
    pub hidden: Vec<PathBuf>,
    pub max_bytes: u64,
    pub max_files: u64,
    /// Gives the times that a guest sees on what it changes.
    pub clock: Clock,
}

#[derive(Clone)]
pub struct View(Arc<Mutex<Tree>>);

impl View {
    /// Without mounts, this makes no system call.
    pub fn new(mounts: Vec<Mount>, options: Options) -> Result<Self, Error> {
        let scratch = Scratch::new(options.scratch, options.max_files, options.max_bytes);
        let mut tree = Tree::new(scratch, options.clock);
        if !mounts.is_empty() {
            options.hidden.iter().try_for_each(|dir| hide(&mut tree, dir).host("inspect", dir))?;
            check_apart(&mounts, &tree)?;
        }
        for grant in mounts {
            let path = grant.host.clone();
            attach(&mut tree, grant).map_err(|source| Error::Mount { path, source })?;
        }
        Ok(Self(Arc::new(Mutex::new(tree))))
    }

    /// A view of nothing.
    pub fn empty() -> Self {
        Self(Arc::new(Mutex::new(Tree::new(Scratch::new(PathBuf::new(), 0, 0), Box::new(Duration::default)))))
    }

    pub(super) fn lock(&self, hurried: bool) -> MutexGuard<'_, Tree> {
        let mut tree = self.0.lock();
        tree.hurried = hurried;
        tree
    }

    /// The root of each mount, with its guest path.
    pub fn preopens(&self) -> Vec<(Descriptor, String)> {
        let tree = self.lock(false);
        let mounts = tree.mounts.iter();
        mounts
            .map(|m| (Descriptor::new(self, &tree, m.root, true, m.grant.writable), m.grant.guest.clone()))
            .collect()
    }

    /// Whether the guest would find something at this path of its own, following links.
    pub fn exists(&self, guest_path: &str) -> Result<bool, Error> {
        let (mut tree, path) = (self.lock(false), Path::new(guest_path));
        let inside =
            tree.mounts.iter().filter_map(|m| Some((m.root, path.strip_prefix(&m.grant.guest).ok()?)));
        let Some((root, rest)) = inside.min_by_key(|(_, rest)| rest.as_os_str().len()) else {
            return Ok(false);
        };
        match tree.locate(root, &format!("./{}", rest.display()), true) {
            Err(Fault::Fatal(error)) => Err(error),
            place => Ok(place.is_ok_and(|place| place.node.is_some())),
        }
    }

    /// The real paths that publication would change, sorted. A directory stands for all under it.
    pub fn touched(&self) -> Vec<PathBuf> {
        self.lock(false).touched()
    }

    /// The real files whose content the guest has read.
    pub fn read_paths(&self) -> Vec<Seen> {
        self.lock(false).read_paths()
    }

    /// Fails with [`Error::Conflict`] if a path that this view changes is no longer what it first
    /// saw there. Of several conflicts, it names one on a file that was read.
    pub fn verify(&self) -> Result<(), Error> {
        self.lock(false).verify()
    }

    /// Sorted by guest path.
    pub fn changes(&self) -> Result<Vec<Change>, Error> {
        self.lock(false).changes()
    }

    /// The directories that [`Self::stage`] would make: none if nothing has changed.
    pub fn stage_dirs(&self, attempt: Uuid) -> Vec<PathBuf> {
        self.lock(false).stage_dirs(attempt)
    }

    /// Moves the new content next to its destination and syncs it. Call it once, when the guest has
    /// ended. If it fails, it has removed what it staged.
    pub fn stage(&self, attempt: Uuid) -> Result<Option<Publication>, Error> {
        self.lock(false).stage(attempt)
    }
}

fn identity(path: &Path) -> io::Result<Identity> {
    path.symlink_metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Pins the path as it is spelt too, or a guest could redirect a link on the way to it.
fn hide(tree: &mut Tree, dir: &Path) -> io::Result<()> {
    let (spelt, canonical) = (std::path::absolute(dir)?, dir.canonicalize()?);
    tree.hidden.insert(identity(&canonical)?);
    for step in canonical.ancestors().chain(spelt.ancestors().filter(|_| spelt != canonical)) {
        tree.pinned.insert(identity(step)?);
    }
    Ok(())
}

fn attach(tree: &mut Tree, grant: Mount) -> io::Result<()> {
    let real = RealDir::open(&grant.host)?;
    let found = real.find("")?;
    if tree.hidden.contains(&found.identity) || real.is_procfs(Path::new(""))? {
        return Err(Errno::PERM.into());
    }
    tree.add_mount(grant, real, found);
    Ok(())
}

fn check_apart(mounts: &[Mount], tree: &Tree) -> Result<(), Error> {
    for (index, one) in mounts.iter().enumerate() {
        for other in &mounts[..index] {
            if Path::new(&one.guest) == Path::new(&other.guest) {
                return Err(Error::SameGuestPath(one.guest.clone().into()));
            }
            if (one.writable || other.writable) && (reaches(one, other, tree) || reaches(other, one, tree)) {
                return Err(Error::Overlap(other.host.clone(), one.host.clone()));
            }
        }
    }
    Ok(())
}

/// A hidden directory between two mounts keeps them apart.
fn reaches(outer: &Mount, inner: &Mount, tree: &Tree) -> bool {
    let Ok(root) = identity(&outer.host) else { return false };
    let above = inner.host.ancestors().filter_map(|dir| identity(dir).ok());
    above.take_while(|dir| !tree.hidden.contains(dir)).any(|dir| dir == root)
}
