//! Workers that take an attempt one transaction at a time, so that anything can come between two.

use rand::RngExt;
use serde_json::Value;

use super::Case;
use super::invariants::Name;
use super::plans::SENDER;
use crate::error::{Code, Error, Result};
use crate::ledger::{
    Awaited, EffectId, Intent, Lease, Link, Notes, Opening, Reach, Report, Success, Verdict,
};
use crate::model::effect::{CallId, EffectStatus};
use crate::model::units::Span;

const KEY_WINDOW: Span = Span::secs(20);

pub struct Attempt {
    lease: Lease,
    phase: Phase,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Claimed,
    Sending(EffectId),
    Ending(Verdict),
}

fn name(lease: &Lease) -> Name {
    let item = lease.carried.locals.get("item").map(Value::to_string);
    Name { step: lease.step().spec.id.to_string(), item, undo: lease.slot.undoes.is_some() }
}

fn round(lease: &Lease) -> u32 {
    lease.carried.locals.get("round").and_then(Value::as_u64).unwrap_or(0) as u32
}

fn failure(code: Code) -> Error {
    Error::new(code, "it went wrong")
}

/// Its summary names the step and the round, so that a person can find out whether it happened.
fn intent(tx: &crate::ledger::Tx<'_>, lease: &Lease, keyed: bool) -> Intent {
    let segment = tx
        .value("SELECT count(*) FROM observations WHERE journal = ?", [tx.journal_of(lease.key()).unwrap()])
        .unwrap();
    Intent {
        status: EffectStatus::Unknown,
        nonce: [0; 32],
        segments: vec![(segment, Vec::new())],
        segment,
        id: CallId([1; 16]),
        summary: serde_json::json!((name(lease), round(lease))).to_string(),
        call: crate::model::effect::encode(&crate::Call::Tool(crate::ToolCall {
            name: "t".into(),
            argument: None,
            stdin: Vec::new(),
        })),
        key: None,
        resend_for: keyed.then_some(KEY_WINDOW),
    }
}

impl Case {
    /// Says whether anything was claimed.
    pub fn claim(&mut self) -> bool {
        let (worker, most) = (self.workers[self.rng.random_range(0..2)].id, self.rng.random_range(1..5));
        let (leases, _) = self.store.must(|tx| tx.claim(worker, &Reach::All, most));
        let any = !leases.is_empty();
        leases.into_iter().for_each(|lease| self.begin(lease));
        any
    }

    fn begin(&mut self, lease: Lease) {
        self.story.push(format!("claim {:?}, finishing: {}", name(&lease), lease.carried.finishing));
        self.check_start(&lease, &name(&lease));
        self.attempts.push(Attempt { lease, phase: Phase::Claimed });
    }

    pub fn crash(&mut self) {
        let which = self.rng.random_range(0..2);
        let (dead, next) = (self.workers[which].id, self.store.enrol());
        self.story.push(format!("worker {dead} dies"));
        self.workers[which] = next;
        self.stale.extend(self.attempts.extract_if(.., |one| one.lease.worker == dead).map(|one| one.lease));
        self.store.restart();
        self.store.must(|tx| tx.recover());
    }

    pub fn use_stale_lease(&mut self) {
        let (Some(lease), before) = (self.stale.last(), self.store.changes()) else { return };
        let report = Report { result: Ok(Success::default()), notes: Notes::default() };
        let refusals = [
            self.store
                .attempt(|tx| tx.finish(vec![Link { lease: lease.clone(), report, follower: None }]))
                .err(),
            self.store.attempt(|tx| tx.intend(lease, &intent(tx, lease, false))).err(),
            self.store.attempt(|tx| tx.record(lease, 1, EffectStatus::Applied, "", None)).err(),
            self.store.attempt(|tx| tx.expand(lease, &[])).err(),
            self.store.attempt(|tx| tx.await_event(lease)).err(),
        ];
        assert_eq!(refusals.map(|error| error.map(|error| error.code)), [Some(Code::WorkerLost); 5]);
        assert_eq!(self.store.changes(), before, "a stale lease wrote something");
    }

    /// Takes one attempt one transaction further.
    pub fn work(&mut self) {
        if self.attempts.is_empty() {
            return;
        }
        let Attempt { lease, phase } = self.attempts.remove(self.rng.random_range(0..self.attempts.len()));
        let next = match phase {
            Phase::Claimed => self.prepare(&lease),
            Phase::Sending(effect) => self.answer(&lease, effect).map(Some),
            Phase::Ending(verdict) => return self.finish(&lease, Ok(verdict)),
        };
        self.story.push(format!("{:?}: {:?}", name(&lease), next.as_ref().map_err(|error| error.code)));
        match next {
            Ok(Some(phase)) => self.attempts.push(Attempt { lease, phase }),
            Ok(None) => {}
            // Only a recount takes a lease from a living worker, and only one that can send nothing.
            Err(error) if error.code == Code::WorkerLost => assert!(lease.carried.finishing),
            Err(error) => self.finish(&lease, Err(error)),
        }
    }

