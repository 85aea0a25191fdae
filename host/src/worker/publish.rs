//! Making a step's file changes real: stage, commit under the fence, apply.

use std::path::Path;
use std::sync::Arc;

use super::Crew;
use crate::error::{Blame, Code, Error, Result};
use crate::files::{self, Publication};
use crate::journal::Journal;
use crate::ledger::{Commit, Committed, Lease, Success, Update, Verdict};
use crate::mirror;

impl Crew {
    /// Checks a successful guest's `outputs`, and publishes what it changed.
    pub(super) async fn publish(
        &self,
        lease: &Lease,
        journal: &Arc<Journal>,
        mut success: Success,
    ) -> Result<Success> {
        let spec = &lease.step().spec;
        if spec.outputs.is_empty() && !spec.grants.allow_writes() {
            return Ok(success);
        }
        let (outputs, attempt) = (
            if success.verdict == Verdict::Succeeded { spec.outputs.clone() } else { Vec::new() },
            lease.attempt,
        );
        let survey = journal.with_view(move |view| {
            let mut missing = Vec::new();
            for output in outputs {
                missing.extend((!view.exists(&output)?).then_some(output));
            }
            Ok((missing, view.changes()?, view.stage_dirs(attempt)))
        });
        let (missing, changes, staging) = survey.await?;
        if !missing.is_empty() {
            return Err(Error::new(
                Code::OutputMissing,
                format!("the step did not make {}", missing.join(", ")),
            ));
        }
        if staging.is_empty() {
            return Ok(success);
        }
        success.files.changes = changes;
        // A dry run's workspace is its own, and later steps need what is in it.
        if lease.context.dry && (success.error.is_some() || spec.grants.dirs.iter().any(|grant| grant.write))
        {
            return Ok(success);
        }
        let _no_backup = self.may_publish(lease).await?;
        journal.claim_files(staging.clone()).await?;
        match self.stage_and_commit(lease, journal, success).await {
            Ok(committed) => self.apply(lease, committed).await,
            // The ledger's own failure leaves it open whether the commit happened, so that is left to the sweep.
            Err(error) if error.code.blame() == Blame::Host => Err(error),
            Err(error) => journal.with_view(move |_| files::discard(&staging)).await.and(Err(error)),
        }
    }

    async fn stage_and_commit(
        &self,
        lease: &Lease,
        journal: &Journal,
        success: Success,
    ) -> Result<Committed> {
        let attempt = lease.attempt;
        let publication: Option<Publication> = journal
            .with_view(move |view| view.stage(attempt).and_then(|staged| view.verify().map(|()| staged)))
            .await?;
        self.outside.policy_now(&lease.context.namespace).await?.permit(lease.step())?;
        let (lease, committed) = (lease.clone(), Committed { publication, success });
        self.outside
            .ledger
            .write(Commit::Synced, move |tx| tx.commit_files(&lease, &committed).map(|()| committed))
            .await
    }

    pub(super) async fn finish_publication(&self, lease: &Lease) -> Result<Success> {
        let (_no_backup, held) = (self.may_publish(lease).await?, lease.clone());
        // Synced, since its commit may be one that a dying process wrote and did not sync.
        self.apply(lease, self.outside.ledger.write(Commit::Synced, move |tx| tx.committed(&held)).await?)
            .await
    }

    async fn may_publish(&self, lease: &Lease) -> Result<Option<std::fs::File>> {
        let is_backed_up = lease.step().spec.grants.workspace && !self.outside.ledger.is_shared();
        if is_backed_up { self.outside.home.may_publish().await.map(Some) } else { Ok(None) }
    }

    /// Any worker may do this, any number of times.
    async fn apply(
        &self,
        lease: &Lease,
        Committed { publication, mut success }: Committed,
    ) -> Result<Success> {
        let is_shared =
            publication.is_some() && lease.step().spec.grants.workspace && self.outside.ledger.is_shared();
        let applied = crate::blocking(move || {
            publication.map_or(Ok(Vec::new()), |publication| publication.apply()).map_err(|cause| {
                Error::new(Code::PublishFailed, format!("the step's changes are committed, but only partly in place: {cause}"))
                    .hint("remove the obstacle, then `stepwell retry RUN` finishes them without running the step again")
            })
        });
        success.files.kept = applied.await?;
        if is_shared {
            success.workspace = Some(self.share_workspace(lease.clone()).await?);
        }
        Ok(success)
    }

    /// Sends what a step has changed in this home's copy to the ledger, where it counts with the step's end.
    async fn share_workspace(&self, lease: Lease) -> Result<Update> {
        let (outside, run) = (self.outside.clone(), lease.context.run.id.clone());
        let paths = self.outside.ledger.insist(Commit::Nothing, move |tx| tx.reserved(&lease)).await?;
        crate::blocking(move || {
            let root = outside.home.workspace(&run);
            let mut paths: Vec<&Path> =
                paths.iter().filter_map(|path| Path::new(path).strip_prefix(&root).ok()).collect();
            paths.sort();
            paths.dedup_by(|path, above| path.starts_with(above));
            let paths = paths.iter().map(|path| path.to_string_lossy().into()).collect();
            outside.ledger.with_blobs(|blobs| mirror::store(blobs, &run, &root, paths))
        })
        .await
    }

    /// Removes this home's copies of workspaces that are no longer of use, now and then.
    pub(super) async fn tidy(&self) -> std::convert::Infallible {
        loop {
            let outside = self.outside.clone();
            if outside.ledger.is_shared() {
                let _tried_again_later =
                    crate::blocking(move || mirror::tidy(&outside.home, &outside.ledger)).await;
            }
            tokio::time::sleep(std::time::Duration::from_secs(60)).await;
        }
    }

    /// Removes the staging and the scratch space that dead attempts left.
    pub(super) async fn sweep(&self) -> Result<()> {
        let (home, ledger) = (self.outside.home.clone(), &self.outside.ledger);
        let owners = home.scratch_owners();
        let (litter, dead) = ledger
            .insist(Commit::Nothing, move |tx| Ok((tx.abandoned_staging()?, tx.dead_among(owners.clone())?)))
            .await?;
        if litter.is_empty() && dead.is_empty() {
            return Ok(());
        }
        let swept = crate::blocking(move || {
            dead.into_iter().for_each(|worker| drop(std::fs::remove_dir_all(home.scratch(worker))));
            Ok(litter
                .into_iter()
                .filter(|(_, dirs)| files::discard(dirs).is_ok())
                .map(|(attempt, _)| attempt)
                .collect::<Vec<_>>())
        });
        let swept = swept.await?;
        ledger.insist(Commit::Unsynced, move |tx| tx.forget_staging(&swept)).await
    }
}
