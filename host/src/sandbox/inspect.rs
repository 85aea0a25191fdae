//! From the bytes that someone registers to native code.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wasmparser::{KnownCustom, Parser, Payload};
use wasmtime::component::Component;

use super::Sandbox;
use super::engine::Entry;
use crate::error::{Code, Error, Result};
use crate::ledger::ModuleKind;

pub struct Compiled {
    pub code: Vec<u8>,
    pub kind: ModuleKind,
    pub imports: Vec<String>,
}

impl Sandbox {
    /// Differs whenever code that was compiled earlier cannot be used: another wasmtime, settings or processor.
    pub fn code_version(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.on_demand.engine.precompile_compatibility_hash().hash(&mut hasher);
        hasher.finish()
    }

    pub fn compile(&self, wasm: &[u8]) -> Result<Compiled> {
        let engine = &self.on_demand.engine;
        let component = Component::from_binary(engine, &as_component(wasm)?).map_err(|cause| {
            invalid(format!("it is not a valid component: {cause:#}")).hint("is the file whole?")
        })?;
        let kind = match self.on_demand.link(&component) {
            Ok(Entry::Command(_)) => ModuleKind::Command,
            Ok(Entry::Step(_)) => ModuleKind::Step,
            Err(cause) => {
                return Err(invalid(format!(
                    "it is neither a `wasi:cli/command` nor a `stepwell:step`: {cause:#}"
                ))
                .hint("build a program with a `main` for WASI 0.2, or a step with the SDK"));
            }
        };
        let imports = component.component_type().imports(engine).map(|(name, _)| name.to_owned()).collect();
        Ok(Compiled { code: component.serialize().map_err(Error::internal)?, kind, imports })
    }
}

fn invalid(message: String) -> Error {
    Error::new(Code::ModuleInvalid, message)
}

/// Wraps a preview 1 module.
fn as_component(wasm: &[u8]) -> Result<Cow<'_, [u8]>> {
    if Parser::is_component(wasm) {
        return Ok(wasm.into());
    }
    if !Parser::is_core_wasm(wasm) {
        return Err(invalid(
            "it is not WebAssembly: it does not start with the bytes `\\0asm` and a known version".into(),
        )
        .hint("build it for WASI, for example with `cargo build --target wasm32-wasip2`"));
    }
    if claims_all_memory(wasm) {
        return Err(invalid(
            "it is Go's `wasip1` output, whose runtime takes all of the memory for its heap, and would \
             overwrite the pages that the adapter to WASI 0.2 keeps there"
                .into(),
        )
        .hint("build a WASI 0.2 component instead, for example with `tinygo build -target=wasip2`"));
    }
    let wrapped =
        wit_component::ComponentEncoder::default().validate(true).module(wasm).and_then(|encoder| {
            encoder
                .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER)?
                .encode()
        });
    wrapped.map(Cow::Owned).map_err(|cause| {
        invalid(format!("it is not a WASI preview 1 command: {cause:#}")).hint(
            "it must be whole, export `_start` and `memory`, and import only from `wasi_snapshot_preview1`",
        )
    })
}

/// The adapter takes its pages from a module's `cabi_realloc`, or else grows the memory. Go's `sbrk` assumes
/// that nothing else does so.
fn claims_all_memory(module: &[u8]) -> bool {
    let (mut from_go, mut lends_memory) = (false, false);
    for payload in Parser::new(0).parse_all(module).map_while(Result::ok) {
        match payload {
            Payload::ExportSection(exports) => {
                lends_memory = exports.into_iter().flatten().any(|export| export.name == "cabi_realloc");
            }
            Payload::CustomSection(section) => {
                if let KnownCustom::Producers(fields) = section.as_known() {
                    let mut tools = fields.into_iter().flatten().flat_map(|field| field.values).flatten();
                    from_go |= tools.any(|tool| tool.name == "Go cmd/compile");
                }
            }
            _ => {}
        }
    }
    from_go && !lends_memory
}
