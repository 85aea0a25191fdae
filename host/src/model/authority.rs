//! What a PIN guards, and what a token may do instead of a person.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::names::Name;

super::words! {
    /// Something that needs the PIN, once there is one.
    Action "an action" {
        Approve "approve",
        /// Also skipping a step, and abandoning or mapping a journal: each can make an effect happen twice, or never.
        Resolve "resolve",
        Cancel "cancel",
        Delete "delete",
        Prune "prune",
        Modules "modules",
        Tools "tools",
        Secrets "secrets",
        /// Also the thresholds of metrics.
        Policy "policy",
        Schedules "schedules",
        /// Letting a paused run go on.
        Resume "resume",
        /// Lifting a halt.
        Lift "lift",
        /// Making and revoking the tokens of viewers and agents.
        Tokens "tokens",
        /// Operators' tokens, the PIN itself, copying secrets out, and replacing the ledger. No token can do this.
        Access "access",
    }
}

super::words! {
    Role "a role" {
        Viewer "viewer",
        Agent "agent",
        Operator "operator",
    }
}

/// What a token needs for an operation that no PIN guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clearance {
    Viewer,
    Agent,
    Operator,
    /// Any role in the home's own namespace.
    Monitor,
    /// An operator of the home's own namespace.
    Home,
}

impl Action {
    /// Whether it touches only one namespace.
    pub fn is_namespaced(self) -> bool {
        matches!(
            self,
            Self::Approve
                | Self::Resolve
                | Self::Cancel
                | Self::Delete
                | Self::Prune
                | Self::Secrets
                | Self::Schedules
                | Self::Resume
        )
    }
}

/// The ledger stores this as it is, under the digest of the token's text.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Token {
    pub name: Name,
    pub role: Role,
    pub actions: Vec<Action>,
    pub namespace: Name,
    /// It may name any namespace.
    #[serde(default)]
    pub all_namespaces: bool,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

impl Token {
    /// What it takes to make or revoke such a token.
    pub(crate) fn guard(role: Role, all_namespaces: bool) -> Action {
        if role == Role::Operator || all_namespaces { Action::Access } else { Action::Tokens }
    }

    /// Why it may not do this, if it may not.
    pub fn objection(&self, action: Action, namespace: &Name, now: Timestamp) -> Option<String> {
        match () {
            () if now >= self.expires_at => Some(format!("expired at {:.0}", self.expires_at)),
            () if action == Action::Access || !self.actions.contains(&action) => {
                Some(format!("is not for `{action}`"))
            }
            () => self
                .lacks(if action.is_namespaced() { Clearance::Operator } else { Clearance::Home }, namespace),
        }
    }

    /// Why it has not this clearance in this namespace, if it has not.
    pub fn lacks(&self, clearance: Clearance, namespace: &Name) -> Option<String> {
        let has_role = match clearance {
            Clearance::Viewer | Clearance::Monitor => true,
            Clearance::Agent => self.role != Role::Viewer,
            Clearance::Operator | Clearance::Home => self.role == Role::Operator,
        };
        let whole_home = matches!(clearance, Clearance::Monitor | Clearance::Home);
        match () {
            () if !has_role => Some(format!("has the role `{}`, which may not do this", self.role)),
            () if self.all_namespaces => None,
            () if *namespace != self.namespace => Some(format!("is for the namespace `{}`", self.namespace)),
            () if whole_home && self.namespace != Name::default_namespace() => {
                Some(format!("is for the namespace `{}`, and this concerns the whole home", self.namespace))
            }
            () => None,
        }
    }
}

pub const MIN_PIN_CHARS: usize = 6;

/// How long the next guess must wait after this many in a row that are not known to be right.
pub fn wait_after_ms(guesses: u32) -> i64 {
    guesses.checked_sub(3).map_or(0, |extra| (2000_i64 << extra.min(20)).min(3_600_000))
}
