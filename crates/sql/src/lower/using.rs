//! Joins with USING. To Spark each key is one column, the left side's, and comes first in `*`.

use std::ops::ControlFlow;

use bucketry_layout::refuse;
use sqlparser::ast::*;

use crate::Result;

fn constraint(join: &Join) -> Option<&JoinConstraint> {
    match &join.join_operator {
        JoinOperator::Join(shape)
        | JoinOperator::Inner(shape)
        | JoinOperator::Left(shape)
        | JoinOperator::LeftOuter(shape)
        | JoinOperator::Right(shape)
        | JoinOperator::RightOuter(shape)
        | JoinOperator::FullOuter(shape)
        | JoinOperator::Semi(shape)
        | JoinOperator::LeftSemi(shape)
        | JoinOperator::Anti(shape)
        | JoinOperator::LeftAnti(shape) => Some(shape),
        _ => None,
    }
}

pub fn shares_columns(join: &Join) -> bool {
    matches!(constraint(join), Some(JoinConstraint::Using(_) | JoinConstraint::Natural))
}

/// The keys of a join with USING, in lower case.
fn keys(join: &Join) -> Vec<String> {
    let Some(JoinConstraint::Using(names)) = constraint(join) else { return Vec::new() };
    names.iter().map(|name| name.to_string().to_ascii_lowercase()).collect()
}

/// The keys that lead the select list's `*`. Forms whose keys the engine would take from the wrong side are refused.
pub fn leading_columns(select: &Select) -> Result<Vec<String>> {
    let (mut shared, star) =
        (Vec::new(), select.projection.iter().position(|item| matches!(item, SelectItem::Wildcard(_))));
    for join in select.from.iter().flat_map(|from| &from.joins).filter(|join| shares_columns(join)) {
        if matches!(
            join.join_operator,
            JoinOperator::Right(_) | JoinOperator::RightOuter(_) | JoinOperator::FullOuter(_)
        ) {
            refuse!(
                "a right or full join with USING or NATURAL is not supported. Write it with ON, and coalesce the keys."
            );
        }
        let own = keys(join);
        match star {
            None => continue,
            Some(_) if own.is_empty() => refuse!("* over a NATURAL join is not supported. Name the keys with USING."),
            Some(at) if at > 0 || select.from.len() > 1 => {
                refuse!("this form of * over a join with USING is not supported. Name the columns.")
            }
            Some(_) => shared.retain(|known| !own.contains(known)),
        }
        shared.splice(..0, own);
    }
    Ok(shared)
}

/// Puts the first table's name before the keys of its join in WHERE, where the engine finds a bare key ambiguous.
pub fn qualify_keys(select: &mut Select) {
    let [TableWithJoins { relation, joins }] = &select.from[..] else { return };
    let table = match relation {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(&alias.name)
        }
        TableFactor::Table { name, .. } => name.0.last().and_then(ObjectNamePart::as_ident),
        _ => None,
    };
    if let (Some(table), Some(join)) = (table, joins.first()) {
        let _ =
            VisitMut::visit(&mut select.selection, &mut Qualifier { table: table.clone(), keys: keys(join), depth: 0 });
    }
}

struct Qualifier {
    table: Ident,
    keys: Vec<String>,
    /// Inside a subquery a name may be that query's own.
    depth: usize,
}

impl VisitorMut for Qualifier {
    type Break = ();

    fn pre_visit_query(&mut self, _query: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _query: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Identifier(name) = expr
            && self.depth == 0
            && self.keys.contains(&name.value.to_ascii_lowercase())
        {
            *expr = Expr::CompoundIdentifier(vec![self.table.clone(), name.clone()]);
        }
        ControlFlow::Continue(())
    }
}
