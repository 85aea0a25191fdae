//! From a plan's text to a run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::authority::OS_USER;
use super::workspace::InputFiles;
use super::{Stepwell, read_file};
use crate::error::{Code, Error, Result};
use crate::home::expand;
use crate::ledger::{Commit, NewRun, RunRef, StoredPlan, Submitted, Tx, WorkerId};
use crate::model::check::{Contract, World, check};
use crate::model::document::{Document, Format, MAX_SIZE};

use crate::model::inputs::{self, Given, InputType};
use crate::model::manifest::Schema;
use crate::model::names::{Digest, ModuleRef, Name, Pin};
use crate::model::plan::{MAX_KEY_BYTES, label};
use crate::model::policy::Ask;
use crate::worker::Worker;

/// A plan's text, and where it came from.
#[derive(Clone, Debug)]
pub struct PlanSource {
    document: Document,
    file: Option<PathBuf>,
    /// Stepwell itself wrote it.
    trusted: bool,
}

impl PlanSource {
    /// Reads a `.toml` or `.json` file. Its relative paths start from the file's folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = read_file(path, MAX_SIZE)?;
        let format = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "toml" => Format::Toml,
            Some(extension) if extension == "json" => Format::Json,
            _ => {
                return Err(Error::new(
                    Code::PlanInvalid,
                    format!("{}: a plan's format is chosen by its extension", path.display()),
                )
                .hint("give the file a name that ends in .toml or .json"));
            }
        };
        let document = Document::new(path.display().to_string(), bytes, format, Code::PlanInvalid)?;
        Ok(Self { document, trusted: false, file: Some(std::path::absolute(path).map_err(Error::internal)?) })
    }

    /// A plan that has no file. It must have a `name`, and its paths must be absolute.
    pub fn text(text: impl Into<String>, format: Format) -> Result<Self> {
        Ok(Self {
            document: Document::new("plan".into(), text.into().into_bytes(), format, Code::PlanInvalid)?,
            file: None,
            trusted: false,
        })
    }

    pub(crate) fn trusted(plan: &serde_json::Value) -> Result<Self> {
        Ok(Self { trusted: true, ..Self::text(plan.to_string(), Format::Json)? })
    }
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

#[derive(Debug, Serialize)]
pub struct Validation {
    pub name: String,
    pub steps: usize,
    pub needs_approval: Vec<Ask>,
    pub missing_grants: Vec<MissingGrant>,
}

/// Something that a step's module asks for, and its plan does not grant.
#[derive(Debug, Serialize)]
pub struct MissingGrant {
    pub step: String,
    pub request: String,
}

impl Stepwell {
    /// Finds every mistake in a plan, and the grants that would wait for approval.
    pub async fn validate(&self, source: PlanSource) -> Result<Validation> {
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

    /// Queues a run for any worker. Only a key makes this find an earlier one.
    pub async fn submit(&self, source: PlanSource, submission: Submission) -> Result<RunRef> {
        Ok(self.enter(source, submission, None, true).await?.0)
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
        self.enter(source, submission, Some(caller.id()), new).await
    }

    async fn enter(
        &self,
        source: PlanSource,
        given: Submission,
        caller: Option<WorkerId>,
        fresh: bool,
    ) -> Result<(RunRef, Submitted)> {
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
            let (home, id, plan) = (self.core.outside.home.clone(), id.clone(), plan.plan.clone());
            (copies, inputs) = crate::blocking(move || {
                Ok((InputFiles::copy(&home, &id, &plan.head.inputs, &mut inputs)?, inputs))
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
            caller,
            fresh,
            dry: given.dry_run,
            tags,
            actor: OS_USER.clone(),
        };
        let submitted = self.ledger().write(Commit::Synced, move |tx| tx.submit(&run)).await?;
        if submitted.1 == Submitted::Started {
            copies.keep();
        }
        Ok(submitted)
    }

    pub(super) async fn prepare(&self, source: PlanSource) -> Result<(StoredPlan, Vec<Ask>)> {
        self.register_builtins().await?;
        let (policy, this) = (self.core.outside.policy_now()?, self.clone());
        let prepare = move |tx: &Tx<'_>| {
            let PlanSource { document, file, trusted } = &source;
            let name = file.as_deref().and_then(Path::file_stem).map(|stem| stem.to_string_lossy());
            let mut world = Surroundings {
                tx,
                stepwell: &this,
                folder: file.as_deref().and_then(Path::parent),
                refused: None,
                trusted: *trusted,
                contracts: HashMap::new(),
            };
            let plan = check(document.parse()?, name.as_deref(), &mut world).map_err(|problems| {
                let only = world.refused.filter(|_| problems.0.len() == 1);
                let error = document
                    .report(problems)
                    .err()
                    .unwrap_or_else(|| Error::internal("a plan was refused without a reason"));
                Error { code: only.unwrap_or(error.code), ..error }
            })?;
            let asks = if this.is_rehearsal() { Vec::new() } else { policy.review(&plan)? };
            Ok((StoredPlan::new(plan), asks))
        };
        self.ledger().read(prepare).await
    }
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
        let stored = self.stepwell.core.outside.vault.require(&self.stepwell.namespace, name);
        self.unless_rehearsing(stored)
    }

    fn tool(&mut self, name: &Name) -> Result<()> {
        self.unless_rehearsing(self.tx.tool(name).map(drop))
    }

    fn directory(&mut self, path: &Path) -> Result<PathBuf> {
        let full = self.folder.unwrap_or(Path::new("")).join(expand(path));
        let refuse = |cause: &str| {
            Error::new(Code::PlanInvalid, format!("{} cannot be granted: {cause}", full.display()))
        };
        if !full.is_absolute() {
            return Err(refuse("a plan that has no file needs absolute paths"));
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
