//! Who may do a guarded thing. Every guarded operation gets its transaction from [`Stepwell::guarded`], so no door can
//! miss the check, or the audit entry.

use std::sync::LazyLock;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use serde_json::{Value, json};

use super::Stepwell;
use crate::blocking;
use crate::error::{Code, Error, Result};
use crate::ledger::{Commit, Tx};
use crate::model::authority::{Action, Clearance, MIN_PIN_CHARS, Role, Token};
use crate::model::names::{Digest, Name};
use crate::model::units::Span;

/// What a caller shows to be let past the PIN. It has no `Debug`, so that it cannot end up in a message.
#[derive(Clone)]
pub enum Credential {
    Pin(String),
    Token(String),
}

/// By the process's user id, which no variable can change.
pub(super) static OS_USER: LazyLock<String> = LazyLock::new(|| {
    let uid = uzers::get_current_uid();
    uzers::get_user_by_uid(uid)
        .map_or_else(|| format!("uid:{uid}"), |user| format!("user:{}", user.name().to_string_lossy()))
});

/// What a token is to be for.
#[derive(Clone, Debug)]
pub struct NewToken {
    pub name: Name,
    pub role: Role,
    /// An operator for which none is named has all but `access`.
    pub actions: Vec<Action>,
    pub all_namespaces: bool,
    pub valid_for: Span,
}

/// Proof that a caller was let through, and what writes the audit entry.
pub(super) struct Warrant {
    pub actor: String,
    namespace: Name,
}

impl Warrant {
    pub fn record(&self, tx: &Tx<'_>, action: &str, subject: &str, detail: Value) -> Result<()> {
        tx.audit(&self.actor, &self.namespace, action, subject, &detail)
    }
}

impl Stepwell {
    /// The same home and namespace, for a caller who shows this.
    pub fn with_credential(&self, credential: Credential) -> Self {
        Self { credential: Some(credential.into()), ..self.clone() }
    }

    pub(super) async fn guarded<T: Send + 'static>(
        &self,
        action: Action,
        operation: impl FnOnce(&Tx<'_>, &Warrant) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let warrant = self.authorise(action).await?;
        self.ledger().write(Commit::Synced, move |tx| operation(tx, &warrant)).await
    }

    /// For what anyone who can reach the home may do, and a bearer that has this clearance.
    pub(super) fn unguarded(&self, clearance: Clearance) -> Result<Warrant> {
        self.admit(clearance).map(|_| self.warrant())
    }

    fn warrant(&self) -> Warrant {
        Warrant { actor: self.actor(), namespace: self.namespace.clone() }
    }

    pub(super) async fn authorise(&self, action: Action) -> Result<Warrant> {
        let checked = match self.credential.as_deref() {
            _ if let Some(bearer) = &self.bearer => {
                self.check_action(&bearer.token, action, jiff::Timestamp::MIN)
            }
            Some(Credential::Token(text)) => self.check_token(text, action).await,
            _ if !self.has_pin().await? => return Ok(self.warrant()),
            Some(Credential::Pin(pin)) => self.check_pin(pin.clone()).await.map(|()| self.warrant()),
            None => Err(Error::new(Code::PinRequired, format!("a PIN guards `{action}`"))
                .hint("type it at a terminal, or pass `--pin-stdin`; automation passes `--token-file`")),
        };
        checked.map_err(|refusal| self.deny(action.as_str(), refusal))
    }

    /// Refuses as the action itself would, for a door that has more to ask of a person first.
    pub async fn require(&self, action: Action) -> Result<()> {
        self.authorise(action).await.map(drop)
    }

    /// Records a refusal, and passes it on.
    pub(super) fn deny(&self, what: &str, refusal: Error) -> Error {
        let (warrant, what, detail) =
            (self.warrant(), what.to_owned(), json!({ "code": refusal.code, "why": refusal.message }));
        drop(self.ledger().write(Commit::Synced, move |tx| warrant.record(tx, "deny", &what, detail)));
        refusal
    }

    async fn check_token(&self, text: &str, action: Action) -> Result<Warrant> {
        let digest = Digest::of(text.trim());
        let (token, now) =
            self.ledger().write(Commit::Nothing, move |tx| Ok((tx.token(digest)?, tx.time()))).await?;
        let unknown = || {
            Error::new(Code::TokenRefused, "the token is unknown, or was revoked")
                .hint("`stepwell token list` shows the tokens")
        };
        self.check_action(&token.ok_or_else(unknown)?, action, now)
    }

    fn check_action(&self, token: &Token, action: Action, now: jiff::Timestamp) -> Result<Warrant> {
        match token.objection(action, &self.namespace, now) {
            Some(why) => Err(super::bearer::refused(token, &why)),
            None => Ok(Warrant { actor: format!("token:{}", token.name), namespace: self.namespace.clone() }),
        }
    }

