//! Rebuilds the local parts of a plan with one partition for each unit, and seals them.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode, SortMergeJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::locality::{self, Local, Side, Step, column_at, picked_columns};
use super::{ASCENDING, Planner, ascending, reason};
use crate::exec::exchange::{Exchange, Routing};
use crate::exec::few_groups::FewGroups;
use crate::exec::grouping::Grouping;
use crate::exec::lanes::{Buckets, Coalesce, Union};
use crate::exec::merge_join::MergeJoin;
use crate::exec::sorted_aggregate::SortedAggregate;
use crate::exec::{self, Node, Plan};

/// Merging more files than this for each unit is slower than hashing, so it is done only to save memory.
const FAST_MERGE: usize = 8;
/// The most files that a lane keeps open.
const MAX_MERGE: usize = 256;

pub fn with_inputs(plan: &Plan, inputs: Vec<Plan>) -> Result<Plan> {
    plan.clone().replace_children(inputs, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute))
}

/// Sorts each partition of an input where the plan needs an order that the input lacks.
fn with_sorts(plan: Plan) -> Result<Plan> {
    let sorted = |(input, required): (&Plan, Option<datafusion::physical_expr::OrderingRequirements>)| -> Result<Plan> {
        Ok(match required.map(|required| required.into_single()) {
            Some(order) if !input.equivalence_properties().ordering_satisfy_requirement(order.clone())? => {
                Arc::new(SortExec::new(order.into(), input.clone()).with_preserve_partitioning(true))
            }
            _ => input.clone(),
        })
    };
    with_inputs(
        &plan,
        plan.children().into_iter().zip(plan.required_input_ordering()).map(sorted).collect::<Result<_>>()?,
    )
}

/// A join that sorts both sides, and can so spill.
fn spilling_join(join: &HashJoinExec, left: Plan, right: Plan) -> Result<Plan> {
    let options = vec![ASCENDING; join.on.len()];
    let plan: Plan = Arc::new(SortMergeJoinExec::try_new(
        left,
        right,
        join.on.clone(),
        join.filter.clone(),
        join.join_type,
        options,
        join.null_equality,
    )?);
    Ok(plan)
}

/// Picks the columns that the hash join was to put out.
fn like_join(join: &HashJoinExec, plan: Plan) -> Result<Plan> {
    let (Some(picks), schema) = (&join.projection, plan.schema()) else { return Ok(plan) };
    let columns: Vec<_> = picks.iter().map(|&at| (column_at(&plan, at), schema.field(at).name().clone())).collect();
    Ok(Arc::new(ProjectionExec::try_new(columns, plan)?))
}

impl Planner {
    pub(super) fn rewrite(&self, plan: &Plan) -> Result<Plan> {
        if let Some(arranged) = self.arranged(plan)? {
            return Ok(arranged);
        }
        if let Some(local) = locality::analyze(plan).filter(|local| local.saves) {
            let inner = self.build(&local, local.buckets, 0)?;
            let node = Node::new(Buckets, vec![inner], plan.schema(), local.buckets.min(self.resources.threads));
            return Ok(node.with_statistics(exec::statistics(plan)?).plan());
        }
        if let Some(first) =
            plan.downcast_ref::<AggregateExec>().filter(|first| *first.mode() == AggregateMode::Partial)
            && let Some(grouping) = Grouping::of(first).filter(|grouping| !grouping.keys.is_empty())
            && first.limit_options().is_none()
            && !reason::has_many_values(first.input(), &grouping.keys)
        {
            let input = self.finish(first.input())?;
            let node = Node::new(FewGroups(grouping), vec![input.clone()], plan.schema(), exec::partitions(&input));
            return Ok(node.with_statistics(exec::statistics(plan)?).plan());
        }
        let mut inputs = plan.children().into_iter().map(|input| self.rewrite(input)).collect::<Result<Vec<_>>>()?;
        let is_partitioned =
            plan.downcast_ref::<HashJoinExec>().is_some_and(|join| join.mode == PartitionMode::Partitioned);
        if is_partitioned || locality::window_keys(plan).is_some_and(|keys| !keys.is_empty()) {
            // DataFusion would run a lone partition on one thread, and a small table's plan would differ from a large one's.
            for input in inputs.iter_mut().filter(|input| exec::partitions(input) == 1) {
                let finished = self.late(input.clone())?;
                *input = Node::new(Coalesce, vec![finished], input.schema(), 2)
                    .with_statistics(exec::statistics(input)?)
                    .plan();
            }
        }
        match plan.downcast_ref::<HashJoinExec>() {
            Some(join) if !join.null_aware && self.outgrows_memory(&join.left, 1) => {
                like_join(join, spilling_join(join, inputs.remove(0), inputs.remove(0))?)
            }
            _ if inputs.is_empty() => Ok(plan.clone()),
            _ => with_inputs(plan, inputs),
        }
    }

    /// Whether hash tables of the plan's rows, one for each unit that runs at once, are likely not to fit.
    fn outgrows_memory(&self, plan: &Plan, units: usize) -> bool {
        let Some(&rows) = exec::statistics(plan).ok().as_ref().and_then(|known| known.num_rows.get_value()) else {
            return false;
        };
        let width = super::row_bytes(&plan.schema());
        (rows / units).saturating_mul((2 * width + 32) * units.min(self.resources.threads)) > self.resources.memory / 2
    }

    /// Whether to merge the files of each unit in order, rather than hash the rows of `held`.
    fn prefers_order(&self, local: &Local, held: &Plan, units: usize) -> bool {
        local.streams <= FAST_MERGE * units || (local.streams <= MAX_MERGE * units && self.outgrows_memory(held, units))
    }

