//! The home directory: where things are in it, and its settings.

mod config;
mod policy;
mod site;

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub use self::config::{Config, ServerConfig, Webhook};
pub use self::policy::PolicyFile;
use crate::error::{Code, Error, Result};
use crate::model::document::{Document, Format, MAX_SIZE};

use crate::model::units::Size;

#[derive(Clone, Debug)]
pub struct Home {
    /// Absolute, and free of symlinks.
    pub root: PathBuf,
    /// Absolute, as it was given.
    pub spelt: PathBuf,
    /// Its workspaces are only copies of those in a shared ledger.
    pub has_copies: bool,
}

impl Home {
    /// `$STEPWELL_HOME`, or else a folder in the platform's data directory.
    pub fn default_path() -> Result<PathBuf> {
        let chosen = std::env::var_os("STEPWELL_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        (chosen.or_else(|| Some(dirs::data_dir()?.join("stepwell")))).ok_or_else(|| {
            Error::new(Code::Home, "this user has no home directory").hint("set STEPWELL_HOME")
        })
    }

    /// Creates what is missing. Everything in it is private, even in a directory that someone made beforehand.
    pub fn open(path: &Path) -> Result<Self> {
        for folder in ["workers", "modules", "compiled"] {
            private_directory(&path.join(folder)).map_err(|cause| Error::home(path, cause))?;
        }
        let home = path
            .canonicalize()
            .and_then(|root| Ok(Self { root, spelt: std::path::absolute(path)?, has_copies: false }));
        home.map_err(|cause| Error::home(path, cause))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn workspace(&self, run: &str) -> PathBuf {
        self.root.join(if self.has_copies { "copies" } else { "workspaces" }).join(run)
    }

    /// Durably, so that no file is published into a folder that a loss of power could take away.
    pub fn create_workspace(&self, run: &str) -> Result<PathBuf> {
        let path = self.workspace(run);
        // Whoever made an empty one may have died before syncing it.
        if !path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            let sync = |folder: &Path| File::open(folder)?.sync_all();
            let created =
                private_directory(&path).and_then(|()| path.ancestors().skip(1).take(2).try_for_each(sync));
            created.map_err(|cause| Error::home(&path, cause))?;
        }
        Ok(path)
    }

    /// Where a worker's attempts keep the files that they have not published.
    pub fn scratch(&self, worker: i64) -> PathBuf {
        self.root.join("scratch").join(worker.to_string())
    }

    pub fn scratch_owners(&self) -> Vec<i64> {
        let entries = self.path("scratch").read_dir().into_iter().flatten();
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
    }
}

fn settings(path: &Path, bytes: Vec<u8>, code: Code) -> Result<Document> {
    Document::new(path.display().to_string(), bytes, Format::Toml, code)
}

/// A settings file that does not exist is an empty one.
fn read_settings(path: &Path, code: Code) -> Result<Vec<u8>> {
    match read_at_most(path, MAX_SIZE) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(Vec::new()),
        result => {
            result.map_err(|cause| Error::new(code, format!("cannot read {}: {cause}", path.display())))
        }
    }
}

/// Reads a file, or one byte more than `limit` of it.
pub fn read_at_most(path: &Path, limit: Size) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit.0) as usize + 1);
    file.take(limit.0 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn expand(path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .ok()
        .and_then(|rest| Some(dirs::home_dir()?.join(rest)))
        .unwrap_or_else(|| path.to_owned())
}

pub fn private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces a private file in one step, durably.
pub fn write_private(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let write = || {
        let directory = path.parent().unwrap_or(path);
        let mut draft =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o600)).tempfile_in(directory)?;
        parts.iter().try_for_each(|part| draft.write_all(part))?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(directory)?.sync_all()
    };
    write().map_err(|cause| Error::home(path, cause))
}
