//! Rewrites a query so that whatever Spark does in its own way is a call to a named function.
//!
//! Literals, casts, operators and special forms all become calls. Each call is then replaced by its definition: SQL
//! with `$1`, `$2` or `$*` for the arguments, in which dotted names such as `own.add` are the engine's primitives.
//! A function with no definition is an error, so a query can never reach an engine function that merely shares a name.

mod arrange;
mod forms;
mod literals;
mod naming;
mod using;

use std::collections::HashMap;
use std::ops::ControlFlow;

pub use arrange::{ARRANGEMENT_PREFIX, Step};
use bucketry_layout::refuse;
use sqlparser::ast::*;

use crate::tokens::{self, syntax_error};
use crate::{Error, Result};

/// The definitions of a function, for its different numbers of arguments.
pub type Definitions<'a> = &'a dyn Fn(&str) -> Vec<&'static str>;

pub struct Lowered {
    pub query: Box<Query>,
    /// The name to show for an output column, by the lower-case name that it is planned under.
    pub names: HashMap<String, String>,
    /// What to do to the subquery whose alias is [`ARRANGEMENT_PREFIX`] and a position in this list.
    pub arrangements: Vec<Vec<Step>>,
    pub warnings: Vec<String>,
}

pub fn lower(query: crate::Query, definitions: Definitions) -> Result<Lowered> {
    let mut query = query.tree;
    let mut lowering = Lowering {
        definitions,
        names: HashMap::new(),
        arrangements: Vec::new(),
        warnings: Vec::new(),
        in_definition: false,
    };
    lowering.visit(&mut query)?;
    mark_for_typing(&mut query);
    for step in lowering.arrangements.iter_mut().flatten() {
        match step {
            Step::Repartition(_, keys) => mark_for_typing(keys),
            Step::RepartitionByRange(_, keys) | Step::SortWithin(keys) => mark_for_typing(keys),
            Step::Coalesce(_) | Step::LeadWith(_) => {}
        }
    }
    Ok(Lowered { query, names: lowering.names, arrangements: lowering.arrangements, warnings: lowering.warnings })
}

/// The operator that follows each expression whose meaning depends on its arguments' types. An engine's hook for
/// operators sees the planned expression and its schema, and can so give it Spark's type before anything builds on it.
pub const TYPING: BinaryOperator = BinaryOperator::Overlaps;

fn mark_for_typing(node: &mut impl VisitMut) {
    let _ = visit_expressions_mut(node, |expr| {
        if matches!(
            expr,
            Expr::Function(_)
                | Expr::Case { .. }
                | Expr::InList { .. }
                | Expr::InSubquery { .. }
                | Expr::IsDistinctFrom(..)
                | Expr::IsNotDistinctFrom(..)
        ) {
            let left = Box::new(std::mem::replace(expr, Expr::value(Value::Null)));
            *expr = Expr::BinaryOp { left, op: TYPING, right: Box::new(Expr::value(Value::Null)) };
        }
        ControlFlow::<()>::Continue(())
    });
}

struct Lowering<'a> {
    definitions: Definitions<'a>,
    names: HashMap<String, String>,
    arrangements: Vec<Vec<Step>>,
    warnings: Vec<String>,
    in_definition: bool,
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: name.split('.').map(Ident::new).collect::<Vec<_>>().into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

fn string(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

/// The arguments of a call. The star of `count(*)` counts as 1.
fn arguments(function: &Function) -> Result<Vec<Expr>> {
    let FunctionArguments::List(list) = &function.args else {
        return Ok(if let FunctionArguments::Subquery(query) = &function.args {
            vec![Expr::Subquery(query.clone())]
        } else {
            Vec::new()
        });
    };
    let argument = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr.clone()),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if function.name.to_string().eq_ignore_ascii_case("count") => {
            Ok(Expr::value(Value::Number("1".into(), false)))
        }
        other => refuse!("the argument {other} of {} is not supported", function.name),
    };
    list.args.iter().map(argument).collect()
}

