//! From a digest to native code: the stored modules, and what was compiled from them.
//!
//! `modules/HEX.wasm` is the bytes that were added. `compiled/HEX-VERSION.cwasm` is a checksum, keyed by the
//! digest, and then the code. Neither is used unless it is intact.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::builtin::BUILTINS;
use crate::error::{Code, Error, Result};
use crate::home::{Home, write_private};
use crate::journal::Outside;
use crate::ledger::{BlobSink, module_blob};
use crate::model::names::Digest;
use crate::model::units::Size;
use crate::sandbox::{Compiled, Program, Sandbox};

pub const MAX_MODULE: Size = Size::mib(256);
/// Past this many, programs that no attempt is using are unloaded.
const MAX_LOADED: usize = 256;

pub struct Registry {
    outside: Arc<Outside>,
    pub sandbox: Sandbox,
    loaded: Mutex<HashMap<Digest, Arc<OnceCell<Arc<Program>>>>>,
}

impl Registry {
    pub fn new(outside: Arc<Outside>, concurrency: u32) -> Result<Self> {
        Ok(Self { outside, sandbox: Sandbox::new(concurrency)?, loaded: Mutex::default() })
    }

    /// Compiles and stores a module. Doing so again mends its files. This blocks.
    pub fn store(&self, digest: Digest, wasm: &[u8]) -> Result<Compiled> {
        let compiled = self.sandbox.compile(wasm)?;
        Self::keep(&self.outside, digest, wasm)?;
        self.store_code(digest, &compiled.code).map(|()| compiled)
    }

    /// Stores a module that is known to be sound, for every home of the ledger to compile when it first uses it. This blocks.
    pub fn keep(outside: &Outside, digest: Digest, mut wasm: &[u8]) -> Result<()> {
        Self::store_source(&outside.home, digest, wasm)?;
        if outside.ledger.is_shared() {
            outside.ledger.with_blobs(|blobs| blobs.store(&module_blob(digest), &mut wasm))?;
        }
        Ok(())
    }

    /// As [`Self::keep`], for this home alone.
    pub fn store_source(home: &Home, digest: Digest, wasm: &[u8]) -> Result<()> {
        write_private(&source_path(home, digest), &[wasm])
    }

    /// The bytes that were added. This blocks.
    pub fn source(&self, digest: Digest) -> Result<Vec<u8>> {
        let local = Self::local_source(&self.outside.home, digest);
        if local.is_ok() || !self.outside.ledger.is_shared() {
            return local;
        }
        let mut wasm = Vec::new();
        self.outside.ledger.read_here(|tx| tx.load_blob(&module_blob(digest), &mut wasm))?;
        if Digest::of(&wasm) != digest {
            return Err(damaged(format_args!("{digest} in the ledger"), "it does not have its digest"));
        }
        let _only_saves_time = Self::store_source(&self.outside.home, digest, &wasm);
        Ok(wasm)
    }

    /// As [`Self::source`], from this home alone.
    pub fn local_source(home: &Home, digest: Digest) -> Result<Vec<u8>> {
        if let Some(builtin) = BUILTINS.iter().find(|builtin| builtin.digest == digest) {
            return Ok(builtin.wasm.into());
        }
        let path = source_path(home, digest);
        let cause = match std::fs::read(&path) {
            Ok(wasm) if Digest::of(&wasm) == digest => return Ok(wasm),
            Ok(_) => "it no longer has its digest".to_owned(),
            Err(cause) => cause.to_string(),
        };
        Err(damaged(path.display(), &cause))
    }

    pub async fn program(self: &Arc<Self>, digest: Digest) -> Result<Arc<Program>> {
        let cell = {
            let mut loaded = self.loaded.lock();
            if loaded.len() > MAX_LOADED {
                loaded.retain(|_, cell| cell.get().is_some_and(|program| Arc::strong_count(program) > 1));
            }
            loaded.entry(digest).or_default().clone()
        };
        let load = async || {
            let registry = self.clone();
            tokio::task::spawn_blocking(move || registry.load(digest)).await.map_err(Error::internal)?
        };
        cell.get_or_try_init(load).await.cloned()
    }

    fn load(&self, digest: Digest) -> Result<Arc<Program>> {
        // What is checked is this copy in memory, so the file cannot change between the check and the use.
        let stored = std::fs::read(self.code_path(digest)).unwrap_or_default();
        let rebuilt;
        let code = match stored.split_first_chunk() {
            Some((sum, code)) if checksum(digest, code) == *sum => code,
            _ => {
                rebuilt = self.sandbox.compile(&self.source(digest)?)?.code;
                let _only_saves_time = self.store_code(digest, &rebuilt);
                &rebuilt
            }
        };
        // SAFETY: the code was compiled just now, or has the checksum that it was stored with in a private directory.
        unsafe { self.sandbox.load(code) }.map(Arc::new)
    }

    fn store_code(&self, digest: Digest, code: &[u8]) -> Result<()> {
        write_private(&self.code_path(digest), &[checksum(digest, code).as_bytes(), code])
    }

    fn code_path(&self, digest: Digest) -> PathBuf {
        self.outside.home.path(&format!(
            "compiled/{}-{:016x}.cwasm",
            digest.hex(),
            self.sandbox.code_version()
        ))
    }
}

fn damaged(module: impl std::fmt::Display, cause: &str) -> Error {
    Error::new(Code::ModuleDamaged, format!("the stored module {module} is damaged: {cause}"))
        .hint("add the same file again with `stepwell module add`, then `stepwell retry RUN`")
}

fn source_path(home: &Home, digest: Digest) -> PathBuf {
    home.path(&format!("modules/{}.wasm", digest.hex()))
}

fn checksum(digest: Digest, code: &[u8]) -> blake3::Hash {
    blake3::keyed_hash(&digest.0, code)
}
