//! Turning a view's edits into a [`Publication`], with the new content on disk beside its destination.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid};
use rustix::fs::{
    chmodat, chownat, linkat, mkdirat, openat, renameat, renameat_with, symlinkat, unlinkat, utimensat,
};
use rustix::io::Errno;
use uuid::Uuid;

use super::error::{Blame, Error};
use super::publication::{Batch, Item, Publication};
use super::publisher::{READY, TAKING};
use super::real::RealDir;
use super::stamp::Kind;
use super::tree::{NodeId, Tree};

const PREFIX: &str = ".stepwell-staging-";

/// Ignores case, as some file systems do.
pub fn is_staging(name: &str) -> bool {
    name.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
}

pub(super) fn staging_name(attempt: Uuid) -> String {
    format!("{PREFIX}{}", attempt.simple())
}

/// Removes the [staging directories](super::View::stage_dirs) of an attempt that can no longer
/// commit, if they exist. Those of a committed publication may hold real files: apply it instead.
pub fn discard(dirs: &[PathBuf]) -> Result<(), Error> {
    dirs.iter().try_for_each(|dir| {
        let named_right = dir.file_name().and_then(|name| name.to_str()).is_some_and(is_staging);
        let removed = if named_right { fs::remove_dir_all(dir) } else { Err(Errno::INVAL.into()) };
        match removed {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(())
            }
            removed => removed.host("discard", dir),
        }
    })
}

/// An item, with the node that must be staged for it.
type Planned = (Item, Option<NodeId>);

impl Tree {
    fn changed_mounts(&self) -> BTreeSet<usize> {
        self.edits().map(|(name, _)| self[name.dir].mount).collect()
    }

    pub fn stage_dirs(&self, attempt: Uuid) -> Vec<PathBuf> {
        let dir = |mount: usize| self.mounts[mount].grant.host.join(staging_name(attempt));
        self.changed_mounts().into_iter().map(dir).collect()
    }

    pub fn stage(&mut self, attempt: Uuid) -> Result<Option<Publication>, Error> {
        self.check_links()?;
        let mounts = self.changed_mounts().into_iter();
        match mounts.map(|mount| self.stage_mount(mount, attempt)).collect::<Result<Vec<_>, _>>() {
            Ok(batches) => Ok((!batches.is_empty()).then_some(Publication { attempt, batches })),
            Err(error) => {
                discard(&self.stage_dirs(attempt))?;
                // Someone's removal of the directory is a conflict, not a fault of the machine.
                self.verify().and(Err(error))
            }
        }
    }

    /// Sorted so that a directory is put in place before what goes into it.
    fn plan(&self, mount: usize) -> Result<Vec<Planned>, Error> {
        let mut plan = Vec::new();
        for (name, entry) in self.edits().filter(|(name, _)| self[name.dir].mount == mount) {
            let dropped = entry.was.filter(|&was| self[was].rewritten || self[was].stat.links == 0);
            let replaced = dropped
                .filter(|&was| entry.now.is_some_and(|now| !self[now].is_dir() && !self[was].is_dir()));
            if let (Some(was), None) = (dropped, replaced) {
                plan.push((
                    Item { take: Some(self.real_path(was)), put: None, drops: self.stamp(was) },
                    None,
                ));
            }
            if let Some(now) = entry.now {
                let (put, drops) = (Some(self.view_path(name)?), replaced.and_then(|was| self.stamp(was)));
                let new = self[now].rewritten.then_some(now);
                plan.push((Item { take: new.is_none().then(|| self.real_path(now)), put, drops }, new));
            }
        }
        plan.sort_by(|(one, _), (other, _)| one.put.cmp(&other.put));
        Ok(plan)
    }

    fn stage_mount(&mut self, mount: usize, attempt: Uuid) -> Result<Batch, Error> {
        let (items, nodes): (_, Vec<_>) = self.plan(mount)?.into_iter().unzip();
        let batch = Batch { root: self.mounts[mount].grant.host.clone(), items };
        let staging = PathBuf::from(staging_name(attempt));
        let slots = make_staging(&self.mounts[mount].real, &staging, &batch).host("stage in", &batch.root)?;
        if !can_exchange(&slots).host("stage in", &batch.root)? {
            return Err(Error::Unsupported(batch.root));
        }
        let ready = staging.join(READY);
        let filled = self.fill(&slots, &nodes).host("stage in", &batch.root)?;
        let mut unsynced: Vec<_> = filled.into_iter().map(|slot| ready.join(slot)).collect();
        unsynced.extend([ready, staging, PathBuf::new()]);
        self.mounts[mount].real.sync(unsynced).host("sync", &batch.root)?;
        Ok(batch)
    }

