//! Finds which parts of a plan can run one bucket at a time, and how.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use bucketry_layout::hash::{self, HashKind};
use bucketry_layout::types;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column};
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use crate::exec::grouping::Grouping;
use crate::exec::keys::is_mergeable;
use crate::exec::scan::{Scan, Selection};
use crate::exec::{self, Expression, Plan, as_operator};

/// A subtree that can run with one partition for each unit of whole buckets.
pub struct Local {
    pub plan: Plan,
    pub step: Step,
    /// Any divisor of this is a possible number of units.
    pub buckets: usize,
    /// For each key column, how it is hashed and the output columns that hold it. There may be none left.
    pub keys: Vec<(HashKind, Vec<usize>)>,
    /// The order that a unit can be given without a sort: for each sort column, the output columns that hold it.
    pub order: Vec<Vec<usize>>,
    /// The files that the order is merged from, were all buckets one unit.
    pub streams: usize,
    /// Whether running it so avoids a shuffle.
    pub saves: bool,
}

pub enum Step {
    Scan(Arc<Selection>),
    /// A filter or a projection.
    RowByRow(Box<Local>),
    Window(Box<Local>),
    /// With the length of the input's order that brings equal keys together, if any does.
    Aggregate(Box<Local>, Option<usize>),
    Union(Vec<Local>),
    Join(Box<[Side; 2]>),
}

/// How one input of a join reaches the units.
pub enum Side {
    Local(Local),
    /// By Spark's hash of these keys.
    Shuffled(Vec<Expression>),
    Broadcast,
}

/// The units that two bucket counts meet in. One unit is only worth having where it is all there is.
pub fn common_units(left: usize, right: usize) -> Option<usize> {
    Some(num_integer::gcd(left, right)).filter(|&units| units > 1 || left == right)
}

/// The column that an expression is, perhaps under a cast that changes neither its hash nor its order.
pub fn column_of(expression: &Expression, schema: &Schema) -> Option<usize> {
    let Some(cast) = expression.downcast_ref::<CastExpr>() else {
        return Some(expression.downcast_ref::<Column>()?.index());
    };
    let (from, to) =
        (types::to_spark(&cast.expr().data_type(schema).ok()?).ok()?, types::to_spark(cast.cast_type()).ok()?);
    (types::widens(&from, &to) && HashKind::of(&from) == HashKind::of(&to)).then(|| column_of(cast.expr(), schema))?
}

/// The aggregate that reads the rows, if the plan is the one that finishes the groups.
pub fn first_aggregate(plan: &Plan) -> Option<&AggregateExec> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    match last.mode() {
        AggregateMode::Single | AggregateMode::SinglePartitioned => Some(last),
        AggregateMode::Final | AggregateMode::FinalPartitioned => {
            last.input().downcast_ref::<AggregateExec>().filter(|first| *first.mode() == AggregateMode::Partial)
        }
        _ => None,
    }
}

pub fn window_keys(plan: &Plan) -> Option<Vec<Expression>> {
    let bounded = plan.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::partition_keys);
    bounded.or_else(|| plan.downcast_ref::<WindowAggExec>().map(WindowAggExec::partition_keys))
}

/// Where each output column of a join comes from.
pub fn join_columns(join: &HashJoinExec) -> Vec<ColumnIndex> {
    let all = build_join_schema(&join.left.schema(), &join.right.schema(), &join.join_type).1;
    join.projection.as_ref().map_or_else(|| all.clone(), |picks| picks.iter().map(|&at| all[at].clone()).collect())
}

/// One of a plan's columns, as an expression over it.
pub fn column_at(plan: &Plan, at: usize) -> Expression {
    Arc::new(Column::new(plan.schema().field(at).name(), at))
}

/// The input column that each column of a projection is, if it does nothing but pick them.
pub fn picked_columns(plan: &Plan) -> Option<Vec<usize>> {
    plan.downcast_ref::<ProjectionExec>()?
        .expr()
        .iter()
        .map(|column| Some(column.expr.downcast_ref::<Column>()?.index()))
        .collect()
}

