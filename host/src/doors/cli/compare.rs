//! `stepwell metric` and `stepwell compare`.

use std::collections::BTreeSet;

use clap::{Args, Subcommand};
use serde_json::json;
use stepwell::{Gate, Metric, Ranked, Result};

use super::output::{columns, one_line, table};
use super::{Exit, Session};
use crate::doors::ops::{Compare, ListMetrics, PutMetric, RemoveMetric};

#[derive(Args)]
#[group(id = "direction", multiple = false)]
pub struct Direction {
    /// A higher value is better
    #[arg(long)]
    higher: bool,
    /// A lower value is better
    #[arg(long)]
    lower: bool,
}

#[derive(Subcommand)]
pub enum MetricCommand {
    /// Give a metric its direction, and its threshold
    #[command(mut_group("direction", |group| group.required(true)))]
    Add {
        name: String,
        #[command(flatten)]
        direction: Direction,
        /// The worst value that passes
        #[arg(long, allow_negative_numbers = true)]
        threshold: Option<f64>,
        /// A label for metrics that belong together
        #[arg(long)]
        group: Option<String>,
    },
    /// List the registered metrics
    List,
    /// Forget what was said of a metric
    Remove { name: String },
}

#[derive(Args)]
pub struct CompareArgs {
    /// Only these runs
    #[arg(conflicts_with_all = ["plan", "tag"])]
    runs: Vec<String>,
    /// Only runs of the plan that has this name
    #[arg(long, value_name = "NAME")]
    plan: Option<String>,
    /// Only runs that have this tag
    #[arg(long)]
    tag: Vec<String>,
    /// The metric to rank by
    #[arg(long, value_name = "METRIC", alias = "sort")]
    by: Option<String>,
    #[command(flatten)]
    direction: Direction,
    /// METRIC:OP:VALUE with lt, le, gt or ge, or METRIC alone for its threshold; a run must pass every gate
    #[arg(long)]
    gate: Vec<Gate>,
    /// Gate on every registered threshold
    #[arg(long)]
    thresholds: bool,
}

impl Session {
    pub(super) async fn metric(&self, command: MetricCommand) -> Result<Exit> {
        match command {
            MetricCommand::Add { name, direction, threshold, group } => {
                let metric = self
                    .guarded(PutMetric { name, higher_is_better: direction.higher, threshold, group })
                    .await?;
                self.done(&metric, || list(std::slice::from_ref(&metric)))
            }
            MetricCommand::List => {
                let metrics = self.door.call(ListMetrics {}).await?;
                self.done(&metrics, || list(&metrics))
            }
            MetricCommand::Remove { name } => {
                self.guarded(RemoveMetric { name: name.clone() }).await?;
                self.done(&json!({ "name": name }), || format!("Removed the metric {}.", one_line(&name)))
            }
        }
    }

    pub(super) async fn compare(&self, args: CompareArgs) -> Result<Exit> {
        let CompareArgs { runs, plan, tag: tags, by, direction, gate: gates, thresholds } = args;
        let higher_is_better = (direction.higher || direction.lower).then_some(direction.higher);
        let gated = thresholds || !gates.is_empty();
        let ranked = self
            .door
            .call(Compare { runs, plan, tags, by, higher_is_better, gates, thresholds, limit: None })
            .await?;
        self.output.result(&ranked, || ranking(&ranked, gated))?;
        Ok(if ranked.iter().any(|run| run.passed) { Exit::Done } else { Exit::Failed })
    }
}

fn list(metrics: &[Metric]) -> String {
    if metrics.is_empty() {
        return "No metrics. `stepwell metric add` registers one.".into();
    }
    let row = |metric: &Metric| {
        let (better, threshold) = (
            if metric.higher_is_better { "higher" } else { "lower" },
            metric.threshold.map(|value| value.to_string()),
        );
        [
            one_line(&metric.name),
            better.into(),
            threshold.unwrap_or_default(),
            one_line(metric.group.as_deref().unwrap_or_default()),
        ]
    };
    table(["METRIC", "BETTER", "THRESHOLD", "GROUP"], metrics.iter().map(row))
}

fn ranking(runs: &[Ranked], gated: bool) -> String {
    if runs.is_empty() {
        return "No run matches.".into();
    }
    let names: BTreeSet<&String> = runs.iter().flat_map(|run| run.metrics.keys()).collect();
    let header = ["RUN", "PLAN", "STATUS"]
        .map(String::from)
        .into_iter()
        .chain(names.iter().map(|name| one_line(name)))
        .chain(gated.then(|| "GATES".into()));
    let row = |ranked: &Ranked| {
        let values =
            names.iter().map(|name| ranked.metrics.get(*name).map_or_else(|| "-".into(), f64::to_string));
        let verdict = if ranked.passed {
            "pass".into()
        } else {
            format!("fails {}", one_line(&ranked.failed_gates.join(", ")))
        };
        [ranked.run.id.clone(), one_line(&ranked.run.plan), ranked.run.status.to_string()]
            .into_iter()
            .chain(values)
            .chain(gated.then_some(verdict))
            .collect()
    };
    columns(header.collect(), runs.iter().map(row))
}
