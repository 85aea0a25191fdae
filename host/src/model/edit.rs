//! Which steps of a run live on in an edited plan.

use std::collections::{HashMap, HashSet};

use super::names::Name;
use super::plan::Plan;
use crate::error::{Code, Error, Result};

/// The operator's word on steps that an edited plan no longer has.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// Old id, new id.
    pub map: Vec<(Name, Name)>,
    pub abandon: Vec<Name>,
}

impl Edit {
    /// For each step of `old`, its position in `new`, if it lives on there.
    pub fn positions(
        &self,
        old: &Plan,
        new: &Plan,
        with_effects: &HashSet<usize>,
    ) -> Result<Vec<Option<usize>>> {
        let refuse = |message: String| Error::new(Code::EditRefused, message);
        let mut named = self.map.iter().map(|(from, _)| from).chain(&self.abandon);
        if let Some(unknown) = named.find(|id| !old.positions.contains_key(*id)) {
            return Err(refuse(format!("the run has no step `{unknown}`")));
        }
        if let Some((_, unknown)) = self.map.iter().find(|(_, to)| !new.positions.contains_key(to)) {
            return Err(refuse(format!("the edited plan has no step `{unknown}`")));
        }
        let renamed: HashMap<_, _> = self.map.iter().map(|(from, to)| (from, to)).collect();
        let mut taken = HashSet::new();
        let positions = old.steps.iter().enumerate().map(|(index, step)| {
            let id = &step.spec.id;
            if self.abandon.contains(id) {
                return Ok(None);
            }
            match new.positions.get(*renamed.get(id).unwrap_or(&id)).copied() {
                None if with_effects.contains(&index) => Err(refuse(format!(
                    "the edited plan has no step `{id}`, which has made effects"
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
