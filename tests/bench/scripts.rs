//! A script step beside its floor: a component of the same language that only echoes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use stepwell::AddOptions;
use stepwell::authoring::Runtime;

use crate::rig::{Rig, chain_of};
use crate::workloads::{Figure, figure};

/// The tests keep their toolchains here too.
const KEPT: &str = env!("CARGO_TARGET_TMPDIR");
const WIT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/wit/step.wit");

pub async fn scripts(rig: Arc<Rig>) -> Vec<Figure> {
    let mut figures = Vec::new();
    for (runtime, scripts) in [
        (Runtime::Python, &[("script", "def main(input): return input")][..]),
        (
            Runtime::JavaScript,
            &[
                ("script", "export function main(input) { return input }"),
                ("async script", "export async function main(input) { return input }"),
            ],
        ),
    ] {
        let name = runtime.name();
        let runner = runtime.build(Path::new(KEPT)).await.unwrap();
        for (name, wasm) in [(name.clone(), runner), ("floor".parse().unwrap(), floor(runtime))] {
            rig.stepwell.add_module(name, wasm, AddOptions::default()).await.unwrap();
        }
        let floor = step_ms(&rig, json!({ "module": "floor" })).await;
        figures.push(figure(format!(", {name} floor"), floor, "ms a step"));
        for (label, script) in scripts {
            let time = step_ms(&rig, json!({ "module": name, "script": script })).await;
            figures.push(figure(format!(", {name} {label}"), time, "ms a step"));
        }
    }
    figures
}

async fn step_ms(rig: &Rig, mut step: Value) -> f64 {
    step["input"] = json!({ "a": 1 });
    rig.complete(chain_of(10, &step)).await;
    // Seconds for a thousand are milliseconds for one.
    rig.complete(chain_of(1000, &step)).await
}

fn floor(runtime: Runtime) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (source, text, program, arguments) = match runtime {
        Runtime::Python => (
            "app.py",
            "import wit_world\nclass WitWorld(wit_world.WitWorld):\n    def run(self, input): return input\n",
            "bin/componentize-py",
            ["-d", WIT, "-w", "step", "componentize", "app"],
        ),
        Runtime::JavaScript => (
            "app.js",
            "export function run(input) { return input }",
            "node_modules/.bin/jco",
            ["componentize", "app.js", "--wit", WIT, "-n", "step"],
        ),
    };
    std::fs::write(folder.path().join(source), text).unwrap();
    let mut command = Command::new(tool(program));
    let built = command.args(arguments).args(["-o", "floor.wasm"]).current_dir(&folder).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    std::fs::read(folder.path().join("floor.wasm")).unwrap()
}

fn tool(program: &str) -> PathBuf {
    let toolchains = Path::new(KEPT).join("toolchains").read_dir().unwrap();
    toolchains.map(|entry| entry.unwrap().path().join(program)).find(|path| path.exists()).unwrap()
}