    /// The plan of `local` with `units` partitions, each in the first `depth` columns of its order.
    fn build(&self, local: &Local, units: usize, depth: usize) -> Result<Plan> {
        let plan = &local.plan;
        let in_order = |node: Node| {
            let columns: Vec<_> = local.order.iter().take(depth).map(|columns| columns[0]).collect();
            let order = ascending(&node.schema(), &columns);
            node.ordered(order).plan()
        };
        match &local.step {
            Step::Scan(selection) => {
                let Ok(buckets) = &selection.source.trust.buckets else {
                    return internal_err!("a local scan has no buckets");
                };
                Ok(selection.by_bucket(buckets, units, &local.order[..depth].concat()))
            }
            Step::RowByRow(input) => {
                // A join gathers only the columns that are wanted above it.
                match (&input.step, picked_columns(plan)) {
                    (Step::Join(sides), Some(picks)) => {
                        self.join(input, sides, units, depth, Some((&picks, plan.schema())), in_order)
                    }
                    _ => with_inputs(plan, vec![self.build(input, units, depth)?]),
                }
            }
            Step::Window(input) => {
                let depth = if input.streams <= MAX_MERGE * units { input.order.len() } else { 0 };
                let is_useful = locality::window_keys(plan).iter().flatten().any(|key| input.ascends_in(key));
                with_sorts(with_inputs(plan, vec![self.build(input, units, if is_useful { depth } else { 0 })?])?)
            }
            Step::Aggregate(input, leading) => {
                let Some(first) = locality::first_aggregate(plan) else {
                    return internal_err!("a local aggregate has no input");
                };
                if let Some((leading, grouping)) = leading
                    .zip(Grouping::of(first))
                    .filter(|_| depth > 0 || self.prefers_order(input, &input.plan, units))
                {
                    return Ok(in_order(Node::new(
                        SortedAggregate(grouping),
                        vec![self.build(input, units, leading)?],
                        plan.schema(),
                        units,
                    )));
                }
                let (groups, calls, filters) =
                    (first.group_expr().clone(), first.aggr_expr().to_vec(), first.filter_expr().to_vec());
                let input = self.build(input, units, 0)?;
                with_sorts(Arc::new(AggregateExec::try_new(
                    AggregateMode::SinglePartitioned,
                    groups,
                    calls,
                    filters,
                    input,
                    first.input_schema(),
                )?))
            }
            Step::Union(branches) => {
                let branches = branches.iter().map(|branch| self.build(branch, units, 0)).collect::<Result<_>>()?;
                Ok(Node::new(Union, branches, plan.schema(), units).plan())
            }
            Step::Join(sides) => self.join(local, sides, units, depth, None, in_order),
        }
    }

    /// With `picks`, the join puts out only those of its columns, under that schema.
    fn join(
        &self,
        local: &Local,
        sides: &[Side; 2],
        units: usize,
        depth: usize,
        picks: Option<(&[usize], SchemaRef)>,
        in_order: impl Fn(Node) -> Plan,
    ) -> Result<Plan> {
        let Some(join) = local.plan.downcast_ref::<HashJoinExec>() else {
            return internal_err!("a local join is no join");
        };
        if let [Side::Local(left), Side::Local(right)] = sides
            && locality::can_merge(join, left, right)
            && (depth > 0 || self.prefers_order(local, &join.left, units))
        {
            let all = locality::join_columns(join);
            let (columns, schema) = picks.map_or_else(
                || (all.clone(), join.schema()),
                |(picks, schema)| (picks.iter().map(|&at| all[at].clone()).collect(), schema),
            );
            let merge =
                MergeJoin { on: join.on[0].clone(), join_type: join.join_type, filter: join.filter.clone(), columns };
            return Ok(in_order(Node::new(
                merge,
                vec![self.build(left, units, 1)?, self.build(right, units, 1)?],
                schema,
                units,
            )));
        }
        let is_broadcast = matches!(sides[0], Side::Broadcast);
        let input = |at: usize| -> Result<Plan> {
            let stock = local.plan.children()[at];
            Ok(match &sides[at] {
                Side::Local(side) => self.build(side, units, if is_broadcast { depth } else { 0 })?,
                Side::Broadcast => Arc::new(CoalescePartitionsExec::new(self.finish(stock)?)),
                Side::Shuffled(keys) => {
                    let reason = reason::for_join(&join.on, [&join.left, &join.right], at, self.bucketing);
                    Exchange::plan(self.finish(stock)?, Routing::Hash(keys.clone()), units, reason)
                }
            })
        };
        let plan = if !is_broadcast && self.outgrows_memory(&join.left, units) {
            like_join(join, with_sorts(spilling_join(join, input(0)?, input(1)?)?)?)?
        } else {
            let mode = if is_broadcast { PartitionMode::CollectLeft } else { PartitionMode::Partitioned };
            join.builder()
                .with_new_children(vec![input(0)?, input(1)?])?
                .with_partition_mode(mode)
                .reset_state()
                .recompute_properties()
                .build_exec()?
        };
        let Some((picks, schema)) = picks else { return Ok(plan) };
        let column = |(&at, field): (&usize, &arrow::datatypes::FieldRef)| (column_at(&plan, at), field.name().clone());
        let projection =
            ProjectionExec::try_new(picks.iter().zip(schema.fields()).map(column).collect::<Vec<_>>(), plan.clone())?;
        let embedded = plan
            .downcast_ref::<HashJoinExec>()
            .map(|join| datafusion::physical_plan::projection::try_embed_projection(&projection, join))
            .transpose()?;
        Ok(embedded.flatten().unwrap_or_else(|| Arc::new(projection)))
    }
}
