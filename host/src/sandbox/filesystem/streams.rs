//! Streams over a file. They are always ready and buffer nothing, so replay has no timing to record.

use bytes::Bytes;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::convert::stream_error;
use crate::files::{Descriptor, MAX_TRANSFER, Position};

pub struct Reader {
    pub file: Descriptor,
    pub offset: u64,
}

impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let bytes = self.file.read(self.offset, size).map_err(stream_error)?;
        if bytes.is_empty() && size > 0 {
            return Err(StreamError::Closed);
        }
        self.offset += bytes.len() as u64;
        Ok(bytes.into())
    }
}

#[async_trait::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {}
}

pub struct Writer {
    pub file: Descriptor,
    pub at: Position,
}

impl OutputStream for Writer {
    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_TRANSFER)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > MAX_TRANSFER {
            return Err(StreamError::trap("the write is larger than check-write allowed"));
        }
        self.file.write(self.at, &bytes).map_err(stream_error)?;
        if let Position::At(offset) = &mut self.at {
            *offset += bytes.len() as u64;
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {}
}
