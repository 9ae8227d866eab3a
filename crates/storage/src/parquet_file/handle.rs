//! An open file as the parquet crate reads it: by ranges, from any thread.
//!
//! A reader of a remote file says beforehand which ranges it will want, a window for each row group. Those of one
//! window are requested together, and those of the next while it decodes.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::Result;
use crate::folder::{DataFile, Fetch, Reader};

/// Ranges that lie closer than this share a request, unless that makes it longer than the limit.
const GAP: u64 = 1 << 20;
const LONGEST_JOINED: u64 = 8 << 20;

#[derive(Clone)]
pub struct Handle {
    /// Closed once `tail` is the whole file.
    reader: Option<Arc<Reader>>,
    size: u64,
    tail: Bytes,
    bytes_read: Arc<AtomicU64>,
    /// In the order of the file.
    expected: Option<Arc<Mutex<Vec<Expected>>>>,
}

struct Expected {
    window: usize,
    range: Range<u64>,
    fetch: Option<Fetch>,
}

impl Handle {
    /// Reads at least the last `tail` bytes at once, and adds all that it ever reads to `bytes_read`.
    pub fn new(file: &DataFile, tail: u64, bytes_read: Arc<AtomicU64>) -> Result<Self> {
        let (reader, size) = (file.open()?, file.size);
        let tail = file.read_tail(&reader, tail)?;
        bytes_read.fetch_add(tail.len() as u64, Ordering::Relaxed);
        Ok(Self { reader: ((tail.len() as u64) < size).then(|| reader.into()), size, tail, bytes_read, expected: None })
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.reader.as_deref(), Some(Reader::Remote(_)))
    }

    fn tail_start(&self) -> u64 {
        self.size - self.tail.len() as u64
    }

    /// A handle for a reader that will want the ranges of each window in turn.
    pub fn expecting(&self, windows: impl Iterator<Item = Vec<Range<u64>>>) -> Self {
        let mut expected = Vec::<Expected>::new();
        for (window, mut ranges) in windows.enumerate() {
            ranges.retain(|range| range.start < self.tail_start() && range.end <= self.size);
            ranges.sort_by_key(|range| range.start);
            for range in ranges {
                match expected.last_mut().filter(|last| last.window == window) {
                    Some(Expected { range: last, .. })
                        if range.start <= last.end + GAP && range.end - last.start <= LONGEST_JOINED =>
                    {
                        last.end = last.end.max(range.end);
                    }
                    _ => expected.push(Expected { window, range, fetch: None }),
                }
            }
        }
        expected.sort_by_key(|expected| expected.range.start);
        Self { expected: Some(Arc::new(expected.into())), ..self.clone() }
    }

    /// The expected bytes from `start` to the end of their request.
    fn expected_from(&self, start: u64) -> Option<Result<Bytes>> {
        let (Reader::Remote(remote), mut all) = (self.reader.as_deref()?, self.expected.as_ref()?.lock()) else {
            return None;
        };
        let at = all.partition_point(|expected| expected.range.start <= start).checked_sub(1)?;
        let (window, offset) = (all[at].window, start - all[at].range.start);
        if start >= all[at].range.end {
            return None;
        }
        for Expected { window: own, range, fetch } in all.iter_mut() {
            if *own + 1 < window {
                *fetch = None;
            } else if fetch.is_none() && (window..=window + 1).contains(own) {
                self.bytes_read.fetch_add(range.end - range.start, Ordering::Relaxed);
                *fetch = Some(remote.fetch(range.clone()));
            }
        }
        Some(all[at].fetch.as_ref()?.wait().map(|bytes| bytes.slice(offset as usize..)))
    }

    /// From `start` on, at least `least` bytes and at most `most`.
    fn range(&self, start: u64, least: usize, most: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(most as u64) > self.size {
            return Err(ParquetError::General("it points past its own end".into()));
        }
        let read = match &self.reader {
            Some(reader) if start < self.tail_start() => match self.expected_from(start) {
                Some(Ok(bytes)) if bytes.len() >= least => Ok(bytes.slice(..most.min(bytes.len()))),
                Some(Err(error)) => Err(error),
                _ => {
                    self.bytes_read.fetch_add(most as u64, Ordering::Relaxed);
                    reader.read(start..start + most as u64)
                }
            },
            _ => Ok(self.tail.slice((start - self.tail_start()) as usize..).slice(..most)),
        };
        read.map_err(super::unreadable)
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
        self.range(start, length, length)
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
            self.buffer = self.handle.range(self.next, 1, length as usize)?;
            (self.next, self.step) = (self.next + self.buffer.len() as u64, (self.step * 8).min(1 << 20));
        }
        (&mut self.buffer).reader().read(out)
    }
}
