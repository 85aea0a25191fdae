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
        /// Lifting a halt.
        Lift "lift",
        /// Tokens, and the PIN itself. No token can do this.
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

impl Action {
    /// Whether it touches only one namespace.
    pub fn is_namespaced(self) -> bool {
        matches!(
            self,
            Self::Approve | Self::Resolve | Self::Cancel | Self::Delete | Self::Prune | Self::Secrets
        )
    }
}

/// The ledger stores this as it is, under the digest of the token's text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub name: Name,
    pub role: Role,
    pub actions: Vec<Action>,
    pub namespace: Name,
    pub expires_at: Timestamp,
}

impl Token {
    /// Why it may not do this, if it may not.
    pub fn objection(&self, action: Action, namespace: &Name, now: Timestamp) -> Option<String> {
        match () {
            () if now >= self.expires_at => Some(format!("expired at {:.0}", self.expires_at)),
            () if action == Action::Access || !self.actions.contains(&action) => {
                Some(format!("is not for `{action}`"))
            }
            () if action.is_namespaced() && *namespace != self.namespace => {
                Some(format!("is for the namespace `{}`", self.namespace))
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
