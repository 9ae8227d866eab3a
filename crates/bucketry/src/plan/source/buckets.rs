//! The buckets that can hold rows which pass a query's filters.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields};
use bucketry_layout::{BucketSpec, hash, names, types};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::scalar::ScalarValue;

/// Beyond this many combinations of key values, the later of two conditions is not used.
const MAX_CHOICES: usize = 1_000_000;

/// A value for some of the key columns. A passing row agrees with at least one of a filter's choices.
type Choice = Vec<Option<ScalarValue>>;

struct Keys<'a> {
    names: &'a [String],
    types: Vec<DataType>,
}

impl Keys<'_> {
    fn anything(&self) -> Vec<Choice> {
        vec![vec![None; self.names.len()]]
    }

    /// `None` unless `column` is a key, perhaps widened, and each value is one of the key's type.
    fn one_of<'v>(&self, column: &Expr, values: impl Iterator<Item = Option<&'v ScalarValue>>) -> Option<Vec<Choice>> {
        let (column, widened) = match column {
            Expr::Cast(cast) => (cast.expr.try_as_col()?, Some(types::to_spark(cast.field.data_type()).ok()?)),
            plain => (plain.try_as_col()?, None),
        };
        let at = self.names.iter().position(|name| names::same(name, &column.name))?;
        widened.is_none_or(|to| types::widens(&self.types[at], &to)).then_some(())?;
        let choice = |value: Option<&ScalarValue>| {
            let mut choice = vec![None; self.names.len()];
            choice[at] = Some(
                ScalarValue::try_from_array(&types::conform(&value?.to_array().ok()?, &self.types[at]).ok()?, 0)
                    .ok()?,
            );
            Some(choice)
        };
        values.map(choice).collect()
    }

    fn choices(&self, filter: &Expr) -> Vec<Choice> {
        let known = match filter {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
                Some(both(self.choices(left), self.choices(right)))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                let mut either = self.choices(left);
                either.extend(self.choices(right));
                Some(either)
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::IsNotDistinctFrom, right }) => self
                .one_of(left, [right.as_literal()].into_iter())
                .or_else(|| self.one_of(right, [left.as_literal()].into_iter())),
            Expr::InList(InList { expr, list, negated: false }) => self.one_of(expr, list.iter().map(Expr::as_literal)),
            Expr::IsNull(column) => self.one_of(column, [Some(&ScalarValue::Null)].into_iter()),
            Expr::Column(_) => self.one_of(filter, [Some(&true.into())].into_iter()),
            Expr::Not(column) => self.one_of(column, [Some(&false.into())].into_iter()),
            _ => None,
        };
        known.unwrap_or_else(|| self.anything())
    }
}

/// Where both sides give a key a value, keeping the left one can only select more.
fn both(left: Vec<Choice>, right: Vec<Choice>) -> Vec<Choice> {
    let is_complete = |choices: &[Choice]| choices.iter().flatten().all(Option::is_some);
    if is_complete(&right) && (right.len() < left.len() || !is_complete(&left)) {
        return right;
    }
    if is_complete(&left) || left.len() * right.len() > MAX_CHOICES {
        return left;
    }
    let merge = |left: &Choice, right: &Choice| {
        left.iter().zip(right).map(|(left, right)| left.clone().or(right.clone())).collect()
    };
    left.iter().flat_map(|left| right.iter().map(move |right| merge(left, right))).collect()
}

/// For each bucket, whether it must be read.
pub fn selected(spec: &BucketSpec, fields: &Fields, filters: &[&Expr]) -> crate::Result<Vec<bool>> {
    let types = spec.columns().iter().map(|name| Ok(fields[types::find(fields, name)?].data_type().clone()));
    let keys = Keys { names: spec.columns(), types: types.collect::<crate::Result<_>>()? };
    let choices = filters.iter().fold(keys.anything(), |known, filter| both(known, keys.choices(filter)));
    let column = |at: usize| {
        ScalarValue::iter_to_array(choices.iter().map(|choice| choice[at].clone()).collect::<Option<Vec<_>>>()?).ok()
    };
    let Some(columns) = (0..keys.names.len()).map(column).collect::<Option<Vec<ArrayRef>>>() else {
        return Ok(vec![true; spec.count() as usize]);
    };
    let mut selected = vec![false; spec.count() as usize];
    hash::buckets(&columns, choices.len(), spec.count())?
        .into_iter()
        .for_each(|bucket| selected[bucket as usize] = true);
    Ok(selected)
}
