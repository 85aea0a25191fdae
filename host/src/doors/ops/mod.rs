//! Every operation as data: the command line, HTTP and MCP all make one of these, and the library performs it.
//! A struct's fields are its route's path, query and body, and its comment is its entry in the OpenAPI document.

mod answers;
mod oversight;
mod plans;
mod registry;
mod runs;

use std::sync::LazyLock;

use http::Method;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stepwell::{Result, Stepwell};
use tokio_util::sync::CancellationToken;

pub use self::answers::*;
pub use self::oversight::*;
pub use self::plans::*;
pub use self::registry::*;
pub use self::runs::*;

/// Cancelled when the process is about to end. Whoever waits for a run then gets it as it stands.
pub static CLOSING: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

pub trait Operation: Routed + Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    type Reply: Serialize + DeserializeOwned + JsonSchema + Send;

    fn perform(self, stepwell: &Stepwell) -> impl Future<Output = Result<Self::Reply>> + Send;

    /// The path of what it made, if it made something.
    fn created(_: &Self::Reply) -> Option<String> {
        None
    }
}

pub trait Routed {
    const METHOD: Method;
    const PATH: &str;
}

pub trait Visitor {
    fn visit<O: Operation>(&mut self);
}

macro_rules! routes {
    ($($method:ident $path:literal $operation:ty,)+) => {
        $(impl Routed for $operation {
            const METHOD: Method = Method::$method;
            const PATH: &str = $path;
        })+

        pub fn visit_all(visitor: &mut impl Visitor) {
            $(visitor.visit::<$operation>();)+
        }
    };
}

routes! {
    GET "/v1/me" WhoAmI,
    POST "/v1/validate" Validate,
    POST "/v1/runs" Submit,
    GET "/v1/runs" ListRuns,
    GET "/v1/runs/{run}" ShowRun,
    DELETE "/v1/runs/{run}" DeleteRun,
    GET "/v1/runs/{run}/plan" ShowPlan,
    GET "/v1/runs/{run}/events" ListEvents,
    GET "/v1/runs/{run}/progress" ShowProgress,
    GET "/v1/runs/{run}/approval" ChooseApproval,
    POST "/v1/runs/{run}/approve" Approve,
    POST "/v1/runs/{run}/reject" Reject,
    POST "/v1/runs/{run}/resolve" Resolve,
    POST "/v1/runs/{run}/signal" Signal,
    POST "/v1/runs/{run}/skip" Skip,
    POST "/v1/runs/{run}/retry" Retry,
    POST "/v1/runs/{run}/cancel" Cancel,
    POST "/v1/runs/{run}/pause" Pause,
    POST "/v1/runs/{run}/resume" Resume,
    POST "/v1/runs/{run}/reported" Reported,
    GET "/v1/inbox" Inbox,
    POST "/v1/prune" Prune,
    POST "/v1/resume-restored" ResumeRestored,
    POST "/v1/compare" Compare,
    GET "/v1/metrics" ListMetrics,
    PUT "/v1/metrics/{name}" PutMetric,
    DELETE "/v1/metrics/{name}" RemoveMetric,
    GET "/v1/schedules" ListSchedules,
    PUT "/v1/schedules/{name}" PutSchedule,
    DELETE "/v1/schedules/{name}" RemoveSchedule,
    GET "/v1/modules" ListModules,
    GET "/v1/modules/{module}" InspectModule,
    POST "/v1/modules/{module}/revoke" RevokeModule,
    GET "/v1/secrets" ListSecrets,
    PUT "/v1/secrets/{name}" PutSecret,
    DELETE "/v1/secrets/{name}" RemoveSecret,
    GET "/v1/tools" ListTools,
    PUT "/v1/tools/{name}" PutTool,
    DELETE "/v1/tools/{name}" RemoveTool,
    GET "/v1/policy" ShowPolicy,
    GET "/v1/policy/text" ShowPolicyText,
    PUT "/v1/policy/text" AcceptPolicy,
    POST "/v1/halt" Halt,
    GET "/v1/tokens" ListTokens,
    POST "/v1/tokens" AddToken,
    DELETE "/v1/tokens/{name}" RevokeToken,
    GET "/v1/audit" ListAudit,
    GET "/v1/audit/verify" VerifyAudit,
    GET "/v1/doctor" Doctor,
    GET "/v1/schemas/{of}" ShowSchema,
}

/// The routes whose bodies are not JSON.
pub const MODULE_PATH: &str = "/v1/modules/{module}";
pub const UPLOADS_PATH: &str = "/v1/uploads";
pub const FILES_PATH: &str = "/v1/runs/{run}/files";
pub const NAMESPACE_HEADER: &str = "stepwell-namespace";

/// The reply of an operation that has nothing to say.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Done {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    /// The value for an input of type `file`.
    pub id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    /// Sorted. A directory's name ends in `/`.
    pub entries: Vec<String>,
}

/// Bytes that are given as text, or else as base64.
fn bytes_of(field: &str, text: Option<String>, base64: Option<String>) -> Result<Vec<u8>> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let refuse =
        |cause: String| stepwell::Error::new(stepwell::Code::Usage, format!("`{field}_base64` {cause}"));
    match (text, base64) {
        (text, None) => Ok(text.unwrap_or_default().into_bytes()),
        (None, Some(base64)) => {
            BASE64_STANDARD.decode(base64).map_err(|cause| refuse(format!("is not base64: {cause}")))
        }
        (Some(_), Some(_)) => Err(refuse(format!("is given beside `{field}`"))),
    }
}
