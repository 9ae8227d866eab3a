//! Joins the small batches of one morsel before they are scattered, so that pieces are not tiny.

use std::ops::Range;

use arrow::array::ArrayRef;

use super::{Budget, Filler};
use crate::Result;
use crate::column::{Codec, Column};

/// Rows are scattered once there are so many, or once their values take so many bytes.
const ROWS: usize = 1 << 15;
const BYTES: usize = 6 << 20;

pub struct Gatherer<'a> {
    codecs: &'a [Codec],
    parts: Vec<Vec<Column>>,
    cells: Vec<u64>,
    bytes: usize,
    /// The morsel's place in the input, and the numbers of its batches that are held.
    morsel: u64,
    batches: Range<usize>,
}

impl<'a> Gatherer<'a> {
    /// `morsel` is the morsel's place in the input.
    pub fn new(codecs: &'a [Codec], morsel: usize) -> Self {
        let parts = vec![Vec::new(); codecs.len()];
        Self { codecs, parts, cells: Vec::new(), bytes: 0, morsel: morsel as u64, batches: 0..0 }
    }

    /// Says which of the morsel's batches comes next, where other threads take some.
    pub fn skip_to(&mut self, batch: usize, filler: &mut Filler, budget: &Budget) -> Result<()> {
        if batch != self.batches.end {
            self.flush(filler, budget)?;
            self.batches = batch..batch;
        }
        Ok(())
    }

    /// Adds a batch's rows and their cells. Arrays beyond the last codec are left out.
    pub fn push(&mut self, arrays: &[ArrayRef], cells: Vec<u64>, filler: &mut Filler, budget: &Budget) -> Result<()> {
        let columns = self.codecs.iter().zip(arrays).map(|(codec, array)| codec.import(array));
        self.batches.end += 1;
        if cells.is_empty() {
            return Ok(());
        } else if self.cells.is_empty() && (2 * cells.len() >= ROWS || 16 * cells.len() * columns.len() >= BYTES) {
            return filler.scatter(columns, &cells, self.next_sequence(), budget);
        }
        for (parts, column) in self.parts.iter_mut().zip(columns) {
            self.bytes += parts.push_mut(column?).memory();
        }
        self.cells.extend(cells);
        if self.cells.len() >= ROWS || self.bytes >= BYTES { self.flush(filler, budget) } else { Ok(()) }
    }

    pub fn flush(&mut self, filler: &mut Filler, budget: &Budget) -> Result<()> {
        if self.cells.is_empty() {
            return Ok(());
        }
        let (cells, sequence) = (std::mem::take(&mut self.cells), self.next_sequence());
        self.bytes = 0;
        let joined =
            self.parts.iter_mut().zip(self.codecs).map(|(parts, codec)| Ok(codec.concat(std::mem::take(parts))));
        filler.scatter(joined, &cells, sequence, budget)
    }

    /// The place in the input of the batches that are held, which are now to be scattered.
    fn next_sequence(&mut self) -> u64 {
        (self.morsel << 28) + std::mem::replace(&mut self.batches.start, self.batches.end) as u64
    }
}
