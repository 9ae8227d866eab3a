//! Plans the subqueries that lowering marked: set operations, VALUES, and results that a hint arranges.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use bucketry_layout::text::Tz;
use bucketry_sql::lower::{ARRANGEMENT_PREFIX, Step};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, LogicalPlanBuilder, Projection};
use datafusion::sql::sqlparser::ast::{self, OrderByExpr, Query, SetExpr, SetOperator, SetQuantifier, TableFactor};

use super::kernel::fail;
use super::typing::{Scope, common, spark_type};
use crate::plan::Arrangement;

#[derive(Debug)]
pub struct Relations {
    pub arrangements: Vec<Vec<Step>>,
    /// `spark.sql.shuffle.partitions`.
    pub partitions: usize,
    pub zone: Tz,
}

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let steps = |alias: &ast::TableAlias| {
            self.arrangements.get(alias.name.value.strip_prefix(ARRANGEMENT_PREFIX)?.parse::<usize>().ok()?)
        };
        let (mut query, steps) = match relation {
            TableFactor::Derived { subquery, alias: Some(alias), .. } if steps(&alias).is_some() => {
                (subquery, steps(&alias))
            }
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        };
        let body = std::mem::replace(
            query.body.as_mut(),
            SetExpr::Values(ast::Values { explicit_row: false, value_keyword: false, rows: Vec::new() }),
        );
        let plan = self.body(body, &query, context)?;
        let plan = steps.into_iter().flatten().try_fold(plan, |plan, step| self.arrange(plan, step, context))?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}

/// Puts the keys of a join with USING first in `*`, and takes them from the left side. The engine takes them from
/// whichever table's name sorts first.
fn lead_with(plan: LogicalPlan, keys: &[String]) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Distinct(Distinct::All(input)) => {
            LogicalPlanBuilder::from(lead_with(LogicalPlan::clone(&input), keys)?).distinct()?.build()
        }
        LogicalPlan::Projection(Projection { mut expr, input, .. }) => {
            for key in keys.iter().rev() {
                let own = expr.iter().position(|column| column.try_as_col().is_some_and(|column| column.name == *key));
                let (Some(own), Some(left)) =
                    (own, input.schema().columns().into_iter().find(|column| column.name == *key))
                else {
                    fail!("this form of * over a join with USING is not supported. Name the columns.");
                };
                expr.remove(own);
                expr.insert(0, Expr::Column(left));
            }
            Projection::try_new(expr, input).map(LogicalPlan::Projection)
        }
        _ => fail!("this form of * over a join with USING is not supported. Name the columns."),
    }
}

impl Relations {
    /// `empty` is a query with no clauses, to hold a body in.
    fn body(&self, body: SetExpr, empty: &Query, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
        match body {
            SetExpr::SetOperation { op, set_quantifier, left, right } => {
                let sides = [self.body(*left, empty, context)?, self.body(*right, empty, context)?];
                let [left, right] = self.with_common_types(sides)?;
                match (op, set_quantifier) {
                    (SetOperator::Union, SetQuantifier::All) => LogicalPlanBuilder::from(left).union(right)?.build(),
                    (_, SetQuantifier::None | SetQuantifier::Distinct) => match op {
                        SetOperator::Union => LogicalPlanBuilder::from(left).union_distinct(right)?.build(),
                        SetOperator::Intersect => LogicalPlanBuilder::intersect(left, right, false),
                        SetOperator::Except | SetOperator::Minus => LogicalPlanBuilder::except(left, right, false),
                    },
                    _ => fail!("{op} {set_quantifier} is not supported"),
                }
            }
            SetExpr::Values(values) => self.values(values, context),
            body => {
                let subquery = Box::new(Query { body: Box::new(body), ..empty.clone() });
                context.plan(TableFactor::Derived { lateral: false, subquery, alias: None, sample: None })
            }
        }
    }

