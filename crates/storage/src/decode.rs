//! Decodes the flat columns of common types, and keeps dictionary ids as ids for as long as it can.
//!
//! So a filter is tried on a dictionary rather than on every row, and only the rows that pass become values. The
//! parquet crate decodes every other column.

mod bits;
mod pages;
mod part;
mod values;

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
use values::Form;

use crate::column::bounds;
use crate::parquet_file::Handle;

fn damaged(what: &str) -> ParquetError {
    ParquetError::General(what.to_owned())
}

/// How some chunks of one column are decoded to `data_type`, if they can be here.
pub fn form(chunks: &[&ColumnChunkMetaData], data_type: &DataType) -> Option<Form> {
    use Encoding::*;
    #[expect(deprecated, reason = "Spark names it for the levels that a flat column does not have")]
    let old_levels = BIT_PACKED;
    let known = [PLAIN, RLE, old_levels, PLAIN_DICTIONARY, RLE_DICTIONARY, DELTA_BINARY_PACKED];
    let known = EncodingMask::new_from_encodings(known.iter()).as_i32();
    let is_known = |chunk: &&ColumnChunkMetaData| {
        let own = chunk.encodings_mask();
        let has_levels = own.is_set(RLE) || !own.is_set(old_levels);
        own.as_i32() != 0 && own.as_i32() & !known == 0 && has_levels && pages::is_known(chunk.compression_codec())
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

/// One column through some row groups.
pub struct Reader {
    groups: Arc<[RowGroup]>,
    /// How many of them have been started.
    started: usize,
    leaf: usize,
    form: Form,
    /// The current chunk, and the rows that it has left.
    pages: Option<(Pages, usize)>,
    dictionary: Option<ArrayRef>,
    /// What is left of the current page.
    page: Option<Part>,
}

impl Reader {
    pub fn new(groups: Arc<[RowGroup]>, leaf: usize, form: Form) -> Self {
        Self { groups, started: 0, leaf, form, pages: None, dictionary: None, page: None }
    }

    /// Gives stored values the column's type.
    pub fn typed(&self, values: &ArrayRef) -> Result<ArrayRef> {
        self.form.typed(values)
    }

    /// The next `rows` rows, which are at least one.
    pub fn next(&mut self, mut rows: usize) -> Result<Part> {
        let mut parts = Vec::new();
        while rows > 0 {
            let page = self.page.take().map_or_else(|| self.next_page(), Ok)?;
            let (taken, all) = (rows.min(page.len()), page.len());
            self.page = (taken < all).then(|| page.slice(taken, all - taken));
            parts.push(if taken < all { page.slice(0, taken) } else { page });
            rows -= taken;
        }
        Part::joined(parts)
    }

    fn next_page(&mut self) -> Result<Part> {
        loop {
            let Some((pages, left @ 1..)) = &mut self.pages else {
                let group = self.groups.get(self.started).ok_or_else(|| damaged("a column has too few rows"))?;
                let (chunk, rows) = (group.metadata().column(self.leaf), group.metadata().num_rows());
                self.pages = Some((Pages::new(chunk)?, rows.try_into()?));
                (self.started, self.dictionary) = (self.started + 1, None);
                continue;
            };
            let page = pages.next(&self.groups[self.started - 1].file)?;
            if let Content::Dictionary = page.content {
                self.dictionary = Some(self.form.plain(page.body, page.count)?);
            } else if page.count > 0 {
                *left = left.checked_sub(page.count).ok_or_else(|| damaged("a column has too many rows"))?;
                return self.decode(page);
            }
        }
    }

    fn decode(&self, Page { content, count: rows, levels, body }: Page) -> Result<Part> {
        let nulls = if self.form.is_optional { bits::nulls(&levels, rows)? } else { None };
        let present = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let values = match content {
            _ if present == 0 => self.form.plain(Bytes::new(), 0)?,
            Content::Plain | Content::Dictionary => self.form.plain(body, present)?,
            Content::Differences => self.form.whole(bits::delta(&body, present)?)?,
            Content::Ids => {
                let values = self.dictionary.clone().ok_or_else(|| damaged("a dictionary is missing"))?;
                let (&width, packed) = body.split_first().ok_or_else(bits::cut_off)?;
                let ids = bits::hybrid(packed, width.into(), present)?;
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
