//! Control flow, waits, compensation, repair and dry runs.

mod conditions;
mod dry_run;
mod edits;
mod example;
mod expressions;
mod items;
mod rounds;
mod schema;
mod sharing;
mod steering;
mod undo;
mod waits;

use crate::support::*;

/// A step whose output is `{"echo": value}`.
fn echo(id: &str, value: impl Into<Value>) -> Value {
    module(id, "typed", json!({ "echo": value.into() }))
}

/// A step that fails until the plan is edited.
fn broken(id: &str) -> Value {
    module(id, "typed", json!({ "fail": ["broken", "it is broken"] }))
}

fn once(step: Value) -> Value {
    step.with("retry.attempts", 1)
}

fn wait_for(id: &str, signal: &str) -> Value {
    json!({ "id": id, "wait_for": signal })
}

fn statuses<'a, const N: usize>(run: &'a Run, steps: [&str; N]) -> [&'a str; N] {
    steps.map(|id| run.step(id)["status"].as_str().unwrap())
}

impl Scene {
    /// A POST that no two executions spell alike, and that fails its attempt unless it is answered 2xx.
    fn effect(&self, path: &str) -> Value {
        self.post(path, "{random}").with("must", true)
    }

    /// A step with one effect, on `/ID`.
    fn sender(&self, id: &str) -> Value {
        self.probe(id, [self.effect(&format!("/{id}"))])
    }

    /// A step that fails once, and succeeds when its run is retried.
    fn stumble(&self, id: &str) -> Value {
        once(self.probe(id, [self.fail(1)]))
    }

    /// Gives a step an undo that performs `ops`.
    fn undone_by(&self, step: Value, ops: impl IntoIterator<Item = Value>) -> Value {
        let mut undo = once(self.probe("undo", ops));
        undo.as_object_mut().unwrap().remove("id");
        step.with("undo", undo)
    }

    /// A step that posts to `/ID`, and is undone by a post to `/un-ID`.
    fn undoable(&self, id: &str) -> Value {
        self.undone_by(self.sender(id), [self.effect(&format!("/un-{id}"))])
    }

    /// The targets that were posted to, in order.
    fn posts(&self) -> Vec<String> {
        let is_post = |target: &String| self.server.received(target)[0].method == "POST";
        self.server.targets().into_iter().filter(is_post).collect()
    }

    /// Writes `plan.json` with these fields beside its steps.
    fn plan_with(&self, head: Value, steps: impl IntoIterator<Item = Value>) {
        self.write("plan.json", head.with("steps", Value::from_iter(steps)).to_string());
    }

    #[track_caller]
    fn edit(&self, code: i32, run: &str, flags: &str) -> Outcome {
        self.exits(code, &format!("--json retry {run} --plan plan.json {flags}"))
    }

    #[track_caller]
    fn audited(&self, action: &str) -> bool {
        self.exits(0, "audit export").stdout.contains(&format!("\"{action}\""))
    }
}
