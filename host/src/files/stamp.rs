//! Telling whether a real file is still what it was.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{AtFlags, FileType, StatxFlags, makedev, statx};
use serde::{Deserialize, Serialize};

use super::error::{Blame, Error};
use super::real::{RealDir, if_present};

/// The most that is copied or hashed without counting as slow.
pub(super) const SMALL: u64 = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Dir,
    Link,
    /// A FIFO, socket or device. It can be listed, renamed and removed, and never opened.
    Special,
}

/// Leaves out the device number, which a reboot may change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub kind: Kind,
    pub inode: u64,
    pub size: u64,
    pub mode: u16,
    pub owner: (u32, u32),
    pub modified: (i64, u32),
    pub changed: (i64, u32),
    /// Of a file so [fresh](Self::fresh_for) that its times prove nothing.
    pub digest: Option<[u8; 32]>,
}

/// Device and inode.
pub(super) type Identity = (u64, u64);

#[derive(Debug, Clone, Copy)]
pub(super) struct Found {
    pub stamp: Stamp,
    pub identity: Identity,
    /// Device and mount: a rename works only within one.
    pub volume: (u64, u64),
}

impl Found {
    pub fn of(fd: impl AsFd) -> rustix::io::Result<Self> {
        let stat = statx(fd, "", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS | StatxFlags::MNT_ID)?;
        let kind = match FileType::from_raw_mode(stat.stx_mode.into()) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Dir,
            FileType::Symlink => Kind::Link,
            _ => Kind::Special,
        };
        let stamp = Stamp {
            kind,
            inode: stat.stx_ino,
            size: stat.stx_size,
            mode: stat.stx_mode,
            owner: (stat.stx_uid, stat.stx_gid),
            modified: (stat.stx_mtime.tv_sec, stat.stx_mtime.tv_nsec),
            changed: (stat.stx_ctime.tv_sec, stat.stx_ctime.tv_nsec),
            digest: None,
        };
        let device = makedev(stat.stx_dev_major, stat.stx_dev_minor);
        Ok(Self { stamp, identity: (device, stat.stx_ino), volume: (device, stat.stx_mnt_id) })
    }
}

impl Stamp {
    /// For how much longer an edit could leave these times as they are. The kernel's clock for
    /// files ticks every 10 ms at worst, and a file system without fractions every 2 s.
    pub fn fresh_for(&self) -> Option<Duration> {
        let tick = Duration::from_millis(if self.changed.1 == 0 { 2020 } else { 20 });
        let (changed, now) = (since_epoch(self.changed), UNIX_EPOCH.elapsed().unwrap_or_default());
        let is_fresh = matches!(self.kind, Kind::File | Kind::Link) && now.abs_diff(changed) < tick;
        is_fresh.then(|| changed + tick - now)
    }

    /// Whether `path` holds what this is the stamp of. Of a directory, only the inode counts.
    pub fn matches(&self, dir: &RealDir, path: &Path) -> io::Result<bool> {
        self.compare(dir, path, |now| now)
    }

    /// As [`Self::matches`], but for the change time, which a rename sets.
    pub fn matches_renamed(&self, dir: &RealDir, path: &Path) -> io::Result<bool> {
        self.compare(dir, path, |now| Self { changed: self.changed, ..now })
    }

    fn compare(&self, dir: &RealDir, path: &Path, adjust: impl Fn(Self) -> Self) -> io::Result<bool> {
        let Some(Found { stamp: now, .. }) = if_present(dir.find(path))? else { return Ok(false) };
        if now.kind == Kind::Dir {
            return Ok((self.kind, self.inode) == (now.kind, now.inode));
        }
        let same_metadata = *self == adjust(Self { digest: self.digest, ..now });
        Ok(same_metadata && (self.digest.is_none() || self.digest == Some(self.hash(dir, path)?)))
    }

    pub fn hash(&self, dir: &RealDir, path: &Path) -> io::Result<[u8; 32]> {
        let mut hasher = blake3::Hasher::new();
        match self.kind {
            Kind::Link => hasher.update(dir.read_link(path)?.as_bytes()),
            _ => hasher.update_reader(dir.file(path)?.0.take(self.size))?,
        };
        Ok(hasher.finalize().into())
    }
}

pub(super) fn since_epoch((seconds, nanos): (i64, u32)) -> Duration {
    Duration::new(seconds.try_into().unwrap_or(0), nanos)
}

/// A real file as a guest read it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Seen {
    pub path: PathBuf,
    pub(super) stamp: Stamp,
}

impl Seen {
    /// Whether the file is unchanged. Any process can ask, at any later time.
    pub fn is_current(&self) -> Result<bool, Error> {
        let root = RealDir::open(Path::new("/")).host("inspect", &self.path)?;
        let path: PathBuf = self.path.components().skip(1).collect();
        self.stamp.matches(&root, &path).host("inspect", &self.path)
    }
}
