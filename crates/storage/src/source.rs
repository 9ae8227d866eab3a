//! Where a write's rows come from: morsels that threads read independently, in a known order.

mod conformed;
mod files;
mod parquet;
mod shared;
mod stream;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Fields;
pub use conformed::Conformed;
pub use files::{FileOptions, FileSet, find_files, is_glob, matching, names_files};
pub use parquet::ParquetSource;
pub(crate) use shared::shared;
pub use stream::Stream;

use crate::Result;

/// Columns of equal length. Each has its field's type, or a narrower form of it: a view, a dictionary, 64-bit decimals.
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
}

impl From<RecordBatch> for Batch {
    fn from(batch: RecordBatch) -> Self {
        let (_, columns, rows) = batch.into_parts();
        Self { columns, rows }
    }
}

pub type Batches<'a> = Box<dyn Iterator<Item = Result<Batch>> + Send + 'a>;
pub type Morsels<'a> = Box<dyn Iterator<Item = Result<Morsel<'a>>> + Send + 'a>;

/// A run of rows. Making a morsel is cheap; the work is in reading its batches.
pub struct Morsel<'a> {
    /// The in-memory partition that the rows belong to, for a write whose files follow those.
    pub task: u32,
    /// Its share of [`Source::weight`].
    pub weight: u64,
    pub batches: Batches<'a>,
}

impl<'a> Morsel<'a> {
    /// A morsel that calls `open` when its first batch is wanted.
    pub fn lazy(weight: u64, open: impl FnOnce() -> Result<Batches<'a>> + Send + 'a) -> Self {
        let batches = std::iter::once_with(open)
            .flat_map(|opened| opened.unwrap_or_else(|error| Box::new(std::iter::once(Err(error)))));
        Self { task: 0, weight, batches: Box::new(batches) }
    }

    pub fn map(self, change: impl Fn(Batch) -> Result<Batch> + Send + 'a) -> Self {
        Self { batches: Box::new(self.batches.map(move |batch| change(batch?))), ..self }
    }
}

pub trait Source: Send + Sync {
    /// The columns, with Spark's types.
    fn fields(&self) -> Fields;

    /// The rows of the columns at `columns`, in that order.
    fn morsels(&self, columns: &[usize]) -> Result<Morsels<'_>>;

    /// The sum of the morsels' weights, if it is known.
    fn weight(&self) -> Option<u64> {
        None
    }

    /// Whether [`Source::morsels`] may be called more than once.
    fn is_repeatable(&self) -> bool {
        true
    }
}
