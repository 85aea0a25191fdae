//! `stepwell pin` and `stepwell token`, and getting past the PIN.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;
use stepwell::{Action, Code, Credential, Error, Name, Result, Role, Size, Span, Stepwell, Token, read_file};

use super::output::{ask_hidden, note, table};
use super::{Exit, Session, fault};

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Unlock {
    /// Read the PIN from the first line of stdin, and not from the terminal
    #[arg(long, global = true)]
    pin_stdin: bool,
    /// Show the token in this file instead of the PIN
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "pin_stdin")]
    token_file: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum PinCommand {
    /// Set or change the PIN; with --pin-stdin, the old one comes on the line before the new
    Set,
    /// Remove the PIN
    Clear,
    /// Say whether a PIN is set
    Status,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token for automation, and print it; it cannot be shown again
    Add {
        name: Name,
        /// viewer, agent or operator
        #[arg(long, required_unless_present = "action")]
        role: Option<Role>,
        /// Limit an operator to: approve, resolve, cancel, delete, prune, modules, tools, secrets, policy, lift
        #[arg(long, value_delimiter = ',')]
        action: Vec<Action>,
        #[arg(long, value_name = "DURATION", default_value = "90days")]
        expires: Span,
    },
    /// List the tokens
    List,
    /// End a token at once
    #[command(alias = "remove")]
    Revoke { name: Name },
}

fn line_of_stdin(what: &str) -> Result<String> {
    let line = std::io::stdin().lines().next().transpose().map_err(fault)?;
    line.ok_or_else(|| Error::new(Code::Usage, format!("stdin ended before {what}")))
}

impl Session {
    /// The library, with whatever this call has to show for a guarded operation. The library does the checking.
    pub(super) async fn unlocked(&self) -> Result<&Stepwell> {
        let unlock = async || {
            let credential = match &self.unlock {
                Unlock { token_file: Some(file), .. } => Credential::Token(
                    String::from_utf8_lossy(&read_file(file, Size(4096))?)
                        .trim_start_matches('\u{feff}')
                        .into(),
                ),
                Unlock { pin_stdin: true, .. } => Credential::Pin(line_of_stdin("the PIN")?),
                _ if std::io::stderr().is_terminal() && self.stepwell.has_pin().await? => {
                    Credential::Pin(ask_hidden("PIN: ").map_err(fault)?)
                }
                _ => return Ok(self.stepwell.clone()),
            };
            Ok(self.stepwell.with_credential(credential))
        };
        self.unlocked.get_or_try_init(unlock).await
    }

    pub(super) async fn pin(&self, command: PinCommand) -> Result<Exit> {
        let was_set = self.stepwell.has_pin().await?;
        let is_set = match command {
            PinCommand::Status => was_set,
            PinCommand::Clear => self.unlocked().await?.set_pin(None).await.map(|()| false)?,
            PinCommand::Set => {
                let stepwell = if was_set { self.unlocked().await? } else { &self.stepwell };
                stepwell.require(Action::Access).await?;
                stepwell.set_pin(Some(self.new_pin()?)).await?;
                let tokens = stepwell.tokens().await?;
                if !tokens.is_empty() {
                    note(&format!("These tokens still work without it:\n{}", list_tokens(&tokens)));
                }
                true
            }
        };
        self.done(&json!({ "set": is_set }), || {
            if is_set { "A PIN is set." } else { "No PIN is set." }.into()
        })
    }

    fn new_pin(&self) -> Result<String> {
        if self.unlock.pin_stdin {
            return line_of_stdin("the new PIN");
        }
        if !std::io::stderr().is_terminal() {
            return Err(
                Error::new(Code::Usage, "there is no terminal to type the PIN at").hint("pass `--pin-stdin`")
            );
        }
        let (pin, again) =
            (ask_hidden("New PIN: ").map_err(fault)?, ask_hidden("Once more: ").map_err(fault)?);
        if pin == again {
            Ok(pin)
        } else {
            Err(Error::new(Code::Usage, "the two PINs differ").hint("nothing has changed; try again"))
        }
    }

    pub(super) async fn token(&self, command: TokenCommand) -> Result<Exit> {
        match command {
            TokenCommand::Add { name, role, action, expires } => {
                let (text, token) = self
                    .unlocked()
                    .await?
                    .add_token(name, role.unwrap_or(Role::Operator), action, expires)
                    .await?;
                let mut described = json!(token);
                described["token"] = text.as_str().into();
                self.done(&described, || text)
            }
            TokenCommand::List => {
                let tokens = self.stepwell.tokens().await?;
                self.done(&tokens, || list_tokens(&tokens))
            }
            TokenCommand::Revoke { name } => {
                self.unlocked().await?.revoke_token(name.clone()).await?;
                self.done(&json!({ "name": name, "revoked": true }), || format!("Revoked the token {name}."))
            }
        }
    }
}

pub fn list_tokens(tokens: &[Token]) -> String {
    if tokens.is_empty() {
        return "No tokens. `stepwell token add` makes one.".into();
    }
    let row = |token: &Token| {
        let actions: Vec<&str> = token.actions.iter().map(|action| action.as_str()).collect();
        [
            token.name.to_string(),
            token.role.to_string(),
            token.namespace.to_string(),
            format!("{:.0}", token.expires_at),
            actions.join(", "),
        ]
    };
    table(["TOKEN", "ROLE", "NAMESPACE", "EXPIRES", "ACTIONS"], tokens.iter().map(row))
}
