//! A whole `stepwell run`, beside a process that only loads the module's compiled code and runs it.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Engine, Store};
use wasmtime_wasi::p2::bindings::sync::Command as Guest;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::rig::{Home, Setup, chain_of, noop_step, succeed};
use crate::{Options, header, median, rounded};

/// Makes the benchmark's own program that process.
pub const VARIABLE: &str = "STEPWELL_BENCH_FLOOR";

struct Host(WasiCtx, ResourceTable);

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

pub fn run(code: &Path) {
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
    // SAFETY: `table` has just compiled it.
    let component = unsafe { Component::deserialize_file(&engine, code) }.unwrap();
    let stdin = wasmtime_wasi::p2::pipe::MemoryInputPipe::new("1");
    let mut store = Store::new(
        &engine,
        Host(WasiCtx::builder().stdin(stdin).inherit_stdout().build(), ResourceTable::new()),
    );
    Guest::instantiate(&mut store, &component, &linker)
        .unwrap()
        .wasi_cli_run()
        .call_run(&mut store)
        .unwrap()
        .unwrap();
}

fn milliseconds(command: &mut Command) -> f64 {
    let began = Instant::now();
    succeed(command);
    began.elapsed().as_secs_f64() * 1000.0
}

pub fn table(options: &Options) {
    let home = Home::new(options, Setup::default());
    home.register("noop");
    let wasm = std::fs::read(home.guests.join("noop.wasm")).unwrap();
    std::fs::write(home.path("code"), Engine::default().precompile_component(&wasm).unwrap()).unwrap();
    std::fs::write(home.path("plan.json"), chain_of(1, &noop_step())).unwrap();
    let mut floor = Command::new(std::env::current_exe().unwrap());
    let (floor, mut ours) = (floor.env(VARIABLE, home.path("code")), home.command("run plan.json"));
    let (floor, ours) = (0..101).map(|_| (milliseconds(floor), milliseconds(&mut ours))).unzip();
    let (floor, ours) = (median(floor), median(ours));
    header(&["`stepwell run`, ms", "Floor, ms", "Ratio"]);
    println!("| {} | {} | {:.1}x |", rounded(ours), rounded(floor), ours / floor);
}
