//! The sources that the binary carries, so that it builds steps with no checkout and no published SDK.
//!
//! `embedded/` holds links, which `cargo package` follows. Cargo leaves out a folder that has a `Cargo.toml`,
//! so the Rust SDK's parts are linked one by one.

use std::fs;
use std::path::Path;

use super::unusable;
use crate::error::Result;

/// Relative paths, with their text.
pub type Files = &'static [(&'static str, &'static str)];

macro_rules! files {
    ($($folder:literal: [$($path:literal $(from $source:literal)?),+ $(,)?]),+ $(,)?) => {
        &[$($(($path, files!(@text $folder $($source)? $path))),+),+]
    };
    (@text $folder:literal $source:literal $($path:literal)?) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, "/", $source))
    };
}

pub const RUST_SDK: Files = files! {
    ".": ["wit/step.wit"],
    "embedded/rust-sdk": [
        "Cargo.toml" from "sdk.toml",
        "src/context.rs", "src/error.rs", "src/export.rs", "src/http.rs", "src/lib.rs", "src/tools.rs",
        "macros/Cargo.toml" from "macros.toml",
        "macros/src/lib.rs" from "macros/lib.rs",
        "macros/src/table.rs" from "macros/table.rs",
    ],
};

pub const PYTHON_SDK: Files = files! {
    "embedded/python-sdk": [
        "stepwell/__init__.py", "stepwell/_context.py", "stepwell/_errors.py", "stepwell/_loop.py",
        "stepwell/_shapes.py", "stepwell/_step.py", "stepwell/_values.py", "stepwell/_wire.py",
        "stepwell/http.py", "stepwell/py.typed", "stepwell/tools.py",
    ],
};

pub const PYTHON_RUNTIME: Files = files! {
    ".": ["wit/deps/step.wit" from "wit/step.wit"],
    "embedded/runtimes/python": [
        "requirements.txt", "stepwell_project.py", "stepwell_runner.py",
        "stepwell_runtime/__init__.py", "stepwell_runtime/concurrency.py", "stepwell_runtime/execution.py",
        "stepwell_runtime/library.py", "stepwell_runtime/packages.py", "stepwell_runtime/tls.py",
        "stepwell_runtime/web.py", "stepwell_runtime/zones.py",
        "wit/worlds.wit", "wit/deps/clocks.wit", "wit/deps/http.wit", "wit/deps/io.wit",
    ],
};

pub const JAVASCRIPT_SDK: Files = files! {
    "embedded/javascript-sdk": ["context.ts", "error.ts", "http.ts", "index.ts", "manifest.ts", "tools.ts"],
};

pub const JAVASCRIPT_RUNTIME: Files = files! {
    ".": ["wit/deps/step.wit" from "wit/step.wit"],
    "embedded/runtimes/javascript": [
        "package.json", "package-lock.json", "bundle.mjs", "wit/worlds.wit",
        "src/crypto.ts", "src/execution.ts", "src/files.ts", "src/fs.ts", "src/fs-promises.ts",
        "src/globals.ts", "src/library.ts", "src/mounts.ts", "src/process.ts", "src/project.ts", "src/runner.ts",
        "src/script.ts", "src/stack.ts", "src/syntax.ts",
    ],
};

pub const COMMON_TEMPLATE: Files = files! {
    "src/authoring/templates": ["cases.toml", "plan.toml", ".gitignore" from "gitignore"],
};

pub const RUST_TEMPLATE: Files = files! {
    "src/authoring/templates/rust": ["Cargo.toml" from "package.toml", "src/lib.rs" from "lib.rs"],
};

pub const PYTHON_TEMPLATE: Files = files! {
    "src/authoring/templates/python": ["pyproject.toml" from "package.toml", "step.py"],
};

pub const JAVASCRIPT_TEMPLATE: Files = files! {
    "src/authoring/templates/javascript": ["package.json", "tsconfig.json", "step.ts"],
};

/// A short digest, for the name of what is made from these files.
pub fn version(files: &[(&str, &str)]) -> String {
    let mut hasher = blake3::Hasher::new();
    for (path, text) in files {
        hasher.update(path.as_bytes()).update(blake3::hash(text.as_bytes()).as_bytes());
    }
    hasher.finalize().to_hex()[..16].to_owned()
}

pub fn unpack(files: &[(&str, &str)], folder: &Path) -> Result<()> {
    files.iter().try_for_each(|(path, text)| write(&folder.join(path), text))
}

/// A file that already has this text keeps its time, so that cargo rebuilds nothing.
pub fn write(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|found| found == text.as_bytes()) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, text))
        .map_err(unusable(path))
}
