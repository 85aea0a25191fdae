//! Applying a committed publication, by any number of processes at any time.
//!
//! Each item has a numbered slot under `ready/` in the staging directory, where new content waits.
//!
//! 1. **Take.** What is removed or moved is renamed to its number under `taking/`. The occupied name
//!    refuses a second take.
//! 2. **Close.** `taking/` is renamed to `taken/`, so no take can start. It is emptied into `ready/`
//!    and removed, so that a take already inside the kernel fails too.
//! 3. **Put.** Each slot is renamed to its destination, which can happen only once. If that is
//!    occupied, the two are exchanged under a [claim](Slot::claim).
//! 4. **Sweep.** What the step meant to drop is deleted. Anything else is someone's later work, and
//!    is put back under another name. Then the staging directory goes.
//!
//! Every change to the real directory is thus a rename with one end in the staging directory.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, RenameFlags, renameat_with, unlinkat};
use rustix::io::Errno;
use uuid::Uuid;

use super::publication::{Batch, Kept, Whose};
use super::real::{RealDir, if_present};
use super::slot::Slot;
use super::stage::staging_name;
use super::stamp::Kind;

pub(super) const TAKING: &str = "taking";
const TAKEN: &str = "taken";
pub(super) const READY: &str = "ready";

pub(super) fn publish(
    attempt: Uuid,
    batch: &Batch,
    pause: &dyn Fn() -> io::Result<()>,
) -> io::Result<Vec<Kept>> {
    let publisher = Publisher { attempt, batch, root: RealDir::open(&batch.root)?, pause };
    publisher.run()?;
    publisher.report()
}

struct Publisher<'a> {
    attempt: Uuid,
    batch: &'a Batch,
    root: RealDir,
    pause: &'a dyn Fn() -> io::Result<()>,
}

