//! The registry of metrics, and ranking runs by them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::Stepwell;
use crate::error::{Code, Error, Result};
use crate::ledger::views::RunSummary;
use crate::ledger::{RunRef, Tx};
use crate::model::authority::{Action, Clearance};
use crate::model::metrics::{Gate, Metric};

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// If any are named, only these.
    pub runs: Vec<RunRef>,
    pub plan: Option<String>,
    /// A run must have all of these.
    pub tags: Vec<String>,
    /// The metric to rank by. Left out, it is that of the first gate, or else the newest run is first.
    pub by: Option<String>,
    /// Overrides the registry.
    pub higher_is_better: Option<bool>,
    /// A run must pass all of these.
    pub gates: Vec<Gate>,
    /// And every threshold in the registry.
    pub thresholds: bool,
    /// Only this many of the newest.
    pub most: Option<u32>,
}

#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Ranked {
    #[serde(flatten)]
    pub run: RunSummary,
    pub metrics: BTreeMap<String, f64>,
    pub passed: bool,
    pub failed_gates: Vec<String>,
}

impl Stepwell {
    /// Thresholds decide what gated steps may do, so this is guarded as the policy is.
    pub async fn define_metric(&self, metric: Metric) -> Result<()> {
        if metric.threshold.is_some_and(|threshold| !threshold.is_finite())
            || metric.name.trim().is_empty()
            || metric.name.len() > 256
        {
            return Err(Error::new(
                Code::Usage,
                "a metric needs a name of up to 256 bytes, and its threshold must be a finite number",
            ));
        }
        let namespace = self.namespace.clone();
        self.guarded(Action::Policy, move |tx, warrant| {
            tx.define_metric(&namespace, &metric)
                .and_then(|()| warrant.record(tx, "metric-add", &metric.name, json!(metric)))
        })
        .await
    }

    pub async fn remove_metric(&self, name: String) -> Result<()> {
        let namespace = self.namespace.clone();
        self.guarded(Action::Policy, move |tx, warrant| {
            tx.remove_metric(&namespace, &name)
                .and_then(|()| warrant.record(tx, "metric-remove", &name, json!({})))
        })
        .await
    }

    pub async fn metrics(&self) -> Result<Vec<Metric>> {
        let namespace = self.admit(Clearance::Viewer)?.clone();
        self.ledger().read(move |tx| tx.metric_registry(&namespace)).await
    }

    /// The best run first. One that lacks the metric comes last.
    pub async fn compare(&self, asked: Comparison) -> Result<Vec<Ranked>> {
        let (namespace, registry) = (self.namespace.clone(), self.metrics().await?);
        let gates = gates(&asked, &registry)?;
        let order = order(&asked, &gates, &registry)?;
        let rank = move |tx: &Tx<'_>| {
            let mut runs = asked.runs.clone();
            if runs.is_empty() {
                runs = tx.runs_to_compare(
                    &namespace,
                    asked.plan.as_deref(),
                    &asked.tags,
                    asked.most.map_or(usize::MAX, |most| most as usize),
                )?;
            }
            let ranked = tx.summaries_with_metrics(&runs)?.into_iter().map(|(run, metrics)| {
                let failed_gates: Vec<String> =
                    gates.iter().filter_map(|gate| gate.objection(&metrics)).collect();
                Ranked { run, metrics, passed: failed_gates.is_empty(), failed_gates }
            });
            Ok(Vec::from_iter(ranked))
        };
        let mut ranked = self.ledger().read(rank).await?;
        if let Some((metric, higher_is_better)) = order {
            // A misspelt name would leave the newest run first, as if it were the best.
            if ranked.iter().any(|run| run.passed)
                && !ranked.iter().any(|run| run.metrics.contains_key(&metric))
            {
                return Err(Error::new(
                    Code::NotFound,
                    format!("none of these runs has reported `{metric}`"),
                )
                .hint("without `--by`, `stepwell compare` shows what they have reported"));
            }
            let badness = |run: &Ranked| {
                run.metrics
                    .get(&metric)
                    .map_or(f64::INFINITY, |value| if higher_is_better { -value } else { *value })
            };
            ranked.sort_by(|a, b| badness(a).total_cmp(&badness(b)));
        }
        Ok(ranked)
    }
}

fn gates(asked: &Comparison, registry: &[Metric]) -> Result<Vec<Gate>> {
    let thresholds: Vec<Gate> = registry
        .iter()
        .filter(|metric| asked.thresholds && metric.threshold.is_some())
        .map(|metric| Gate::at_threshold(&metric.name))
        .collect();
    if asked.thresholds && thresholds.is_empty() {
        return Err(Error::new(Code::Usage, "no metric has a threshold")
            .hint("register one with `stepwell metric add`"));
    }
    asked.gates.iter().chain(&thresholds).map(|gate| gate.resolve(registry)).collect()
}

fn order(asked: &Comparison, gates: &[Gate], registry: &[Metric]) -> Result<Option<(String, bool)>> {
    let direction = |name: &str| {
        asked
            .higher_is_better
            .or_else(|| Some(registry.iter().find(|metric| metric.name == name)?.higher_is_better))
    };
    let Some(name) = &asked.by else {
        if asked.higher_is_better.is_some() && gates.is_empty() {
            return Err(
                Error::new(Code::Usage, "a direction needs a metric to rank by").hint("pass `--by METRIC`")
            );
        }
        let ranking =
            |gate: &Gate| Some((gate.metric.clone(), direction(&gate.metric).or(gate.favours_higher())?));
        return Ok(gates.first().and_then(ranking));
    };
    let unknown = || {
        Error::new(Code::Ambiguous, format!("nothing says whether a higher `{name}` is better"))
            .hint("pass `--higher` or `--lower`, or register it with `stepwell metric add`")
    };
    direction(name).map(|higher| Some((name.clone(), higher))).ok_or_else(unknown)
}
