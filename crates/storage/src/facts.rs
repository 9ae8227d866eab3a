//! What is known of each file, from its footer and from checks of its rows.

mod cache;

use std::sync::Arc;

use arrow::datatypes::Fields;
use bucketry_layout::{BucketSpec, Compression, types};
pub use cache::Cache;
pub(crate) use cache::FILE;
use parquet::basic::CompressionCodec;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;
use crate::folder::DataFile;
use crate::parquet_file::{ParquetFile, Stamp, Statistics};

const VERSION: u32 = 1;

/// What a file's rows were checked against, and what was found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub buckets: Option<BucketSpec>,
    pub key_types: Vec<String>,
    pub sort_by: Vec<String>,
    /// Rows that belong in another bucket than the file's name says.
    pub misplaced: u64,
    pub sorted: bool,
}

/// What many files have in common.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub fields: Fields,
    pub compression: Option<Compression>,
    /// Present if Bucketry wrote the file under this name.
    pub stamp: Option<Stamp>,
}

#[derive(Debug, Clone)]
pub struct Facts {
    pub rows: u64,
    pub row_groups: u32,
    pub shape: Arc<Shape>,
    pub check: Option<Arc<Check>>,
}

impl Facts {
    pub fn read(file: &DataFile) -> Result<Self> {
        let parquet = ParquetFile::open_footer(file, Statistics::Skipped)?;
        let metadata = parquet.metadata();
        let codec = metadata.row_groups().first().and_then(|group| group.columns().first());
        let compression = codec.and_then(|chunk| match chunk.compression_codec() {
            CompressionCodec::SNAPPY => Some(Compression::Snappy),
            CompressionCodec::ZSTD => Some(Compression::Zstd),
            CompressionCodec::GZIP => Some(Compression::Gzip),
            CompressionCodec::UNCOMPRESSED => Some(Compression::None),
            _ => None,
        });
        let shape = Arc::new(Shape { fields: parquet.fields()?, compression, stamp: parquet.stamp(file.name()) });
        let rows = metadata.row_groups().iter().map(|group| group.num_rows().max(0) as u64).sum();
        Ok(Self { rows, row_groups: metadata.num_row_groups() as u32, shape, check: None })
    }
}

/// Path, size, time, rows, row groups, and the positions of the shape and the check.
type StoredFile = (String, u64, i64, u64, u32, usize, Option<usize>);

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    version: u32,
    shapes: Vec<(Value, Option<Compression>, Option<Stamp>)>,
    checks: Vec<Check>,
    files: Vec<StoredFile>,
}

/// The position of `value` in `known`, to which it is added if it is new. Recent values are the likely ones.
fn intern<T: PartialEq>(known: &mut Vec<Arc<T>>, value: &Arc<T>) -> usize {
    let recent = known.len().saturating_sub(32);
    let found = known[recent..].iter().rposition(|other| Arc::ptr_eq(other, value) || other == value);
    found.map(|at| recent + at).unwrap_or_else(|| {
        known.push(value.clone());
        known.len() - 1
    })
}

/// The facts of some files, in the form that is cached and sent to a cluster.
impl Stored {
    pub fn new<'a>(known: impl Iterator<Item = (&'a str, u64, i64, &'a Facts)>) -> Self {
        let (mut shapes, mut checks) = (Vec::new(), Vec::new());
        let entry = |(path, size, modified, facts): (&str, u64, i64, &Facts)| {
            let check = facts.check.as_ref().map(|check| intern(&mut checks, check));
            (path.to_owned(), size, modified, facts.rows, facts.row_groups, intern(&mut shapes, &facts.shape), check)
        };
        let files = known.map(entry).collect();
        let shapes =
            shapes.iter().map(|shape| (types::schema_to_json(&shape.fields), shape.compression, shape.stamp.clone()));
        let checks = checks.iter().map(|check| Check::clone(check)).collect();
        Self { version: VERSION, shapes: shapes.collect(), checks, files }
    }

    /// Each path with its size, time and facts. `None` if this is damaged or of another version.
    pub fn unpack<T: FromIterator<(String, (u64, i64, Facts))>>(self) -> Option<T> {
        let shape = |(fields, compression, stamp)| {
            Some(Arc::new(Shape { fields: types::schema_from_json(&fields).ok()?, compression, stamp }))
        };
        let shapes: Vec<_> = self.shapes.into_iter().map(shape).collect::<Option<_>>()?;
        let checks: Vec<_> = self.checks.into_iter().map(Arc::new).collect();
        let entry = |(path, size, modified, rows, row_groups, shape, check): StoredFile| {
            let check = check.and_then(|at| checks.get(at).cloned());
            Some((path, (size, modified, Facts { rows, row_groups, shape: shapes.get(shape)?.clone(), check })))
        };
        (self.version == VERSION).then(|| self.files.into_iter().map(entry).collect())?
    }
}
