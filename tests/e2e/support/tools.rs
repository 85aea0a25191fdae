//! Shell scripts as tools.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{Scene, With, module};

impl Scene {
    /// A scene whose policy also allows the tool `job`, however it is resent.
    pub fn for_tools() -> Self {
        let scene = Self::new();
        let tools = "tools = [{ name = 'job', resend = 'keyed' }, { name = 'job', resend = 'always' }]\n";
        scene.policy(&(scene.allowance() + tools));
        scene
    }

    /// Writes the executable `job.sh`, which adds a line to the file `calls` and then runs `code`.
    pub fn script(&self, code: &str) {
        self.write("job.sh", format!("#!/bin/sh\necho call >>calls\n{code}\n"));
        fs::set_permissions(self.dir.join("job.sh"), Permissions::from_mode(0o755)).unwrap();
    }

    /// Registers `code` as the tool `job`.
    #[track_caller]
    pub fn tool(&self, options: &str, code: &str) {
        self.script(code);
        self.exits(0, &format!("tool add job {options} -- ./job.sh"));
    }

    /// How often `job.sh` has started.
    pub fn calls(&self) -> usize {
        if self.dir.join("calls").exists() { self.read("calls").lines().count() } else { 0 }
    }

    /// A step of the built-in `tool` that calls `job`.
    pub fn job(&self, id: &str) -> Value {
        module(id, "tool", json!({"name": "job"})).with("grants.tools", json!(["job"]))
    }

    /// A step that calls `job` with each argument. Its output's `echo` lists each stdout or error code.
    pub fn jobs(&self, id: &str, arguments: &[&str]) -> Value {
        let calls = Value::from_iter(arguments.iter().map(|argument| json!(["job", argument])));
        module(id, "typed", json!({"calls": calls}))
            .with("grants", json!({"tools": ["job"], "http": self.grant("/")}))
    }
}
