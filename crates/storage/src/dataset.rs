//! One version of a table: its Parquet files, their partitions, and the columns that they make together.

mod members;
mod partitions;

use std::sync::Arc;

use arrow::array::{ArrayRef, Scalar};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{FieldRef, Fields};
use bucketry_layout::text::Tz;
use bucketry_layout::{Layout, names, refuse, types};
pub use members::Members;
pub use partitions::{Columns, Partitions};

use crate::facts::{Facts, Shape};
use crate::folder::DataFile;
use crate::parquet_file::{ParquetFile, Request};
use crate::source::{Batch, Batches};
use crate::{Error, Resources, Result};

#[derive(Debug, Clone)]
pub struct Member {
    pub file: DataFile,
    pub facts: Facts,
    /// Its position in [`Partitions::folders`].
    pub partition: usize,
    /// The row groups that a [`crate::source::ParquetSource`] reads, if not all.
    pub row_groups: Option<Arc<[usize]>>,
}

#[derive(Debug, Clone)]
pub struct Dataset {
    /// Partition columns come last.
    pub fields: Fields,
    pub partitions: Partitions,
    pub members: Vec<Member>,
    /// Files that lie where Spark does not look.
    pub unread: Vec<DataFile>,
    /// Files whose footers cannot be read, with the reason. Only a diagnosis may go on without them.
    pub damaged: Vec<(DataFile, Arc<Error>)>,
}

/// How the columns of a dataset are known.
#[derive(Clone, Copy)]
pub enum Schema<'a> {
    /// A catalog has them. The last `usize` of them are partition columns.
    Declared(&'a Fields, usize),
    /// They come from the files and folders that Spark would read.
    Inferred,
    /// Likewise, but where no type holds all the values of a column, it has that of the first file.
    InferredLeniently,
    /// They come from all files, in whatever subfolder.
    InferredFromAll,
}

impl Dataset {
    pub fn new(files: Vec<DataFile>, facts: Vec<Result<Facts>>, schema: Schema, zone: Tz) -> Result<Self> {
        let stamp = facts.iter().flatten().find_map(|facts| facts.shape.stamp.clone());
        let stamped_type = |name: &str| {
            let stamp = stamp.as_ref()?;
            types::parse_type(
                stamp.partition_types.get(stamp.layout.partition_by.iter().position(|known| known == name)?)?,
            )
            .ok()
        };
        let (partitions, positions) = match schema {
            Schema::Declared(fields, count) => {
                Partitions::of(&files, Columns::Declared(&fields[fields.len() - count..].into()), false, zone)?
            }
            _ => Partitions::of(
                &files,
                Columns::Inferred(&stamped_type),
                matches!(schema, Schema::InferredFromAll),
                zone,
            )?,
        };
        let mut dataset =
            Self { fields: Fields::empty(), partitions, members: Vec::new(), unread: Vec::new(), damaged: Vec::new() };
        for ((file, facts), partition) in files.into_iter().zip(facts).zip(positions) {
            match (partition, facts) {
                (None, _) => dataset.unread.push(file),
                (_, Err(unread @ (Error::Conflict(_) | Error::Io { .. }))) => return Err(unread),
                (_, Err(error)) => dataset.damaged.push((file, Arc::new(error))),
                (Some(partition), Ok(facts)) => {
                    dataset.members.push(Member { file, facts, partition, row_groups: None })
                }
            }
        }
        dataset.fields = match schema {
            Schema::Declared(fields, _) => fields.clone(),
            Schema::InferredLeniently => dataset.with_partitions(&dataset.widened(Fields::empty(), |_| true)),
            _ => dataset.with_partitions(&dataset.united_fields()?),
        };
        Ok(dataset)
    }

    /// Files that are read without partition columns.
    pub fn of_members(fields: Fields, members: Vec<Member>) -> Self {
        Self { fields, partitions: Partitions::default(), members, unread: Vec::new(), damaged: Vec::new() }
    }

    /// One of `count` runs of row groups with about equal bytes.
    pub(crate) fn share(&self, share: usize, count: usize) -> Self {
        let (each, mut start) = (self.bytes() / count as u64 + 1, 0);
        let part = |member: &Member| {
            let (first, groups) = (start, u64::from(member.facts.row_groups));
            start += member.file.size;
            let is_ours = |group: &u64| (first + member.file.size / groups * group) / each == share as u64;
            let row_groups: Arc<[usize]> = (0..groups).filter(is_ours).map(|group| group as usize).collect();
            (!row_groups.is_empty()).then(|| Member { row_groups: Some(row_groups), ..member.clone() })
        };
        self.with_members(self.members.iter().filter_map(part).collect())
    }

    /// Fails on the first file that cannot be read.
    pub fn undamaged(mut self) -> Result<Self> {
        match std::mem::take(&mut self.damaged).into_iter().next() {
            Some((_, error)) => Err(Arc::try_unwrap(error).unwrap_or_else(|shared| Error::Upstream(Box::new(shared)))),
            None => Ok(self),
        }
    }

    /// A member for each distinct shape.
    pub fn shapes(&self) -> impl Iterator<Item = (&Member, &Shape)> {
        let mut seen = hashbrown::HashSet::new();
        let distinct = self.members.iter().filter(move |member| seen.insert(Arc::as_ptr(&member.facts.shape)));
        distinct.map(|member| (member, member.facts.shape.as_ref()))
    }

