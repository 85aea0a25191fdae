//! `stepwell schedule`.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;
use stepwell::{Name, Overlap, Result, Rule, Schedule, Span};

use super::output::{one_line, table};
use super::{Exit, Session};
use crate::doors::ops::{ListSchedules, PutSchedule, RemoveSchedule, read_plan};

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Run a plan by the clock, while any `serve` or `work` is up; the same name replaces a schedule
    #[command(group = clap::ArgGroup::new("when").required(true))]
    Add {
        name: Name,
        plan: PathBuf,
        /// Such as "30 9 * * MON-FRI"
        #[arg(long, group = "when", value_name = "LINE")]
        cron: Option<String>,
        /// The cron line's, such as Europe/Berlin [default: UTC]
        #[arg(long, alias = "tz", conflicts_with = "every", value_name = "ZONE")]
        time_zone: Option<String>,
        /// Instead of a cron line: an interval, such as 15m
        #[arg(long, group = "when", value_name = "DURATION")]
        every: Option<Span>,
        /// A value for one of the plan's inputs
        #[arg(long = "input", short, value_name = "NAME=VALUE", value_parser = super::args::pair)]
        inputs: Vec<(String, String)>,
        /// What a tick does while the last run has not ended: skip, wait or allow
        #[arg(long, default_value_t = Rule::default().overlap)]
        overlap: Overlap,
        /// How many of the latest ticks get a run after some were missed
        #[arg(long, value_name = "N", default_value_t = Rule::default().catch_up)]
        catch_up: u32,
    },
    /// List the schedules
    List,
    /// Remove a schedule; its runs stay
    Remove { name: Name },
}

impl Session {
    pub(super) async fn schedule(&self, command: ScheduleCommand) -> Result<Exit> {
        match command {
            ScheduleCommand::Add { name, plan, cron, time_zone, every, inputs, overlap, catch_up } => {
                let ((plan, file), rule) =
                    (read_plan(&plan)?, Rule { cron, time_zone, every, overlap, catch_up });
                let put =
                    PutSchedule { name, rule, plan, file, inputs: Default::default(), typed_inputs: inputs };
                let schedule = self.guarded(put).await?;
                self.done(&schedule, || list(std::slice::from_ref(&schedule)))
            }
            ScheduleCommand::List => {
                let schedules = self.door.call(ListSchedules {}).await?;
                self.done(&schedules, || list(&schedules))
            }
            ScheduleCommand::Remove { name } => {
                self.guarded(RemoveSchedule { name: name.clone() }).await?;
                self.done(&json!({ "name": name }), || format!("Removed the schedule {name}."))
            }
        }
    }
}

fn list(schedules: &[Schedule]) -> String {
    if schedules.is_empty() {
        return "No schedules. `stepwell schedule add` makes one.".into();
    }
    let row = |Schedule { name, rule, next_at, last_run, last_note, .. }: &Schedule| {
        let cron = || {
            format!(
                "{} ({})",
                rule.cron.as_deref().unwrap_or_default(),
                rule.time_zone.as_deref().unwrap_or("UTC")
            )
        };
        [
            name.to_string(),
            one_line(&rule.every.map_or_else(cron, |every| format!("every {every}"))),
            next_at.map_or_else(|| "never".into(), |at| format!("{at:.0}")),
            last_run.clone().unwrap_or_default(),
            last_note
                .as_ref()
                .map(|why| format!("the last tick had no run: {}", one_line(why)))
                .unwrap_or_default(),
        ]
    };
    table(["SCHEDULE", "WHEN", "NEXT", "LAST RUN", "NOTE"], schedules.iter().map(row))
}
