//! What a user asks of a write: a save mode, and the parts of a layout that are to change.

use std::str::FromStr;

use crate::{BucketSpec, Compression, Error, Layout, MAX_BUCKETS, Result, refuse};

/// What a write does when its target exists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SaveMode {
    #[default]
    Error,
    Append,
    Overwrite,
    /// Replaces only the partitions that receive rows.
    OverwritePartitions,
    Ignore,
}

impl FromStr for SaveMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().replace('_', "-").as_str() {
            "error" | "errorifexists" => Self::Error,
            "append" => Self::Append,
            "overwrite" => Self::Overwrite,
            "overwrite-partitions" => Self::OverwritePartitions,
            "ignore" => Self::Ignore,
            _ => refuse!("'{text}' is not a mode. Choose error, append, overwrite, overwrite-partitions or ignore."),
        })
    }
}

/// A count of buckets, or leave to choose one from the size of the data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BucketCount {
    Auto,
    Exactly(u32),
}

impl FromStr for BucketCount {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(count @ 1..=MAX_BUCKETS) => Ok(Self::Exactly(count)),
            _ if text.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => refuse!("the number of buckets must be auto or from 1 to {MAX_BUCKETS}, not '{text}'"),
        }
    }
}

/// The parts of a layout that a user named. `None` keeps what the table has; an empty list removes it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LayoutRequest {
    pub partition_by: Option<Vec<String>>,
    pub bucket_by: Option<Vec<String>>,
    pub buckets: Option<BucketCount>,
    pub sort_by: Option<Vec<String>>,
    /// Replaces `sort_by`, as that replaces this.
    pub cluster_by: Option<Vec<String>>,
    pub compression: Option<Compression>,
    pub target_size: Option<u64>,
    pub max_records_per_file: Option<u64>,
}

impl LayoutRequest {
    /// Lays the request over `base`. Where the bucket count is left to the data, the second result is true and
    /// the layout holds one bucket.
    pub fn over(&self, base: &Layout) -> Result<(Layout, bool)> {
        let columns = self.bucket_by.clone().unwrap_or_else(|| base.bucket_columns().to_vec());
        let count = self.buckets.or(base.buckets.as_ref().map(|spec| BucketCount::Exactly(spec.count())));
        let buckets = match count {
            _ if columns.is_empty() && matches!(self.buckets, None | Some(BucketCount::Auto)) => None,
            Some(BucketCount::Exactly(count)) => Some(BucketSpec::new(columns, count)?),
            _ => Some(BucketSpec::new(columns, 1)?),
        };
        let automatic = buckets.is_some() && matches!(count, None | Some(BucketCount::Auto));
        let order = |own: &Option<Vec<String>>, other: &Option<Vec<String>>, kept: &[String]| {
            let is_replaced = other.as_ref().is_some_and(|columns| !columns.is_empty());
            own.clone().unwrap_or_else(|| if is_replaced { Vec::new() } else { kept.to_vec() })
        };
        let layout = Layout {
            partition_by: self.partition_by.clone().unwrap_or_else(|| base.partition_by.clone()),
            buckets,
            sort_by: order(&self.sort_by, &self.cluster_by, &base.sort_by),
            cluster_by: order(&self.cluster_by, &self.sort_by, &base.cluster_by),
            compression: self.compression.unwrap_or(base.compression),
            target_size: self.target_size.or(base.target_size),
            max_records_per_file: self.max_records_per_file.or(base.max_records_per_file),
        };
        Ok((layout, automatic))
    }
}
