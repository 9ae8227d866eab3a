//! Aggregates an input whose equal keys are neighbours. It needs no hash table, and holds one open group.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{FilterBuilder, concat};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use futures::{TryStreamExt, stream};

use super::{Batches, Expression, Node, Operator, batch, evaluate, listed};

/// The keys and aggregates of a GROUP BY. Every aggregate has a vectorised accumulator.
#[derive(Clone)]
pub struct Grouping {
    pub keys: Vec<Expression>,
    pub aggregates: Vec<(Arc<AggregateFunctionExpr>, Option<Expression>)>,
}

impl Grouping {
    /// `None` if some aggregate needs an order, or can only take one group at a time.
    pub fn of(aggregate: &datafusion::physical_plan::aggregates::AggregateExec) -> Option<Self> {
        let is_plain =
            |call: &Arc<AggregateFunctionExpr>| call.groups_accumulator_supported() && call.order_bys().is_empty();
        (aggregate.group_expr().is_single() && aggregate.aggr_expr().iter().all(is_plain)).then(|| Self {
            keys: aggregate.group_expr().input_exprs(),
            aggregates: aggregate.aggr_expr().iter().cloned().zip(aggregate.filter_expr().iter().cloned()).collect(),
        })
    }

    pub fn describe(&self, name: &str) -> Vec<String> {
        vec![format!(
            "{name}: gby=[{}], aggr=[{}]",
            listed(&self.keys),
            listed(self.aggregates.iter().map(|(call, _)| call.name()))
        )]
    }

    pub fn accumulators(&self) -> Result<Vec<Box<dyn GroupsAccumulator>>> {
        self.aggregates.iter().map(|(call, _)| call.create_groups_accumulator()).collect()
    }

    /// Adds each row to the group that `groups` gives it.
    pub fn update(
        &self,
        accumulators: &mut [Box<dyn GroupsAccumulator>],
        rows: &RecordBatch,
        groups: &[usize],
        total: usize,
    ) -> Result<()> {
        for (accumulator, (call, filter)) in accumulators.iter_mut().zip(&self.aggregates) {
            let values =
                call.expressions().iter().map(|argument| evaluate(argument, rows)).collect::<Result<Vec<_>>>()?;
            let filter = filter.as_ref().map(|filter| evaluate(filter, rows)).transpose()?;
            accumulator.update_batch(&values, groups, filter.as_ref().map(|filter| filter.as_boolean()), total)?;
        }
        Ok(())
    }
}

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
        let start = Some((node.inputs[0].execute(partition, context)?, groups));
        Ok(node.stream(stream::try_unfold(start, |state| async move {
            let Some((mut input, mut groups)) = state else { return Ok(None) };
            while let Some(rows) = input.try_next().await? {
                if let Some(closed) = groups.push(&rows)? {
                    return Ok(Some((closed, Some((input, groups)))));
                }
            }
            groups.open.take().map(|key| Ok((groups.emit(key)?, None))).transpose()
        })))
    }
}

impl Groups {
    /// Returns the groups that the batch closes.
    fn push(&mut self, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        let Some(last) = rows.num_rows().checked_sub(1) else { return Ok(None) };
        let keys = self.grouping.keys.iter().map(|key| evaluate(key, rows)).collect::<Result<Vec<_>>>()?;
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

    fn emit(&mut self, mut columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        let groups = columns[0].len();
        for accumulator in &mut self.accumulators {
            columns.push(accumulator.evaluate(EmitTo::First(groups))?);
        }
        batch(&self.schema, columns, groups)
    }
}
