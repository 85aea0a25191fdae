//! A plan as it is run.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::expr::Scope;
use super::names::{Digest, ModuleRef, Name, Pin};
use super::problem::kind_of;
use super::scope::UrlScope;
use super::secrets::placeholder;
use super::spec::{PlanHead, StepSpec};
use super::template::{Template, as_text};
use crate::error::{Code, Error, Result};

pub const MAX_STEPS: usize = 250_000;
pub const MAX_ITEMS: usize = 1_000_000;
pub const MAX_KEY_BYTES: usize = 1024;

/// A checked plan, with every module pinned.
#[derive(Debug)]
pub struct Plan {
    pub name: String,
    pub head: PlanHead,
    /// If the plan has an `output`, the last of these evaluates it.
    pub steps: Vec<Step>,
    pub positions: HashMap<Name, usize>,
    pub pins: BTreeMap<ModuleRef, Arc<Pin>>,
    /// Every secret that any step uses, with where it goes. A server may echo to one step what another gave it.
    pub secrets: Vec<(Name, UrlScope)>,
}

#[derive(Debug)]
pub struct Step {
    pub spec: StepSpec,
    pub module: Option<Arc<Pin>>,
    /// Of its script.
    pub script: Option<Digest>,
    pub needs: Vec<usize>,
    pub dependents: Vec<usize>,
    /// The steps that its expressions read.
    pub reads: Vec<usize>,
    /// Whether any step reads it.
    pub is_read: bool,
    pub templates: Templates,
    pub undo: Option<Box<Step>>,
}

#[derive(Debug, Default)]
pub struct Templates {
    pub condition: Option<Template>,
    /// The condition reads `item` or `index`, so it holds or not for each item.
    pub condition_is_per_item: bool,
    pub items: Option<Template>,
    pub input: Option<Template>,
    pub key: Option<Template>,
    pub args: Vec<Template>,
    pub env: Vec<Template>,
    pub until: Option<Template>,
    pub metrics: Vec<Template>,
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
    /// The steps that the plan's author wrote.
    pub fn written(&self) -> &[Step] {
        &self.steps[..self.steps.len() - usize::from(self.head.output.is_some())]
    }

    /// Every step that has a module, and whether it is an `undo`.
    pub fn with_code(&self) -> impl Iterator<Item = (&Step, bool)> {
        let all = self.steps.iter().flat_map(|step| {
            [(step, false)].into_iter().chain(step.undo.as_deref().map(|undo| (undo, true)))
        });
        all.filter(|(step, _)| step.module.is_some())
    }

    pub fn has_undo(&self) -> bool {
        self.steps.iter().any(|step| step.undo.is_some())
    }

    /// The form that the ledger stores, and that says whether two plans are the same.
    pub fn text(&self) -> String {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            head: &'a PlanHead,
            steps: Vec<&'a StepSpec>,
        }
        let whole = Whole { head: &self.head, steps: self.written().iter().map(|step| &step.spec).collect() };
        serde_json::to_string(&whole).expect("a checked plan has only UTF-8 paths and string keys")
    }

    /// A step that waits for this one alone, and so can be claimed with its completion.
    pub fn follower(&self, index: usize) -> Option<usize> {
        self.steps[index].dependents.iter().copied().find(|next| self.steps[*next].needs.len() == 1)
    }
}

/// What people call a step, one of its items, or the undoing of either.
pub fn label(id: &str, item: Option<u32>, undo: bool) -> String {
    let item = item.map(|item| format!("[{item}]")).unwrap_or_default();
    [id, &item, if undo { ".undo" } else { "" }].concat()
}

fn value(field: &str, template: &Template, scope: &dyn Scope) -> Result<Value> {
    template.evaluate(scope).map_err(|cause| Error::new(Code::Expression, cause).at(field))
}

/// Evaluates a template whose value must be of some kind.
fn typed<T>(
    field: &str,
    template: &Template,
    scope: &dyn Scope,
    wanted: &str,
    take: impl FnOnce(Value) -> Result<T, Value>,
) -> Result<T> {
    take(value(field, template, scope)?).map_err(|other| {
        let cause = format!(
            "{} is {}, {:.200}, and not {wanted}",
            template.describe(),
            kind_of(&other),
            other.to_string()
        );
        Error::new(Code::Expression, cause).at(field)
    })
}

fn holds(field: &str, template: Option<&Template>, scope: &dyn Scope) -> Result<bool> {
    template.map_or(Ok(true), |template| {
        typed(field, template, scope, "true or false", |value| value.as_bool().ok_or(value))
    })
}

impl Step {
    pub fn digest(&self) -> Option<Digest> {
        self.module.as_ref().map(|pin| pin.digest)
    }

    /// Whether the step, or this `item` of it, is to run at all.
    pub fn is_wanted(&self, scope: &dyn Scope, is_item: bool) -> Result<bool> {
        holds(
            "if",
            self.templates.condition.as_ref().filter(|_| self.templates.condition_is_per_item == is_item),
            scope,
        )
    }

    pub fn is_last_round(&self, scope: &dyn Scope) -> Result<bool> {
        holds("repeat.until", self.templates.until.as_ref(), scope)
    }

    pub fn items(&self, scope: &dyn Scope) -> Result<Option<Vec<Value>>> {
        let list = |value| match value {
            Value::Array(items) if items.len() <= MAX_ITEMS => Ok(items),
            other => Err(other),
        };
        let wanted = || format!("a list of at most {MAX_ITEMS} items");
        self.templates
            .items
            .as_ref()
            .map(|items| typed("for_each", items, scope, &wanted(), list))
            .transpose()
    }

    pub fn metrics(&self, scope: &dyn Scope) -> Result<Vec<(String, f64)>> {
        let number = |(name, template): (&String, _)| {
            Ok((
                name.clone(),
                typed(&format!("metrics.{name}"), template, scope, "a number", |value| {
                    value.as_f64().ok_or(value)
                })?,
            ))
        };
        self.spec.metrics.keys().zip(&self.templates.metrics).map(number).collect()
    }

    pub fn evaluate(&self, scope: &dyn Scope) -> Result<StepData> {
        // A program would read an argument only up to a NUL.
        let text = |field, template| {
            typed(field, template, scope, "text without NUL", |value| {
                Some(as_text(value.clone())).filter(|text| !text.contains('\0')).ok_or(value)
            })
        };
        let key = |value| match value {
            Value::Number(number) => Ok(number.to_string()),
            Value::String(key) if (1..=MAX_KEY_BYTES).contains(&key.len()) => Ok(key),
            other => Err(other),
        };
        let Templates { input, args, env, .. } = &self.templates;
        let env =
            self.spec.env.keys().zip(env).map(|(name, template)| Ok((name.clone(), text("env", template)?)));
        let secrets = self
            .spec
            .grants
            .secrets()
            .map(|secret| Ok((secret.variable().to_string(), placeholder(&secret.name))));
        Ok(StepData {
            input: input.as_ref().map(|input| value("input", input, scope)).transpose()?,
            key: self
                .templates
                .key
                .as_ref()
                .map(|template| typed("key", template, scope, "a string of 1 to 1024 bytes", key))
                .transpose()?,
            args: args.iter().map(|arg| text("args", arg)).collect::<Result<_>>()?,
            env: env.chain(secrets).collect::<Result<_>>()?,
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
