//! Access to a real directory that follows no link and never leaves it.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, Access, AtFlags, Dir, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::stamp::{Found, Kind};

/// Beyond this many files, one sync of their file system is cheaper than one each.
const SEPARATE_SYNCS: usize = 16;

pub(super) struct RealDir(OwnedFd);

impl RealDir {
    /// `path` must be canonical: a link anywhere in it is an error.
    pub fn open(path: &Path) -> Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        fs::openat2(fs::CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).map(Self)
    }

    /// The empty path names this directory.
    fn beneath(&self, path: &Path, flags: OFlags) -> Result<OwnedFd> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        match fs::openat2(self, Path::new(".").join(path), flags, Mode::empty(), resolve) {
            // The kernel's answer when the file is renamed out of this directory during the open.
            Err(Errno::XDEV) => Err(Errno::NOENT),
            opened => opened,
        }
    }

    pub fn dir(&self, path: impl AsRef<Path>) -> Result<Self> {
        self.beneath(path.as_ref(), OFlags::PATH | OFlags::DIRECTORY).map(Self)
    }

    pub fn find(&self, path: impl AsRef<Path>) -> Result<Found> {
        Found::of(self.beneath(path.as_ref(), OFlags::PATH)?)
    }

    pub fn read_link(&self, path: &Path) -> Result<CString> {
        fs::readlinkat(self.beneath(path, OFlags::PATH)?, "", Vec::new())
    }

    /// Opens a regular file for reading. Should a FIFO take its place between the look and the
    /// open, `NONBLOCK` keeps the open from waiting.
    pub fn file(&self, path: &Path) -> Result<(File, Found)> {
        let regular = |found: Found| (found.stamp.kind == Kind::File).then_some(found).ok_or(Errno::PERM);
        regular(self.find(path)?)?;
        let file = self.beneath(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let found = regular(Found::of(&file)?)?;
        Ok((file.into(), found))
    }

    /// The names in a directory, read as they are asked for.
    pub fn names(&self, path: &Path) -> Result<impl Iterator<Item = Result<CString>> + use<>> {
        let entries = Dir::new(self.beneath(path, OFlags::RDONLY | OFlags::DIRECTORY)?)?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_owned()));
        Ok(names.filter(|name| !matches!(name, Ok(name) if matches!(name.to_bytes(), b"." | b".."))))
    }

    pub fn check_writable(&self, path: &Path) -> Result<()> {
        fs::accessat(self, Path::new(".").join(path), Access::WRITE_OK, AtFlags::EACCESS)
    }

    /// The kernel's own state, such as this process's memory, is no directory's content.
    pub fn is_procfs(&self, path: &Path) -> Result<bool> {
        Ok(fs::fstatfs(self.beneath(path, OFlags::PATH)?)?.f_type == fs::PROC_SUPER_MAGIC)
    }

    /// Makes these files and directories durable, as far as they still exist.
    pub fn sync(
        &self,
        paths: impl IntoIterator<Item: AsRef<Path>, IntoIter: ExactSizeIterator>,
    ) -> Result<()> {
        let mut paths = paths.into_iter();
        if paths.len() > SEPARATE_SYNCS {
            return fs::syncfs(self.beneath(Path::new(""), OFlags::RDONLY)?);
        }
        paths.try_for_each(|path| {
            let path = path.as_ref();
            let opened =
                self.beneath(path, OFlags::RDONLY | OFlags::DIRECTORY).or_else(|errno| match errno {
                    Errno::NOTDIR => self.file(path).map(|(file, _)| file.into()),
                    _ => Err(errno),
                });
            match if_present(opened) {
                // Links and what cannot be read have no descriptor to sync.
                Err(Errno::PERM | Errno::ACCESS) => fs::syncfs(self.beneath(Path::new(""), OFlags::RDONLY)?),
                opened => opened?.map_or(Ok(()), fs::fsync),
            }
        })
    }
}

impl AsFd for RealDir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A path is also absent when a file or a link stands where one of its directories was.
pub(super) fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        result => result.map(Some),
    }
}
