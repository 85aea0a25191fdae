//! A caller that has a token and no access to the home, and so can do only what its role allows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Stepwell;
use super::authority::OS_USER;
use crate::error::{Code, Error, Result};
use crate::model::authority::{Action, Clearance, Role, Token};
use crate::model::names::{Digest, Name};

/// Who a caller is, and what it may do.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Identity {
    /// As the audit log has it.
    pub actor: String,
    pub role: Role,
    pub namespace: Name,
    pub actions: Vec<Action>,
    pub all_namespaces: bool,
    /// It may see the policy, the tools, the tokens and the audit log.
    pub oversees_home: bool,
}

pub(super) struct Bearer {
    pub token: Token,
    pub actor: String,
}

impl Stepwell {
    /// The home as the bearer of this token may use it, in the token's namespace. Ask again for each request: that
    /// is when an expiry or a revocation is noticed.
    pub async fn authenticate(&self, text: &str) -> Result<Self> {
        let digest = Digest::of(text.trim());
        let (token, now) = self.ledger().glance(move |tx| Ok((tx.token(digest)?, tx.time()))).await?;
        let token = token.filter(|token| now < token.expires_at).ok_or_else(|| {
            Error::new(Code::Unauthenticated, "the token is unknown, has expired or was revoked")
                .hint("an operator makes one with `stepwell token add NAME --role ROLE`")
        })?;
        Ok(self.borne_by(format!("token:{}", token.name), token))
    }

    /// This namespace as a token of the role `agent` would see it, or one of a lower role that this bearer has.
    /// `door` stands before the caller's name in the audit log.
    pub fn as_agent(&self, door: Name) -> Result<Self> {
        let token = Token {
            name: self.bearer.as_ref().map_or(&door, |bearer| &bearer.token.name).clone(),
            role: self.admit(Clearance::Agent).map_or(Role::Viewer, |_| Role::Agent),
            actions: Vec::new(),
            namespace: self.admit(Clearance::Viewer)?.clone(),
            all_namespaces: false,
            expires_at: jiff::Timestamp::MAX,
        };
        Ok(self.borne_by(format!("{door}:{}", self.actor()), token))
    }

    fn borne_by(&self, actor: String, token: Token) -> Self {
        let namespace = token.namespace.clone();
        Self {
            core: self.core.clone(),
            namespace,
            credential: None,
            bearer: Some(Arc::new(Bearer { token, actor })),
        }
    }

    pub fn identity(&self) -> Result<Identity> {
        let (namespace, token) =
            (self.admit(Clearance::Viewer)?.clone(), self.bearer.as_ref().map(|bearer| &bearer.token));
        Ok(Identity {
            actor: self.actor(),
            role: token.map_or(Role::Operator, |token| token.role),
            namespace,
            actions: token.map_or(Action::ALL, |token| &token.actions).to_vec(),
            all_namespaces: token.is_none_or(|token| token.all_namespaces),
            oversees_home: self.admit(Clearance::Home).is_ok(),
        })
    }

    /// The caller, as the audit log has it.
    pub fn actor(&self) -> String {
        self.bearer.as_ref().map_or(&*OS_USER, |bearer| &bearer.actor).clone()
    }

    /// A mistake in the policy is the operator's, and its text may name other tenants.
    pub(super) fn veil(&self, error: Error) -> Error {
        if error.code != Code::PolicyInvalid || self.admit(Clearance::Home).is_ok() {
            return error;
        }
        Error::new(Code::Home, "the server's policy has a mistake")
            .hint("its operator finds it with `stepwell doctor`")
    }

    /// Refuses a bearer whose role is too low, or who has named a namespace that is not its own. Every operation
    /// that is not guarded by an [`Action`] starts here. Returns the namespace.
    pub fn admit(&self, clearance: Clearance) -> Result<&Name> {
        match self
            .bearer
            .as_ref()
            .and_then(|bearer| bearer.token.lacks(clearance, &self.namespace).zip(Some(bearer)))
        {
            Some((why, bearer)) => Err(refused(&bearer.token, &why)),
            None => Ok(&self.namespace),
        }
    }
}

pub(super) fn refused(token: &Token, why: &str) -> Error {
    Error::new(Code::TokenRefused, format!("the token `{}` {why}", token.name))
        .hint("the home's operator sees what each token may do with `stepwell token list`")
}
