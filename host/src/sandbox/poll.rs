//! `wasi:io/poll`, through the journal.
//!
//! Only timers and responses take time. Every other pollable (stdio, files, bodies) is ready as soon as it is asked.

use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource, ResourceTable, ResourceType};
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::io::poll::HostPollable;

use super::engine::WASI;
use super::guest::Guest;
use super::http::SharedDraft;
use crate::journal::{Pending, Timer};

/// A pollable whose readiness is an observation. It stands in the table where a `DynPollable` would.
pub enum Timed {
    Timer(Timer),
    Fired,
    Response(SharedDraft),
}

impl Timed {
    pub fn push(self, table: &mut ResourceTable) -> wasmtime::Result<(Resource<DynPollable>,)> {
        Ok((Resource::new_own(table.push(self)?.rep()),))
    }

    fn of(table: &mut ResourceTable, rep: u32) -> wasmtime::Result<Option<&mut Self>> {
        Ok(table.get_any_mut(rep)?.downcast_mut())
    }
}

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    type Store<'a> = StoreContextMut<'a, Guest>;
    let mut poll = linker.instance(&format!("wasi:io/poll@{WASI}"))?;
    poll.resource("pollable", ResourceType::host::<DynPollable>(), |mut store, rep| {
        let table = &mut store.data_mut().table;
        match Timed::of(table, rep)? {
            Some(_) => Ok(table.delete(Resource::<Timed>::new_own(rep)).map(drop)?),
            None => HostPollable::drop(table, Resource::new_own(rep)),
        }
    })?;
    poll.func_wrap_async("poll", |mut store: Store<'_>, (list,): (Vec<Resource<DynPollable>>,)| {
        Box::new(async move { Ok((ready(store.data_mut(), &list, true).await?,)) })
    })?;
    poll.func_wrap_async(
        "[method]pollable.block",
        |mut store: Store<'_>, (one,): (Resource<DynPollable>,)| {
            Box::new(async move { ready(store.data_mut(), &[one], true).await.map(drop) })
        },
    )?;
    poll.func_wrap_async(
        "[method]pollable.ready",
        |mut store: Store<'_>, (one,): (Resource<DynPollable>,)| {
            Box::new(async move { Ok((!ready(store.data_mut(), &[one], false).await?.is_empty(),)) })
        },
    )
}

/// The positions of the pollables that are ready.
async fn ready(guest: &mut Guest, list: &[Resource<DynPollable>], block: bool) -> wasmtime::Result<Vec<u32>> {
    wasmtime::ensure!(!list.is_empty(), "it polled an empty list");
    if list.len() > guest.journal.limits.handles as usize * 4 {
        return Err(guest.journal.limits.exceeded(crate::Code::HandleLimit).into());
    }
    let mut ready = Vec::new();
    let (mut positions, mut pending) = (Vec::new(), Vec::new());
    let mut unsent = false;
    for (position, pollable) in (0..).zip(list) {
        let awaited = match Timed::of(&mut guest.table, pollable.rep())? {
            Some(Timed::Timer(timer)) => Some(Pending::Timer(*timer)),
            Some(Timed::Fired) => None,
            Some(Timed::Response(draft)) => match draft.awaited()? {
                super::http::Awaited::Answer(exchange) => Some(Pending::Answer(exchange)),
                super::http::Awaited::Nothing => None,
                super::http::Awaited::RestOfBody => {
                    unsent = true;
                    continue;
                }
            },
            None => guest.table.block(Resource::new_borrow(pollable.rep())).await.map(|()| None)?,
        };
        match awaited {
            Some(awaited) => {
                positions.push(position);
                pending.push(awaited);
            }
            None => ready.push(position),
        }
    }
    let block = block && ready.is_empty();
    if pending.is_empty() {
        wasmtime::ensure!(
            !(block && unsent),
            "it waits for the response to a request whose body it has not finished"
        );
        return Ok(ready);
    }
    let happened = guest.journal.wait(&pending, block).await?;
    for (position, _) in positions.into_iter().zip(happened).filter(|(_, happened)| *happened) {
        if let Some(timed @ Timed::Timer(_)) = Timed::of(&mut guest.table, list[position as usize].rep())? {
            *timed = Timed::Fired;
        }
        ready.push(position);
    }
    ready.sort_unstable();
    Ok(ready)
}
