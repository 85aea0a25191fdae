//! Builds Python with componentize-py.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;

use super::embedded::{self, PYTHON_RUNTIME, PYTHON_SDK};
use super::program::{Prerequisite, run};
use super::project::{Built, Project};
use super::toolchain::{fill, toolchain};
use super::{scratch, unusable};
use crate::error::{Code, Error, Result};

const PYTHON: Prerequisite = Prerequisite {
    program: "python3",
    remedy: "install Python 3.10 or newer: `apt-get install python3 python3-venv`, or `brew install python`",
};
/// The interpreter inside the pinned componentize-py.
const GUEST_VERSION: &str = "3.14";

#[derive(Default, Deserialize)]
#[serde(default)]
struct PyProject {
    project: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    dependencies: Vec<String>,
}

pub fn runner(home: &Path) -> Result<Vec<u8>> {
    componentize(&install(home)?, scratch()?.path(), "runner", "stepwell_runner", &[])
}

pub fn build(project: &Project, home: &Path) -> Result<Built> {
    project.entry(&["step.py"])?;
    let (tools, stage) = (install(home)?, scratch()?);
    let packages = install_packages(project, &tools)?;
    let wasm =
        componentize(&tools, stage.path(), "step", "stepwell_project", &[project.folder(), &packages])?;
    let manifest = stage.path().join("manifest.json");
    Ok(Built { wasm, manifest: Some(fs::read_to_string(&manifest).map_err(unusable(&manifest))?) })
}

/// Gives a virtual environment.
fn install(home: &Path) -> Result<PathBuf> {
    let pins: Vec<_> =
        PYTHON_RUNTIME.iter().copied().filter(|(path, _)| *path == "requirements.txt").collect();
    toolchain(home, "python", &pins, |folder| {
        PYTHON.check(
            &["-c", "import sys; assert sys.version_info >= (3, 10)"],
            "`python3` is older than 3.10",
        )?;
        PYTHON.check(&["-c", "import ensurepip, venv"], "`python3` lacks its `venv` module")?;
        run(PYTHON.command().args(["-m", "venv"]).arg(folder), "make a virtual environment")?;
        run(pip_install(folder).arg("-r").arg(folder.join("requirements.txt")), "install componentize-py")
            .map(drop)
    })
}

fn pip_install(tools: &Path) -> Command {
    let mut command = Command::new(tools.join("bin/python"));
    command.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:"]);
    command
}

fn install_packages(project: &Project, tools: &Path) -> Result<PathBuf> {
    let path = project.folder().join("pyproject.toml");
    let PyProject { project: Metadata { dependencies } } =
        toml::from_str(&fs::read_to_string(&path).map_err(unusable(&path))?)
            .map_err(|cause| Error::new(Code::ProjectInvalid, cause.to_string()).at(path.display()))?;
    let folder = project.generated().join("packages");
    fill(&folder, &dependencies.join("\n"), || {
        if dependencies.is_empty() {
            return Ok(());
        }
        let mut pip = pip_install(tools);
        pip.args([
            "--no-compile",
            "--platform=any",
            "--implementation=py",
            "--python-version",
            GUEST_VERSION,
        ]);
        pip.current_dir(project.folder()).arg("--target").arg(&folder).arg("--").args(&dependencies);
        run(&mut pip, "install the project's dependencies").map(drop).map_err(|error| {
            error.hint("a step can use only packages that have a wheel of pure Python (`py3-none-any`)")
        })
    })?;
    Ok(folder)
}

fn componentize(tools: &Path, stage: &Path, world: &str, entry: &str, paths: &[&Path]) -> Result<Vec<u8>> {
    embedded::unpack(&[PYTHON_RUNTIME, PYTHON_SDK].concat(), stage)?;
    let mut command = Command::new(tools.join("bin/componentize-py"));
    // The variable keeps the packages of the user's own environment out of the module.
    command.current_dir(stage).env("VIRTUAL_ENV", tools);
    command.args([
        "-d",
        "wit",
        "-w",
        &format!("stepwell:python/{world}"),
        "componentize",
        entry,
        "-o",
        "out.wasm",
    ]);
    for path in [stage].iter().chain(paths) {
        command.arg("-p").arg(path);
    }
    run(&mut command, "build the module").map_err(without_wrapping)?;
    let built = stage.join("out.wasm");
    fs::read(&built).map_err(unusable(&built))
}

/// componentize-py puts the project's traceback between one of its own and a dump of WebAssembly frames.
fn without_wrapping(error: Error) -> Error {
    let Some((_, inner)) = error.message.split_once("\nAssertionError: ") else { return error };
    let inner =
        inner.split_once("\n\nCaused by:").filter(|_| inner.contains("Traceback")).map_or(inner, |it| it.0);
    Error::new(error.code, format!("cannot build the module:\n{}", inner.trim()))
}
