//! The languages that steps are written in, and those that also run as scripts.

use std::path::Path;

use clap::ValueEnum;
use serde::Serialize;

use super::embedded::{self, Files};
use super::{javascript, python, unusable};
use crate::error::{Error, Result};
use crate::home::{private_directory, write_private};
use crate::model::names::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(name = "javascript", aliases = ["js", "typescript", "ts"])]
    JavaScript,
}

impl Language {
    /// The file that makes a folder a project in this language.
    pub(super) fn marker(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::JavaScript => "package.json",
        }
    }

    pub(super) fn template(self) -> Files {
        match self {
            Self::Rust => embedded::RUST_TEMPLATE,
            Self::Python => embedded::PYTHON_TEMPLATE,
            Self::JavaScript => embedded::JAVASCRIPT_TEMPLATE,
        }
    }

    pub(super) fn sdk(self) -> Files {
        match self {
            Self::Rust => embedded::RUST_SDK,
            Self::Python => embedded::PYTHON_SDK,
            Self::JavaScript => embedded::JAVASCRIPT_SDK,
        }
    }
}

/// A module that runs a step's `script`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Runtime {
    #[value(alias = "py")]
    Python,
    #[value(name = "javascript", alias = "js")]
    JavaScript,
}

impl Runtime {
    /// What plans call it.
    pub fn name(self) -> Name {
        let name = match self {
            Self::Python => "python",
            Self::JavaScript => "javascript",
        };
        name.parse().expect("both are names")
    }

    /// Builds the module, with tools that are installed into `home` if they are missing.
    ///
    /// No two builds give the same bytes, so the first is kept: a policy may name its digest.
    pub async fn build(self, home: &Path) -> Result<Vec<u8>> {
        let home = home.to_owned();
        crate::blocking(move || self.build_once(&home)).await
    }

    fn build_once(self, home: &Path) -> Result<Vec<u8>> {
        let sources = match self {
            Self::Python => [embedded::PYTHON_RUNTIME, embedded::PYTHON_SDK],
            Self::JavaScript => [embedded::JAVASCRIPT_RUNTIME, embedded::JAVASCRIPT_SDK],
        };
        let folder = home.join("toolchains/runners");
        let kept = folder.join(format!("{}-{}.wasm", self.name(), embedded::version(&sources.concat())));
        if kept.exists() {
            return std::fs::read(&kept).map_err(unusable(&kept));
        }
        let wasm = match self {
            Self::Python => python::runner(home)?,
            Self::JavaScript => javascript::runner(home)?,
        };
        private_directory(&folder).map_err(|cause| Error::home(&folder, cause))?;
        write_private(&kept, &[&wasm]).map(|()| wasm)
    }
}
