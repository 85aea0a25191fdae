//! Turns a parsed document into a plan, or finds every mistake in it.

mod expressions;
mod grants;
mod graph;
mod order;
mod settings;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use self::expressions::Known;
use super::inputs::InputType;
use super::manifest::Schema;
use super::names::{Digest, ModuleRef, Name, Pin};
use super::plan::{MAX_STEPS, Plan, Step};
use super::problem::{Place, Problem, Problems};
use super::spec::{PlanHead, StepSpec};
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
    /// Whether Stepwell itself wrote the plan.
    fn is_trusted(&self) -> bool;
}

pub fn check(
    mut document: Value,
    default_name: Option<&str>,
    world: &mut dyn World,
) -> Result<Plan, Problems> {
    let mut problems = Problems::default();
    // An editor finds the plan's schema by `$schema`.
    let [steps, _] = ["steps", "$schema"].map(|field| document.as_object_mut()?.shift_remove(field));
    let head: Option<PlanHead> = problems.decode(document, Place::default);
    let head_is_whole = problems.0.is_empty();
    let Some(mut head) = head else { return Err(problems) };
    let name = head.name.get_or_insert_with(|| default_name.unwrap_or_default().to_owned()).clone();
    check_head(&name, &mut head, &mut problems);
    let Some(steps) = step_list(steps, &mut problems) else { return Err(problems) };

    let positions = positions(&steps, &mut problems);
    let known = Known { inputs: head_is_whole.then_some(&head.inputs), positions: &positions };
    let mut checker = Checker { known, pins: BTreeMap::new(), world, problems };
    let mut steps: Vec<_> =
        steps.into_iter().enumerate().map(|(index, step)| checker.written(index, step)).collect();
    steps.extend(head.output.as_ref().map(|output| Some(checker.output(output, &steps))));
    let Checker { pins, mut problems, .. } = checker;
    let Some(mut steps) = steps.into_iter().collect::<Option<Vec<_>>>() else { return Err(problems) };
    order::link(&mut steps, &mut problems);
    let mut plan = Plan { name, head, steps, positions, pins, secrets: Vec::new() };
    let grants = plan.with_code().flat_map(|(step, _)| &step.spec.grants.http);
    let secrets =
        grants.flat_map(|grant| grant.secrets.iter().map(|secret| (secret.name.clone(), grant.url.clone())));
    plan.secrets = secrets.collect::<indexmap::IndexSet<_>>().into_iter().collect();
    if problems.0.is_empty() { Ok(plan) } else { Err(problems) }
}

fn check_head(name: &str, head: &mut PlanHead, problems: &mut Problems) {
    if name.trim().is_empty() || name.len() > 256 {
        problems.push(Problem::new(field("name"), "a plan needs a name of 1 to 256 bytes"));
    }
    for (name, input) in &mut head.inputs {
        let accept = |default| match input.kind {
            InputType::File => {
                Err("a file input has no default: only the caller may choose a file of the machine".into())
            }
            kind => kind.accept(default),
        };
        match input.default.clone().map(accept).transpose() {
            Ok(default) => input.default = default,
            Err(cause) => problems.push(Problem::new(field("inputs").field(name).field("default"), cause)),
        }
    }
}

fn step_list(steps: Option<Value>, problems: &mut Problems) -> Option<Vec<Value>> {
    let (cause, hint) = match steps {
        Some(Value::Array(steps)) if steps.len() > MAX_STEPS => (
            format!("{} steps are more than the limit of {MAX_STEPS}", steps.len()),
            "split the plan, or use `for_each`",
        ),
        Some(Value::Array(steps)) if !steps.is_empty() => return Some(steps),
        _ => (
            "a plan needs `steps`, a list of at least one".into(),
            "in TOML, each step starts with `[[steps]]`",
        ),
    };
    problems.push(Problem::new(field("steps"), cause).hint(hint.to_owned()));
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
    known: Known<'a>,
    pins: BTreeMap<ModuleRef, Arc<Pin>>,
    world: &'a mut dyn World,
    problems: Problems,
}

impl Checker<'_> {
    fn written(&mut self, index: usize, step: Value) -> Option<Step> {
        let spec: StepSpec = self.problems.decode(step, || Place::step(index))?;
        let mut found = Vec::new();
        settings::check(&spec, self.world.is_trusted(), &mut found);
        let mut locals = if spec.for_each.is_some() { vec!["item", "index"] } else { Vec::new() };
        let undo = spec.undo.as_ref().map(|undo| {
            let (spec, mut inner) = (undo.as_step(spec.id.clone()), Vec::new());
            settings::check(&spec, false, &mut inner);
            let undo = self.step(spec, &[&locals[..], &["output"]].concat(), &mut inner);
            found.extend(inner.into_iter().map(|problem| problem.within(field("undo"))));
            Box::new(undo)
        });
        locals.extend(spec.rounds().iter().flat_map(|_| ["round", "previous"]));
        let needs = self.needs(index, &spec, &mut found);
        let mut step = Step { needs, undo, ..self.step(spec, &locals, &mut found) };
        if let (Some(written), Some(checked)) = (&mut step.spec.undo, &step.undo) {
            written.grants = checked.spec.grants.clone();
        }
        found.into_iter().for_each(|problem| self.problems.push(problem.within(Place::step(index))));
        Some(step)
    }

    /// The plan's `output`, as a step that needs every other.
    fn output(&mut self, output: &Value, steps: &[Option<Step>]) -> Step {
        let mut found = Vec::new();
        let step = self.step(
            StepSpec { input: Some(output.clone()), ..StepSpec::new(Name::of_output()) },
            &[],
            &mut found,
        );
        for mut problem in found {
            problem.place.0.remove(0);
            self.problems.push(problem.within(field("output")));
        }
        let mut is_last = vec![true; steps.len()];
        steps.iter().flatten().flat_map(|step| &step.needs).for_each(|need| is_last[*need] = false);
        Step { needs: (0..steps.len()).filter(|index| is_last[*index]).collect(), ..step }
    }

    fn step(&mut self, mut spec: StepSpec, locals: &[&str], found: &mut Vec<Problem>) -> Step {
        let module = spec.module.as_ref().map(|reference| self.module(reference, found));
        let (templates, reads) = self.known.templates(&spec, locals, found);
        grants::check(&mut spec, self.world, found);
        if let Some((module, contract)) =
            module.as_deref().and_then(|module| Some((module, self.world.contract(module)?)))
        {
            settings::check_contract(&spec, module, contract, found);
        }
        let script = spec.script.as_ref().map(Digest::of);
        Step {
            spec,
            module,
            script,
            needs: Vec::new(),
            dependents: Vec::new(),
            reads,
            is_read: false,
            templates,
            undo: None,
        }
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

    fn needs(&self, index: usize, spec: &StepSpec, found: &mut Vec<Problem>) -> Vec<usize> {
        let Some(ids) = &spec.needs else { return index.checked_sub(1).into_iter().collect() };
        let mut needs = Vec::with_capacity(ids.len());
        for (at, id) in ids.iter().enumerate() {
            match self.known.position(id) {
                Ok(need) => needs.push(need),
                Err(_) if found.len() >= Problems::MAX => break,
                Err(problem) => found.push(problem.within(field("needs").index(at))),
            }
        }
        needs.sort_unstable();
        needs.dedup();
        needs
    }
}

fn field(name: &str) -> Place {
    Place::default().field(name)
}

fn refusal(place: Place, error: Error) -> Problem {
    Problem::new(place, error.message).hint(error.hint)
}
