//! Estimates a plan's rows, from its tables' row counts and a few of their footers.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bucketry_storage::parquet_file::{self, ParquetFile, is_small_dictionary};
use datafusion::common::{JoinSide, JoinType};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, InListExpr, LikeExpr, Literal, NotExpr};
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::scalar::ScalarValue;
use hashbrown::HashMap;
use parquet::file::statistics::Statistics;

use crate::exec::scan::{Scan, Selection};
use crate::exec::{self, Expression, Plan, as_operator};
use crate::plan::locality::{join_columns, passed_columns};

/// The share of rows that pass a pattern, and a condition of which nothing is known.
const MATCHING: f64 = 0.1;
pub const UNKNOWN: f64 = 0.4;
/// What a string is taken to weigh in a dictionary page.
const ENTRY_BYTES: f64 = 10.0;

/// The values of a column in the table that it comes from.
#[derive(Clone, Copy)]
pub struct Domain {
    pub distinct: f64,
    pub table_rows: f64,
    /// For whole numbers, dates and short decimals.
    bounds: Option<(f64, f64)>,
}

impl Domain {
    fn unknown(rows: f64) -> Self {
        Self { distinct: rows.max(1.0), table_rows: rows.max(1.0), bounds: None }
    }
}

#[derive(Clone)]
pub struct Estimate {
    pub rows: f64,
    /// The rows that are read to make them.
    pub scanned: f64,
    pub columns: Vec<Domain>,
}

impl Estimate {
    pub fn bytes(&self, schema: &Schema) -> f64 {
        self.rows * crate::plan::row_bytes(schema).max(1) as f64
    }

    pub fn domain(&self, expression: &Expression) -> Domain {
        match (expression.downcast_ref::<Column>(), expression.downcast_ref::<CastExpr>()) {
            (Some(column), _) => self.columns[column.index()],
            (_, Some(cast)) => Domain { bounds: None, ..self.domain(cast.expr()) },
            _ => Domain::unknown(self.rows),
        }
    }

    /// The share of rows that pass a condition.
    fn passing(&self, condition: &Expression) -> f64 {
        // What the conditions on each column cut off its low and its high end.
        let (mut share, mut cuts) = (1.0, std::collections::BTreeMap::<usize, [f64; 2]>::new());
        for part in split_conjunction(condition) {
            match self.cut(part) {
                Some((column, end, cut)) => cuts.entry(column).or_default()[end] = cut,
                None => share *= self.passing_one(part),
            }
        }
        cuts.values().fold(share, |share, [low, high]| share * (1.0 - low - high).max(0.001))
    }

    fn cut(&self, condition: &Expression) -> Option<(usize, usize, f64)> {
        let comparison = condition.downcast_ref::<BinaryExpr>()?;
        let column = comparison.left().downcast_ref::<Column>()?.index();
        let (low, high) = self.columns[column].bounds?;
        let below = ((number(comparison.right().downcast_ref::<Literal>()?.value())? - low) / (high - low + 1.0))
            .clamp(0.0, 1.0);
        match comparison.op() {
            Operator::Gt | Operator::GtEq => Some((column, 0, below)),
            Operator::Lt | Operator::LtEq => Some((column, 1, 1.0 - below)),
            _ => None,
        }
    }

    fn passing_one(&self, condition: &Expression) -> f64 {
        let or_rest = |share: f64, is_negated: bool| if is_negated { 1.0 - share.min(0.9) } else { share.min(1.0) };
        let one_value =
            |column: &Expression| if column.is::<Column>() { 1.0 / self.domain(column).distinct } else { MATCHING };
        if let Some(list) = condition.downcast_ref::<InListExpr>() {
            return or_rest(list.list().len() as f64 * one_value(list.expr()), list.negated());
        }
        if let Some(like) = condition.downcast_ref::<LikeExpr>() {
            return or_rest(MATCHING, like.negated());
        }
        if let Some(not) = condition.downcast_ref::<NotExpr>() {
            return or_rest(self.passing(not.arg()), true);
        }
        match condition.downcast_ref::<BinaryExpr>().map(|binary| (binary.left(), *binary.op(), binary.right())) {
            Some((left, Operator::Or, right)) => or_rest(self.passing(left) + self.passing(right), false),
            Some((left, op @ (Operator::Eq | Operator::NotEq), right)) if right.is::<Literal>() => {
                or_rest(one_value(left), op == Operator::NotEq)
            }
            _ => UNKNOWN,
        }
    }
}

fn number(value: &ScalarValue) -> Option<f64> {
    match *value {
        ScalarValue::Int32(value) | ScalarValue::Date32(value) => value.map(f64::from),
        ScalarValue::Int64(value) | ScalarValue::TimestampMicrosecond(value, _) => value.map(|value| value as f64),
        ScalarValue::Decimal128(value, ..) => value.map(|value| value as f64),
        _ => None,
    }
}

/// The values that the keys of a join can have. One side is taken to hold them all, as a primary key does.
pub fn key_values(pairs: impl Iterator<Item = (Domain, Domain)>) -> f64 {
    let (mut product, mut widest, mut rows) = (1.0, 1.0f64, 1.0f64);
    for (left, right) in pairs {
        let distinct = left.distinct.min(right.distinct);
        (product, widest, rows) =
            (product * distinct, widest.max(distinct), rows.max(left.table_rows.min(right.table_rows)));
    }
    f64::min(product, rows).max(widest)
}

