//! Stdout and stderr. Writing past a limit ends the attempt, so that no guest exits 0 with its output cut short.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::error::{Code, Error};
use crate::journal::Journal;

/// The most that a guest is invited to write at once.
pub const WRITE_BUDGET: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Output(Arc<Mutex<Vec<u8>>>);

impl Output {
    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock())
    }
}

#[derive(Clone)]
pub struct Sink {
    journal: Arc<Journal>,
    /// Absent for the log.
    output: Option<Output>,
}

impl Sink {
    pub fn log(journal: &Arc<Journal>) -> Self {
        Self { journal: journal.clone(), output: None }
    }

    pub fn output(journal: &Arc<Journal>, output: &Output) -> Self {
        Self { journal: journal.clone(), output: Some(output.clone()) }
    }
}

pub fn trap(error: Error) -> StreamError {
    StreamError::Trap(error.into())
}

impl OutputStream for Sink {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let Some(output) = &self.output else { return self.journal.log(&bytes).map_err(trap) };
        let mut output = output.0.lock();
        if output.len() + bytes.len() > self.journal.limits.output.bytes() {
            return Err(trap(self.journal.limits.exceeded(Code::OutputLimit)));
        }
        output.extend_from_slice(&bytes);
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
impl Pollable for Sink {
    async fn ready(&mut self) {}
}

impl IsTerminal for Sink {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Sink {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}
