//! The layout of a table: its partitions, buckets, order and files.

use std::fmt;
use std::str::FromStr;

use arrow::datatypes::{DataType, Fields};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, hash, names, refuse, size, types};

/// Spark's own limit (`spark.sql.sources.bucketing.maxBuckets`).
pub const MAX_BUCKETS: u32 = 100_000;
const MAX_CLUSTER_COLUMNS: usize = 8;

/// The function that picks a row's bucket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum HashScheme {
    SparkMurmur3,
}

/// Key columns and a count of buckets. It holds at least one of each.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "UncheckedBuckets")]
pub struct BucketSpec {
    scheme: HashScheme,
    columns: Vec<String>,
    count: u32,
}

#[derive(Deserialize)]
struct UncheckedBuckets {
    scheme: HashScheme,
    columns: Vec<String>,
    count: u32,
}

impl TryFrom<UncheckedBuckets> for BucketSpec {
    type Error = Error;

    fn try_from(UncheckedBuckets { scheme, columns, count }: UncheckedBuckets) -> Result<Self> {
        if !(1..=MAX_BUCKETS).contains(&count) {
            refuse!("the number of buckets must be from 1 to {MAX_BUCKETS}, not {count}");
        }
        if columns.is_empty() {
            refuse!("buckets need a key. Name it with --bucket-by.");
        }
        Ok(Self { scheme, columns, count })
    }
}

impl BucketSpec {
    pub fn new(columns: Vec<String>, count: u32) -> Result<Self> {
        UncheckedBuckets { scheme: HashScheme::SparkMurmur3, columns, count }.try_into()
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn count(&self) -> u32 {
        self.count
    }
}

impl fmt::Display for BucketSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", size::counted(self.count.into(), "bucket"), self.columns.join(", "))
    }
}

/// The codec of Parquet pages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[default]
    Snappy,
    Zstd,
    Gzip,
    None,
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "snappy" => Self::Snappy,
            "zstd" => Self::Zstd,
            "gzip" => Self::Gzip,
            "none" | "uncompressed" => Self::None,
            _ => refuse!("'{text}' is not a codec. Choose snappy, zstd, gzip or none."),
        })
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// How a table's rows lie in folders and files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub partition_by: Vec<String>,
    pub buckets: Option<BucketSpec>,
    /// Each file is ascending in these, nulls first.
    pub sort_by: Vec<String>,
    /// Rows follow a Hilbert curve through these. A layout has this or `sort_by`, not both.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_by: Vec<String>,
    pub compression: Compression,
    /// `None` where the user named no size.
    pub target_size: Option<u64>,
    pub max_records_per_file: Option<u64>,
}

impl Layout {
    pub fn bucket_columns(&self) -> &[String] {
        self.buckets.as_ref().map_or(&[], BucketSpec::columns)
    }

    pub fn bucket_count(&self) -> u32 {
        self.buckets.as_ref().map_or(1, BucketSpec::count)
    }

    /// The size that files are measured against.
    pub fn target(&self) -> u64 {
        self.target_size.unwrap_or(size::DEFAULT_TARGET)
    }

    /// The size at which a file ends and the next begins.
    pub fn file_size(&self) -> u64 {
        self.target_size.unwrap_or(if self.buckets.is_some() { size::MAX_BUCKET_FILE } else { size::DEFAULT_TARGET })
    }

    /// Whether the rows of a file are in any order.
    pub fn is_ordered(&self) -> bool {
        !self.sort_by.is_empty() || !self.cluster_by.is_empty()
    }

    /// Whether both put every row in the same folder and bucket.
    pub fn places_rows_like(&self, other: &Self) -> bool {
        self.partition_by == other.partition_by && self.buckets == other.buckets
    }

    /// Checks the layout against a table's columns, and spells each name as they do.
    pub fn bind(mut self, fields: &Fields) -> Result<Self> {
        let flat = |data_type: &DataType| {
            !data_type.is_nested() && !matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
        };
        bind_columns(&mut self.partition_by, fields, "partition", &[], flat)?;
        if let Some(buckets) = &mut self.buckets {
            bind_columns(&mut buckets.columns, fields, "bucket", &self.partition_by, hash::is_hashable)?;
        }
        bind_columns(&mut self.sort_by, fields, "sort", &self.partition_by, hash::is_hashable)?;
        bind_columns(&mut self.cluster_by, fields, "cluster", &self.partition_by, flat)?;
        if !self.sort_by.is_empty() && !self.cluster_by.is_empty() {
            refuse!("rows can be in one order only. Choose --sort-by or --cluster-by.");
        }
        if self.cluster_by.len() > MAX_CLUSTER_COLUMNS {
            refuse!("--cluster-by takes up to {MAX_CLUSTER_COLUMNS} columns, since each one weakens the others");
        }
        if self.partition_by.len() == fields.len() {
            refuse!("a table needs at least one column that is not a partition column, to store in its files");
        }
        if self.max_records_per_file == Some(0) {
            refuse!("--max-records-per-file must be above zero");
        }
        Ok(self)
    }

    /// The columns that files store.
    pub fn data_fields(&self, fields: &Fields) -> Fields {
        let is_partition = |name: &str| self.partition_by.iter().any(|column| names::same(column, name));
        fields.iter().filter(|field| !is_partition(field.name())).cloned().collect()
    }

    /// The columns in Spark's order: partition columns last.
    pub fn arrange(&self, fields: &Fields) -> Result<Fields> {
        let partitions = self.partition_by.iter().map(|name| Ok(fields[types::find(fields, name)?].clone()));
        self.data_fields(fields).iter().cloned().map(Ok).chain(partitions).collect()
    }
}

fn bind_columns(
    columns: &mut [String],
    fields: &Fields,
    verb: &str,
    partition_by: &[String],
    accepts: impl Fn(&DataType) -> bool,
) -> Result<()> {
    for at in 0..columns.len() {
        let found = types::find(fields, &columns[at]);
        let field = &fields[found.map_err(|cause| Error(format!("cannot {verb} by '{}': {cause}", columns[at])))?];
        let name = field.name();
        if columns[..at].contains(name) {
            refuse!("cannot {verb} by '{name}' twice");
        }
        if partition_by.contains(name) {
            refuse!("cannot {verb} by '{name}': it is a partition column, so it has one value in each folder");
        }
        if !accepts(field.data_type()) {
            refuse!("cannot {verb} by '{name}': its type is {}", types::sql_name(field.data_type()));
        }
        columns[at].clone_from(name);
    }
    Ok(())
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by =
            |verb: &str, columns: &[String]| (!columns.is_empty()).then(|| format!("{verb} by {}", columns.join(", ")));
        let parts = [
            by("partitioned", &self.partition_by),
            self.buckets.as_ref().map(BucketSpec::to_string),
            by("sorted", &self.sort_by),
            by("clustered", &self.cluster_by),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        f.write_str(&if parts.is_empty() { "no partitions, buckets or order".to_owned() } else { parts.join("; ") })
    }
}
