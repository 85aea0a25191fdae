//! The registry's operations.

use serde_json::json;

use super::Stepwell;
use crate::blocking;
use crate::builtin::BUILTINS;
use crate::error::{Code, Error, Result};
use crate::ledger::{Commit, ModuleInfo, ModuleKind, NewModule, Tx};
use crate::model::authority::{Action, Clearance};
use crate::model::manifest::Requests;
use crate::model::names::{Digest, ModuleRef, Name};
use crate::registry::{MAX_MODULE, Registry};
use crate::sandbox::{imports, manifest};

#[derive(Clone, Copy, Debug, Default)]
pub struct AddOptions {
    /// Refuse the bytes unless they have this digest.
    pub sha256: Option<Digest>,
    /// Let the name pass to a module that asks for more than the one that has it now.
    pub accept_wider: bool,
}

/// A module that was registered, and how its requests differ from those of the one that had its name.
#[derive(Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Added {
    #[serde(flatten)]
    pub module: ModuleInfo,
    pub now_asks: Vec<String>,
    pub no_longer_asks: Vec<String>,
}

impl Stepwell {
    /// Validates, compiles and stores a module, and points `name` at it. Runs that exist keep their digests.
    pub async fn add_module(&self, name: Name, wasm: Vec<u8>, options: AddOptions) -> Result<Added> {
        if wasm.len() > MAX_MODULE.bytes() {
            return Err(Error::new(
                Code::ModuleInvalid,
                format!("it is larger than the limit of {MAX_MODULE}"),
            ));
        }
        let warrant = self.authorise(Action::Modules).await?;
        let (wasm, digest, manifest) = blocking(move || {
            let digest = Digest::of(&wasm);
            if let Some(expected) = options.sha256.filter(|expected| *expected != digest) {
                return Err(Error::new(
                    Code::DigestMismatch,
                    format!("its digest is {digest}, not {expected}"),
                )
                .hint("this is not the file that its author meant; get it again"));
            }
            manifest(&wasm).map(|manifest| (wasm, digest, manifest))
        })
        .await?;
        let asks = manifest.as_ref().map(|manifest| manifest.grants.clone()).unwrap_or_default();
        let (named, early) = (name.clone(), asks.clone());
        // Once before the compile, which can take long, and again when the name moves.
        self.ledger().read(move |tx| compare(tx, &named, &early, options)).await?;
        let (registry, size) = (self.registry()?, wasm.len() as u32);
        let compiled = blocking(move || registry.store(digest, &wasm)).await?;
        let new = NewModule { name, digest, kind: compiled.kind, size, imports: compiled.imports, manifest };
        let add = move |tx: &Tx<'_>| {
            let (now_asks, no_longer_asks) = compare(tx, &new.name, &asks, options)?;
            warrant.record(
                tx,
                "module-add",
                &digest.to_string(),
                json!({ "name": new.name, "now_asks": now_asks }),
            )?;
            Ok(Added { module: tx.add_module(&new)?, now_asks, no_longer_asks })
        };
        self.ledger().write(Commit::Synced, add).await
    }

    /// Their bytes are stored too, so that a run which is pinned to one outlives an upgrade.
    pub(super) async fn register_builtins(&self) -> Result<()> {
        let register = async || {
            let unknown = |tx: &Tx<'_>| {
                let unknown =
                    BUILTINS.iter().filter_map(|one| match tx.find_module(&ModuleRef::Digest(one.digest)) {
                        Err(error) if error.code == Code::ModuleUnknown => Some(Ok(one)),
                        found => found.err().map(Err),
                    });
                unknown.collect::<Result<Vec<_>>>()
            };
            for builtin in self.ledger().write(Commit::Nothing, unknown).await? {
                let (outside, digest, wasm) = (self.core.outside.clone(), builtin.digest, builtin.wasm);
                blocking(move || Registry::keep(&outside, digest, wasm)).await?;
                let (name, size) = (builtin.name.clone(), wasm.len() as u32);
                let new = NewModule {
                    name,
                    digest,
                    kind: ModuleKind::Step,
                    size,
                    imports: imports(wasm),
                    manifest: manifest(wasm)?,
                };
                self.ledger().write(Commit::Unsynced, move |tx| tx.add_builtin(&new)).await?;
            }
            Ok(())
        };
        self.core.builtins.get_or_try_init(register).await.copied()
    }

    pub async fn modules(&self) -> Result<Vec<ModuleInfo>> {
        self.admit(Clearance::Viewer)?;
        self.register_builtins().await?;
        self.ledger().read(|tx| tx.modules()).await
    }

    /// Describes a module, after checking that its stored bytes are intact.
    pub async fn inspect_module(&self, module: ModuleRef) -> Result<ModuleInfo> {
        self.admit(Clearance::Viewer)?;
        self.register_builtins().await?;
        let info = self.ledger().read(move |tx| tx.module(tx.find_module(&module)?)).await?;
        let registry = self.registry()?;
        blocking(move || registry.source(info.digest).map(|_| info)).await
    }

    /// A revoked digest starts no more attempts, and those that are running stop.
    pub async fn set_revoked(&self, module: ModuleRef, revoked: bool) -> Result<ModuleInfo> {
        self.register_builtins().await?;
        self.guarded(Action::Modules, move |tx, warrant| {
            let module = tx.set_revoked(&module, revoked)?;
            warrant
                .record(
                    tx,
                    if revoked { "module-revoke" } else { "module-restore" },
                    &module.digest.to_string(),
                    json!({}),
                )
                .map(|()| module)
        })
        .await
    }
}

/// What is asked for anew, and what no longer, by a module that takes a name.
fn compare(
    tx: &Tx<'_>,
    name: &Name,
    asks: &Requests,
    options: AddOptions,
) -> Result<(Vec<String>, Vec<String>)> {
    let Ok(digest) = tx.find_module(&ModuleRef::Name(name.clone())) else { return Ok(Default::default()) };
    let asked = tx.module(digest)?.manifest.unwrap_or_default().grants;
    let (more, less) = (asks.beyond(&asked), asked.beyond(asks));
    if more.is_empty() || options.accept_wider {
        return Ok((more, less));
    }
    let lines = more
        .iter()
        .map(|request| format!("\n  + {request}"))
        .chain(less.iter().map(|request| format!("\n  - {request}")));
    Err(Error::new(
        Code::AsksMore,
        format!("this version of `{name}` asks for more than the one before:{}", lines.collect::<String>()),
    )
    .hint("if that is as it should be, pass `--yes`; a step still gets only what its plan grants"))
}