impl Publisher<'_> {
    fn run(&self) -> io::Result<()> {
        let name = staging_name(self.attempt);
        if let Some(staging) = if_present(self.root.dir(&name))? {
            if self.batch.takes().next().is_some() {
                self.take_all(&staging)?;
                self.empty(&staging, TAKEN, |slots| self.hand_over(slots, &staging))?;
                // After a loss of power, no take may meet what a put has placed.
                staging.sync([""])?;
            }
            self.empty(&staging, READY, |slots| self.put_and_sweep(slots))?;
            happened(self.remove(&self.root, &name, Kind::Dir), &[Errno::NOENT])?;
        }
        Ok(self.root.sync([""])?)
    }

    fn take_all(&self, staging: &RealDir) -> io::Result<()> {
        let mut takes: Vec<_> = self.batch.takes().collect();
        takes.sort();
        for &(path, slot) in takes.iter().rev() {
            let Some((dir, leaf)) = self.parent(path)? else { continue };
            // The slot is named through `taking/`: a descriptor of it would outlive the rename.
            let taken = self.rename(&dir, leaf, staging, Path::new(TAKING).join(slot.to_string()));
            happened(taken, &[Errno::NOENT, Errno::EXIST])?;
        }
        self.sync_parents(takes.iter().map(|(path, _)| *path))?;
        happened(self.rename(staging, TAKING, staging, TAKEN), &[Errno::NOENT]).map(drop)
    }

    /// Makes passes over a directory of slots until it is gone. A pass that misses a slot has met
    /// another publisher. The bound is only reached if something else has been put there.
    fn empty(
        &self,
        staging: &RealDir,
        name: &str,
        pass: impl Fn(&RealDir) -> io::Result<()>,
    ) -> io::Result<()> {
        for _ in 0..1000 + 8 * self.batch.items.len() {
            let Some(slots) = if_present(staging.dir(name))? else { return Ok(()) };
            let emptied = pass(&slots).and_then(|()| self.remove(staging, name, Kind::Dir));
            happened(emptied, &[Errno::NOENT, Errno::NOTEMPTY])?;
        }
        Err(Errno::NOTEMPTY.into())
    }

    fn hand_over(&self, taken: &RealDir, staging: &RealDir) -> io::Result<()> {
        let ready = staging.dir(READY)?;
        for slot in Slot::list(taken, &self.batch.items)? {
            if !happened(self.rename(taken, &slot.name, &ready, &slot.name), &[Errno::EXIST])? {
                // A straggling take has caught a file that someone has just made.
                self.keep(&slot, Whose::Theirs)?;
            }
        }
        Ok(ready.sync([""])?)
    }

    fn put_and_sweep(&self, slots: &RealDir) -> io::Result<()> {
        for slot in Slot::list(slots, &self.batch.items)? {
            if let Some(path) = &slot.item.put {
                self.put(slot, path)?;
            }
        }
        self.sync_parents(self.batch.items.iter().filter_map(|item| item.put.as_deref()))?;
        Slot::list(slots, &self.batch.items)?.iter().try_for_each(|slot| self.sweep(slot))
    }

    fn put(&self, slot: Slot, path: &Path) -> io::Result<()> {
        // Another publisher's claim may change its content at any moment, so it is never placed.
        if slot.is_spent()? || slot.incoming.is_none() && self.place(&slot, path)? {
            return Ok(());
        }
        let claim = slot.claim()?;
        self.rename(slot.dir, &slot.name, slot.dir, &claim.name)?;
        if claim.is_spent()? || self.place(&claim, path)? {
            return Ok(());
        }
        let (dir, leaf) = self.parent(path)?.ok_or(Errno::NOENT)?;
        (self.pause)()?;
        Ok(renameat_with(claim.dir, &claim.name, dir, leaf, RenameFlags::EXCHANGE)?)
    }

    /// Empties the slot, unless that needs an exchange.
    fn place(&self, slot: &Slot, path: &Path) -> io::Result<bool> {
        let held = slot.held()?;
        let Some((dir, leaf)) = self.parent(path)? else {
            return match held.kind {
                // Higher up, it might point outside.
                Kind::Link => self.remove(slot.dir, &slot.name, held.kind),
                _ => self.keep(slot, Whose::Step),
            }
            .map(|()| true);
        };
        let Some(occupant) = if_present(dir.find(leaf))? else {
            let placed = self.rename(slot.dir, &slot.name, &dir, leaf);
            return happened(placed, &[Errno::EXIST]);
        };
        let merges = slot.item.take.is_none() && (held.kind, occupant.stamp.kind) == (Kind::Dir, Kind::Dir);
        let redundant = merges || held.inode == occupant.stamp.inode;
        if redundant {
            self.remove(slot.dir, &slot.name, held.kind)?;
        }
        Ok(redundant)
    }

    fn sweep(&self, slot: &Slot) -> io::Result<()> {
        if !slot.is_spent()? {
            return Err(Errno::NOTEMPTY.into());
        }
        let dropped = match slot.item.drops {
            Some(stamp) if stamp.matches_renamed(slot.dir, Path::new(&slot.name))? => {
                happened(self.remove(slot.dir, &slot.name, stamp.kind), &[Errno::NOTEMPTY])?
            }
            _ => false,
        };
        if dropped { Ok(()) } else { self.keep(slot, Whose::Theirs) }
    }

    /// Moves a slot's content to the nearest directory that still exists above the item's path.
    fn keep(&self, slot: &Slot, whose: Whose) -> io::Result<()> {
        for path in self.refuges(slot.index, whose) {
            if let Some((dir, leaf)) = self.parent(&path)? {
                self.rename(slot.dir, &slot.name, &dir, leaf)?;
                return Ok(dir.sync([""])?);
            }
        }
        Err(Errno::NOENT.into())
    }

    /// The same for every publisher, so each can report what another has set aside.
    fn refuges(&self, index: usize, whose: Whose) -> impl Iterator<Item = PathBuf> {
        let path = self.batch.items[index].path();
        let leaf = path.file_name().unwrap_or_default().to_string_lossy();
        let word = if whose == Whose::Theirs { "conflict" } else { "unplaced" };
        let (stem, attempt) = (&leaf[..leaf.floor_char_boundary(200)], self.attempt.as_fields().0);
        let name = format!("{stem}.{word}-{attempt:08x}-{index}");
        path.ancestors().skip(1).map(move |dir| dir.join(&name))
    }

    fn report(&self) -> io::Result<Vec<Kept>> {
        let (mut kept, root) = (Vec::new(), &self.batch.root);
        for (index, item) in self.batch.items.iter().enumerate() {
            for whose in [Whose::Theirs, Whose::Step] {
                for refuge in self.refuges(index, whose) {
                    if if_present(self.root.find(&refuge))?.is_some() {
                        kept.push(Kept { path: root.join(item.path()), kept_as: root.join(refuge), whose });
                    }
                }
            }
        }
        Ok(kept)
    }

    fn parent<'p>(&self, path: &'p Path) -> io::Result<Option<(RealDir, &'p Path)>> {
        let (dir, leaf) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok(if_present(self.root.dir(dir))?.map(|dir| (dir, Path::new(leaf))))
    }

    fn sync_parents<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> io::Result<()> {
        Ok(self.root.sync(paths.filter_map(Path::parent).collect::<BTreeSet<_>>())?)
    }

    fn rename(
        &self,
        dir: &RealDir,
        name: impl AsRef<Path>,
        to: &RealDir,
        new: impl AsRef<Path>,
    ) -> io::Result<()> {
        (self.pause)()?;
        Ok(renameat_with(dir, name.as_ref(), to, new.as_ref(), RenameFlags::NOREPLACE)?)
    }

    fn remove(&self, dir: &RealDir, name: &str, kind: Kind) -> io::Result<()> {
        (self.pause)()?;
        Ok(unlinkat(dir, name, if kind == Kind::Dir { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
    }
}

/// Whether an operation happened, or failed in one of the ways expected.
fn happened(result: io::Result<()>, expected: &[Errno]) -> io::Result<bool> {
    match result {
        Err(error) if Errno::from_io_error(&error).is_some_and(|errno| expected.contains(&errno)) => {
            Ok(false)
        }
        result => result.map(|()| true),
    }
}
