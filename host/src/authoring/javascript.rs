//! Builds JavaScript and TypeScript with jco.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::embedded::{self, JAVASCRIPT_RUNTIME, JAVASCRIPT_SDK};
use super::program::{Prerequisite, run};
use super::project::{Built, Project};
use super::toolchain::toolchain;
use super::{scratch, unusable};
use crate::error::{Code, Error, Result};
use crate::model::manifest::SECTION;

const REMEDY: &str =
    "install Node.js 20.19 or newer, with npm: `apt-get install nodejs npm`, or `brew install node`";
const NODE: Prerequisite = Prerequisite { program: "node", remedy: REMEDY };
const NPM: Prerequisite = Prerequisite { program: "npm", remedy: REMEDY };
const IS_RECENT: &str = "const [major, minor] = process.versions.node.split('.'); process.exit(major * 1000 + +minor < 20019 ? 1 : 0)";
const JCO: &str = "node_modules/@bytecodealliance/jco";
const WASI_PACKAGES: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];

/// The runtime's sources and the SDK, laid out as `bundle.mjs` expects them.
struct Stage {
    folder: tempfile::TempDir,
    tools: PathBuf,
}

pub fn runner(home: &Path) -> Result<Vec<u8>> {
    Stage::new(home)?.componentize("runner", "src/runner.ts", None).map(|(wasm, _)| wasm)
}

pub fn build(project: &Project, home: &Path) -> Result<Built> {
    let entry = project.entry(&["step.ts", "step.js", "step.mjs"])?;
    let stage = Stage::new(home)?;
    install_packages(project)?;
    run(
        stage.jco("guest-types", "step").arg("wit").arg("-o").arg(project.generated().join("types")),
        "write types",
    )?;
    let (wasm, printed) = stage.componentize("step", "src/project.ts", Some(&entry))?;
    let manifest = printed.lines().rev().find_map(|line| line.strip_prefix(SECTION));
    let manifest = manifest.ok_or_else(|| Error::internal("the build printed no manifest"))?;
    Ok(Built { wasm, manifest: Some(manifest.trim().to_owned()) })
}

fn npm(folder: &Path, verb: &str) -> Result<Command> {
    NPM.check(&["--version"], "`npm` does not run")?;
    let mut command = NPM.command();
    command.current_dir(folder).args([
        verb,
        "--no-audit",
        "--no-fund",
        "--ignore-scripts",
        "--loglevel=error",
    ]);
    Ok(command)
}

fn install_packages(project: &Project) -> Result<()> {
    let path = project.folder().join("package.json");
    let package: Value = serde_json::from_slice(&fs::read(&path).map_err(unusable(&path))?)
        .map_err(|cause| Error::new(Code::ProjectInvalid, cause.to_string()).at(path.display()))?;
    if package["dependencies"].as_object().is_some_and(|dependencies| !dependencies.is_empty()) {
        run(&mut npm(project.folder(), "install")?, "install the project's dependencies")?;
    }
    Ok(())
}

impl Stage {
    fn new(home: &Path) -> Result<Self> {
        NODE.check(&["-e", IS_RECENT], "`node` is older than 20.19")?;
        let pins: Vec<_> =
            JAVASCRIPT_RUNTIME.iter().copied().filter(|(path, _)| path.starts_with("package")).collect();
        let install = |folder: &Path| run(&mut npm(folder, "ci")?, "install jco").map(drop);
        let stage = Self { tools: toolchain(home, "javascript", &pins, install)?, folder: scratch()? };
        embedded::unpack(JAVASCRIPT_SDK, &stage.folder.path().join("sdk"))?;
        embedded::unpack(JAVASCRIPT_RUNTIME, &stage.runtime())?;
        for package in WASI_PACKAGES {
            let wit = stage.tools.join(format!("{JCO}/lib/wit/builtin/0.2.12/wasi-{package}/package.wit"));
            fs::copy(&wit, stage.runtime().join(format!("wit/deps/{package}.wit")))
                .map_err(unusable(&wit))?;
        }
        Ok(stage)
    }

    fn runtime(&self) -> PathBuf {
        self.folder.path().join("runtime")
    }

    fn jco(&self, verb: &str, world: &str) -> Command {
        let mut command = NODE.command();
        command.current_dir(self.runtime()).env("STEPWELL_TOOLCHAIN", &self.tools);
        command.arg(self.tools.join(JCO).join("dist/jco.js")).args([verb, "--world-name", world]);
        command
    }

    /// Gives the component, and what its code printed while it was built.
    fn componentize(&self, world: &str, source: &str, step: Option<&Path>) -> Result<(Vec<u8>, String)> {
        let mut jco = self.jco("componentize", world);
        jco.env("STEPWELL_STEP", step.unwrap_or(Path::new("")));
        jco.args([
            source,
            "--wit",
            "wit",
            "--bundle-config",
            "bundle.mjs",
            "-o",
            "out.wasm",
            "-d",
            "fetch-event",
        ]);
        let printed = run(&mut jco, "build the module").map_err(without_jcos_frames)?;
        let built = self.runtime().join("out.wasm");
        Ok((fs::read(&built).map_err(unusable(&built))?, printed))
    }
}

fn without_jcos_frames(error: Error) -> Error {
    let lines =
        error.message.lines().filter(|line| !(line.starts_with("    at ") && line.contains("file://")));
    Error::new(error.code, lines.collect::<Vec<_>>().join("\n"))
}
