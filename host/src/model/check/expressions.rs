//! A step's expressions, and whether what they read exists.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::field;
use crate::model::expr::{Expression, Read};
use crate::model::inputs::InputSpec;
use crate::model::names::{Name, did_you_mean};
use crate::model::plan::Templates;
use crate::model::problem::{Place, Problem, kind_of};
use crate::model::spec::StepSpec;
use crate::model::template::Template;

pub(super) struct Known<'a> {
    /// Absent when the declarations had a mistake.
    pub inputs: Option<&'a IndexMap<Name, InputSpec>>,
    pub positions: &'a HashMap<Name, usize>,
}

/// Parses the expressions of one step.
struct Parser<'a> {
    known: &'a Known<'a>,
    reads: Vec<usize>,
    /// Whether the last template read `item` or `index`.
    read_item: bool,
    found: &'a mut Vec<Problem>,
}

impl Known<'_> {
    pub fn position(&self, id: &str) -> Result<usize, Problem> {
        self.positions.get(id).copied().ok_or_else(|| {
            let close = did_you_mean(id, self.positions.keys().map(|id| &**id));
            Problem::new(Place::default(), format!("there is no step `{id}`"))
                .hint(close.unwrap_or_else(|| "name the `id` of a step of this plan".into()))
        })
    }

    /// Also returns the steps that they read.
    pub fn templates(
        &self,
        spec: &StepSpec,
        locals: &[&str],
        found: &mut Vec<Problem>,
    ) -> (Templates, Vec<usize>) {
        let mut parser = Parser { known: self, reads: Vec::new(), read_item: false, found };
        let after = || [locals, &["output"]].concat();
        let before: Vec<&str> =
            locals.iter().copied().filter(|local| matches!(*local, "item" | "index")).collect();
        let condition = spec
            .r#if
            .as_ref()
            .and_then(|value| parser.whole(value, Value::is_boolean, &before, &|| field("if")));
        let templates = Templates {
            condition,
            condition_is_per_item: parser.read_item,
            items: spec
                .for_each
                .as_ref()
                .and_then(|value| parser.whole(value, Value::is_array, &[], &|| field("for_each"))),
            input: spec.input.as_ref().and_then(|value| parser.data(value, locals, &|| field("input"))),
            key: spec.key.as_deref().and_then(|key| parser.data(&key.into(), locals, &|| field("key"))),
            args: spec
                .args
                .iter()
                .enumerate()
                .filter_map(|(at, value)| parser.data(value, locals, &|| field("args").index(at)))
                .collect(),
            env: spec
                .env
                .iter()
                .filter_map(|(name, value)| parser.data(value, locals, &|| field("env").field(name)))
                .collect(),
            until: spec.repeat.as_ref().and_then(|repeat| {
                parser.whole(&repeat.until, Value::is_boolean, &after(), &|| field("repeat").field("until"))
            }),
            metrics: (spec.metrics.iter())
                .filter_map(|(name, value)| {
                    parser.whole(value, Value::is_number, &after(), &|| field("metrics").field(name))
                })
                .collect(),
        };
        parser.reads.sort_unstable();
        parser.reads.dedup();
        (templates, parser.reads)
    }
}

impl Parser<'_> {
    fn data(&mut self, value: &Value, locals: &[&str], place: &dyn Fn() -> Place) -> Option<Template> {
        self.read_item = false;
        let parsed = Template::parse(value, &mut |expression| self.note(expression, locals));
        parsed.map_err(|problem| self.found.push(problem.within(place()))).ok()
    }

    /// A field whose value is never text, so that text in it can only be an expression, with or without `${{ }}`.
    fn whole(
        &mut self,
        value: &Value,
        fits: fn(&Value) -> bool,
        locals: &[&str],
        place: &dyn Fn() -> Place,
    ) -> Option<Template> {
        let template = match value.as_str().map(str::trim) {
            Some(text) if text.starts_with("${{") => self.data(&text.into(), locals, place)?,
            Some(text) if !text.contains("${{") => {
                self.data(&format!("${{{{ {text} }}}}").into(), locals, place)?
            }
            _ => self.data(value, locals, place)?,
        };
        if fits(value) || matches!(template, Template::Whole(_)) {
            return Some(template);
        }
        let problem =
            Problem::new(place(), format!("this is always {}, which this field cannot be", kind_of(value)));
        self.found.push(problem.hint("put the whole of it inside one `${{ … }}`".to_owned()));
        None
    }

    fn note(&mut self, expression: &Expression, locals: &[&str]) -> Result<(), Problem> {
        let unknown = |message: String, hint: String| Err(Problem::new(Place::default(), message).hint(hint));
        for read in &expression.reads {
            match (read, self.known.inputs) {
                (Read::Step(step), _) => self.reads.push(self.known.position(step)?),
                (Read::Input(name), Some(inputs)) if !inputs.contains_key(name.as_str()) => {
                    let close = did_you_mean(name, inputs.keys().map(|name| &**name));
                    return unknown(
                        format!("there is no input `{name}`"),
                        close.unwrap_or_else(|| "declare it under [inputs]".into()),
                    );
                }
                (Read::Local(name), _) if !locals.contains(&name.as_str()) => {
                    let names = [&["inputs", "steps"], locals].concat().join("`, `");
                    return unknown(
                        format!("in `{}`: `{name}` is unknown", expression.source),
                        format!("here an expression can read `{names}`"),
                    );
                }
                (Read::Local(name), _) => self.read_item |= matches!(name.as_str(), "item" | "index"),
                _ => {}
            }
        }
        Ok(())
    }
}
