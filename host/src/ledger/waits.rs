//! What a step waits for without holding a lease: a timer, a signal, or its turn under a throttle.

use super::RunRef;
use super::leases::Lease;
use super::runs::wrong_state;
use super::slots::{RunSeq, StepKey};
use super::tx::{Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::names::{Name, did_you_mean};
use crate::model::spec::Throttle;
use crate::model::state::{Pace, State};

/// A step that finds no free lane asks again after about this long, unless a step that ends calls it sooner.
const ASK_AGAIN_MS: i64 = 1000;

pub enum Awaited {
    /// With the signal's data, as JSON text.
    Signal(String),
    TimeIsUp,
    /// The lease is over.
    NotYet,
}

impl Tx<'_> {
    /// Looks whether a `sleep` or `wait_for` is over, and if not puts the step to sleep.
    pub fn await_event(&self, lease: &Lease) -> Result<Awaited> {
        self.may_go_on(lease)?;
        let spec = &lease.step().spec;
        if let Some(name) = &spec.wait_for {
            // A signal stays with the step that took it, in case this attempt is lost.
            let signal: Option<(i64, String)> = self.optional(
                "SELECT id, data FROM signals WHERE run = ?1 AND name = ?2 AND (taken_by IS NULL OR taken_by = ?3) ORDER BY taken_by IS NULL, id",
                params![lease.slot.run(), name, lease.label()],
            )?;
            if let Some((id, data)) = signal {
                self.execute("UPDATE signals SET taken_by = ? WHERE id = ?", params![lease.label(), id])?;
                return Ok(Awaited::Signal(data));
            }
        }
        let wake: Option<i64> = self.value("SELECT wake FROM steps WHERE id = ?", [lease.key()])?;
        let left =
            wake.map(|wake| wake - self.now.steady).or(spec.sleep.or(spec.timeout).map(|span| span.millis()));
        if left.is_some_and(|left| left <= 0) {
            self.execute(
                "UPDATE steps SET wake = NULL, wake_at = NULL WHERE id = ? AND ?",
                params![lease.key(), spec.sleep.is_none()],
            )?;
            return Ok(Awaited::TimeIsUp);
        }
        self.sleep(lease.key(), left)?;
        self.put_back(lease, State::Sleeping, left.unwrap_or(i64::MAX)).map(|()| Awaited::NotYet)
    }

    /// Sets a step's timer, on both clocks: the steady one counts, and the other restores it after a reboot.
    pub(super) fn sleep(&self, step: StepKey, millis: Option<i64>) -> Result<()> {
        self.execute(
            "UPDATE steps SET wake = ?, wake_at = ? WHERE id = ?",
            params![
                millis.map(|millis| self.now.steady + millis),
                millis.map(|millis| self.now.wall + millis),
                step
            ],
        )?;
        self.put(step, State::Sleeping, millis.unwrap_or(i64::MAX))
    }

    /// Keeps a signal until a step takes it. Says whether it is new: one that repeats a `key` is dropped.
    pub fn signal(&self, run: &RunRef, name: &Name, data: &str, key: Option<&str>) -> Result<bool> {
        if self.value(
            "SELECT EXISTS (SELECT 1 FROM signals WHERE run = ? AND name = ? AND key = ?)",
            params![run.seq, name, key],
        )? {
            return Ok(false);
        }
        let (row, plan) = (self.run_row(run.seq)?, self.plan_of(run)?);
        if row.state == State::Succeeded {
            return Err(wrong_state(run, row.state, "waits for nothing"));
        }
        let awaited = || plan.steps.iter().filter_map(|step| step.spec.wait_for.as_ref());
        if !awaited().any(|awaited| awaited == name) {
            let hint = did_you_mean(name, awaited().map(|name| &**name));
            return Err(Error {
                hint,
                ..Error::new(Code::NotFound, format!("no step of run {} waits for `{name}`", run.id))
            });
        }
        self.execute(
            "INSERT INTO signals (run, name, key, data) VALUES (?, ?, ?, ?)",
            params![run.seq, name, key, data],
        )?;
        let sleepers = self
            .slots_in(run.seq, State::Sleeping)?
            .into_iter()
            .filter(|slot| slot.step(&plan).spec.wait_for.as_ref() == Some(name));
        sleepers.into_iter().try_for_each(|slot| self.requeue(slot.key)).map(|()| true)
    }

    /// Says whether a throttle lets this attempt start. If not, the lease is over and the step is due again at its turn.
    pub fn admit(&self, lease: &Lease, throttle: &Throttle) -> Result<bool> {
        self.may_go_on(lease)?;
        let name = format!("{}/{}", lease.context.namespace, throttle.name);
        let running = || {
            self.value::<u32>("SELECT count(*) FROM steps WHERE throttle = ? AND status = 'running'", [&name])
        };
        let full =
            throttle.concurrency.map(|lanes| running().map(|running| running >= lanes.get())).transpose()?
                == Some(true);
        let wait = if full {
            Some(rand::random_range(ASK_AGAIN_MS..2 * ASK_AGAIN_MS))
        } else {
            self.pace(&name, throttle)?
        };
        if full || wait.is_none() {
            self.execute("UPDATE steps SET throttle = ? WHERE id = ?", params![name, lease.key()])?;
        }
        let Some(wait) = wait else { return Ok(true) };
        self.put_back(lease, State::Pending, wait)?;
        self.step_aside(lease.key()).map(|()| false)
    }

    /// Takes a start from a rate, or says how many milliseconds to wait.
    fn pace(&self, name: &str, throttle: &Throttle) -> Result<Option<i64>> {
        let Some(rate) = throttle.rate else { return Ok(None) };
        let stored = self.optional("SELECT next, promised FROM paces WHERE name = ?", [name])?;
        let (mut pace, now) = (
            stored.map_or_else(Pace::default, |(next, promised)| Pace { next, promised }),
            self.now.steady * 1000,
        );
        let turn = pace.admit(now, rate.interval_micros());
        self.execute(
            "INSERT INTO paces VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET next = ?2, promised = ?3",
            params![name, pace.next, pace.promised],
        )?;
        Ok(turn.err().map(|turn| (turn - now) / 1000))
    }

    /// Calls the step that has waited longest for a lane.
    pub(super) fn free_lane(&self, run: RunSeq, throttle: &Throttle) -> Result<()> {
        let next = self.optional(
            "SELECT id FROM steps WHERE throttle = (SELECT namespace FROM runs WHERE seq = ?) || '/' || ? AND status = 'pending' AND due > ? AND need IS NULL ORDER BY due",
            params![run, throttle.name, self.now.steady],
        )?;
        next.map_or(Ok(()), |(step,)| self.put(step, State::Pending, 0))
    }

    /// The steady clock starts again at a reboot, so all that was set on it is set anew from the wall clock.
    pub(super) fn adopt_boot(&self) -> Result<()> {
        const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
        // A server's steady clock never starts again.
        let boot = if self.is_shared() { Ok(String::new()) } else { std::fs::read_to_string(BOOT_ID) };
        let boot = &*boot.map_err(|cause| Error::internal(format!("cannot read {BOOT_ID}: {cause}")))?;
        if self.setting("boot")?.as_deref() == Some(boot) {
            return Ok(());
        }
        let now = [self.now.steady, self.now.wall];
        self.execute(
            "UPDATE steps SET wake = ?1 + wake_at - ?2 WHERE status <> 'succeeded' AND wake IS NOT NULL",
            now,
        )?;
        self.execute(
            "UPDATE steps SET due = coalesce(wake, due) WHERE status = 'sleeping' AND status <> 'succeeded'",
            [],
        )?;
        self.execute("UPDATE steps SET due = 0 WHERE status = 'pending' AND status <> 'succeeded'", [])?;
        self.execute(
            "UPDATE steps SET due = coalesce(wake, 0) WHERE status = 'paused' AND status <> 'succeeded'",
            [],
        )?;
        self.execute("UPDATE runs SET deadline = ?1 + deadline_at - ?2 WHERE deadline IS NOT NULL", now)?;
        self.execute("DELETE FROM paces", [])?;
        self.set_setting("boot", Some(boot))
    }
}
