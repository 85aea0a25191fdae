//! Which workers are alive, and recovery of what the others held.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use rusqlite::params;

use super::claims::StepKey;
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
    pub fn enrol(&self, lease: Span) -> Result<Presence> {
        self.recover()?;
        self.execute(
            "UPDATE steps SET due = ?1, queued = ?1 WHERE status = 'pending' AND due > ?1 AND queued > ?1",
            [self.now.steady],
        )?;
        let expires = self.now.steady + lease.millis();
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
        let expires = self.now.steady + lease.millis();
        self.execute("UPDATE workers SET expires = ?, suspected = NULL WHERE id = ?", [expires, worker])
            .map(drop)
    }

    /// Whether [`Self::recover`] has work to do for a step.
    pub fn has_orphans(&self, asker: WorkerId) -> Result<bool> {
        let owners: Vec<(WorkerId, bool)> = self.all(
            "SELECT id, expires < ? FROM workers
             WHERE id <> ? AND id IN (SELECT owner FROM steps WHERE status = 'running' AND status <> 'succeeded'
                                      UNION SELECT owner FROM reservations)",
            [self.now.steady, asker],
        )?;
        Ok(owners.into_iter().any(|(worker, expired)| expired || !self.is_alive(worker)))
    }

    /// Ends the attempts of workers that are dead or past their lease.
    pub fn recover(&self) -> Result<()> {
        let workers: Vec<(WorkerId, u32, i64, Option<i64>)> =
            self.all("SELECT id, pid, expires, suspected FROM workers", [])?;
        for (worker, pid, expires, suspected) in workers {
            if !self.is_alive(worker) {
                self.take_leases(worker, format!("its worker (process {pid}) died"))?;
                self.execute("DELETE FROM workers WHERE id = ?", [worker])?;
                let _swept_later = std::fs::remove_file(self.lock_path(worker));
            } else if suspected.is_some_and(|since| self.now.steady - since >= GRACE_MS) {
                self.take_leases(worker, format!("its worker (process {pid}) did not renew its lease"))?;
            } else if suspected.is_none() && expires < self.now.steady {
                self.execute("UPDATE workers SET suspected = ? WHERE id = ?", [self.now.steady, worker])?;
            }
        }
        Ok(())
    }

    fn take_leases(&self, worker: WorkerId, why: String) -> Result<()> {
        let held: Vec<StepKey> = self.column(
            "SELECT id FROM steps WHERE status = 'running' AND status <> 'succeeded' AND owner = ?",
            [worker],
        )?;
        for step in held {
            self.execute("UPDATE runs SET careful = 1 WHERE seq = ? AND NOT careful", [step.run()])?;
            self.end_without_success(step, Error::new(Code::WorkerLost, why.clone()).into())?;
        }
        for step in self.column("SELECT DISTINCT step FROM reservations WHERE owner = ?", [worker])? {
            match self.has_committed(step)? {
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
