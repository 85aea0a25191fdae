//! A plan as it is written, and as it is run.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::expr::Scope;
use super::grants::Grants;
use super::inputs::InputSpec;
use super::is_default;
use super::limits::LimitsSpec;
use super::names::{Digest, ModuleRef, Name, Pin};
use super::secrets::placeholder;
use super::template::{Template, as_text};
use super::units::Span;
use crate::error::{Code, Error, Result};

pub const MAX_STEPS: usize = 250_000;
pub const MAX_KEY_BYTES: usize = 1024;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlanSpec<S> {
    pub name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub inputs: IndexMap<Name, InputSpec>,
    pub steps: S,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepSpec {
    pub id: Name,
    pub module: ModuleRef,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Source for the `python` or `javascript` module to run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub script: Option<String>,
    /// Left out, the step follows the one above.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Option<Vec<Name>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub input: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdout: Stdout,
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_conflict: OnConflict,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Retry,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: LimitsSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: Grants,
    /// Paths, as the step names them, that must exist when it ends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: Vec<String>,
}

/// How a plain command's output is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stdout {
    #[default]
    Text,
    Json,
}

/// What a step does when its key is bound to another input or destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnConflict {
    #[default]
    Refuse,
    Reuse,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { attempts = 3, backoff = \"1s\" }")]
pub struct Retry {
    /// In all, the first one included.
    pub attempts: u32,
    pub backoff: Span,
    pub max_backoff: Span,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 3, backoff: Span::secs(1), max_backoff: Span::secs(300) }
    }
}

impl Retry {
    /// The pause after `failures` failures: doubled each time, and stretched by up to a half for a `jitter` of 1.
    pub fn delay_ms(&self, failures: u32, jitter: f64) -> i64 {
        let doubled = self.backoff.millis().saturating_mul(1 << failures.saturating_sub(1).min(30));
        let capped = doubled.min(self.max_backoff.max(self.backoff).millis());
        (capped as f64 * (1.0 + jitter / 2.0)) as i64
    }
}

/// A checked plan, with every module pinned.
#[derive(Debug)]
pub struct Plan {
    pub name: String,
    pub description: Option<String>,
    pub inputs: IndexMap<Name, InputSpec>,
    pub steps: Vec<Step>,
    pub positions: HashMap<Name, usize>,
    pub pins: BTreeMap<ModuleRef, Arc<Pin>>,
}

#[derive(Debug)]
pub struct Step {
    pub spec: StepSpec,
    pub module: Arc<Pin>,
    /// Of its script.
    pub script: Option<Digest>,
    pub needs: Vec<usize>,
    pub dependents: Vec<usize>,
    /// The steps whose outputs its expressions read.
    pub reads: Vec<usize>,
    /// Whether any step reads its output.
    pub is_read: bool,
    pub templates: Templates,
}

#[derive(Debug, Default)]
pub struct Templates {
    pub input: Option<Template>,
    pub key: Option<Template>,
    pub args: Vec<Template>,
    pub env: Vec<Template>,
}

/// A step's data, with its expressions evaluated.
#[derive(Debug)]
pub struct StepData {
    pub input: Option<Value>,
    pub key: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

impl Plan {
    /// The form that the ledger stores, and that says whether two plans are the same.
    pub fn text(&self) -> String {
        let spec = PlanSpec {
            name: Some(self.name.clone()),
            description: self.description.clone(),
            inputs: self.inputs.clone(),
            steps: self.steps.iter().map(|step| &step.spec).collect::<Vec<_>>(),
        };
        serde_json::to_string(&spec).expect("a checked plan has only UTF-8 paths and string keys")
    }

    /// A step that waits for this one alone, and so can be claimed with its completion.
    pub fn follower(&self, index: usize) -> Option<usize> {
        self.steps[index].dependents.iter().copied().find(|next| self.steps[*next].needs.len() == 1)
    }
}

impl Step {
    pub fn evaluate(&self, scope: &dyn Scope) -> Result<StepData> {
        let fail = |field: &str, cause: String| Error::new(Code::Expression, cause).at(field);
        let value =
            |field: &str, template: &Template| template.evaluate(scope).map_err(|cause| fail(field, cause));
        let text = |field: &str, template: &Template| match as_text(value(field, template)?) {
            text if text.contains('\0') => {
                Err(fail(field, "a program would read it only up to its NUL character".into()))
            }
            text => Ok(text),
        };
        let key = |template: &Template| match value("key", template)? {
            Value::Number(number) => Ok(number.to_string()),
            Value::String(key) if (1..=MAX_KEY_BYTES).contains(&key.len()) => Ok(key),
            other => Err(fail(
                "key",
                format!("{:.80} is not a string of 1 to {MAX_KEY_BYTES} bytes", other.to_string()),
            )),
        };
        let Templates { input, args, env, .. } = &self.templates;
        Ok(StepData {
            input: input.as_ref().map(|input| value("input", input)).transpose()?,
            key: self.templates.key.as_ref().map(key).transpose()?,
            args: args.iter().map(|arg| text("args", arg)).collect::<Result<_>>()?,
            env: (self.spec.env.keys().zip(env))
                .map(|(name, template)| Ok((name.clone(), text("env", template)?)))
                .chain(
                    self.spec
                        .grants
                        .secrets()
                        .map(|secret| Ok((secret.variable().to_string(), placeholder(&secret.name)))),
                )
                .collect::<Result<_>>()?,
        })
    }

    /// What the step's key is bound to: its input, the input files that this names, and its destinations.
    pub fn binding(&self, data: &StepData, files: &BTreeMap<String, Digest>) -> Digest {
        let mut bound = serde_json::json!([data.input, data.args, data.env, self.spec.grants.destinations()]);
        bound.sort_all_objects();
        let bound = bound.to_string();
        let contents = files.iter().filter(|(path, _)| bound.contains(*path)).map(|(_, digest)| digest.hex());
        Digest::of([bound.clone()].into_iter().chain(contents).collect::<String>())
    }
}
