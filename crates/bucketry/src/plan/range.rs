//! Spark's `range(start, end, step, partitions)`.

use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use async_trait::async_trait;
use bucketry_layout::{MAX_BUCKETS, refuse, types};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::exec::{Batches, Node, Operator, Plan, batch};

#[derive(Debug, Clone, Copy)]
pub struct RangeTable {
    start: i64,
    step: i64,
    rows: u64,
    partitions: Option<u64>,
}

impl RangeTable {
    pub fn new(start: i64, end: i64, step: i64, partitions: Option<i64>) -> crate::Result<Self> {
        if step == 0 || partitions.is_some_and(|count| !(1..=MAX_BUCKETS.into()).contains(&count)) {
            refuse!("range needs a step that is not 0, and from 1 to {MAX_BUCKETS} partitions");
        }
        let rows = if (end > start) == (step > 0) { end.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
        Ok(Self { start, step, rows, partitions: partitions.map(i64::unsigned_abs) })
    }
}

#[async_trait]
impl TableProvider for RangeTable {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new([types::field("id", DataType::Int64)]))
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        columns: Option<&[usize]>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Plan> {
        let schema =
            columns.map_or_else(|| Ok(self.schema()), |columns| self.schema().project(columns).map(Arc::new))?;
        let partitions =
            self.partitions.unwrap_or((self.rows >> 20).clamp(1, session.config().target_partitions() as u64));
        let (rows, bytes) =
            (Precision::Inexact(self.rows as usize), Precision::Inexact((self.rows as usize).saturating_mul(8)));
        let statistics = Statistics::new_unknown(&schema).with_num_rows(rows).with_total_byte_size(bytes);
        Ok(Node::new(*self, Vec::new(), schema, partitions as usize).with_statistics(statistics.into()).plan())
    }
}

impl Operator for RangeTable {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        vec![format!("Range: {} rows from {} by {}", self.rows, self.start, self.step)]
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (Self { start, step, .. }, schema, size) = (*self, node.schema(), context.session_config().batch_size());
        let [first, end] = [partition, partition + 1]
            .map(|part| (u128::from(self.rows) * part as u128 / node.partitions() as u128) as u64);
        let resources = crate::exec::resources(&context)?;
        Ok(node.stream(futures::stream::iter((first..end).step_by(size).map(move |from| {
            resources.check_cancelled().map_err(crate::error::engine)?;
            let rows = from..end.min(from.saturating_add(size as u64));
            let ids =
                Int64Array::from_iter_values(rows.map(|row| start.wrapping_add(step.wrapping_mul(row.cast_signed()))));
            batch(&schema, schema.fields().iter().map(|_| Arc::new(ids.clone()) as _).collect(), ids.len())
        }))))
    }
}
