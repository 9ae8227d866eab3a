//! Decodes the flat columns of common types, and keeps dictionary ids as ids for as long as it can.
//!
//! So a filter is tried on a dictionary rather than on every row, and only the rows that pass become values. The
//! parquet crate reads the pages, and decodes every other column.

mod bits;
mod values;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, DictionaryArray, Int32Array, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use values::Form;

use crate::column::bounds;
use crate::parquet_file::Handle;

fn damaged(what: &str) -> ParquetError {
    ParquetError::General(what.to_owned())
}

/// Whether some chunks of one column can be decoded here, to `data_type`.
pub fn supports(chunks: &[&ColumnChunkMetaData], data_type: &DataType) -> bool {
    #[expect(deprecated, reason = "Spark names it for the levels that a flat column does not have")]
    let is_known = |chunk: &ColumnChunkMetaData| {
        use Encoding::*;
        let has = |wanted| chunk.encodings().any(|encoding| encoding == wanted);
        let are_known = chunk.encodings().all(|own| {
            matches!(own, PLAIN | RLE | BIT_PACKED | PLAIN_DICTIONARY | RLE_DICTIONARY | DELTA_BINARY_PACKED)
        });
        are_known && chunk.encodings().next().is_some() && (has(RLE) || !has(BIT_PACKED))
    };
    chunks.first().is_some_and(|chunk| Form::of(chunk.column_descr(), data_type).is_some())
        && chunks.iter().all(|chunk| is_known(chunk))
}

/// Some rows of a column, with their values as they are stored.
#[derive(Clone)]
pub struct Part {
    pub values: ArrayRef,
    /// For each row, a position in `values`, which a null has too. `None` if `values` has one for each row.
    pub ids: Option<UInt32Array>,
    /// Whether `values` is a chunk's dictionary, which later parts share.
    pub is_coded: bool,
}

impl Part {
    fn len(&self) -> usize {
        self.ids.as_ref().map_or(self.values.len(), Array::len)
    }

    fn slice(&self, start: usize, rows: usize) -> Self {
        match &self.ids {
            Some(ids) => Self { ids: Some(ids.slice(start, rows)), ..self.clone() },
            None => Self { values: self.values.slice(start, rows), ..self.clone() },
        }
    }

    fn joined(mut parts: Vec<Self>) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.swap_remove(0));
        }
        if parts.iter().all(|part| part.is_coded && Arc::ptr_eq(&part.values, &parts[0].values)) {
            let ids = concat(&parts.iter().flat_map(|part| &part.ids).map(|ids| ids as _).collect::<Vec<_>>())?;
            return Ok(Self { ids: Some(ids.to_data().into()), ..parts.swap_remove(0) });
        }
        let arrays = parts.iter().map(|part| part.pick(&part.values, None)).collect::<Result<Vec<_>>>()?;
        Ok(Self { values: concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?, ids: None, is_coded: false })
    }

    /// The value of each row, or of just `rows`. `values` are the part's own, in any type.
    pub fn pick(&self, values: &ArrayRef, rows: Option<&UInt32Array>) -> Result<ArrayRef> {
        Ok(match (&self.ids, rows) {
            (None, None) => values.clone(),
            (Some(ids), None) | (None, Some(ids)) => take(values, ids, None)?,
            (Some(ids), Some(rows)) => take(values, &take(ids, rows, None)?, None)?,
        })
    }

    /// A coded part as a dictionary array over `values`.
    pub fn as_dictionary(&self, values: &ArrayRef) -> Option<ArrayRef> {
        let ids = self.ids.clone().filter(|_| self.is_coded && values.len() == self.values.len())?;
        let (_, ids, nulls) = ids.into_parts();
        let ids = Int32Array::new(ids.into_inner().into(), nulls);
        // SAFETY: a page's ids are checked against the length of its dictionary, which a page header counts in 31 bits.
        Some(Arc::new(unsafe { DictionaryArray::new_unchecked(ids, values.clone()) }))
    }

    /// Clears `kept` for each row whose entry in the dictionary does not pass. Nulls stay.
    pub fn sift(&self, passes: &[bool], kept: &mut [bool]) {
        let Some(ids) = self.ids.as_ref().filter(|_| !passes.is_empty()) else { return };
        let rows = kept.iter_mut().zip(ids.values());
        match ids.nulls() {
            None => rows.for_each(|(kept, &id)| *kept &= passes[id as usize]),
            Some(nulls) => rows.zip(nulls).for_each(|((kept, &id), is_valid)| *kept &= passes[id as usize] | !is_valid),
        }
    }
}

/// The positions of the rows that are kept. `None` if so few would go that picking costs more than it saves.
pub fn survivors(kept: &[bool]) -> Option<UInt32Array> {
    if 3 * kept.iter().map(|&kept| usize::from(kept)).sum::<usize>() > 2 * kept.len() {
        return None;
    }
    let (mut rows, mut count) = (vec![0; kept.len()], 0);
    for (row, &kept) in kept.iter().enumerate() {
        rows[count] = row as u32;
        count += usize::from(kept);
    }
    rows.truncate(count);
    Some(rows.into())
}

