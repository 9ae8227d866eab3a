//! An open file as the parquet crate reads it: by ranges, from any thread.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

#[derive(Clone)]
pub struct Handle {
    /// Closed once `tail` is the whole file.
    file: Option<Arc<File>>,
    size: u64,
    tail: Bytes,
    bytes_read: Arc<AtomicU64>,
}

impl Handle {
    /// Reads the last `tail` bytes at once, and adds all that it ever reads to `bytes_read`.
    pub fn new(file: File, size: u64, tail: u64, bytes_read: Arc<AtomicU64>) -> std::io::Result<Self> {
        let tail = crate::read_at(&file, size.saturating_sub(tail), tail.min(size) as usize)?;
        bytes_read.fetch_add(tail.len() as u64, Ordering::Relaxed);
        Ok(Self { file: ((tail.len() as u64) < size).then(|| Arc::new(file)), size, tail, bytes_read })
    }

    fn range(&self, start: u64, length: usize) -> std::io::Result<Bytes> {
        if start.saturating_add(length as u64) > self.size {
            return Err(std::io::Error::other("it points past its own end"));
        }
        let tail_start = self.size - self.tail.len() as u64;
        match &self.file {
            Some(file) if start < tail_start => {
                self.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
                crate::read_at(file, start, length)
            }
            _ => Ok(self.tail.slice((start - tail_start) as usize..).slice(..length)),
        }
    }
}

impl Length for Handle {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Handle {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(Cursor { handle: self.clone(), next: start, buffer: Bytes::new(), step: 128 })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.range(start, length)?)
    }
}

/// Reads on from a position. It mostly serves page headers, so it starts with a small read.
pub struct Cursor {
    handle: Handle,
    next: u64,
    buffer: Bytes,
    step: u64,
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        if self.buffer.is_empty() {
            let length = self.step.min(self.handle.size.saturating_sub(self.next));
            self.buffer = self.handle.range(self.next, length as usize)?;
            (self.next, self.step) = (self.next + length, (self.step * 8).min(1 << 20));
        }
        (&mut self.buffer).reader().read(out)
    }
}