/// For a filter or a projection, the input column that each output column is.
pub fn passed_columns(plan: &Plan) -> Option<Vec<Option<usize>>> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        return Some(
            projection.expr().iter().map(|column| column_of(&column.expr, &projection.input().schema())).collect(),
        );
    }
    let filter = plan.downcast_ref::<FilterExec>().filter(|_| plan.fetch().is_none())?;
    Some(filter.projection().as_ref().map_or_else(
        || (0..plan.schema().fields().len()).map(Some).collect(),
        |picks| picks.iter().copied().map(Some).collect(),
    ))
}

/// The outputs that are one of `columns`.
fn follow(columns: &[usize], outputs: &[Option<usize>]) -> Vec<usize> {
    (0..outputs.len()).filter(|&at| outputs[at].is_some_and(|input| columns.contains(&input))).collect()
}

impl Local {
    /// Carries the keys and order to a plan above, whose columns are `outputs`.
    fn up(self, plan: &Plan, outputs: &[Option<usize>], step: impl FnOnce(Box<Self>) -> Step) -> Self {
        let keys = self.keys.iter().map(|(kind, columns)| (kind.clone(), follow(columns, outputs))).collect();
        let order = self
            .order
            .iter()
            .map(|columns| follow(columns, outputs))
            .take_while(|columns| !columns.is_empty())
            .collect();
        Self {
            plan: plan.clone(),
            buckets: self.buckets,
            keys,
            order,
            streams: self.streams,
            saves: self.saves,
            step: step(Box::new(self)),
        }
    }

    fn columns(&self, expressions: &[Expression]) -> Vec<Option<usize>> {
        expressions.iter().map(|expression| column_of(expression, &self.plan.schema())).collect()
    }

    /// For each key column, the positions in `expressions` that are it. `None` if some key is missing.
    pub fn find_keys(&self, expressions: &[Expression]) -> Option<Vec<Vec<usize>>> {
        let columns = self.columns(expressions);
        self.keys.iter().map(|(_, key)| Some(follow(key, &columns)).filter(|found| !found.is_empty())).collect()
    }

    /// Whether a unit can be put in order of an expression.
    pub fn ascends_in(&self, expression: &Expression) -> bool {
        self.order
            .first()
            .zip(column_of(expression, &self.plan.schema()))
            .is_some_and(|(first, column)| first.contains(&column))
    }
}

pub fn analyze(plan: &Plan) -> Option<Local> {
    if let Some((_, scan)) = as_operator::<Scan>(plan) {
        return scanned(plan, &scan.selection);
    }
    if let Some(outputs) = passed_columns(plan) {
        return Some(analyze(plan.children()[0])?.up(plan, &outputs, Step::RowByRow));
    }
    if let Some(keys) = window_keys(plan) {
        let input = analyze(plan.children()[0]).filter(|input| input.find_keys(&keys).is_some())?;
        let outputs: Vec<_> = (0..input.plan.schema().fields().len()).map(Some).collect();
        return Some(Local { order: Vec::new(), saves: true, ..input.up(plan, &outputs, Step::Window) });
    }
    if let Some(aggregate) = first_aggregate(plan).filter(|aggregate| aggregate.group_expr().is_single()) {
        let groups = aggregate.group_expr().input_exprs();
        let input = analyze(aggregate.input()).filter(|input| input.find_keys(&groups).is_some())?;
        let outputs = input.columns(&groups);
        let leading = input.order.iter().take_while(|columns| !follow(columns, &outputs).is_empty()).count();
        let is_ordered = outputs.iter().all(|group| {
            group.is_some_and(|group| input.order[..leading].iter().any(|columns| columns.contains(&group)))
        });
        let depth = (is_ordered && Grouping::of(aggregate).is_some()).then_some(leading);
        let mut local = input.up(plan, &outputs, |input| Step::Aggregate(input, depth));
        local.order.truncate(depth.unwrap_or(0));
        return Some(Local { saves: true, ..local });
    }
    if plan.is::<UnionExec>() {
        return united(plan);
    }
    joined(plan, plan.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware && plan.fetch().is_none())?)
}

