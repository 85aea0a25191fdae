//! Which workers are alive, and recovery of what the others held.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use rusqlite::params;

use super::slots::Slot;
use super::tx::Tx;
use crate::error::{Code, Error, Result};
use crate::model::units::Span;

/// An expired worker gets this long to renew after the ledger was seen to be writable. Otherwise one process
/// that held the ledger's lock for a while would cost every other its leases.
const GRACE_MS: i64 = 250;

pub type WorkerId = i64;

/// Shows that a worker is alive. The operating system ends it with the process.
#[derive(Debug)]
pub struct Presence {
    pub id: WorkerId,
    path: PathBuf,
    _lock: File,
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _swept_later = std::fs::remove_file(&self.path);
    }
}

impl Tx<'_> {
    /// `boot` tells one start of the machine from another.
    pub fn enrol(&self, lease: Span, boot: &str) -> Result<Presence> {
        self.adopt_boot(boot)?;
        self.recover()?;
        let expires = self.now.awake + lease.millis();
        let id = self.insert(
            "INSERT INTO workers (pid, expires) VALUES (?, ?)",
            params![std::process::id(), expires],
        )?;
        let path = self.lock_path(id);
        let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
        Ok(Presence { id, _lock: lock.map_err(|cause| Error::home(&path, cause))?, path })
    }

    /// Renews every lease of a worker. Those that were recovered meanwhile stay lost.
    pub fn renew(&self, worker: WorkerId, lease: Span) -> Result<()> {
        let expires = self.now.awake + lease.millis();
        self.execute("UPDATE workers SET expires = ?, suspected = NULL WHERE id = ?", [expires, worker])
            .map(drop)
    }

    /// Whether [`Self::recover`] has work to do.
    pub fn has_orphans(&self, asker: WorkerId) -> Result<bool> {
        let owners: Vec<(WorkerId, bool)> = self.all(
            "SELECT id, expires < ? FROM workers
             WHERE id <> ? AND id IN (SELECT owner FROM steps WHERE status = 'running' AND status <> 'succeeded'
                                      UNION SELECT owner FROM reservations)",
            [self.now.awake, asker],
        )?;
        let overdue =
            self.value("SELECT EXISTS (SELECT 1 FROM runs WHERE deadline <= ?)", [self.now.steady])?;
        Ok(overdue || owners.into_iter().any(|(worker, expired)| expired || !self.is_alive(worker)))
    }

    /// Ends the attempts of workers that are dead or past their lease, and the runs that are past their deadline.
    pub fn recover(&self) -> Result<()> {
        self.expire_runs()?;
        let workers: Vec<(WorkerId, u32, i64, Option<i64>)> =
            self.all("SELECT id, pid, expires, suspected FROM workers", [])?;
        for (worker, pid, expires, suspected) in workers {
            if !self.is_alive(worker) {
                self.take_leases(worker, format!("its worker (process {pid}) died"))?;
                self.execute("DELETE FROM workers WHERE id = ?", [worker])?;
                let _swept_later = std::fs::remove_file(self.lock_path(worker));
            } else if suspected.is_some_and(|since| self.now.awake - since >= GRACE_MS) {
                self.take_leases(worker, format!("its worker (process {pid}) did not renew its lease"))?;
            } else if suspected.is_none() && expires < self.now.awake {
                self.execute("UPDATE workers SET suspected = ? WHERE id = ?", [self.now.awake, worker])?;
            }
        }
        Ok(())
    }

    fn take_leases(&self, worker: WorkerId, why: String) -> Result<()> {
        let held: Vec<Slot> = self.all("SELECT id, node, item, undoes FROM steps WHERE status = 'running' AND status <> 'succeeded' AND owner = ?",
            [worker],
        )?;
        for step in held {
            self.execute("UPDATE runs SET careful = 1 WHERE seq = ? AND NOT careful", [step.run()])?;
            let label = step.label(&*self.plan(self.run_row(step.run())?.plan)?);
            self.audit_run(step.run(), "recover", &serde_json::json!({ "step": label, "why": why }))?;
            self.end_without_success(step, Error::new(Code::WorkerLost, why.clone()).into())?;
        }
        for step in self.column("SELECT DISTINCT step FROM reservations WHERE owner = ?", [worker])? {
            // Its effects may rest on those files, so it keeps them until it has been taken up again.
            match self.has_committed(step)? || self.has_sent(self.journal_of(step)?, step)? {
                true => self.execute("UPDATE reservations SET owner = 0 WHERE step = ?", [step]).map(drop)?,
                false => self.release_files(step)?,
            }
        }
        Ok(())
    }

    pub fn dead_among(&self, mut workers: Vec<WorkerId>) -> Vec<WorkerId> {
        workers.retain(|worker| !self.is_alive(*worker));
        workers
    }

    /// When in doubt it says yes: the lease still expires.
    pub(super) fn is_alive(&self, worker: WorkerId) -> bool {
        match File::open(self.lock_path(worker)) {
            Ok(file) => {
                matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_)))
            }
            Err(cause) => cause.kind() != std::io::ErrorKind::NotFound,
        }
    }

    fn lock_path(&self, worker: WorkerId) -> PathBuf {
        self.shared.locks.join(worker.to_string())
    }
}
