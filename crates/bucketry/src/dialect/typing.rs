//! Spark's implicit casts in ANSI mode, and the hook that applies them as each expression is planned.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use bucketry_layout::text::Tz;
use bucketry_layout::types;
use bucketry_sql::lower::TYPING;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result, TableReference};
use datafusion::logical_expr::expr::{InList, InSubquery};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, LogicalPlanBuilder, Operator, binary_expr, lit};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::kernel::{Kernel, fail};
use super::numbers;
use super::{DAY_TIME, cast, collections, engine_type, functions, guards};

#[derive(Debug)]
pub struct Typing {
    pub zone: Tz,
}

/// What a primitive knows of the place where it is called.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub schema: &'a DFSchema,
    pub zone: Tz,
}

/// The Spark type of an engine type. An untyped NULL and an interval of whole days keep theirs.
pub fn spark_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Null => DataType::Null,
        DataType::List(element) => types::array_of(spark_type(element.data_type())),
        DataType::Struct(members) => DataType::Struct(
            members.iter().map(|member| types::field(member.name(), spark_type(member.data_type()))).collect(),
        ),
        DataType::Map(entry, _) => {
            let (key, value) = types::map_parts(entry);
            types::map_of(spark_type(key), spark_type(value))
        }
        other => types::to_spark(other).unwrap_or_else(|_| other.clone()),
    }
}

/// The decimal that holds every value of an exact type.
pub fn as_decimal(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (20, 0),
        DataType::Decimal128(precision, scale) => ((*precision).into(), (*scale).into()),
        _ => return None,
    })
}

