//! Wasmtime's settings, the host functions that guests link to, and the clock that makes them yield.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, LinkerInstance, ResourceType};
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};
use wasmtime_wasi::p2::bindings::CommandPre;

use super::context::RunnerPre;
use super::filesystem::{self, FilesystemView};
use super::guest::Guest;
use crate::error::{Code, Error, Result};

/// The longest that a guest keeps a thread to itself.
const TICK: Duration = Duration::from_millis(2);
/// The version under which wasmtime links WASI. Guests of any 0.2 match it.
pub const WASI: &str = "0.2.12";
const PROVIDED: [&str; 7] = ["io", "cli", "clocks", "random", "filesystem", "sockets", "http"];

pub struct Lane {
    pub engine: Engine,
    linker: Linker<Guest>,
}

pub enum Entry {
    Command(CommandPre<Guest>),
    Step(RunnerPre<Guest>),
}

impl Lane {
    pub fn new(pool_slots: Option<u32>, ticker: &Ticker) -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).relaxed_simd_deterministic(true).concurrency_support(false);
        config.wasm_backtrace_details(wasmtime::WasmBacktraceDetails::Disable);
        if let Some(slots) = pool_slots {
            config.allocation_strategy(InstanceAllocationStrategy::Pooling(pool(slots)));
        }
        let engine = Engine::new(&config)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        linker.allow_shadowing(true);
        super::poll::add_to_linker(&mut linker)?;
        super::clocks::add_to_linker(&mut linker)?;
        super::random::add_to_linker(&mut linker)?;
        filesystem::add_to_linker(&mut linker, |guest| FilesystemView {
            table: &mut guest.table,
            view: &guest.journal.view,
        })?;
        super::http::add_to_linker(&mut linker)?;
        super::context::add_to_linker(&mut linker)?;
        ticker.shared.engines.lock().push(engine.clone());
        Ok(Self { engine, linker })
    }

    pub fn link(&self, component: &Component) -> wasmtime::Result<Entry> {
        let ty = component.component_type();
        let foreign: Vec<_> = ty.imports(&self.engine).filter(|(name, _)| !is_provided(name)).collect();
        let linked = if foreign.is_empty() {
            self.linker.instantiate_pre(component)?
        } else {
            let mut linker = self.linker.clone();
            foreign
                .into_iter()
                .try_for_each(|(name, import)| self.deny(&mut linker.root(), name, name, import.ty))?;
            linker.instantiate_pre(component)?
        };
        match component.get_export_index(None, "run") {
            Some(_) => RunnerPre::new(linked).map(Entry::Step),
            None => CommandPre::new(linked).map(Entry::Command),
        }
    }

    /// Links an import that Stepwell does not have to something that ends the attempt when it is called.
    fn deny(
        &self,
        into: &mut LinkerInstance<'_, Guest>,
        import: &str,
        name: &str,
        item: ComponentItem,
    ) -> wasmtime::Result<()> {
        match item {
            ComponentItem::ComponentFunc(_) => {
                let message =
                    format!("the program called `{name}` of `{import}`, which no step can be granted");
                into.func_new(name, move |_, _, _, _| Err(Error::new(Code::Denied, message.clone()).into()))
            }
            ComponentItem::ComponentInstance(instance) => {
                let mut inner = into.instance(name)?;
                instance
                    .exports(&self.engine)
                    .try_for_each(|(name, export)| self.deny(&mut inner, import, name, export.ty))
            }
            ComponentItem::Resource(_) => into.resource(name, ResourceType::host::<()>(), |_, _| Ok(())),
            _ => Ok(()),
        }
    }
}

fn is_provided(import: &str) -> bool {
    let wasi = import.strip_prefix("wasi:").and_then(|rest| rest.split_once('/')).is_some_and(
        |(package, interface)| {
            PROVIDED.contains(&package) && interface.contains("@0.2.") && !interface.starts_with("timezone")
        },
    );
    wasi || (import.starts_with("stepwell:step/") && import.contains("@0.1."))
}

/// Every slot has room for all that one instance may take, so no guest can exhaust the pool for another.
fn pool(slots: u32) -> PoolingAllocationConfig {
    const CORE_INSTANCES: u32 = 64;
    const TABLES: u32 = 4;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots).total_stacks(slots);
    pool.max_memories_per_component(1).total_memories(slots).max_memory_size(1 << 32);
    pool.max_core_instances_per_component(CORE_INSTANCES).total_core_instances(slots * CORE_INSTANCES);
    pool.max_tables_per_component(TABLES)
        .total_tables(slots * TABLES)
        .table_elements(super::guest::MAX_TABLE_ELEMENTS);
    pool.linear_memory_keep_resident(2 << 20).table_keep_resident(64 << 10).pagemap_scan(Enabled::Auto);
    pool
}

/// Advances the engines' epochs, but only while some guest runs.
pub struct Ticker {
    shared: Arc<Ticks>,
    thread: Thread,
}

#[derive(Default)]
struct Ticks {
    engines: Mutex<Vec<Engine>>,
    guests: AtomicUsize,
    asleep: AtomicBool,
}

pub struct Demand<'a>(&'a Ticks);

impl Ticker {
    pub fn start() -> Result<Self> {
        let shared = Arc::new(Ticks::default());
        let weak = Arc::downgrade(&shared);
        let thread =
            std::thread::Builder::new().name("epoch".into()).spawn(move || while tick(&weak).is_some() {});
        Ok(Self { shared, thread: thread.map_err(Error::internal)?.thread().clone() })
    }

    pub fn demand(&self) -> Demand<'_> {
        self.shared.guests.fetch_add(1, Ordering::SeqCst);
        if self.shared.asleep.swap(false, Ordering::SeqCst) {
            self.thread.unpark();
        }
        Demand(&self.shared)
    }
}

fn tick(ticks: &Weak<Ticks>) -> Option<()> {
    std::thread::sleep(TICK);
    let shared = ticks.upgrade()?;
    shared.engines.lock().iter().for_each(Engine::increment_epoch);
    shared.asleep.store(true, Ordering::SeqCst);
    if shared.guests.load(Ordering::SeqCst) > 0 {
        shared.asleep.store(false, Ordering::SeqCst);
    } else {
        drop(shared);
        std::thread::park();
    }
    Some(())
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.thread.unpark();
    }
}

impl Drop for Demand<'_> {
    fn drop(&mut self) {
        self.0.guests.fetch_sub(1, Ordering::SeqCst);
    }
}
