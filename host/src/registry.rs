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
use crate::model::names::Digest;
use crate::model::units::Size;
use crate::sandbox::{Compiled, Program, Sandbox};

pub const MAX_MODULE: Size = Size::mib(256);
/// Past this many, programs that no attempt is using are unloaded.
const MAX_LOADED: usize = 256;

pub struct Registry {
    home: Home,
    pub sandbox: Sandbox,
    loaded: Mutex<HashMap<Digest, Arc<OnceCell<Arc<Program>>>>>,
}

impl Registry {
    pub fn new(home: Home) -> Result<Self> {
        Ok(Self { home, sandbox: Sandbox::new()?, loaded: Mutex::default() })
    }

    /// Compiles and stores a module. Doing so again mends its files. This blocks.
    pub fn store(&self, digest: Digest, wasm: &[u8]) -> Result<Compiled> {
        let compiled = self.sandbox.compile(wasm)?;
        Self::store_source(&self.home, digest, wasm)?;
        self.store_code(digest, &compiled.code).map(|()| compiled)
    }

    /// Stores a module that is known to be sound, to be compiled when it is first used. This blocks.
    pub fn store_source(home: &Home, digest: Digest, wasm: &[u8]) -> Result<()> {
        write_private(&source_path(home, digest), &[wasm])
    }

    /// The bytes that were added. This blocks.
    pub fn source(&self, digest: Digest) -> Result<Vec<u8>> {
        if let Some(builtin) = BUILTINS.iter().find(|builtin| builtin.digest == digest) {
            return Ok(builtin.wasm.into());
        }
        let path = source_path(&self.home, digest);
        let cause = match std::fs::read(&path) {
            Ok(wasm) if Digest::of(&wasm) == digest => return Ok(wasm),
            Ok(_) => "it no longer has its digest".to_owned(),
            Err(cause) => cause.to_string(),
        };
        Err(Error::new(
            Code::ModuleDamaged,
            format!("the stored module {} is damaged: {cause}", path.display()),
        )
        .hint("add the same file again with `stepwell module add`, then `stepwell retry RUN`"))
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
        self.home.path(&format!("compiled/{}-{:016x}.cwasm", digest.hex(), self.sandbox.code_version()))
    }
}

fn source_path(home: &Home, digest: Digest) -> PathBuf {
    home.path(&format!("modules/{}.wasm", digest.hex()))
}

fn checksum(digest: Digest, code: &[u8]) -> blake3::Hash {
    blake3::keyed_hash(&digest.0, code)
}
