//! From a plan's text to a run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Stepwell;
use super::source::PlanSource;
use super::workspace::InputFiles;
use crate::error::{Blame, Code, Error, Result};
use crate::home::expand;
use crate::ledger::{Commit, ELSEWHERE, NewRun, Rest, RunRef, StoredPlan, Submitted, Tx, WorkerId};
use crate::model::authority::Clearance;
use crate::model::check::{Contract, World};

use crate::model::inputs::{self, Given, InputType};
use crate::model::manifest::Schema;
use crate::model::names::{Digest, ModuleRef, Name, Pin};
use crate::model::plan::{MAX_KEY_BYTES, label};
use crate::model::policy::Ask;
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

#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Validation {
    pub name: String,
    pub steps: usize,
    pub needs_approval: Vec<Ask>,
    pub missing_grants: Vec<MissingGrant>,
}

/// Something that a step's module asks for, and its plan does not grant.
#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct MissingGrant {
    pub step: String,
    pub request: String,
}

impl Stepwell {
    /// Finds every mistake in a plan, and the grants that would wait for approval.
    pub async fn validate(&self, source: PlanSource) -> Result<Validation> {
        self.admit(Clearance::Viewer)?;
        let (stored, needs_approval) = self.prepare(source).await?;
        let plan = stored.plan;
        let validation = move |tx: &Tx<'_>| {
            let requests = plan
                .pins
                .values()
                .map(|pin| Ok((pin.digest, tx.module(pin.digest)?.manifest.unwrap_or_default().grants)));
            let requests: HashMap<_, _> = requests.collect::<Result<_>>()?;
            let missing = plan.with_code().flat_map(|(step, undo)| {
                let missing = step
                    .digest()
                    .map(|digest| requests[&digest].missing_from(&step.spec.grants))
                    .unwrap_or_default();
                missing
                    .into_iter()
                    .map(move |request| MissingGrant { step: label(&step.spec.id, None, undo), request })
            });
            Ok(Validation {
                name: plan.name.clone(),
                steps: plan.written().len(),
                needs_approval,
                missing_grants: missing.collect(),
            })
        };
        self.ledger().read(validation).await
    }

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
        if let Some(patience) = patience.filter(|_| is_active) {
            let wait = async {
                self.next_look(&mut rest).await;
                self.wait_for(&run, rest).await
            };
            tokio::select! {
                waited = wait => drop(waited.map_err(|error| submitted(&run, error))?),
                () = patience => {}
            }
        }
        self.ledger().sync_since(syncs).await?;
        Ok((self.show(&run).await.map_err(|error| submitted(&run, error))?, how))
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

    pub(super) async fn prepare(&self, source: PlanSource) -> Result<(StoredPlan, Vec<Ask>)> {
        self.register_builtins().await?;
        let (this, is_small) = (self.clone(), source.is_small());
        let prepare = move |tx: &Tx<'_>| {
            let policy =
                this.core.outside.policy_in(tx, Some(&this.namespace)).map_err(|error| this.veil(error))?;
            let (folder, trusted) = (source.folder.clone(), source.trusted);
            let mut world = Surroundings {
                tx,
                stepwell: &this,
                folder: folder.as_deref(),
                refused: None,
                trusted,
                contracts: HashMap::new(),
            };
            let plan = source.check(&mut world).map_err(|error| match world.refused {
                Some(code) if code.blame() == Blame::Host => {
                    Error::new(code, "the ledger could not be read while the plan was checked")
                        .hint("try again")
                }
                Some(code) if error.more.is_empty() => Error { code, ..error },
                _ => error,
            })?;
            let asks = if this.is_rehearsal() { Vec::new() } else { policy.review(&plan)? };
            // A module whose schema could not be read was not checked.
            tx.still_reads().map(|()| (StoredPlan::new(plan), asks))
        };
        if is_small { self.ledger().glance(prepare).await } else { self.ledger().read(prepare).await }
    }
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
    error
        .at(format_args!("run {} was submitted, but cannot be shown", run.id))
        .hint("do not submit it again; ask for it by its id")
}

/// Works out `.` and `..` without looking at the disk.
fn fold(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut folded, part| {
        if part == std::path::Component::ParentDir {
            folded.pop();
        } else {
            folded.push(part);
        }
        folded
    })
}

struct Surroundings<'a> {
    tx: &'a Tx<'a>,
    stepwell: &'a Stepwell,
    folder: Option<&'a Path>,
    /// Why a module, secret or tool was refused. If that is the plan's only mistake, this is the error's code.
    refused: Option<Code>,
    trusted: bool,
    contracts: HashMap<Digest, Option<Contract>>,
}

impl Surroundings<'_> {
    fn unless_rehearsing(&mut self, found: Result<()>) -> Result<()> {
        if self.stepwell.is_rehearsal() {
            Ok(())
        } else {
            found.inspect_err(|error| self.refused = Some(error.code))
        }
    }
}

impl World for Surroundings<'_> {
    fn module(&mut self, reference: &ModuleRef) -> Result<Pin> {
        self.tx.pin(reference).inspect_err(|error| self.refused = Some(error.code))
    }

    fn contract(&mut self, module: &Pin) -> Option<&Contract> {
        let load = || {
            let module = self.tx.module(module.digest).ok()?;
            let input = module.manifest.and_then(|manifest| Schema::compile(&manifest.input?).ok());
            Some(Contract {
                input,
                needs_script: module.imports.iter().any(|import| import.starts_with("stepwell:step/script@")),
            })
        };
        self.contracts.entry(module.digest).or_insert_with(load).as_ref()
    }

    fn is_trusted(&self) -> bool {
        self.trusted
    }

    fn secret(&mut self, name: &Name) -> Result<()> {
        // Another machine may have it.
        if self.tx.is_shared() {
            return Ok(());
        }
        let stored = self.stepwell.core.outside.vault.require(&self.stepwell.namespace, name);
        self.unless_rehearsing(stored)
    }

    fn tool(&mut self, name: &Name) -> Result<()> {
        self.unless_rehearsing(self.tx.tool(name).map(drop))
    }

    fn directory(&mut self, path: &Path) -> Result<PathBuf> {
        let full = self.folder.unwrap_or(Path::new("")).join(expand(path));
        // So that `..` tells a bearer nothing of what lies on the way.
        let full = if self.stepwell.bearer.is_some() { fold(&full) } else { full };
        let refuse = |cause: &str| {
            Error::new(Code::PlanInvalid, format!("{} cannot be granted: {cause}", full.display()))
        };
        if !full.is_absolute() {
            return Err(refuse("a plan that has no file needs absolute paths"));
        }
        // Another machine may have it. A bearer is not told what this one has.
        if (self.stepwell.bearer.is_some() || self.tx.is_shared()) && !full.is_dir() {
            return match fold(&full) {
                full if full.starts_with(self.stepwell.home_path()) => {
                    Err(refuse("it is in Stepwell's own home"))
                }
                full if full.to_str().is_none_or(|path| path.contains('\0')) => {
                    Err(refuse("its path is not UTF-8, or has NUL"))
                }
                full => Ok(full),
            };
        }
        let real = full.canonicalize().map_err(|cause| {
            refuse(&cause.to_string())
                .hint("create the directory; a relative path starts from the plan's folder")
        })?;
        match () {
            () if !real.is_dir() => {
                Err(refuse("it is not a directory").hint("grant the directory that holds it"))
            }
            () if real.starts_with(self.stepwell.home_path()) => Err(refuse("it is in Stepwell's own home")),
            () if real.to_str().is_none() => Err(refuse("its path is not UTF-8")),
            () => Ok(real),
        }
    }
}
