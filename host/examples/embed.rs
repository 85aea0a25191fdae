//! Runs a plan from a Rust program: `cargo run --example embed -- MODULE.wasm TEXT`.

use serde_json::json;
use stepwell::{AddOptions, Given, MAX_MODULE, PlanSource, Stepwell, Submission, read_file};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [module, text] = [1, 2].map(|at| std::env::args().nth(at).unwrap_or_default());
    let stepwell = Stepwell::open_default()?;
    let wasm = read_file(module.as_ref(), MAX_MODULE)?;
    stepwell.add_module("mine".parse()?, wasm, AddOptions::default()).await?;

    let plan = PlanSource::value(json!({
        "inputs": { "text": { "type": "string" } },
        "steps": [{ "id": "only", "module": "mine", "input": "${{ inputs.text }}" }],
    }));
    let inputs = vec![("text".into(), Given::Text(text))];
    let view = stepwell.run(plan, Submission { inputs, ..Submission::default() }).await?;
    println!("{}: {}", view.run.status, view.steps[0].output);
    Ok(())
}
