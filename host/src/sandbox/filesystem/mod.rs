//! `wasi:filesystem` over an attempt's [`View`].
//!
//! A quota, a full disk or a fault of the machine traps with a [`files::Error`](crate::files::Error).

mod convert;
mod descriptor;
mod streams;

use std::any::Any;

use wasmtime::component::{HasData, Linker, Resource, ResourceTable, ResourceTableError};
use wasmtime_wasi::p2::FsError;
use wasmtime_wasi::p2::bindings::filesystem::{preopens, types};

use crate::files::{Descriptor, View};

pub(super) struct FilesystemView<'a> {
    pub table: &'a mut ResourceTable,
    pub view: &'a View,
}

struct Filesystem;

impl HasData for Filesystem {
    type Data<'a> = FilesystemView<'a>;
}

/// Replaces wasmtime-wasi's file system, so the linker must allow shadowing.
pub(super) fn add_to_linker<T: Send + 'static>(
    linker: &mut Linker<T>,
    get: fn(&mut T) -> FilesystemView<'_>,
) -> wasmtime::Result<()> {
    types::add_to_linker::<T, Filesystem>(linker, get)?;
    preopens::add_to_linker::<T, Filesystem>(linker, get)
}

type Fd = Resource<types::Descriptor>;

/// The bindings name wasmtime-wasi's types, but the table holds ours, and checks that at each use.
fn retype<From: 'static, To: 'static>(resource: &Resource<From>) -> Resource<To> {
    if resource.owned() { Resource::new_own(resource.rep()) } else { Resource::new_borrow(resource.rep()) }
}

impl FilesystemView<'_> {
    fn get(&self, fd: &Fd) -> Result<&Descriptor, ResourceTableError> {
        self.table.get(&retype(fd))
    }

    fn push<Named: 'static>(
        &mut self,
        value: impl Any + Send,
    ) -> Result<Resource<Named>, ResourceTableError> {
        Ok(retype(&self.table.push(value)?))
    }
}

impl preopens::Host for FilesystemView<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        self.view.preopens().into_iter().map(|(root, path)| Ok((self.push(root)?, path))).collect()
    }
}

impl types::Host for FilesystemView<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<types::ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<types::ErrorCode>> {
        Ok(self.table.get(&error)?.downcast_ref().copied())
    }
}
