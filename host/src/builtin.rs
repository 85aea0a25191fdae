//! The modules inside the binary. They are ordinary components, built from `builtin/` by `scripts/build-builtin`.

use std::sync::LazyLock;

use crate::model::names::{Digest, Name};

pub struct Builtin {
    pub name: Name,
    pub digest: Digest,
    pub wasm: &'static [u8],
}

macro_rules! builtins {
    ($($name:literal),+) => {
        vec![$({
            let wasm = include_bytes!(concat!("../builtin/", $name, ".wasm"));
            Builtin { name: $name.parse().expect("it is a name"), digest: Digest::of(wasm), wasm }
        }),+]
    };
}

pub static BUILTINS: LazyLock<Vec<Builtin>> = LazyLock::new(|| builtins!("agent", "http", "tool"));
