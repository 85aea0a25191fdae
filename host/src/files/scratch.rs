//! Where private content waits, and how much of it there may be.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use super::error::{Blame, Error, Quota};
use super::tree::NodeId;

/// However many descriptors a guest holds, it costs the process no more than this many.
const OPEN_FILES: usize = 32;

pub(super) struct Scratch {
    dir: PathBuf,
    exists: bool,
    /// Private and real files alike, oldest first.
    open: VecDeque<(NodeId, Arc<File>)>,
    /// Private nodes without a name, which count until their last descriptor is closed.
    pub unlinked: Vec<NodeId>,
    pub files: Meter,
    pub bytes: Meter,
}

pub(super) struct Meter {
    pub used: u64,
    limit: u64,
    quota: fn(u64) -> Quota,
}

impl Meter {
    pub fn add(&mut self, amount: u64) -> Result<(), Quota> {
        let total = self.used.checked_add(amount).filter(|total| *total <= self.limit);
        self.used = total.ok_or((self.quota)(self.limit))?;
        Ok(())
    }
}

impl Scratch {
    pub fn new(dir: PathBuf, max_files: u64, max_bytes: u64) -> Self {
        let files = Meter { used: 0, limit: max_files, quota: Quota::Files };
        let bytes = Meter { used: 0, limit: max_bytes, quota: Quota::Bytes };
        Self { dir, exists: false, open: VecDeque::new(), unlinked: Vec::new(), files, bytes }
    }

    pub fn path(&self, node: NodeId) -> PathBuf {
        self.dir.join(node.file_name())
    }

    pub fn create(&mut self, node: NodeId) -> Result<Arc<File>, Error> {
        if !self.exists {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.dir).host("create", &self.dir)?;
            self.exists = true;
        }
        let path = self.path(node);
        Ok(self.keep_open(node, File::create_new(&path).host("create", &path)?))
    }

    pub fn reopen(&mut self, node: NodeId) -> Result<Arc<File>, Error> {
        let path = self.path(node);
        Ok(self.keep_open(node, File::options().read(true).write(true).open(&path).host("open", &path)?))
    }

    pub fn remove(&mut self, node: NodeId) -> Result<(), Error> {
        self.close(node);
        let path = self.path(node);
        fs::remove_file(&path).host("remove", &path)
    }

    pub fn opened(&self, node: NodeId) -> Option<Arc<File>> {
        self.open.iter().rfind(|(open, _)| *open == node).map(|(_, file)| file.clone())
    }

    pub fn keep_open(&mut self, node: NodeId, file: File) -> Arc<File> {
        self.close(node);
        if self.open.len() == OPEN_FILES {
            self.open.pop_front();
        }
        let file = Arc::new(file);
        self.open.push_back((node, file.clone()));
        file
    }

    pub fn close(&mut self, node: NodeId) {
        self.open.retain(|(open, _)| *open != node);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.exists {
            // What stays behind is what a killed process leaves, and is cleared with that.
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}
