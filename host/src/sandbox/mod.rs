//! A fresh instance for each attempt, which has only its grants.

mod clocks;
mod context;
mod engine;
mod filesystem;
mod guest;
mod http;
mod inspect;
mod poll;
mod random;
mod sections;
mod stdio;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::component::Component;

use self::engine::{Entry, Lane, Ticker};
use self::guest::Guest;
pub use self::inspect::Compiled;
pub use self::sections::{imports, manifest};
use crate::error::{Code, Error, Result};
use crate::journal::Journal;
use crate::model::document::check_depth;
use crate::model::plan::StepData;
use crate::model::spec::{Stdout, StepSpec};
use crate::model::state::Failure;
use crate::model::template::as_text;

/// Setting up the pool costs as much as a few dozen instances save, so a short command does without.
const POOL_AFTER: usize = 32;
const POOL_SLOTS: u32 = 64;
/// An instance takes seven of a process's 65,530 mappings, and six in the pool. Past this many at once, all are pooled.
const MAX_ON_DEMAND: u32 = 8192;

pub struct Sandbox {
    /// Takes any module, and any number of instances.
    on_demand: Lane,
    /// Faster, for the modules and instances that fit. Absent if the machine cannot reserve it.
    pooled: OnceLock<Option<Lane>>,
    pool_size: u32,
    slots: Semaphore,
    started: AtomicUsize,
    ticker: Ticker,
}

/// A module's native code, linked and ready to instantiate.
pub struct Program {
    component: Component,
    on_demand: Entry,
    pooled: OnceLock<Option<Entry>>,
}

/// What a guest that succeeded returned.
pub struct Returned {
    pub output: Value,
    pub metrics: BTreeMap<String, f64>,
}

impl Sandbox {
    /// `concurrency` is the most instances that there will be at once.
    pub fn new(concurrency: u32) -> Result<Self> {
        let pool_size = if concurrency > MAX_ON_DEMAND { concurrency } else { POOL_SLOTS };
        let ticker = Ticker::start()?;
        Ok(Self {
            on_demand: Lane::new(None, &ticker).map_err(Error::internal)?,
            pooled: OnceLock::new(),
            pool_size,
            slots: Semaphore::new(pool_size as usize),
            started: AtomicUsize::new(0),
            ticker,
        })
    }

    /// Links code that [`Self::compile`] made.
    ///
    /// # Safety
    ///
    /// The bytes are run as native code, so they must be exactly what was compiled.
    pub unsafe fn load(&self, code: &[u8]) -> Result<Program> {
        // SAFETY: the caller's promise.
        let component =
            unsafe { Component::deserialize(&self.on_demand.engine, code) }.map_err(Error::internal)?;
        Ok(Program {
            on_demand: self.on_demand.link(&component).map_err(Error::internal)?,
            component,
            pooled: OnceLock::new(),
        })
    }

    /// Runs a guest to its end. Dropping the future stops the guest, even inside a host call.
    pub async fn run(
        &self,
        program: &Program,
        spec: &StepSpec,
        data: StepData,
        journal: &Arc<Journal>,
    ) -> Result<Returned, Failure> {
        let _ticking = self.ticker.demand();
        let pooled = self.pooled(program);
        let entry = pooled.as_ref().map_or(&program.on_demand, |(entry, _slot)| entry);
        let StepData { input, args, env, .. } = data;
        let args = [vec![spec.id.to_string()], args].concat();
        let (output, format, mut store) = match entry {
            Entry::Command(command) => {
                let stdin = input.map(as_text).unwrap_or_default();
                let mut store = Guest::store(command.engine(), journal, Some(stdin), &args, env);
                let status = async {
                    command.instantiate_async(&mut store).await?.wasi_cli_run().call_run(&mut store).await
                };
                guest::exit_status(status.await, &journal.limits)?;
                (store.data().stdout.take(), spec.stdout, store)
            }
            Entry::Step(step) => {
                let input = input.unwrap_or_default().to_string();
                let mut store = Guest::store(step.engine(), journal, None, &args, env);
                let result =
                    async { step.instantiate_async(&mut store).await?.call_run(&mut store, &input).await };
                let output = result
                    .await
                    .map_err(|trap| guest::explain(&trap, &journal.limits))?
                    .map_err(context::own_error)?;
                (output.into_bytes(), Stdout::Json, store)
            }
        };
        if output.len() > journal.limits.output.bytes() {
            return Err(journal.limits.exceeded(Code::OutputLimit).into());
        }
        let output = read_output(output, format)?;
        check_depth(&output)?;
        Ok(Returned { output, metrics: std::mem::take(&mut store.data_mut().metrics) })
    }

    fn pooled<'a>(&'a self, program: &'a Program) -> Option<(&'a Entry, SemaphorePermit<'a>)> {
        if self.pooled.get().is_none() && self.started.fetch_add(1, Ordering::Relaxed) < POOL_AFTER {
            return None;
        }
        let lane = self.pooled.get_or_init(|| Lane::new(Some(self.pool_size), &self.ticker).ok()).as_ref()?;
        let entry = program.pooled.get_or_init(|| {
            // SAFETY: the bytes come straight from a component that is loaded.
            let component =
                unsafe { Component::deserialize(&lane.engine, program.component.serialize().ok()?) };
            lane.link(&component.ok()?).ok()
        });
        entry.as_ref().zip(self.slots.try_acquire().ok())
    }
}

fn read_output(bytes: Vec<u8>, format: Stdout) -> Result<Value> {
    let invalid = |message: String, hint: &str| Error::new(Code::OutputInvalid, message).hint(hint);
    match format {
        Stdout::Text => String::from_utf8(bytes).map(Value::String).map_err(|cause| {
            invalid(format!("the output is not text: {cause}"), "encode binary data, for example as base64")
        }),
        Stdout::Json => serde_json::from_slice(&bytes).map_err(|cause| {
            invalid(
                format!("the output is not JSON: {cause}"),
                "print one JSON value on stdout, and all else on stderr",
            )
        }),
    }
}