    /// Returns the slots that need a sync of their own.
    fn fill(&mut self, slots: &RealDir, nodes: &[Option<NodeId>]) -> io::Result<Vec<String>> {
        let mut staged = BTreeMap::new();
        for (slot, node) in
            nodes.iter().enumerate().filter_map(|(slot, node)| Some((slot.to_string(), (*node)?)))
        {
            match staged.entry(node) {
                Entry::Occupied(first) => linkat(slots, first.get(), slots, slot, AtFlags::empty())?,
                Entry::Vacant(first) => self.materialise(node, slots, first.insert(slot))?,
            }
        }
        staged.retain(|&node, _| self[node].stat.kind != Kind::Link);
        Ok(staged.into_values().collect())
    }

    fn materialise(&mut self, id: NodeId, slots: &RealDir, slot: &str) -> io::Result<()> {
        self.scratch.close(id);
        let node = &self[id];
        match node.stat.kind {
            Kind::Dir => return Ok(mkdirat(slots, slot, Mode::from(0o777))?),
            Kind::Link => symlinkat(&node.target, slots, slot)?,
            _ => move_file(&self.scratch.path(id), slots, slot)?,
        }
        if node.timed {
            let (last_access, last_modification) =
                (timespec(node.stat.accessed), timespec(node.stat.modified));
            utimensat(
                slots,
                slot,
                &Timestamps { last_access, last_modification },
                AtFlags::SYMLINK_NOFOLLOW,
            )?;
        }
        if let Some(stamp) = self.stamp(id).filter(|stamp| stamp.kind == Kind::File) {
            let (user, group) = (Uid::from_raw(stamp.owner.0), Gid::from_raw(stamp.owner.1));
            for (user, group) in [(None, Some(group)), (Some(user), None)] {
                // Only a privileged host can give a file away.
                let _ = chownat(slots, slot, user, group, AtFlags::SYMLINK_NOFOLLOW);
            }
            // Set-user-ID and set-group-ID do not pass to a guest's content.
            chmodat(slots, slot, Mode::from(u32::from(stamp.mode) & 0o777), AtFlags::empty())?;
        }
        Ok(())
    }
}

/// Returns the directory of the slots.
fn make_staging(root: &RealDir, name: &Path, batch: &Batch) -> rustix::io::Result<RealDir> {
    mkdirat(root, name, Mode::RWXU)?;
    let staging = root.dir(name)?;
    if batch.takes().next().is_some() {
        mkdirat(&staging, TAKING, Mode::RWXU)?;
    }
    mkdirat(&staging, READY, Mode::RWXU)?;
    staging.dir(READY)
}

fn move_file(from: &Path, slots: &RealDir, slot: &str) -> io::Result<()> {
    match renameat(CWD, from, slots, slot) {
        Err(Errno::XDEV) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut copy = File::from(openat(slots, slot, flags, Mode::from(0o666))?);
            io::copy(&mut File::open(from)?, &mut copy).map(drop)
        }
        moved => Ok(moved?),
    }
}

/// Tried here, because after the commit it would be too late to refuse.
fn can_exchange(slots: &RealDir) -> rustix::io::Result<bool> {
    let probes = ["one", "other"];
    probes.iter().try_for_each(|probe| symlinkat(".", slots, *probe))?;
    let exchanged = renameat_with(slots, probes[0], slots, probes[1], RenameFlags::EXCHANGE);
    probes.iter().try_for_each(|probe| unlinkat(slots, *probe, AtFlags::empty()))?;
    match exchanged {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
        exchanged => exchanged.map(|()| true),
    }
}

fn timespec(time: Duration) -> Timespec {
    Timespec { tv_sec: time.as_secs().try_into().unwrap_or(i64::MAX), tv_nsec: time.subsec_nanos().into() }
}
