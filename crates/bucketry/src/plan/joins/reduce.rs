//! Drops rows that a join would drop anyway, before they are aggregated or shuffled for it.
//!
//! A correlated subquery becomes such an aggregation: it groups a whole table, and few of the groups are looked at.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;

use super::{Joins, map_children};
use crate::exec::scan::Scan;
use crate::exec::{Expression, Plan, as_operator};
use crate::plan::locality::{analyze, column_at, first_aggregate, join_columns, passed_columns};
use crate::plan::with_inputs;

/// The keys are worth computing twice if that reads at most this share of the rows that they sift, and they are at
/// most this share of those rows' keys.
const WORTHWHILE: f64 = 0.25;

fn index(expression: &Expression) -> Option<usize> {
    Some(expression.downcast_ref::<Column>()?.index())
}

/// Whether a second run gives the same rows.
fn is_repeatable(plan: &Plan) -> bool {
    let differs = |node: &Plan| {
        let filter = node.downcast_ref::<FilterExec>().map(|filter| is_volatile(filter.predicate()));
        let projection =
            node.downcast_ref::<ProjectionExec>().map(|all| all.expr().iter().any(|column| is_volatile(&column.expr)));
        let join = node.downcast_ref::<HashJoinExec>().map(|join| {
            join.filter
                .iter()
                .map(|filter| filter.expression())
                .chain(join.on.iter().flat_map(|pair| [&pair.0, &pair.1]))
                .any(is_volatile)
        });
        Ok(node.fetch().is_some() || filter.or(projection).or(join).unwrap_or(as_operator::<Scan>(node).is_none()))
    };
    plan.exists(differs).is_ok_and(|differs| !differs)
}

/// Adds the plans, each with a column, that hold every value of a column of `plan` which is not null.
fn supersets<'a>(plan: &'a Plan, at: usize, found: &mut Vec<(&'a Plan, usize)>) {
    found.push((plan, at));
    if let Some(below) = passed_columns(plan).and_then(|passed| passed[at]) {
        return supersets(plan.children()[0], below, found);
    }
    let Some(join) = plan.downcast_ref::<HashJoinExec>() else { return };
    let (origin, sides) = (join_columns(join).swap_remove(at), [&join.left, &join.right]);
    let Some(side) = [JoinSide::Left, JoinSide::Right].iter().position(|side| *side == origin.side) else { return };
    supersets(sides[side], origin.index, found);
    if matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi) {
        let pairs = join.on.iter().filter_map(|pair| Some([index(&pair.0)?, index(&pair.1)?]));
        pairs
            .filter(|pair| pair[side] == origin.index)
            .for_each(|pair| supersets(sides[1 - side], pair[1 - side], found));
    }
}

/// Whether an input of a join is bucketed on its keys.
fn is_in_place(input: &Plan, join: &HashJoinExec, side: usize) -> bool {
    let keys: Vec<_> = join.on.iter().map(|pair| [&pair.0, &pair.1][side].clone()).collect();
    analyze(input).is_some_and(|local| local.find_keys(&keys).is_some())
}

impl Joins {
    pub(super) fn reduce(&self, plan: &Plan) -> Result<Plan> {
        let plan = map_children(plan, |child| self.reduce(child))?;
        let Some(join) = plan.downcast_ref::<HashJoinExec>() else { return Ok(plan) };
        let sides = match join.join_type {
            _ if join.null_aware || join.null_equality != NullEquality::NullEqualsNothing => return Ok(plan),
            JoinType::Inner | JoinType::LeftSemi => [1, 0].as_slice(),
            JoinType::Left | JoinType::LeftAnti => &[1],
            _ => &[],
        };
        let mut inputs = vec![join.left.clone(), join.right.clone()];
        for pair in join.on.iter().filter_map(|pair| Some([index(&pair.0)?, index(&pair.1)?])) {
            for &side in sides {
                let mut keys = Vec::new();
                supersets(&inputs[1 - side], pair[1 - side], &mut keys);
                let mut reduced = self.reduced(&inputs[side], pair[side], &keys)?;
                if reduced.is_none()
                    && !inputs.iter().any(|input| self.is_small(input))
                    && !is_in_place(&inputs[side], join, side)
                {
                    reduced = self.sifted(&inputs[side], pair[side], &keys)?;
                }
                if let Some(reduced) = reduced {
                    inputs[side] = reduced;
                    return with_inputs(&plan, inputs);
                }
            }
        }
        Ok(plan)
    }

    /// `plan` without the groups whose column `at` is in none of `keys`, if it is an aggregation that gains from that.
    fn reduced(&self, plan: &Plan, at: usize, keys: &[(&Plan, usize)]) -> Result<Option<Plan>> {
        if let Some(below) = passed_columns(plan).and_then(|passed| passed[at]) {
            return self
                .reduced(plan.children()[0], below, keys)?
                .map(|input| with_inputs(plan, vec![input]))
                .transpose();
        }
        let Some(first) =
            first_aggregate(plan).filter(|first| first.group_expr().is_single() && first.limit_options().is_none())
        else {
            return Ok(None);
        };
        let Some(key) = first.group_expr().input_exprs().get(at).and_then(index) else { return Ok(None) };
        let (Some(sieve), below) = (self.sifted(first.input(), key, keys)?, plan.children()[0]) else {
            return Ok(None);
        };
        with_inputs(
            plan,
            vec![if Arc::ptr_eq(below, first.input()) { sieve } else { with_inputs(below, vec![sieve])? }],
        )
        .map(Some)
    }

    /// The rows of `input` whose column `key` is in the best of `keys`, if any is good enough.
    fn sifted(&self, input: &Plan, key: usize, keys: &[(&Plan, usize)]) -> Result<Option<Plan>> {
        let rows = self.estimator.of(input);
        let is_worthwhile = |(source, at): &&(&Plan, usize)| {
            let own = self.estimator.of(source);
            let is_alike = source.schema().field(*at).data_type() == input.schema().field(key).data_type();
            let is_cheap = own.scanned <= WORTHWHILE * rows.rows && own.rows <= WORTHWHILE * rows.columns[key].distinct;
            is_alike && is_cheap && self.is_small(source) && is_repeatable(source)
        };
        let cost = |(source, _): &&(&Plan, usize)| {
            (self.estimator.of(source).rows as u64, self.estimator.of(source).scanned as u64)
        };
        let Some(&(source, at)) = keys.iter().filter(is_worthwhile).min_by_key(cost) else { return Ok(None) };
        let (on, nulls) = (vec![(column_at(input, key), column_at(source, at))], NullEquality::NullEqualsNothing);
        let source = reset_plan_states(source.clone())?;
        let sieve = HashJoinExec::try_new(
            input.clone(),
            source,
            on,
            None,
            &JoinType::LeftSemi,
            None,
            PartitionMode::Auto,
            nulls,
            false,
        )?;
        Ok(Some(Arc::new(sieve)))
    }
}
