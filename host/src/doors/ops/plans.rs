//! The operations that take a plan.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use stepwell::{
    Code, Difference, Edit, Error, Format, Given, Name, PlanSource, Rerun, Result, Rule, RunView, Schedule,
    Span, Stepwell, Submission, Submitted, Validation,
};

use super::{Done, Operation, patience, show_at_rest};

/// The file that a plan's text was read from.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanFile {
    /// What errors call it. It also names a plan that has no `name`.
    path: String,
    format: Format,
    /// Where the plan's relative paths start.
    folder: Option<PathBuf>,
}

/// A plan's file, as the fields `plan` and `file`.
pub fn read_plan(path: &Path) -> Result<(Value, Option<PlanFile>)> {
    let (text, format) = PlanSource::read_text(path)?;
    let folder = std::path::absolute(path)
        .map_err(Error::internal)?
        .parent()
        .map(|folder| folder.canonicalize().unwrap_or(folder.into()));
    Ok((text.into(), Some(PlanFile { path: path.display().to_string(), format, folder })))
}

fn source(plan: Value, file: Option<PlanFile>) -> Result<PlanSource> {
    match (plan, file) {
        (Value::String(text), Some(file)) => {
            PlanSource::of_file(text, file.format, file.path.as_ref(), file.folder)
        }
        // No TOML starts so.
        (Value::String(text), None) if text.trim_start_matches('\u{feff}').trim_start().starts_with('{') => {
            PlanSource::text(text, Format::Json)
        }
        (Value::String(text), None) => PlanSource::text(text, Format::Toml),
        (plan, None) => Ok(PlanSource::value(plan)),
        (_, Some(_)) => Err(Error::new(Code::Usage, "with `file`, `plan` is the file's text")),
    }
}

fn any_plan(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "anyOf": [{ "type": "object" }, { "type": "string" }],
        "examples": [{ "name": "nap", "steps": [{ "id": "rest", "sleep": "1ms" }] }],
    })
}

fn given(inputs: Map<String, Value>, typed: Vec<(String, String)>) -> Vec<(String, Given)> {
    let typed = typed.into_iter().map(|(name, text)| (name, Given::Text(text)));
    inputs.into_iter().map(|(name, value)| (name, Given::Value(value))).chain(typed).collect()
}

/// Find every mistake in a plan, and the grants that would wait for approval.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Validate {
    /// The plan as JSON, or the text of a TOML or JSON file.
    #[schemars(schema_with = "any_plan")]
    pub plan: Value,
    pub file: Option<PlanFile>,
}

impl Operation for Validate {
    type Reply = Validation;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.validate(source(self.plan, self.file)?).await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Started {
    #[serde(flatten)]
    pub run: RunView,
    pub submitted: Submitted,
}

/// Submit a plan. An input of type `file` takes the id of an upload.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submit {
    /// The plan as JSON, or the text of a TOML or JSON file.
    #[schemars(schema_with = "any_plan")]
    pub plan: Value,
    pub file: Option<PlanFile>,
    #[serde(default)]
    pub inputs: Map<String, Value>,
    /// Inputs as typed on a command line, which their types say how to read.
    #[serde(default)]
    pub typed_inputs: Vec<(String, String)>,
    /// Names the run for good: the same key never starts another. It can also come as `Idempotency-Key`.
    pub key: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    /// Run the steps, but send no effect and publish no file.
    #[serde(default)]
    pub dry_run: bool,
    /// For a caller that will say when it has `reported` a success.
    pub rerun: Option<Rerun>,
    /// Answer once the run has ended or needs a person.
    #[serde(default)]
    pub wait: bool,
    /// The longest to wait. Left out, it is five minutes.
    pub timeout: Option<Span>,
}

impl Operation for Submit {
    type Reply = Started;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let submission = Submission {
            inputs: given(self.inputs, self.typed_inputs),
            key: self.key,
            tags: self.tags,
            dry_run: self.dry_run,
        };
        let patience = self.wait.then(|| patience(self.timeout));
        let (run, submitted) =
            stepwell.enqueue(source(self.plan, self.file)?, submission, self.rerun, patience).await?;
        Ok(Started { run, submitted })
    }

    fn created(reply: &Started) -> Option<String> {
        (reply.submitted == Submitted::Started).then(|| format!("/v1/runs/{}", reply.run.run.id))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Retried {
    #[serde(flatten)]
    pub run: RunView,
    pub differences: Vec<Difference>,
}

/// Go on with a run that stopped, keeping what is done. Only an operator maps or abandons a step.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    pub run: String,
    /// An edited plan to go on with.
    pub plan: Option<Value>,
    pub file: Option<PlanFile>,
    /// The old and the new id of each step that was renamed.
    #[serde(default)]
    pub map: Vec<(Name, Name)>,
    /// Steps and items whose results and effects are to be forgotten.
    #[serde(default)]
    pub abandon: Vec<String>,
    /// Answer once the run has ended or needs a person.
    #[serde(default)]
    pub wait: bool,
    /// The longest to wait. Left out, it is five minutes.
    pub timeout: Option<Span>,
}

impl Operation for Retry {
    type Reply = Retried;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        let differences = match self.plan {
            Some(plan) => {
                stepwell
                    .retry_edited(&run, source(plan, self.file)?, Edit::new(self.map, self.abandon))
                    .await?
            }
            None if self.map.is_empty() && self.abandon.is_empty() => {
                stepwell.retry(&run).await.map(|()| Vec::new())?
            }
            None => return Err(Error::new(Code::Usage, "`map` and `abandon` need an edited `plan`")),
        };
        Ok(Retried { run: show_at_rest(stepwell, &run, self.wait, self.timeout).await?, differences })
    }
}

/// Add a schedule, or replace the one that has this name.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PutSchedule {
    pub name: Name,
    pub rule: Rule,
    /// The plan as JSON, or the text of a TOML or JSON file.
    #[schemars(schema_with = "any_plan")]
    pub plan: Value,
    pub file: Option<PlanFile>,
    #[serde(default)]
    pub inputs: Map<String, Value>,
    /// Inputs as typed on a command line, which their types say how to read.
    #[serde(default)]
    pub typed_inputs: Vec<(String, String)>,
}

impl Operation for PutSchedule {
    type Reply = Schedule;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell
            .add_schedule(
                self.name,
                self.rule,
                source(self.plan, self.file)?,
                given(self.inputs, self.typed_inputs),
            )
            .await
    }
}

/// List the schedules.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSchedules {}

impl Operation for ListSchedules {
    type Reply = Vec<Schedule>;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.schedules().await
    }
}

/// Remove a schedule. Its runs stay.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSchedule {
    pub name: Name,
}

impl Operation for RemoveSchedule {
    type Reply = Done;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.remove_schedule(self.name).await.map(|()| Done {})
    }
}
