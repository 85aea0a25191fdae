//! Reads the JSON of a run.

use serde_json::Value;

pub struct Run(pub Value);

impl Run {
    #[track_caller]
    pub fn id(&self) -> &str {
        self.0["id"].as_str().expect("a run's id")
    }

    #[track_caller]
    pub fn status(&self) -> &str {
        self.0["status"].as_str().expect("a run's status")
    }

    /// The kind of each thing that the run waits on.
    pub fn waits(&self) -> Vec<&str> {
        column(&self.0["waiting_on"], "kind")
    }

    #[track_caller]
    pub fn step(&self, id: &str) -> &Value {
        let steps = self.0["steps"].as_array().expect("a run's steps");
        steps.iter().find(|step| step["id"] == id).expect("a step of that id")
    }

    #[track_caller]
    pub fn output(&self, step: &str) -> &Value {
        &self.step(step)["output"]
    }

    #[track_caller]
    pub fn attempts(&self, step: &str) -> u64 {
        self.step(step)["attempts"].as_u64().expect("a step's attempts")
    }

    /// The code of a step's error.
    #[track_caller]
    pub fn error(&self, step: &str) -> &str {
        self.step(step)["error"]["code"].as_str().expect("a step's error")
    }

    /// The status of each of a step's effects.
    #[track_caller]
    pub fn effects(&self, step: &str) -> Vec<&str> {
        column(&self.step(step)["effects"], "status")
    }

    #[track_caller]
    pub fn denials(&self, step: &str) -> Vec<&str> {
        column(&self.step(step)["denials"], "request")
    }
}

fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    rows.as_array().into_iter().flatten().map(|row| row[field].as_str().unwrap()).collect()
}
