//! What is remembered of the state files of `stepwell check`. It outlives their runs, since it guards against reruns.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::RunRef;
use super::slots::StepKey;
use super::tx::{Json, Tx, params};
use crate::error::Result;
use crate::model::names::{Digest, Name};
use crate::model::state::State;

/// A state file, by its canonical path.
#[derive(Clone, Debug)]
pub struct StatePath {
    pub namespace: Name,
    pub path: String,
}

/// A step that has been reached.
pub struct Reached {
    pub name: String,
    pub state: State,
    /// Its journal has a call that happened, or may have.
    pub has_called: bool,
}

impl Tx<'_> {
    pub fn latest_sequence<T: DeserializeOwned>(&self, site: &StatePath) -> Result<Option<T>> {
        let found = self.optional(
            "SELECT record FROM sequences WHERE namespace = ? AND path = ? ORDER BY seq DESC",
            params![site.namespace, site.path],
        )?;
        Ok(found.map(|(Json(record),)| record))
    }

    /// The last one that had this plan at any time.
    pub fn sequence_with<T: DeserializeOwned>(
        &self,
        site: &StatePath,
        fingerprint: Digest,
    ) -> Result<Option<T>> {
        let found = self.optional(
            "SELECT record FROM sequences JOIN sequence_versions ON sequence = seq
             WHERE namespace = ? AND path = ? AND fingerprint = ? ORDER BY seq DESC",
            params![site.namespace, site.path, fingerprint],
        )?;
        Ok(found.map(|(Json(record),)| record))
    }

    pub fn save_sequence(
        &self,
        site: &StatePath,
        run: &str,
        fingerprint: Digest,
        record: &impl Serialize,
    ) -> Result<()> {
        self.execute(
            "INSERT INTO sequences (run, namespace, path, record) VALUES (?, ?, ?, ?)
             ON CONFLICT (run) DO UPDATE SET record = excluded.record",
            params![run, site.namespace, site.path, Json(record)],
        )?;
        self.execute(
            "INSERT INTO sequence_versions SELECT seq, ? FROM sequences WHERE run = ? ON CONFLICT DO NOTHING",
            params![fingerprint, run],
        )
    }

    pub fn reached(&self, run: &RunRef) -> Result<Vec<Reached>> {
        let plan = self.plan_of(run)?;
        let rows: Vec<(u32, State, bool)> = self.all(
            "SELECT node, coalesce(kept, status),
                    EXISTS (SELECT 1 FROM effects WHERE journal = steps.journal AND effects.status IN ('applied', 'unknown'))
             FROM steps WHERE id BETWEEN ? AND ?",
            StepKey::range(run.seq),
        )?;
        let name = |node: u32| plan.steps[node as usize].spec.id.to_string();
        Ok(rows
            .into_iter()
            .map(|(node, state, has_called)| Reached { name: name(node), state, has_called })
            .collect())
    }
}
