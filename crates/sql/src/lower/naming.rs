//! The names of output columns. Queries are planned in lower case, and these restore what Spark would show.

use std::collections::{HashMap, HashSet};

use sqlparser::ast::*;

use super::arguments;

/// The last part of a column's name.
pub fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(parts) => Some(&parts.last()?.value),
        Expr::Nested(inner) => column_name(inner),
        _ => None,
    }
}

/// An expression as Spark names its column, such as `count(1)` or `(a + 1)`.
fn pretty(expr: &Expr) -> String {
    match expr {
        _ if column_name(expr).is_some() => column_name(expr).unwrap_or_default().to_owned(),
        Expr::Nested(inner) => pretty(inner),
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => text.clone(),
        Expr::BinaryOp { left, op, right } => format!("({} {op} {})", pretty(left), pretty(right)),
        Expr::UnaryOp { op, expr } if !matches!(**expr, Expr::Value(_)) => format!("({op} {})", pretty(expr)),
        Expr::Function(function) if function.name.to_string().eq_ignore_ascii_case("explode") => "col".to_owned(),
        Expr::IsNull(inner) => format!("({} IS NULL)", pretty(inner)),
        Expr::IsNotNull(inner) => format!("({} IS NOT NULL)", pretty(inner)),
        Expr::Cast { expr, .. } if column_name(expr).is_some() => pretty(expr),
        Expr::Cast { expr, data_type, .. } => format!("CAST({} AS {data_type})", pretty(expr)),
        Expr::Function(function) if function.over.is_none() && function.filter.is_none() => {
            let distinct = matches!(&function.args, FunctionArguments::List(list) if list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
            let arguments: Vec<_> = arguments(function).unwrap_or_default().iter().map(pretty).collect();
            format!(
                "{}({}{})",
                function.name.to_string().to_lowercase(),
                if distinct { "DISTINCT " } else { "" },
                arguments.join(", ")
            )
        }
        other => other.to_string(),
    }
}

/// Gives every computed or repeated column an alias of its own, and records how each name was typed.
/// The outermost query is visited first, so its spelling wins.
pub fn name_columns(select: &mut Select, names: &mut HashMap<String, String>) {
    let mut seen = HashSet::new();
    let has_star = select
        .projection
        .iter()
        .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)));
    // A name that two different columns have is planned for neither, so that a reference to it fails.
    let aliased = |item: &SelectItem| {
        if let SelectItem::ExprWithAlias { expr, alias } = item {
            Some((alias.value.to_ascii_lowercase(), expr.clone()))
        } else {
            None
        }
    };
    let mut first_of_name = HashMap::new();
    for (name, expr) in select.projection.iter().filter_map(aliased) {
        if *first_of_name.entry(name.clone()).or_insert_with(|| expr.clone()) != expr {
            seen.insert(name);
        }
    }
    for item in &mut select.projection {
        let (expr, shown, planned) = match item {
            SelectItem::UnnamedExpr(expr) => {
                let planned = column_name(expr).filter(|_| !has_star).map(|_| expr.to_string().to_ascii_lowercase());
                (expr.clone(), pretty(expr), planned)
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                (expr.clone(), alias.value.clone(), Some(alias.value.to_ascii_lowercase()))
            }
            _ => continue,
        };
        if planned.is_some_and(|planned| seen.insert(planned)) {
            names.entry(shown.to_ascii_lowercase()).or_insert(shown);
        } else {
            let alias = format!("__column{}", names.len());
            *item = SelectItem::ExprWithAlias { expr, alias: Ident::new(&alias) };
            names.insert(alias, shown);
        }
    }
}

pub fn name_table_columns(table: &TableFactor, names: &mut HashMap<String, String>) {
    if let TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } = table {
        for column in &alias.columns {
            names.entry(column.name.value.to_ascii_lowercase()).or_insert_with(|| column.name.value.clone());
        }
    }
}

/// `ORDER BY ALL` sorts by every column of the select list.
pub fn expand_order_by_all(query: &mut Query) {
    if let (Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }), SetExpr::Select(select)) =
        (&mut query.order_by, query.body.as_ref())
        && let [key] = &keys[..]
        && matches!(&key.expr, Expr::Identifier(name) if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("all"))
        && select
            .projection
            .iter()
            .all(|item| matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. }))
    {
        let position =
            |at: usize| OrderByExpr { expr: Expr::value(Value::Number(at.to_string(), false)), ..key.clone() };
        *keys = (1..=select.projection.len()).map(position).collect();
    }
}
