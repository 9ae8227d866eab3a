//! A shuffle: every row of the input goes to one of the node's partitions, spilling if memory is short.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::UInt32Type;
use arrow::row::{RowConverter, Rows, SortField};
use bucketry_layout::{hash, size};
use bucketry_storage::shuffle::Shuffled;
use bucketry_storage::source::{Batch, Morsel, Morsels};
use bucketry_storage::{Resources, Source};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlan;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt, stream};
use tokio::runtime::Handle;

use super::{Batches, Expression, Node, Operator, Plan, batch, blocking, evaluate_all, listed, partitions};
use crate::Error;
use crate::error::engine;

const SAMPLES_PER_RANGE: usize = 200;
const MIN_SAMPLES: usize = 100_000;

#[derive(Clone)]
pub enum Routing {
    /// By Spark's hash, which is also the bucket.
    Hash(Vec<Expression>),
    Even,
    Ranges(Vec<PhysicalSortExpr>),
    /// By the last column, a `UInt32`, modulo the number of partitions.
    Given,
}

impl Routing {
    /// Which of `count` partitions each row goes to, where `first` rows came before. Ranges take a second pass.
    pub fn targets(&self, batch: &RecordBatch, first: usize, count: usize) -> Result<Vec<u64>> {
        let rows = batch.num_rows();
        Ok(match self {
            Self::Hash(keys) => {
                let keys = evaluate_all(keys, batch)?;
                hash::buckets(&keys, rows, count as u32).map_err(engine)?.into_iter().map(u64::from).collect()
            }
            Self::Even => (first..first + rows).map(|row| (row % count) as u64).collect(),
            Self::Ranges(_) => vec![0; rows],
            Self::Given => {
                let given = batch.column(batch.num_columns() - 1).as_primitive::<UInt32Type>();
                given.values().iter().map(|&number| u64::from(number) % count as u64).collect()
            }
        })
    }
}

/// The shuffle, which the first partition to run starts and every partition awaits.
type Outcome = Shared<BoxFuture<'static, Result<Arc<Shuffled>, Error>>>;

pub struct Exchange {
    pub routing: Routing,
    reason: String,
    rows: Arc<AtomicUsize>,
    shuffled: OnceLock<Outcome>,
}

impl Exchange {
    pub fn plan(input: Plan, routing: Routing, count: usize, reason: String) -> Plan {
        let exchange = Self { routing, reason, rows: Arc::default(), shuffled: OnceLock::new() };
        Node::new(exchange, vec![input.clone()], input.schema(), count).plan()
    }
}

struct Shuffle {
    input: Plan,
    context: Arc<TaskContext>,
    runtime: Handle,
    count: usize,
    rows: Arc<AtomicUsize>,
    resources: Resources,
}