/// For each value, whether a condition is true.
pub fn passes(outcome: &BooleanArray) -> Vec<bool> {
    outcome.iter().map(|passes| passes == Some(true)).collect()
}

/// One column through some row groups.
pub struct Reader {
    handle: Arc<Handle>,
    metadata: Arc<ParquetMetaData>,
    leaf: usize,
    row_groups: std::vec::IntoIter<usize>,
    form: Form,
    /// The current chunk, and the rows that it has left.
    pages: Option<(SerializedPageReader<Handle>, usize)>,
    dictionary: Option<ArrayRef>,
    /// What is left of the current page.
    page: Option<Part>,
}

impl Reader {
    /// The column is one that [`supports`] accepts.
    pub fn new(
        handle: Arc<Handle>,
        metadata: Arc<ParquetMetaData>,
        leaf: usize,
        row_groups: Vec<usize>,
        data_type: &DataType,
    ) -> Result<Self> {
        let form = Form::of(&metadata.file_metadata().schema_descr().column(leaf), data_type)
            .ok_or_else(|| damaged("a column has another type"))?;
        Ok(Self {
            handle,
            metadata,
            leaf,
            row_groups: row_groups.into_iter(),
            form,
            pages: None,
            dictionary: None,
            page: None,
        })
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
                let group = self
                    .metadata
                    .row_group(self.row_groups.next().ok_or_else(|| damaged("a column has too few rows"))?);
                let rows = usize::try_from(group.num_rows())?;
                self.pages =
                    Some((SerializedPageReader::new(self.handle.clone(), group.column(self.leaf), rows, None)?, rows));
                self.dictionary = None;
                continue;
            };
            let page = pages.get_next_page()?.ok_or_else(|| damaged("a column has too few rows"))?;
            let (rows, encoding) = (page.num_values() as usize, page.encoding());
            let (levels, body) = match page {
                Page::DictionaryPage { buf, .. } => {
                    self.dictionary = Some(self.form.plain(buf, rows)?);
                    continue;
                }
                _ if rows == 0 => continue,
                Page::DataPage { buf, .. } if !self.form.is_optional => (Bytes::new(), buf),
                Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
                    let length = buf.first_chunk().map_or(usize::MAX, |length| u32::from_le_bytes(*length) as usize);
                    split(buf, 4, length)?
                }
                Page::DataPage { .. } => return Err(damaged("its nulls are in an encoding that is not supported")),
                Page::DataPageV2 { buf, rep_levels_byte_len: start, def_levels_byte_len: length, .. } => {
                    split(buf, start as usize, length as usize)?
                }
            };
            *left = left.checked_sub(rows).ok_or_else(|| damaged("a column has too many rows"))?;
            return self.decode(&levels, body, encoding, rows);
        }
    }

    fn decode(&self, levels: &[u8], body: Bytes, encoding: Encoding, rows: usize) -> Result<Part> {
        let nulls = if self.form.is_optional { bits::nulls(levels, rows)? } else { None };
        let present = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let values = match encoding {
            _ if present == 0 => self.form.plain(Bytes::new(), 0)?,
            Encoding::PLAIN => self.form.plain(body, present)?,
            Encoding::DELTA_BINARY_PACKED => self.form.whole(bits::delta(&body, present)?)?,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let values = self.dictionary.clone().ok_or_else(|| damaged("a dictionary is missing"))?;
                let (&width, packed) = body.split_first().ok_or_else(bits::cut_off)?;
                let ids = bits::hybrid(packed, width.into(), present)?;
                if bounds(&ids).1 as usize >= values.len() {
                    return Err(damaged("a row points outside its dictionary"));
                }
                let ids = nulls.as_ref().map(|nulls| spread(ids.iter().copied(), nulls)).unwrap_or(ids);
                return Ok(Part { values, ids: Some(UInt32Array::new(ids.into(), nulls)), is_coded: true });
            }
            other => {
                return Err(damaged(&format!("a page is in the encoding {other}, which its column does not name")));
            }
        };
        let ids = nulls.map(|nulls| UInt32Array::new(spread(0.., &nulls).into(), Some(nulls)));
        Ok(Part { values, ids, is_coded: false })
    }
}

/// The levels, which are `length` bytes from `start`, and the values after them.
fn split(page: Bytes, start: usize, length: usize) -> Result<(Bytes, Bytes)> {
    let end = start.checked_add(length).filter(|&end| end <= page.len()).ok_or_else(bits::cut_off)?;
    Ok((page.slice(start..end), page.slice(end..)))
}

/// Puts ids at the rows that are not null, and zero at the others.
fn spread(ids: impl Iterator<Item = u32>, nulls: &NullBuffer) -> Vec<u32> {
    let mut all = vec![0; nulls.len()];
    nulls.valid_indices().zip(ids).for_each(|(row, id)| all[row] = id);
    all
}