    fn with_common_types(&self, sides: [LogicalPlan; 2]) -> Result<[LogicalPlan; 2]> {
        let [left, right] = [0, 1].map(|side| sides[side].schema().fields().clone());
        if left.len() != right.len() {
            fail!("the two sides of a set operation have {} and {} columns", left.len(), right.len());
        }
        let types = left
            .iter()
            .zip(&right)
            .map(|(left, right)| common(&spark_type(left.data_type()), &spark_type(right.data_type())));
        let types = types.collect::<Result<Vec<_>>>()?;
        let [first, second] = sides.map(|side| {
            let scope = Scope { schema: side.schema(), zone: self.zone };
            let columns: Vec<_> = side.schema().columns().into_iter().map(Expr::Column).collect();
            let cast = columns
                .iter()
                .zip(&types)
                .map(|(column, to)| scope.cast(column.clone(), to))
                .collect::<Result<Vec<_>>>()?;
            if cast == columns {
                return Ok(side);
            }
            let named = cast
                .into_iter()
                .zip(side.schema().iter())
                .map(|(value, (table, field))| value.alias_qualified(table.cloned(), field.name()));
            LogicalPlanBuilder::from(side.clone()).project(named.collect::<Vec<_>>())?.build()
        });
        Ok([first?, second?])
    }

    fn values(&self, values: ast::Values, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
        let scope = Scope { schema: &DFSchema::empty(), zone: self.zone };
        let mut row = |row: &[ast::Expr]| {
            row.iter().map(|value| context.sql_to_expr(value.clone(), scope.schema)).collect::<Result<Vec<_>>>()
        };
        let rows = values.rows.iter().map(|values| row(values)).collect::<Result<Vec<_>>>()?;
        if rows.iter().any(|row| row.len() != rows[0].len()) {
            fail!("the rows of VALUES differ in their number of columns");
        }
        let types = (0..rows[0].len())
            .map(|at| scope.common_type(rows.iter().map(|row| &row[at])))
            .collect::<Result<Vec<DataType>>>()?;
        let rows =
            rows.into_iter().map(|row| row.into_iter().zip(&types).map(|(value, to)| scope.cast(value, to)).collect());
        let plan = LogicalPlanBuilder::values(rows.collect::<Result<_>>()?)?;
        let named = plan
            .schema()
            .columns()
            .into_iter()
            .zip(1..)
            .map(|(column, number)| Expr::Column(column).alias(format!("col{number}")));
        plan.clone().project(named.collect::<Vec<_>>())?.build()
    }

    fn arrange(&self, plan: LogicalPlan, step: &Step, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
        let order = |keys: &[OrderByExpr]| {
            let options = |key: &OrderByExpr| {
                let descending = key.options.sort == Some(ast::OrderBySort::Desc);
                SortOptions { descending, nulls_first: key.options.nulls_first.unwrap_or(!descending) }
            };
            (keys.iter().map(options).collect(), keys.iter().map(|key| key.expr.clone()).collect())
        };
        let (arrangement, keys): (_, Vec<ast::Expr>) = match step {
            Step::Repartition(count, keys) => {
                (Arrangement::Repartition(count.unwrap_or(self.partitions)), keys.clone())
            }
            Step::LeadWith(names) => return lead_with(plan, names),
            Step::Coalesce(count) => (Arrangement::Coalesce(*count), Vec::new()),
            Step::RepartitionByRange(count, keys) => {
                (Arrangement::Ranges(count.unwrap_or(self.partitions), order(keys).0), order(keys).1)
            }
            Step::SortWithin(keys) => (Arrangement::SortWithin(order(keys).0), order(keys).1),
        };
        let key = |key: ast::Expr| match key.to_string().parse::<usize>() {
            Ok(position) if (1..=plan.schema().fields().len()).contains(&position) => {
                Ok(Expr::Column(plan.schema().qualified_field(position - 1).into()))
            }
            Ok(position) => fail!("there is no column at position {position}"),
            Err(_) => {
                datafusion::logical_expr::expr_rewriter::normalize_col(context.sql_to_expr(key, plan.schema())?, &plan)
            }
        };
        let keys = keys.into_iter().map(key).collect::<Result<_>>()?;
        Ok(arrangement.over(plan, keys))
    }
}
