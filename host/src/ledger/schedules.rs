//! Schedules. A tick moves `next_at` and starts its run in one transaction, so it does so once.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::submit::NewRun;
use super::tx::{Json, Tx, params};
use super::views::timestamp;
use crate::error::{Code, Error, Result};
use crate::model::names::Name;
use crate::model::schedule::{Overlap, Rule};
use crate::model::state::State;

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Schedule {
    pub name: Name,
    pub namespace: Name,
    pub rule: Rule,
    pub added_by: String,
    #[schemars(with = "Option<String>")]
    pub next_at: Option<Timestamp>,
    pub last_run: Option<String>,
    /// Why the last tick started no run.
    pub last_note: Option<String>,
    pub inputs: Map<String, Value>,
    pub plan: Value,
    #[serde(skip)]
    id: i64,
    /// Its last run has not ended.
    #[serde(skip)]
    is_busy: bool,
}

const MAX_SCHEDULES: u32 = 1000;

impl Tx<'_> {
    /// One that takes the place of another keeps its last run, and its next tick if it has the same ticks.
    pub fn put_schedule(
        &self,
        (namespace, name): (&Name, &Name),
        actor: &str,
        rule: &Rule,
        inputs: &Map<String, Value>,
        plan: &str,
    ) -> Result<Schedule> {
        let first = rule.ticks()?.after(self.time());
        let first = first.ok_or_else(|| Error::new(Code::ScheduleInvalid, "this cron line never ticks"))?;
        let old = self.schedule_id(namespace, name)?.map(|id| self.schedule(id)).transpose()?;
        if old.is_none()
            && self.value::<u32>("SELECT count(*) FROM schedules WHERE namespace = ?", [namespace])?
                >= MAX_SCHEDULES
        {
            return Err(Error::new(
                Code::ScheduleInvalid,
                format!("a namespace has at most {MAX_SCHEDULES} schedules"),
            ));
        }
        let timing = |rule: &Rule| (rule.cron.clone(), rule.time_zone.clone(), rule.every);
        let next_at =
            old.as_ref().filter(|old| timing(&old.rule) == timing(rule)).and_then(|old| old.next_at);
        // A new id keeps a tick that was prepared from the old plan from starting.
        let id = old.map(|old| old.id);
        let last_run: Option<i64> =
            self.value("SELECT (SELECT last_run FROM schedules WHERE id = ?)", [id])?;
        self.execute("DELETE FROM schedules WHERE id = ?", [id])?;
        self.schedule(self.insert(
            "INSERT INTO schedules (namespace, name, added_by, next_at, last_run, rule, inputs, plan) VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            params![namespace, name, actor, next_at.unwrap_or(first).as_millisecond(), last_run, Json(rule), Json(inputs), plan],
        )?)
    }

    fn schedule_id(&self, namespace: &Name, name: &Name) -> Result<Option<i64>> {
        self.value("SELECT (SELECT id FROM schedules WHERE namespace = ? AND name = ?)", [namespace, name])
    }

    pub fn remove_schedule(&self, namespace: &Name, name: &Name) -> Result<()> {
        let id = self.schedule_id(namespace, name)?.ok_or_else(|| {
            Error::new(Code::NotFound, format!("there is no schedule `{name}`"))
                .hint("`stepwell schedule list` shows them")
        })?;
        self.execute("DELETE FROM schedules WHERE id = ?", [id])
    }

    fn schedule(&self, id: i64) -> Result<Schedule> {
        let (name, namespace, Json(rule), added_by, next_at, last_run, state, last_note, Json(inputs), Json(plan)) = self.one(
            "SELECT schedules.name, schedules.namespace, rule, added_by, next_at, runs.id, status, last_note, schedules.inputs, schedules.plan
             FROM schedules LEFT JOIN runs ON seq = last_run WHERE schedules.id = ?",
            [id],
        )?;
        let (next_at, is_busy) =
            (Option::map(next_at, timestamp), Option::is_some_and(state, |state: State| !state.is_final()));
        Ok(Schedule {
            name,
            namespace,
            rule,
            added_by,
            next_at,
            last_run,
            last_note,
            inputs,
            plan,
            id,
            is_busy,
        })
    }

    pub fn schedules(&self, namespace: &Name) -> Result<Vec<Schedule>> {
        let ids = self.column("SELECT id FROM schedules WHERE namespace = ? ORDER BY name", [namespace])?;
        ids.into_iter().map(|id| self.schedule(id)).collect()
    }

    /// A few of those whose tick has come and need not wait, and the milliseconds until the next one of any other.
    pub fn due_schedules(&self) -> Result<(Vec<Schedule>, Option<i64>)> {
        let ticking: Vec<(i64, Json<Rule>, Option<State>)> = self.all(
            "SELECT id, rule, (SELECT status FROM runs WHERE seq = last_run) FROM schedules WHERE next_at <= ? ORDER BY next_at",
            [self.now.wall],
        )?;
        let free = ticking.into_iter().filter(|(_, Json(rule), last)| {
            rule.overlap != Overlap::Wait || last.is_none_or(State::is_final)
        });
        let ids = free.map(|(id, ..)| id).take(64);
        let next: Option<i64> =
            self.value("SELECT min(next_at) FROM schedules WHERE next_at > ?", [self.now.wall])?;
        let due = ids.map(|id| self.schedule(id)).collect::<Result<_>>()?;
        Ok((due, next.map(|next| next - self.now.wall)))
    }

    /// Drops the ticks up to now.
    pub(super) fn restart_schedules(&self) -> Result<()> {
        for id in self.column("SELECT id FROM schedules", [])? {
            let next = self.schedule(id)?.rule.ticks()?.after(self.time());
            self.execute(
                "UPDATE schedules SET next_at = ? WHERE id = ?",
                params![next.map(Timestamp::as_millisecond), id],
            )?;
        }
        Ok(())
    }

    /// Deals with a tick of a schedule as it was `seen`, unless another process has. `run` is its run, or why it has none.
    pub fn tick(&self, seen: &Schedule, next: Option<Timestamp>, run: Result<NewRun, String>) -> Result<()> {
        let unchanged = "SELECT EXISTS (SELECT 1 FROM schedules WHERE id = ? AND next_at = ?)";
        if !self.value(unchanged, params![seen.id, seen.next_at.map(Timestamp::as_millisecond)])? {
            return Ok(());
        }
        let overlaps = self.schedule(seen.id)?.is_busy && seen.rule.overlap != Overlap::Allow;
        let (last_run, note) = match run {
            Ok(_) if overlaps => (None, Some("its last run had not ended".to_owned())),
            Ok(new) => (Some(self.submit(&new)?.0.seq), None),
            Err(why) => (None, Some(why)),
        };
        self.execute(
            "UPDATE schedules SET next_at = ?, last_run = coalesce(?, last_run), last_note = ? WHERE id = ?",
            params![next.map(Timestamp::as_millisecond), last_run, note, seen.id],
        )
    }
}