fn scanned(plan: &Plan, selection: &Arc<Selection>) -> Option<Local> {
    let (definition, trust) = (&selection.source.table.definition, &selection.source.trust);
    let (spec, of_members) = (definition.layout.buckets.as_ref()?, trust.buckets.as_ref().ok()?);
    let key = |name: &String| {
        let kind = HashKind::of(definition.fields[types::position(&definition.fields, name)?].data_type());
        Some((kind, types::position(&selection.fields, name).into_iter().collect()))
    };
    // Arrow orders floats, and values that hold them, unlike Spark.
    let is_orderable = |data_type: &DataType| trust.sorted && !data_type.is_floating() && !data_type.is_nested();
    let order = definition.layout.sort_by.iter().map_while(|name| {
        types::position(&selection.fields, name).filter(|&at| is_orderable(selection.fields[at].data_type()))
    });
    let mut files = vec![0; spec.count() as usize];
    selection.members.iter().for_each(|&member| files[of_members[member] as usize] += 1);
    Some(Local {
        plan: plan.clone(),
        step: Step::Scan(selection.clone()),
        buckets: files.len(),
        keys: spec.columns().iter().map(key).collect::<Option<_>>()?,
        order: order.map(|at| vec![at]).collect(),
        streams: files.iter().max()? * files.len(),
        saves: false,
    })
}

fn united(plan: &Plan) -> Option<Local> {
    let branches = plan.children().into_iter().map(analyze).collect::<Option<Vec<_>>>()?;
    let (mut buckets, mut keys) = (branches[0].buckets, branches[0].keys.clone());
    for branch in &branches[1..] {
        buckets = common_units(buckets, branch.buckets)?;
        keys.iter().map(|key| &key.0).eq(branch.keys.iter().map(|key| &key.0)).then_some(())?;
        keys.iter_mut().zip(&branch.keys).for_each(|(key, other)| key.1.retain(|column| other.1.contains(column)));
    }
    let saves = branches.iter().any(|branch| branch.saves);
    Some(Local { plan: plan.clone(), step: Step::Union(branches), buckets, keys, order: Vec::new(), streams: 0, saves })
}

/// Whether a join of two ordered inputs can be a merge.
pub fn can_merge(join: &HashJoinExec, left: &Local, right: &Local) -> bool {
    let [(left_key, right_key)] = &join.on[..] else { return false };
    let is_plain = join.null_equality == NullEquality::NullEqualsNothing
        && !matches!(join.join_type, JoinType::LeftMark | JoinType::RightMark);
    is_plain
        && left_key.data_type(&join.left.schema()).is_ok_and(|kind| is_mergeable(&kind))
        && left.ascends_in(left_key)
        && right.ascends_in(right_key)
}

/// The columns that a join's filter equates with `<=>`. Beside an `=`, DataFusion does not take those for keys.
fn null_safe_pairs(join: &HashJoinExec) -> Vec<(Expression, Expression)> {
    let Some(filter) = &join.filter else { return Vec::new() };
    let column = |operands: [&Expression; 2], side: JoinSide, input: &Plan| {
        let mut columns = operands
            .into_iter()
            .filter_map(|operand| filter.column_indices().get(operand.downcast_ref::<Column>()?.index()));
        Some(column_at(input, columns.find(|column| column.side == side)?.index))
    };
    let pair = |condition: &Expression| {
        let equality =
            condition.downcast_ref::<BinaryExpr>().filter(|binary| *binary.op() == Operator::IsNotDistinctFrom)?;
        let operands = [equality.left(), equality.right()];
        column(operands, JoinSide::Left, &join.left).zip(column(operands, JoinSide::Right, &join.right))
    };
    split_conjunction(filter.expression()).into_iter().filter_map(pair).collect()
}

/// A broadcast left side cannot put out rows of its own, since they belong to no one partition.
pub fn can_broadcast(join_type: JoinType) -> bool {
    use JoinType::*;
    matches!(join_type, Inner | Right | RightSemi | RightAnti | RightMark)
}

