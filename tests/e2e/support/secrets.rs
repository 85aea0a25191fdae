//! A secret that is easy to find, and the search for it.

use serde_json::{Value, json};

use super::{Scene, With, tree};

/// Its ends survive every encoding but Base64, and its middle survives none.
pub const CANARY: &str = "canary7Qx/+ \"&=9zKfeather";

impl Scene {
    /// A scene with [`CANARY`] as the secret `KEY`, which the policy lets go anywhere in a request to the server.
    pub fn with_secret() -> Self {
        let scene = Self::new();
        scene.policy(&scene.allowance().replace("resend =", "secrets = ['KEY'], resend ="));
        scene.feeds(0, "secret set KEY", &format!("{CANARY}\n"));
        scene
    }

    /// Grants a step the server, with `KEY` in these places.
    pub fn entrust(&self, step: Value, places: &[&str]) -> Value {
        step.with("grants.http", self.grant("/"))
            .with("grants.http.0.secrets", json!([{"name": "KEY", "in": places}]))
    }

    /// The names and content of all files in the home but the store of secrets.
    pub fn home_text(&self) -> String {
        let searched = |line: &String| !line.starts_with("secrets/");
        tree(&self.home).into_iter().filter(searched).collect()
    }
}
