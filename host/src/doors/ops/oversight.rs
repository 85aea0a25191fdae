//! The operations on the whole home: the policy, halts, tokens, the audit log and its health.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepwell::{
    Action, AuditEntry, AuditHead, Digest, Identity, ModuleRef, Name, NewToken, PolicyView, Result, Role,
    Span, Stepwell, Token,
};

use super::{Done, Operation, page_size};

/// Say who the caller is, and what it may do.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhoAmI {}

impl Operation for WhoAmI {
    type Reply = Identity;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.identity()
    }
}

/// Say what can run, what it can reach, and who allowed that.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowPolicy {}

impl Operation for ShowPolicy {
    type Reply = PolicyView;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.policy().await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PolicyText {
    /// The text that counts, where that is kept in the ledger.
    pub accepted: Option<String>,
    /// That of the server's `policy.toml`.
    pub text: String,
}

/// Give the text of the policy.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowPolicyText {}

impl Operation for ShowPolicyText {
    type Reply = PolicyText;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.policy_texts().await.map(|(accepted, text)| PolicyText { accepted, text })
    }
}

/// Make this TOML the policy, and the text of the server's `policy.toml`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AcceptPolicy {
    pub text: String,
}

impl Operation for AcceptPolicy {
    type Reply = Done;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.accept_policy(self.text, true).await.map(|()| Done {})
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Halts {
    /// The digests that are halted now. Null stands for everything.
    pub halts: Vec<Option<Digest>>,
}

/// Stop everything now, or one module, reversibly.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Halt {
    pub module: Option<ModuleRef>,
    /// Let what was halted go on.
    #[serde(default)]
    pub lift: bool,
}

impl Operation for Halt {
    type Reply = Halts;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.set_halted(self.module, !self.lift).await?;
        Ok(Halts { halts: stepwell.halts().await? })
    }
}

/// List the tokens.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTokens {}

impl Operation for ListTokens {
    type Reply = Vec<Token>;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.tokens().await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Issued {
    #[serde(flatten)]
    pub about: Token,
    /// It cannot be shown again.
    pub token: String,
}

/// Make a token for the namespace. No token can make an operator's.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddToken {
    pub name: Name,
    pub role: Role,
    #[serde(default)]
    pub actions: Vec<Action>,
    #[serde(default)]
    pub all_namespaces: bool,
    /// Left out, it is 90 days.
    pub valid_for: Option<Span>,
}

impl Operation for AddToken {
    type Reply = Issued;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let Self { name, role, actions, all_namespaces, .. } = self;
        let valid_for = self.valid_for.unwrap_or(Span::secs(90 * 24 * 3600));
        let (token, about) =
            stepwell.add_token(NewToken { name, role, actions, all_namespaces, valid_for }).await?;
        Ok(Issued { about, token })
    }
}

/// End a token at once. No token can end an operator's.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    pub name: Name,
}

impl Operation for RevokeToken {
    type Reply = Done;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.revoke_token(self.name).await.map(|()| Done {})
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AuditPage {
    /// With none, the end is reached.
    pub entries: Vec<AuditEntry>,
}

/// List the audit log: oldest first from `after`, or else newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListAudit {
    pub after: Option<i64>,
    pub before: Option<i64>,
    pub limit: Option<NonZeroU32>,
}

impl Operation for ListAudit {
    type Reply = AuditPage;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let from = self.after.or(self.before).unwrap_or(i64::MAX);
        Ok(AuditPage {
            entries: stepwell.audit_page(from, self.after.is_none(), page_size(self.limit)).await?,
        })
    }
}

/// Check that no entry of the audit log was edited, removed or moved.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifyAudit {
    /// A head that an earlier check gave, to find a cut tail.
    pub head: Option<Digest>,
}

impl Operation for VerifyAudit {
    type Reply = AuditHead;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.verify_audit(self.head).await
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Document {
    Plan,
    Policy,
}

impl Document {
    pub fn schema(self) -> Value {
        match self {
            Self::Plan => stepwell::plan_schema(),
            Self::Policy => stepwell::policy_schema(),
        }
    }
}

/// Give the JSON Schema of a plan or of the policy.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowSchema {
    pub of: Document,
}

impl Operation for ShowSchema {
    type Reply = Value;

    async fn perform(self, _: &Stepwell) -> Result<Self::Reply> {
        Ok(self.of.schema())
    }
}

/// Check the server's home, the ledger, the modules, the tools and the workers.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Doctor {}

impl Operation for Doctor {
    type Reply = Vec<stepwell::Finding>;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.doctor().await
    }
}
