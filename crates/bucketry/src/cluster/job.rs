//! What a cluster is asked to do, and the plan that does it.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray, UInt32Array};
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use bucketry_layout::types;
use bucketry_storage::compact::{Group, compact};
use bucketry_storage::dataset::Members;
use bucketry_storage::folder::Ticket;
use bucketry_storage::source::{Conformed, FileOptions, FileSet, Stream};
use bucketry_storage::verify::Claim;
use bucketry_storage::write::{self, Router};
use bucketry_storage::{Observer, Resources};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use serde::{Deserialize, Serialize};

use crate::error::engine;
use crate::exec::exchange::{Exchange, Routing};
use crate::exec::lanes::Mapped;
use crate::exec::read::Read;
use crate::exec::{self, Batches, Node, Operator, Plan};
use crate::frame::Recipe;
use crate::{Config, Error, Lake, Result, dialect};

/// About how many times smaller rows are in a file than in memory.
const COMPRESSION: u64 = 4;

/// The rows of a write.
#[derive(Clone, Serialize, Deserialize)]
pub enum Feed {
    Files(Vec<FileSet>, FileOptions),
    Query(Box<Recipe>),
}

impl Feed {
    pub fn has_text(&self) -> bool {
        matches!(self, Self::Files(sets, _) if sets.iter().any(|set| matches!(set, FileSet::Text(..))))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    Query(Box<Recipe>),
    Write { feed: Feed, bytes: Option<u64>, plan: write::Plan, ticket: Ticket },
    Compact { plan: write::Plan, runs: Vec<Vec<Group>>, ticket: Ticket, checks: bool },
    Check { claim: Claim, shares: Vec<Members> },
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// The tasks that can run at once, and the memory that each is taken to have.
    pub slots: usize,
    pub slot_memory: u64,
    pub work: Work,
}

impl Job {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self).map_err(std::io::Error::from);
        json.and_then(|json| zstd::encode_all(&json[..], 1))
            .map_err(|cause| Error::Invalid(format!("cannot send the job: {cause}")))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let job = zstd::decode_all(bytes).and_then(|json| Ok(serde_json::from_slice(&json)?));
        job.map_err(|cause| Error::Io(format!("cannot read the job: {cause}")))
    }

    /// The plan, and the session that it was made in. It depends on nothing but the job.
    pub fn plan(self, observer: Arc<dyn Observer>) -> Result<(Plan, Lake)> {
        let memory = Some(self.slot_memory.saturating_mul(self.slots as u64));
        let lake = Lake::open(Config { threads: Some(self.slots), memory, observer, ..Config::default() })?;
        let plan = match self.work {
            Work::Query(recipe) => recipe.frame(&lake)?.runnable(true)?.plan,
            Work::Write { feed, bytes, plan, ticket } => writing(&lake, feed, bytes, plan, ticket)?,
            Work::Compact { plan, runs, ticket, checks } => {
                reporting("Compact", None, runs.len(), move |at, _, resources| {
                    Ok(compact(&plan, runs[at].clone(), &ticket, checks, resources)?)
                })
            }
            Work::Check { claim, shares } => reporting("Check", None, shares.len(), move |at, _, resources| {
                Ok(claim.check_all(&shares[at].0, resources)?)
            }),
        };
        Ok((plan, lake))
    }
}

/// One shuffle gives each writer whole files to write. Rows that may go in any file stay where they are.
fn writing(lake: &Lake, feed: Feed, bytes: Option<u64>, plan: write::Plan, ticket: Ticket) -> Result<Plan> {
    let (layout, slots, schema) = (&plan.layout, lake.resources().threads, Arc::new(Schema::new(plan.fields.clone())));
    let is_placed = layout.buckets.is_some() || (!layout.partition_by.is_empty() && !plan.follows_tasks);
    let for_size = |bytes: u64| ((bytes / layout.target()) as usize).clamp(1, slots);
    let (rows, mut writers) = match feed {
        Feed::Files(sets, options) => {
            let parts = sets.iter().map(FileSet::parts).max().unwrap_or(1).clamp(1, slots);
            let readers = if is_placed { parts } else { parts.min(for_size(bytes.unwrap_or(0))) };
            (reading(sets, options, schema, readers), readers)
        }
        Feed::Query(recipe) => {
            let runnable = recipe.frame(lake)?.runnable(true)?;
            let estimate =
                exec::statistics(&runnable.plan)?.total_byte_size.get_value().map(|&bytes| bytes as u64 / COMPRESSION);
            let count = exec::partitions(&runnable.plan);
            let writers = if plan.follows_tasks { count } else { count.min(estimate.map_or(slots, for_size)) };
            (conformed(runnable.plan, runnable.schema, schema)?, writers)
        }
    };
    if is_placed {
        writers = if layout.partition_by.is_empty() { slots.min(layout.bucket_count() as usize) } else { slots };
    }
    let plan = Arc::new(plan);
    let rows = if is_placed || writers != exec::partitions(&rows) {
        routed(rows, plan.clone(), writers, is_placed)
    } else {
        rows
    };
    Ok(reporting("Write", Some(rows), writers, move |at, batches, resources| {
        let (task, first_task) = if plan.follows_tasks { (at as u32, 0) } else { (0, at as u32) };
        let source = Stream::new(&plan.fields, batches.map(move |batch| Ok((task, batch?))))?;
        Ok(crate::write::stage(&source, &write::Plan { first_task, ..write::Plan::clone(&plan) }, &ticket, resources)?)
    }))
}

