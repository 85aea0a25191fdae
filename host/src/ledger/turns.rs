//! When more is due than a worker has room for, namespaces take turns, so that no tenant's backlog holds up another.

use super::slots::StepKey;
use super::tx::{Tx, params};
use crate::error::Result;
use crate::model::state::State;

/// The most namespaces that one claim visits.
const MAX_TURNS: usize = 16;

impl Tx<'_> {
    /// Due steps of the next few namespaces, an equal share of `most` for each. With one namespace, there are none.
    pub(super) fn due_in_turn(&self, most: usize) -> Result<Vec<(StepKey, i64)>> {
        let mut last = self.shared.last_turn.lock();
        let mut namespaces: Vec<String> = Vec::new();
        while namespaces.len() < MAX_TURNS.min(most).max(2) {
            let after = namespaces.last().unwrap_or(&last);
            match self
                .next_namespace(after)?
                .map_or_else(|| self.next_namespace(""), |next| Ok(Some(next)))?
            {
                Some(next) if !namespaces.contains(&next) => namespaces.push(next),
                _ => break,
            }
        }
        let mut due = Vec::new();
        for namespace in namespaces.iter().filter(|_| namespaces.len() > 1).take(most) {
            let full = due.len() + (most / namespaces.len()).max(1);
            // Runs that have begun come first.
            for state in [State::Running, State::Pending] {
                due.extend(self.all::<(StepKey, i64)>(
                    "SELECT steps.id, due FROM runs INDEXED BY runs_open CROSS JOIN steps INDEXED BY steps_open
                     WHERE runs.status = +? AND runs.status <> 'succeeded' AND deleted IS NULL AND namespace = ?
                     AND steps.status = 'pending' AND steps.status <> 'succeeded' AND run = seq AND due <= ? ORDER BY seq LIMIT ?",
                    params![state, namespace, self.now.steady, (full - due.len()) as i64],
                )?);
            }
            last.clone_from(namespace);
        }
        Ok(due)
    }

    fn next_namespace(&self, after: &str) -> Result<Option<String>> {
        self.value(
            "SELECT min(next) FROM (
                 SELECT min(namespace) AS next FROM runs INDEXED BY runs_open WHERE status = 'pending' AND status <> 'succeeded' AND deleted IS NULL AND namespace > ?1
                 UNION ALL SELECT min(namespace) FROM runs INDEXED BY runs_open WHERE status = 'running' AND status <> 'succeeded' AND deleted IS NULL AND namespace > ?1
             ) AS firsts",
            [after],
        )
    }
}
