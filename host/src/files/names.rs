//! The operations that make, move and remove names. Each makes every check before its first change.

use std::ffi::CString;

use rustix::io::Errno;

use super::descriptor::Open;
use super::error::{Blame, Outcome};
use super::links::stays_inside;
use super::stamp::Kind;
use super::tree::{Name, NodeId, Tree};
use super::walk::{Place, check_path, trim_slashes};

impl Tree {
    pub fn open(&mut self, base: NodeId, path: &str, how: Open) -> Outcome<NodeId> {
        let exclusive = how.create && how.exclusive;
        if how.create && path.ends_with('/') && self.locate(base, trim_slashes(path), false)?.name.is_some() {
            return Err(Errno::ISDIR.into());
        }
        let place = self.locate(base, path, how.follow && !exclusive)?;
        if exclusive || how.create && place.node.is_none() {
            return self.create(&place.vacant()?, Kind::File, "");
        }
        let node = place.node()?;
        match self[node].stat.kind {
            Kind::Link => Err(Errno::LOOP.into()),
            Kind::Dir if how.writes() => Err(Errno::ISDIR.into()),
            Kind::Dir => Ok(node),
            _ if how.directory => Err(Errno::NOTDIR.into()),
            Kind::Special => Err(Errno::PERM.into()),
            Kind::File => self.open_file(node, how).map(|()| node),
        }
    }

    pub fn create_dir(&mut self, base: NodeId, path: &str) -> Outcome {
        let name = self.locate(base, trim_slashes(path), false)?.vacant()?;
        self.create(&name, Kind::Dir, "").map(drop)
    }

    pub fn symlink(&mut self, target: &str, base: NodeId, path: &str) -> Outcome {
        check_path(target)?;
        let name = self.locate(base, path, false)?.vacant()?;
        if !stays_inside(target, self.lineage(name.dir).count()) {
            return Err(Errno::PERM.into());
        }
        self.create(&name, Kind::Link, target).map(drop)
    }

    fn create(&mut self, name: &Name, kind: Kind, target: &str) -> Outcome<NodeId> {
        self.check_editable(name.dir)?;
        let size = target.len() as u64;
        let target = CString::new(target).or(Err(Errno::INVAL))?;
        self.charge(1, size)?;
        let node = self.add_new(self[name.dir].mount, kind)?;
        (self[node].target, self[node].stat.size) = (target, size);
        if kind == Kind::File {
            self.scratch.create(node)?;
        }
        self.bind(name, Some(node));
        Ok(node)
    }

    /// A real file is copied first, so no published name ever shares an inode with an older one.
    pub fn hard_link(&mut self, base: NodeId, path: &str, new_base: NodeId, new_path: &str) -> Outcome {
        let (from, to) = (self.locate(base, path, false)?, self.locate(new_base, new_path, false)?);
        let (node, name) = (from.node()?, to.vacant()?);
        self.check_same_mount(node, name.dir)?;
        self.check_editable(name.dir)?;
        if self[node].is_dir() {
            return Err(Errno::PERM.into());
        }
        self.make_private(node, u64::MAX)?;
        self.charge(1, 0)?;
        self.rewrite(node);
        self.bind(&name, Some(node));
        Ok(())
    }

    pub fn unlink(&mut self, base: NodeId, path: &str) -> Outcome {
        let place = self.locate(base, path, false)?;
        let node = place.node()?;
        let name = place.name.filter(|_| !self[node].is_dir()).ok_or(Errno::ISDIR)?;
        self.remove(&name, node)
    }

    pub fn remove_dir(&mut self, base: NodeId, path: &str) -> Outcome {
        let place = self.locate(base, path, false)?;
        let (node, name) = (place.node()?, place.name.ok_or(Errno::INVAL)?);
        self.check_empty_dir(node)?;
        self.remove(&name, node)
    }

    fn remove(&mut self, name: &Name, node: NodeId) -> Outcome {
        self.check_editable(name.dir)?;
        self.prepare_to_move(node)?;
        self.bind(name, None);
        self.release(node);
        Ok(())
    }