fn joined(plan: &Plan, join: &HashJoinExec) -> Option<Local> {
    use JoinType::*;
    let on: [Vec<Expression>; 2] = join.on.iter().cloned().chain(null_safe_pairs(join)).unzip().into();
    let [left, right] = [&join.left, &join.right].map(analyze);
    let found =
        [left.as_ref().and_then(|side| side.find_keys(&on[0])), right.as_ref().and_then(|side| side.find_keys(&on[1]))];
    let is_small = join.mode == PartitionMode::CollectLeft;
    // The keys of the other side that pair with a side's bucket keys. Both sides of a pair have one type.
    let counterparts = |positions: &[Vec<usize>], other: usize| {
        let keys: Vec<_> = positions.iter().map(|found| on[other][found[0]].clone()).collect();
        keys.iter()
            .all(|key| key.data_type(&plan.children()[other].schema()).is_ok_and(|kind| hash::is_hashable(&kind)))
            .then_some(Side::Shuffled(keys))
    };
    let rows = |side: &Plan| {
        exec::statistics(side).ok().and_then(|known| known.num_rows.get_value().copied()).unwrap_or(usize::MAX)
    };
    let (buckets, sides) = match (left, right, &found) {
        (Some(left), Some(right), [Some(ours), Some(theirs)])
            if ours.len() == theirs.len()
                && ours.iter().zip(theirs).all(|(ours, theirs)| ours.iter().any(|pair| theirs.contains(pair)))
                && common_units(left.buckets, right.buckets).is_some() =>
        {
            (common_units(left.buckets, right.buckets)?, [Side::Local(left), Side::Local(right)])
        }
        (_, Some(right), _) if is_small && can_broadcast(join.join_type) => {
            (right.buckets, [Side::Broadcast, Side::Local(right)])
        }
        (left, Some(right), [ours, Some(theirs)])
            if ours.is_none() || rows(&join.left) <= rows(&join.right) || left.is_none() =>
        {
            (right.buckets, [counterparts(theirs, 0)?, Side::Local(right)])
        }
        (Some(left), _, [Some(ours), _]) if !is_small => (left.buckets, [Side::Local(left), counterparts(ours, 1)?]),
        _ => return None,
    };

    // Where a side's rows can be missing, its key columns are null in whatever unit the other side's row is in.
    let is_kept = [!matches!(join.join_type, Right | Full), !matches!(join.join_type, Left | Full)];
    let columns = join_columns(join);
    let outputs = [JoinSide::Left, JoinSide::Right]
        .map(|side| columns.iter().map(|column| (column.side == side).then_some(column.index)).collect::<Vec<_>>());
    let locals: Vec<&Local> =
        sides.iter().filter_map(|side| if let Side::Local(local) = side { Some(local) } else { None }).collect();
    let mut keys: Vec<_> = locals[0].keys.iter().map(|(kind, _)| (kind.clone(), Vec::new())).collect();
    for (at, side) in sides.iter().enumerate().filter(|(at, _)| is_kept[*at]) {
        for (position, (_, key)) in keys.iter_mut().enumerate() {
            let own = match side {
                Side::Local(local) => local.keys[position].1.clone(),
                Side::Shuffled(by) => column_of(&by[position], &plan.children()[at].schema()).into_iter().collect(),
                Side::Broadcast => Vec::new(),
            };
            key.extend(follow(&own, &outputs[at]));
        }
    }
    let mut order = Vec::new();
    if let [left, right] = locals[..]
        && can_merge(join, left, right)
        && !matches!(join.join_type, Left | Right | Full)
    {
        order.extend(
            Some([follow(&left.order[0], &outputs[0]), follow(&right.order[0], &outputs[1])].concat())
                .filter(|columns| !columns.is_empty()),
        );
    }
    // A hash join keeps the order of the side that streams past it.
    if let ([Side::Broadcast, Side::Local(right)], Inner | RightSemi | RightAnti) = (&sides, join.join_type) {
        order.extend(
            right.order.iter().map(|columns| follow(columns, &outputs[1])).take_while(|columns| !columns.is_empty()),
        );
    }
    let saves = !matches!(sides[0], Side::Broadcast) || locals[0].saves;
    let streams = locals.iter().map(|local| local.streams).max()?;
    Some(Local { plan: plan.clone(), buckets, keys, order, streams, saves, step: Step::Join(Box::new(sides)) })
}