/// The type that Spark casts two operands to.
pub fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8, other) | (other, Utf8) if other.is_integer() => Int64,
        (Utf8, other) | (other, Utf8) if other.is_numeric() => Float64,
        (Utf8, other @ (Boolean | Date32 | Timestamp(..) | Binary))
        | (other @ (Boolean | Date32 | Timestamp(..) | Binary), Utf8) => other.clone(),
        _ if left.is_integer() && right.is_integer() => types::unite(left, right)?,
        _ if left.is_numeric() && right.is_numeric() => match as_decimal(left).zip(as_decimal(right)) {
            Some((left, right)) => {
                let whole = (left.0 - left.1).max(right.0 - right.1);
                let scale = left.1.max(right.1).min(38 - whole);
                Decimal128((whole + scale) as u8, scale as i8)
            }
            None => Float64,
        },
        (Date32, other @ Timestamp(..)) | (other @ Timestamp(..), Date32) => other.clone(),
        (Timestamp(..), Timestamp(..)) => types::timestamp(),
        (Duration(_), days) | (days, Duration(_)) if *days == cast::DAYS => DAY_TIME,
        (List(left), List(right)) => types::array_of(common_type(left.data_type(), right.data_type())?),
        (Struct(left), Struct(right)) if left.len() == right.len() => {
            let member = |(left, right): (&Arc<Field>, &Arc<Field>)| {
                Some(types::field(left.name(), common_type(left.data_type(), right.data_type())?))
            };
            Struct(left.iter().zip(right).map(member).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

impl Scope<'_> {
    /// The engine's type. A key of USING is in both sides of its join and counts as the left one. If a name is
    /// truly ambiguous, the engine says so when it binds the expression.
    fn held_type(self, expr: &Expr) -> Result<DataType> {
        let leftmost = |part: Expr| {
            let bare = part.try_as_col().filter(|column| column.relation.is_none());
            let found =
                bare.and_then(|column| self.schema.columns_with_unqualified_name(&column.name).into_iter().next());
            Ok(found.map_or(Transformed::no(part), |column| Transformed::yes(Expr::Column(column))))
        };
        expr.get_type(self.schema).or_else(|_| expr.clone().transform_up(leftmost)?.data.get_type(self.schema))
    }

    pub fn type_of(self, expr: &Expr) -> Result<DataType> {
        Ok(spark_type(&self.held_type(expr)?))
    }

    pub fn cast(self, expr: Expr, to: &DataType) -> Result<Expr> {
        self.cast_with(expr, to, false)
    }

    /// With `or_null`, a value that does not fit becomes null.
    pub fn cast_with(self, expr: Expr, to: &DataType, or_null: bool) -> Result<Expr> {
        let (held, from, engine, zone) = (self.held_type(&expr)?, self.type_of(&expr)?, engine_type(to), self.zone);
        if held == engine {
            return Ok(expr);
        }
        cast::check(&from, to)?;
        // A literal that does not fit fails only if a row reaches it.
        if let Some(Ok(value)) =
            expr.as_literal().map(|value| cast::cast_array(&value.to_array()?, &engine, zone, or_null))
        {
            return Ok(lit(ScalarValue::try_from_array(&value, 0)?));
        }
        // The engine can reason about its own casts, so they serve where no value can change.
        let is_exact = !to.is_nested() && (from == *to || (from.is_numeric() && types::widens(&from, to)));
        if is_exact && !matches!(held, DataType::Timestamp(..)) {
            return Ok(datafusion::logical_expr::cast(expr, engine));
        }
        let name = format!("{}cast_to_{}", if or_null { "try_" } else { "" }, types::sql_name(to));
        Ok(Kernel::new(name, engine.clone(), move |arrays| cast::cast_array(&arrays[0], &engine, zone, or_null))
            .of(vec![expr]))
    }

    pub fn common_type<'e>(self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<DataType> {
        exprs.into_iter().try_fold(DataType::Null, |known, expr| common(&known, &self.type_of(expr)?))
    }

    /// Casts expressions to their common type.
    pub fn unify(self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let common = self.common_type(&exprs)?;
        exprs.into_iter().map(|expr| self.cast(expr, &common)).collect()
    }

    /// Like [`Scope::unify`], but leaves the first as it is where the others are literals that fit its type.
    /// That keeps a comparison with a column plain, so that it can prune.
    fn comparable(self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let (own, common) = (self.type_of(&exprs[0])?, self.common_type(&exprs)?);
        let narrowed = |expr: &Expr| {
            let wide = self.cast(expr.clone(), &common).ok()?.as_literal()?.to_array().ok()?;
            Some(lit(ScalarValue::try_from_array(&types::conform(&wide, &own).ok()?, 0).ok()?))
        };
        let are_exact = as_decimal(&own).is_some() && as_decimal(&common).is_some() && types::widens(&own, &common);
        match exprs[1..].iter().map(narrowed).collect::<Option<Vec<_>>>().filter(|_| are_exact) {
            Some(literals) => Ok(exprs.into_iter().take(1).chain(literals).collect()),
            None => self.unify(exprs),
        }
    }

    /// To Spark -0.0 equals 0.0, and Arrow orders it first. This makes them one, in nested values too.
    pub fn one_zero(self, expr: Expr) -> Result<Expr> {
        let own = self.held_type(&expr)?;
        let has_floats = types::has_leaf(&own, DataType::is_floating);
        Ok(if has_floats {
            Kernel::new("one_zero", own, |arrays| numbers::one_zero(&arrays[0])).of(vec![expr])
        } else {
            expr
        })
    }

    fn compare(self, left: Expr, op: Operator, right: Expr) -> Result<Expr> {
        let (op, pair) = match op.swap().filter(|_| left.as_literal().is_some()) {
            Some(swapped) => (swapped, vec![right, left]),
            None => (op, vec![left, right]),
        };
        let pair = self.comparable(pair)?;
        // The engine's comparison of plain floats knows about zeros already.
        let side =
            |side: &Expr| if self.type_of(side)?.is_nested() { self.one_zero(side.clone()) } else { Ok(side.clone()) };
        Ok(binary_expr(side(&pair[0])?, op, side(&pair[1])?))
    }

    fn resolve(self, expr: Expr) -> Result<Expr> {
        // The engine gives an alias to a call by any name but the function's own.
        Ok(match expr.unalias() {
            Expr::ScalarFunction(call) if call.func.name().starts_with("own.") => {
                functions::resolve(self, &call.func.name()["own.".len()..], call.args)?
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => self.compare(*left, op, *right)?,
            Expr::Case(Case { expr, when_then_expr, else_expr }) => {
                let common =
                    self.common_type(when_then_expr.iter().map(|(_, then)| then).chain(&else_expr).map(AsRef::as_ref))?;
                let branch = |(when, then): (Box<Expr>, Box<Expr>)| match self.type_of(&when)? {
                    DataType::Boolean | DataType::Null => Ok((when, Box::new(self.cast(*then, &common)?))),
                    other => fail!("a condition must be boolean, not {}", types::sql_name(&other)),
                };
                let otherwise = else_expr.map(|otherwise| self.cast(*otherwise, &common).map(Box::new)).transpose()?;
                let case = Case::new(expr, when_then_expr.into_iter().map(branch).collect::<Result<_>>()?, otherwise);
                if common == DataType::Boolean { guards::boolean_case(case) } else { Expr::Case(case) }
            }
            Expr::InList(InList { expr, list, negated }) => {
                let all = self.comparable([*expr].into_iter().chain(list).collect())?;
                let mut all = all.into_iter().map(|value| self.one_zero(value)).collect::<Result<Vec<_>>>()?;
                all.remove(0).in_list(all, negated)
            }
            Expr::InSubquery(InSubquery { expr, mut subquery, negated }) => {
                let inner = Scope { schema: &subquery.subquery.schema().clone(), ..self };
                let column = Expr::Column(inner.schema.qualified_field(0).into());
                let common = common(&self.type_of(&expr)?, &inner.type_of(&column)?)?;
                let wanted = inner.cast(column.clone(), &common)?;
                if wanted != column {
                    subquery.subquery =
                        LogicalPlanBuilder::from(subquery.subquery).project([wanted.alias("value")])?.build()?.into();
                }
                Expr::InSubquery(InSubquery::new(Box::new(self.cast(*expr, &common)?), subquery, negated))
            }
            Expr::AggregateFunction(mut call) if call.params.distinct => {
                call.params.args =
                    call.params.args.into_iter().map(|value| self.one_zero(value)).collect::<Result<_>>()?;
                // The library's list ignores DISTINCT.
                if call.func.name() == "collect_list" {
                    (call.func, call.params.distinct) = (datafusion_spark::function::aggregate::collect_set(), false);
                }
                Expr::AggregateFunction(call)
            }
            Expr::WindowFunction(mut window) => {
                let params = &mut window.params;
                for key in params.partition_by.iter_mut().chain(params.order_by.iter_mut().map(|key| &mut key.expr)) {
                    *key = self.one_zero(key.clone())?;
                }
                Expr::WindowFunction(window)
            }
            other => other,
        })
    }
}

pub fn common(left: &DataType, right: &DataType) -> Result<DataType> {
    match common_type(left, right) {
        Some(common) => Ok(common),
        None => fail!("{} and {} have no common type. Add a CAST.", types::sql_name(left), types::sql_name(right)),
    }
}

impl ExprPlanner for Typing {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let scope = Scope { schema, zone: self.zone };
        let op = match raw.op {
            TYPING => return scope.resolve(raw.left).map(PlannerResult::Planned),
            BinaryOperator::And => {
                return guards::short_circuit(raw.left, Operator::And, raw.right).map(PlannerResult::Planned);
            }
            BinaryOperator::Or => {
                return guards::short_circuit(raw.left, Operator::Or, raw.right).map(PlannerResult::Planned);
            }
            BinaryOperator::Eq => Operator::Eq,
            BinaryOperator::NotEq => Operator::NotEq,
            BinaryOperator::Lt => Operator::Lt,
            BinaryOperator::LtEq => Operator::LtEq,
            BinaryOperator::Gt => Operator::Gt,
            BinaryOperator::GtEq => Operator::GtEq,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        scope.compare(raw.left, op, raw.right).map(PlannerResult::Planned)
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        members: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let schema = DFSchema::new_with_metadata(
            vec![(qualifier.cloned(), Arc::new(field.clone()))],
            arrow::datatypes::Metadata::default(),
        )?;
        let (scope, column) =
            (Scope { schema: &schema, zone: self.zone }, Expr::Column(Column::from((qualifier, field))));
        members
            .iter()
            .try_fold(column, |known, member| collections::subscript(scope, known, lit(member)))
            .map(|value| PlannerResult::Planned(value.alias(members.last().cloned().unwrap_or_default())))
    }
}
