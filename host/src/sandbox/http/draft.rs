//! A request from its first byte until the journal has it. Its head and its body can be finished in either order.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};
use wasmtime_wasi_http::p2::bindings::http::types::ErrorCode;

use crate::error::{Code, Result};
use crate::journal::{Charge, Exchange, Journal, Revealed, Timeouts};
use crate::model::effect::{Call, Request};
use crate::sandbox::stdio::{WRITE_BUDGET, trap};

#[derive(Clone)]
pub struct SharedDraft(Arc<Mutex<Draft>>);

struct Draft {
    journal: Arc<Journal>,
    head: Option<(Request, Timeouts)>,
    announced: Option<usize>,
    written: usize,
    stage: Stage,
    /// The guest has dropped its future.
    released: bool,
}

enum Stage {
    Writing {
        body: Vec<u8>,
        charge: Charge,
        finished: bool,
    },
    Called(Arc<Exchange>),
    /// The guest broke off the body, or is done with the call.
    Over,
}

/// What stands between a guest and a response.
pub enum Awaited {
    RestOfBody,
    Answer(Arc<Exchange>),
    Nothing,
}

impl SharedDraft {
    pub fn open(journal: &Arc<Journal>, announced: Option<usize>) -> Result<Self> {
        let stage = Stage::Writing { body: Vec::new(), charge: journal.charge(0)?, finished: false };
        let draft =
            Draft { journal: journal.clone(), head: None, announced, written: 0, stage, released: false };
        Ok(Self(Arc::new(Mutex::new(draft))))
    }

    pub fn hand_over(&self, head: Request, timeouts: Timeouts) -> Result<()> {
        let mut draft = self.0.lock();
        draft.head = Some((head, timeouts));
        draft.call_if(false)
    }

    pub fn finish(&self) -> Result<Result<(), ErrorCode>> {
        let mut draft = self.0.lock();
        let written = draft.written;
        if draft.announced.is_some_and(|announced| announced != written) {
            draft.abort();
            return Ok(Err(ErrorCode::HttpRequestBodySize(Some(written as u64))));
        }
        if let Stage::Writing { finished, .. } = &mut draft.stage {
            *finished = true;
        }
        draft.call_if(false).map(Ok)
    }

    /// An unfinished body sends nothing at all.
    pub fn abort(&self) {
        self.0.lock().abort();
    }

    pub fn release(&self) {
        let mut draft = self.0.lock();
        draft.released = true;
        draft.tell_of_release();
    }

    /// A guest may wait before it calls `finish`, as it can with any server that has all it was promised.
    pub fn awaited(&self) -> Result<Awaited> {
        let mut draft = self.0.lock();
        let bodiless = draft.head.as_ref().is_some_and(|(head, _)| matches!(&*head.method, "GET" | "HEAD"));
        let whole = draft.announced.or(bodiless.then_some(0)) == Some(draft.written);
        draft.call_if(whole)?;
        Ok(match &draft.stage {
            Stage::Writing { .. } => Awaited::RestOfBody,
            Stage::Called(exchange) if !exchange.is_revealed() => Awaited::Answer(exchange.clone()),
            Stage::Called(_) | Stage::Over => Awaited::Nothing,
        })
    }

    pub fn answer(&self) -> Option<Result<Revealed, ErrorCode>> {
        match &self.0.lock().stage {
            Stage::Writing { .. } => None,
            Stage::Called(exchange) => exchange.revealed().map(Ok),
            Stage::Over => Some(Err(ErrorCode::HttpProtocolError)),
        }
    }
}

impl Draft {
    fn call_if(&mut self, whole: bool) -> Result<()> {
        let Stage::Writing { body, finished, .. } = &mut self.stage else { return Ok(()) };
        let Some((head, timeouts)) = self.head.take_if(|_| whole || *finished) else { return Ok(()) };
        let call = Call::Http(Request { body: std::mem::take(body), ..head });
        self.stage = Stage::Over;
        self.stage = Stage::Called(self.journal.call(call, timeouts)?);
        self.tell_of_release();
        Ok(())
    }

    fn abort(&mut self) {
        if matches!(self.stage, Stage::Writing { .. }) {
            self.stage = Stage::Over;
        }
    }

    fn tell_of_release(&mut self) {
        if let (true, Stage::Called(exchange)) = (self.released, &self.stage) {
            self.journal.release(exchange.clone());
            self.stage = Stage::Over;
        }
    }
}

impl OutputStream for SharedDraft {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let draft = &mut *self.0.lock();
        let Stage::Writing { body, charge, .. } = &mut draft.stage else {
            return if bytes.is_empty() { Ok(()) } else { Err(StreamError::Closed) };
        };
        draft.written += bytes.len();
        if draft.written > draft.journal.limits.request.bytes() {
            return Err(trap(draft.journal.limits.exceeded(Code::RequestLimit)));
        }
        charge.absorb(draft.journal.charge(bytes.len()).map_err(trap)?);
        body.extend_from_slice(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_BUDGET)
    }
}

#[async_trait::async_trait]
impl Pollable for SharedDraft {
    async fn ready(&mut self) {}
}
