//! Operators that only decide which partitions of their inputs run where.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Batches, Expression, Node, Operator, Plan, batch, partitions};
use crate::dialect::PARTITION_ID;

/// Runs some partitions of some plans, one after another.
fn chain(node: &Node, parts: Vec<(Plan, usize)>, context: Arc<TaskContext>) -> Batches {
    let schema = node.schema();
    let batches =
        stream::iter(parts).map(move |(plan, partition)| plan.execute(partition, context.clone())).try_flatten();
    node.stream(batches.map(move |next| next.and_then(|next| batch(&schema, next.columns().to_vec(), next.num_rows()))))
}

/// Runs a plan whose partitions are units of whole buckets, a few lanes at a time, so that memory holds one unit a lane.
pub struct Buckets;

impl Operator for Buckets {
    fn describe(&self, node: &Node, _analyzed: bool) -> Vec<String> {
        vec![format!("PerBucket: {} units in {} lanes", partitions(&node.inputs[0]), node.partitions())]
    }

    fn execute(&self, node: &Node, lane: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let units = (lane..partitions(&node.inputs[0])).step_by(node.partitions());
        Ok(chain(node, units.map(|unit| (node.inputs[0].clone(), unit)).collect(), context))
    }
}

/// Joins neighbouring partitions. With no fewer than its input has, it only fixes their number.
pub struct Coalesce;

impl Operator for Coalesce {
    fn describe(&self, node: &Node, _analyzed: bool) -> Vec<String> {
        let merges = node.partitions() < partitions(&node.inputs[0]);
        merges.then(|| format!("Coalesce {}", node.partitions())).into_iter().collect()
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let parts = Self::parts(partition, node.partitions(), partitions(&node.inputs[0]));
        Ok(chain(node, parts.map(|part| (node.inputs[0].clone(), part)).collect(), context))
    }
}

impl Coalesce {
    /// Which of its input's `parts` go into one of `count` partitions.
    pub fn parts(partition: usize, count: usize, parts: usize) -> std::ops::Range<usize> {
        partition * parts / count..(partition + 1) * parts / count
    }
}

type Change = dyn Fn(RecordBatch, usize) -> crate::Result<RecordBatch> + Send + Sync;

/// Changes each batch, knowing its partition. EXPLAIN does not show it.
pub struct Mapped(Arc<Change>);

impl Mapped {
    pub fn plan(
        input: Plan,
        schema: SchemaRef,
        change: impl Fn(RecordBatch, usize) -> crate::Result<RecordBatch> + Send + Sync + 'static,
    ) -> Plan {
        Node::new(Self(Arc::new(change)), vec![input.clone()], schema, partitions(&input)).plan()
    }
}

impl Operator for Mapped {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        Vec::new()
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let change = self.0.clone();
        Ok(node.stream(node.inputs[0].execute(partition, context)?.map(move |batch| Ok(change(batch?, partition)?))))
    }
}

/// `UNION ALL` of plans with the same units.
pub struct Union;

impl Operator for Union {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        vec!["Union".to_owned()]
    }

    fn execute(&self, node: &Node, unit: usize, context: Arc<TaskContext>) -> Result<Batches> {
        Ok(chain(node, node.inputs.iter().map(|input| (input.clone(), unit)).collect(), context))
    }
}

/// A projection that uses `spark_partition_id()`.
pub struct Numbered(pub Vec<(Expression, String)>);

pub fn is_partition_id(expression: &Expression) -> bool {
    expression.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| call.name() == PARTITION_ID)
}

impl Operator for Numbered {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        vec![format!("Projection: {}", super::listed(self.0.iter().map(|(expression, _)| expression)))]
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let number = |part: Expression| {
            Ok(if is_partition_id(&part) { Transformed::yes(lit(partition as i32)) } else { Transformed::no(part) })
        };
        let columns =
            self.0.iter().map(|(expression, name)| Ok((expression.clone().transform_up(number)?.data, name.clone())));
        let projection = ProjectionExec::try_new(columns.collect::<Result<Vec<_>>>()?, node.inputs[0].clone())?;
        Ok(chain(node, vec![(Arc::new(projection), partition)], context))
    }
}
