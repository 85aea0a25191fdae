//! The content and times of files. A real file is only ever opened to read; a guest writes to a copy.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::io::Errno;

use super::descriptor::{Open, Position, Times};
use super::error::{Blame, Outcome};
use super::stamp::{Kind, SMALL};
use super::tree::{NodeId, Stat, Tree};

impl Tree {
    /// Does everything that can take long, so that no read or write does.
    pub fn open_file(&mut self, node: NodeId, how: Open) -> Outcome {
        if !how.writes() {
            self.watch(node)?;
            return self.file(node).map(drop);
        }
        self.make_private(node, if how.truncate { 0 } else { u64::MAX })?;
        if how.truncate { self.set_size(node, 0) } else { Ok(()) }
    }

    /// Makes sure that any later edit of a real file shows in its stamp: a file that changed within
    /// the present tick of the clock is hashed, or if that cannot be done cheaply, waited for.
    pub fn watch(&mut self, node: NodeId) -> Outcome {
        let Some(origin) = self[node].origin.as_ref().filter(|origin| !origin.watched) else { return Ok(()) };
        let mut stamp = origin.found.stamp;
        if let Some(wait) = stamp.fresh_for() {
            if stamp.size <= SMALL {
                stamp.digest = stamp.hash(self.real(node), &self.real_path(node)).ok();
            }
            if stamp.digest.is_none() {
                self.take_long()?;
                std::thread::sleep(wait);
            }
        }
        if let Some(origin) = &mut self[node].origin {
            (origin.found.stamp, origin.watched) = (stamp, true);
        }
        Ok(())
    }

    fn file(&mut self, node: NodeId) -> Outcome<Arc<File>> {
        match self.scratch.opened(node) {
            Some(file) => Ok(file),
            None if self[node].private => Ok(self.scratch.reopen(node)?),
            None => self.open_real(node),
        }
    }

    fn open_real(&mut self, node: NodeId) -> Outcome<Arc<File>> {
        let path = self.real_path(node);
        let (file, found) = self.real(node).file(&path).guest(&path)?;
        let state = &mut self[node];
        match state.source.replace(found.stamp.inode) {
            None => state.stat = Stat { links: state.stat.links, ..Stat::of(found, state.stat.id) },
            // One reader must not get parts of two files.
            Some(first) if first != found.stamp.inode => return Err(self.conflict_on(node).into()),
            Some(_) => {}
        }
        Ok(self.scratch.keep_open(node, file))
    }

    /// Gives the view its own copy of a real file or link, with at most `keep` bytes of a file.
    /// That alone changes nothing: see [`Self::rewrite`].
    pub fn make_private(&mut self, node: NodeId, keep: u64) -> Outcome {
        if self[node].private {
            return Ok(());
        }
        let kind = self[node].stat.kind;
        let name = self[node].real_name().filter(|_| matches!(kind, Kind::File | Kind::Link));
        let name = name.ok_or(Errno::PERM)?.clone();
        if self[name.dir].stat.links > 0 {
            self.check_editable(name.dir)?;
        }
        self.prepare_to_move(node)?;
        match kind {
            Kind::File => self.copy_up(node, keep)?,
            _ => self.charge(1, self[node].stat.size)?,
        }
        self[node].private = true;
        if self[node].stat.links == 0 {
            self.release(node);
        }
        Ok(())
    }

    fn copy_up(&mut self, node: NodeId, keep: u64) -> Outcome {
        let path = self.real_path(node);
        self.real(node).check_writable(&path).guest(&path)?;
        let real = if keep > 0 { Some(self.file(node)?) } else { None };
        let size = self[node].stat.size.min(keep);
        if size > SMALL {
            self.take_long()?;
        }
        self.charge(1, size)?;
        let copy = self.scratch.create(node)?;
        if let Some(real) = real {
            // Reads go by offset, so the real file's cursor is still at its start.
            io::copy(&mut (&*real).take(size), &mut &*copy).host("copy", &path)?;
        }
        self[node].stat.size = size;
        Ok(())
    }

