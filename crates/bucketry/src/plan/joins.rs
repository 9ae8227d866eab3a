//! Chooses the order and the sides of a query's joins, where it has several.
//!
//! DataFusion joins tables in the order that they are named. This runs before its rules, from estimates of its own.
//! A poor estimate makes a query slow, and never wrong.

mod estimate;
mod order;
mod reduce;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use estimate::Estimator;

use super::with_inputs;
use crate::exec::Plan;

pub struct Joins {
    estimator: Estimator,
    /// In bytes.
    broadcast_threshold: f64,
}

/// `None` if the plan has fewer than two hash joins, and so is best left to DataFusion.
pub fn optimize(plan: &Plan, broadcast_threshold: usize) -> Result<Option<Plan>> {
    let mut count = 0;
    let has_several = plan.exists(|node| {
        count += usize::from(node.is::<HashJoinExec>());
        Ok(count > 1)
    })?;
    let joins = Joins { estimator: Estimator::default(), broadcast_threshold: broadcast_threshold as f64 };
    has_several.then(|| joins.choose_sides(&joins.reduce(&joins.reorder(plan)?)?)).transpose()
}

fn map_children(plan: &Plan, change: impl Fn(&Plan) -> Result<Plan>) -> Result<Plan> {
    let children = plan.children().into_iter().map(change).collect::<Result<Vec<_>>>()?;
    if children.is_empty() { Ok(plan.clone()) } else { with_inputs(plan, children) }
}

impl Joins {
    fn is_small(&self, plan: &Plan) -> bool {
        self.estimator.of(plan).bytes(&plan.schema()) < self.broadcast_threshold
    }

    /// Puts the smaller input on the left, which a join holds in memory.
    fn choose_sides(&self, plan: &Plan) -> Result<Plan> {
        let bytes = |side: &Plan| self.estimator.of(side).bytes(&side.schema());
        let (swaps, is_small) = match plan.children()[..] {
            [left, right] => (bytes(right) < bytes(left), self.is_small(left) || self.is_small(right)),
            _ => (false, false),
        };
        let plan = map_children(plan, |child| self.choose_sides(child))?;
        if let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) {
            let mode = if is_small { PartitionMode::CollectLeft } else { PartitionMode::Partitioned };
            return match swaps && join.join_type.supports_swap() {
                true => join.swap_inputs(mode),
                false => join.builder().with_partition_mode(mode).recompute_properties().build_exec(),
            };
        }
        match (plan.downcast_ref::<CrossJoinExec>(), plan.downcast_ref::<NestedLoopJoinExec>()) {
            (Some(join), _) if swaps => join.swap_inputs(),
            (_, Some(join)) if swaps && join.join_type().supports_swap() => join.swap_inputs(),
            _ => Ok(plan),
        }
    }
}
