//! What can be read from a module's bytes without compiling it.

use wasmparser::{Parser, Payload};

use crate::error::{Code, Error};
use crate::model::manifest::{Manifest, SECTION};

/// The interfaces that a component itself imports, apart from those of the components inside it.
pub fn imports(component: &[u8]) -> Vec<String> {
    let sections = nested(component).filter_map(|(depth, payload)| match payload {
        Payload::ComponentImportSection(section) if depth == 1 => Some(section),
        _ => None,
    });
    sections.flatten().flatten().map(|import| import.name.name.to_owned()).collect()
}

/// The module's own manifest, or else that of a module inside it.
pub fn manifest(wasm: &[u8]) -> crate::Result<Option<Manifest>> {
    let own_or_inner = nested(wasm).filter_map(|(depth, payload)| match payload {
        Payload::CustomSection(section) if section.name() == SECTION => Some((depth, section.data())),
        _ => None,
    });
    let parsed =
        own_or_inner.min_by_key(|(depth, _)| *depth).map(|(_, section)| Manifest::parse(section)).transpose();
    parsed.map_err(|cause| Error::new(Code::ModuleInvalid, format!("its manifest is not valid: {cause}")))
}

/// Each part, with 1 for the outermost module. Bytes that do not parse are the compiler's to report.
fn nested(wasm: &[u8]) -> impl Iterator<Item = (u32, Payload<'_>)> {
    Parser::new(0).parse_all(wasm).map_while(Result::ok).scan(0, |depth, payload| {
        match payload {
            Payload::Version { .. } => *depth += 1,
            Payload::End(_) => *depth -= 1,
            _ => {}
        }
        Some((*depth, payload))
    })
}
