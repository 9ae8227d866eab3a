//! What our aggregation operators share: the keys and aggregates, and the loop over an input.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::Result;
use datafusion::logical_expr::GroupsAccumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::AggregateExec;
use futures::{TryStreamExt, stream};

use super::extremes::Extremes;
use super::{Batches, Expression, Node, evaluate, evaluate_all, listed};

/// The keys and aggregates of a GROUP BY. Every aggregate has a vectorised accumulator.
#[derive(Clone)]
pub struct Grouping {
    pub keys: Vec<Expression>,
    pub aggregates: Vec<(Arc<AggregateFunctionExpr>, Option<Expression>)>,
}

impl Grouping {
    /// `None` if some aggregate needs an order, or can only take one group at a time.
    pub fn of(aggregate: &AggregateExec) -> Option<Self> {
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
        let accumulator = |(call, _): &(Arc<AggregateFunctionExpr>, _)| match Extremes::of(call) {
            Some(own) => Ok(Box::new(own) as _),
            None => call.create_groups_accumulator(),
        };
        self.aggregates.iter().map(accumulator).collect()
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
            let values = evaluate_all(&call.expressions(), rows)?;
            let filter = filter.as_ref().map(|filter| evaluate(filter, rows)).transpose()?;
            accumulator.update_batch(&values, groups, filter.as_ref().map(|filter| filter.as_boolean()), total)?;
        }
        Ok(())
    }
}

pub trait Aggregator: Sized + Send + 'static {
    /// Takes a batch that has rows, and returns any groups that it is done with.
    fn push(&mut self, rows: &RecordBatch) -> Result<Option<RecordBatch>>;

    /// Returns the groups that are left.
    fn finish(&mut self) -> Result<Option<RecordBatch>>;

    fn over(self, node: &Node, input: Batches) -> Batches {
        node.stream(stream::try_unfold(Some((input, self)), |state| async move {
            let Some((mut input, mut groups)) = state else { return Ok(None) };
            while let Some(rows) = input.try_next().await? {
                if rows.num_rows() > 0
                    && let Some(done) = groups.push(&rows)?
                {
                    return Ok(Some((done, Some((input, groups)))));
                }
            }
            Ok(groups.finish()?.map(|rest| (rest, None)))
        }))
    }
}