/// The rows of a join. `filtered` is the share of matches that its filter keeps.
pub fn joined_rows(kind: JoinType, left: f64, right: f64, values: f64, filtered: f64) -> f64 {
    let (inner, matched) = (left * right / values * filtered, |other: f64| (other / values * filtered).min(1.0));
    match kind {
        JoinType::Inner => inner,
        JoinType::Left | JoinType::LeftMark => inner.max(left),
        JoinType::Right | JoinType::RightMark => inner.max(right),
        JoinType::Full => inner.max(left + right),
        JoinType::LeftSemi => left * matched(right),
        JoinType::RightSemi => right * matched(left),
        JoinType::LeftAnti => left * (1.0 - matched(right) / 2.0),
        JoinType::RightAnti => right * (1.0 - matched(left) / 2.0),
    }
}

/// Remembers each plan's estimate, and keeps the plan so that its address is not used again.
#[derive(Default)]
pub struct Estimator(RefCell<HashMap<*const (), (Plan, Rc<Estimate>)>>);

impl Estimator {
    pub fn of(&self, plan: &Plan) -> Rc<Estimate> {
        let address = Arc::as_ptr(plan).cast::<()>();
        if let Some((_, known)) = self.0.borrow().get(&address) {
            return known.clone();
        }
        let mut estimate = self.compute(plan);
        estimate.rows = estimate.rows.min(plan.fetch().map_or(f64::MAX, |rows| rows as f64)).max(1.0);
        estimate.columns.resize(plan.schema().fields().len(), Domain::unknown(estimate.rows));
        self.0.borrow_mut().entry(address).or_insert((plan.clone(), estimate.into())).1.clone()
    }

    fn compute(&self, plan: &Plan) -> Estimate {
        if let Some((_, scan)) = as_operator::<Scan>(plan) {
            return scanned(&scan.selection);
        }
        let inputs: Vec<_> = plan.children().into_iter().map(|input| self.of(input)).collect();
        let scanned = inputs.iter().map(|input| input.scanned).sum();
        let Some(first) = inputs.first() else {
            let rows = exec::statistics(plan)
                .ok()
                .and_then(|known| known.num_rows.get_value().copied())
                .map_or(1e6, |rows| rows as f64);
            return Estimate { rows, scanned: rows, columns: Vec::new() };
        };
        let (rows, columns) = if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            let passed = passed_columns(plan).into_iter().flatten().flatten();
            (first.rows * first.passing(filter.predicate()), passed.map(|at| first.columns[at]).collect())
        } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            (first.rows, projection.expr().iter().map(|column| first.domain(&column.expr)).collect())
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            let keys: Vec<_> = aggregate.group_expr().input_exprs().iter().map(|key| first.domain(key)).collect();
            (first.rows.min(keys.iter().map(|key| key.distinct).product()), keys)
        } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            let values = key_values(join.on.iter().map(|(left, right)| (first.domain(left), inputs[1].domain(right))));
            let column = |column: &datafusion::physical_plan::joins::utils::ColumnIndex| match column.side {
                JoinSide::Left => first.columns[column.index],
                JoinSide::Right => inputs[1].columns[column.index],
                JoinSide::None => Domain::unknown(2.0),
            };
            let filtered = if join.filter.is_some() { UNKNOWN } else { 1.0 };
            (
                joined_rows(join.join_type, first.rows, inputs[1].rows, values, filtered),
                join_columns(join).iter().map(column).collect(),
            )
        } else if plan.is::<UnionExec>() {
            (inputs.iter().map(|input| input.rows).sum(), Vec::new())
        } else if plan.is::<CrossJoinExec>() {
            (first.rows * inputs[1].rows, [&first.columns[..], &inputs[1].columns].concat())
        } else {
            (
                inputs.iter().map(|input| input.rows).fold(0.0, f64::max),
                if inputs.len() == 1 { first.columns.clone() } else { Vec::new() },
            )
        };
        Estimate { rows, scanned, columns }
    }
}

/// Reads the footers of the first and the last file.
fn scanned(selection: &Selection) -> Estimate {
    let rows = selection.members.iter().map(|&at| selection.member(at).facts.rows).sum::<u64>() as f64;
    let mut ends: Vec<_> = selection.members.first().into_iter().chain(selection.members.last()).collect();
    ends.dedup();
    let files: Vec<_> = ends
        .into_iter()
        .filter_map(|&at| ParquetFile::open_footer(&selection.member(at).file, parquet_file::Statistics::Kept).ok())
        .collect();
    let domain = |name: &str| {
        let chunks: Vec<_> = files.iter().flat_map(|file| file.chunks_of(name)).collect();
        let bounds = chunks.iter().filter_map(|chunk| match chunk.statistics()? {
            Statistics::Int32(known) => Some((f64::from(*known.min_opt()?), f64::from(*known.max_opt()?))),
            Statistics::Int64(known) => Some((*known.min_opt()? as f64, *known.max_opt()? as f64)),
            _ => None,
        });
        let bounds = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let dictionary = chunks.first().filter(|chunk| is_small_dictionary(chunk));
        let entries = dictionary
            .and_then(|chunk| Some((chunk.data_page_offset() - chunk.dictionary_page_offset()?) as f64 / ENTRY_BYTES));
        let distinct = bounds.map(|(low, high)| high - low + 1.0).or(entries).unwrap_or(rows);
        Domain { distinct: distinct.min(rows).max(1.0), bounds, ..Domain::unknown(rows) }
    };
    Estimate { rows, scanned: rows, columns: selection.fields.iter().map(|field| domain(field.name())).collect() }
}
