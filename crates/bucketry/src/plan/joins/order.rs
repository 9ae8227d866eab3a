//! Reorders a tree of inner, semi and anti joins, always making next the join with the fewest rows.
//!
//! The columns of all the tree's inputs get one numbering, in which its conditions are kept.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;

use super::estimate::{UNKNOWN, joined_rows, key_values};
use super::{Joins, map_children};
use crate::exec::{Expression, Plan};
use crate::plan::locality::{join_columns, picked_columns};

/// Each input is one bit of a set.
type Inputs = u64;

/// A join's filter, and the number of each column that it reads.
#[derive(Clone)]
struct Filter(JoinFilter, Vec<usize>);

/// A semi or anti join, which only filters the rows of the other inputs.
struct Sieve {
    kind: JoinType,
    input: usize,
    on: Vec<(Expression, Expression)>,
    filter: Option<Filter>,
}

#[derive(Default)]
struct Tree {
    inputs: Vec<Plan>,
    /// For each column, its input and its field.
    columns: Vec<(usize, FieldRef)>,
    /// Sets of expressions that are equal in the result. Each expression reads one input.
    equal: Vec<Vec<Expression>>,
    filters: Vec<Filter>,
    sieves: Vec<Sieve>,
}

/// Some inputs, joined.
struct Part {
    plan: Plan,
    inputs: Inputs,
    /// The number of each of its columns.
    columns: Vec<usize>,
}

/// A join that could be made next.
struct Step {
    parts: [usize; 2],
    kind: JoinType,
    on: Vec<(Expression, Expression)>,
    rows: f64,
}

fn movable(plan: &Plan) -> Option<&HashJoinExec> {
    let join = plan.downcast_ref::<HashJoinExec>()?;
    let is_plain = !join.null_aware && join.null_equality == NullEquality::NullEqualsNothing && plan.fetch().is_none();
    // A key of one column reads one input, however the inputs below are joined.
    let is_simple = |key: &Expression| collect_columns(key).len() == 1 && !is_volatile(key);
    let is_steady = join.filter.as_ref().is_none_or(|filter| !is_volatile(filter.expression()));
    let kind_fits = matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi | JoinType::LeftAnti);
    (is_plain && is_steady && kind_fits && join.on.iter().all(|(left, right)| is_simple(left) && is_simple(right)))
        .then_some(join)
}

fn renumbered(expression: &Expression, column: impl Fn(usize) -> Option<Column>) -> Result<Expression> {
    let change = |part: Expression| match part.downcast_ref::<Column>() {
        Some(old) => Ok(Transformed::yes(Arc::new(
            column(old.index()).ok_or_else(|| internal_datafusion_err!("a join lost a column"))?,
        ) as _)),
        None => Ok(Transformed::no(part)),
    };
    Ok(expression.clone().transform_up(change)?.data)
}

fn numbers(expression: &Expression) -> impl Iterator<Item = usize> + use<> {
    collect_columns(expression).into_iter().map(|column| column.index())
}

impl Tree {
    fn add_input(&mut self, plan: Plan) -> Vec<usize> {
        let start = self.columns.len();
        self.columns.extend(plan.schema().fields().iter().map(|field| (self.inputs.len(), field.clone())));
        self.inputs.push(plan);
        (start..self.columns.len()).collect()
    }

    /// Takes a plan apart, and returns the number of each of its columns.
    fn add(&mut self, plan: &Plan) -> Result<Vec<usize>> {
        if let Some(picks) = picked_columns(plan) {
            let below = self.add(plan.children()[0])?;
            return Ok(picks.into_iter().map(|at| below[at]).collect());
        }
        let Some(join) = movable(plan) else { return Ok(self.add_input(plan.clone())) };
        let left = self.add(&join.left)?;
        let right =
            if join.join_type == JoinType::Inner { self.add(&join.right)? } else { self.add_input(join.right.clone()) };
        let number =
            |column: &ColumnIndex| if column.side == JoinSide::Left { left[column.index] } else { right[column.index] };
        let numbered = |key, side: &[usize]| renumbered(key, |at| Some(Column::new("", side[at])));
        let on = join
            .on
            .iter()
            .map(|pair| Ok((numbered(&pair.0, &left)?, numbered(&pair.1, &right)?)))
            .collect::<Result<Vec<_>>>()?;
        let filter = join
            .filter
            .clone()
            .map(|filter| Filter(filter.clone(), filter.column_indices().iter().map(number).collect()));
        if join.join_type == JoinType::Inner {
            on.into_iter().for_each(|pair| self.equate(pair.into()));
            self.filters.extend(filter);
        } else {
            self.sieves.push(Sieve { kind: join.join_type, input: self.inputs.len() - 1, on, filter });
        }
        Ok(join_columns(join).iter().map(number).collect())
    }

