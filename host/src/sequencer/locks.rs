//! The two locks of a state file. They are in the home, and each dies with the process that holds it.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::home::{Home, private_directory};
use crate::model::names::Digest;

#[derive(Clone)]
pub struct Locks {
    turn: PathBuf,
    post: PathBuf,
}

impl Locks {
    pub fn new(home: &Home, namespace: &str, file: &str) -> Result<Self> {
        let folder = home.path("sequences");
        private_directory(&folder).map_err(|cause| Error::home(&folder, cause))?;
        let stem = folder.join(Digest::of(format!("{namespace}:{file}")).hex());
        Ok(Self { turn: stem.with_extension("turn"), post: stem.with_extension("keeper") })
    }

    pub fn exist(&self) -> bool {
        self.turn.exists()
    }

    /// Held from reading the state file until it is written. This blocks.
    pub fn turn(&self) -> Result<File> {
        let file = open(&self.turn)?;
        file.lock().map(|()| file).map_err(|cause| Error::home(&self.turn, cause))
    }

    /// Held by the one process that works on the state file's run.
    pub fn post(&self) -> Result<Option<File>> {
        let file = open(&self.post)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::home(&self.post, cause)),
        }
    }

    /// Whether this process descends from one that has the post as its stdout.
    pub fn is_beneath_keeper(&self) -> bool {
        let parent = |process: &u32| {
            let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
            status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
        };
        std::iter::successors(parent(&std::process::id()), parent)
            .any(|process| fs::read_link(format!("/proc/{process}/fd/1")).is_ok_and(|out| out == self.post))
    }
}

fn open(path: &Path) -> Result<File> {
    let file = File::options().read(true).append(true).create(true).mode(0o600).open(path);
    file.map_err(|cause| Error::home(path, cause))
}
