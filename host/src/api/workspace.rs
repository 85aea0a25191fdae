//! A run's own folder: the files that go in as inputs, and reading from it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::Stepwell;
use crate::error::{Code, Error, Result};

use crate::ledger::{RunRef, Update, upload_blob};
use crate::mirror::{self, Entry};
use crate::model::grants::WORKSPACE;
use crate::model::inputs::{InputSpec, InputType};
use crate::model::names::{Digest, Name};
use crate::model::units::Size;

const MAX_INPUT_FILE: Size = Size::mib(4096);

/// The copies of a new run's input files. They are removed unless the run starts.
#[derive(Default)]
pub(super) struct InputFiles {
    folder: Option<PathBuf>,
    /// By the path that a step finds each at.
    pub digests: BTreeMap<String, Digest>,
    /// Where the ledger is shared, they are in that instead.
    pub stored: Option<Update>,
}

impl InputFiles {
    /// Copies each input of type `file` into the workspace, and makes its path there the input's value. This blocks.
    /// A bearer names an upload, and no file of this machine.
    pub fn copy(
        stepwell: &Stepwell,
        run: &str,
        declared: &IndexMap<Name, InputSpec>,
        values: &mut Map<String, Value>,
    ) -> Result<Self> {
        let (outside, mut files) = (&stepwell.core.outside, Self::default());
        let uploads = stepwell.bearer.is_some().then(|| uploads(stepwell, declared, values)).transpose()?;
        let passing = outside.ledger.is_shared().then(|| tempfile::tempdir_in(&outside.home.root));
        let passing = passing.transpose().map_err(|cause| Error::home(&outside.home.root, cause))?;
        let folder = passing
            .as_ref()
            .map_or_else(|| outside.home.create_workspace(run), |folder| Ok(folder.path().into()))?;
        files.folder = Some(folder.clone());
        for (name, _) in declared.iter().filter(|(_, spec)| spec.kind == InputType::File) {
            let (given, at) = (values[&**name].as_str().unwrap_or_default(), |error: Error| {
                error.at(format_args!("input `{name}`"))
            });
            let source = PathBuf::from(uploads.as_ref().map_or(given, |uploads| &uploads[name]));
            let extension = source
                .extension()
                .and_then(|extension| extension.to_str())
                .filter(|text| text.len() <= 16 && !text.contains('\0'));
            let file_name = Path::new(&**name).with_extension(extension.unwrap_or_default());

            let target = folder.join(&file_name);
            let digest = match stepwell.bearer {
                Some(_) => copy_upload(stepwell, given, &target),
                None => copy(&source, &target),
            };
            let digest = digest.map_err(at)?;
            let inside = format!("{WORKSPACE}/{}", file_name.display());
            values.insert(name.to_string(), inside.as_str().into());
            files.digests.insert(inside, digest);
        }
        match passing {
            Some(_) => {
                files.stored = Some(
                    outside
                        .ledger
                        .with_blobs(|blobs| mirror::store(blobs, run, &folder, vec![String::new()]))?,
                )
            }
            None => File::open(&folder)
                .and_then(|folder| folder.sync_all())
                .map_err(|cause| Error::home(&folder, cause))?,
        }
        Ok(files)
    }

    pub fn keep(mut self) {
        self.folder = None;
    }
}

impl Drop for InputFiles {
    fn drop(&mut self) {
        self.folder.take().map(std::fs::remove_dir_all);
    }
}

/// For each input of type `file`, the name that its upload was sent under.
fn uploads(
    stepwell: &Stepwell,
    declared: &IndexMap<Name, InputSpec>,
    values: &Map<String, Value>,
) -> Result<BTreeMap<Name, String>> {
    let (mut names, mut total) = (BTreeMap::new(), 0);
    for (input, _) in declared.iter().filter(|(_, spec)| spec.kind == InputType::File) {
        let found = stepwell
            .ledger()
            .read_here(|tx| tx.upload(&stepwell.namespace, values[&**input].as_str().unwrap_or_default()));
        let (name, size) = found.map_err(|error| error.at(format_args!("input `{input}`")))?;
        total += size as u64;
        names.insert(input.clone(), name);
    }
    if total > MAX_INPUT_FILE.0 {
        return Err(Error::new(
            Code::InputInvalid,
            format!("the input files together are larger than the limit of {MAX_INPUT_FILE}"),
        ));
    }
    Ok(names)
}

fn copy_upload(stepwell: &Stepwell, id: &str, target: &Path) -> Result<Digest> {
    let failed = |cause| Error::home(target, cause);
    let mut copy = File::create_new(target).map_err(failed)?;
    // In one snapshot, so that an upload which expires meanwhile is not taken for an empty file.
    stepwell.ledger().read_here(|tx| {
        tx.upload(&stepwell.namespace, id).and_then(|_| tx.load_blob(&upload_blob(id), &mut copy))
    })?;
    copy.sync_all().and_then(|()| crate::tools::digest_of(target)).map_err(failed)
}

fn copy(source: &Path, target: &Path) -> Result<Digest> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::new(Code::InputInvalid, format!("cannot read {}: {cause}", source.display()))
    };
    let too_large = || {
        refuse(&format_args!("it is larger than the limit of {MAX_INPUT_FILE}"))
            .hint("grant its directory instead")
    };
    let file = File::open(crate::home::expand(source)).map_err(|cause| refuse(&cause))?;
    match file.metadata().map_err(|cause| refuse(&cause))? {
        metadata if metadata.is_dir() => {
            return Err(refuse(&"it is a directory").hint("grant it with `grants.dirs` instead"));
        }
        metadata if metadata.len() > MAX_INPUT_FILE.0 => return Err(too_large()),
        _ => {}
    }
    let write = || {
        let mut copy = File::create_new(target)?;
        let size = io::copy(&mut file.take(MAX_INPUT_FILE.0 + 1), &mut copy)?;
        copy.sync_all()?;
        Ok((size, crate::tools::digest_of(target)?))
    };
    let (size, digest) = write().map_err(|cause| Error::home(target, cause))?;
    if size > MAX_INPUT_FILE.0 { Err(too_large()) } else { Ok(digest) }
}

impl Stepwell {
    /// Opens a path in a run's workspace, with or without the leading `/work`. No link leads out of it.
    pub async fn get(&self, run: &RunRef, path: &Path) -> Result<Entry> {
        let inside = Path::new(".").join(path.strip_prefix(WORKSPACE).unwrap_or(path));
        let open = || {
            let root = self.core.outside.home.workspace(&run.id);
            let root = cap_std::fs::Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
            if root.metadata(&inside)?.is_file() {
                return Ok(Entry::File(root.open(&inside)?.into_std()));
            }
            let named = |entry: io::Result<cap_std::fs::DirEntry>| {
                let entry = entry?;
                Ok(format!(
                    "{}{}",
                    entry.file_name().to_string_lossy(),
                    if entry.file_type()?.is_dir() { "/" } else { "" }
                ))
            };
            let mut names = root.read_dir(&inside)?.map(named).collect::<io::Result<Vec<_>>>()?;
            names.sort();
            Ok(Entry::Directory(names))
        };
        let entry = if self.ledger().is_shared() {
            let (home, inside) = (self.core.outside.home.clone(), inside.clone());
            self.read(run, move |tx, run| mirror::open(tx, run, &inside, &home)).await?
        } else {
            open()
        };
        entry.map_err(|cause: io::Error| {
            Error::new(
                Code::NotFound,
                format!("cannot read {} in the workspace of run {}: {cause}", path.display(), run.id),
            )
            .hint(format!("`stepwell get {} .` lists what is there", run.id))
        })
    }
}