    fn equate(&mut self, pair: [Expression; 2]) {
        let mut set: Vec<_> =
            self.equal.extract_if(.., |set| pair.iter().any(|key| set.contains(key))).flatten().collect();
        set.extend(pair.into_iter().filter(|key| !set.contains(key)).collect::<Vec<_>>());
        self.equal.push(set);
    }

    fn inputs_of(&self, columns: impl IntoIterator<Item = usize>) -> Inputs {
        columns.into_iter().fold(0, |inputs, column| inputs | 1 << self.columns[column].0)
    }

    /// The members of a set that stand for it in a part. Once two inputs have been joined on it, one is enough, and
    /// that of the largest input is the likeliest to be a bucket key.
    fn members(&self, set: &[Expression], inputs: Inputs, joins: &Joins) -> Vec<Expression> {
        let own: Vec<_> = set.iter().filter(|key| self.inputs_of(numbers(key)) & inputs != 0).cloned().collect();
        if self.inputs_of(own.iter().flat_map(numbers)).count_ones() < 2 {
            return own;
        }
        let size = |key: &Expression| {
            joins.estimator.of(&self.inputs[self.inputs_of(numbers(key)).ilog2() as usize]).scanned as u64
        };
        own.into_iter().max_by_key(size).into_iter().collect()
    }

    /// The inputs that a sieve needs on its left.
    fn needs(&self, sieve: &Sieve) -> Inputs {
        let keys = sieve.on.iter().flat_map(|pair| numbers(&pair.0));
        self.inputs_of(keys.chain(sieve.filter.iter().flat_map(|filter| filter.1.clone()))) & !(1 << sieve.input)
    }

    fn sieve(&self, part: &Part) -> Option<&Sieve> {
        self.sieves.iter().find(|sieve| part.inputs == 1 << sieve.input)
    }

    /// The filters that a join of two parts is the first to be able to apply.
    fn filters_of(&self, left: &Part, right: &Part) -> Vec<Filter> {
        if let Some(sieve) = self.sieve(right) {
            return sieve.filter.iter().cloned().collect();
        }
        let is_due = |filter: &&Filter| {
            let read = self.inputs_of(filter.1.clone());
            read & !(left.inputs | right.inputs) == 0 && read & left.inputs != 0 && read & right.inputs != 0
        };
        self.filters.iter().filter(is_due).cloned().collect()
    }

    fn step(&self, parts: &[Part], at: [usize; 2], joins: &Joins) -> Result<Option<Step>> {
        let [left, right] = at.map(|at| &parts[at]);
        let (kind, on) = match (self.sieve(left), self.sieve(right)) {
            (None, Some(sieve)) if self.needs(sieve) & !left.inputs == 0 => (sieve.kind, sieve.on.clone()),
            (None, None) if at[0] < at[1] => {
                let pairs = |set: &Vec<Expression>| {
                    let [ours, theirs] = [left, right].map(|part| self.members(set, part.inputs, joins));
                    ours.iter()
                        .flat_map(|own| theirs.iter().map(move |other| (own.clone(), other.clone())))
                        .collect::<Vec<_>>()
                };
                (JoinType::Inner, self.equal.iter().flat_map(pairs).collect())
            }
            _ => return Ok(None),
        };
        let on =
            on.iter().map(|(own, other)| Ok((left.local(own)?, right.local(other)?))).collect::<Result<Vec<_>>>()?;
        let [ours, theirs] = [left, right].map(|part| joins.estimator.of(&part.plan));
        let values = key_values(on.iter().map(|(own, other)| (ours.domain(own), theirs.domain(other))));
        let filtered = if self.filters_of(left, right).is_empty() { 1.0 } else { UNKNOWN };
        Ok((!on.is_empty()).then(|| Step {
            parts: at,
            kind,
            on,
            rows: joined_rows(kind, ours.rows, theirs.rows, values, filtered),
        }))
    }

    /// The columns that are still wanted once `inputs` are joined.
    fn wanted(&self, inputs: Inputs, output: &[usize], joins: &Joins) -> Vec<usize> {
        let open = self.equal.iter().filter(|set| self.inputs_of(set.iter().flat_map(numbers)) & !inputs != 0);
        let keys = open.flat_map(|set| self.members(set, inputs, joins)).flat_map(|key| numbers(&key));
        let filters = self.filters.iter().filter(|filter| self.inputs_of(filter.1.clone()) & !inputs != 0);
        let sieves = self.sieves.iter().filter(|sieve| inputs & 1 << sieve.input == 0);
        let sieve_keys = sieves.clone().flat_map(|sieve| &sieve.on).flat_map(|pair| numbers(&pair.0));
        let filtered =
            filters.chain(sieves.filter_map(|sieve| sieve.filter.as_ref())).flat_map(|filter| filter.1.clone());
        keys.chain(sieve_keys).chain(filtered).chain(output.iter().copied()).collect()
    }