    async fn check_pin(&self, pin: String) -> Result<()> {
        let Some(hash) = self.ledger().write(Commit::Synced, |tx| tx.begin_guess()).await? else {
            return Ok(());
        };
        blocking(move || {
            let hash = PasswordHash::new(&hash)
                .map_err(|cause| Error::new(Code::Ledger, format!("the stored PIN is damaged: {cause}")))?;
            Argon2::default()
                .verify_password(pin.as_bytes(), &hash)
                .map_err(|_| Error::new(Code::PinWrong, "the PIN is wrong"))
        })
        .await?;
        self.ledger().write(Commit::Unsynced, |tx| tx.guessed_right()).await
    }

    pub async fn has_pin(&self) -> Result<bool> {
        self.ledger().write(Commit::Nothing, |tx| tx.has_pin()).await
    }

    /// Sets, changes or, with none, clears the PIN. A first PIN accepts `policy.toml` as it is then.
    pub async fn set_pin(&self, pin: Option<String>) -> Result<()> {
        if pin.as_ref().is_some_and(|pin| pin.chars().count() < MIN_PIN_CHARS) {
            return Err(Error::new(Code::Usage, format!("a PIN has at least {MIN_PIN_CHARS} characters"))
                .hint("any characters will do; a few words are best"));
        }
        let had_pin = self.has_pin().await?;
        if !had_pin && pin.is_none() {
            return Ok(());
        }
        self.share_policy().await?;
        let policy = if had_pin { String::new() } else { self.core.outside.policy.checked_text()? };
        let hash = |pin: String| {
            Argon2::default()
                .hash_password(pin.as_bytes())
                .map(|hash| hash.to_string())
                .map_err(Error::internal)
        };
        let hash = blocking(move || pin.map(hash).transpose()).await?;
        self.guarded(Action::Access, move |tx, warrant| {
            // Of two first PINs, the second was let through before there was one.
            if tx.has_pin()? != had_pin {
                return Err(Error::new(Code::WrongState, "someone else has just set or cleared the PIN"));
            }
            tx.set_pin(hash.as_deref(), &policy)?;
            let action = if hash.is_none() {
                "pin-clear"
            } else if had_pin {
                "pin-change"
            } else {
                "pin-set"
            };
            warrant.record(
                tx,
                action,
                "policy.toml",
                json!({ "accepted": (!had_pin).then(|| Digest::of(&policy)) }),
            )
        })
        .await
    }

    /// Makes a token of this namespace, and returns its text, which is not kept.
    pub async fn add_token(&self, new: NewToken) -> Result<(String, Token)> {
        let NewToken { name, role, mut actions, all_namespaces, valid_for } = new;
        if actions.contains(&Action::Access) || (role != Role::Operator && !actions.is_empty()) {
            let (cause, hint) = match role {
                Role::Operator => (
                    "no token can have the action `access`",
                    "operators' tokens and the PIN need the PIN itself",
                ),
                _ => ("only an operator's token can have actions", "leave out `--role`, or `--action`"),
            };
            return Err(Error::new(Code::Usage, cause).hint(hint));
        }
        if role == Role::Operator && actions.is_empty() {
            actions = Action::ALL.iter().copied().filter(|action| *action != Action::Access).collect();
        }
        let (text, namespace) =
            (format!("stepwell_{}", hex::encode(rand::random::<[u8; 32]>())), self.namespace.clone());
        self.guarded(Token::guard(role, all_namespaces), move |tx, warrant| {
            let expires_at = tx.time().checked_add(valid_for.0).map_err(Error::internal)?;
            let token = Token { name, role, actions, namespace, all_namespaces, expires_at };
            tx.add_token(Digest::of(&text), &token)?;
            warrant.record(tx, "token-add", &token.name, json!(token)).map(|()| (text, token))
        })
        .await
    }

    pub async fn revoke_token(&self, name: Name) -> Result<()> {
        let tokens = self.ledger().read(|tx| tx.tokens()).await?;
        let token = tokens.iter().find(|token| token.name == name);
        let guard = token.map_or(Action::Tokens, |token| Token::guard(token.role, token.all_namespaces));
        self.in_namespace_of(token)
            .guarded(guard, move |tx, warrant| {
                tx.revoke_token(&name).and_then(|()| warrant.record(tx, "token-revoke", &name, json!({})))
            })
            .await
    }

    fn in_namespace_of(&self, token: Option<&Token>) -> Self {
        token.map_or_else(|| self.clone(), |token| self.in_namespace(token.namespace.clone()))
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.admit(Clearance::Home)?;
        self.ledger().read(|tx| tx.tokens()).await
    }
}
