//! A folder that builds into one module.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::Serialize;
use wasm_encoder::{ComponentSection, CustomSection};

use super::embedded::{self, COMMON_TEMPLATE};
use super::{Language, javascript, python, rust, unusable};
use crate::blocking;
use crate::error::{Code, Error, Result};
use crate::model::manifest::SECTION;
use crate::model::names::Name;

#[derive(Clone, Debug, Serialize)]
pub struct Project {
    /// The folder's name, which the module is registered under.
    pub name: Name,
    pub language: Language,
    /// Absolute, and free of symlinks.
    folder: PathBuf,
}

/// A component, and the JSON of the manifest that it is to carry.
pub(super) struct Built {
    pub wasm: Vec<u8>,
    pub manifest: Option<String>,
}

impl Project {
    /// Starts a project in a folder that is new, or has only hidden files. It needs no toolchain.
    pub fn create(folder: &Path, language: Language) -> Result<Self> {
        let name = name_of(&folder.canonicalize().unwrap_or_else(|_| folder.to_owned()))?;
        let files = [COMMON_TEMPLATE, language.template()].concat();
        let mut present = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        if let Some(found) = present.find(|file| !file.as_encoded_bytes().starts_with(b".")) {
            let message = format!("{} is not empty: it holds {}", folder.display(), found.display());
            return Err(Error::new(Code::ProjectInvalid, message).hint("name a new folder"));
        }
        for (path, text) in files.iter().filter(|(path, _)| !folder.join(path).exists()) {
            embedded::write(&folder.join(path), &text.replace("{name}", &name))?;
        }
        let project = Self::open(folder)?;
        project.write_sdk().map(|()| project)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let advice = "`stepwell new DIR --lang LANG` starts one";
        let folder = folder.canonicalize().map_err(|cause| unusable(folder)(cause).hint(advice))?;
        let languages = Language::value_variants();
        let Some(&language) = languages.iter().find(|language| folder.join(language.marker()).is_file())
        else {
            let markers = languages.iter().map(|language| language.marker()).collect::<Vec<_>>().join(", ");
            let message = format!("{} is not a step project: it has none of {markers}", folder.display());
            return Err(Error::new(Code::ProjectInvalid, message).hint(advice));
        };
        Ok(Self { name: name_of(&folder)?, language, folder })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Builds the module with its manifest inside. Missing tools for Python or JavaScript are installed into `home`.
    pub async fn build(&self, home: &Path) -> Result<Vec<u8>> {
        self.write_sdk()?;
        let (project, home) = (self.clone(), home.to_owned());
        let Built { wasm, manifest } = match self.language {
            Language::Rust => rust::describe(blocking(move || rust::compile(&project)).await?).await?,
            Language::Python => blocking(move || python::build(&project, &home)).await?,
            Language::JavaScript => blocking(move || javascript::build(&project, &home)).await?,
        };
        Ok(match manifest {
            Some(manifest) => with_manifest(wasm, &manifest),
            None => wasm,
        })
    }

    /// Holds what Stepwell writes into a project. Any build makes it again.
    pub(super) fn generated(&self) -> PathBuf {
        self.folder.join(".stepwell")
    }

    /// The first of these files that the project has.
    pub(super) fn entry(&self, names: &[&str]) -> Result<PathBuf> {
        names.iter().map(|name| self.folder.join(name)).find(|path| path.is_file()).ok_or_else(|| {
            Error::new(
                Code::ProjectInvalid,
                format!("{} has no {}", self.folder.display(), names.join(" or ")),
            )
            .hint("that file defines the step's `main`")
        })
    }

    fn write_sdk(&self) -> Result<()> {
        embedded::write(&self.generated().join(".gitignore"), "*\n")?;
        embedded::unpack(self.language.sdk(), &self.generated().join("sdk"))
    }
}

fn name_of(folder: &Path) -> Result<Name> {
    folder.file_name().unwrap_or_default().to_string_lossy().parse().map_err(|cause| {
        Error::new(Code::ProjectInvalid, format!("a module is named after its folder, and {cause}"))
            .hint("give the folder a name such as `send-report`")
    })
}

pub(super) fn with_manifest(mut component: Vec<u8>, manifest: &str) -> Vec<u8> {
    CustomSection { name: SECTION.into(), data: Cow::Borrowed(manifest.as_bytes()) }
        .append_to_component(&mut component);
    component
}
