//! A workspace between a folder and a ledger's tables. All of this blocks.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};
use std::time::{Duration, UNIX_EPOCH};

use crate::error::{Code, Error, Result};
use crate::files::is_staging;
use crate::home::{Home, private_directory, write_private};
use crate::ledger::{BlobSink, Lease, Ledger, Node, RunRef, Tx, Update, blobs_of, join};

const MAX_LINKS: usize = 32;

/// What a path in a workspace holds.
pub enum Entry {
    File(File),
    /// Sorted. A directory's name ends in `/`.
    Directory(Vec<String>),
}

/// A step can move one deep folder into another, and no worker may stop for that.
fn failure(run: &str, path: &Path, cause: io::Error) -> Error {
    if cause.kind() != io::ErrorKind::InvalidFilename {
        return Error::home(path, cause);
    }
    Error::new(Code::PublishFailed, format!("the workspace of run {run} has a path that is too long to copy"))
        .hint("cancel and delete the run")
}

/// Stores what the folder now has at and under these paths, none of which lies under another. No link is followed.
pub fn store(sink: &mut dyn BlobSink, run: &str, root: &Path, paths: Vec<String>) -> Result<Update> {
    let mut nodes = Vec::new();
    for start in paths.iter().map(|path| root.join(path)).filter(|start| start.symlink_metadata().is_ok()) {
        let entries = walkdir::WalkDir::new(&start).follow_root_links(false).into_iter();
        for entry in entries.filter_entry(|entry| !is_staging(&entry.file_name().to_string_lossy())) {
            let entry = entry.map_err(|cause| failure(run, &start, cause.into()))?;
            let (path, kind) = (entry.path(), entry.file_type());
            let failed = |cause| failure(run, path, cause);
            let node = if kind.is_file() {
                let (mut file, blob) = (
                    File::open(path).map_err(failed)?,
                    format!("{}/{}", blobs_of(run), uuid::Uuid::new_v4()),
                );
                let about = file.metadata().map_err(failed)?;
                sink.store(&blob, &mut file)?;
                Node::File { modified: (about.mtime().max(0) as u64, about.mtime_nsec() as u32), blob }
            } else if kind.is_symlink() {
                Node::Link { target: path.read_link().map_err(failed)?.to_string_lossy().into() }
            } else {
                Node::Directory
            };
            let inside = path.strip_prefix(root).map_err(Error::internal)?.to_string_lossy();
            nodes.extend((!inside.is_empty()).then(|| (inside.into(), node)));
        }
    }
    Ok(Update { cleared: paths, nodes })
}

/// Makes a folder that has the run's files and nothing else, durably.
pub fn fetch(tx: &Tx<'_>, run: &RunRef, root: &Path) -> Result<()> {
    let failed = |cause| failure(&run.id, root, cause);
    remove(root).and_then(|()| private_directory(root)).map_err(failed)?;
    let (mut directories, mut is_empty) = (vec![String::new()], true);
    while let Some(directory) = directories.pop() {
        for (leaf, node) in tx.children(run, &directory)? {
            // Each entry is new, so nothing is written through a link or outside the folder, whatever the tables say.
            if leaf.contains('/') {
                return Err(Error::new(Code::Ledger, format!("the workspace of run {} is damaged", run.id)));
            }
            let path = join(&directory, &leaf);
            match node {
                Node::Directory => fs::create_dir(root.join(&path)).map(|()| directories.push(path)),
                Node::Link { target } => std::os::unix::fs::symlink(target, root.join(path)),
                Node::File { modified: (seconds, nanos), blob } => {
                    let mut file = File::create_new(root.join(path)).map_err(failed)?;
                    tx.load_blob(&blob, &mut file)?;
                    file.set_modified(UNIX_EPOCH + Duration::new(seconds, nanos))
                }
            }
            .map_err(failed)?;
            is_empty = false;
        }
    }
    if is_empty {
        Ok(())
    } else {
        File::open(root).and_then(|root| Ok(rustix::fs::syncfs(root)?)).map_err(failed)
    }
}

fn remove(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder)
        .or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

/// Keeps the other processes of a home from making or removing a run's copy.
fn lock(home: &Home, run: &str) -> Result<File> {
    let path = home.workspace(&format!(".lock-{run:.1}"));
    let lock = || {
        private_directory(&home.workspace(""))?;
        let file = File::create(&path)?;
        file.lock().map(|()| file)
    };
    lock().map_err(|cause| Error::home(&path, cause))
}

/// Brings this home's copy of a workspace up to date. Beside it, a file says which epoch it is of.
pub fn refresh(home: &Home, ledger: &Ledger, lease: &Lease) -> Result<()> {
    let (run, root) = (&lease.context.run, home.workspace(&lease.context.run.id));
    let (mark, _lock) = (root.with_extension("epoch"), lock(home, &run.id)?);
    ledger.read_here(|tx| {
        let epoch = tx.workspace_epoch(lease)?.to_string();
        if fs::read_to_string(&mark).is_ok_and(|marked| marked == epoch) && root.is_dir() {
            return Ok(());
        }
        fetch(tx, run, &root).and_then(|()| write_private(&mark, &[epoch.as_bytes()]))
    })
}

/// Removes this home's copies that no step will use.
pub fn tidy(home: &Home, ledger: &Ledger) -> Result<()> {
    let entries = home.workspace("").read_dir().into_iter().flatten().flatten();
    for root in entries.map(|entry| entry.path()).filter(|path| path.is_dir()) {
        let run = root.file_name().unwrap_or_default().to_string_lossy();
        let _lock = lock(home, &run)?;
        if !ledger.read_here(|tx| tx.needs_copy(&run))? {
            let _may_have_none = fs::remove_file(root.with_extension("epoch"));
            remove(&root).map_err(|cause| Error::home(&root, cause))?;
        }
    }
    Ok(())
}

/// Reads a path from the tables, into a file that has no name. The inner error is the path's own.
pub fn open(tx: &Tx<'_>, run: &RunRef, path: &Path, home: &Home) -> Result<io::Result<Entry>> {
    let parts = |path: &Path| -> Vec<String> {
        let named = path.components().filter(|part| *part != Component::CurDir);
        named.rev().map(|part| part.as_os_str().to_string_lossy().into()).collect()
    };
    let (mut left, mut reached, mut links) = (parts(path), Vec::<String>::new(), 0);
    while let Some(part) = left.pop() {
        if part == ".." && reached.pop().is_some() {
            continue;
        }
        match tx.node(run, &join(&reached.join("/"), &part))? {
            Some(Node::Directory) => reached.push(part),
            Some(Node::Link { target }) if links < MAX_LINKS => {
                left.extend(parts(target.as_ref()));
                links += 1;
            }
            Some(Node::File { blob, .. }) if left.is_empty() => {
                let mut file =
                    tempfile::tempfile_in(&home.root).map_err(|cause| Error::home(&home.root, cause))?;
                tx.load_blob(&blob, &mut file)?;
                return Ok(file.rewind().map(|()| Entry::File(file)));
            }
            _ => return Ok(Err(rustix::io::Errno::NOENT.into())),
        }
    }
    let name = |(leaf, node): (String, Node)| if matches!(node, Node::Directory) { leaf + "/" } else { leaf };
    let mut names: Vec<String> = tx.children(run, &reached.join("/"))?.into_iter().map(name).collect();
    names.sort();
    Ok(Ok(Entry::Directory(names)))
}
