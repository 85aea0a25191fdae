//! The real folders behind the directories of one run of a case.

use std::fs;
use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use super::cases::Files;
use crate::authoring::{embedded, scratch, unusable};
use crate::error::{Code, Error, Result};

pub struct Folders {
    /// Where the step finds a folder, and where it is.
    mounts: Vec<(PathBuf, PathBuf)>,
    _root: tempfile::TempDir,
}

impl Folders {
    /// Points each of the `dirs` of a step's grants at a new, empty folder.
    pub fn behind(grants: &mut Value) -> Result<Self> {
        let (root, mut mounts) = (scratch()?, Vec::new());
        let dirs = grants.get_mut("dirs").and_then(Value::as_array_mut).into_iter().flatten();
        for dir in dirs.filter_map(Value::as_object_mut) {
            let real = root.path().join(mounts.len().to_string());
            fs::create_dir(&real).map_err(unusable(&real))?;
            dir.insert("path".into(), json!(real.to_string_lossy()));
            mounts.push((dir.get("at").and_then(Value::as_str).unwrap_or_default().into(), real));
        }
        Ok(Self { mounts, _root: root })
    }

    pub fn add(&mut self, at: &str, real: PathBuf) {
        self.mounts.push((at.into(), real));
    }

    /// Where each of these files really is.
    pub fn locate(&self, files: &Files) -> Result<Vec<(PathBuf, String)>> {
        files.iter().map(|(path, text)| Ok((self.real(path)?, text.clone()))).collect()
    }

    pub fn write(&self, files: &Files) -> Result<()> {
        self.locate(files)?.iter().try_for_each(|(path, text)| embedded::write(path, text))
    }

    /// Those of these files that exist, as they are now.
    pub fn read(&self, files: &Files) -> Result<Files> {
        let mut found = Files::new();
        for path in files.keys() {
            if let Ok(bytes) = fs::read(self.real(path)?) {
                found.insert(path.clone(), String::from_utf8_lossy(&bytes).into_owned());
            }
        }
        Ok(found)
    }

    fn real(&self, path: &str) -> Result<PathBuf> {
        let inside =
            self.mounts.iter().filter_map(|(at, real)| Some((Path::new(path).strip_prefix(at).ok()?, real)));
        let innermost = inside
            .filter(|(rest, _)| rest.components().all(|part| matches!(part, Component::Normal(_))))
            .min_by_key(|(rest, _)| rest.components().count());
        innermost.map(|(rest, real)| real.join(rest)).ok_or_else(|| {
            Error::new(Code::ProjectInvalid, format!("{path} is in no directory that the step is granted"))
                .hint(
                    "ask for the directory in the step's manifest, or grant it with the case's `step.grants`",
                )
        })
    }
}
