//! What a person can do to a run.

use serde_json::{Value, json};

use super::authority::Warrant;
use super::{PlanSource, Stepwell};
use crate::error::{Code, Error, Result};
use crate::journal::resolved_answer;
use crate::ledger::{Commit, Resolved, RunRef, Tx};
use crate::model::authority::{Action, Clearance};
use crate::model::edit::{Difference, Edit};
use crate::model::names::{Digest, Name};
use crate::model::policy::Ask;
use crate::model::units::{Size, Span};

const MAX_SIGNAL: Size = Size::mib(16);

/// What a person found out about an effect in doubt.
#[derive(Clone, Debug)]
pub enum Resolution {
    /// It happened. The step gets this as its answer.
    Applied {
        status: Option<u16>,
        body: Vec<u8>,
    },
    NotApplied,
}

#[derive(Clone, Debug, Default)]
pub struct ApproveOptions {
    /// From `waiting_on`. It is needed unless the run waits for one approval, unchanged since it began to.
    pub id: Option<String>,
    /// What has not been used by then is asked for again.
    pub valid_for: Option<Span>,
    /// Also let the same code have the same grants unattended from now on.
    pub remember: bool,
}

impl Stepwell {
    async fn on_run<T: Send + 'static>(
        &self,
        action: Action,
        run: &RunRef,
        operation: impl FnOnce(&Tx<'_>, &Warrant, &RunRef) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let run = run.clone();
        self.guarded(action, move |tx, warrant| operation(tx, warrant, &run)).await
    }

