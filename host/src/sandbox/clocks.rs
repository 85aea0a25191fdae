//! `wasi:clocks`, through the journal.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::StoreContextMut;
use wasmtime::component::Linker;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock};

use super::engine::WASI;
use super::guest::Guest;
use super::poll::Timed;
use crate::journal::Journal;

pub struct Clocks(pub Arc<Journal>);

impl HostWallClock for Clocks {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        self.0.wall_clock()
    }
}

impl HostMonotonicClock for Clocks {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.0.steady_clock()
    }
}

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut clock = linker.instance(&format!("wasi:clocks/monotonic-clock@{WASI}"))?;
    type Due = fn(u64, u64) -> u64;
    let timers: [(&str, Due); 2] =
        [("subscribe-instant", |_, when| when), ("subscribe-duration", u64::saturating_add)];
    timers.into_iter().try_for_each(|(name, due)| {
        clock.func_wrap(name, move |mut store: StoreContextMut<'_, Guest>, (time,): (u64,)| {
            let guest = store.data_mut();
            Timed::Timer(guest.journal.timer(|now| due(now, time))).push(&mut guest.table)
        })
    })
}
