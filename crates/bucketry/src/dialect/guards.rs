//! Keeps the engine from answering unlike Spark where it evaluates in another order, or rewrites a subquery.

use arrow::datatypes::DataType;
use bucketry_layout::text::Tz;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, LogicalPlan, Operator, binary_expr};

use super::kernel::{Kernel, fail};
use super::typing::Scope;

/// The starts of the names of kernels that a condition commonly guards.
const FALLIBLE: [&str; 7] = ["divide", "quotient", "remainder", "modulus", "cast_to", "element", "parse"];

fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::InSubquery(_) | Expr::Exists(_) | Expr::ScalarSubquery(_))
}

fn can_fail(expr: &Expr) -> bool {
    let is_fallible = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarFunction(call) if FALLIBLE.iter().any(|name| call.name().starts_with(name))))
    };
    expr.exists(is_fallible).unwrap_or(true)
}

/// The engine rewrites a boolean CASE as AND and OR, which evaluate every branch. One that can fail yields numbers.
pub fn boolean_case(mut case: Case) -> Expr {
    if !can_fail(&Expr::Case(case.clone())) {
        return Expr::Case(case);
    }
    let convert = |name, to, value| Kernel::new(name, to, |arrays| Ok(arrays[0].clone())).of(vec![value]);
    for branch in case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr) {
        **branch = convert("as_number", DataType::Int8, std::mem::take(branch));
    }
    convert("as_boolean", DataType::Boolean, Expr::Case(case))
}

/// Spark skips the right side of AND or OR where the left decides, so `n <> 0 AND total / n > 1` cannot fail.
/// The right side is made conditional on the parts of the left that are about its columns.
pub fn short_circuit(left: Expr, op: Operator, right: Expr) -> Result<Expr> {
    if !can_fail(&right) || right.exists(|part| Ok(is_subquery(part)))? {
        return Ok(binary_expr(left, op, right));
    }
    let columns = right.column_refs();
    let is_guard = |part: &&Expr| {
        let own = part.column_refs();
        let tables_fit = own.iter().all(|column| columns.iter().any(|used| used.relation == column.relation));
        !own.is_empty()
            && tables_fit
            && !matches!(part, Expr::ScalarFunction(call) if call.name() == "as_boolean")
            && !part.exists(|part| Ok(is_subquery(part))).unwrap_or(true)
    };
    let guard = split_binary(&left, op).into_iter().filter(is_guard).cloned().reduce(|a, b| binary_expr(a, op, b));
    let undecided = guard.map(|guard| if op == Operator::And { guard.is_not_false() } else { guard.is_not_true() });
    let right = match undecided {
        Some(undecided) => boolean_case(Case::new(None, vec![(undecided.into(), right.into())], None)),
        None => right,
    };
    Ok(binary_expr(left, op, right))
}

/// The engine answers `IN (SELECT ...)` with false where Spark has null, unless it is a whole condition of a filter.
/// That is the same to a filter as long as nothing negates it.
fn check_subqueries(expr: &Expr, is_whole: bool, is_filter: bool) -> Result<()> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) if is_filter => {
            [left, right]
                .into_iter()
                .try_for_each(|side| check_subqueries(side, is_whole && *op == Operator::And, true))
        }
        Expr::InSubquery(list) if is_filter && (is_whole || !list.negated) => Ok(()),
        Expr::Not(inner) if is_filter && is_whole && matches!(**inner, Expr::InSubquery(_)) => Ok(()),
        _ if expr.exists(|part| {
            Ok(matches!(part, Expr::InSubquery(_)) || (!is_filter && matches!(part, Expr::Exists(_))))
        })? =>
        {
            fail!(
                "IN or EXISTS with a subquery is not supported in this place. Make it a whole condition of WHERE, or use a join."
            )
        }
        _ => Ok(()),
    }
}

pub fn finish(plan: LogicalPlan, zone: Tz) -> Result<LogicalPlan> {
    let finished = plan.transform_up_with_subqueries(|mut plan| {
        let is_filter = matches!(plan, LogicalPlan::Filter(_));
        plan.expressions().iter().try_for_each(|expr| check_subqueries(expr, true, is_filter))?;
        if let LogicalPlan::Sort(sort) = &mut plan {
            let scope = Scope { schema: sort.input.schema(), zone };
            // Between equal last keys any order is right.
            for key in sort.expr.iter_mut().rev().skip(1) {
                key.expr = scope.one_zero(key.expr.clone())?;
            }
        }
        Ok(Transformed::yes(plan))
    });
    Ok(finished?.data)
}
