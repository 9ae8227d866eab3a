//! One Parquet file from any writer, read as Spark reads it.

mod calendar;
mod footer;
mod handle;
mod rows;
mod stamp;
mod thrift;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use bucketry_layout::types;
use calendar::Legacy;
use footer::Columns;
pub use footer::Statistics;
pub(crate) use handle::Handle;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
};
use parquet::schema::types::SchemaDescriptor;
pub use rows::{Request, Test, read_together};
pub use stamp::Stamp;
pub(crate) use thrift::{Numbers, Thrift};

use crate::folder::{DataFile, SMALL_FILE};
use crate::{Error, Result};

pub(crate) const CREATED_BY: &str = concat!("bucketry version ", env!("CARGO_PKG_VERSION"), " (build 0)");
pub(crate) const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

const FOOTER_GUESS: u64 = 8 << 10;

fn footer_value<'a>(footer: &'a FileMetaData, key: &str) -> Option<&'a str> {
    let entry = footer.key_value_metadata()?.iter().find(|entry| entry.key == key)?;
    Some(entry.value.as_deref().unwrap_or_default())
}

#[derive(Clone)]
pub struct ParquetFile {
    path: Arc<PathBuf>,
    handle: Handle,
    metadata: Arc<ParquetMetaData>,
    columns: Arc<Columns>,
    legacy: Option<Legacy>,
}

impl ParquetFile {
    /// Opens a file for its footer alone.
    pub fn open_footer(file: &DataFile, statistics: Statistics) -> Result<Self> {
        Self::open_with(file, FOOTER_GUESS, statistics, Arc::default())
    }

    /// Opens a file for all its rows.
    pub fn open(file: &DataFile) -> Result<Self> {
        Self::open_for_query(file, Statistics::Skipped, Arc::default())
    }

    /// Opens a file for some of its rows, and adds the bytes that it reads to `bytes_read`.
    pub fn open_for_query(file: &DataFile, statistics: Statistics, bytes_read: Arc<AtomicU64>) -> Result<Self> {
        Self::open_with(file, if file.size <= SMALL_FILE { SMALL_FILE } else { FOOTER_GUESS }, statistics, bytes_read)
    }

    fn open_with(file: &DataFile, tail: u64, statistics: Statistics, bytes_read: Arc<AtomicU64>) -> Result<Self> {
        let path = Arc::new(file.location());
        let handle = Handle::new(file, tail, bytes_read)?;
        let (metadata, columns) = guarded(&path, || footer::parse(&handle, statistics))?;
        Ok(Self { columns, legacy: Legacy::of(metadata.file_metadata()), path, handle, metadata: metadata.into() })
    }

    /// Whether [`read_together`] can take both. It may say no of files that another thread opened.
    pub fn is_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.columns, &other.columns) && self.legacy == other.legacy
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }

    pub(crate) fn has_page_index(&self) -> bool {
        self.metadata
            .row_groups()
            .iter()
            .flat_map(|group| group.columns())
            .all(|chunk| chunk.offset_index_offset().is_some())
    }

    /// Adds the page index to the metadata, where the file has one.
    pub fn load_page_index(&mut self) -> Result<()> {
        let mut reader = ParquetMetaDataReader::new_with_metadata(ParquetMetaData::clone(&self.metadata))
            .with_page_index_policy(PageIndexPolicy::Optional);
        self.metadata =
            guarded(&self.path, || reader.read_page_indexes(&self.handle).and_then(|()| reader.finish()))?.into();
        Ok(())
    }

    /// The columns, with Spark's types.
    pub fn fields(&self) -> Result<Fields> {
        let fields = self.columns.in_spark().map_err(|cause| Error::from(cause).within(self.path.display()))?;
        // Only Spark's own schema tells an interval from a number. It may be stale, so nothing else is taken from it.
        let declared =
            footer_value(self.metadata.file_metadata(), SPARK_SCHEMA_KEY).filter(|json| json.contains("\"interval "));
        let declared = declared.and_then(|json| types::schema_from_json(&serde_json::from_str(json).ok()?).ok());
        let same_columns = |declared: &Fields| {
            let stored = |field: &FieldRef| types::field(field.name(), crate::encode::stored_type(field.data_type()));
            declared.iter().map(stored).eq(fields.iter().cloned())
        };
        Ok(declared.filter(same_columns).unwrap_or(fields))
    }

    pub fn stamp(&self, name: &str) -> Option<Stamp> {
        Stamp::read(self.metadata.file_metadata(), name)
    }

    /// Whether the file's values are these columns' with no conversion, and its statistics are in today's order.
    pub(crate) fn is_stored_as(&self, fields: &Fields) -> bool {
        let plain = |field: &FieldRef| {
            let utc = |leaf: &DataType| match leaf {
                DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some("UTC".into())),
                other => other.clone(),
            };
            (field.name().clone(), types::map_leaves(field.data_type(), &mut { utc }))
        };
        let is_modern = self.legacy.is_none() && self.metadata.file_metadata().column_orders().is_some();
        is_modern && self.columns.stored.iter().map(plain).eq(fields.iter().map(plain))
    }

    /// A handle for a reader of every byte of a row group.
    pub(crate) fn pages_of(&self, row_group: usize) -> Handle {
        self.expecting(&ProjectionMask::all(), &[row_group], None)
    }

    fn leaf(&self, column: usize) -> usize {
        first_leaf(self.metadata.file_metadata().schema_descr(), column)
    }

    /// The leaf and field of a flat column whose statistics order as Spark orders its values.
    pub fn prunable(&self, name: &str) -> Option<(usize, &FieldRef)> {
        let column = types::position(&self.columns.stored, name)
            .filter(|&at| !self.columns.stored[at].data_type().is_nested())?;
        let (leaf, field) = (self.leaf(column), &self.columns.stored[column]);
        let (footer, data_type) = (self.metadata.file_metadata(), field.data_type());
        let is_moved = self.legacy.is_some() && data_type.is_temporal();
        // Old writers ordered bytes as signed, and left no column order to say so.
        let is_ordered = match footer.schema_descr().column(leaf).physical_type() {
            Type::INT96 => false,
            Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => footer.column_orders().is_some(),
            _ => footer.column_orders().is_some() || !data_type.is_unsigned_integer(),
        };
        // Other writers leave NaN out of a float's bounds, although Spark takes it for the greatest value.
        (is_ordered && !is_moved && !data_type.is_floating()).then_some((leaf, field))
    }

    /// The chunks of a flat column in every row group.
    pub fn chunks_of(&self, name: &str) -> Vec<&ColumnChunkMetaData> {
        let leaf = types::position(&self.columns.stored, name).map(|column| self.leaf(column));
        self.metadata.row_groups().iter().filter_map(|group| group.columns().get(leaf?)).collect()
    }

    /// A handle that fetches the pages of some columns and rows before they are decoded.
    fn expecting(&self, columns: &ProjectionMask, row_groups: &[usize], mut rows: Option<RowSelection>) -> Handle {
        if !self.handle.is_remote() {
            return self.handle.clone();
        }
        self.handle.expecting(row_groups.iter().map(|&at| {
            let group = self.metadata.row_group(at);
            let rows = rows.as_mut().map(|rows| rows.split_off(group.num_rows() as usize));
            let leaves = (0..group.num_columns()).filter(|&leaf| columns.leaf_included(leaf));
            let ranges = leaves.flat_map(|leaf| {
                let (start, length) = group.column(leaf).byte_range();
                let pages = self.metadata.page_index().and_then(|index| index.page_locations(at, leaf));
                let (end, wanted) = match (&rows, pages.map(Vec::as_slice)) {
                    (Some(rows), Some(pages @ [first, ..])) => (first.offset as u64, rows.scan_ranges(pages)),
                    _ => (start + length, Vec::new()),
                };
                wanted.into_iter().chain((start < end).then_some(start..end))
            });
            ranges.collect()
        }))
    }
}