    /// Marks a private node for publication.
    pub fn rewrite(&mut self, node: NodeId) {
        if !std::mem::replace(&mut self[node].rewritten, true) {
            self.edited.extend(self[node].real_name().cloned());
        }
    }

    pub fn read(&mut self, node: NodeId, offset: u64, len: usize) -> Outcome<Vec<u8>> {
        if self[node].inherited {
            self.read.insert(node);
        }
        let file = self.file(node)?;
        let left = self[node].stat.size.saturating_sub(offset);
        let mut bytes = vec![0; left.min(len as u64) as usize];
        let count = file.read_at(&mut bytes, offset).guest(&self.mount(node).grant.host)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    pub fn write(&mut self, node: NodeId, at: Position, bytes: &[u8]) -> Outcome {
        if bytes.is_empty() {
            return Ok(());
        }
        let size = self[node].stat.size;
        let offset = if let Position::At(offset) = at { offset } else { size };
        let end = offset.saturating_add(bytes.len() as u64);
        self.resize(node, size.max(end), |file| file.write_all_at(bytes, offset))
    }

    pub fn set_size(&mut self, node: NodeId, size: u64) -> Outcome {
        self[node].inherited &= size > 0;
        self.resize(node, size, |file| file.set_len(size))
    }

    /// Holes count in full, as they may cost that much once published.
    fn resize(&mut self, node: NodeId, size: u64, edit: impl Fn(&File) -> io::Result<()>) -> Outcome {
        let before = self[node].stat.size;
        if size > before {
            self.charge(0, size - before)?;
        }
        self.scratch.bytes.used -= before.saturating_sub(size);
        self[node].stat.size = size;
        edit(&*self.file(node)?).host("write to", &self.mount(node).grant.host)?;
        self.touch(node);
        self.rewrite(node);
        Ok(())
    }

    pub fn touch(&mut self, node: NodeId) {
        let now = (self.clock)();
        let node = &mut self[node];
        (node.stat.modified, node.stat.changed, node.timed) = (now, now, false);
    }

    /// A directory's times last only as long as the view.
    pub fn set_times(&mut self, node: NodeId, times: Times) -> Outcome {
        if times.accessed.is_none() && times.modified.is_none() {
            return Ok(());
        }
        if !self[node].is_dir() {
            self.make_private(node, u64::MAX)?;
            self.rewrite(node);
        }
        let now = (self.clock)();
        let node = &mut self[node];
        node.stat.accessed = times.accessed.unwrap_or(node.stat.accessed);
        node.stat.modified = times.modified.unwrap_or(node.stat.modified);
        (node.stat.changed, node.timed) = (now, true);
        Ok(())
    }

    pub fn charge(&mut self, files: u64, bytes: u64) -> Outcome {
        self.refund_closed()?;
        self.scratch.files.add(files)?;
        Ok(self.scratch.bytes.add(bytes)?)
    }

    /// Accounts for a node that has just lost a name.
    pub fn release(&mut self, node: NodeId) {
        match (self[node].private, self[node].stat.links) {
            (false, _) => {}
            (true, 0) => self.scratch.unlinked.push(node),
            (true, _) => self.scratch.files.used -= 1,
        }
    }

    /// Closing a descriptor takes no lock, so what it frees is collected here.
    fn refund_closed(&mut self) -> Outcome {
        for node in std::mem::take(&mut self.scratch.unlinked) {
            if Arc::strong_count(&self[node].holders) > 1 {
                self.scratch.unlinked.push(node);
                continue;
            }
            self.scratch.files.used -= 1;
            self.scratch.bytes.used -= self[node].stat.size;
            self[node].target = Default::default();
            if self[node].stat.kind == Kind::File {
                self.scratch.remove(node)?;
            }
        }
        Ok(())
    }
}
