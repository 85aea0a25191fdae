//! Turns a parsed document into a plan, or finds every mistake in it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::expr::{Expression, Read};

use super::inputs::{InputSpec, InputType};
use super::limits::LimitsSpec;
use super::manifest::Schema;
use super::names::{Digest, ModuleRef, Name, Pin, did_you_mean};
use super::plan::{MAX_STEPS, Plan, PlanSpec, Step, StepSpec, Templates};
use super::problem::{Place, Problem, Problems};
use super::template::Template;
use super::{check_grants, graph};
use crate::error::{Error, Result};

/// What a module expects of the steps that use it.
pub struct Contract {
    pub input: Option<Schema>,
    pub needs_script: bool,
}

/// What a plan refers to outside itself.
pub trait World {
    fn module(&mut self, reference: &ModuleRef) -> Result<Pin>;
    /// What a module says of itself. Only a plan that is being submitted is held to that.
    fn contract(&mut self, module: &Pin) -> Option<&Contract>;
    /// The absolute, symlink-free form of a granted directory.
    fn directory(&mut self, path: &Path) -> Result<PathBuf>;
    fn secret(&mut self, name: &Name) -> Result<()>;
    fn tool(&mut self, name: &Name) -> Result<()>;
}

pub fn check(
    mut document: Value,
    default_name: Option<&str>,
    world: &mut dyn World,
) -> Result<Plan, Problems> {
    let mut problems = Problems::default();
    let steps = document.get_mut("steps").map(Value::take);
    let head: Option<PlanSpec<IgnoredAny>> = problems.decode(document, Place::default);
    let head_is_whole = problems.0.is_empty();
    let Some(PlanSpec { name, description, mut inputs, .. }) = head else { return Err(problems) };
    let name = name.or(default_name.map(str::to_owned)).unwrap_or_default();
    if name.trim().is_empty() || name.len() > 256 {
        problems.push(Problem::new(Place::default().field("name"), "a plan needs a name of 1 to 256 bytes"));
    }
    check_defaults(&mut inputs, &mut problems);
    let Some(steps) = step_list(steps, &mut problems) else { return Err(problems) };

    let positions = positions(&steps, &mut problems);
    let mut checker = Checker {
        inputs: head_is_whole.then_some(&inputs),
        positions: &positions,
        pins: BTreeMap::new(),
        world,
        problems,
    };
    let steps: Vec<_> =
        steps.into_iter().enumerate().map(|(index, step)| checker.step(index, step)).collect();
    let Checker { pins, mut problems, .. } = checker;
    let Some(mut steps) = steps.into_iter().collect::<Option<Vec<_>>>() else { return Err(problems) };
    link(&mut steps, &mut problems);
    if problems.0.is_empty() {
        Ok(Plan { name, description, inputs, steps, positions, pins })
    } else {
        Err(problems)
    }
}

fn check_defaults(inputs: &mut IndexMap<Name, InputSpec>, problems: &mut Problems) {
    for (name, input) in inputs {
        if input.kind == InputType::File && input.default.is_some() {
            let place = Place::default().field("inputs").field(name).field("default");
            problems.push(Problem::new(
                place,
                "a file input has no default: only the caller may choose a file of the machine",
            ));
        }
        match input.default.take().map(|default| input.kind.accept(default)).transpose() {
            Ok(default) => input.default = default,
            Err(cause) => problems
                .push(Problem::new(Place::default().field("inputs").field(name).field("default"), cause)),
        }
    }
}

fn step_list(steps: Option<Value>, problems: &mut Problems) -> Option<Vec<Value>> {
    let (cause, hint) = match steps {
        Some(Value::Array(steps)) if steps.len() > MAX_STEPS => {
            (format!("{} steps are more than the limit of {MAX_STEPS}", steps.len()), "split the plan")
        }
        Some(Value::Array(steps)) if !steps.is_empty() => return Some(steps),
        _ => {
            ("a plan needs a list of at least one step".into(), "in TOML, each step starts with `[[steps]]`")
        }
    };
    problems.push(Problem::new(Place::default().field("steps"), cause).hint(hint.to_owned()));
    None
}

/// Ids are read ahead of the steps, so that a mistake in one step does not make it unknown to the others.
fn positions(steps: &[Value], problems: &mut Problems) -> HashMap<Name, usize> {
    let mut positions = HashMap::with_capacity(steps.len());
    for (index, step) in steps.iter().enumerate() {
        let Some(Ok(id)) = step["id"].as_str().map(str::parse::<Name>) else { continue };
        if *positions.entry(id.clone()).or_insert(index) != index {
            let problem = Problem::new(
                Place::step(index).field("id"),
                format!("an earlier step has the id `{id}` too"),
            );
            problems.push(problem.hint("give each step an id of its own".to_owned()));
        }
    }
    positions
}

