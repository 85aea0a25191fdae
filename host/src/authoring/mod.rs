//! Making steps: projects, the modules that run scripts, and test cases.
//!
//! A build runs the language's own tools on this machine, outside any sandbox.

mod embedded;
mod javascript;
mod language;
mod program;
mod project;
mod python;
mod rust;
mod testing;
mod toolchain;

use std::path::Path;

pub use self::language::{Language, Runtime};
pub use self::project::Project;
pub use self::testing::{Cases, Verdict};
use crate::error::{Code, Error};

/// A failure to use a file of a project's, or of a build's.
fn unusable(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |cause| Error::new(Code::FileUnreadable, format!("cannot use {}: {cause}", path.display()))
}

fn scratch() -> crate::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("stepwell-").tempdir().map_err(unusable(&std::env::temp_dir()))
}
