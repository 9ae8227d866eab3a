//! Reads the files that a query's filters leave, split by size or grouped into units of whole buckets.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Fields, Float32Type, Float64Type, SchemaRef};
use bucketry_layout::size;
use bucketry_storage::Resources;
use bucketry_storage::dataset::Member;
use bucketry_storage::folder::{DataFile, read_ahead};
use bucketry_storage::parquet_file::{ParquetFile, Request};
use bucketry_storage::source::Morsel;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use futures::{StreamExt, stream};

use super::keys::is_mergeable;
use super::merge::merge;
pub use super::prune::Pruner;
use super::{Batches, Node, Operator, Plan, batch, listed};
use crate::error::engine;
use crate::plan::{Source, ascending};

/// Less data than this is not worth a thread of its own.
const MIN_PARTITION_BYTES: u64 = 256 << 10;

/// The rows and columns of a table that a query needs.
pub struct Selection {
    pub source: Source,
    /// Positions among the dataset's members.
    pub members: Vec<usize>,
    /// The columns, with the table's spelling and the engine's types.
    pub fields: Fields,
    pub schema: SchemaRef,
    pub pruner: Pruner,
    /// What EXPLAIN says about the filters.
    pub notes: Vec<String>,
    pub resources: Resources,
    pub files_read: AtomicU64,
    pub bytes_read: Arc<AtomicU64>,
}

/// The row groups of a member that start in a range of its bytes.
#[derive(Clone)]
struct Split {
    member: usize,
    bytes: std::ops::Range<u64>,
}

pub struct Scan {
    pub selection: Arc<Selection>,
    work: Vec<Vec<Split>>,
    by_bucket: bool,
    /// The order that a unit's files are merged in.
    order: Option<LexOrdering>,
}

impl Selection {
    pub fn member(&self, at: usize) -> &Member {
        &self.source.table.dataset.members[at]
    }

    /// Partitions of about equal bytes, in the order of the files.
    pub fn by_size(self: &Arc<Self>) -> Node {
        let total: u64 = self.members.iter().map(|&at| self.member(at).file.size).sum();
        let count = (total / MIN_PARTITION_BYTES).clamp(1, self.resources.threads as u64);
        let (share, mut work, mut start) = (total.div_ceil(count).max(1), vec![Vec::new(); count as usize], 0);
        for &member in &self.members {
            let Member { file, facts, .. } = self.member(member);
            let parts = if facts.row_groups > 1 {
                start / share..=(start + file.size - 1) / share
            } else {
                (start + file.size / 2) / share..=(start + file.size / 2) / share
            };
            for part in parts {
                let bytes = if facts.row_groups > 1 {
                    (part * share).saturating_sub(start)..(part + 1) * share - start
                } else {
                    0..file.size
                };
                work[part as usize].push(Split { member, bytes });
            }
            start += file.size;
        }
        Node::new(
            Scan { selection: self.clone(), work, by_bucket: false, order: None },
            Vec::new(),
            self.schema.clone(),
            count as usize,
        )
    }

    /// Unit `u` holds the buckets that equal `u` modulo `units`. With `order`, its files are merged in those columns.
    pub fn by_bucket(self: &Arc<Self>, buckets: &[u32], units: usize, order: &[usize]) -> Plan {
        let mut work = vec![Vec::new(); units];
        self.members
            .iter()
            .for_each(|&member| work[buckets[member] as usize % units].push(Split { member, bytes: 0..u64::MAX }));
        let order = ascending(&self.schema, order);
        let scan = Scan { selection: self.clone(), work, by_bucket: true, order: LexOrdering::new(order.clone()) };
        Node::new(scan, Vec::new(), self.schema.clone(), units).ordered(order).plan()
    }

