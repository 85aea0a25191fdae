//! What one instance starts with, what it may use, and how its end is read.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use wasmtime::component::{ResourceTable, ResourceTableError};
use wasmtime::{Engine, ResourceLimiter, Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::clocks::Clocks;
use super::http::{NoHooks, SharedDraft};
use super::stdio::{Output, Sink};
use crate::error::{Code, Error, Result};
use crate::journal::Journal;
use crate::model::limits::Limits;

pub const MAX_TABLE_ELEMENTS: usize = 1 << 18;
const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_PARTS: usize = 1000;

pub struct Guest {
    pub journal: Arc<Journal>,
    pub table: ResourceTable,
    pub stdout: Output,
    pub metrics: BTreeMap<String, f64>,
    /// The bodies of requests that are not handed over yet, by the request's handle.
    pub drafts: HashMap<u32, SharedDraft>,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    hooks: NoHooks,
    memory: Memory,
}

impl Guest {
    /// Every default of the sandbox is here. With no `stdin` the guest is a typed step, whose stdout is log too.
    pub fn store(
        engine: &Engine,
        journal: &Arc<Journal>,
        stdin: Option<String>,
        args: &[String],
        env: BTreeMap<String, String>,
    ) -> Store<Self> {
        let limits = journal.limits;
        let stdout = Output::default();
        let mut wasi = WasiCtx::builder();
        wasi.args(args).envs(&Vec::from_iter(env));
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        wasi.wall_clock(Clocks(journal.clone())).monotonic_clock(Clocks(journal.clone()));
        wasi.stderr(Sink::log(journal));
        match stdin {
            Some(stdin) => wasi
                .stdin(wasmtime_wasi::p2::pipe::MemoryInputPipe::new(stdin))
                .stdout(Sink::output(journal, &stdout)),
            None => wasi.stdout(Sink::log(journal)),
        };
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_HEADER_BYTES);
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits.handles as usize);

        let guest = Self {
            journal: journal.clone(),
            table,
            stdout,
            metrics: BTreeMap::new(),
            drafts: HashMap::new(),
            wasi: wasi.build(),
            http,
            hooks: NoHooks,
            memory: Memory { used: 0, limits },
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(limits.memory.bytes().saturating_mul(2));
        // Lending a handle counts here too, so the table above is the limit that a guest meets first.
        store.set_max_component_handles(limits.handles as usize * 4);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.hooks, table: &mut self.table, ctx: &mut self.http }
    }
}

/// All of an instance's memories and tables count together.
struct Memory {
    used: usize,
    limits: Limits,
}

impl Memory {
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.limits.memory.bytes() {
            Err(self.limits.exceeded(Code::MemoryLimit).into())
        } else {
            Ok(true)
        }
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            return Err(Error::new(
                Code::MemoryLimit,
                format!("a table went past {MAX_TABLE_ELEMENTS} elements"),
            )
            .into());
        }
        self.take(desired.saturating_sub(current) * size_of::<usize>())
    }

    fn instances(&self) -> usize {
        MAX_PARTS
    }

    fn tables(&self) -> usize {
        MAX_PARTS
    }

    /// Each one reserves gigabytes of the process's address space.
    fn memories(&self) -> usize {
        16
    }
}

pub fn exit_status(status: wasmtime::Result<Result<(), ()>>, limits: &Limits) -> Result<()> {
    match status {
        Ok(Ok(())) => Ok(()),
        Ok(Err(())) => Err(exited(1)),
        Err(trap) if matches!(trap.downcast_ref(), Some(I32Exit(0))) => Ok(()),
        Err(trap) => Err(explain(&trap, limits)),
    }
}

fn exited(status: i32) -> Error {
    Error::new(Code::Exit, format!("the program exited with status {status}"))
}

/// Tells a limit, a denial and a fault of the machine from a crash of the guest's own.
pub fn explain(trap: &wasmtime::Error, limits: &Limits) -> Error {
    if let Some(ours) = trap.downcast_ref::<Error>() {
        return ours.clone();
    }
    if let Some(cause) = trap.downcast_ref() {
        return crate::journal::explain_files(cause, limits);
    }
    if let Some(I32Exit(status)) = trap.downcast_ref() {
        return exited(*status);
    }
    let cause = trap.root_cause().to_string();
    // Wasmtime has no type for its own handle limit.
    if matches!(trap.downcast_ref(), Some(ResourceTableError::Full))
        || cause.contains("handle limit exceeded")
    {
        return limits.exceeded(Code::HandleLimit);
    }
    if !trap.is::<Trap>() && (trap.is::<std::io::Error>() || trap.is::<rustix::io::Errno>()) {
        return Error::internal(format!("the machine could not run the program: {trap:#}"));
    }
    let frames = trap.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let named = frames.iter().filter_map(|frame| frame.func_name()).take(12);
    let stack: String = named.map(|name| format!("\n  in {name:.160}")).collect();
    Error::new(Code::Trap, format!("the program crashed: {cause:.500}{stack}"))
}