    /// Stored columns, followed by the partition columns.
    pub fn with_partitions(&self, stored: &Fields) -> Fields {
        stored.iter().chain(&self.partitions.fields).cloned().collect()
    }

    /// Adds the files' other columns to `known`, and widens those that `may_widen` allows as far as a type exists.
    pub fn widened(&self, known: Fields, may_widen: impl Fn(&FieldRef) -> bool) -> Fields {
        let mut all = known.to_vec();
        for column in self.shapes().flat_map(|(_, shape)| self.partitions.stored(&shape.fields).to_vec()) {
            match all.iter_mut().find(|known| names::same(known.name(), column.name())) {
                None => all.push(column),
                Some(known) => {
                    if let Some(wider) =
                        types::unite(known.data_type(), column.data_type()).filter(|_| may_widen(known))
                    {
                        *known = types::field(known.name(), wider);
                    }
                }
            }
        }
        all.into()
    }

    /// The columns of all files together.
    fn united_fields(&self) -> Result<Fields> {
        self.shapes().try_fold(Fields::empty(), |known, (member, shape)| {
            let context = |cause| {
                Error::from(cause)
                    .within(format_args!("{} differs from the files before it", member.file.location().display()))
            };
            types::unite_fields(&known, &self.partitions.stored(&shape.fields)).map_err(context)
        })
    }

    /// The layout that the files say they have. Buckets and order count only where every stamped file agrees.
    pub fn stamped_layout(&self) -> Layout {
        let stamps: Vec<_> = self.shapes().filter_map(|(_, shape)| shape.stamp.as_ref()).collect();
        let mut layout = stamps.first().map(|stamp| stamp.layout.clone()).unwrap_or_default();
        layout.compression = self.shapes().find_map(|(_, shape)| shape.compression).unwrap_or(layout.compression);
        layout.partition_by = self.partitions.fields.iter().map(|field| field.name().clone()).collect();
        if stamps.iter().any(|stamp| stamp.layout.buckets != layout.buckets) {
            layout.buckets = None;
        }
        if stamps.iter().any(|stamp| stamp.layout.sort_by != layout.sort_by) {
            layout.sort_by.clear();
        }
        if !layout.sort_by.is_empty() {
            layout.cluster_by.clear();
        }
        layout.clone().bind(&self.fields).unwrap_or(Layout {
            buckets: None,
            sort_by: Vec::new(),
            cluster_by: Vec::new(),
            ..layout
        })
    }

    /// A file that Spark's writer named as a bucket, if there is one.
    pub fn bucket_named_file(&self) -> Option<&DataFile> {
        self.members.iter().map(|member| &member.file).find(|file| names::spark_bucket_id(file.name()).is_some())
    }

    pub fn rows(&self) -> u64 {
        self.members.iter().map(|member| member.facts.rows).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.members.iter().map(|member| member.file.size).sum()
    }

    /// Refuses files that store a partition column with other values than their folder's. No reading gives those,
    /// so replacing the files would lose them.
    pub fn check_nothing_is_hidden(&self, resources: &Resources) -> Result<()> {
        let stored = |member| self.partitions.fields.iter().enumerate().map(move |(at, field)| (member, at, field));
        let hidden = self.members.iter().flat_map(stored).filter_map(|(member, at, field): (&Member, _, _)| {
            let own = &member.facts.shape.fields;
            Some((member, at, own[types::position(own, field.name())?].clone()))
        });
        let checks = resources.map(hidden.collect::<Vec<_>>(), |(member, at, field)| {
            let named = self.partitions.values[at].slice(member.partition, 1);
            for batch in ParquetFile::open(&member.file)?.read(Request::new([field.clone()].into(), 8192))? {
                if differs(&batch?.columns[0], &named).unwrap_or(true) {
                    refuse!(
                        "{} stores a column '{}' whose values differ from its folder's, and would be lost. Nothing \
                         was changed. Rename the partition folders, so that the two are different columns.",
                        member.file.path,
                        field.name()
                    );
                }
            }
            Ok(())
        });
        checks.map(drop)
    }

    /// The same table with only some of its files.
    pub fn with_members(&self, members: Vec<Member>) -> Self {
        Self { partitions: self.partitions.clone(), ..Self::of_members(self.fields.clone(), members) }
    }

    /// Has `read` read the stored columns of a request, from files of `partition`, and adds the others.
    pub fn read(
        &self,
        partition: usize,
        request: Request,
        read: impl FnOnce(Request) -> Result<Batches<'static>>,
    ) -> Result<Batches<'static>> {
        let (wanted, stored) = (request.fields.clone(), self.partitions.stored(&request.fields));
        if stored.len() == wanted.len() {
            return read(request);
        }
        let values = self.partitions.values.iter().map(|values| values.slice(partition, 1)).collect();
        let own = Partitions { fields: self.partitions.fields.clone(), folders: Vec::new(), values };
        let complete =
            move |Batch { columns, rows }| Ok(Batch { columns: own.complete(0, &wanted, columns, rows)?, rows });
        Ok(Box::new(read(Request { fields: stored, ..request })?.map(move |batch| complete(batch?))))
    }
}

/// Whether some stored value is not the one that a folder names. Text is compared as what it spells.
fn differs(stored: &ArrayRef, named: &ArrayRef) -> Result<bool> {
    let common = if stored.data_type().is_string() { named.data_type() } else { stored.data_type() };
    let values = cast(stored, common)?;
    Ok(values.null_count() > stored.null_count() || distinct(&values, &Scalar::new(cast(named, common)?))?.has_true())
}
