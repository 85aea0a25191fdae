//! `stepwell secret` and `stepwell tool`.

use std::io::{IsTerminal, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Subcommand;
use serde_json::json;
use stepwell::{MAX_SECRET, Name, Result, Span, Tool};

use super::output::{one_line, table};
use super::{Exit, Session, fault};
use crate::doors::ops::{ListSecrets, ListTools, PutSecret, PutTool, RemoveSecret, RemoveTool};

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Store a secret, or give it a new value; the value comes on stdin
    Set { name: Name },
    /// List the secrets' names
    List,
    /// Delete a secret
    Remove { name: Name },
}

#[derive(Subcommand)]
pub enum ToolCommand {
    /// Register a native program, pinned to its executable's digest
    Add {
        name: Name,
        /// A variable that the tool gets from the worker's environment; a final * stands for any ending
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        env: Vec<String>,
        /// When it is stopped, and left in doubt
        #[arg(long, default_value = "1h", value_name = "DURATION")]
        timeout: Span,
        /// An exit code after which it may or may not have acted
        #[arg(long, value_name = "N")]
        unknown_exit: Vec<u8>,
        /// Give it a step's text on stdin, and never as an argument
        #[arg(long)]
        stdin: bool,
        /// The program, and its fixed arguments
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// List the registered tools
    List,
    /// Forget a tool
    Remove { name: Name },
}

impl Session {
    pub(super) async fn secret(&self, command: SecretCommand) -> Result<Exit> {
        match command {
            SecretCommand::Set { name } => {
                let door = self.unlocked().await?;
                let value_base64 = Some(BASE64_STANDARD.encode(read_secret(&name).map_err(fault)?));
                door.call(PutSecret { name: name.clone(), value: None, value_base64 }).await?;
                self.output.result(&json!({ "name": name }), || format!("Stored the secret {name}."))?;
            }
            SecretCommand::List => {
                let secrets = self.door.call(ListSecrets {}).await?;
                self.output.result(&secrets, || {
                    secrets.iter().map(|secret| format!("{}\n", secret.name)).collect()
                })?;
            }
            SecretCommand::Remove { name } => {
                self.guarded(RemoveSecret { name: name.clone() }).await?;
                self.output.result(&json!({ "name": name }), || format!("Removed the secret {name}."))?;
            }
        }
        Ok(Exit::Done)
    }

    pub(super) async fn tool(&self, command: ToolCommand) -> Result<Exit> {
        match command {
            ToolCommand::Add { name, env, timeout, unknown_exit, stdin, command } => {
                let tool = self
                    .guarded(PutTool {
                        name,
                        command,
                        env,
                        timeout: Some(timeout),
                        unknown_exits: unknown_exit,
                        stdin,
                    })
                    .await?;
                self.output.result(&tool, || tool.sha256.to_string())?;
            }
            ToolCommand::List => {
                let tools = self.door.call(ListTools {}).await?;
                let row = |tool: &Tool| {
                    [
                        tool.name.to_string(),
                        format!("{:.19}", tool.sha256.to_string()),
                        tool.timeout.to_string(),
                        one_line(&tool.env.join(",")),
                        one_line(&tool.command()),
                    ]
                };
                self.output.result(&tools, || {
                    table(["NAME", "DIGEST", "TIMEOUT", "ENV", "COMMAND"], tools.iter().map(row))
                })?;
            }
            ToolCommand::Remove { name } => {
                let tool = self.guarded(RemoveTool { name }).await?;
                self.output.result(&tool, || format!("Removed the tool {}.", tool.name))?;
            }
        }
        Ok(Exit::Done)
    }
}

/// Without the byte-order mark and the final line break that an editor or `echo` adds.
fn read_secret(name: &Name) -> std::io::Result<Vec<u8>> {
    if std::io::stdin().is_terminal() {
        return super::output::ask_hidden(&format!("Value of {name}: ")).map(String::into_bytes);
    }
    let mut value = Vec::new();
    std::io::stdin().take(MAX_SECRET.0 + 8).read_to_end(&mut value)?;
    let value = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&value);
    Ok(value.strip_suffix(b"\r\n").or(value.strip_suffix(b"\n")).unwrap_or(value).to_vec())
}
