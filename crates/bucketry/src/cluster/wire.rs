//! Rows on their way between stages.
//!
//! Ballista can only shuffle by its own hash of a column. So each row carries a token, chosen to hash to the task that
//! owns the row's partition and to equal that partition modulo their number.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef, UInt32Type};
use bucketry_layout::types;
use datafusion::common::hash_utils::create_hashes;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use futures::StreamExt;

use crate::exec::exchange::{Exchange, Routing};
use crate::exec::lanes::Mapped;
use crate::exec::{self, Batches, Expression, Node, Operator, Plan};

pub const TOKEN: &str = "token";
/// The name of the last column instead, in a stage whose rows are wanted whole.
pub const WHOLE: &str = "whole";

/// The columns as they are sent, with the token last. Views and dictionaries would drag unused values along.
pub fn schema(own: &Schema, last: &str) -> SchemaRef {
    let plain = |data_type: &DataType| match data_type {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Dictionary(_, values) => values.as_ref().clone(),
        other => other.clone(),
    };
    let columns =
        own.fields().iter().enumerate().map(|(at, field)| types::field(format!("c{at}"), plain(field.data_type())));
    Arc::new(Schema::new(columns.chain([types::field(last, DataType::UInt32)]).collect::<Fields>()))
}

/// Casts the first of `columns` to those of `schema`.
pub fn convert(columns: &[ArrayRef], rows: usize, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = columns.iter().zip(schema.fields()).map(|(array, field)| cast(array, field.data_type()));
    exec::batch(schema, columns.collect::<Result<_, _>>()?, rows)
}

fn engine_hashes(columns: &[ArrayRef], rows: usize, count: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(columns, REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
    Ok(hashes.into_iter().map(|hash| hash % count as u64).collect())
}

/// How a row finds its partition in the next stage.
pub enum Route {
    By(Routing),
    /// By DataFusion's hash of these.
    Engine(Vec<Expression>),
    Gather,
    /// It keeps the number of the partition that it is in.
    Same,
}

/// The end of a stage that is shuffled.
pub struct Outlet {
    pub route: Route,
    /// For each partition of the next stage, which of that stage's `tasks` runs it.
    pub owners: Arc<[usize]>,
    pub tasks: usize,
}

impl Outlet {
    /// The token of each partition.
    pub fn tokens(&self) -> Result<Vec<u32>> {
        let count = self.owners.len() as u32;
        let (mut tokens, mut wrong): (Vec<_>, Vec<_>) = ((0..count).collect(), (0..count as usize).collect());
        while !wrong.is_empty() {
            let tried = Arc::new(UInt32Array::from_iter_values(wrong.iter().map(|&at| tokens[at])));
            let mut tasks = engine_hashes(&[tried], wrong.len(), self.tasks)?.into_iter();
            wrong.retain(|&at| tasks.next() != Some(self.owners[at] as u64));
            for &at in &wrong {
                tokens[at] =
                    tokens[at].checked_add(count).ok_or_else(|| internal_datafusion_err!("too many partitions"))?;
            }
        }
        Ok(tokens)
    }

    /// The next partition of each row of a batch of `partition`, which has put out `earlier` rows.
    pub fn targets(&self, batch: &RecordBatch, partition: usize, earlier: usize) -> Result<Vec<u64>> {
        let (rows, count) = (batch.num_rows(), self.owners.len());
        match &self.route {
            Route::By(routing) => routing.targets(batch, partition + earlier, count),
            Route::Engine(keys) => engine_hashes(&exec::evaluate_all(keys, batch)?, rows, count),
            Route::Gather => Ok(vec![0; rows]),
            Route::Same => Ok(vec![partition as u64; rows]),
        }
    }
}

/// Opens the rows that Ballista has for a task, by the position of their stage among the task's inputs.
pub struct Delivery {
    pub task: usize,
    pub open: Box<dyn Fn(usize) -> Result<Batches> + Send + Sync>,
}

/// The start of a stage: all that another stage sent to this task.
pub struct Inlet {
    position: usize,
    /// `None` for a broadcast.
    owners: Option<Arc<[usize]>>,
}

impl Inlet {
    pub fn whole(position: usize, schema: SchemaRef) -> Plan {
        Node::new(Self { position, owners: None }, Vec::new(), schema, 1).plan()
    }

    /// The partitions of a shuffle. A task that owns several sorts its rows out among them.
    pub fn shuffled(position: usize, schema: SchemaRef, outlet: &Outlet) -> Plan {
        let (inlet, count) = (Self { position, owners: Some(outlet.owners.clone()) }, outlet.owners.len());
        if outlet.owners.iter().collect::<hashbrown::HashSet<_>>().len() == count {
            return Node::new(inlet, Vec::new(), schema, count).plan();
        }
        let fields: Fields = schema.fields().iter().cloned().chain([types::field(TOKEN, DataType::UInt32)]).collect();
        let tokened = Node::new(inlet, Vec::new(), Arc::new(Schema::new(fields)), 1).plan();
        let sorted = Exchange::plan(tokened, Routing::Given, count, String::new());
        Mapped::plan(sorted, schema.clone(), move |batch, _| Ok(convert(batch.columns(), batch.num_rows(), &schema)?))
    }
}

impl Operator for Inlet {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        vec!["Inlet".to_owned()]
    }

    fn execute(&self, node: &Node, _partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let Some(delivery) = context.session_config().get_extension::<Delivery>() else {
            return internal_err!("a stage is run outside a task");
        };
        let (schema, owners, task) = (node.schema(), self.owners.clone(), delivery.task);
        Ok(node.stream((delivery.open)(self.position)?.map(move |batch| {
            let batch = batch?;
            let tokens = batch.column(batch.num_columns() - 1).as_primitive::<UInt32Type>().values();
            if owners
                .as_ref()
                .is_some_and(|owners| tokens.iter().any(|&token| owners[token as usize % owners.len()] != task))
            {
                return internal_err!("a shuffle sent rows to the wrong task");
            }
            convert(batch.columns(), batch.num_rows(), &schema)
        })))
    }
}
