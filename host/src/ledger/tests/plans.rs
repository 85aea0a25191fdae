//! Random plans, and random edits of them.

use std::path::{Path, PathBuf};

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};
use serde_json::{Value, json};

use crate::error::Result;
use crate::ledger::StoredPlan;
use crate::model::check::{Contract, World, check};
use crate::model::names::{Digest, ModuleRef, Name, Pin};

/// The module that makes one effect a round. Any other makes none.
pub const SENDER: &str = "sender";
pub const ALL_ITEMS: [u32; 5] = [0, 1, 2, 3, 4];

pub fn random(rng: &mut impl Rng) -> Vec<Value> {
    let mut steps = Vec::new();
    for number in 0..rng.random_range(1..8) {
        steps.push(step(rng, format!("s{number}"), &steps));
    }
    steps
}

fn needs(rng: &mut impl Rng, above: &[Value]) -> Value {
    above.iter().filter(|_| rng.random_bool(0.45)).map(|step| step["id"].clone()).collect()
}

fn items(rng: &mut impl Rng) -> Value {
    let mut items = ALL_ITEMS;
    items.shuffle(rng);
    json!(items[rng.random_range(0..=items.len()).min(rng.random_range(0..=items.len()))..])
}

fn step(rng: &mut impl Rng, id: String, above: &[Value]) -> Value {
    let mut step = json!({ "id": id, "needs": needs(rng, above), "if": rng.random_bool(0.9) });
    step["continue_on_error"] = rng.random_bool(0.2).into();
    match rng.random_range(0..20) {
        0 => step["sleep"] = "2s".into(),
        1 => step["wait_for"] = "go".into(),
        2 => (step["wait_for"], step["timeout"]) = ("go".into(), "2s".into()),
        _ => add_work(rng, &mut step),
    }
    step
}

fn add_work(rng: &mut impl Rng, step: &mut Value) {
    // Without a pause there is no jitter, so a seed always tells the same story.
    let retry = json!({ "attempts": rng.random_range(1..4), "backoff": "1ms", "max_backoff": "1ms" });
    step["module"] = if rng.random_bool(0.7) { SENDER } else { "pure" }.into();
    step["retry"] = retry.clone();
    if rng.random_bool(0.35) {
        (step["for_each"], step["concurrency"]) = (items(rng), rng.random_range(1..4).into());
        step["fail_fast"] = (step["continue_on_error"] == false && rng.random_bool(0.5)).into();
    }
    match rng.random_range(0..10) {
        0..2 => step["repeat"] = json!({ "until": true, "max": 3, "every": "1s" }),
        2..6 => step["undo"] = json!({ "module": SENDER, "retry": retry }),
        _ => {}
    }
}

pub fn edited(rng: &mut impl Rng, steps: &[Value]) -> Vec<Value> {
    let (mut steps, at) = (steps.to_vec(), rng.random_range(0..steps.len()));
    match rng.random_range(0..5) {
        0 => {
            let id = format!("n{}", rng.random::<u32>());
            steps.insert(at, step(rng, id, &steps[..at]));
        }
        1 if steps.len() > 1 => {
            let id = steps.remove(at)["id"].take();
            for step in &mut steps {
                step["needs"].as_array_mut().unwrap().retain(|need| *need != id);
            }
        }
        2 => steps[at]["needs"] = needs(rng, &steps[..at]),
        _ => {
            for step in steps.iter_mut().filter(|step| step["for_each"].is_array()) {
                (step["for_each"], step["concurrency"]) = (items(rng), rng.random_range(1..4).into());
            }
        }
    }
    steps
}

pub fn stored(steps: &[Value]) -> StoredPlan {
    StoredPlan::new(check(json!({ "steps": steps }), Some("random"), &mut Anything).unwrap())
}

pub struct Anything;

impl World for Anything {
    fn module(&mut self, reference: &ModuleRef) -> Result<Pin> {
        Ok(Pin { digest: Digest::of(reference.to_string()), names: Vec::new() })
    }

    fn contract(&mut self, _: &Pin) -> Option<&Contract> {
        None
    }

    fn directory(&mut self, path: &Path) -> Result<PathBuf> {
        Ok(path.to_owned())
    }

    fn secret(&mut self, _: &Name) -> Result<()> {
        Ok(())
    }

    fn tool(&mut self, _: &Name) -> Result<()> {
        Ok(())
    }

    fn is_trusted(&self) -> bool {
        false
    }
}
