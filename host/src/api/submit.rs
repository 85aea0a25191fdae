//! From a plan and its inputs to a run.

use serde::Serialize;

use super::Stepwell;
use super::source::PlanSource;
use super::workspace::InputFiles;
use crate::error::{Code, Error, Result};
use crate::ledger::{Commit, ELSEWHERE, NewRun, Rest, RunRef, Submitted, Tx, WorkerId};
use crate::model::authority::Clearance;
use crate::model::inputs::{self, Given, InputType};
use crate::model::plan::MAX_KEY_BYTES;
use crate::worker::Worker;

/// What a caller that will report the result wants of an earlier run of the same plan and inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Rerun {
    /// Join or continue it, as `stepwell run` does.
    Continue,
    New,
}

#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub inputs: Vec<(String, Given)>,
    /// Names the run for good: the same key gives the same run.
    pub key: Option<String>,
    /// Beside the plan's own.
    pub tags: Vec<String>,
    /// Run the steps, but send no effect and publish no file. It joins nothing, is never joined and binds no key.
    pub dry_run: bool,
}

struct Entered {
    run: RunRef,
    how: Submitted,
    rest: Rest,
    is_active: bool,
    syncs: u64,
}

/// A fault after a run has started must not pass for a refusal.
fn submitted(run: &RunRef, error: Error) -> Error {
    // This code says that nothing has changed.
    let code = if error.code == Code::LedgerInterrupted { Code::Ledger } else { error.code };
    Error { code, ..error }
        .at(format_args!("run {} was submitted, but cannot be shown", run.id))
        .hint("do not submit it again; ask for it by its id")
}

impl Stepwell {
    /// Submits a plan, and works on it in this process until it has ended or needs a person. Only a key makes this
    /// find an earlier run.
    pub async fn run(&self, source: PlanSource, submission: Submission) -> Result<crate::RunView> {
        let worker = self.worker(Self::DEFAULT_LEASE).await?;
        let run = self.submit(source, submission).await?;
        worker.work_on(&run).await?;
        self.show(&run).await
    }

    /// Queues a run for any worker. Only a key makes this find an earlier one.
    pub async fn submit(&self, source: PlanSource, submission: Submission) -> Result<RunRef> {
        Ok(self.enter(source, submission, None, true, Commit::Synced).await?.run)
    }

    /// As [`Self::submit`], and shows the run once it has ended or needs a person, or as it is when `patience` ends. With
    /// `rerun`, an earlier run is looked for as by [`Self::start`], for a caller in another process.
    pub async fn enqueue(
        &self,
        source: PlanSource,
        submission: Submission,
        rerun: Option<Rerun>,
        patience: Option<impl Future<Output = ()>>,
    ) -> Result<(crate::RunView, Submitted)> {
        // A caller that waits is told nothing yet, so its run can share the sync of its first steps.
        let commit = if patience.is_some() { Commit::Unsynced } else { Commit::Synced };
        let entered =
            self.enter(source, submission, rerun.map(|_| ELSEWHERE), rerun != Some(Rerun::Continue), commit);
        let Entered { run, how, mut rest, is_active, syncs } = entered.await?;
        let wait = async {
            if self.next_look(&mut rest).await {
                let view = self.show(&run).await?;
                if !view.run.status.is_active() {
                    return Ok(Some(view));
                }
            }
            self.wait_for(&run, rest).await.map(|_| None)
        };
        let seen = match patience.filter(|_| is_active) {
            Some(patience) => tokio::select! { seen = wait => seen, () = patience => Ok(None) },
            None => Ok(None),
        };
        self.ledger().sync_since(syncs).await.map_err(|error| {
            error
                .at(format_args!("run {} has started, but may not be on disk", run.id))
                .hint("ask for it by its id before you submit it again")
        })?;
        let shown = match seen.transpose() {
            Some(view) => view,
            None => self.show(&run).await,
        };
        Ok((shown.map_err(|error| submitted(&run, error))?, how))
    }