    /// As [`Self::on_run`], for what needs no PIN: it can make nothing happen that was not authorised.
    async fn freely<T: Send + 'static>(
        &self,
        run: &RunRef,
        (action, clearance): (&'static str, Clearance),
        operation: impl FnOnce(&Tx<'_>, &RunRef) -> Result<(T, Value)> + Send + 'static,
    ) -> Result<T> {
        let warrant = self.unguarded(clearance)?;
        self.change(Commit::Synced, run, move |tx, run| {
            operation(tx, run)
                .and_then(|(result, detail)| warrant.record(tx, action, &run.id, detail).map(|()| result))
        })
        .await
    }

    /// What the policy leaves to a person now. A run that it denies is refused.
    async fn asks(&self, run: &RunRef) -> Result<Vec<Ask>> {
        let (policy, rehearsal) = (
            self.core.outside.policy_now(&self.namespace).await.map_err(|error| self.veil(error))?,
            self.is_rehearsal(),
        );
        self.read(
            run,
            move |tx, run| if rehearsal { Ok(Vec::new()) } else { policy.review(&*tx.plan_of(run)?) },
        )
        .await
    }

    /// The id of the approval that an answer with this `id`, or with none, would reach now.
    pub async fn approval_id(&self, run: &RunRef, id: Option<String>) -> Result<String> {
        self.read(run, move |tx, run| Ok(tx.choose_approval(run, id.as_deref())?.id)).await
    }

    pub async fn approve(&self, run: &RunRef, options: ApproveOptions) -> Result<()> {
        let ApproveOptions { id, valid_for, remember } = options;
        self.asks(run).await?;
        if remember {
            self.authorise(Action::Policy).await?;
        }
        let outside = self.core.outside.clone();
        let policy = outside.policy_now(&self.namespace).await?;
        let (namespace, oversees_home) = (self.namespace.clone(), self.admit(Clearance::Home).is_ok());
        self.on_run(Action::Approve, run, move |tx, warrant, run| {
            let approval = tx.choose_approval(run, id.as_deref())?;
            if remember && (approval.grants.is_empty() || valid_for.is_some()) {
                return Err(Error::new(Code::Usage, "only a run's grants can be remembered, and for good")
                    .hint("leave out `--remember`"));
            }
            if let Some(grant) = policy.beyond_namespace(&*tx.plan_of(run)?).filter(|_| !oversees_home && !approval.grants.is_empty()) {
                return Err(Error::new(Code::TokenRefused, format!("the grant `{grant}` reaches beyond the namespace"))
                    .hint("an operator of the whole home can approve it"));
            }
            tx.approve(run, &approval, valid_for)?;
            let grant = |ask: &Ask| {
                json!({ "step": ask.step, "module": ask.digest, "script": ask.script, "grant": ask.grant })
            };
            let detail = json!({
                "id": approval.id,
                "step": approval.step,
                "grants": Value::from_iter(approval.grants.iter().map(grant)),
                "shown": Digest::of(json!(approval.shown).to_string()),
                "valid_for": valid_for,
            });
            warrant.record(tx, "approve", &run.id, detail)?;
            if !remember {
                return Ok(());
            }
            let entries = policy.entries_for(&*tx.plan_of(run)?, &approval.grants);
            let alone = namespace == Name::default_namespace() && tx.tokens()?.iter().all(|token| token.namespace == namespace && !token.all_namespaces);
            let text = outside.policy.add_entries(tx.accepted_policy()?.as_deref(), &namespace, alone, &entries)?;
            tx.accept_policy(&text)?;
            let detail = json!({ "run": run.id, "entries": entries, "accepted": Digest::of(&text) });
            warrant.record(tx, "policy-remember", "policy.toml", detail)
        })
        .await
    }

    pub async fn reject(&self, run: &RunRef, id: Option<String>) -> Result<()> {
        self.on_run(Action::Approve, run, move |tx, warrant, run| {
            let approval = tx.choose_approval(run, id.as_deref())?;
            tx.reject(run, &approval)?;
            warrant.record(tx, "reject", &run.id, json!({ "id": approval.id, "step": approval.step }))
        })
        .await
    }

    /// Settles an effect in doubt, and queues its step.
    pub async fn resolve(
        &self,
        run: &RunRef,
        step: String,
        id: Option<String>,
        resolution: Resolution,
    ) -> Result<Resolved> {
        let answer = match resolution {
            Resolution::Applied { status, body } => {
                Some(move |call: &[u8]| resolved_answer(call, status, body))
            }
            Resolution::NotApplied => None,
        };
        self.on_run(Action::Resolve, run, move |tx, warrant, run| {
            let applied = answer.is_some();
            let resolved = tx.resolve(run, &step, id.as_deref(), answer)?;
            warrant
                .record(
                    tx,
                    "resolve",
                    &run.id,
                    json!({ "step": step, "effect": resolved.effect, "applied": applied }),
                )
                .map(|()| resolved)
        })
        .await
    }

    /// Lets a diverged step make new effects without first repeating those that are recorded, which it returns.
    pub async fn accept_divergence(
        &self,
        run: &RunRef,
        step: String,
        id: Option<String>,
    ) -> Result<Vec<String>> {
        self.on_run(Action::Resolve, run, move |tx, warrant, run| {
            let effects = tx.accept_divergence(run, &step, id.as_deref())?;
            warrant
                .record(tx, "accept-divergence", &run.id, json!({ "step": step, "effects": effects.len() }))
                .map(|()| effects)
        })
        .await
    }

    /// Counts a step as done without running it.
    pub async fn skip(&self, run: &RunRef, step: String, output: Option<Value>) -> Result<()> {
        let asks = self.asks(run).await?;
        self.on_run(Action::Resolve, run, move |tx, warrant, run| {
            tx.skip(run, &step, output.map(|output| output.to_string()), &asks)?;
            warrant.record(tx, "skip", &run.id, json!({ "step": step }))
        })
        .await
    }

    /// Queues the steps that stopped, with a fresh budget of attempts. What is done stays done.
    pub async fn retry(&self, run: &RunRef) -> Result<()> {
        let asks = self.asks(run).await?;
        self.freely(run, ("retry", Clearance::Agent), move |tx, run| Ok((tx.retry(run, &asks)?, json!({}))))
            .await
    }

    /// Retries a run under an edited plan. Steps keep their results and journals by their ids.
    pub async fn retry_edited(
        &self,
        run: &RunRef,
        source: PlanSource,
        edit: Edit,
    ) -> Result<Vec<Difference>> {
        let (plan, asks) = self.prepare(source).await?;
        let touches_journals = !(edit.map.is_empty() && edit.abandon.is_empty());
        let warrant = if touches_journals {
            self.authorise(Action::Resolve).await?
        } else {
            self.unguarded(Clearance::Agent)?
        };
        self.change(Commit::Synced, run, move |tx, run| {
            let differences = tx.retry_edited(run, &plan, &edit, &asks)?;
            warrant
                .record(
                    tx,
                    "edit",
                    &run.id,
                    json!({ "plan": plan.digest, "map": edit.map, "abandon": edit.abandon }),
                )
                .map(|()| differences)
        })
        .await
    }

    /// Stops a run. An effect in flight is seen through, and none follows it but those of the `undo`, if that is wanted.
    pub async fn cancel(&self, run: &RunRef, undo: bool) -> Result<()> {
        self.on_run(Action::Cancel, run, move |tx, warrant, run| {
            tx.cancel(run, "the run was cancelled", undo)?;
            warrant.record(tx, "cancel", &run.id, json!({ "undo": undo }))
        })
        .await
    }

    /// A paused run starts no attempt. Like a halt, pausing needs no PIN, and lifting it does.
    pub async fn set_paused(&self, run: &RunRef, paused: bool) -> Result<()> {
        if paused {
            return self
                .freely(run, ("pause", Clearance::Operator), |tx, run| {
                    Ok((tx.set_paused(run, true)?, json!({})))
                })
                .await;
        }
        self.on_run(Action::Resume, run, |tx, warrant, run| {
            tx.set_paused(run, false).and_then(|()| warrant.record(tx, "resume", &run.id, json!({})))
        })
        .await
    }

    /// Gives a `wait_for` its data, now or when it is reached. Says whether the signal is new: one that repeats a key is not.
    pub async fn signal(&self, run: &RunRef, name: Name, data: &Value, key: Option<String>) -> Result<bool> {
        if key.as_ref().is_some_and(|key| key.len() > crate::model::plan::MAX_KEY_BYTES) {
            return Err(Error::new(Code::Usage, "a signal's key has at most 1024 bytes"));
        }
        let data = data.to_string();
        if data.len() > MAX_SIGNAL.bytes() {
            return Err(Error::new(
                Code::Usage,
                format!("a signal's data is larger than the limit of {MAX_SIGNAL}"),
            ));
        }
        self.freely(run, ("signal", Clearance::Agent), move |tx, run| {
            tx.signal(run, &name, &data, key.as_deref()).map(|new| (new, json!({ "name": name, "new": new })))
        })
        .await
    }

    /// Frees the data of a run that has ended. Its keys still guard against duplicates.
    pub async fn delete(&self, run: &RunRef) -> Result<()> {
        self.on_run(Action::Delete, run, |tx, warrant, run| {
            tx.delete(run).and_then(|()| warrant.record(tx, "delete", &run.id, json!({})))
        })
        .await?;
        self.remove_workspaces(vec![run.clone()]).await
    }

    /// Deletes the runs that ended more than `age` ago, a few at a time, so that workers are not held up. Returns how many.
    pub async fn prune(&self, age: Span) -> Result<usize> {
        let warrant = std::sync::Arc::new(self.authorise(Action::Prune).await?);
        let (mut count, mut after) = (0, None);
        loop {
            let (warrant, namespace) = (warrant.clone(), self.namespace.clone());
            let batch = self.ledger().write(Commit::Synced, move |tx| {
                let (ended, mut deleted) = (tx.ended_before(&namespace, age, after.as_ref())?, Vec::new());
                for run in &ended {
                    if tx.is_settled(run)? {
                        tx.delete(run).and_then(|()| warrant.record(tx, "prune", &run.id, json!({})))?;
                        deleted.push(run.clone());
                    }
                }
                Ok((deleted, ended.last().cloned()))
            });
            let (deleted, last) = batch.await?;
            count += deleted.len();
            self.remove_workspaces(deleted).await?;
            after = last;
            if after.is_none() {
                return Ok(count);
            }
            // Another process finds the lock free only if this one lets go of it for a moment.
            tokio::time::sleep(std::time::Duration::from_millis(4)).await;
        }
    }

    async fn remove_workspaces(&self, runs: Vec<RunRef>) -> Result<()> {
        let home = self.core.outside.home.clone();
        let remove = move || {
            let workspaces = runs.iter().map(|run| home.workspace(&run.id)).filter(|path| path.exists());
            workspaces.into_iter().try_for_each(|path| {
                std::fs::remove_dir_all(&path).map_err(|cause| Error::home(&path, cause))
            })
        };
        crate::blocking(remove).await
    }
}