    fn prepare(&mut self, lease: &Lease) -> Result<Option<Phase>> {
        let (spec, is_item) = (&lease.step().spec, lease.slot.item.is_some());
        if spec.rounds().is_some_and(|(most, _)| lease.carried.rounds_used >= most) {
            return Err(failure(Code::RepeatLimit));
        }
        if !lease.carried.has_journal && spec.r#if == Some(false.into()) {
            return Ok(Some(Phase::Ending(Verdict::Skipped)));
        }
        if let Some(Value::Array(items)) = spec.for_each.as_ref().filter(|_| !is_item) {
            let items: Vec<String> = items.iter().map(Value::to_string).collect();
            return self.store.attempt(|tx| tx.expand(lease, &items)).map(|()| None);
        }
        let Some(module) = &spec.module else {
            return match self.store.attempt(|tx| tx.await_event(lease))? {
                Awaited::NotYet => Ok(None),
                Awaited::TimeIsUp if spec.sleep.is_none() => Err(failure(Code::Timeout)),
                _ => Ok(Some(Phase::Ending(Verdict::Succeeded))),
            };
        };
        if module.to_string() == SENDER { self.send(lease) } else { self.conclude(lease) }.map(Some)
    }

    fn send(&mut self, lease: &Lease) -> Result<Phase> {
        let Opening::Execute(recorded) = self.store.attempt(|tx| tx.open_journal(lease, None))? else {
            panic!("a step without a key did not get its journal");
        };
        let past =
            recorded.and_then(|mut recorded| recorded.effects.pop()).map(|past| (past.id, past.status));
        let effect = match past {
            Some((_, EffectStatus::Applied)) => return self.conclude(lease),
            Some((id, _)) => {
                self.store.attempt(|tx| tx.intend_again(lease, id, Some(KEY_WINDOW))).map(|()| id)?
            }
            None => {
                let keyed = self.rng.random_bool(0.4);
                self.store.attempt(|tx| tx.intend(lease, &intent(tx, lease, keyed)))?
            }
        };
        // A server drops a copy that comes under the same key.
        let is_copy = past.is_some_and(|(_, status)| status == EffectStatus::Unknown);
        let happening = (name(lease), round(lease));
        assert!(is_copy || !self.world.contains(&happening), "{happening:?} was sent twice");
        if !self.mishap(0.1) {
            self.world.insert(happening);
        }
        Ok(Phase::Sending(effect))
    }

    fn answer(&mut self, lease: &Lease, effect: EffectId) -> Result<Phase> {
        if !self.world.contains(&(name(lease), round(lease))) || self.mishap(0.1) {
            return Err(failure(Code::InDoubt));
        }
        self.store.must(|tx| tx.record(lease, effect, EffectStatus::Applied, "200", None));
        self.conclude(lease)
    }

    fn conclude(&mut self, lease: &Lease) -> Result<Phase> {
        self.store.attempt(|tx| tx.may_go_on(lease))?;
        match () {
            () if !lease.carried.finishing && self.mishap(0.25) => Err(failure(Code::Exit)),
            () if lease.step().spec.repeat.is_some() && self.mishap(0.6) => Ok(Phase::Ending(Verdict::Again)),
            () => Ok(Phase::Ending(Verdict::Succeeded)),
        }
    }

    fn finish(&mut self, lease: &Lease, ending: Result<Verdict>) {
        let verdict = ending.as_ref().ok().copied();
        let goes_on = verdict.is_some_and(|verdict| verdict != Verdict::Again) && self.rng.random_bool(0.7);
        let follower = goes_on.then(|| lease.follower()).flatten();
        let success = |verdict| Success {
            verdict,
            output: (verdict != Verdict::Skipped).then(|| "1".into()),
            ..Success::default()
        };
        let report = Report { result: ending.map(success).map_err(Into::into), notes: Notes::default() };
        self.story.push(format!("finish {:?}: {verdict:?}", name(lease)));
        let claimed = match self
            .store
            .attempt(|tx| tx.finish(vec![Link { lease: lease.clone(), report, follower: follower.clone() }]))
        {
            Err(error) if error.code == Code::WorkerLost && lease.carried.finishing => return,
            claimed => claimed.unwrap(),
        };
        if verdict == Some(Verdict::Succeeded) && lease.step().undo.is_some() {
            self.finished.retain(|earlier| *earlier != name(lease));
            self.finished.push(name(lease));
        }
        follower.filter(|_| claimed).into_iter().for_each(|follower| self.begin(follower));
    }
}