    fn join(&self, left: &Part, right: &Part, step: Step, output: &[usize], joins: &Joins) -> Result<Part> {
        let (inputs, filter) = (left.inputs | right.inputs, self.combined(&self.filters_of(left, right), left, right)?);
        let wanted = self.wanted(inputs, output, joins);
        let all = left.columns.iter().chain(right.columns.iter().filter(|_| step.kind == JoinType::Inner));
        let (picks, columns): (Vec<_>, Vec<usize>) =
            all.enumerate().filter(|(_, column)| wanted.contains(column)).unzip();
        let (mode, nulls) = (PartitionMode::Auto, NullEquality::NullEqualsNothing);
        let join = HashJoinExec::try_new(
            left.plan.clone(),
            right.plan.clone(),
            step.on,
            filter,
            &step.kind,
            Some(picks),
            mode,
            nulls,
            false,
        )?;
        Ok(Part { plan: Arc::new(join), inputs, columns })
    }

    /// One filter that applies all of `filters` to a join of two parts.
    fn combined(&self, filters: &[Filter], left: &Part, right: &Part) -> Result<Option<JoinFilter>> {
        let (mut conditions, mut indices, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for Filter(filter, columns) in filters {
            let name = |at: usize| filter.schema().field(at).name();
            conditions.push(renumbered(filter.expression(), |at| Some(Column::new(name(at), fields.len() + at)))?);
            fields.extend(filter.schema().fields().iter().cloned());
            for column in columns {
                let find = |part: &Part, side| {
                    part.columns.iter().position(|own| own == column).map(|index| ColumnIndex { index, side })
                };
                let found = find(left, JoinSide::Left).or(find(right, JoinSide::Right));
                indices.push(found.ok_or_else(|| internal_datafusion_err!("a join's filter lost a column"))?);
            }
        }
        let schema = Arc::new(arrow::datatypes::Schema::new(fields));
        Ok(datafusion::physical_expr::conjunction_opt(conditions)
            .map(|condition| JoinFilter::new(condition, indices, schema)))
    }
}

impl Part {
    /// An expression in the tree's numbering, over this part's plan.
    fn local(&self, expression: &Expression) -> Result<Expression> {
        let schema = self.plan.schema();
        renumbered(expression, |number| {
            self.columns.iter().position(|&own| own == number).map(|at| Column::new(schema.field(at).name(), at))
        })
    }
}

impl Joins {
    pub(super) fn reorder(&self, plan: &Plan) -> Result<Plan> {
        let mut tree = Tree::default();
        let output = movable(plan).map(|_| tree.add(plan)).transpose()?;
        // A filter on one input would never fall due.
        let is_fit = (3..=24).contains(&tree.inputs.len())
            && tree.filters.iter().all(|filter| tree.inputs_of(filter.1.clone()).count_ones() > 1);
        let Some(output) = output.filter(|_| is_fit) else { return map_children(plan, |child| self.reorder(child)) };
        tree.inputs = tree.inputs.iter().map(|input| self.reorder(input)).collect::<Result<_>>()?;
        let part = |(at, plan): (usize, &Plan)| {
            let columns = (0..tree.columns.len()).filter(|&column| tree.columns[column].0 == at).collect();
            Part { plan: plan.clone(), inputs: 1 << at, columns }
        };
        let mut parts: Vec<_> = tree.inputs.iter().enumerate().map(part).collect();
        while parts.len() > 1 {
            let pairs = (0..parts.len()).flat_map(|left| (0..parts.len()).map(move |right| [left, right]));
            let steps = pairs.filter_map(|at| tree.step(&parts, at, self).transpose()).collect::<Result<Vec<_>>>()?;
            let Some(step) = steps.into_iter().min_by(|a, b| a.rows.total_cmp(&b.rows)) else {
                return Ok(plan.clone());
            };
            let [left, right] = step.parts;
            parts[left] = tree.join(&parts[left], &parts[right], step, &output, self)?;
            parts.remove(right);
        }
        let (whole, schema) = (&parts[0], plan.schema());
        let column = |(&number, field): (&usize, &FieldRef)| {
            Ok((whole.local(&(Arc::new(Column::new("", number)) as _))?, field.name().clone()))
        };
        Ok(Arc::new(ProjectionExec::try_new(
            output.iter().zip(schema.fields()).map(column).collect::<Result<Vec<_>>>()?,
            whole.plan.clone(),
        )?))
    }
}
