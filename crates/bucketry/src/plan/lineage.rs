//! Follows a column of a logical plan down to the table that it comes from.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

/// A scan, and the name of one of its columns.
pub type Origin<'a> = (&'a TableScan, &'a str);

/// Where an expression over `input` comes from, if it is a plain column. With `through_casts`, it may be cast too.
pub fn of_expression<'a>(input: &'a LogicalPlan, expression: &Expr, through_casts: bool) -> Option<Origin<'a>> {
    match expression {
        Expr::Alias(alias) => of_expression(input, &alias.expr, through_casts),
        Expr::Cast(cast) if through_casts => of_expression(input, &cast.expr, through_casts),
        Expr::Column(column) => of_column(input, input.schema().maybe_index_of_column(column)?, through_casts),
        _ => None,
    }
}

pub fn of_column(plan: &LogicalPlan, at: usize, through_casts: bool) -> Option<Origin<'_>> {
    match plan {
        LogicalPlan::TableScan(scan) => Some((scan, scan.projected_schema.field(at).name())),
        LogicalPlan::Projection(projection) => of_expression(&projection.input, &projection.expr[at], through_casts),
        LogicalPlan::Aggregate(aggregate) => {
            of_expression(&aggregate.input, aggregate.group_expr.get(at)?, through_casts)
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => of_column(plan.inputs().first()?, at, through_casts),
        _ => {
            let column = Expr::Column(Column::from(plan.schema().qualified_field(at)));
            plan.inputs().into_iter().find_map(|input| of_expression(input, &column, through_casts))
        }
    }
}