/// The position of a column's first leaf.
pub(crate) fn first_leaf(schema: &SchemaDescriptor, column: usize) -> usize {
    (column..schema.num_columns())
        .find(|&leaf| schema.get_column_root_idx(leaf) == column)
        .unwrap_or(schema.num_columns())
}

/// The cheapest Arrow type that a column can be decoded to, on its way to `wanted`.
fn decoded_type(stored: &DataType, wanted: &DataType, narrow: bool, chunks: &[&ColumnChunkMetaData]) -> DataType {
    use DataType::*;
    let are_ints = || chunks.iter().all(|chunk| matches!(chunk.column_type(), Type::INT32 | Type::INT64));
    match (stored, wanted) {
        (Utf8 | Binary, Utf8View) | (Binary, BinaryView) => wanted.clone(),
        (Utf8, Utf8) if narrow && chunks.iter().all(|chunk| is_small_dictionary(chunk)) => {
            Dictionary(Box::new(Int32), Box::new(Utf8))
        }
        (&Decimal128(precision @ ..=18, scale), _)
            if narrow && stored == wanted && (are_ints() || crate::decode::form(chunks, stored).is_some()) =>
        {
            Decimal64(precision, scale)
        }
        _ => stored.clone(),
    }
}

/// Whether every page of a chunk refers to one small dictionary.
pub fn is_small_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let is_dictionary = |encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    let small = chunk.dictionary_page_offset().is_none_or(|start| chunk.data_page_offset() - start < 64 << 10);
    small
        && match chunk.page_encoding_stats_mask() {
            Some(data_pages) => data_pages.encodings().all(is_dictionary),
            None => chunk.encodings().any(is_dictionary) && chunk.dictionary_page_offset().is_some(),
        }
}

pub(crate) fn retyped(field: &Field, data_type: DataType) -> FieldRef {
    Arc::new(field.clone().with_data_type(data_type))
}

thread_local! {
    static DECODING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    static UNREADABLE: std::cell::Cell<Option<Error>> = const { std::cell::Cell::new(None) };
}

/// Keeps a failure to read from being taken for damage: the parquet crate passes on only an error's text.
fn unreadable(error: Error) -> parquet::errors::ParquetError {
    let shown = parquet::errors::ParquetError::General(error.to_string());
    UNREADABLE.set(Some(error));
    shown
}

/// Whether a panic on this thread would now become an error, so that a panic hook need not print it.
pub fn is_decoding() -> bool {
    DECODING.get()
}

/// Names the file in a decoding error. The parquet crate panics on some damage, which becomes such an error too.
fn guarded<T>(path: &std::path::Path, decode: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
    DECODING.set(true);
    UNREADABLE.take();
    let outcome = catch_unwind(AssertUnwindSafe(decode));
    DECODING.set(false);
    let cause = match outcome {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(cause)) => cause
            .to_string()
            .replace("Parquet error: ", "")
            .replace("Arrow: ", "")
            .replace("Parquet argument error: ", ""),
        Err(_) => "its pages cannot be decoded".to_owned(),
    };
    Err(UNREADABLE.take().unwrap_or(Error::Damaged { path: path.to_owned(), cause }))
}
