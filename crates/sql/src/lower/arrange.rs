//! Hints and clauses that arrange rows in in-memory partitions: `REPARTITION`, `COALESCE`, `DISTRIBUTE BY` and the like.

use bucketry_layout::{MAX_BUCKETS, refuse};
use sqlparser::ast::*;

use super::{arguments, literals};
use crate::tokens::{self, syntax_error};
use crate::{Result, parse_query};

/// The start of the alias of a subquery that is to be arranged.
pub const ARRANGEMENT_PREFIX: &str = "__arranged";

/// One change to a result's partitions. A missing count is `spark.sql.shuffle.partitions`.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// By Spark's hash of the keys, or evenly if there are none.
    Repartition(Option<usize>, Vec<Expr>),
    RepartitionByRange(Option<usize>, Vec<OrderByExpr>),
    Coalesce(usize),
    SortWithin(Vec<OrderByExpr>),
    /// Moves these columns to the front, and leaves the partitions alone.
    LeadWith(Vec<String>),
}

fn ascending(expr: Expr) -> OrderByExpr {
    OrderByExpr { expr, options: OrderByOptions::default(), with_fill: None }
}

/// Extracts the arrangements of a query's body. A set operation or VALUES is wrapped too, with no steps, so that
/// its columns get Spark's common types before the query around it is planned.
pub fn extract_all(body: &mut SetExpr, arrangements: &mut Vec<Vec<Step>>, warnings: &mut Vec<String>) -> Result<()> {
    extract(body, arrangements, warnings)?;
    if matches!(body, SetExpr::SetOperation { .. } | SetExpr::Values(_)) {
        wrap(body, Vec::new(), arrangements)
    } else {
        Ok(())
    }
}

/// Moves the hints and clauses of each SELECT into `arrangements`.
fn extract(body: &mut SetExpr, arrangements: &mut Vec<Vec<Step>>, warnings: &mut Vec<String>) -> Result<()> {
    let select = match body {
        SetExpr::Select(select) => select,
        SetExpr::SetOperation { left, right, .. } => {
            return [left, right].into_iter().try_for_each(|side| extract(side, arrangements, warnings));
        }
        _ => return Ok(()),
    };
    let mut steps = Vec::new();
    for hint in std::mem::take(&mut select.optimizer_hints) {
        steps.extend(hints(&hint.text, warnings)?);
    }
    steps.extend(Some(super::using::leading_columns(select)?).filter(|names| !names.is_empty()).map(Step::LeadWith));
    // Spark applies the leftmost hint last.
    steps.reverse();
    let clustered = std::mem::take(&mut select.cluster_by);
    let keys = [std::mem::take(&mut select.distribute_by), clustered.clone()].concat();
    let mut order: Vec<_> =
        std::mem::take(&mut select.sort_by).into_iter().chain(clustered.into_iter().map(ascending)).collect();
    order.iter_mut().for_each(|key| literals::restore(&mut key.expr));
    steps.extend((!keys.is_empty()).then_some(Step::Repartition(None, keys)));
    steps.extend((!order.is_empty()).then_some(Step::SortWithin(order)));
    if steps.is_empty() { Ok(()) } else { wrap(body, steps, arrangements) }
}

/// Makes a body a subquery whose alias refers to `steps`.
fn wrap(body: &mut SetExpr, steps: Vec<Step>, arrangements: &mut Vec<Vec<Step>>) -> Result<()> {
    let mut outer = parse_query(&format!("SELECT * FROM (SELECT 1) {ARRANGEMENT_PREFIX}{}", arrangements.len()))?.tree;
    if let SetExpr::Select(wrapper) = outer.body.as_mut()
        && let TableFactor::Derived { subquery, .. } = &mut wrapper.from[0].relation
    {
        std::mem::swap(subquery.body.as_mut(), body);
    }
    *body = *outer.body;
    arrangements.push(steps);
    Ok(())
}

fn hints(text: &str, warnings: &mut Vec<String>) -> Result<Vec<Step>> {
    let mut parser = tokens::parser(tokens::decoded(&tokens::raw(text)?)?);
    let mut steps = Vec::new();
    while parser.peek_token().token != sqlparser::tokenizer::Token::EOF {
        let hint = parser.parse_expr().map_err(syntax_error)?;
        let _ = parser.consume_token(&sqlparser::tokenizer::Token::Comma);
        let (name, mut keys) = match &hint {
            Expr::Function(function) => (function.name.to_string(), arguments(function)?),
            other => (other.to_string(), Vec::new()),
        };
        let count = keys.first().and_then(|first| first.to_string().parse::<i64>().ok());
        keys.drain(..usize::from(count.is_some()));
        if count.is_some_and(|count| !(1..=MAX_BUCKETS.into()).contains(&count)) {
            refuse!("the number of partitions in {hint} must be from 1 to {MAX_BUCKETS}");
        }
        if keys.iter().any(|key| super::naming::column_name(key).is_none()) {
            refuse!("the hint {hint} takes a count and column names");
        }
        match (name.to_uppercase().as_str(), count.map(|count| count as usize)) {
            ("REPARTITION", count) => steps.push(Step::Repartition(count, keys)),
            ("REPARTITION_BY_RANGE", count) if !keys.is_empty() => {
                steps.push(Step::RepartitionByRange(count, keys.into_iter().map(ascending).collect()))
            }
            ("COALESCE", Some(count)) if keys.is_empty() => steps.push(Step::Coalesce(count)),
            ("REPARTITION_BY_RANGE", _) => refuse!("the hint {hint} needs columns to order by"),
            ("COALESCE", _) => refuse!("the hint {hint} takes just a number of partitions"),
            _ => warnings.push(format!(
                "the hint {hint} is ignored. The hints that count are REPARTITION, REPARTITION_BY_RANGE and COALESCE."
            )),
        }
    }
    Ok(steps)
}
