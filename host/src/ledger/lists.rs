//! Pages of runs, and counts of what is open.

use serde::Serialize;

use super::RunRef;
use super::slots::RunSeq;
use super::tx::{Tx, params};
use super::views::RunSummary;
use crate::error::{Code, Error, Result};
use crate::model::names::Name;
use crate::model::state::{State, Status};

/// What a monitor asks of the whole ledger.
#[derive(Debug, Serialize)]
pub struct Load {
    /// Of runs that have not ended.
    pub open: Vec<(Status, i64)>,
    pub runs: i64,
    pub effects: i64,
    pub workers: i64,
    /// How long the step that is next has been due.
    pub lag_ms: i64,
}

impl Tx<'_> {
    /// The run that a page ended with. It may have been deleted since.
    pub fn cursor(&self, namespace: Option<&Name>, id: &str) -> Result<RunRef> {
        let found = self.optional(
            "SELECT seq FROM runs WHERE id = ? AND +namespace = coalesce(?, namespace)",
            params![id, namespace],
        )?;
        found.map(|(seq,)| RunRef { seq, id: id.into() }).ok_or_else(|| {
            Error::new(Code::Usage, format!("no page ended with `{id:.100}`"))
                .hint("give the `next` of the last page")
        })
    }

    /// The newest runs first.
    pub fn list(
        &self,
        namespace: &Name,
        status: Option<Status>,
        before: Option<&RunRef>,
        most: u32,
    ) -> Result<Vec<RunSummary>> {
        let before = before.map_or(i64::MAX, |run| run.seq);
        let mut runs: Vec<RunSeq> = Vec::new();
        match status {
            None | Some(Status::Succeeded) => {
                runs = self.column(
                    "SELECT seq FROM runs INDEXED BY runs_by_namespace
                     WHERE namespace = ? AND deleted IS NULL AND seq < ? AND (? OR status = 'succeeded') ORDER BY seq DESC LIMIT ?",
                    params![namespace, before, status.is_none(), most],
                )?
            }
            Some(status) => {
                for state in State::ALL.iter().filter(|state| state.status() == status) {
                    runs.extend(self.column::<RunSeq>(
                        "SELECT seq FROM runs INDEXED BY runs_open WHERE status = +? AND status <> 'succeeded'
                         AND deleted IS NULL AND namespace = ? AND seq < ? ORDER BY seq DESC LIMIT ?",
                        params![state, namespace, before, most],
                    )?);
                }
                runs.sort_by(|a, b| b.cmp(a));
            }
        }
        runs.truncate(most as usize);
        self.summaries(&runs)
    }

    /// How many of a namespace's runs have not ended, up to `most`.
    pub fn queued(&self, namespace: &Name, most: u32) -> Result<u32> {
        self.value(
            "SELECT count(*) FROM (SELECT 1 FROM runs INDEXED BY runs_open WHERE
 status IN ('pending', 'running', 'waiting', 'sleeping', 'paused', 'awaiting-approval', 'in-doubt', 'diverged')
             AND status <> 'succeeded' AND deleted IS NULL AND namespace = ? LIMIT ?) AS open",
            params![namespace, most],
        )
    }

    pub fn load(&self) -> Result<Load> {
        let mut open: Vec<(Status, i64)> = Vec::new();
        let states = State::BY_URGENCY.into_iter().filter(|state| !state.is_final());
        for state in states {
            let count: i64 = self.value(
                "SELECT count(*) FROM runs INDEXED BY runs_open WHERE status = +? AND status <> 'succeeded' AND deleted IS NULL",
                [state],
            )?;
            match open.iter_mut().find(|(status, _)| *status == state.status()) {
                Some((_, sum)) => *sum += count,
                None => open.push((state.status(), count)),
            }
        }
        let (runs, effects, workers) = self.one(
            "SELECT (SELECT coalesce(max(seq), 0) FROM runs), (SELECT coalesce(max(id), 0) FROM effects), (SELECT count(*) FROM workers)",
            [],
        )?;
        let lag_ms = self.next_due(&super::Reach::All)?.map_or(0, |due_in| (-due_in).max(0));
        Ok(Load { open, runs, effects, workers, lag_ms })
    }
}
