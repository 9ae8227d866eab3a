//! Members and datasets in a form that can be sent to another process.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bucketry_layout::types;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Dataset, Member, Partitions};
use crate::facts::{Facts, Stored};
use crate::folder::DataFile;

#[derive(Debug, Clone, Default)]
pub struct Members(pub Vec<Member>);

type Packed = (Vec<(DataFile, usize, Option<Arc<[usize]>>)>, Stored);

impl Serialize for Members {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let files: Vec<_> = self.0.iter().map(|member| (&member.file, member.partition, &member.row_groups)).collect();
        (files, Stored::new(self.0.iter().map(|member| ("", 0, 0, &member.facts)))).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (files, stored) = Packed::deserialize(deserializer)?;
        let facts: Vec<(String, (u64, i64, Facts))> =
            stored.unpack().ok_or_else(|| de::Error::custom("unknown facts"))?;
        let member =
            |((file, partition, row_groups), (_, (_, _, facts)))| Member { file, facts, partition, row_groups };
        Ok(Self(files.into_iter().zip(facts).map(member).collect()))
    }
}

/// Files that are not read stay behind.
#[derive(Serialize, Deserialize)]
struct PackedDataset {
    #[serde(with = "types::as_json")]
    fields: Fields,
    members: Members,
    folders: Vec<String>,
    /// The partitions' values as an Arrow stream.
    values: Vec<u8>,
}

fn pack(partitions: &Partitions) -> Result<Vec<u8>, ArrowError> {
    let schema = Arc::new(Schema::new(partitions.fields.clone()));
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    if !partitions.values.is_empty() {
        writer.write(&RecordBatch::try_new(schema, partitions.values.clone())?)?;
    }
    writer.into_inner()
}

fn unpack(folders: Vec<String>, bytes: &[u8]) -> Result<Partitions, ArrowError> {
    let mut reader = StreamReader::try_new(bytes, None)?;
    let values = reader.next().transpose()?.map(|batch| batch.columns().to_vec()).unwrap_or_default();
    Ok(Partitions { fields: reader.schema().fields().clone(), folders, values })
}

impl Serialize for Dataset {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let values = pack(&self.partitions).map_err(ser::Error::custom)?;
        let (members, folders) = (Members(self.members.clone()), self.partitions.folders.clone());
        PackedDataset { fields: self.fields.clone(), members, folders, values }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Dataset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let PackedDataset { fields, members, folders, values } = PackedDataset::deserialize(deserializer)?;
        let partitions = unpack(folders, &values).map_err(de::Error::custom)?;
        Ok(Self { partitions, ..Self::of_members(fields, members.0) })
    }
}
