//! The mistakes that a step's grants can have.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{World, field, refusal};
use crate::model::grants::{Resend, WORKSPACE};
use crate::model::problem::{Place, Problem};
use crate::model::spec::StepSpec;

const NO_EXPRESSIONS: &str = "expressions work in data, never in `grants` or `outputs`";

/// Also makes the granted directories absolute.
pub(super) fn check(spec: &mut StepSpec, world: &mut dyn World, found: &mut Vec<Problem>) {
    http(spec, world, found);
    let mounted = dirs(spec, world, found);
    outputs(spec, &mounted, found);
    for (at, grant) in spec.grants.tools.iter().enumerate() {
        found.extend(world.tool(&grant.name).err().map(|error| refusal(grant_at("tools", at), error)));
        found.extend(idle_terms(
            grant.max.is_some() || grant.approve,
            grant.resend != Resend::Always,
            grant_at("tools", at),
        ));
    }
}

fn grant_at(kind: &str, index: usize) -> Place {
    field("grants").field(kind).index(index)
}

fn idle_terms(given: bool, has_effects: bool, place: Place) -> Option<Problem> {
    (given && !has_effects)
        .then(|| Problem::new(place, "`max` and `approve` are about effects, and this grant has none"))
}

fn http(spec: &StepSpec, world: &mut dyn World, found: &mut Vec<Problem>) {
    let mut variables = HashMap::new();
    for (at, grant) in spec.grants.http.iter().enumerate() {
        let place = || grant_at("http", at);
        if grant.methods.is_empty() {
            found.push(Problem::new(place().field("methods"), "the list is empty, so nothing is granted"));
        }
        if grant.effect && grant.resend == Resend::Always {
            found.push(Problem::new(
                place(),
                "`resend = \"always\"` says that these calls are not effects, and `effect` that they are",
            ));
        }
        found.extend(idle_terms(
            grant.max.is_some() || grant.approve,
            grant.methods.iter().any(|method| grant.is_effect(&method.to_string())),
            place(),
        ));
        for (index, secret) in grant.secrets.iter().enumerate() {
            let (place, variable) = (place().field("secrets").index(index), secret.variable());
            if *variables.entry(variable).or_insert(&secret.name) != &secret.name
                || spec.env.contains_key(&**variable)
            {
                let problem = Problem::new(
                    place.clone(),
                    format!("the variable {variable} has another meaning in this step"),
                );
                found.push(problem.hint("rename the secret's variable with `as`".to_owned()));
            }
            found.extend(world.secret(&secret.name).err().map(|error| refusal(place, error)));
        }
    }
}

/// Returns the paths at which the step finds them.
fn dirs(spec: &mut StepSpec, world: &mut dyn World, found: &mut Vec<Problem>) -> Vec<PathBuf> {
    let mut mounted: Vec<PathBuf> = spec.grants.workspace.then(|| WORKSPACE.into()).into_iter().collect();
    for at in 0..spec.grants.dirs.len() {
        let (earlier, [grant, ..]) = spec.grants.dirs.split_at_mut(at) else { break };
        let place = || grant_at("dirs", at);
        if grant.at.contains("${{") || grant.path.to_string_lossy().contains("${{") {
            found.push(Problem::new(place(), NO_EXPRESSIONS));
            continue;
        }
        match world.directory(&grant.path) {
            // The stored plan has this path, and must be accepted again.
            Ok(path) if path.to_string_lossy().contains("${{") => found.push(Problem::new(
                place().field("path"),
                format!("it leads to {}, which would be read as an expression", path.display()),
            )),
            Ok(path) => grant.path = path,
            Err(error) => found.push(refusal(place().field("path"), error)),
        }
        let nested = |other: &Path| other.starts_with(&grant.path) || grant.path.starts_with(other);
        if earlier.iter().any(|other| (other.write || grant.write) && nested(&other.path)) {
            let problem = Problem::new(
                place(),
                "this overlaps another of the step's directories, and one of them is writable",
            );
            found.push(problem.hint("grant the outer one alone, or two that lie side by side".to_owned()));
        }
        let inside = PathBuf::from(&grant.at);
        if !is_plain(&inside) || mounted.contains(&inside) {
            let cause = "this must be an absolute path without `..`, and differ from the step's other ones";
            found.push(
                Problem::new(place().field("at"), cause).hint("for example, `at = \"/data\"`".to_owned()),
            );
        }
        mounted.push(inside);
    }
    mounted
}

fn is_plain(path: &Path) -> bool {
    path.is_absolute() && !path.iter().any(|part| part == "..")
}

/// A relative path can mean only one thing if the step has only one directory to write to.
fn outputs(spec: &mut StepSpec, mounted: &[PathBuf], found: &mut Vec<Problem>) {
    let writable = spec.grants.dirs.iter().filter(|grant| grant.write).map(|grant| &*grant.at);
    let writable: Vec<&str> = writable.chain(spec.grants.workspace.then_some(WORKSPACE)).collect();
    for (at, output) in spec.outputs.iter_mut().enumerate() {
        if let [only] = writable[..] {
            *output = Path::new(only).join(&output).to_string_lossy().into_owned();
        }
        let path = Path::new(output);
        if output.contains("${{") {
            found.push(Problem::new(field("outputs").index(at), NO_EXPRESSIONS));
        } else if !is_plain(path) || !mounted.iter().any(|mount| path.starts_with(mount)) {
            let problem = Problem::new(
                field("outputs").index(at),
                format!("`{output}` is not in any of the step's directories"),
            );
            found
                .push(problem.hint("write it as the step names it, such as \"/work/report.csv\"".to_owned()));
        }
    }
}
