//! The tools that every server has.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use stepwell::{Code, Error, EventKind, Result, RunView, Span, Status};

use super::Agent;
use crate::doors::ops::{ListEvents, ListModules, ListRuns, Retry, ShowRun, Signal, Submit, Validate};

/// Most clients give up on a call after a minute.
const WAIT_SECONDS: u32 = 50;
/// A result holds no more steps, and no more of a log or an output, so that it fits a model's context.
const MAX_STEPS: usize = 50;
const MAX_LOG: usize = 32 << 10;
const MAX_VALUE: usize = 64 << 10;

/// List the registered modules, with the input that each takes and the grants that it asks for.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Modules {}

/// Give the JSON Schema of a plan.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PlanSchema {}

/// Find every mistake in a plan, and the grants that a person would have to approve. Nothing runs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ValidatePlan {
    #[schemars(schema_with = "plan")]
    plan: Value,
}

/// Run a plan, and wait for it. Each call without a `key` starts a new run, and so makes its effects again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunPlan {
    #[schemars(schema_with = "plan")]
    plan: Value,
    #[serde(default)]
    inputs: Map<String, Value>,
    /// Names the run for good, such as `refund-1042`. The same key gives the same run.
    key: Option<String>,
    /// Run the steps, but send no effect and publish no file.
    #[serde(default)]
    dry_run: bool,
    /// How long to wait for its end. Left out, it is 50.
    wait_seconds: Option<u32>,
}

/// Say where a run stands, with its outputs and errors.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Show {
    run: String,
    /// How long to wait for its end. Left out, it is 0.
    wait_seconds: Option<u32>,
}

/// Go on with a run that failed, without repeating what is done.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Again {
    run: String,
}

/// Read what a run's steps wrote to their logs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Logs {
    run: String,
    /// The `next` of the last call.
    #[serde(default)]
    after: i64,
}

fn plan(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "type": "object",
        "description": r#"Such as {"name": "n", "steps": [{"id": "a", "module": "http", "input": {"url": "https://example.com/"}, "grants": {"http": [{"url": "https://example.com/"}]}}]}. A step follows the one above, and reads it as "${{ steps.a.output }}"."#,
    })
}

fn tool<T: JsonSchema>(name: &'static str, read_only: bool) -> Tool {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema: JsonObject =
        std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object());
    let [description, _] = ["description", "title"].map(|field| schema.remove(field).unwrap_or_default());
    schema.entry("properties").or_insert(json!({}));
    Tool::new(name, description.as_str().unwrap_or_default().to_owned(), schema)
        .annotate(ToolAnnotations::new().read_only(read_only))
}

pub fn fixed() -> Vec<Tool> {
    vec![
        tool::<Modules>("list_modules", true),
        tool::<PlanSchema>("plan_schema", true),
        tool::<ValidatePlan>("validate_plan", true),
        tool::<RunPlan>("run_plan", false),
        tool::<Show>("show_run", true),
        tool::<ListRuns>("list_runs", true),
        tool::<Logs>("run_logs", true),
        tool::<Signal>("signal_run", false),
        tool::<Again>("retry_run", false),
    ]
}

fn decode<T: DeserializeOwned>(arguments: JsonObject) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|cause| {
        Error::new(Code::Usage, cause.to_string())
            .hint("mend the arguments to fit the tool's schema, and call it again")
    })
}

impl Agent {
    pub(super) async fn call(&self, name: &str, arguments: JsonObject) -> Result<Value> {
        match name {
            "list_modules" => {
                let modules = self.door.call(decode::<Modules>(arguments).map(|_| ListModules {})?).await?;
                let usable = modules.iter().filter(|module| !module.revoked && !module.names.is_empty());
                Ok(
                    json!({ "modules": Value::from_iter(usable.map(|one| json!({ "names": one.names, "digest": one.digest, "manifest": one.manifest }))) }),
                )
            }
            "plan_schema" => decode::<PlanSchema>(arguments).map(|_| stepwell::plan_schema()),
            "validate_plan" => Ok(json!(
                self.door
                    .call(Validate { plan: decode::<ValidatePlan>(arguments)?.plan, file: None })
                    .await?
            )),
            "run_plan" => {
                let RunPlan { plan, inputs, key, dry_run, wait_seconds } = decode(arguments)?;
                self.run(Submit { plan, inputs, key, dry_run, ..Submit::default() }, wait_seconds).await
            }
            "show_run" => {
                let Show { run, wait_seconds } = decode(arguments)?;
                self.show(run, wait_seconds.or(Some(0))).await
            }
            "list_runs" => Ok(json!(self.door.call(decode::<ListRuns>(arguments)?).await?)),
            "run_logs" => self.logs(decode(arguments)?).await,
            "signal_run" => {
                self.show(self.door.call(decode::<Signal>(arguments)?).await?.run.run.id, Some(1)).await
            }
            "retry_run" => {
                let retry = Retry { run: decode::<Again>(arguments)?.run, ..Retry::default() };
                self.show(self.door.call(retry).await?.run.run.id, None).await
            }
            _ => self.call_module(name, arguments).await,
        }
    }

