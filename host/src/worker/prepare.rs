//! All that can end, put off or answer an attempt before a guest is started.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Crew;
use super::scope::Results;
use crate::error::{Code, Error, Result};
use crate::journal::Journal;
use crate::ledger::{Awaited, Commit, Lease, Opening, Success, Tx, Verdict};
use crate::model::document::check_depth;
use crate::model::plan::StepData;

pub(super) enum Prepared {
    Run(StepData, Arc<Journal>),
    Done(Success),
    /// The ledger has moved the step on, and the lease is over.
    Settled,
}

fn done(output: Option<String>) -> Prepared {
    Prepared::Done(Success { output, ..Success::default() })
}

impl Crew {
    pub(super) async fn prepare(&self, lease: &Lease, results: &mut Results) -> Result<Prepared> {
        let (step, is_item) = (lease.step(), lease.carried.locals.contains_key("item"));
        let policy = self.outside.recent_policy(&lease.context.namespace).await?;
        policy.permit(step)?;
        check_rounds(lease)?;
        results.load(&self.outside.ledger, lease).await?;
        // Once a step has a journal, its effects may have happened, whatever an edit did to its condition.
        if !lease.carried.has_journal && !step.is_wanted(&results.scope(lease, None), is_item)? {
            return Ok(Prepared::Done(Success { verdict: Verdict::Skipped, ..Success::default() }));
        }
        if !is_item {
            self.check_gates(lease).await?;
            let items = step.items(&results.scope(lease, None))?;
            if let Some(items) = items {
                return self.expand(lease, items).await;
            }
        }
        if step.spec.sleep.is_some() || step.spec.wait_for.is_some() {
            return self.await_event(lease).await;
        }
        let data = step.evaluate(&results.scope(lease, None))?;
        if step.module.is_none() {
            data.input.iter().try_for_each(check_depth)?;
            return Ok(done(data.input.map(|output| output.to_string())));
        }
        if !is_item {
            self.pass_gate(lease, || json!({ "input": data.input, "args": data.args, "env": data.env }))
                .await?;
        }
        if let Some(throttle) = step.spec.throttle.clone()
            && !self.ask(lease, move |tx, lease| tx.admit(lease, &throttle)).await?
        {
            return Ok(Prepared::Settled);
        }
        if step.spec.grants.workspace && self.outside.ledger.is_shared() {
            let (outside, lease) = (self.outside.clone(), lease.clone());
            crate::blocking(move || crate::mirror::refresh(&outside.home, &outside.ledger, &lease)).await?;
        }
        let key = data
            .key
            .clone()
            .filter(|_| !lease.context.dry)
            .map(|key| (key, step.binding(&data, &lease.context.files)));
        let opening = match lease.carried.has_journal || key.is_some() {
            true => self.ask(lease, move |tx, lease| tx.open_journal(lease, key)).await?,
            false => Opening::Execute(None),
        };
        Ok(match opening {
            Opening::Execute(recorded) => Prepared::Run(
                data,
                Journal::new(
                    self.outside.clone(),
                    lease.clone(),
                    step.spec.limits.resolve(&policy.limits),
                    recorded,
                )?,
            ),
            Opening::Reuse(success) => Prepared::Done(success),
            Opening::Settled => Prepared::Settled,
        })
    }

    async fn ask<T: Send + 'static>(
        &self,
        lease: &Lease,
        operation: impl FnOnce(&Tx<'_>, &Lease) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let lease = lease.clone();
        self.outside.ledger.write(Commit::Unsynced, move |tx| operation(tx, &lease)).await
    }

