//! Plans that run by the clock.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{PlanSource, Stepwell, Submission};
use crate::error::{Blame, Code, Error, Result};
use crate::ledger::{Commit, NewRun, Schedule};
use crate::model::authority::{Action, Clearance};
use crate::model::inputs::{self, Given, InputType};
use crate::model::names::Name;
use crate::model::schedule::Rule;

/// The input that gets the time of the tick, if the plan has it.
const TICK: &str = "scheduled_at";
/// How often a process looks for schedules that another has added.
const LOOK_EVERY: Duration = Duration::from_millis(500);

impl Stepwell {
    /// Adds or replaces a schedule. Each tick pins the plan's modules anew, and is checked against the policy.
    pub async fn add_schedule(
        &self,
        name: Name,
        rule: Rule,
        source: PlanSource,
        mut given: Vec<(String, Given)>,
    ) -> Result<Schedule> {
        let warrant = self.authorise(Action::Schedules).await?;
        rule.ticks()?;
        let (stored, _) = self.prepare(source).await?;
        let declared = &stored.plan.head.inputs;
        if declared.values().any(|input| input.kind == InputType::File) {
            return Err(Error::new(
                Code::ScheduleInvalid,
                "a plan that is scheduled can have no file as an input",
            )
            .hint("grant the file's directory instead"));
        }
        given.extend(declared.contains_key(TICK).then(|| (TICK.into(), Given::Value(json!("")))));
        let (values, namespace) = (inputs::bind(declared, given)?, self.namespace.clone());
        let add = self.ledger().write(Commit::Synced, move |tx| {
            warrant.record(tx, "schedule-add", &name, json!({ "rule": rule, "plan": stored.digest }))?;
            tx.put_schedule((&namespace, &name), &warrant.actor, &rule, &values, &stored.plan.text())
        });
        add.await
    }

    pub async fn remove_schedule(&self, name: Name) -> Result<()> {
        let namespace = self.namespace.clone();
        self.guarded(Action::Schedules, move |tx, warrant| {
            tx.remove_schedule(&namespace, &name)
                .and_then(|()| warrant.record(tx, "schedule-remove", &name, json!({})))
        })
        .await
    }

    pub async fn schedules(&self) -> Result<Vec<Schedule>> {
        let namespace = self.admit(Clearance::Viewer)?.clone();
        self.ledger().read(move |tx| tx.schedules(&namespace)).await
    }

    /// Starts the runs of the ticks that have come, in every namespace, and says when to call again.
    pub async fn tick_schedules(&self) -> Result<Duration> {
        self.admit(Clearance::Home)?;
        let ((due, next), now) = self.ledger().glance(|tx| Ok((tx.due_schedules()?, tx.time()))).await?;
        let mut pause =
            next.map_or(LOOK_EVERY, |millis| Duration::from_millis(millis as u64).min(LOOK_EVERY));
        for schedule in due {
            let ticks = schedule.rule.ticks()?;
            let (tick, too_late) = ticks.choose(schedule.rule.catch_up, schedule.next_at.unwrap_or(now), now);
            let run = match self.in_namespace(schedule.namespace.clone()).run_of(&schedule, tick).await {
                Ok(_) if too_late => Err("it was missed".into()),
                Err(error) if error.code.blame() == Blame::Host => return Err(error),
                run => run.map_err(|error| error.message),
            };
            let next = ticks.after(tick);
            self.ledger().write(Commit::Synced, move |tx| tx.tick(&schedule, next, run)).await?;
            pause = Duration::ZERO;
        }
        Ok(pause)
    }

    async fn run_of(&self, schedule: &Schedule, tick: Timestamp) -> Result<NewRun> {
        let value = |(name, value): (&String, &serde_json::Value)| {
            (name.clone(), Given::Value(if name == TICK { json!(tick) } else { value.clone() }))
        };
        let submission = Submission {
            inputs: schedule.inputs.iter().map(value).collect(),
            tags: vec![format!("schedule:{}", schedule.name)],
            ..Submission::default()
        };
        let (run, _) = self.new_run(PlanSource::value(schedule.plan.clone()), submission).await?;
        self.take_place().await?;
        Ok(NewRun { actor: format!("schedule:{}", schedule.name), ..run })
    }
}
