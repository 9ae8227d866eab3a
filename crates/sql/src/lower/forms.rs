//! Operators and special forms as plain calls, and the refusal of syntax that Spark does not have.

use bucketry_layout::refuse;
use sqlparser::ast::*;

use super::{call, literals, naming, string, using};
use crate::Result;

fn negated_if(negated: bool, expr: Expr) -> Expr {
    if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(Expr::Nested(Box::new(expr))) } } else { expr }
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

fn operator_function(op: &BinaryOperator) -> Option<&'static str> {
    use BinaryOperator::*;
    Some(match op {
        Plus => "__add",
        Minus => "__subtract",
        Multiply => "__multiply",
        Divide => "__divide",
        Modulo => "mod",
        MyIntegerDivide => "div",
        StringConcat => "concat",
        BitwiseAnd => "__and",
        BitwiseOr => "__or",
        BitwiseXor => "__xor",
        PGBitwiseShiftLeft => "shiftleft",
        PGBitwiseShiftRight => "shiftright",
        Spaceship => "equal_null",
        Regexp => "rlike",
        _ => return None,
    })
}

/// Rewrites the top of an expression. Its children are rewritten afterwards.
pub fn to_call(slot: &mut Expr) -> Result<()> {
    use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    *slot = match std::mem::replace(slot, Expr::value(Value::Null)) {
        Expr::BinaryOp { left, op, right } => match operator_function(&op) {
            Some(name) => call(name, vec![*left, *right]),
            None if matches!(op, And | Or | Eq | NotEq | Gt | GtEq | Lt | LtEq) => Expr::BinaryOp { left, op, right },
            None => refuse!("the operator {op} is not supported"),
        },
        Expr::UnaryOp { op, expr } => match (op, *expr) {
            (UnaryOperator::Minus, Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. })) => {
                Expr::value(Value::Number(format!("-{digits}"), false))
            }
            // In `-1::STRING` the sign belongs to the number.
            (UnaryOperator::Minus, Expr::Cast { kind: CastKind::DoubleColon, expr, data_type, .. })
                if matches!(*expr, Expr::Value(ValueWithSpan { value: Value::Number(..), .. })) =>
            {
                call("__cast", vec![Expr::UnaryOp { op, expr }, string(data_type.to_string())])
            }
            (UnaryOperator::Minus, expr) => call("negative", vec![expr]),
            (UnaryOperator::Plus, expr) => call("positive", vec![expr]),
            (UnaryOperator::BitwiseNot, expr) => call("__not", vec![expr]),
            (UnaryOperator::Not | UnaryOperator::BangNot, expr) => negated_if(true, expr),
            (op, _) => refuse!("the operator {op} is not supported"),
        },
        Expr::Cast { kind, expr, data_type, .. } => call(
            if matches!(kind, CastKind::TryCast) { "__try_cast" } else { "__cast" },
            vec![*expr, string(data_type.to_string())],
        ),
        Expr::TypedString(TypedString { data_type, value, .. }) => {
            call("__cast", vec![Expr::Value(value), string(data_type.to_string())])
        }
        Expr::Interval(interval) => literals::interval(&interval)?,
        Expr::Between { expr, negated, low, high } => {
            negated_if(negated, binary(binary((*expr).clone(), GtEq, *low), And, binary(*expr, LtEq, *high)))
        }
        Expr::Case { operand: Some(operand), conditions, else_result, case_token, end_token } => {
            let searched = |CaseWhen { condition, result }| CaseWhen {
                condition: binary((*operand).clone(), Eq, condition),
                result,
            };
            Expr::Case {
                operand: None,
                conditions: conditions.into_iter().map(searched).collect(),
                else_result,
                case_token,
                end_token,
            }
        }
        Expr::Like { any: false, negated, expr, pattern, escape_char } => {
            like("like", negated, *expr, *pattern, escape_char)
        }
        Expr::ILike { any: false, negated, expr, pattern, escape_char } => {
            like("ilike", negated, *expr, *pattern, escape_char)
        }
        Expr::RLike { negated, expr, pattern, .. } => negated_if(negated, call("rlike", vec![*expr, *pattern])),
        Expr::Substring { expr, substring_from, substring_for, .. } => call(
            "substring",
            [Some(expr), substring_from, substring_for].into_iter().flatten().map(|part| *part).collect(),
        ),
        Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
            let name = match trim_where {
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
                _ => "__trim",
            };
            call(
                name,
                trim_what
                    .into_iter()
                    .map(|what| *what)
                    .chain([*expr])
                    .chain(trim_characters.into_iter().flatten())
                    .collect(),
            )
        }
        Expr::Position { expr, r#in } => call("locate", vec![*expr, *r#in]),
        Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => call(
            "__overlay",
            [expr, overlay_what, overlay_from].into_iter().chain(overlay_for).map(|part| *part).collect(),
        ),
        Expr::Extract { field, expr, .. } => call("date_part", vec![string(field.to_string()), *expr]),
        Expr::Ceil { expr, field } => rounding("__ceil", *expr, field)?,
        Expr::Floor { expr, field } => rounding("__floor", *expr, field)?,
        Expr::CompoundFieldAccess { root, access_chain } => access(*root, access_chain)?,
        Expr::Function(function) if function.name.to_string().eq_ignore_ascii_case("struct") => {
            let named = super::arguments(&function)?.into_iter().enumerate().flat_map(|(at, member)| match member {
                Expr::Named { expr, name } => [string(name.value), *expr],
                member => {
                    [string(naming::column_name(&member).map_or(format!("col{}", at + 1), str::to_owned)), member]
                }
            });
            call("named_struct", named.collect())
        }
        Expr::Function(function) => Expr::Function(with_null_treatment(function)),
        other @ (Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::Value(_)
        | Expr::Nested(_)
        | Expr::Case { .. }
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsUnknown(_)
        | Expr::IsNotUnknown(_)
        | Expr::InList { .. }
        | Expr::InSubquery { .. }
        | Expr::Exists { .. }
        | Expr::Subquery(_)
        | Expr::GroupingSets(_)
        | Expr::Cube(_)
        | Expr::Rollup(_)) => other,
        other => refuse!("this kind of expression is not supported: {other}"),
    };
    Ok(())
}

