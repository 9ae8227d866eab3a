//! What a file that Bucketry wrote says about itself in its footer.

use bucketry_layout::Layout;
use parquet::file::metadata::{FileMetaData, KeyValue};
use serde::{Deserialize, Serialize};

use super::{CREATED_BY, footer_value};

const KEY: &str = "bucketry.layout";
const VERSION: u32 = 1;

/// What all files of one write share.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub layout: Layout,
    /// The types of the bucket columns, as they were hashed.
    pub key_types: Vec<String>,
    pub partition_types: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    file: String,
    rows: u64,
    bucket: Option<u32>,
    #[serde(flatten)]
    stamp: Stamp,
}

impl Stamp {
    pub fn entry(&self, file: &str, rows: u64, bucket: Option<u32>) -> KeyValue {
        let stored = Stored { version: VERSION, file: file.to_owned(), rows, bucket, stamp: self.clone() };
        KeyValue::new(KEY.to_owned(), serde_json::to_string(&stored).ok())
    }

    /// The stamp of a file, unless the file was renamed, or another tool copied the stamp into a file of its own.
    pub fn read(footer: &FileMetaData, name: &str) -> Option<Self> {
        let stored: Stored = serde_json::from_str(footer_value(footer, KEY)?).ok()?;
        let ours = footer.created_by()?.split(' ').next() == CREATED_BY.split(' ').next();
        let intact = stored.version == VERSION && stored.file == name && stored.rows as i64 == footer.num_rows();
        (ours && intact).then_some(stored.stamp)
    }
}
