//! Some records of a text file, cut into cells.

use std::borrow::Cow;
use std::ops::Range;

use super::blocks::Block;

/// The most records, and cells, of one grid. It is read column by column, so it should stay in the processor's cache.
pub const GRID_ROWS: usize = 2048;
pub const GRID_CELLS: usize = 1 << 20;

/// What a JSON cell was written as. A CSV cell is `Bare`, quoted or not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Bare,
    Null,
    String,
    Nested,
}

pub struct Grid<'a> {
    pub block: &'a Block,
    pub names: Cow<'a, [String]>,
    /// What the cells point into.
    pub text: Cow<'a, [u8]>,
    /// (start, end) of each cell, row by row.
    pub cells: Vec<(u32, u32)>,
    /// Empty for CSV.
    pub forms: Vec<Form>,
    /// Where each record starts in the block.
    pub starts: Vec<u32>,
    /// What separates cells, which hints at the decimal separator.
    pub delimiter: u8,
    /// The start of the first record that has cells but was left out, as empty or as a repeated header.
    pub left_out: Option<usize>,
}

impl Grid<'_> {
    pub fn rows(&self) -> usize {
        self.starts.len()
    }

    pub fn place(&self, row: usize) -> String {
        self.block.place(self.starts[row] as usize)
    }

    /// Where the cells of a column lie in the text.
    #[inline]
    pub fn spans(&self, column: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.cells.chunks_exact(self.names.len()).map(move |row| row[column].0 as usize..row[column].1 as usize)
    }

    /// The cells of a column. A null is `None`.
    #[inline]
    pub fn column<'g>(
        &'g self,
        column: usize,
        null_value: Option<&'g str>,
    ) -> impl ExactSizeIterator<Item = Option<(&'g [u8], Form)>> {
        let (text, width) = (self.text.as_ref(), self.names.len());
        self.spans(column).enumerate().map(move |(row, span)| {
            let (cell, form) = (&text[span], *self.forms.get(row * width + column).unwrap_or(&Form::Bare));
            let is_null =
                (cell.is_empty() && form != Form::String) || null_value.is_some_and(|null| null.as_bytes() == cell);
            (!is_null).then_some((cell, form))
        })
    }
}

/// Whether a cell is how people write a missing number, date or flag. In a text column it stays text.
pub fn is_null_word(cell: &[u8]) -> bool {
    ["", "na", "n/a", "#n/a", "null", "none", "\\n", "<na>", "nat"]
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}