    async fn check_gates(&self, lease: &Lease) -> Result<()> {
        if lease.step().spec.gates.is_empty() {
            return Ok(());
        }
        let read = |tx: &Tx<'_>, lease: &Lease| {
            Ok((tx.metrics_of(&lease.context.run)?, tx.metric_registry(&lease.context.namespace)?))
        };
        let (metrics, registry) = self.ask(lease, read).await?;
        let mut objections = Vec::new();
        for gate in &lease.step().spec.gates {
            objections.extend(gate.resolve(&registry)?.objection(&metrics));
        }
        match objections.as_slice() {
            [] => Ok(()),
            failed => {
                Err(Error::new(Code::Gate, format!("the run's metrics do not pass {}", failed.join(", "))))
            }
        }
    }

    async fn expand(&self, lease: &Lease, items: Vec<Value>) -> Result<Prepared> {
        items.iter().try_for_each(check_depth)?;
        let spec = &lease.step().spec;
        self.pass_gate(
            lease,
            || json!({ "items": items, "input": spec.input, "args": spec.args, "env": spec.env }),
        )
        .await?;
        let (lease, items): (_, Vec<String>) = (lease.clone(), items.iter().map(Value::to_string).collect());
        // An empty list is done at once, which must be synced.
        self.outside
            .ledger
            .write(Commit::Synced, move |tx| tx.expand(&lease, &items))
            .await
            .map(|()| Prepared::Settled)
    }

    async fn await_event(&self, lease: &Lease) -> Result<Prepared> {
        let spec = &lease.step().spec;
        let awaited = if lease.context.dry {
            Awaited::TimeIsUp
        } else {
            self.ask(lease, |tx, lease| tx.await_event(lease)).await?
        };
        match (awaited, &spec.wait_for, spec.timeout) {
            (Awaited::NotYet, ..) => Ok(Prepared::Settled),
            (Awaited::Signal(data), ..) => Ok(done(Some(data))),
            (Awaited::TimeIsUp, None, _) => Ok(done(None)),
            (Awaited::TimeIsUp, Some(name), Some(timeout)) if !lease.context.dry => {
                Err(Error::new(Code::Timeout, format!("the signal `{name}` did not come within {timeout}")))
            }
            (Awaited::TimeIsUp, Some(name), _) => {
                Err(Error::new(Code::DryRun, format!("it would wait for the signal `{name}`")))
            }
        }
    }

    /// Holds a step that asks for approval until a person has seen this `data`.
    async fn pass_gate(&self, lease: &Lease, data: impl FnOnce() -> Value) -> Result<()> {
        let step = lease.step();
        let (true, false, Some(module), Some(digest)) =
            (step.spec.approve, lease.context.dry, &step.spec.module, step.digest())
        else {
            return Ok(());
        };
        let mut shown =
            vec![format!("run {} ({digest})", module.to_string().split('@').next().unwrap_or_default())];
        let data = data();
        let given = data
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| ![json!(null), json!([]), json!({})].contains(value));
        shown.extend(given.map(|(name, value)| format!("{name} = {value}")));
        shown.extend(
            step.spec.script.iter().flat_map(|script| script.lines()).map(|line| format!("script | {line}")),
        );
        shown.extend(step.spec.grants.in_words().into_iter().map(|grant| format!("it may {grant}")));
        shown.extend(
            (lease.carried.rounds_used > 0).then(|| format!("round = {}", lease.carried.rounds_used)),
        );
        self.ask(lease, move |tx, lease| tx.pass_gate(lease, shown)).await?
    }
}

fn check_rounds(lease: &Lease) -> Result<()> {
    let Some((most, _)) = lease.step().spec.rounds().filter(|(most, _)| lease.carried.rounds_used >= *most)
    else {
        return Ok(());
    };
    let last = lease
        .carried
        .locals
        .get("previous")
        .and_then(|previous| previous["error"].as_str())
        .filter(|_| lease.step().spec.agent.is_some());
    let message = last.map_or_else(
        || format!("`until` is still false after {most} rounds"),
        |error| format!("it failed {most} times, last with: {error}"),
    );
    Err(Error::new(Code::RepeatLimit, message).hint("`stepwell retry RUN` gives it as many again"))
}
