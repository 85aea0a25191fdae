//! How an attempt ends, and what that sets in motion.

use std::collections::BTreeMap;

use rusqlite::params;
use uuid::Uuid;

use super::claims::{Lease, StepKey, lease_lost};
use super::effects::JournalId;
use super::events::Notes;
use super::files::FileReport;
use super::runs::RunSeq;
use super::tx::{Json, Tx, row};
use super::views::{AttemptView, timestamp};
use crate::error::{Code, Error, Result};
use crate::model::state::{Failure, Situation, Status, after_failure, is_blameless};

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Success {
    /// JSON text.
    pub output: String,
    pub metrics: BTreeMap<String, f64>,
    /// The run that did the work, if the step's key gave the result.
    pub reused_from: Option<RunSeq>,
    pub files: FileReport,
}

/// All that an attempt leaves behind.
pub struct Report {
    pub result: Result<Success, Failure>,
    pub notes: Notes,
}

row! {
    struct Ending {
        status: Status,
        fence: u32,
        failures: u32,
        attempt: Option<[u8; 16]>,
        pid: Option<u32>,
        started_at: Option<i64>,
        journal: Option<JournalId>,
    }
}

impl Tx<'_> {
    /// Ends an attempt. A success also claims `follower`, and it is an error to carry on with that if this says no.
    pub fn finish(&self, lease: &Lease, report: Report, follower: Option<&Lease>) -> Result<bool> {
        let started_at = self.optional(
            "SELECT started_at FROM steps WHERE id = ? AND fence = ? AND attempt = ? AND status = 'running'",
            params![lease.key(), lease.fence, lease.attempt.as_bytes()],
        )?;
        let (started_at,) = started_at.ok_or_else(lease_lost)?;
        self.write_notes(lease, &report.notes)?;
        let success = match report.result {
            Ok(success) => success,
            Err(failure) => return self.end_without_success(lease.key(), failure).map(|()| false),
        };
        let attempt = AttemptView {
            id: lease.attempt,
            fence: lease.fence,
            worker_pid: Some(std::process::id()),
            started_at: timestamp(started_at),
            ended_at: timestamp(self.now.wall),
            status: Status::Succeeded,
            error: None,
        };
        if success.reused_from.is_none() {
            self.record_attempt(lease.context.run.seq, &lease.step().spec.id, &attempt)?;
        }
        if lease.step().spec.key.is_some() {
            self.release_key(lease, &success)?;
        }
        self.succeed(lease, &success, follower)
    }

    fn succeed(&self, lease: &Lease, success: &Success, follower: Option<&Lease>) -> Result<bool> {
        let files = (!success.files.changes.is_empty()).then_some(Json(&success.files));
        let metrics = (!success.metrics.is_empty()).then_some(Json(&success.metrics));
        self.execute(
            "UPDATE steps SET status = 'succeeded', progress = NULL, error = NULL, reused_from = ?, metrics = ?, files = ?, output = ?
             WHERE id = ?",
            params![success.reused_from, metrics, files, success.output, lease.key()],
        )?;
        if lease.step().spec.grants.allow_writes() {
            self.end_publication(lease.key())?;
        }
        let (run, steps) = (lease.context.run.seq, &lease.context.plan.steps);
        let cancelled = self.run_status(run)? == Status::Cancelled;
        let claimed = match follower {
            Some(next) if !cancelled && !self.is_revoked(next.step().module.digest)? => {
                self.claim_first(next)?
            }
            _ => None,
        };
        let ready = if cancelled { Status::Cancelled } else { Status::Pending };
        for &next in steps[lease.index].dependents.iter().filter(|next| Some(**next) != claimed) {
            self.count_down(StepKey::new(run, next), steps[next].needs.len(), ready)?;
        }
        if claimed.is_none() {
            self.settle(run)?;
        }
        Ok(claimed.is_some())
    }

    fn claim_first(&self, lease: &Lease) -> Result<Option<usize>> {
        let inserted = self.execute(
            "INSERT INTO steps (id, run, status, fence, attempts, attempt, owner, started_at)
             VALUES (?, ?, 'running', ?, 1, ?, ?, ?) ON CONFLICT DO NOTHING",
            params![
                lease.key(),
                lease.key().run(),
                lease.fence,
                lease.attempt.as_bytes(),
                lease.worker,
                self.now.wall
            ],
        )?;
        Ok((inserted == 1).then_some(lease.index))
    }

    /// Notes that one of a step's `needs` is met, and makes it `ready` if that was the last.
    fn count_down(&self, step: StepKey, needs: usize, ready: Status) -> Result<()> {
        self.news.borrow_mut().queued = true;
        self.execute(
            "INSERT INTO steps (id, run, status, unmet, due, queued) VALUES (?1, ?2, iif(?3 = 1, ?4, 'blocked'), ?3 - 1, ?5, ?5)
             ON CONFLICT DO UPDATE SET status = iif(unmet = 1, ?4, 'blocked'), unmet = unmet - 1, due = ?5, queued = ?5
             WHERE status = 'blocked'",
            params![step, step.run(), needs as i64, ready, self.now.steady],
        )
        .map(drop)
    }

    /// Moves on a step whose attempt failed or was lost, or which cannot start one.
    pub(super) fn end_without_success(&self, key: StepKey, failure: Failure) -> Result<()> {
        let step: Ending = self.one(
            "SELECT status, fence, failures, attempt, (SELECT pid FROM workers WHERE id = owner), started_at, journal
             FROM steps WHERE id = ?",
            [key],
        )?;
        let (id, plan, status): (String, _, Status) =
            self.one("SELECT id, plan, status FROM runs WHERE seq = ?", [key.run()])?;
        let plan = self.plan(plan)?;
        let spec = &plan.steps[key.index()].spec;
        let (doubt, unknown) = self.doubt(step.journal, key, &failure.error)?;
        let cancelled = status == Status::Cancelled;
        let (code, committed) = (failure.error.code, self.has_committed(key)?);
        let blocked = code == Code::Restart && self.is_blocked_on_files(key)?;
        let situation = Situation {
            retry: spec.retry,
            failures: step.failures,
            doubt,
            cancelled,
            committed,
            blocked,
            jitter: rand::random(),
        };
        let next = after_failure(&failure, &situation);
        if let (Status::Running, Some(attempt)) = (step.status, step.attempt) {
            let attempt = AttemptView {
                id: Uuid::from_bytes(attempt),
                fence: step.fence,
                worker_pid: step.pid,
                started_at: timestamp(step.started_at.unwrap_or_default()),
                ended_at: timestamp(self.now.wall),
                status: next.status,
                error: Some(failure.error.clone()),
            };
            self.record_attempt(key.run(), &spec.id, &attempt)?;
        }
        let error = match unknown {
            Some(what) if next.status == Status::InDoubt => Error::new(Code::InDoubt, what).hint(format!(
                "find out whether it did, then type `stepwell resolve {id} {} --applied` or `--not-applied`",
                spec.id
            )),
            _ => {
                let fill = |hint: String| {
                    hint.replace(" RUN", &format!(" {id}")).replace(" STEP`", &format!(" {}`", spec.id))
                };
                Error { hint: failure.error.hint.map(fill), ..failure.error }
            }
        };
        self.execute(
            "UPDATE steps SET status = ?, failures = ?, attempts = attempts - ?, due = ?, queued = ?, progress = NULL,
             error = coalesce(?, error) WHERE id = ?",
            params![
                next.status,
                next.failures,
                code == Code::Restart,
                self.now.steady + next.delay_ms,
                self.now.steady,
                // The next attempt is told of the last failure that was the step's own.
                (!(is_blameless(code) && next.status.is_active())).then_some(Json(error)),
                key,
            ],
        )?;
        if committed {
            self.execute("UPDATE runs SET careful = 1 WHERE seq = ?", [key.run()])?;
        }
        // Through a back-off the step keeps its paths, since its effects may rest on them.
        if next.status != Status::Pending || (is_blameless(code) && !committed) {
            self.release_files(key)?;
        }
        self.news.borrow_mut().queued |= next.status == Status::Pending;
        self.settle(key.run())?;
        step.journal.map_or(Ok(()), |journal| self.wake(journal, Some(key)))
    }

    /// Queues the steps that waited for a journal: for its key, or for its doubts, if those are settled.
    pub(super) fn wake(&self, journal: JournalId, except: Option<StepKey>) -> Result<()> {
        let sleepers: Vec<(StepKey, Status)> = self.all(
            "SELECT id, status FROM steps WHERE journal = ?1 AND status IN ('waiting', 'in-doubt') AND id IS NOT ?2
             AND (status = 'waiting' OR NOT EXISTS (SELECT 1 FROM effects WHERE journal = ?1 AND status = 'unknown'))",
            params![journal, except],
        )?;
        for (step, status) in sleepers {
            if status == Status::InDoubt {
                self.execute("UPDATE steps SET failures = 0, error = NULL WHERE id = ?", [step])?;
            }
            self.requeue(step)?;
        }
        Ok(())
    }

    pub(super) fn requeue(&self, step: StepKey) -> Result<()> {
        let ready = if self.run_status(step.run())? == Status::Cancelled {
            Status::Cancelled
        } else {
            Status::Pending
        };
        self.execute(
            "UPDATE steps SET status = ?1, due = ?2, queued = ?2 WHERE id = ?3",
            params![ready, self.now.steady, step],
        )?;
        self.news.borrow_mut().queued = true;
        self.settle(step.run())
    }

    pub(super) fn run_status(&self, run: RunSeq) -> Result<Status> {
        self.value("SELECT status FROM runs WHERE seq = ?", [run])
    }

    /// Brings a run's status into line with its steps.
    pub(super) fn settle(&self, run: RunSeq) -> Result<()> {
        let mut most_urgent = None;
        for status in Status::BY_URGENCY {
            if self.has_step(run, status)? {
                most_urgent = Some(status);
                break;
            }
        }
        let before = self.run_status(run)?;
        let after = Status::of_run(before, most_urgent);
        if after != before {
            self.execute(
                "UPDATE runs SET status = ?, updated_at = ? WHERE seq = ?",
                params![after, self.now.wall, run],
            )?;
        }
        if !most_urgent.is_some_and(Status::is_active) {
            self.news.borrow_mut().at_rest.push(run);
        }
        Ok(())
    }

    pub(super) fn has_step(&self, run: RunSeq, status: Status) -> Result<bool> {
        // `+?` keeps SQLite from planning the query again for each status, in hope of a partial index.
        self.value(
            "SELECT EXISTS (SELECT 1 FROM steps INDEXED BY steps_open WHERE status = +? AND status <> 'succeeded' AND run = ?)",
            params![status, run],
        )
    }
}