impl Lowering<'_> {
    fn visit(&mut self, node: &mut impl VisitMut) -> Result<()> {
        node.visit(self).break_value().map_or(Ok(()), Err)
    }

    /// The definition of a call, with its arguments put in.
    fn expand(&mut self, function: &Function) -> Result<Expr> {
        let (name, given) = (function.name.to_string().to_lowercase().replace('`', ""), arguments(function)?);
        let definitions = (self.definitions)(&name);
        let fits = |definition: &&str| {
            let highest = (1..10).rfind(|number| definition.contains(&format!("${number}"))).unwrap_or(0);
            if definition.contains("$*") { true } else { highest == given.len() }
        };
        let Some(definition) = definitions.iter().copied().find(fits) else {
            if definitions.is_empty() {
                refuse!("the function {name} is not supported. docs/sql.md lists those that are.");
            }
            refuse!("the function {name} is not supported with {} arguments", given.len());
        };
        let all = (1..=given.len()).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ");
        let raw = tokens::raw(&definition.replace("$*", &all))?;
        let mut expr = tokens::parser(tokens::decoded(&raw)?).parse_expr().map_err(syntax_error)?;
        let outer = std::mem::replace(&mut self.in_definition, true);
        self.visit(&mut expr)?;
        self.in_definition = outer;

        let modifiers = match &function.args {
            FunctionArguments::List(list) => (list.duplicate_treatment, list.clauses.clone()),
            _ => (None, Vec::new()),
        };
        let mut is_aggregate = false;
        let _ = visit_expressions_mut(&mut expr, |expr| {
            match expr {
                Expr::Value(ValueWithSpan { value: Value::Placeholder(number), .. }) => {
                    if let Some(argument) = number[1..].parse().ok().and_then(|number: usize| given.get(number - 1)) {
                        *expr = Expr::Nested(Box::new(argument.clone()));
                    }
                }
                Expr::Function(inner) if inner.name.to_string().starts_with("agg.") => {
                    is_aggregate = true;
                    inner.over = inner.over.take().or(function.over.clone());
                    inner.null_treatment = inner.null_treatment.or(function.null_treatment);
                    inner.filter =
                        inner.filter.take().into_iter().chain(function.filter.clone()).reduce(|left, right| {
                            Box::new(Expr::BinaryOp {
                                left,
                                op: BinaryOperator::And,
                                right: Box::new(Expr::Nested(right)),
                            })
                        });
                    if let FunctionArguments::List(list) = &mut inner.args {
                        list.duplicate_treatment = list.duplicate_treatment.or(modifiers.0);
                    }
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
        let has_modifiers = function.over.is_some() || function.filter.is_some() || modifiers.0.is_some();
        if (has_modifiers && !is_aggregate) || !modifiers.1.is_empty() || !function.within_group.is_empty() {
            refuse!("{name} does not support the clauses that it is called with");
        }
        Ok(expr)
    }

    fn after_expr(&mut self, expr: &mut Expr) -> Result<()> {
        if let Expr::Function(function) = expr {
            if let Some(WindowType::WindowSpec(window)) = &mut function.over {
                literals::restore_frame(window);
            }
            if function.name.0.len() > 1 && !self.in_definition {
                refuse!("the function {} is not supported", function.name);
            }
            // The engine knows its one generator only by this plain name.
            if function.name.0.len() == 1 && !(self.in_definition && function.name.to_string() == "unnest") {
                *expr = self.expand(&function.clone())?;
            }
        } else if let Some(literal) = literals::typed(expr)? {
            *expr = literal;
        }
        Ok(())
    }
}

impl VisitorMut for Lowering<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if matches!(*query.body, SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_)) {
            return ControlFlow::Break(Error(
                "UPDATE, DELETE and MERGE are not supported, nor INSERT within a query".into(),
            ));
        }
        naming::expand_order_by_all(query);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            keys.iter_mut().for_each(|key| literals::restore(&mut key.expr));
        }
        if query.with.as_ref().is_some_and(|with| with.recursive) {
            return ControlFlow::Break(Error("WITH RECURSIVE is not supported".to_owned()));
        }
        flow(arrange::extract_all(&mut query.body, &mut self.arrangements, &mut self.warnings))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        naming::name_columns(select, &mut self.names);
        using::qualify_keys(select);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            keys.iter_mut().for_each(literals::restore);
        }
        for NamedWindowDefinition(_, window) in &mut select.named_window {
            if let NamedWindowExpr::WindowSpec(window) = window {
                literals::restore_frame(window);
            }
        }
        flow(forms::check_select(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        naming::name_table_columns(table, &mut self.names);
        flow(forms::check_table(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(forms::to_call(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(self.after_expr(expr))
    }
}