    pub(super) async fn run(&self, submit: Submit, wait_seconds: Option<u32>) -> Result<Value> {
        let id = self.door.call(submit).await?.run.run.id;
        self.show(id.clone(), wait_seconds).await.map_err(|error| {
            error.hint(format!("run {id} has started; see show_run, and do not start it again"))
        })
    }

    async fn show(&self, run: String, wait_seconds: Option<u32>) -> Result<Value> {
        if let Some(working) = &self.working {
            working.take_up(&run).await?;
        }
        let timeout = Some(Span::secs(wait_seconds.unwrap_or(WAIT_SECONDS).min(3600).into()));
        let shown =
            self.abandoned.run_until_cancelled(self.door.call(ShowRun { run, wait: true, timeout })).await;
        shown.ok_or_else(|| Error::new(Code::Interrupted, "the client has gone"))?.map(report)
    }

    async fn logs(&self, Logs { run, mut after }: Logs) -> Result<Value> {
        let (mut lines, mut size) = (Vec::new(), 0);
        while let events @ [_, ..] =
            &*self.door.call(ListEvents { run: run.clone(), after, step: None }).await?.events
        {
            for event in events {
                if size > MAX_LOG {
                    return Ok(json!({ "log": lines, "next": after }));
                }
                if let EventKind::Log(text) = &event.kind {
                    let cut = text.ceil_char_boundary(text.len().saturating_sub(MAX_LOG));
                    lines.push(json!({ "step": event.step, "text": text[cut..], "bytes_left_out": cut }));
                    size += text.len() + 64;
                }
                after = event.id;
            }
        }
        Ok(json!({ "log": lines, "next": null }))
    }
}

fn cut(value: &Value) -> Value {
    let text = value.to_string();
    if text.len() <= MAX_VALUE {
        return value.clone();
    }
    json!({ "too_large": format!("this has {} bytes; let a step pick what you need", text.len()), "begins": text[..text.floor_char_boundary(MAX_VALUE / 8)] })
}

/// A run as a model needs it, with what to do next.
fn report(view: RunView) -> Value {
    let (id, last) = (&view.run.id, view.steps.len().saturating_sub(1));
    let notable = view
        .steps
        .iter()
        .enumerate()
        .filter(|(at, step)| last < MAX_STEPS || *at == last || step.error.is_some());
    let steps = notable.take(MAX_STEPS).map(|(_, step)| {
        let mut shown = json!({ "id": step.id, "status": step.status, "attempts": step.attempts, "output": cut(&step.output), "error": step.error });
        let more = [("denials", json!(step.denials)), ("would_send", json!(step.would_send))];
        more.into_iter().filter(|(_, list)| *list != json!([])).for_each(|(name, list)| shown[name] = list);
        shown
    });
    let next = match view.run.status {
        Status::Succeeded => None,
        _ if view.needs_person() => Some(format!("Only a person can answer this. Ask one to look at run {id}, then call show_run. Do not start it again.")),
        status if status.is_active() => Some("It has not ended. Call show_run with wait_seconds, or signal_run if it waits for a signal. Do not start it again.".into()),
        _ => Some("See run_logs. retry_run goes on without repeating an effect; a new run would make them all again.".into()),
    };
    let (steps, waiting_on) = (
        Value::from_iter(steps),
        Value::from_iter(view.waiting_on.iter().take(MAX_STEPS).map(|wait| cut(&json!(wait)))),
    );
    json!({ "id": id, "status": view.run.status, "output": cut(&view.output), "error": view.error, "waiting_on": waiting_on, "steps": steps, "steps_in_all": view.steps.len(), "next": next })
}

/// A hint that names a command is of no use to a caller that has only tools.
pub fn for_model(error: Error) -> Error {
    let names_command =
        error.hint.as_ref().is_none_or(|hint| hint.contains("`stepwell ") || hint.contains("`--"));
    let hint = match error.code {
        Code::InputInvalid if error.hint.as_ref().is_some_and(|hint| hint.contains("/v1/")) => {
            Some("no tool uploads a file; make this input a string, and pass the text")
        }
        _ if !names_command => None,
        Code::ModuleUnknown | Code::ModuleRevoked => {
            Some("call list_modules for those that can run; only an operator adds one")
        }
        Code::PlanInvalid => {
            Some("mend this place in the plan; plan_schema and list_modules give the fields")
        }
        Code::InputInvalid => Some("give each of the plan's inputs, and no other, in `inputs`"),
        Code::NotFound | Code::Ambiguous => Some("call list_runs for the ids"),
        Code::WrongState => Some("call show_run to see where the run stands"),
        Code::KeyConflict => Some("use a new key for new work"),
        Code::SecretMissing | Code::ToolUnknown | Code::TokenRefused => {
            Some("only an operator can change that; tell a person")
        }
        _ => None,
    };
    Error {
        hint: hint.map(Into::into).or(error.hint),
        more: error.more.into_iter().map(for_model).collect(),
        ..error
    }
}
