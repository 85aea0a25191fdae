//! Bringing a state file's runs into line with its record.

use serde_json::json;

use super::Sequencer;
use crate::api::PlanSource;
use crate::api::authority::OS_USER;
use crate::error::{Blame, Code, Result};
use crate::ledger::{Commit, NewRun, RunRef, StoredPlan, Tx};
use crate::model::authority::Clearance;
use crate::model::policy::Ask;
use crate::model::state::{State, Status};
use crate::sequencer::{Progress, Record};

impl Sequencer {
    /// Cancels the run that this one replaces. If that is in the middle of a step, it is returned instead.
    pub(super) async fn retire_earlier(&self, record: &mut Record) -> Result<Option<Progress>> {
        let Some(earlier) = record.replaces.clone() else { return Ok(None) };
        let (site, id, warrant) =
            (self.site.clone(), earlier.clone(), self.stepwell.unguarded(Clearance::Home)?);
        let retired = Record { replaces: None, ..record.clone() };
        // A plan that is refused must leave the earlier one as it is.
        if let Some(steps) = self.steps(record, &Progress::default()).filter(|steps| !steps.is_empty()) {
            self.prepare(&steps).await?;
        }
        let retire = move |tx: &Tx<'_>| {
            tx.recover()?;
            let run = match tx.find_run(&site.namespace, &id) {
                Err(error) if error.code == Code::NotFound => return Ok(Some(retired)),
                found => found?,
            };
            if is_running(tx, &run)? {
                return Ok(None);
            }
            if cancel(tx, &run, "a new plan took its place in the state file")? {
                warrant.record(tx, "cancel", &run.id, json!({ "replaced_by": retired.run }))?;
            }
            tx.save_sequence(&site, &retired.run, retired.version.fingerprint, &retired)
                .map(|()| Some(retired))
        };
        let Some(retired) = self.stepwell.ledger().write(Commit::Synced, retire).await? else {
            return self.progress(&earlier).await.map(Some);
        };
        *record = retired;
        Ok(None)
    }

    /// Submits or edits the run, if it can be now. Says whether the run is no longer as `progress` has it.
    pub(super) async fn steer(&self, record: &mut Record, progress: &Progress, set_up: bool) -> Result<bool> {
        if progress.steps().iter().any(|step| step.orphaned) {
            return self.stepwell.ledger().write(Commit::Synced, |tx| tx.recover()).await.map(|()| true);
        }
        let Some(steps) = self.steps(record, progress) else { return Ok(false) };
        // A run that a person ended stays so.
        let is_ended =
            !record.planned.is_empty() && progress.status().is_none_or(|status| status == Status::Cancelled);
        // A step that failed for a wrong set-up goes on once that is right.
        let mut errors =
            progress.steps().iter().filter(|step| step.status == Status::Failed).flat_map(|step| &step.error);
        let is_mended = set_up && errors.any(|error| error.code.blame() == Blame::Caller);
        let is_as_wanted = steps == record.planned && record.afresh.is_empty() && !is_mended;
        if is_as_wanted || is_ended || !progress.can_be_edited() {
            return Ok(false);
        }
        let prepared = if steps.is_empty() { None } else { Some(self.prepare(&steps).await?) };
        let (edit, seeds) = (record.edit(&steps, progress), record.seeds());
        let mut next = Record { planned: steps, ..record.clone() };
        next.afresh.clear();
        let (site, warrant) = (self.site.clone(), self.stepwell.unguarded(Clearance::Home)?);
        let (exists, last_event) = (progress.view.is_some(), progress.last_event);
        let apply = move |tx: &Tx<'_>| {
            let run = exists.then(|| tx.find_run(&site.namespace, &next.run)).transpose()?;
            match (run, prepared) {
                // A worker came in between, and the keeper will be back after it.
                (Some(run), _) if is_running(tx, &run)? || tx.last_event(&run)? != last_event => {
                    return Ok(None);
                }
                (Some(run), Some((plan, asks))) => {
                    tx.retry_edited(&run, &plan, &edit, &asks)?;

                    warrant.record(
                        tx,
                        "edit",
                        &run.id,
                        json!({ "plan": plan.digest, "abandon": edit.abandon }),
                    )?;
                }
                (Some(run), None) => {
                    cancel(tx, &run, "its state file has nothing left to do")?;
                    warrant.record(tx, "cancel", &run.id, json!({ "state_file": site.path }))?;
                }
                (None, Some((plan, asks))) => {
                    let (run, _) = tx.submit(&NewRun {
                        id: next.run.clone(),
                        namespace: site.namespace.clone(),
                        plan,
                        inputs: Default::default(),
                        files: Default::default(),
                        asks,
                        key: None,
                        caller: None,
                        fresh: true,
                        dry: false,
                        tags: Vec::new(),
                        actor: OS_USER.clone(),
                        workspace: None,
                    })?;
                    for seed in seeds {
                        tx.seed(&run, &seed.step, seed.round, seed.previous.as_ref(), seed.in_doubt)?;
                    }
                }
                (None, None) => {}
            }
            tx.save_sequence(&site, &next.run, next.version.fingerprint, &next).map(|()| Some(next))
        };
        if let Some(next) = self.stepwell.ledger().write(Commit::Synced, apply).await? {
            *record = next;
        }
        Ok(true)
    }

    fn steps(&self, record: &Record, progress: &Progress) -> Option<Vec<serde_json::Value>> {
        Some(record.steps(record.settings.as_ref()?, self.path().parent()?, progress))
    }

    async fn prepare(&self, steps: &[serde_json::Value]) -> Result<(StoredPlan, Vec<Ask>)> {
        let name = self.path().file_name().unwrap_or_default().to_string_lossy();
        let plan = json!({ "name": name, "description": self.site.path, "steps": steps });
        let prepared = self.stepwell.prepare(PlanSource::trusted(&plan)?).await;
        prepared.map_err(
            |error| if error.code == Code::Denied { self.stepwell.deny("check", error) } else { error },
        )
    }
}

fn is_running(tx: &Tx<'_>, run: &RunRef) -> Result<bool> {
    Ok(tx.reached(run)?.iter().any(|step| step.state == State::Running))
}

/// Says whether the run had yet to end.
fn cancel(tx: &Tx<'_>, run: &RunRef, why: &str) -> Result<bool> {
    match tx.status(run)? {
        Status::Succeeded | Status::Failed | Status::Cancelled => Ok(false),
        _ => tx.cancel(run, why, false).map(|()| true),
    }
}
