//! Which workers are alive, and recovery of what the others held.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Reach;
use super::slots::Slot;
use super::tx::{Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::units::Span;

/// An expired worker gets this long to renew after the ledger was seen to be writable. Otherwise one process
/// that held the ledger's lock for a while would cost every other its leases.
const GRACE_MS: i64 = 250;

pub type WorkerId = i64;

/// Shows that a worker is alive. The operating system, or the database, ends it with the process.
#[derive(Debug)]
pub struct Presence {
    pub id: WorkerId,
    file: Option<(PathBuf, File)>,
    _token: Arc<()>,
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _swept_later = self.file.as_ref().map(|(path, _)| std::fs::remove_file(path));
    }
}

impl Tx<'_> {
    pub fn enrol(&self, lease: Span) -> Result<Presence> {
        self.adopt_boot()?;
        self.recover()?;
        // A server's clock can jump ahead, so there a worker gets the time for a renewal that is not yet due.
        let grace = if self.is_shared() { GRACE_MS.max(lease.millis() / 2) } else { GRACE_MS };
        let id = self.insert(
            "INSERT INTO workers (pid, expires, grace) VALUES (?, ?, ?) RETURNING id",
            params![std::process::id(), self.now.awake + lease.millis(), grace],
        )?;
        self.shared.longest_lease.fetch_max(lease.millis(), Ordering::Relaxed);
        let (path, token) = (self.lock_path(id), Arc::new(()));
        self.connection.attend(id, Arc::downgrade(&token))?;
        self.memo.borrow_mut().attending = None;
        let lock = || File::create(&path).and_then(|file| file.lock().map(|()| (path.clone(), file)));
        let file = (!self.is_shared()).then(lock).transpose().map_err(|cause| Error::home(&path, cause))?;
        Ok(Presence { id, file, _token: token })
    }

    /// A worker whose connection was lost may have been taken for dead. What it claims must be recovered in turn.
    pub(super) fn stay_enrolled(&self, worker: WorkerId) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let lease = self.shared.longest_lease.load(Ordering::Relaxed);
        let sql = "INSERT INTO workers (id, pid, expires, grace) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
        self.execute(
            sql,
            params![worker, std::process::id(), self.now.awake + lease, GRACE_MS.max(lease / 2)],
        )
    }

    /// Renews every lease of a worker. Those that were recovered meanwhile stay lost.
    pub fn renew(&self, worker: WorkerId, lease: Span) -> Result<()> {
        let expires = self.now.awake + lease.millis();
        self.execute("UPDATE workers SET expires = ?, suspected = NULL WHERE id = ?", [expires, worker])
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
        owners
            .into_iter()
            .try_fold(overdue, |any, (worker, expired)| Ok(any || expired || !self.is_alive(worker)?))
    }

    /// Ends the attempts of workers that are dead or past their lease, and the runs that are past their deadline.
    pub fn recover(&self) -> Result<()> {
        self.recover_from(|worker| self.is_alive(worker))
    }

    pub(super) fn recover_from(&self, is_alive: impl Fn(WorkerId) -> Result<bool>) -> Result<()> {
        self.expire_runs()?;
        let workers: Vec<(WorkerId, u32, i64, Option<i64>, i64)> =
            self.all("SELECT id, pid, expires, suspected, grace FROM workers", [])?;
        for (worker, pid, expires, suspected, grace) in workers {
            if !is_alive(worker)? {
                self.take_leases(worker, format!("its worker (process {pid}) died"))?;
                self.execute("DELETE FROM workers WHERE id = ?", [worker])?;
                let _swept_later = std::fs::remove_file(self.lock_path(worker));
            } else if suspected.is_some_and(|since| self.now.awake - since >= grace) {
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
            self.execute("UPDATE runs SET careful = 1 WHERE seq = ? AND careful = 0", [step.run()])?;
            let label = step.label(&*self.plan(self.run_row(step.run())?.plan)?);
            self.audit_run(
                &*self.context(&self.run_row(step.run())?, &Reach::All)?,
                "recover",
                &serde_json::json!({ "step": label, "why": why }),
            )?;
            self.end_without_success(step, Error::new(Code::WorkerLost, why.clone()).into())?;
        }
        for step in self.column("SELECT DISTINCT step FROM reservations WHERE owner = ?", [worker])? {
            // Its effects may rest on those files, so it keeps them until it has been taken up again.
            match self.has_committed(step)? || self.has_sent(self.journal_of(step)?, step)? {
                true => self.execute("UPDATE reservations SET owner = 0 WHERE step = ?", [step])?,
                false => self.release_files(step)?,
            }
        }
        Ok(())
    }

    pub fn dead_among(&self, workers: Vec<WorkerId>) -> Result<Vec<WorkerId>> {
        let dead = |worker| self.is_alive(worker).map(|alive| (!alive).then_some(worker)).transpose();
        workers.into_iter().filter_map(dead).collect()
    }

    /// The process of each worker that is alive, and whether it is late with its renewal.
    pub fn workers(&self) -> Result<Vec<(u32, bool)>> {
        let all: Vec<(WorkerId, u32, bool)> =
            self.all("SELECT id, pid, expires < ? FROM workers", [self.now.awake])?;
        let dead = self.dead_among(all.iter().map(|(id, ..)| *id).collect())?;
        Ok(all.into_iter().filter(|(id, ..)| !dead.contains(id)).map(|(_, pid, late)| (pid, late)).collect())
    }

    /// When in doubt it says yes: the lease still expires.
    pub(super) fn is_alive(&self, worker: WorkerId) -> Result<bool> {
        if !self.is_shared() {
            return Ok(self.holds_its_lock(worker));
        }
        let known = &mut self.memo.borrow_mut().attending;
        let attending = known.take().map_or_else(|| self.connection.attending(), Ok)?;
        Ok(known.insert(attending).contains(&worker))
    }

    fn holds_its_lock(&self, worker: WorkerId) -> bool {
        match File::open(self.lock_path(worker)) {
            Ok(file) => {
                matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_)))
            }
            Err(cause) => cause.kind() != std::io::ErrorKind::NotFound,
        }
    }

    fn lock_path(&self, worker: WorkerId) -> PathBuf {
        self.shared.site.locks.join(worker.to_string())
    }
}
