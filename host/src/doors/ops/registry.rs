//! The operations on what runs use: modules, secrets, tools and metrics.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepwell::{Metric, ModuleInfo, ModuleRef, Name, NewTool, Result, Span, Stepwell, Tool};

use super::{Done, Operation, bytes_of};

/// List the registered modules.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListModules {}

impl Operation for ListModules {
    type Reply = Vec<ModuleInfo>;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.modules().await
    }
}

/// Describe a module, and check its stored bytes.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InspectModule {
    pub module: ModuleRef,
}

impl Operation for InspectModule {
    type Reply = ModuleInfo;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.inspect_module(self.module).await
    }
}

/// Let a module start no more attempts, and stop those that are running.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeModule {
    pub module: ModuleRef,
    /// Take a revocation back.
    #[serde(default)]
    pub undo: bool,
}

impl Operation for RevokeModule {
    type Reply = ModuleInfo;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.set_revoked(self.module, !self.undo).await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Named {
    pub name: Name,
}

/// List the secrets' names.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSecrets {}

impl Operation for ListSecrets {
    type Reply = Vec<Named>;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        Ok(stepwell.secrets()?.into_iter().map(|name| Named { name }).collect())
    }
}

/// Store a secret in this server's home, or give it a new value.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PutSecret {
    pub name: Name,
    pub value: Option<String>,
    pub value_base64: Option<String>,
}

impl Operation for PutSecret {
    type Reply = Named;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.set_secret(self.name.clone(), bytes_of("value", self.value, self.value_base64)?).await?;
        Ok(Named { name: self.name })
    }
}

/// Delete a secret.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSecret {
    pub name: Name,
}

impl Operation for RemoveSecret {
    type Reply = Named;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.remove_secret(self.name.clone()).await.map(|()| Named { name: self.name })
    }
}

/// List the registered tools.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTools {}

impl Operation for ListTools {
    type Reply = Vec<Tool>;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.tools().await
    }
}

/// Register a native program of the server's machine, pinned to its executable's digest.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PutTool {
    pub name: Name,
    /// The program, and its fixed arguments.
    pub command: Vec<String>,
    #[serde(default)]
    pub env: Vec<String>,
    /// Left out, it is an hour.
    pub timeout: Option<Span>,
    #[serde(default)]
    pub unknown_exits: Vec<u8>,
    #[serde(default)]
    pub stdin: bool,
}

impl Operation for PutTool {
    type Reply = Tool;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let Self { name, command, env, stdin, .. } = self;
        let (timeout, unknown_exits) = (
            self.timeout.unwrap_or(Span::secs(3600)),
            self.unknown_exits.into_iter().map(Into::into).collect(),
        );
        stepwell.add_tool(NewTool { name, command, env, timeout, unknown_exits, stdin }).await
    }
}

/// Forget a tool.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveTool {
    pub name: Name,
}

impl Operation for RemoveTool {
    type Reply = Tool;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.remove_tool(self.name).await
    }
}

/// List the registered metrics.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListMetrics {}

impl Operation for ListMetrics {
    type Reply = Vec<Metric>;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.metrics().await
    }
}

/// Give a metric its direction, and its threshold.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PutMetric {
    pub name: String,
    pub higher_is_better: bool,
    pub threshold: Option<f64>,
    pub group: Option<String>,
}

impl Operation for PutMetric {
    type Reply = Metric;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let Self { name, higher_is_better, threshold, group } = self;
        let metric = Metric { name, higher_is_better, threshold, group };
        stepwell.define_metric(metric.clone()).await.map(|()| metric)
    }
}

/// Forget what was said of a metric.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveMetric {
    pub name: String,
}

impl Operation for RemoveMetric {
    type Reply = Done;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.remove_metric(self.name).await.map(|()| Done {})
    }
}
