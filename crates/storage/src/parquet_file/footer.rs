//! Parses a footer. The files of a table mostly share their schema, so a thread keeps the latest ones parsed.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Fields};
use bucketry_layout::types;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type;
use parquet::errors::{ParquetError, Result};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::SchemaDescPtr;

use super::{Handle, Thrift, retyped};

/// The field of `FileMetaData` that holds the schema.
const SCHEMA: i64 = 2;
const KEPT_SCHEMAS: usize = 4;

/// Whether the statistics of row groups are parsed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Statistics {
    Kept,
    Skipped,
}

/// A schema, and what follows from it alone.
pub struct Columns {
    /// The footer up to the end of the schema. Empty if that was not found.
    head: Vec<u8>,
    descriptor: SchemaDescPtr,
    /// The Arrow types that the stored ones decode to.
    pub stored: Fields,
    in_spark: OnceLock<Fields>,
}

thread_local! {
    /// The newest first. A join opens the files of its tables by turns.
    static LATEST: RefCell<Vec<Arc<Columns>>> = const { RefCell::new(Vec::new()) };
}

impl Columns {
    fn of(footer: &[u8]) -> Result<Arc<Self>> {
        LATEST.with_borrow_mut(|latest| {
            if let Some(known) = latest.iter().find(|known| !known.head.is_empty() && footer.starts_with(&known.head)) {
                return Ok(known.clone());
            }
            latest.insert(0, Self::new(footer)?.into());
            latest.truncate(KEPT_SCHEMAS);
            Ok(latest[0].clone())
        })
    }

    fn new(footer: &[u8]) -> Result<Self> {
        let descriptor = ParquetMetaDataReader::decode_schema(footer)?;
        // Spark ignores the Arrow schema that some writers add, and so do we.
        let schema = parquet_to_arrow_schema(&descriptor, None)?;
        // INT96 is an instant, and only microseconds reach the years 1 and 9999.
        let mut leaves = descriptor.columns().iter();
        let mut int96 = |leaf: &DataType| match leaves.next().map(|leaf| leaf.physical_type()) {
            Some(Type::INT96) => types::timestamp(),
            _ => leaf.clone(),
        };
        let stored =
            schema.fields().iter().map(|field| retyped(field, types::map_leaves(field.data_type(), &mut int96)));
        let (stored, mut rest) = (stored.collect(), Thrift(footer));
        let length = rest.skip_to(SCHEMA, 0).map_or(0, |()| footer.len() - rest.0.len());
        Ok(Self { head: footer[..length].to_vec(), descriptor, stored, in_spark: OnceLock::new() })
    }

    /// With Spark's types.
    pub fn in_spark(&self) -> bucketry_layout::Result<Fields> {
        let known = self.in_spark.get().cloned().map_or_else(|| types::fields_to_spark(&self.stored), Ok)?;
        Ok(self.in_spark.get_or_init(|| known).clone())
    }
}

pub fn parse(file: &Handle, statistics: Statistics) -> Result<(ParquetMetaData, Arc<Columns>)> {
    let too_short = || ParquetError::General("it is too short for its footer".into());
    let end = file.len().checked_sub(FOOTER_SIZE as u64).ok_or_else(too_short)?;
    let tail = FooterTail::try_from(&file.get_bytes(end, FOOTER_SIZE)?[..])?;
    if tail.is_encrypted_footer() {
        return Err(ParquetError::General("its footer is encrypted".into()));
    }
    let length = tail.metadata_length();
    let footer = file.get_bytes(end.checked_sub(length as u64).ok_or_else(too_short)?, length)?;
    let columns = Columns::of(&footer)?;
    let options = ParquetMetaDataOptions::new()
        .with_schema(columns.descriptor.clone())
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_column_stats_policy(match statistics {
            Statistics::Kept => ParquetStatisticsPolicy::KeepAll,
            Statistics::Skipped => ParquetStatisticsPolicy::SkipAll,
        });
    Ok((ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options))?, columns))
}