    /// As [`Self::submit`], for a caller that will work and wait. Unless `new`, an earlier run of the same
    /// plan and inputs is joined or continued rather than repeated. Call [`Self::reported`] once the result is passed on.
    pub async fn start(
        &self,
        source: PlanSource,
        submission: Submission,
        new: bool,
        caller: &Worker,
    ) -> Result<(RunRef, Submitted)> {
        self.enter(source, submission, Some(caller.id()), new, Commit::Synced)
            .await
            .map(|entered| (entered.run, entered.how))
    }

    async fn enter(
        &self,
        source: PlanSource,
        given: Submission,
        caller: Option<WorkerId>,
        fresh: bool,
        commit: Commit,
    ) -> Result<Entered> {
        self.admit(Clearance::Agent)?;
        let key = given.key.clone();
        let (run, copies) = match self.new_run(source, given).await {
            Ok(prepared) => prepared,
            Err(refusal) => return Err(self.with_run_of(key, refusal).await),
        };
        let run = NewRun { caller, fresh, ..run };
        // A caller that asks again under its key must get its run, however full the queue is.
        let refusal = if self.bearer.is_some() { self.take_place().await.err() } else { None };
        let submit = move |tx: &Tx<'_>| {
            if refusal.is_none() && (run.fresh || run.key.is_some()) {
                tx.past_refusal();
            }
            let (new, (run, how)) = (&run, tx.submit(&run)?);
            if how == Submitted::Started {
                refusal.map_or(Ok(()), Err)?;
                // Here, since the caller may stop waiting before the answer comes.
                copies.keep();
            }
            let is_active = if how == Submitted::Started { new.asks.is_empty() } else { tx.is_active(&run)? };
            Ok(Entered { rest: tx.watch(&run), run, how, is_active, syncs: tx.syncs() })
        };
        self.ledger().write(commit, submit).await
    }

    /// A caller that asks again must not take a refusal to mean that nothing ever ran.
    async fn with_run_of(&self, key: Option<String>, refusal: Error) -> Error {
        let namespace = self.namespace.clone();
        match self.ledger().glance(move |tx| tx.run_with_key(&namespace, key)).await {
            Ok(Some(id)) => refusal.hint(format!(
                "the key names run {id}, which was submitted earlier; see that before you change the key"
            )),
            _ => refusal,
        }
    }

    pub(super) async fn new_run(
        &self,
        source: PlanSource,
        given: Submission,
    ) -> Result<(NewRun, InputFiles)> {
        if given.key.as_ref().is_some_and(|key| key.trim().is_empty() || key.len() > MAX_KEY_BYTES) {
            return Err(Error::new(Code::Usage, format!("a run's key has 1 to {MAX_KEY_BYTES} bytes"))
                .hint("if it comes from a variable, check that the variable is set"));
        }
        let (plan, asks) = self
            .prepare(source)
            .await
            .map_err(|error| if error.code == Code::Denied { self.deny("submit", error) } else { error })?;
        let mut inputs = inputs::bind(&plan.plan.head.inputs, given.inputs)?;
        let (id, mut copies) = (hex::encode(rand::random::<[u8; 8]>()), InputFiles::default());
        if plan.plan.head.inputs.values().any(|input| input.kind == InputType::File) {
            let (this, id, plan) = (self.clone(), id.clone(), plan.plan.clone());
            (copies, inputs) = crate::blocking(move || {
                Ok((InputFiles::copy(&this, &id, &plan.head.inputs, &mut inputs)?, inputs))
            })
            .await?;
        }
        let files = copies.digests.clone();
        let tags = plan
            .plan
            .head
            .tags
            .iter()
            .cloned()
            .chain(given.tags)
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .collect();
        let run = NewRun {
            id,
            namespace: self.namespace.clone(),
            plan,
            inputs,
            files,
            asks,
            key: given.key,
            caller: None,
            fresh: true,
            dry: given.dry_run,
            tags,
            actor: self.actor(),
            workspace: copies.stored.take(),
        };
        Ok((run, copies))
    }
}