fn reading(sets: Vec<FileSet>, options: FileOptions, schema: SchemaRef, count: usize) -> Plan {
    let fields = schema.fields().clone();
    let open = move |share, resources: &Resources| -> Result<Arc<dyn bucketry_storage::Source>> {
        let sources = sets.iter().map(|set| set.open_share(share, count, &options, resources));
        Ok(Arc::new(Conformed::new(sources.collect::<Result<_, _>>()?, fields.clone())))
    };
    let read = Read { name: "files".into(), columns: (0..schema.fields().len()).collect(), open: Arc::new(open) };
    Node::new(read, Vec::new(), schema, count).plan()
}

/// A query's rows, whose columns are `named`, with a table's columns.
fn conformed(query: Plan, named: SchemaRef, table: SchemaRef) -> Result<Plan> {
    let picks =
        table.fields().iter().map(|field| types::find(named.fields(), field.name())).collect::<Result<Vec<_>, _>>()?;
    let schema = table.clone();
    Ok(Mapped::plan(query, table, move |batch, _| {
        dialect::to_output(&dialect::to_output(&batch, &named)?.project(&picks)?, &schema)
    }))
}

/// Shuffles rows to their writers. They gain a last column, which names the writer.
fn routed(rows: Plan, plan: Arc<write::Plan>, writers: usize, is_placed: bool) -> Plan {
    let fields: Fields = plan.fields.iter().cloned().chain([types::field("", DataType::UInt32)]).collect();
    let schema = Arc::new(Schema::new(fields));
    let numbered = Mapped::plan(rows, schema.clone(), move |batch, partition| {
        let numbers = match is_placed {
            true => Router::new(&plan)?.writers(&batch.clone().into(), 0, writers)?,
            false => vec![partition % writers; batch.num_rows()],
        };
        let (_, mut columns, count) = batch.into_parts();
        columns.push(Arc::new(UInt32Array::from_iter_values(numbers.into_iter().map(|number| number as u32))));
        Ok(exec::batch(&schema, columns, count)?)
    });
    Exchange::plan(numbered, Routing::Given, writers, "each file has one writer".into())
}

type Input = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;
type Task = dyn Fn(usize, Input, &Resources) -> Result<String> + Send + Sync;

/// Blocking work on each partition, which puts out one row: its report as JSON.
struct Report(&'static str, Arc<Task>);

fn reporting<T: Serialize>(
    name: &'static str,
    input: Option<Plan>,
    partitions: usize,
    work: impl Fn(usize, Input, &Resources) -> Result<T> + Send + Sync + 'static,
) -> Plan {
    let task = move |at, input, resources: &Resources| {
        serde_json::to_string(&work(at, input, resources)?).map_err(|cause| Error::Io(cause.to_string()))
    };
    let schema = Arc::new(Schema::new([types::field("report", DataType::Utf8)]));
    Node::new(Report(name, Arc::new(task)), input.into_iter().collect(), schema, partitions).plan()
}

impl Operator for Report {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        vec![self.0.to_owned()]
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> datafusion::common::Result<Batches> {
        let (task, schema, resources) = (self.1.clone(), node.schema(), exec::resources(&context)?);
        let input: Input = match node.inputs.first().cloned() {
            Some(input) => {
                Box::new(exec::blocking(tokio::runtime::Handle::current(), move || input.execute(partition, context)))
            }
            None => Box::new(std::iter::empty()),
        };
        Ok(node.stream(futures::stream::once(async move {
            let done = tokio::task::spawn_blocking(move || task(partition, input, &resources)).await;
            let report = done.map_err(|cause| engine(Error::Io(format!("a task failed: {cause}"))))??;
            exec::batch(&schema, vec![Arc::new(StringArray::from(vec![report]))], 1)
        })))
    }
}
