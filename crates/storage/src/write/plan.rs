//! What a write is to make.

use arrow::datatypes::Fields;
use bucketry_layout::text::{Tz, zone_name};
use bucketry_layout::{Layout, types};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::encode::Encoder;
use crate::parquet_file::Stamp;

/// The most folders that a write makes unless the user raises the limit.
pub const DEFAULT_MAX_PARTITIONS: usize = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    /// The source's columns, partition columns last.
    #[serde(with = "types::as_json")]
    pub fields: Fields,
    /// Bound to `fields`.
    pub layout: Layout,
    #[serde(with = "zone_name")]
    pub zone: Tz,
    pub max_partitions: usize,
    /// Gives each of the source's tasks its own files, whatever their size. Buckets override it.
    pub follows_tasks: bool,
    /// A limit for this write alone, which counts where the layout has none.
    pub max_records_per_file: Option<u64>,
    /// Where the rows of each of the source's tasks go. If there are any, the source has no partition columns.
    pub places: Vec<Place>,
    /// The job in the files' names.
    pub id: String,
    /// The task in the names of unbucketed files, where several processes write one folder.
    pub first_task: u32,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub folder: String,
    /// The bucket that all the rows are known to be in. Without one, a bucketed layout hashes them.
    pub bucket: Option<u32>,
}

impl Plan {
    pub fn new(fields: &Fields, layout: Layout, zone: Tz) -> Result<Self> {
        let layout = layout.bind(fields)?;
        Ok(Self {
            fields: layout.arrange(fields)?,
            layout,
            zone,
            max_partitions: DEFAULT_MAX_PARTITIONS,
            follows_tasks: false,
            max_records_per_file: None,
            places: Vec::new(),
            id: uuid::Uuid::new_v4().to_string(),
            first_task: 0,
        })
    }

    /// Whether the files are named as buckets, even of an unknown key.
    fn is_bucketed(&self) -> bool {
        self.layout.buckets.is_some() || self.places.first().is_some_and(|place| place.bucket.is_some())
    }

    /// Whether [`Plan::file_size`] is a size to stay under, rather than a target to come near.
    pub(super) fn has_ceiling(&self) -> bool {
        self.is_bucketed() && self.layout.target_size.is_none()
    }

    /// The size at which a file ends.
    pub(crate) fn file_size(&self) -> u64 {
        match self.layout.target_size {
            None if self.is_bucketed() => bucketry_layout::size::MAX_BUCKET_FILE,
            None if self.follows_tasks => u64::MAX / 2,
            _ => self.layout.target(),
        }
    }

    pub fn stored_fields(&self) -> Fields {
        self.layout.data_fields(&self.fields)
    }

    pub fn too_many_partitions(&self) -> crate::Error {
        let columns = self.layout.partition_by.join(",");
        bucketry_layout::Error(format!(
            "partitioning by {columns} makes more than {} folders, each with tiny files. A column with so many \
             values suits buckets: use --bucket-by {columns} --buckets auto, or raise --max-partitions.",
            bucketry_layout::size::count(self.max_partitions as u64)
        ))
        .into()
    }

    pub(super) fn record_limit(&self) -> Option<u64> {
        self.layout.max_records_per_file.or(self.max_records_per_file)
    }

    pub(super) fn positions(&self, names: &[String]) -> Result<Vec<usize>> {
        names.iter().map(|name| Ok(types::find(&self.fields, name)?)).collect()
    }

    pub(crate) fn encoder(&self) -> Result<Encoder> {
        Encoder::new(self.stored_fields(), &self.positions(&self.layout.sort_by)?, self.layout.compression)
    }

    pub(super) fn stamp(&self) -> Result<Stamp> {
        let type_names = |names: &[String]| -> Result<_> {
            Ok(self.positions(names)?.into_iter().map(|at| types::sql_name(self.fields[at].data_type())).collect())
        };
        let (key_types, partition_types) =
            (type_names(self.layout.bucket_columns())?, type_names(&self.layout.partition_by)?);
        Ok(Stamp { layout: self.layout.clone(), key_types, partition_types })
    }
}
