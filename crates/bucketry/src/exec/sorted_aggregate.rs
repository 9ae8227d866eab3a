//! Aggregates an input whose equal keys are neighbours. It needs no hash table, and holds one open group.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{FilterBuilder, concat};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_plan::ExecutionPlan;

use super::grouping::{Aggregator, Grouping};
use super::{Batches, Node, Operator, batch, evaluate_all};

pub struct SortedAggregate(pub Grouping);

struct Groups {
    grouping: Grouping,
    schema: SchemaRef,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// The key of the open group, which is group 0 of the accumulators.
    open: Option<Vec<ArrayRef>>,
    ids: Vec<usize>,
}

impl Operator for SortedAggregate {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        self.0.describe("OrderedAggregate")
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let groups = Groups {
            grouping: self.0.clone(),
            schema: node.schema(),
            accumulators: self.0.accumulators()?,
            open: None,
            ids: Vec::new(),
        };
        Ok(groups.over(node, node.inputs[0].execute(partition, context)?))
    }
}

impl Aggregator for Groups {
    fn push(&mut self, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        let last = rows.num_rows() - 1;
        let keys = evaluate_all(&self.grouping.keys, rows)?;
        let open = self.open.take().unwrap_or_else(|| keys.iter().map(|key| key.slice(0, 1)).collect());
        let mut starts = arrow::buffer::BooleanBuffer::new_unset(last + 1);
        for (key, open) in keys.iter().zip(&open) {
            let mut changes = BooleanBufferBuilder::new(last + 1);
            changes.append_buffer(distinct(open, &key.slice(0, 1))?.values());
            changes.append_buffer(distinct(&key.slice(0, last), &key.slice(1, last))?.values());
            starts = &starts | &changes.finish();
        }
        let mut group = 0;
        self.ids.clear();
        for word in starts.bit_chunks().iter_padded() {
            self.ids.extend((0..64).map(|bit| {
                group += (word >> bit) as usize & 1;
                group
            }));
        }
        self.grouping.update(&mut self.accumulators, rows, &self.ids[..=last], group + 1)?;
        let firsts = FilterBuilder::new(&BooleanArray::new(starts, None)).build();
        let all = keys
            .iter()
            .zip(&open)
            .map(|(key, open)| Ok(concat(&[open, &firsts.filter(key)?])?))
            .collect::<Result<Vec<_>>>()?;
        self.open = Some(keys.iter().map(|key| key.slice(last, 1)).collect());
        (group > 0).then(|| self.emit(all.iter().map(|key| key.slice(0, group)).collect())).transpose()
    }

    fn finish(&mut self) -> Result<Option<RecordBatch>> {
        self.open.take().map(|key| self.emit(key)).transpose()
    }
}

impl Groups {
    fn emit(&mut self, mut columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        let groups = columns[0].len();
        for accumulator in &mut self.accumulators {
            columns.push(accumulator.evaluate(EmitTo::First(groups))?);
        }
        batch(&self.schema, columns, groups)
    }
}
