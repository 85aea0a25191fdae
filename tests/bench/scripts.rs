//! A script step beside its floor: a component of the same language that only echoes.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use stepwell::authoring::Runtime;

use crate::rig::{Rig, Setup, chain_of};
use crate::{Options, header, rounded};

/// The tests keep their toolchains here too.
const KEPT: &str = env!("CARGO_TARGET_TMPDIR");
const WIT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/wit/step.wit");

pub async fn table(options: &Options) {
    let rig = Rig::warm(options, Setup::default()).await;
    header(&["Script", "A step, ms", "Floor, ms", "Ratio"]);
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
            rig.request("PUT", &format!("/v1/modules/{name}?yes=true"), wasm).await;
        }
        let floor = step_ms(&rig, json!({ "module": "floor" })).await;

        for (label, script) in scripts {
            let time = step_ms(&rig, json!({ "module": name, "script": script })).await;
            println!("| {name} {label} | {} | {} | {:.1}x |", rounded(time), rounded(floor), time / floor);
        }
    }
}

async fn step_ms(rig: &Rig, mut step: Value) -> f64 {
    step["input"] = json!({ "a": 1 });
    rig.complete(&chain_of(10, &step)).await;
    // Seconds for a thousand are milliseconds for one.
    rig.complete(&chain_of(1000, &step)).await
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
