//! Reading and replacing a file that others write without taking any lock. All of this blocks.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::error::{Code, Error, Result};
use crate::home::read_at_most;
use crate::model::document::MAX_SIZE;

/// Where a path leads, if to anything. The file is replaced there, so a link to it stays a link.
pub fn locate(path: &Path) -> Result<Option<PathBuf>> {
    let Some(real) = present(path.canonicalize()).map_err(|cause| unreadable(path, cause))? else {
        return Ok(None);
    };
    match () {
        () if !real.is_file() => Err(unreadable(path, "it is not a regular file")),
        () if real.to_str().is_none() => Err(unreadable(path, "its path is not UTF-8")),
        () => Ok(Some(real)),
    }
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    present(read_at_most(path, MAX_SIZE)).map_err(|cause| unreadable(path, cause))
}

/// Replaces a file in one step, if it still holds `expected`. Says whether it did.
pub fn replace(path: &Path, expected: &[u8], next: &[u8]) -> Result<bool> {
    present(try_replace(path, expected, next)).map(Option::unwrap_or_default).map_err(|cause| {
        Error::new(Code::StateUnwritable, format!("cannot replace {}: {cause}", path.display()))
            .hint("its folder must be writable, and have room; the ledger has lost nothing")
    })
}

fn try_replace(path: &Path, expected: &[u8], next: &[u8]) -> io::Result<bool> {
    let (folder, old) = (path.parent().unwrap_or(path), path.metadata()?);
    let mut draft = tempfile::Builder::new().prefix(".stepwell-").tempfile_in(folder)?;
    draft.write_all(next)?;
    let _only_root_can_give_it_away = fchown(&draft, Some(old.uid()), Some(old.gid()));
    draft.as_file().set_permissions(old.permissions())?;
    draft.as_file().sync_all()?;
    if fs::read(path)? != expected {
        return Ok(false);
    }
    let replaced = match exchange(draft.path(), path) {
        // Such a file system leaves a moment in which another's write is lost.
        Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => draft.persist(path).map(|_| true)?,
        exchanged => {
            exchanged?;
            keep_or_restore(draft.path(), path, expected, next)?
        }
    };
    File::open(folder)?.sync_all().map(|()| replaced)
}

/// After an exchange: if what came out is someone's later write, it goes back, and so does any that overtakes it.
fn keep_or_restore(aside: &Path, path: &Path, expected: &[u8], next: &[u8]) -> io::Result<bool> {
    let mut out = fs::read(aside)?;
    if out == expected {
        return Ok(true);
    }
    let mut placed = next.to_vec();
    loop {
        exchange(aside, path)?;
        let displaced = fs::read(aside)?;
        if displaced == placed {
            return Ok(false);
        }
        (placed, out) = (out, displaced);
    }
}

fn exchange(one: &Path, other: &Path) -> Result<(), Errno> {
    renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)
}

fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(Code::FileUnreadable, format!("cannot read {}: {cause}", path.display()))
        .hint("give the path of the state file itself")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_came_first_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.json");
        fs::write(&path, "theirs").unwrap();
        assert!(!replace(&path, b"as read", b"ours").unwrap());
        assert_eq!(fs::read(&path).unwrap(), b"theirs");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_write_that_the_exchange_displaced_goes_back() {
        let folder = tempfile::tempdir().unwrap();
        let [aside, path] = ["aside", "state.json"].map(|name| folder.path().join(name));
        for (in_place, survivor) in [("ours", "theirs"), ("theirs, later still", "theirs, later still")] {
            fs::write(&aside, "theirs").unwrap();
            fs::write(&path, in_place).unwrap();
            assert!(!keep_or_restore(&aside, &path, b"as read", b"ours").unwrap());
            assert_eq!(fs::read_to_string(&path).unwrap(), survivor);
        }
    }
}
