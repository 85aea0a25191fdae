//! Builds Rust with cargo.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;

use super::program::{Prerequisite, run};
use super::project::{Built, Project};
use super::{scratch, unusable};
use crate::api::{AddOptions, PlanSource, Stepwell, Submission};
use crate::error::{Code, Error, Result};
use crate::model::document::Format;
use crate::sandbox::manifest;

const TARGET: &str = "wasm32-wasip2";
const REMEDY: &str = "install Rust 1.95 or newer: `apt-get install rustup` or `brew install rustup`, \
                      then `rustup toolchain install stable --target wasm32-wasip2`";
const CARGO: Prerequisite = Prerequisite { program: "cargo", remedy: REMEDY };
const RUSTC: Prerequisite = Prerequisite { program: "rustc", remedy: REMEDY };

#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub fn compile(project: &Project) -> Result<Vec<u8>> {
    CARGO.check(&["--version"], "`cargo` does not run")?;
    let library = RUSTC.check(&["--print", "target-libdir", "--target", TARGET], "`rustc` does not run")?;
    if !Path::new(library.trim_end()).is_dir() {
        return Err(Error::new(Code::ToolchainMissing, format!("Rust's `{TARGET}` target is not installed"))
            .hint(format!("`rustup target add {TARGET}` installs it")));
    }
    let mut cargo = CARGO.command();
    cargo.current_dir(project.folder()).args(["build", "--release", "--quiet", "--target", TARGET]);
    let messages = run(cargo.arg("--message-format=json-render-diagnostics"), "build the module")?;
    let built: Vec<PathBuf> = (messages.lines())
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .filter(|artifact| artifact.manifest_path.parent() == Some(project.folder()))
        .flat_map(|artifact| artifact.filenames)
        .filter(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .collect();
    let [file] = &built[..] else {
        return Err(Error::new(
            Code::ProjectInvalid,
            format!("the package builds {} modules, not one", built.len()),
        )
        .hint("a step is one library with `crate-type = [\"cdylib\"]`, or one program"));
    };
    fs::read(file).map_err(unusable(file))
}

/// `#[step]` cannot see inside types, so the step itself is run, with no grants, to give their schemas.
pub async fn describe(wasm: Vec<u8>) -> Result<Built> {
    if manifest(&wasm)?.is_none() {
        return Ok(Built { wasm, manifest: None });
    }
    let home = scratch()?;
    let stepwell = Stepwell::open(home.path())?;
    // Without its manifest the step asks for nothing, so a plan need grant it nothing.
    let bare = super::project::with_manifest(wasm.clone(), "{}");
    stepwell.add_module("step".parse().map_err(Error::internal)?, bare, AddOptions::default()).await?;
    let step =
        json!({"id": "step", "module": "step", "env": {"STEPWELL_DESCRIBE": "1"}, "retry": {"attempts": 1}});
    let plan = PlanSource::text(json!({"name": "describe", "steps": [step]}).to_string(), Format::Json)?;
    let run = stepwell.submit(plan, Submission::default()).await?;
    stepwell.worker(Stepwell::DEFAULT_LEASE).await?.work_on(&run).await?;
    let view = stepwell.show(&run).await?;
    match view.error {
        Some(error) => {
            Err(Error::new(Code::BuildFailed, format!("the step cannot describe its types: {error}")))
        }
        None => Ok(Built { wasm, manifest: view.steps.first().map(|step| step.output.to_string()) }),
    }
}
