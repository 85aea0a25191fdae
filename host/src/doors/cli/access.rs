//! `stepwell pin` and `stepwell token`, and getting past the PIN.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;
use stepwell::{Action, Code, Credential, Error, Name, Result, Role, Size, Span, Stepwell, Token, read_file};

use super::output::{ask_hidden, note, table};
use super::{Exit, Session, fault};
use crate::doors::client::Client;
use crate::doors::door::Door;
use crate::doors::ops::{AddToken, ListTokens, Operation, RevokeToken, WhoAmI};

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Unlock {
    /// Read the PIN from the first line of stdin, and not from the terminal
    #[arg(long, global = true)]
    pin_stdin: bool,
    /// Show the token in this file, instead of the PIN or to a server (or set STEPWELL_TOKEN for a server)
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "pin_stdin")]
    token_file: Option<PathBuf>,
    /// Talk to this server, and use no home (or set STEPWELL_SERVER)
    #[arg(long, global = true, value_name = "URL", conflicts_with = "pin_stdin")]
    server: Option<String>,
}

impl Unlock {
    fn token(&self) -> Result<Option<String>> {
        let bytes = self.token_file.as_ref().map(|file| read_file(file, Size(4096))).transpose()?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into()))
    }

    pub fn open(&self, namespace: Option<Name>) -> Result<Door> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let Some(url) = self.server.clone().or_else(|| variable("STEPWELL_SERVER")) else {
            return Ok(Door::Home(
                Stepwell::open_default()?.in_namespace(namespace.unwrap_or_else(Name::default_namespace)),
            ));
        };
        let token = self.token()?.or_else(|| variable("STEPWELL_TOKEN")).ok_or_else(|| {
            Error::new(Code::Unauthenticated, "a server needs a token")
                .hint("pass `--token-file`, or set STEPWELL_TOKEN")
        })?;
        Client::new(&url, &token, namespace).map(|client| Door::Server(client.into()))
    }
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
    /// Make a token with a role, for a server, the console or automation, and print it; it cannot be shown again
    Add {
        name: Name,
        /// viewer, agent or operator; required, unless there is --action
        #[arg(long, required_unless_present = "action")]
        role: Option<Role>,
        /// Limit an operator to: approve, resolve, cancel, delete, prune, modules, tools, secrets, policy, schedules, resume, lift, tokens
        #[arg(long, value_delimiter = ',')]
        action: Vec<Action>,
        /// Let it name any namespace
        #[arg(long)]
        all_namespaces: bool,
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
    /// The door, with whatever this call has to show for a guarded operation. The library does the checking.
    pub(super) async fn unlocked(&self) -> Result<&Door> {
        let Door::Home(stepwell) = &self.door else { return Ok(&self.door) };
        let unlock = async || {
            let credential = match self.unlock.token()? {
                Some(token) => Credential::Token(token),
                None if self.unlock.pin_stdin => Credential::Pin(line_of_stdin("the PIN")?),
                None if std::io::stderr().is_terminal() && stepwell.has_pin().await? => {
                    Credential::Pin(ask_hidden("PIN: ").map_err(fault)?)
                }
                None => return Ok(self.door.clone()),
            };
            Ok(Door::Home(stepwell.with_credential(credential)))
        };
        self.unlocked.get_or_try_init(unlock).await
    }

    pub(super) async fn unlocked_home(&self) -> Result<&Stepwell> {
        match self.unlocked().await? {
            Door::Home(stepwell) => Ok(stepwell),
            Door::Server(_) => self.home(),
        }
    }

    pub(super) async fn guarded<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        self.unlocked().await?.call(operation).await
    }

    pub(super) async fn may_approve(&self) -> Result<bool> {
        Ok(self.door.call(WhoAmI {}).await?.actions.contains(&Action::Approve))
    }

    pub(super) async fn pin(&self, command: PinCommand) -> Result<Exit> {
        let was_set = self.home()?.has_pin().await?;
        let is_set = match command {
            PinCommand::Status => was_set,
            PinCommand::Clear => self.unlocked_home().await?.set_pin(None).await.map(|()| false)?,
            PinCommand::Set => {
                let stepwell = if was_set { self.unlocked_home().await? } else { self.home()? };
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
            TokenCommand::Add { name, role, action: actions, all_namespaces, expires } => {
                let role = role.unwrap_or(Role::Operator);
                let issued = self
                    .guarded(AddToken { name, role, actions, all_namespaces, valid_for: Some(expires) })
                    .await?;
                self.done(&issued, || issued.token.clone())
            }
            TokenCommand::List => {
                let tokens = self.door.call(ListTokens {}).await?;
                self.done(&tokens, || list_tokens(&tokens))
            }
            TokenCommand::Revoke { name } => {
                self.guarded(RevokeToken { name: name.clone() }).await?;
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
            if token.all_namespaces { "(all)".into() } else { token.namespace.to_string() },
            format!("{:.0}", token.expires_at),
            actions.join(", "),
        ]
    };
    table(["TOKEN", "ROLE", "NAMESPACE", "EXPIRES", "ACTIONS"], tokens.iter().map(row))
}