struct Checker<'a> {
    /// Absent when the declarations had a mistake.
    inputs: Option<&'a IndexMap<Name, InputSpec>>,
    positions: &'a HashMap<Name, usize>,
    pins: BTreeMap<ModuleRef, Arc<Pin>>,
    world: &'a mut dyn World,
    problems: Problems,
}

impl Checker<'_> {
    fn step(&mut self, index: usize, step: Value) -> Option<Step> {
        let mut spec: StepSpec = self.problems.decode(step, || Place::step(index))?;
        let mut found = Vec::new();
        let mut reads = Vec::new();
        let module = self.module(&spec.module, &mut found);
        let needs = self.needs(index, &spec, &mut found);
        let templates = self.templates(&spec, &mut reads, &mut found);
        check_grants::check(&mut spec, self.world, &mut found);
        check_settings(&spec, &mut found);
        check_contract(&spec, &module, self.world.contract(&module), &mut found);
        found.into_iter().for_each(|problem| self.problems.push(problem.within(Place::step(index))));
        reads.sort_unstable();
        reads.dedup();
        Some(Step {
            script: spec.script.as_ref().map(Digest::of),
            spec,
            module,
            needs,
            dependents: Vec::new(),
            reads,
            is_read: false,
            templates,
        })
    }

    fn module(&mut self, reference: &ModuleRef, found: &mut Vec<Problem>) -> Arc<Pin> {
        if let Some(pin) = self.pins.get(reference) {
            return pin.clone();
        }
        // A stand-in lets the checks go on; the problem keeps it from ever running.
        let pin = self.world.module(reference).unwrap_or_else(|error| {
            found.push(refusal(field("module"), error));
            Pin { digest: Digest([0; 32]), names: Vec::new() }
        });
        self.pins.entry(reference.clone()).or_insert(Arc::new(pin)).clone()
    }

    fn position(&self, id: &str, place: Place) -> Result<usize, Problem> {
        self.positions.get(id).copied().ok_or_else(|| {
            let close = did_you_mean(id, self.positions.keys().map(|id| &**id));
            Problem::new(place, format!("there is no step `{id}`"))
                .hint(close.unwrap_or_else(|| "name the `id` of a step of this plan".into()))
        })
    }

    fn needs(&self, index: usize, spec: &StepSpec, found: &mut Vec<Problem>) -> Vec<usize> {
        let Some(ids) = &spec.needs else { return index.checked_sub(1).into_iter().collect() };
        let mut needs = Vec::with_capacity(ids.len());
        for (at, id) in ids.iter().enumerate() {
            match self.position(id, field("needs").index(at)) {
                Ok(need) => needs.push(need),
                Err(_) if found.len() >= Problems::MAX => break,
                Err(problem) => found.push(problem),
            }
        }
        needs.sort_unstable();
        needs.dedup();
        needs
    }

    fn templates(&self, spec: &StepSpec, reads: &mut Vec<usize>, found: &mut Vec<Problem>) -> Templates {
        let mut parse = |value: &Value, place: &dyn Fn() -> Place| {
            let parsed = Template::parse(value, &mut |expression| self.reads(expression, reads));
            parsed.map_err(|problem| found.push(problem.within(place()))).ok()
        };
        Templates {
            input: spec.input.as_ref().and_then(|input| parse(input, &|| field("input"))),
            key: spec.key.as_deref().and_then(|key| parse(&key.into(), &|| field("key"))),
            args: spec
                .args
                .iter()
                .enumerate()
                .filter_map(|(at, arg)| parse(arg, &|| field("args").index(at)))
                .collect(),
            env: spec
                .env
                .iter()
                .filter_map(|(name, value)| parse(value, &|| field("env").field(name)))
                .collect(),
        }
    }

    fn reads(&self, expression: &Expression, reads: &mut Vec<usize>) -> Result<(), Problem> {
        for read in &expression.reads {
            match (read, self.inputs) {
                (Read::Output(step), _) => reads.push(self.position(step, Place::default())?),
                (Read::Input(name), Some(inputs)) if !inputs.contains_key(name.as_str()) => {
                    let close = did_you_mean(name, inputs.keys().map(|name| &**name));
                    return Err(Problem::new(Place::default(), format!("there is no input `{name}`"))
                        .hint(close.unwrap_or_else(|| "declare it under [inputs]".into())));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

pub(super) fn field(name: &str) -> Place {
    Place::default().field(name)
}

pub(super) fn refusal(place: Place, error: Error) -> Problem {
    Problem::new(place, error.message).hint(error.hint)
}

fn check_contract(spec: &StepSpec, module: &Pin, contract: Option<&Contract>, found: &mut Vec<Problem>) {
    let Some(contract) = contract else { return };
    // A policy can trust a script's hash only because the operator chose what runs it.
    let is_runtime = module.names.iter().any(|name| matches!(&**name, "python" | "javascript"));
    match &spec.script {
        Some(_) if !(is_runtime && contract.needs_script) => {
            found.push(Problem::new(
                field("script"),
                "only the modules `python` and `javascript` run a script",
            ));
        }
        None if contract.needs_script => found
            .push(Problem::new(field("module"), "this module needs a `script` that defines `main(input)`")),
        _ => {}
    }
    if let Some(schema) = &contract.input {
        let problems = schema.check(spec.input.as_ref().unwrap_or(&Value::Null));
        found.extend(problems.into_iter().take(Problems::MAX).map(|problem| problem.within(field("input"))));
    }
}

fn check_settings(spec: &StepSpec, found: &mut Vec<Problem>) {
    if spec.retry.attempts == 0 {
        let problem = Problem::new(
            field("retry").field("attempts"),
            "this counts the first attempt too, so it cannot be 0",
        );
        found.push(problem.hint("for no retries, write `attempts = 1`".to_owned()));
    }
    if let Some((limit, most)) = spec.limits.above(&LimitsSpec::MOST) {
        found.push(Problem::new(field("limits").field(limit), format!("this can be at most {most}")));
    }
    if spec.key.as_deref() == Some("") {
        found.push(Problem::new(field("key"), "a key cannot be empty"));
    }
    for name in spec.env.keys().filter(|name| name.is_empty() || name.contains(['=', '\0'])) {
        found.push(Problem::new(
            field("env").field(name),
            "a variable's name cannot be empty, or hold `=` or NUL",
        ));
    }
}

/// Fills in who waits for whom, and checks that a step reads only steps that finish before it.
fn link(steps: &mut [Step], problems: &mut Problems) {
    let needs: Vec<_> = steps.iter().map(|step| step.needs.clone()).collect();
    let mut dependents = vec![Vec::new(); steps.len()];
    let mut indirect = Vec::new();
    for index in 0..steps.len() {
        needs[index].iter().for_each(|need| dependents[*need].push(index));
        for source in steps[index].reads.clone() {
            steps[source].is_read = true;
            indirect.extend(needs[index].binary_search(&source).is_err().then_some((index, source)));
        }
    }
    let id = |index: usize| &steps[index].spec.id;
    match graph::order(&needs, &dependents) {
        Ok(order) => {
            for (reader, source) in graph::unordered(&needs, &order, indirect).into_iter().take(Problems::MAX)
            {
                let cause = format!(
                    "`{}` reads the output of `{}`, but does not wait for it",
                    id(reader),
                    id(source)
                );
                problems.push(
                    Problem::new(
                        Place::step(reader).field(field_naming(&steps[reader].spec, id(source))),
                        cause,
                    )
                    .hint(format!("add \"{}\" to its `needs`", id(source))),
                );
            }
        }
        Err(cycle) => {
            let names: Vec<&str> =
                cycle.iter().chain(&cycle[..1]).take(20).map(|step| &**id(*step)).collect();
            let spelt =
                cycle.iter().copied().find(|step| steps[*step].spec.needs.is_some()).unwrap_or(cycle[0]);
            let cause = format!("these steps wait for each other in a cycle: {}", names.join(" → "));
            let hint = "a step without `needs` waits for the one above it; `needs = []` starts it at once";
            problems.push(Problem::new(Place::step(spelt).field("needs"), cause).hint(hint.to_owned()));
        }
    }
    steps.iter_mut().zip(dependents).for_each(|(step, dependents)| step.dependents = dependents);
}

/// The first of a step's fields that mentions a name.
fn field_naming(spec: &StepSpec, name: &str) -> &'static str {
    let spec = serde_json::json!(spec);
    ["input", "key", "args", "env"]
        .into_iter()
        .find(|field| spec[field].to_string().contains(name))
        .unwrap_or("id")
}
