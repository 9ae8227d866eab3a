//! Our own operators, and the one node type that carries them into DataFusion's plans.
//!
//! A node shows DataFusion no inputs and claims no partitioning. So no optimizer rule can move work into or out of a
//! bucket, or mistake Spark's buckets for DataFusion's own hash partitions.

pub mod exchange;
mod extremes;
pub mod few_groups;
pub mod grouping;
pub mod keys;
pub mod lanes;
mod merge;
pub mod merge_join;
mod prune;
pub mod read;
pub mod scan;
pub mod sorted_aggregate;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::{Stream, StreamExt};
use tokio::runtime::Handle;

pub type Plan = Arc<dyn ExecutionPlan>;
pub type Batches = SendableRecordBatchStream;
pub type Expression = Arc<dyn PhysicalExpr>;

pub trait Operator: Any + Send + Sync {
    /// Its line in EXPLAIN, and any lines to put under that.
    fn describe(&self, node: &Node, analyzed: bool) -> Vec<String>;

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches>;
}

#[derive(Clone)]
pub struct Node {
    operator: Arc<dyn Operator>,
    pub inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    statistics: Option<Arc<Statistics>>,
}

impl Node {
    pub fn new(operator: impl Operator, inputs: Vec<Plan>, schema: SchemaRef, partitions: usize) -> Self {
        Self { operator: Arc::new(operator), inputs, properties: properties(schema, partitions), statistics: None }
    }

    /// A node with the columns, partitioning and order of `plan`.
    pub fn standing_for(plan: &Plan, operator: impl Operator, inputs: Vec<Plan>) -> Self {
        Self { operator: Arc::new(operator), inputs, properties: plan.properties().clone(), statistics: None }
    }

    /// Says that each partition is in this order.
    pub fn ordered(mut self, order: Vec<PhysicalSortExpr>) -> Self {
        let known = EquivalenceProperties::new_with_orderings(self.schema(), [order]);
        self.properties = Arc::new(PlanProperties::clone(&self.properties).with_eq_properties(known));
        self
    }

    pub fn with_statistics(self, statistics: Arc<Statistics>) -> Self {
        Self { statistics: Some(statistics), ..self }
    }

    pub fn plan(self) -> Plan {
        Arc::new(self)
    }

    pub fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    pub fn with_inputs(&self, inputs: Vec<Plan>) -> Plan {
        Self { inputs, ..self.clone() }.plan()
    }

    pub fn describe(&self, analyzed: bool) -> Vec<String> {
        self.operator.describe(self, analyzed)
    }

    pub fn stream(&self, batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Batches {
        Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))
    }
}

/// Those of a plan that claims no partitioning and no order.
pub fn properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let (known, partitioning) = (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(partitions));
    Arc::new(PlanProperties::new(known, partitioning, EmissionType::Incremental, Boundedness::Bounded))
}

/// The node and its operator, if the plan is one of ours with that operator.
pub fn as_operator<T: Operator>(plan: &Plan) -> Option<(&Node, &T)> {
    let node = plan.downcast_ref::<Node>()?;
    Some((node, (node.operator.as_ref() as &dyn Any).downcast_ref()?))
}

/// Looks through the node that DataFusion puts around each leaf to make it yield to other tasks.
pub fn unwrapped(plan: &Plan) -> &Plan {
    if plan.name() == "CooperativeExec" { plan.children()[0] } else { plan }
}

/// A plan's inputs, the hidden ones of our nodes included.
pub fn inputs(plan: &Plan) -> Vec<&Plan> {
    plan.downcast_ref::<Node>().map_or_else(|| plan.children(), |node| node.inputs.iter().collect())
}

pub fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

pub fn statistics(plan: &Plan) -> Result<Arc<Statistics>> {
    StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())
}

pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// The threads, memory and observer of the run.
pub fn resources(context: &TaskContext) -> Result<Arc<bucketry_storage::Resources>> {
    let found = context.session_config().get_extension();
    found.ok_or_else(|| datafusion::common::internal_datafusion_err!("a plan is run outside a lake"))
}

pub fn evaluate(expression: &Expression, batch: &RecordBatch) -> Result<ArrayRef> {
    expression.evaluate(batch)?.into_array(batch.num_rows())
}

pub fn evaluate_all<'a>(
    expressions: impl IntoIterator<Item = &'a Expression>,
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    expressions.into_iter().map(|expression| evaluate(expression, batch)).collect()
}

pub fn listed(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Reads a stream from a thread outside the runtime. It is opened when its first batch is wanted.
pub fn blocking(
    runtime: Handle,
    open: impl FnOnce() -> Result<Batches> + Send,
) -> impl Iterator<Item = crate::Result<RecordBatch>> + Send {
    let (mut open, mut stream) = (Some(open), None);
    std::iter::from_fn(move || {
        let next = runtime.block_on(async {
            if let Some(open) = open.take() {
                stream = Some(open()?);
            }
            let Some(batches) = &mut stream else { return Ok(None) };
            batches.next().await.transpose()
        });
        if !matches!(next, Ok(Some(_))) {
            stream = None;
        }
        next.map_err(Into::into).transpose()
    })
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(false).join("; "))
    }
}

impl DisplayAs for Node {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for Node {
    fn name(&self) -> &str {
        "Bucketry"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _children: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Expression) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        self.operator.execute(self, partition, context)
    }

    fn statistics_from_inputs(&self, _inputs: &[Arc<Statistics>], asked: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let whole = self.statistics.clone().filter(|_| asked.partition().is_none());
        Ok(whole.unwrap_or_else(|| Arc::new(Statistics::new_unknown(&self.schema()))))
    }
}
