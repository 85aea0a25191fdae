//! What the host is told, and what a guest is told.

use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

/// A failure that ends the attempt. A guest never sees one.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Conflict(#[from] Conflict),
    #[error(transparent)]
    Quota(#[from] Quota),
    #[error("the host's disk is full")]
    DiskFull,
    #[error("the link {} -> {target} would lead out of its directory", path.display())]
    LinkEscapes { path: PathBuf, target: String },
    #[error("the step made a path that is too long to publish")]
    PathTooLong,
    #[error("the granted directories {} and {} overlap, and one is writable", .0.display(), .1.display())]
    Overlap(PathBuf, PathBuf),
    #[error("two directories are granted at {}", .0.display())]
    SameGuestPath(PathBuf),
    #[error("cannot grant {}: {source}", path.display())]
    Mount { path: PathBuf, source: io::Error },
    #[error("the file system of {} cannot exchange two files atomically", .0.display())]
    Unsupported(PathBuf),
    #[error("cannot {action} {}: {source}", path.display())]
    Host { action: &'static str, path: PathBuf, source: io::Error },
}

/// A real path is no longer what the view first saw there.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} changed while the step was running", path.display())]
pub struct Conflict {
    pub path: PathBuf,
    /// Whether the guest read what the file held.
    pub was_read: bool,
}

/// The limit that a step ran into.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Quota {
    #[error("the step's files need more than {0} bytes")]
    Bytes(u64),
    #[error("the step made more than {0} files")]
    Files(u64),
    #[error("the step used more than {0} paths")]
    Paths(usize),
}

/// Why one operation of a guest did not happen.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// An ordinary error, for the guest to handle.
    #[error(transparent)]
    Errno(Errno),
    /// The path leads into a hidden directory. The guest must be told `ENOENT`.
    #[error("the path is hidden")]
    Hidden,
    /// Nothing happened, because the operation would take long and the descriptor is
    /// [in a hurry](super::Descriptor::hurried).
    #[error("the operation would take long")]
    Slow,
    #[error(transparent)]
    Fatal(#[from] Error),
}

pub(super) type Outcome<T = ()> = Result<T, Fault>;

impl Fault {
    /// For the host's own use of an operation that was made for guests.
    pub(super) fn inspecting(self, path: &Path) -> Error {
        match self {
            Self::Fatal(error) => error,
            other => Error::Host { action: "inspect", path: path.into(), source: io::Error::other(other) },
        }
    }
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

impl From<Quota> for Fault {
    fn from(quota: Quota) -> Self {
        Self::Fatal(quota.into())
    }
}

/// Says whose fault a failed system call is.
pub(super) trait Blame<T>: Sized {
    fn host(self, action: &'static str, path: &Path) -> Result<T, Error>;

    /// What is wrong with the file goes to the guest; what is wrong with the machine does not.
    fn guest(self, path: &Path) -> Outcome<T>;
}

impl<T, E: Into<io::Error>> Blame<T> for Result<T, E> {
    fn host(self, action: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(Into::into).map_err(|source| match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::DiskFull,
            _ => Error::Host { action, path: path.into(), source },
        })
    }

    fn guest(self, path: &Path) -> Outcome<T> {
        self.map_err(Into::into).or_else(|source| match Errno::from_io_error(&source) {
            None | Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::IO) => {
                Ok(Err(source).host("read", path)?)
            }
            Some(errno) => Err(errno.into()),
        })
    }
}