    fn open(
        &self,
        split: &Split,
        file: &DataFile,
        batch_rows: usize,
    ) -> bucketry_storage::Result<bucketry_storage::source::Batches<'static>> {
        let member = self.member(split.member);
        let mut file = ParquetFile::open_for_query(file, self.pruner.statistics(), self.bytes_read.clone())?;
        self.files_read.fetch_add((split.bytes.start == 0).into(), Ordering::Relaxed);
        let (mut row_groups, mut start) = (Vec::new(), 0);
        for (at, group) in file.metadata().row_groups().iter().enumerate() {
            let bytes = group.compressed_size().max(0) as u64;
            row_groups.extend(split.bytes.contains(&(start + bytes / 2).min(member.file.size - 1)).then_some(at));
            start += bytes;
        }
        let mut request = Request::new(self.fields.clone(), batch_rows);
        self.pruner.narrow(&mut file, row_groups, &mut request)?;
        self.source.table.dataset.read(member.partition, request, |request| file.read(request))
    }

    fn read(
        self: &Arc<Self>,
        splits: Vec<Split>,
        batch_rows: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        let (opener, selection) = (self.clone(), self.clone());
        let files: Vec<_> =
            splits.into_iter().map(|split| (split.clone(), self.member(split.member).file.clone())).collect();
        let batches = read_ahead(files).flat_map(move |(split, file)| {
            let selection = opener.clone();
            Morsel::lazy(0, move || selection.open(&split, &file, batch_rows)).batches
        });
        batches.filter(|next| !next.as_ref().is_ok_and(|next| next.rows == 0)).map(move |next| {
            let next = selection.resources.check_cancelled().and(next).map_err(engine)?;
            batch(&selection.schema, next.columns.into_iter().map(one_nan).collect(), next.rows)
        })
    }
}

/// To Spark all NaNs are one value, and to Arrow each bit pattern is another.
pub fn one_nan(array: ArrayRef) -> ArrayRef {
    macro_rules! tidy {
        ($kind:ty, $float:ty) => {{
            let floats = array.as_primitive::<$kind>();
            if floats.values().iter().fold(false, |any, value| any | value.is_nan()) {
                return Arc::new(floats.unary::<_, $kind>(|value| if value.is_nan() { <$float>::NAN } else { value }));
            }
        }};
    }
    match array.data_type() {
        DataType::Float32 => tidy!(Float32Type, f32),
        DataType::Float64 => tidy!(Float64Type, f64),
        _ => {}
    }
    array
}

impl Scan {
    /// With fewer units than threads, each file is decoded on a thread of its own, ahead of its reader.
    fn stream(&self, node: &Node, splits: Vec<Split>, batch_rows: usize) -> Batches {
        let mut batches = stream::iter(self.selection.read(splits, batch_rows));
        if !self.by_bucket || node.partitions() >= self.selection.resources.threads {
            return node.stream(batches);
        }
        let mut builder = RecordBatchReceiverStream::builder(node.schema(), 4);
        let sender = builder.tx();
        builder.spawn(async move {
            while let Some(next) = batches.next().await
                && sender.send(next).await.is_ok()
            {}
            Ok(())
        });
        builder.build()
    }
}

impl Operator for Scan {
    fn describe(&self, _node: &Node, analyzed: bool) -> Vec<String> {
        let Selection { source, members, fields, notes, files_read, bytes_read, .. } = self.selection.as_ref();
        let merges = self.order.as_ref().filter(|_| self.work.iter().any(|files| files.len() > 1));
        let mut facts = vec![
            format!("Bucketed: {}", self.by_bucket),
            format!("Files: {} out of {}", members.len(), source.table.dataset.members.len()),
        ];
        facts.extend(merges.map(|order| format!("MergedBy: [{}]", listed(order.iter().map(|key| &key.expr)))));
        let head =
            format!("FileScan parquet {} [{}]", source.table.target, listed(fields.iter().map(|field| field.name())));
        let read = analyzed.then(|| {
            format!(
                "files read: {}, bytes read: {}",
                files_read.load(Ordering::Relaxed),
                size::format(bytes_read.load(Ordering::Relaxed))
            )
        });
        [head, listed(facts.iter().chain(notes))].into_iter().chain(read).collect()
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (splits, batch_rows) = (&self.work[partition], context.session_config().batch_size());
        let Some(order) = self.order.as_ref().filter(|_| splits.len() > 1) else {
            return Ok(self.stream(node, splits.clone(), batch_rows));
        };
        let each_rows = (batch_rows * 4 / splits.len()).clamp(256, batch_rows.max(256));
        let files: Vec<_> = splits.iter().map(|split| self.stream(node, vec![split.clone()], each_rows)).collect();
        if let [key] = &order[..]
            && let Some(key) = key.expr.downcast_ref::<Column>().map(Column::index)
            && is_mergeable(node.schema().field(key).data_type())
        {
            return Ok(node.stream(merge(files, key)));
        }
        StreamingMergeBuilder::new()
            .with_streams(files)
            .with_schema(node.schema())
            .with_expressions(order)
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), partition))
            .with_batch_size(batch_rows)
            .with_reservation(MemoryConsumer::new("merge").register(context.memory_pool()))
            .build()
    }
}
