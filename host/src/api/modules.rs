//! The registry's operations.

use std::path::Path;

use super::{Stepwell, blocking, read_file};
use crate::error::{Blame, Code, Error, Result};
use crate::ledger::{Commit, ModuleInfo};
use crate::model::names::{Digest, ModuleRef, Name};
use crate::registry::MAX_MODULE;

impl Stepwell {
    /// Validates, compiles and stores a module, and points `name` at it. Runs that exist keep their digests.
    pub async fn add_module(
        &self,
        name: Name,
        wasm: Vec<u8>,
        expected: Option<Digest>,
    ) -> Result<ModuleInfo> {
        if wasm.len() > MAX_MODULE.bytes() {
            return Err(Error::new(
                Code::ModuleInvalid,
                format!("it is larger than the limit of {MAX_MODULE}"),
            ));
        }
        let (registry, size) = (self.registry()?, wasm.len() as u32);
        let (digest, compiled) = blocking(move || {
            let digest = Digest::of(&wasm);
            if let Some(expected) = expected.filter(|expected| *expected != digest) {
                return Err(Error::new(
                    Code::DigestMismatch,
                    format!("its digest is {digest}, not {expected}"),
                )
                .hint("this is not the file that its author meant; get it again"));
            }
            Ok((digest, registry.store(digest, &wasm)?))
        })
        .await?;
        self.ledger()
            .write(Commit::Synced, move |tx| {
                tx.add_module(&name, digest, compiled.kind, size, &compiled.imports)
            })
            .await
    }

    /// As [`Self::add_module`], from a file.
    pub async fn add_module_file(
        &self,
        name: Name,
        path: &Path,
        expected: Option<Digest>,
    ) -> Result<ModuleInfo> {
        let added = self.add_module(name, read_file(path, MAX_MODULE)?, expected).await;
        added.map_err(
            |error| if error.code.blame() == Blame::Caller { error.at(path.display()) } else { error },
        )
    }

    pub async fn modules(&self) -> Result<Vec<ModuleInfo>> {
        self.ledger().read(|tx| tx.modules()).await
    }

    /// Describes a module, after checking that its stored bytes are intact.
    pub async fn inspect_module(&self, module: ModuleRef) -> Result<ModuleInfo> {
        let info = self.ledger().read(move |tx| tx.module(tx.find_module(&module)?)).await?;
        let registry = self.registry()?;
        blocking(move || registry.source(info.digest).map(|_| info)).await
    }

    /// A revoked digest starts no more attempts, and those that are running stop.
    pub async fn set_revoked(&self, module: ModuleRef, revoked: bool) -> Result<ModuleInfo> {
        self.ledger().write(Commit::Synced, move |tx| tx.set_revoked(&module, revoked)).await
    }
}
