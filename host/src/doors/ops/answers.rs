//! The operations that answer, steer or remove a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepwell::{ApproveOptions, Name, Resolution, Result, RunView, Span, Stepwell};

use super::{Operation, bytes_of};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Chosen {
    pub id: String,
}

/// Give the id of the approval that an answer would reach now.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChooseApproval {
    pub run: String,
    /// From `waiting_on`. It is needed unless the run waits for just one thing, unchanged.
    pub id: Option<String>,
}

impl Operation for ChooseApproval {
    type Reply = Chosen;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        Ok(Chosen { id: stepwell.approval_id(&stepwell.find(&self.run).await?, self.id).await? })
    }
}

/// Approve what a run waits for: its grants, a step or one effect.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    pub run: String,
    /// From `waiting_on`. It is needed unless the run waits for just one thing, unchanged.
    pub id: Option<String>,
    /// Ask again for whatever has not been used by then.
    pub valid_for: Option<Span>,
    /// Also write the narrowest policy entry, for this code only.
    #[serde(default)]
    pub remember: bool,
}

impl Operation for Approve {
    type Reply = RunView;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        stepwell
            .approve(&run, ApproveOptions { id: self.id, valid_for: self.valid_for, remember: self.remember })
            .await?;
        stepwell.show(&run).await
    }
}

/// Refuse what a run waits for. That cancels the run, or fails a step.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reject {
    pub run: String,
    /// From `waiting_on`. It is needed unless the run waits for just one thing, unchanged.
    pub id: Option<String>,
}

impl Operation for Reject {
    type Reply = RunView;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        stepwell.reject(&run, self.id).await?;
        stepwell.show(&run).await
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// It happened: never send it again.
    Applied,
    /// It did not happen: send it once more.
    NotApplied,
    /// The step has diverged: let it make new effects beside those that it made before.
    Continue,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Resolved {
    #[serde(flatten)]
    pub run: RunView,
    /// The process that was sending the effect, if that is frozen and may yet wake.
    pub live_sender: Option<u32>,
    /// The effects of a diverged step, which stay as they are.
    pub standing: Vec<String>,
}

/// Say whether an effect that is in doubt happened, or let a diverged step go on.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resolve {
    pub run: String,
    pub step: String,
    pub outcome: Outcome,
    /// From `waiting_on`. It is needed unless the run waits for just one thing, unchanged.
    pub id: Option<String>,
    /// The status of the answer that the step gets.
    pub status: Option<u16>,
    /// The body of that answer.
    pub response: Option<String>,
    pub response_base64: Option<String>,
}

impl Operation for Resolve {
    type Reply = Resolved;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        let resolution = match self.outcome {
            Outcome::Applied => Some(Resolution::Applied {
                status: self.status,
                body: bytes_of("response", self.response, self.response_base64)?,
            }),
            Outcome::NotApplied => Some(Resolution::NotApplied),
            Outcome::Continue => None,
        };
        let (live_sender, standing) = match resolution {
            Some(resolution) => {
                (stepwell.resolve(&run, self.step, self.id, resolution).await?.live_sender, Vec::new())
            }
            None => (None, stepwell.accept_divergence(&run, self.step, self.id).await?),
        };
        Ok(Resolved { run: stepwell.show(&run).await?, live_sender, standing })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Signalled {
    #[serde(flatten)]
    pub run: RunView,
    /// False if a signal with this key came before.
    pub counts: bool,
}

/// Give a `wait_for` its data, now or when it is reached.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    pub run: String,
    pub name: Name,
    #[serde(default)]
    pub data: Value,
    /// A signal that repeats a key counts once. It can also come as `Idempotency-Key`.
    pub key: Option<String>,
}

impl Operation for Signal {
    type Reply = Signalled;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        let counts = stepwell.signal(&run, self.name, &self.data, self.key).await?;
        Ok(Signalled { run: stepwell.show(&run).await?, counts })
    }
}

/// Count a step as done without running it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    pub run: String,
    pub step: String,
    /// What later steps read as its output.
    pub output: Option<Value>,
}

impl Operation for Skip {
    type Reply = RunView;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        stepwell.skip(&run, self.step, self.output).await?;
        stepwell.show(&run).await
    }
}

/// Stop a run, and undo its finished steps.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    pub run: String,
    /// Only stop.
    #[serde(default)]
    pub no_undo: bool,
}

impl Operation for Cancel {
    type Reply = RunView;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        stepwell.cancel(&run, !self.no_undo).await?;
        stepwell.show(&run).await
    }
}

/// Let a run start no further attempt until it is resumed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pause {
    pub run: String,
}

impl Operation for Pause {
    type Reply = RunView;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        stepwell.set_paused(&run, true).await?;
        stepwell.show(&run).await
    }
}

/// Let a run go on that was paused, or parked by a restore.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    pub run: String,
}

impl Operation for Resume {
    type Reply = RunView;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        stepwell.set_paused(&run, false).await?;
        stepwell.show(&run).await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Deleted {
    pub id: String,
    pub deleted: bool,
}

/// Free the data of a run that has ended. Its keys still guard against duplicates.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteRun {
    pub run: String,
}

impl Operation for DeleteRun {
    type Reply = Deleted;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        stepwell.delete(&run).await.map(|()| Deleted { id: run.id, deleted: true })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Pruned {
    pub pruned: usize,
}

/// Delete every run that ended long ago.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prune {
    pub older_than: Span,
}

impl Operation for Prune {
    type Reply = Pruned;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        Ok(Pruned { pruned: stepwell.prune(self.older_than).await? })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Resumed {
    pub resumed: usize,
}

/// Let go of every run that a restore has parked, in every namespace that the caller may name.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeRestored {}

impl Operation for ResumeRestored {
    type Reply = Resumed;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        Ok(Resumed { resumed: stepwell.release_restored().await? })
    }
}
