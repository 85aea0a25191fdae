//! Secrets and tools, which the operator sets up for steps to be granted.

use std::path::Path;

use serde_json::json;

use super::Stepwell;
use crate::error::{Code, Error, Result};
use crate::model::authority::{Action, Clearance};
use crate::model::names::Name;
use crate::model::tool::{Tool, runs_its_input};
use crate::model::units::Span;
use crate::{blocking, tools};

/// What the operator says of a tool.
#[derive(Clone, Debug)]
pub struct NewTool {
    pub name: Name,
    /// The program, and its fixed arguments.
    pub command: Vec<String>,
    pub env: Vec<String>,
    pub timeout: Span,
    pub unknown_exits: Vec<i32>,
    /// A guest's argument goes on stdin instead.
    pub stdin: bool,
}

impl Stepwell {
    /// Stores a secret of this namespace, or gives it a new value.
    pub async fn set_secret(&self, name: Name, value: Vec<u8>) -> Result<()> {
        let this = self.clone();
        self.guarded(Action::Secrets, move |tx, warrant| {
            warrant.record(tx, "secret-set", &name, json!({}))?;
            this.core.outside.vault.set(&this.namespace, &name, &value)
        })
        .await
    }

    pub fn secrets(&self) -> Result<Vec<Name>> {
        self.core.outside.vault.names(self.admit(Clearance::Agent)?)
    }

    pub async fn remove_secret(&self, name: Name) -> Result<()> {
        let this = self.clone();
        self.guarded(Action::Secrets, move |tx, warrant| {
            warrant.record(tx, "secret-remove", &name, json!({}))?;
            this.core.outside.vault.remove(&this.namespace, &name)
        })
        .await
    }

    /// Pins a tool to its executable's digest, and to this process's directory and `PATH`.
    pub async fn add_tool(&self, new: NewTool) -> Result<Tool> {
        let warrant = self.authorise(Action::Tools).await?;
        let tool = blocking(move || pin(new)).await?;
        self.ledger()
            .write(crate::ledger::Commit::Synced, move |tx| {
                tx.add_tool(&tool)?;
                warrant
                    .record(
                        tx,
                        "tool-add",
                        &tool.name,
                        json!({ "path": tool.path, "sha256": tool.sha256, "env": tool.env }),
                    )
                    .map(|()| tool)
            })
            .await
    }

    pub async fn tools(&self) -> Result<Vec<Tool>> {
        self.admit(Clearance::Home)?;
        self.ledger().read(|tx| tx.tools()).await
    }

    pub async fn remove_tool(&self, name: Name) -> Result<Tool> {
        self.guarded(Action::Tools, move |tx, warrant| {
            warrant.record(tx, "tool-remove", &name, json!({})).and_then(|()| tx.remove_tool(&name))
        })
        .await
    }
}

fn pin(NewTool { name, command, env, timeout, unknown_exits, stdin }: NewTool) -> Result<Tool> {
    let invalid = |message: String| Error::new(Code::ToolInvalid, message);
    let (program, args) = command.split_first().ok_or_else(|| invalid("a tool needs a command".into()))?;
    if let Some(bad) = env.iter().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(invalid(format!(
            "`{}` is not the name of a variable",
            bad.split('=').next().unwrap_or_default()
        ))
        .hint("give only the name; the value comes from the worker's environment"));
    }
    let search_path = std::env::var("PATH").unwrap_or_default();
    let path = tools::locate(program, &search_path)?;
    let unreadable = |cause: std::io::Error| invalid(format!("cannot read {}: {cause}", path.display()));
    let real = path.canonicalize().map_err(unreadable)?;
    let is_generic =
        |path: &Path| runs_its_input(&path.file_name().unwrap_or_default().to_string_lossy(), args);
    if is_generic(&path) || (is_generic(&real) && !real.ends_with("busybox")) {
        return Err(invalid(format!(
            "`{}` would run a step's text as code, outside the sandbox",
            command.join(" ")
        ))
        .hint("put the code in an executable script, and register that"));
    }
    let (sha256, directory) =
        (tools::digest_of(&path).map_err(unreadable)?, std::env::current_dir().map_err(Error::internal)?);
    Ok(Tool {
        name,
        path,
        sha256,
        args: args.to_vec(),
        env,
        search_path,
        directory,
        timeout,
        unknown_exits,
        stdin,
    }
    .with_presets())
}
