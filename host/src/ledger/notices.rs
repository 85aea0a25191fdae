//! The runs that need a person, and which of them a webhook has yet to be told of.

use super::RunRef;
use super::slots::RunSeq;
use super::tx::{Tx, params};
use crate::error::Result;
use crate::model::names::Name;

/// The first pause before a notice is tried again. It outlasts a delivery, and doubles up to the second.
const PAUSE_MS: [i64; 2] = [15_000, 3_600_000];

/// One turn at telling people of a run.
#[derive(Clone, Debug)]
pub struct Notice {
    pub run: RunRef,
    pub namespace: Name,
    version: i64,
}

impl Tx<'_> {
    pub(super) fn notice(&self, run: RunSeq) -> Result<()> {
        self.execute(
            "INSERT INTO notices VALUES (?, 0, 0, 0)
             ON CONFLICT (run) DO UPDATE SET version = notices.version + 1",
            [run],
        )
    }

    pub fn has_notices(&self) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM notices WHERE due_at <= ?)", [self.now.wall])
    }

    /// Takes a few that are due. They are due again later, unless they are [`Self::delivered`].
    pub fn take_notices(&self) -> Result<Vec<Notice>> {
        let due: Vec<(RunSeq, String, Name, i64, u32)> = self.all(
            "SELECT run, id, namespace, version, tries FROM notices JOIN runs ON seq = run
             WHERE due_at <= ? ORDER BY due_at LIMIT 16",
            [self.now.wall],
        )?;
        let take = |(seq, id, namespace, version, tries): (_, _, _, _, u32)| {
            let due_at = self.now.wall + (PAUSE_MS[0] << tries.min(16)).min(PAUSE_MS[1]);
            self.execute("UPDATE notices SET tries = tries + 1, due_at = ? WHERE run = ?", [due_at, seq])?;
            Ok(Notice { run: RunRef { seq, id }, namespace, version })
        };
        due.into_iter().map(take).collect()
    }

    /// A need that has come up since the notice was taken stays to be told.
    pub fn delivered(&self, notice: &Notice) -> Result<()> {
        self.execute("DELETE FROM notices WHERE run = ? AND version = ?", [notice.run.seq, notice.version])?;
        self.execute("UPDATE notices SET tries = 0, due_at = 0 WHERE run = ?", [notice.run.seq])
    }

    /// Runs that have a step which needs a person, newest first, of one namespace or of all.
    pub fn inbox(&self, namespace: Option<&Name>, before: Option<&RunRef>, most: u32) -> Result<Vec<RunRef>> {
        let rows = self.all(
            "SELECT seq, id FROM runs WHERE seq IN (
                 SELECT run FROM steps WHERE status IN ('awaiting-approval', 'in-doubt', 'diverged') AND status <> 'succeeded'
                 UNION SELECT run FROM steps INDEXED BY undos WHERE undoes IS NOT NULL AND status = 'failed')
             AND seq < ?2 AND +namespace = coalesce(?1, namespace) ORDER BY seq DESC LIMIT ?3",
            params![namespace, before.map_or(i64::MAX, |run| run.seq), most],
        )?;
        Ok(rows.into_iter().map(|(seq, id)| RunRef { seq, id }).collect())
    }
}
