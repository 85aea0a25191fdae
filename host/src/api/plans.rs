//! Checking a plan against what the home has, and against the policy.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Stepwell;
use super::source::PlanSource;
use crate::error::{Blame, Code, Error, Result};
use crate::home::expand;
use crate::ledger::{StoredPlan, Tx};
use crate::model::authority::Clearance;
use crate::model::check::{Contract, World};
use crate::model::manifest::Schema;
use crate::model::names::{Digest, ModuleRef, Name, Pin};
use crate::model::plan::label;
use crate::model::policy::Ask;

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
