//! What a plan must be like for its tasks to run in processes of their own, each of which plans it again.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};

use super::can_broadcast;
use crate::exec::Plan;

/// Whether the plan has a scalar subquery that no join can stand for. A join would not refuse a second row, and
/// DataFusion makes one only for a filter or a projection.
pub fn needs_one_process(plan: &LogicalPlan) -> Result<bool> {
    let mut found = false;
    plan.apply_with_subqueries(|node| {
        let takes_a_join = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Projection(_));
        for expression in node.expressions() {
            found |= expression.exists(|part| {
                let Expr::ScalarSubquery(inner) = part else { return Ok(false) };
                let is_one_row = inner.subquery.max_rows().is_some_and(|rows| rows <= 1);
                Ok(inner.outer_ref_columns.is_empty() && !(takes_a_join && is_one_row))
            })?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// Computes a join's keys below it. DataFusion would do so too, but in another order each time.
pub fn with_plain_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_plain = |key: &Expr| matches!(key, Expr::Column(_));
    let join = match plan {
        LogicalPlan::Join(join) if !join.on.iter().all(|(left, right)| is_plain(left) && is_plain(right)) => join,
        other => return Ok(Transformed::no(other)),
    };
    let columns = |schema: &datafusion::common::DFSchema| schema.columns().into_iter().map(Expr::Column).collect();
    let projected = |input: Arc<LogicalPlan>, keys: &mut [Expr], side: &str| -> Result<_> {
        let mut all: Vec<_> = columns(input.schema());
        for (at, key) in keys.iter_mut().enumerate().filter(|(_, key)| !is_plain(key)) {
            let name = format!("__{side}_key_{at}");
            all.push(std::mem::replace(key, Expr::Column(Column::new_unqualified(&name))).alias(name));
        }
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(all, input)?)))
    };
    let Join {
        left,
        right,
        on,
        filter,
        join_type,
        join_constraint,
        schema,
        null_equality,
        null_aware,
        null_aware_value_keys,
    } = join;
    let (mut left_keys, mut right_keys): (Vec<_>, Vec<_>) = on.into_iter().unzip();
    let (left, right) = (projected(left, &mut left_keys, "left")?, projected(right, &mut right_keys, "right")?);
    let on = left_keys.into_iter().zip(right_keys).collect();
    let join = Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, null_aware)?
        .with_null_aware_value_keys(null_aware_value_keys);
    let kept = Projection::try_new_with_schema(columns(&schema), Arc::new(LogicalPlan::Join(join)), schema)?;
    Ok(Transformed::yes(LogicalPlan::Projection(kept)))
}

/// A broadcast side whose own rows are put out must see every partition of the other, so a cluster shuffles instead.
pub fn without_shared_state(plan: Plan) -> Result<Transformed<Plan>> {
    match plan.downcast_ref::<HashJoinExec>() {
        Some(join) if join.mode == PartitionMode::CollectLeft && !join.null_aware && !can_broadcast(join.join_type) => {
            let builder = join.builder().with_partition_mode(PartitionMode::Partitioned);
            Ok(Transformed::yes(builder.reset_state().recompute_properties().build_exec()?))
        }
        _ => Ok(Transformed::no(plan)),
    }
}