    pub fn rename(&mut self, base: NodeId, path: &str, new_base: NodeId, new_path: &str) -> Outcome {
        let from = self.locate(base, trim_slashes(path), false)?;
        let to = self.locate(new_base, trim_slashes(new_path), false)?;
        self.check_same_mount(base, new_base)?;
        let (Place { name: Some(old), .. }, Place { name: Some(new), .. }) = (&from, &to) else {
            return Err(Errno::BUSY.into());
        };
        let node = from.node()?;
        if !self[node].is_dir() && (path.ends_with('/') || new_path.ends_with('/')) {
            return Err(Errno::NOTDIR.into());
        }
        if to.node == Some(node) {
            return Ok(());
        }
        if self.contains(node, new.dir) {
            return Err(Errno::INVAL.into());
        }
        self.check_editable(old.dir)?;
        self.check_editable(new.dir)?;
        if let Some(replaced) = to.node {
            self.check_replaceable(replaced, node, old.dir)?;
            self.prepare_to_move(replaced)?;
        }
        self.prepare_to_move(node)?;
        self.bind(old, None);
        self.bind(new, Some(node));
        if let Some(replaced) = to.node {
            self.release(replaced);
        }
        Ok(())
    }

    fn bind(&mut self, name: &Name, node: Option<NodeId>) {
        let entry = self[name.dir].entries.entry(name.leaf.clone()).or_default();
        if let Some(before) = std::mem::replace(&mut entry.now, node) {
            self[before].stat.links -= 1;
        }
        if let Some(node) = node {
            self[node].stat.links += 1;
            self[node].name = Some(name.clone());
        }
        self.touch(name.dir);
        self.edited.insert(name.clone());
    }

    fn contains(&self, outer: NodeId, dir: NodeId) -> bool {
        outer == dir || self.lineage(dir).any(|name| name.dir == outer)
    }

    fn check_replaceable(&self, replaced: NodeId, by: NodeId, from_dir: NodeId) -> Outcome {
        match (self[replaced].is_dir(), self[by].is_dir()) {
            _ if self.contains(replaced, from_dir) => Err(Errno::NOTEMPTY.into()),
            (_, true) => self.check_empty_dir(replaced),
            (true, false) => Err(Errno::ISDIR.into()),
            (false, false) => Ok(()),
        }
    }

    fn check_empty_dir(&self, dir: NodeId) -> Outcome {
        if !self[dir].is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        let in_use = self[dir].entries.values().any(|entry| entry.now.is_some());
        if in_use || self.has_unseen(dir).guest(&self.real_path(dir))? {
            return Err(Errno::NOTEMPTY.into());
        }
        Ok(())
    }

    fn check_same_mount(&self, one: NodeId, other: NodeId) -> Outcome {
        if self[one].mount == self[other].mount { Ok(()) } else { Err(Errno::XDEV.into()) }
    }

    /// Refuses now what the publisher would be refused after the point of no return.
    pub fn check_editable(&self, dir: NodeId) -> Outcome {
        if self[dir].stat.links == 0 {
            return Err(Errno::NOENT.into());
        }
        if self[dir].origin.is_none() {
            return Ok(());
        }
        self.check_volume(dir)?;
        let path = self.real_path(dir);
        self.real(dir).check_writable(&path).guest(&path)
    }

    /// Staging is at the mount's root, and a rename from there reaches no other file system.
    fn check_volume(&self, node: NodeId) -> Outcome {
        let volume = |node: NodeId| self[node].origin.as_ref().map(|origin| origin.found.volume);
        if volume(node) == volume(self.mount(node).root) { Ok(()) } else { Err(Errno::ROFS.into()) }
    }

    /// For a node that the publisher will take from its place, to move, replace or remove it.
    pub fn prepare_to_move(&mut self, node: NodeId) -> Outcome {
        let Some(origin) = &self[node].origin else { return Ok(()) };
        if self.pinned.contains(&origin.found.identity) {
            return Err(Errno::PERM.into());
        }
        self.check_volume(node)?;
        if self[node].is_dir() { self.check_editable(node) } else { self.watch(node) }
    }
}
