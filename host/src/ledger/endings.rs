//! How an attempt ends.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::effects::JournalId;
use super::events::Notes;
use super::files::FileReport;
use super::leases::Lease;
use super::slots::{RunSeq, Slot};
use super::tx::{Json, Tx, params, row};
use super::views::{AttemptView, timestamp};
use crate::error::{Code, Error, Result};
use crate::model::state::{Failure, Situation, State, after_failure, is_blameless, is_uncounted};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    #[default]
    Succeeded,
    Skipped,
    /// The round is over, and the step is not. The output is the next round's `previous`.
    Again,
}

/// An attempt that has run its course.
#[derive(Default, Serialize, Deserialize)]
pub struct Success {
    pub verdict: Verdict,
    /// JSON text.
    pub output: Option<String>,
    /// Why it was skipped, or goes round again, if that is news.
    pub error: Option<Error>,
    pub metrics: BTreeMap<String, f64>,
    /// The run that did the work, if the step's key gave the result.
    pub reused_from: Option<RunSeq>,
    pub files: FileReport,
    /// For a shared ledger's copy of the workspace.
    #[serde(skip)]
    pub workspace: Option<super::Update>,
}

/// All that an attempt leaves behind.
pub struct Report {
    pub result: Result<Success, Failure>,
    pub notes: Notes,
}

/// An attempt's end. A success also claims `follower`.
pub struct Link {
    pub lease: Lease,
    pub report: Report,
    pub follower: Option<Lease>,
}

/// How a follower is claimed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claim {
    /// It may have a row already, and is then not claimed.
    IfNew,
    New,
    /// Its success comes next, so its row is written once, with that.
    Unwritten,
}

row! {
    struct Ending {
        state: State,
        fence: u32,
        failures: u32,
        attempt: Option<[u8; 16]>,
        pid: Option<u32>,
        started_at: Option<i64>,
        journal: Option<JournalId>,
        finishing: bool,
    }
}

