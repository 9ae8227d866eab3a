//! Checks that a file's rows are in the bucket that its name says, and in order.
//!
//! Spark trusts the name and silently loses rows when it lies. A stamp stands in for the check on files we wrote.

mod infer;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use bucketry_layout::{BucketSpec, Layout, hash, names, types};
pub use infer::infer_layout;

use crate::column::{Codec, Column};
use crate::dataset::Member;
use crate::facts::Check;
use crate::order::{self, Key};
use crate::parquet_file::{ParquetFile, Request};
use crate::{Resources, Result};

/// What is known of one file against a layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Verdict {
    /// The bucket that the name gives, if it is one of the table's.
    pub bucket: Option<u32>,
    pub misplaced: u64,
    pub sorted: bool,
}

/// A layout with the types of its keys.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Claim {
    buckets: Option<BucketSpec>,
    #[serde(with = "types::as_json")]
    keys: Fields,
    key_types: Vec<String>,
    sort_by: Vec<String>,
    #[serde(with = "types::as_json")]
    sort_fields: Fields,
}

impl Claim {
    pub fn new(layout: &Layout, fields: &Fields) -> Result<Self> {
        let pick = |columns: &[String]| -> Result<Fields> {
            columns.iter().map(|name| Ok(fields[types::find(fields, name)?].clone())).collect()
        };
        let (keys, sort_fields) = (pick(layout.bucket_columns())?, pick(&layout.sort_by)?);
        let key_types = keys.iter().map(|key| types::sql_name(key.data_type())).collect();
        Ok(Self { buckets: layout.buckets.clone(), keys, key_types, sort_by: layout.sort_by.clone(), sort_fields })
    }

    fn bucket(&self, member: &Member) -> Option<u32> {
        names::bucket_id(member.file.name())
            .filter(|id| self.buckets.as_ref().is_some_and(|buckets| *id < buckets.count()))
    }

    /// What a stamp or an earlier check says. `None` if the rows must be read.
    pub fn known(&self, member: &Member) -> Option<Verdict> {
        let verdict = |misplaced, sorted| Verdict { bucket: self.bucket(member), misplaced, sorted };
        if member.facts.rows == 0 || (self.buckets.is_none() && self.sort_by.is_empty()) {
            return Some(verdict(0, true));
        }
        let stamped = member.facts.shape.stamp.as_ref().filter(|stamp| {
            let same_buckets =
                self.buckets.is_none() || (stamp.layout.buckets == self.buckets && stamp.key_types == self.key_types);
            same_buckets && stamp.layout.sort_by.starts_with(&self.sort_by)
        });
        let checked = member.facts.check.as_ref().filter(|check| {
            check.buckets == self.buckets && check.key_types == self.key_types && check.sort_by == self.sort_by
        });
        checked.map(|check| verdict(check.misplaced, check.sorted)).or(stamped.map(|_| verdict(0, true)))
    }

    /// What the name says, taken on trust.
    pub fn trusted(&self, member: &Member) -> Verdict {
        self.known(member).unwrap_or(Verdict { bucket: self.bucket(member), misplaced: 0, sorted: true })
    }

    /// Reads the key and sort columns of a file.
    fn check(&self, member: &Member, resources: &Resources) -> Result<Check> {
        let fields: Fields = self.keys.iter().chain(&self.sort_fields).cloned().collect();
        let (mut order, bucket, mut misplaced) = (OrderCheck::new(&self.sort_fields)?, self.bucket(member), 0);
        for batch in ParquetFile::open(&member.file)?.read(Request::new(fields, 1 << 15))? {
            let batch = batch?;
            let (keys, sort_columns) = batch.columns.split_at(self.keys.len());
            if let Some(buckets) = &self.buckets {
                misplaced += hash::buckets(keys, batch.rows, buckets.count())?
                    .into_iter()
                    .filter(|id| Some(*id) != bucket)
                    .count() as u64;
            }
            order.push(sort_columns, batch.rows)?;
            resources.check_cancelled()?;
        }
        let (buckets, key_types, sort_by) = (self.buckets.clone(), self.key_types.clone(), self.sort_by.clone());
        Ok(Check { buckets, key_types, sort_by, misplaced, sorted: order.sorted })
    }

    pub fn check_all(&self, members: &[Member], resources: &Resources) -> Result<Vec<Check>> {
        resources.observer.stage("checking keys and order", Some(members.iter().map(|member| member.file.size).sum()));
        // A thread that reads from a store mostly waits.
        let waits = members.iter().any(|member| member.file.is_remote());
        let readers = Resources { threads: resources.threads * if waits { 8 } else { 1 }, ..resources.clone() };
        readers.map(members, |member| {
            self.check(member, resources).inspect(|_| resources.observer.advance(member.file.size))
        })
    }
}

/// Follows whether batches ascend, within each and from one to the next.
struct OrderCheck {
    codecs: Vec<Codec>,
    last_row: Option<Vec<Column>>,
    sorted: bool,
}

impl OrderCheck {
    fn new(fields: &Fields) -> Result<Self> {
        Ok(Self {
            codecs: fields.iter().map(|field| Codec::new(field.data_type())).collect::<Result<_>>()?,
            last_row: None,
            sorted: true,
        })
    }

    fn keys<'a>(&self, columns: &'a [Column]) -> Vec<Key<'a>> {
        columns.iter().zip(&self.codecs).map(|(column, codec)| Key::new(column, codec)).collect()
    }

    fn push(&mut self, arrays: &[ArrayRef], rows: usize) -> Result<()> {
        if !self.sorted || rows == 0 {
            return Ok(());
        }
        let columns =
            arrays.iter().zip(&self.codecs).map(|(array, codec)| codec.import(array)).collect::<Result<Vec<_>>>()?;
        let keys = self.keys(&columns);
        let follows = self.last_row.as_ref().is_none_or(|last| order::compare(&self.keys(last), 0, &keys, 0).is_le());
        self.sorted = follows && order::is_sorted(&keys, rows);
        self.last_row = Some(columns.iter().map(|column| column.slice(rows - 1..rows)).collect());
        Ok(())
    }
}
