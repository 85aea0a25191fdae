//! The numbers that runs have reported, and the registry that says what they mean.

use std::collections::BTreeMap;

use super::RunRef;
use super::slots::Slot;
use super::tx::{Json, Tx, params};
use super::views::RunSummary;
use crate::error::{Code, Error, Result};
use crate::model::metrics::Metric;
use crate::model::names::Name;

const METRICS: &str = "SELECT name, value FROM metrics WHERE run = ?";

impl Tx<'_> {
    /// Of two steps that report under one name, the later in the plan counts, whichever finishes first.
    pub(super) fn keep_metrics(&self, slot: Slot, metrics: &BTreeMap<String, f64>) -> Result<()> {
        let rank = i64::from(slot.node) << 32 | i64::from(slot.item.unwrap_or_default());
        for (name, value) in metrics {
            self.execute(
                "INSERT INTO metrics VALUES (?1, ?2, ?3, ?4) ON CONFLICT (run, name) DO UPDATE SET rank = ?3, value = ?4 WHERE metrics.rank <= ?3",
                params![slot.run(), name, rank, value],
            )?;
        }
        Ok(())
    }

    pub fn metrics_of(&self, run: &RunRef) -> Result<BTreeMap<String, f64>> {
        Ok(self.all(METRICS, [run.seq])?.into_iter().collect())
    }

    pub fn summaries_with_metrics(
        &self,
        runs: &[RunRef],
    ) -> Result<Vec<(RunSummary, BTreeMap<String, f64>)>> {
        let runs = Vec::from_iter(runs.iter().map(|run| run.seq));
        let metrics = self.all_of_each(METRICS, &runs)?.into_iter().map(BTreeMap::from_iter);
        Ok(self.summaries(&runs)?.into_iter().zip(metrics).collect())
    }

    /// Real runs of a plan that have all of these tags, newest first. Without a filter, those that have any metric.
    pub fn runs_to_compare(
        &self,
        namespace: &Name,
        plan: Option<&str>,
        tags: &[String],
        most: usize,
    ) -> Result<Vec<RunRef>> {
        let (mut found, mut before) = (Vec::new(), i64::MAX);
        while found.len() < most {
            let mut rows: Vec<(_, _, Json<Vec<String>>)> = match (plan, tags) {
                (None, []) => self.all(
                    "SELECT seq, id, tags FROM metrics CROSS JOIN runs WHERE seq = run AND run < ?2 AND +namespace = ?1
                     AND dry = 0 ORDER BY run DESC LIMIT 512",
                    params![namespace, before],
                )?,
                _ => self.all(
                    "SELECT seq, id, tags FROM runs WHERE namespace = ? AND deleted IS NULL AND seq < ? AND dry = 0
                     AND name = coalesce(?, name) AND (? OR tags <> '[]') ORDER BY seq DESC LIMIT 512",
                    params![namespace, before, plan, tags.is_empty()],
                )?,
            };
            rows.dedup_by_key(|(seq, ..)| *seq);
            let Some((last, ..)) = rows.last() else { break };
            before = *last;
            let tagged = rows.into_iter().filter(|(.., Json(has))| tags.iter().all(|tag| has.contains(tag)));
            found.extend(tagged.map(|(seq, id, _)| RunRef { seq, id }).take(most - found.len()));
        }
        Ok(found)
    }

    pub fn define_metric(&self, namespace: &Name, metric: &Metric) -> Result<()> {
        self.execute(
            "INSERT INTO metric_registry VALUES (?, ?, ?) ON CONFLICT (namespace, name) DO UPDATE SET metric = excluded.metric",
            params![namespace, metric.name, Json(metric)],
        )
    }

    pub fn remove_metric(&self, namespace: &Name, name: &str) -> Result<()> {
        match self.changes(
            "DELETE FROM metric_registry WHERE namespace = ? AND name = ?",
            params![namespace, name],
        )? {
            false => Err(Error::new(Code::NotFound, format!("no metric `{name}` is registered"))
                .hint("`stepwell metric list` shows them")),
            _ => Ok(()),
        }
    }

    pub fn metric_registry(&self, namespace: &Name) -> Result<Vec<Metric>> {
        Ok(self
            .column("SELECT metric FROM metric_registry WHERE namespace = ? ORDER BY name", [namespace])?
            .into_iter()
            .map(|Json(metric)| metric)
            .collect())
    }
}
