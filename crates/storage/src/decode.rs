//! Decodes the columns of common types, and keeps dictionary ids as ids for as long as it can.
//!
//! So a filter is tried on a dictionary rather than on every row, and only the rows that pass become values. The
//! parquet crate decodes every other column.

mod bits;
mod codecs;
mod pages;
mod part;
mod tree;
mod values;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
pub use bits::{varint, zigzag};
use bytes::Bytes;
use pages::{Content, Page, Pages};
use parquet::basic::{Encoding, EncodingMask};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
pub use part::{Part, passes, survivors};
pub use tree::Tree;
use values::Form;

use crate::column::bounds;
use crate::parquet_file::Handle;

fn damaged(what: &str) -> ParquetError {
    ParquetError::General(what.to_owned())
}

/// How some chunks of one column are decoded to `data_type`, if they can be here.
pub fn form(chunks: &[&ColumnChunkMetaData], data_type: &DataType) -> Option<Form> {
    use Encoding::*;
    #[expect(deprecated, reason = "Spark names it for the levels that a column does not have")]
    let old_levels = BIT_PACKED;
    let known = [PLAIN, RLE, old_levels, PLAIN_DICTIONARY, RLE_DICTIONARY, DELTA_BINARY_PACKED];
    let known = EncodingMask::new_from_encodings(known.iter()).as_i32();
    let is_known = |chunk: &&ColumnChunkMetaData| {
        let own = chunk.encodings_mask();
        let has_levels = own.is_set(RLE) || !own.is_set(old_levels);
        own.as_i32() != 0 && own.as_i32() & !known == 0 && has_levels && codecs::is_known(chunk.compression_codec())
    };
    Form::of(chunks.first()?.column_descr(), data_type).filter(|_| chunks.iter().all(is_known))
}

pub struct RowGroup {
    pub file: Handle,
    pub metadata: Arc<ParquetMetaData>,
    pub at: usize,
}

impl RowGroup {
    pub fn metadata(&self) -> &RowGroupMetaData {
        self.metadata.row_group(self.at)
    }
}

/// The chunks of one leaf.
pub fn chunks(groups: &[RowGroup], leaf: usize) -> Vec<&ColumnChunkMetaData> {
    groups.iter().filter_map(|group| group.metadata().columns().get(leaf)).collect()
}

/// One leaf column through some row groups.
pub struct Reader {
    groups: Arc<[RowGroup]>,
    /// How many of them have been started.
    started: usize,
    leaf: usize,
    form: Form,
    /// The current chunk, and the slots that it has left.
    pages: Option<(Pages, usize)>,
    dictionary: Option<ArrayRef>,
    /// What is decoded and not yet given out.
    ready: VecDeque<Part>,
}

impl Reader {
    pub fn new(groups: Arc<[RowGroup]>, leaf: usize, form: Form) -> Self {
        Self { groups, started: 0, leaf, form, pages: None, dictionary: None, ready: VecDeque::new() }
    }

    /// Gives stored values the column's type.
    pub fn typed(&self, values: &ArrayRef) -> Result<ArrayRef> {
        self.form.typed(values)
    }

    /// The next rows of a flat column.
    pub fn next(&mut self, rows: usize) -> Result<Part> {
        let mut ready: usize = self.ready.iter().map(Part::len).sum();
        while ready < rows {
            let page = self.next_page()?;
            let nulls = if self.form.is_optional { bits::nulls(&page.definitions, page.count)? } else { None };
            let count = page.count;
            self.decode(page, count, nulls)?;
            ready += count;
        }
        self.take(rows)
    }

    /// Gives out rows that are ready.
    fn take(&mut self, mut rows: usize) -> Result<Part> {
        let mut parts = Vec::new();
        while rows > 0
            && let Some(page) = self.ready.pop_front()
        {
            let (taken, all) = (rows.min(page.len()), page.len());
            if taken < all {
                self.ready.push_front(page.slice(taken, all - taken));
            }
            parts.push(if taken < all { page.slice(0, taken) } else { page });
            rows -= taken;
        }
        if parts.is_empty() {
            return Ok(Part { values: self.form.plain(Bytes::new(), 0)?, ids: None, is_coded: false });
        }
        Part::joined(parts)
    }

    fn is_within_chunk(&self) -> bool {
        matches!(self.pages, Some((_, 1..)))
    }

    /// The next data page that has slots.
    fn next_page(&mut self) -> Result<Page> {
        loop {
            let Some((pages, left @ 1..)) = &mut self.pages else {
                let group = self.groups.get(self.started).ok_or_else(|| damaged("a column has too few rows"))?;
                let (chunk, rows) = (group.metadata().column(self.leaf), group.metadata().num_rows());
                let slots = if chunk.column_descr().max_rep_level() > 0 { chunk.num_values() } else { rows };
                self.pages = Some((Pages::new(chunk)?, slots.try_into()?));
                (self.started, self.dictionary) = (self.started + 1, None);
                continue;
            };
            let page = pages.next(&self.groups[self.started - 1].file)?;
            if let Content::Dictionary = page.content {
                self.dictionary = Some(self.form.plain(page.body, page.count)?);
            } else if page.count > 0 {
                *left = left.checked_sub(page.count).ok_or_else(|| damaged("a column has too many rows"))?;
                return Ok(page);
            }
        }
    }

    /// Makes a page's rows ready.
    fn decode(&mut self, page: Page, rows: usize, nulls: Option<NullBuffer>) -> Result<()> {
        if rows > 0 {
            let part = self.part(page, rows, nulls)?;
            self.ready.push_back(part);
        }
        Ok(())
    }

    fn part(&self, Page { content, body, .. }: Page, rows: usize, nulls: Option<NullBuffer>) -> Result<Part> {
        let present = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let values = match content {
            _ if present == 0 => self.form.plain(Bytes::new(), 0)?,
            Content::Plain | Content::Dictionary => self.form.plain(body, present)?,
            Content::Differences => self.form.whole(bits::delta(&body, present)?)?,
            Content::Runs => self.form.runs(&body, present)?,
            Content::Ids => {
                let values = self.dictionary.clone().ok_or_else(|| damaged("a dictionary is missing"))?;
                let (&width, packed) = body.split_first().ok_or_else(bits::cut_off)?;
                let ids = bits::hybrid(packed, width.into(), present, |id| id as u32)?;
                if bounds(&ids).1 as usize >= values.len() {
                    return Err(damaged("a row points outside its dictionary"));
                }
                let ids = nulls.as_ref().map(|nulls| spread(ids.iter().copied(), nulls)).unwrap_or(ids);
                return Ok(Part { values, ids: Some(UInt32Array::new(ids.into(), nulls)), is_coded: true });
            }
        };
        let ids = nulls.map(|nulls| UInt32Array::new(spread(0.., &nulls).into(), Some(nulls)));
        Ok(Part { values, ids, is_coded: false })
    }
}

/// Puts ids at the rows that are not null, and zero at the others.
fn spread(ids: impl Iterator<Item = u32>, nulls: &NullBuffer) -> Vec<u32> {
    let mut all = vec![0; nulls.len()];
    nulls.valid_indices().zip(ids).for_each(|(row, id)| all[row] = id);
    all
}