impl Shuffle {
    fn morsels(&self) -> Morsels<'_> {
        Box::new((0..partitions(&self.input)).map(move |partition| {
            let batches = blocking(self.runtime.clone(), move || self.input.execute(partition, self.context.clone()));
            Ok(Morsel { task: 0, weight: 0, batches: Box::new(batches.map(|batch| Ok(batch?.into()))) })
        }))
    }

    fn keys<'a>(&self, keys: impl Iterator<Item = &'a Expression>, rows: &Batch) -> crate::Result<Vec<ArrayRef>> {
        let rows = batch(&self.input.schema(), rows.columns.clone(), rows.rows)?;
        Ok(evaluate_all(keys, &rows)?)
    }

    fn scatter(
        &self,
        morsels: Morsels,
        route: impl Fn(&Batch) -> crate::Result<Vec<u64>> + Sync,
    ) -> crate::Result<Shuffled> {
        Ok(Shuffled::new(self.input.schema().fields().clone(), morsels, |batch, _| Ok(route(batch)?), &self.resources)?)
    }

    fn run(&self, routing: &Routing) -> crate::Result<Shuffled> {
        let kept = self.scatter(self.morsels(), |rows| {
            let first = self.rows.fetch_add(rows.rows, Ordering::Relaxed);
            Ok(routing.targets(&batch(&self.input.schema(), rows.columns.clone(), rows.rows)?, first, self.count)?)
        })?;
        if let Routing::Ranges(order) = routing { self.by_range(&kept, order) } else { Ok(kept) }
    }

    /// Reads the kept rows twice: for a sample that gives the bounds, and to route them.
    fn by_range(&self, kept: &Shuffled, order: &[PhysicalSortExpr]) -> crate::Result<Shuffled> {
        let schema = self.input.schema();
        let fields = order.iter().map(|key| Ok(SortField::new_with_options(key.expr.data_type(&schema)?, key.options)));
        let converter = RowConverter::new(fields.collect::<Result<_>>()?)?;
        let encode = |batch: &Batch| -> crate::Result<Rows> {
            Ok(converter.convert_columns(&self.keys(order.iter().map(|key| &key.expr), batch)?)?)
        };
        let columns: Vec<_> = (0..schema.fields().len()).collect();
        let step = (self.rows.load(Ordering::Relaxed) / (self.count * SAMPLES_PER_RANGE).max(MIN_SAMPLES)) | 1;
        let samples = self.resources.fold(kept.morsels(&columns)?, |sample: &mut Vec<Vec<u8>>, _, mut morsel| {
            morsel.batches.try_for_each(|batch| {
                sample.extend(encode(&batch?)?.iter().step_by(step).map(|row| row.data().to_vec()));
                Ok(())
            })
        })?;
        let mut sample = samples.concat();
        sample.sort_unstable();
        let mut bounds: Vec<_> = (1..self.count)
            .filter_map(|range| sample.get((range * sample.len()).div_ceil(self.count).checked_sub(1)?))
            .collect();
        bounds.dedup();
        self.scatter(kept.morsels(&columns)?, |batch| {
            Ok(encode(batch)?
                .iter()
                .map(|row| bounds.partition_point(|bound| bound.as_slice() < row.data()) as u64)
                .collect())
        })
    }
}

impl Operator for Exchange {
    fn describe(&self, node: &Node, analyzed: bool) -> Vec<String> {
        let partitioning = match &self.routing {
            Routing::Hash(keys) => format!("hashpartitioning({}, {})", listed(keys), node.partitions()),
            Routing::Given => format!("given({})", node.partitions()),
            Routing::Even => format!("RoundRobinPartitioning({})", node.partitions()),
            Routing::Ranges(order) => format!("rangepartitioning({}, {})", listed(order), node.partitions()),
        };
        let shuffled =
            analyzed.then(|| format!(", rows shuffled: {}", size::count(self.rows.load(Ordering::Relaxed) as u64)));
        vec![format!("Exchange {partitioning}{}", shuffled.unwrap_or_default()), format!("why: {}", self.reason)]
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        // A query may hold several shuffles, and its joins and a write need room too.
        let resources = super::resources(&context)?;
        let resources = Resources { memory: resources.memory / 6, ..Resources::clone(&resources) };
        let shuffled = self.shuffled.get_or_init(|| {
            let (input, count, routing) = (node.inputs[0].clone(), node.partitions(), self.routing.clone());
            let shuffle =
                Shuffle { input, context, runtime: Handle::current(), count, rows: self.rows.clone(), resources };
            let task = tokio::task::spawn_blocking(move || shuffle.run(&routing).map(Arc::new));
            task.map(|outcome| {
                outcome.unwrap_or_else(|cause| Err(Error::Invalid(format!("a shuffle failed: {cause}"))))
            })
            .boxed()
            .shared()
        });
        let schema = node.schema();
        let batches = shuffled.clone().map(move |shuffled| {
            let batches = shuffled?.read(partition).map_err(engine)?;
            Ok::<_, datafusion::error::DataFusionError>(stream::iter(
                batches.map(move |next| next.map_err(engine).and_then(|next| batch(&schema, next.columns, next.rows))),
            ))
        });
        Ok(node.stream(stream::once(batches).try_flatten()))
    }
}