impl Tx<'_> {
    /// Ends attempts, each of which is the follower of the one before. It is an error to carry on with the last one's
    /// follower if this says no.
    pub fn finish(&self, links: Vec<Link>) -> Result<bool> {
        let Some(first) = links.first() else { return Ok(true) };
        let mut started_at = Some(self.fence(&first.lease)?.started_at);
        self.past_refusal();
        let followers = || links.iter().filter_map(|link| link.follower.as_ref().map(Lease::key));
        let are_new = links.len() > 1
            && !self.value(
                "SELECT EXISTS (SELECT 1 FROM steps WHERE id BETWEEN ? AND ?)",
                [followers().min(), followers().max()],
            )?;
        let mut links = links.into_iter().peekable();
        while let Some(Link { lease, report, follower }) = links.next() {
            let claim = match links.peek().map(|next| &next.report.result) {
                _ if !are_new => Claim::IfNew,
                Some(Ok(Success { verdict: Verdict::Succeeded, .. })) => Claim::Unwritten,
                _ => Claim::New,
            };
            if !self.end_attempt(&lease, started_at, report, follower.as_ref().zip(Some(claim)))? {
                return Ok(false);
            }
            started_at = (claim != Claim::Unwritten).then_some(self.now.wall);
        }
        Ok(true)
    }

    /// Without `started_at`, its claim is unwritten.
    fn end_attempt(
        &self,
        lease: &Lease,
        started_at: Option<i64>,
        report: Report,
        follower: Option<(&Lease, Claim)>,
    ) -> Result<bool> {
        self.write_notes(lease, &report.notes)?;
        let success = match report.result {
            Ok(success) => success,
            Err(failure) => return self.end_without_success(lease.slot, failure).map(|()| false),
        };
        let state = match success.verdict {
            Verdict::Succeeded => State::Succeeded,
            Verdict::Skipped => State::Skipped,
            Verdict::Again => State::Pending,
        };
        let attempt = AttemptView {
            id: lease.attempt,
            fence: lease.fence,
            worker_pid: Some(self.shared.pid),
            started_at: timestamp(started_at.unwrap_or(self.now.wall)),
            ended_at: timestamp(self.now.wall),
            status: state.status(),
            error: success.error.clone(),
        };
        if success.reused_from.is_none() {
            self.record_attempt(lease.slot.run(), &lease.label(), &attempt)?;
        }
        self.let_go(lease, &success)?;
        let (run, plan) = (self.run_row(lease.slot.run())?, &lease.context.plan);
        if success.verdict == Verdict::Again {
            return self.next_round(&run, lease, &success).map(|()| false);
        }
        self.complete(&run, plan, lease.slot, state, &success, started_at.is_none().then_some(lease))?;
        let claimed = match follower {
            Some((next, claim)) if self.claim_follower(&run, next, claim)? => next.node(),
            _ => None,
        };
        self.advance(&run, plan, lease.slot, claimed)?;
        if claimed.is_none() {
            self.settle(run.seq)?;
        }
        Ok(claimed.is_some())
    }

    /// Frees what the attempt shared with other steps.
    fn let_go(&self, lease: &Lease, success: &Success) -> Result<()> {
        let spec = &lease.step().spec;
        if success.verdict == Verdict::Skipped && success.error.is_none() {
            self.execute("UPDATE steps SET attempts = attempts - 1 WHERE id = ?", [lease.key()])?;
        }
        if spec.key.is_some() {
            self.release_key(lease, success)?;
        }
        if spec.grants.allow_writes() {
            success
                .workspace
                .iter()
                .try_for_each(|update| self.update_workspace(&lease.context.run, update))?;
            self.end_publication(lease.key())?;
        }
        spec.throttle.as_ref().map_or(Ok(()), |throttle| self.free_lane(lease.slot.run(), throttle))
    }

    /// Moves on a step whose attempt failed or was lost, or which cannot start one.
    pub(super) fn end_without_success(&self, slot: Slot, failure: Failure) -> Result<()> {
        self.fail(slot, failure)?;
        self.settle(slot.run())
    }

    /// As [`Self::end_without_success`], leaving it to the caller to settle the run.
    pub(super) fn fail(&self, slot: Slot, mut failure: Failure) -> Result<()> {
        let blocked = failure.error.code == Code::Restart && self.is_blocked_on_files(slot.key)?;
        if failure.error.code == Code::Restart && !blocked {
            failure.error = self.bound_restarts(slot.key, failure.error)?;
        }
        let step: Ending = self.one(
            "SELECT status, fence, failures, attempt, (SELECT pid FROM workers WHERE id = owner), started_at, journal, finishing FROM steps WHERE id = ?",
            [slot.key],
        )?;
        let run = self.run_row(slot.run())?;
        let plan = self.plan(run.plan)?;
        let (spec, label, code) = (&slot.step(&plan).spec, slot.label(&plan), failure.error.code);
        let (doubt, unknown) = self.doubt(step.journal, slot.key, &failure.error)?;
        let was_running = step.state == State::Running;
        // A step that replays so that it can be undone loses that chance only by its own doing.
        let replays_again = step.finishing
            && run.undoes
            && (matches!(code, Code::WorkerLost | Code::Interrupted)
                || (code == Code::Cancelled && !was_running));
        let situation = Situation {
            retry: spec.retry,
            continue_on_error: spec.continue_on_error,
            failures: step.failures,
            doubt,
            stopped: run.has_stopped(slot) && !replays_again,
            committed: self.has_committed(slot.key)?,
            blocked,
            jitter: rand::random(),
        };
        let next = after_failure(&failure, &situation);
        if let Some(attempt) = step.attempt.filter(|_| was_running) {
            let attempt = AttemptView {
                id: Uuid::from_bytes(attempt),
                fence: step.fence,
                worker_pid: step.pid,
                started_at: timestamp(step.started_at.unwrap_or_default()),
                ended_at: timestamp(self.now.wall),
                status: next.state.status(),
                error: Some(failure.error.clone()),
            };
            self.record_attempt(run.seq, &label, &attempt)?;
        }
        // The next attempt is told of the last failure that was the step's own.
        let error = match unknown.filter(|_| next.state == State::InDoubt) {
            Some(what) => Some(Error::new(Code::InDoubt, what).hint(
                "find out whether it did, then type `stepwell resolve RUN STEP --applied` or `--not-applied`",
            )),
            None => Some(failure.error).filter(|_| !is_blameless(code) || next.state == State::Cancelled),
        };
        self.execute(
            "UPDATE steps SET failures = ?, attempts = attempts - ?, progress = NULL, throttle = NULL, error = coalesce(?, error) WHERE id = ?",
            params![next.failures, was_running && is_uncounted(code), error.map(|error| Json(addressed(error, &run.id, &label))), slot.key],
        )?;
        self.put(slot.key, next.state, next.delay_ms)?;

        if situation.committed {
            self.execute("UPDATE runs SET careful = 1 WHERE seq = ?", [run.seq])?;
        }
        // Through a back-off the step keeps its paths, since its effects may rest on them.
        if next.state != State::Pending || is_blameless(code) {
            self.release_files(slot.key)?;
        }
        spec.throttle.as_ref().map_or(Ok(()), |throttle| self.free_lane(run.seq, throttle))?;
        step.journal.map_or(Ok(()), |journal| self.wake(journal, Some(slot.key)))?;
        match next.state {
            State::Tolerated => self.advance(&run, &plan, slot, None),
            State::Failed if slot.undoes.is_some() => self.notice(run.seq),
            State::Failed if slot.item.is_some() => self.fill_lanes(&run, &plan, slot.node, 1),
            _ => Ok(()),
        }
    }
}

/// Puts the real names into a hint, ready to paste into a shell.
fn addressed(error: Error, run: &str, label: &str) -> Error {
    let step = shlex::try_quote(label).unwrap_or_default();
    Error {
        hint: error
            .hint
            .map(|hint| hint.replace(" RUN", &format!(" {run}")).replace(" STEP", &format!(" {step}"))),
        ..error
    }
}
