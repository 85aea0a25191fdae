//! Which steps of a run live on in an edited plan.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::names::Name;
use super::plan::Plan;
use crate::error::{Code, Error, Result};

/// The operator's word on an edited plan.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Edit {
    /// Old id, new id.
    pub map: Vec<(Name, Name)>,
    /// Steps and items whose results and effects are forgotten.
    pub abandon: Vec<String>,
    /// Steps that start their rounds afresh.
    pub(crate) restart: Vec<Name>,
    /// The edit follows a state file: the run may have succeeded already, and only `restart` gives more rounds.
    pub(crate) follows_file: bool,
}

/// How an edited plan differs.
#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Difference {
    pub step: Name,
    /// `added`, `removed`, or the fields that changed.
    pub change: String,
    /// It has finished, so its result stays as it is.
    pub kept: bool,
}

impl Edit {
    pub fn new(map: Vec<(Name, Name)>, abandon: Vec<String>) -> Self {
        Self { map, abandon, ..Self::default() }
    }

    /// For each step of `old`, its position in `new`, if it lives on there.
    pub(crate) fn positions(
        &self,
        old: &Plan,
        new: &Plan,
        with_effects: &HashSet<usize>,
    ) -> Result<Vec<Option<usize>>> {
        let refuse = |message: String| Error::new(Code::EditRefused, message);
        let abandoned = self.abandon.iter().map(|label| label.split(['[', '.']).next().unwrap_or_default());
        if let Some(unknown) = self
            .map
            .iter()
            .map(|(from, _)| &**from)
            .chain(abandoned)
            .find(|id| !old.positions.contains_key(*id))
        {
            return Err(refuse(format!("the run has no step `{unknown}`")));
        }
        if let Some((_, unknown)) = self.map.iter().find(|(_, to)| !new.positions.contains_key(to)) {
            return Err(refuse(format!("the edited plan has no step `{unknown}`")));
        }
        let renamed: HashMap<_, _> = self.map.iter().map(|(from, to)| (from, to)).collect();
        let abandoned: HashSet<&str> = self.abandon.iter().map(String::as_str).collect();
        let mut taken = HashSet::new();
        let positions = old.steps.iter().enumerate().map(|(index, step)| {
            let id = &step.spec.id;
            if abandoned.contains(&**id) {
                return Ok(None);
            }
            // A step that becomes a list of items, or the reverse, is another step.
            let same_shape =
                |to: &usize| new.steps[*to].spec.for_each.is_some() == step.spec.for_each.is_some();
            match new.positions.get(*renamed.get(id).unwrap_or(&id)).copied().filter(same_shape) {
                None if with_effects.contains(&index) => Err(refuse(format!(
                    "the edited plan has no step like `{id}`, which has made effects"
                ))
                .hint(format!(
                    "if it was renamed, pass `--map {id}=NEW`; to forget its effects, pass `--abandon {id}`"
                ))),
                Some(to) if !taken.insert(to) => {
                    Err(refuse(format!("two steps would become `{}`", new.steps[to].spec.id)))
                }
                position => Ok(position),
            }
        });
        positions.collect()
    }
}

pub fn differences(
    old: &Plan,
    new: &Plan,
    positions: &[Option<usize>],
    finished: impl Fn(usize) -> bool,
) -> Vec<Difference> {
    let mut found = Vec::new();
    for (step, position) in old.written().iter().zip(positions) {
        let Some(at) = *position else {
            found.push(Difference { step: step.spec.id.clone(), change: "removed".into(), kept: false });
            continue;
        };
        let edited = &new.steps[at];
        if step.spec != edited.spec || step.module != edited.module {
            let [before, after] = [step, edited].map(|step| {
                let mut fields = serde_json::json!(step.spec);
                fields["module"] = serde_json::json!(step.digest());
                fields
            });
            let names: indexmap::IndexSet<&str> = [&before, &after]
                .into_iter()
                .filter_map(|fields| fields.as_object())
                .flat_map(|fields| fields.keys().map(String::as_str))
                .collect();
            let changed: Vec<&str> = names.into_iter().filter(|name| before[name] != after[name]).collect();
            found.extend((!changed.is_empty()).then(|| Difference {
                step: edited.spec.id.clone(),
                change: format!("changed {}", changed.join(", ")),
                kept: finished(at),
            }));
        }
    }
    let known: HashSet<usize> = positions.iter().flatten().copied().collect();
    let added = new.written().iter().enumerate().filter(|(at, _)| !known.contains(at));
    found.extend(added.map(|(_, step)| Difference {
        step: step.spec.id.clone(),
        change: "added".into(),
        kept: false,
    }));
    found
}