/// `first(x, true)` is `first(x) IGNORE NULLS`.
fn with_null_treatment(mut function: Function) -> Function {
    let name = function.name.to_string().to_lowercase();
    if let FunctionArguments::List(list) = &mut function.args
        && ["first", "first_value", "last", "last_value", "any_value"].contains(&name.as_str())
        && let [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(flag)))] = &list.args[..]
        && let Value::Boolean(ignores) = flag.value
    {
        function.null_treatment = ignores.then_some(NullTreatment::IgnoreNulls);
        list.args.pop();
    }
    function
}

fn like(name: &str, negated: bool, text: Expr, pattern: Expr, escape: Option<Box<Expr>>) -> Expr {
    negated_if(negated, call(name, [text, pattern].into_iter().chain(escape.map(|escape| *escape)).collect()))
}

fn rounding(name: &str, value: Expr, field: CeilFloorKind) -> Result<Expr> {
    match field {
        CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) => Ok(call(name, vec![value])),
        _ => refuse!("{} with a scale is not supported", name.trim_start_matches('_')),
    }
}

/// `a.b[0].c`. The names before the first subscript stay one dotted name, since they may include a table's.
fn access(root: Expr, chain: Vec<AccessExpr>) -> Result<Expr> {
    chain.into_iter().try_fold(root, |known, step| {
        Ok(match (known, step) {
            (Expr::Identifier(first), AccessExpr::Dot(Expr::Identifier(next))) => {
                Expr::CompoundIdentifier(vec![first, next])
            }
            (Expr::CompoundIdentifier(parts), AccessExpr::Dot(Expr::Identifier(next))) => {
                Expr::CompoundIdentifier([parts, vec![next]].concat())
            }
            (known, AccessExpr::Dot(Expr::Identifier(member))) => {
                call("__subscript", vec![known, string(member.value)])
            }
            (known, AccessExpr::Subscript(Subscript::Index { index })) => call("__subscript", vec![known, index]),
            (_, step) => refuse!("the access {step} is not supported"),
        })
    })
}

/// Refuses clauses that the engine would ignore, and respells those that it knows in another form.
pub fn check_select(select: &mut Select) -> Result<()> {
    if select.into.is_some() || select.top.is_some() || select.prewhere.is_some() || !select.connect_by.is_empty() {
        refuse!("SELECT does not support INTO, TOP, PREWHERE or CONNECT BY");
    }
    if let GroupByExpr::Expressions(keys, modifiers) = &mut select.group_by {
        for modifier in std::mem::take(modifiers) {
            let each = std::mem::take(keys).into_iter().map(|key| vec![key]).collect();
            *keys = match modifier {
                GroupByWithModifier::Rollup => vec![Expr::Rollup(each)],
                GroupByWithModifier::Cube => vec![Expr::Cube(each)],
                other => refuse!("GROUP BY ... {other} is not supported"),
            };
        }
    }
    // In Spark a bare SEMI or ANTI join is a left one.
    for join in select.from.iter_mut().flat_map(|from| &mut from.joins) {
        match &join.join_operator {
            JoinOperator::Semi(constraint) => join.join_operator = JoinOperator::LeftSemi(constraint.clone()),
            JoinOperator::Anti(constraint) => join.join_operator = JoinOperator::LeftAnti(constraint.clone()),
            _ => {}
        }
    }
    Ok(())
}

pub fn check_table(table: &TableFactor) -> Result<()> {
    match table {
        TableFactor::NestedJoin { table_with_joins, .. }
            if table_with_joins.joins.iter().any(using::shares_columns) =>
        {
            refuse!("USING or NATURAL in a join in parentheses is not supported. Write it with ON.")
        }
        TableFactor::Derived { lateral: true, .. } => refuse!("LATERAL is not supported"),
        TableFactor::Table { sample: None, version: None, .. }
        | TableFactor::Derived { sample: None, .. }
        | TableFactor::NestedJoin { .. } => Ok(()),
        other => refuse!("this kind of table is not supported: {other}"),
    }
}
