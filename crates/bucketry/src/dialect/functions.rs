//! The functions that a query may call, which `functions.sql` defines, and the primitives that those definitions use.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, Int32Array};
use arrow::datatypes::DataType;
use bucketry_layout::{hash, types};
use datafusion::common::Result;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{AggregateUDF, Expr, Operator, ScalarUDF, WindowUDF, lit};
use datafusion::{functions, functions_aggregate, functions_nested};
use datafusion_spark::function as spark;

use super::arithmetic::{self, Operation};
use super::kernel::{Kernel, PARTITION_ID, constant_text, fail};
use super::numbers::{self, Rounding};
use super::totals::Total;
use super::typing::{Scope, common};
use super::{collections, dates, strings};
use crate::error::engine;

pub fn definitions(name: &str) -> Vec<&'static str> {
    static ALL: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
        let lines = include_str!("functions.sql").lines().filter(|line| !line.starts_with("--"));
        let each_name = |(names, definition): (&'static str, _)| names.split(' ').map(move |name| (name, definition));
        lines.filter_map(|line| line.split_once(" = ")).flat_map(each_name).collect()
    });
    ALL.iter().filter(|(known, _)| *known == name).map(|(_, definition)| *definition).collect()
}

pub fn scalar(name: &str) -> Option<Arc<ScalarUDF>> {
    static ENGINE: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(SessionStateDefaults::default_scalar_functions);
    static SPARK: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(datafusion_spark::all_default_scalar_functions);
    let (library, name) = match name.split_once('.')? {
        ("own", _) => return Some(Arc::new(Kernel::placeholder(name, DataType::Null).into())),
        ("df", name) => (&ENGINE, name),
        ("spark", name) => (&SPARK, name),
        _ => return None,
    };
    library
        .iter()
        .find(|function| function.name() == name || function.aliases().iter().any(|alias| alias == name))
        .cloned()
}

pub fn aggregate(name: &str) -> Option<Arc<AggregateUDF>> {
    match name.strip_prefix("agg.")? {
        name @ ("sum" | "avg") => Some(Arc::new(Total::new(name == "avg").into())),
        "count" => Some(functions_aggregate::count::count_udaf()),
        name => {
            let mut all = datafusion_spark::all_default_aggregate_functions()
                .into_iter()
                .chain(SessionStateDefaults::default_aggregate_functions());
            all.find(|function| function.name() == name)
        }
    }
}

pub fn window(name: &str) -> Option<Arc<WindowUDF>> {
    let name = name.strip_prefix("agg.")?;
    SessionStateDefaults::default_window_functions().into_iter().find(|function| function.name() == name)
}

fn operation(name: &str) -> Option<Operation> {
    use Operation::*;
    [Add, Subtract, Multiply, Divide, Quotient, Remainder, Modulus]
        .into_iter()
        .find(|known| format!("{known:?}").eq_ignore_ascii_case(name))
}

/// The expression for a call of `own.<name>`.
pub fn resolve(scope: Scope, name: &str, all: Vec<Expr>) -> Result<Expr> {
    let (or_null, base) = name.strip_prefix("try_").map_or((false, name), |base| (true, base));
    // These take any number of arguments.
    match base {
        "array" => return collections::array(scope, all),
        "map" => return collections::map(scope, all),
        "concat" => return collections::concat(scope, all),
        "zone" => return Ok(lit(scope.zone.name())),
        PARTITION_ID => return Ok(Kernel::placeholder(PARTITION_ID, DataType::Int32).of(vec![lit(0)])),
        _ => {}
    }
    let mut arguments = all.into_iter();
    let (Some(first), mut rest) = (arguments.next(), arguments.collect::<Vec<_>>()) else {
        fail!("{name} needs an argument")
    };
    let with_first = |first, rest: Vec<Expr>| [first].into_iter().chain(rest).collect::<Vec<_>>();
    if let Some(operation) = operation(base) {
        return arithmetic::resolve(scope, operation, first, rest.remove(0), or_null);
    }
    match (base, &rest[..]) {
        ("cast", [to]) => {
            scope.cast_with(first, &types::parse_type(constant_text(to, "a type")?).map_err(engine)?, or_null)
        }
        // A cast of a literal is no literal to the rules of decimal arithmetic.
        ("explicit", _) if first.as_literal().is_some() && scope.type_of(&first)?.is_integer() => {
            Ok(datafusion::logical_expr::cast(first.clone(), scope.type_of(&first)?))
        }
        ("explicit", _) => Ok(first),
        ("only", [allowed, value]) => {
            let (allowed, own) = (constant_text(allowed, "a list of types")?, types::sql_name(&scope.type_of(value)?));
            if !allowed.split(' ').any(|kind| own == kind || (kind.ends_with('<') && own.starts_with(kind))) {
                fail!("{} is not supported for {own}", constant_text(&first, "a name")?);
            }
            Ok(value.clone())
        }
        ("or_fail", [value, message]) => {
            let message = constant_text(message, "a message")?.to_owned();
            let check = move |arrays: &[ArrayRef]| match (0..arrays[0].len())
                .any(|row| arrays[0].is_null(row) && arrays[1].is_valid(row))
            {
                true => fail!("{message}"),
                false => Ok(arrays[0].clone()),
            };
            Ok(Kernel::new("or_fail", super::engine_type(&scope.type_of(&first)?), check)
                .of(vec![first, value.clone()]))
        }
        ("xxhash64", _) => {
            let all = with_first(first, rest);
            for kind in all.iter().map(|argument| scope.type_of(argument)) {
                // The library hashes a wide decimal unlike Spark.
                let kind = kind?;
                if types::has_leaf(&kind, |leaf| {
                    matches!(leaf, DataType::Decimal128(19.., _) | DataType::Interval(_) | DataType::Duration(_))
                }) || !hash::is_hashable(&kind)
                {
                    fail!("xxhash64 is not supported for {}", types::sql_name(&kind));
                }
            }
            Ok(spark::hash::xxhash64().call(all))
        }
        ("format_string", _) => {
            // The library rounds and prints fractions unlike Java.
            let exact = |value: Expr| match scope.type_of(&value)? {
                kind if kind.is_integer() || matches!(kind, DataType::Utf8 | DataType::Boolean | DataType::Null) => {
                    Ok(value)
                }
                kind => fail!(
                    "format_string is not supported for {}. Cast the value to a string first.",
                    types::sql_name(&kind)
                ),
            };
            Ok(spark::string::format_string()
                .call(with_first(first, rest).into_iter().map(exact).collect::<Result<_>>()?))
        }
        ("elt", [_, ..]) => {
            let choices = rest.into_iter().map(|choice| scope.cast(choice, &DataType::Utf8)).collect::<Result<_>>()?;
            collections::element(
                scope,
                collections::array(scope, choices)?,
                arithmetic::resolve(scope, Operation::Subtract, scope.cast(first, &DataType::Int32)?, lit(1), false)?,
                0,
                false,
            )
        }
        ("from_utc" | "to_utc", [zone]) => dates::shift(scope, first, zone, base == "to_utc"),
        ("typeof", _) => match scope.type_of(&first)? {
            DataType::Interval(_) | DataType::Duration(_) => fail!("typeof an interval is not supported"),
            own => Ok(lit(types::sql_name(&own))),
        },
        ("text", _) if scope.type_of(&first)? == DataType::Binary => Ok(first),
        ("text", _) => scope.cast(first, &DataType::Utf8),
        ("utf8", _) => Ok(datafusion::logical_expr::cast(scope.cast(first, &DataType::Utf8)?, DataType::Utf8)),
        ("like_first", [other]) => scope.cast(other.clone(), &scope.type_of(&first)?),
        ("coalesce", _) => Ok(functions::core::coalesce().call(scope.unify(with_first(first, rest))?)),
        ("array_repeat", [count]) => {
            let repeated =
                spark::array::array_repeat().call(vec![first.clone(), scope.cast(count.clone(), &DataType::Int64)?]);
            if scope.type_of(&first)?.is_nested() {
                fail!("array_repeat of a nested value is not supported")
            } else {
                Ok(repeated)
            }
        }
        ("greatest", [_, ..]) => Ok(functions::core::greatest().call(scope.unify(with_first(first, rest))?)),
        ("least", [_, ..]) => Ok(functions::core::least().call(scope.unify(with_first(first, rest))?)),
        ("hash", _) => {
            let evaluate = |arrays: &[ArrayRef]| {
                Ok(Arc::new(Int32Array::from(hash::hash(arrays, arrays[0].len()).map_err(engine)?)) as _)
            };
            let as_stored = |value: Expr| {
                if scope.type_of(&value)? == super::cast::DAYS {
                    scope.cast(value, &super::DAY_TIME)
                } else {
                    Ok(value)
                }
            };
            let all = with_first(first, rest).into_iter().map(as_stored).collect::<Result<Vec<_>>>()?;
            let kinds = all
                .iter()
                .map(|argument| Ok(types::sql_name(&scope.type_of(argument)?)))
                .collect::<Result<Vec<_>>>()?;
            Ok(Kernel::new(format!("hash[{}]", kinds.join(", ")), DataType::Int32, evaluate).of(all))
        }

        ("numeric", _) => Ok(numbers::numeric(scope, first)?.0),
        ("one_zero", _) => scope.one_zero(first),
        ("tidy", _) => numbers::tidy(scope, first),
        ("negative", _) => numbers::negative(scope, first),
        ("abs", _) => numbers::abs(scope, first),
        ("round", _) => numbers::round(scope, Rounding::HalfUp, first, rest.first()),
        ("bround", _) => numbers::round(scope, Rounding::HalfEven, first, rest.first()),
        ("floor", _) => numbers::round(scope, Rounding::Floor, first, None),
        ("ceil", _) => numbers::round(scope, Rounding::Ceiling, first, None),
        ("and", _) => numbers::bitwise(scope, Operator::BitwiseAnd, with_first(first, rest)),
        ("or", _) => numbers::bitwise(scope, Operator::BitwiseOr, with_first(first, rest)),
        ("xor", _) => numbers::bitwise(scope, Operator::BitwiseXor, with_first(first, rest)),
        ("extreme", _) => numbers::extreme(scope, first),

        ("like" | "ilike", [_] | [_, _]) => strings::like(scope, base == "ilike", with_first(first, rest)),
        ("rlike", [pattern]) => strings::matches(scope, first, pattern),
        ("regexp_extract", [pattern, group]) => strings::extract(scope, first, pattern, group),
        ("regexp_replace", [pattern, replacement]) => strings::replace(scope, first, pattern, replacement),
        ("split", [pattern, limit]) => strings::split(scope, first, pattern, limit),
        ("locate", _) => strings::locate(scope, with_first(first, rest)),
        ("initcap", _) => strings::initcap(scope, first),
        ("concat_ws", _) => {
            let text = |part: Expr| {
                let is_list = scope.type_of(&part)?.is_nested();
                scope.cast(part, &if is_list { types::array_of(DataType::Utf8) } else { DataType::Utf8 })
            };
            Ok(spark::string::concat_ws().call(with_first(first, rest).into_iter().map(text).collect::<Result<_>>()?))
        }
        ("reverse", _) if scope.type_of(&first)?.is_nested() => {
            Ok(functions_nested::reverse::array_reverse_udf().call(vec![first]))
        }
        ("reverse", _) => Ok(functions::unicode::reverse().call(vec![scope.cast(first, &DataType::Utf8)?])),

        ("interval", [amount]) => dates::interval(
            constant_text(&first, "a unit")?,
            constant_text(amount, "an amount")?.parse().unwrap_or_default(),
        ),
        ("parse", [pattern]) => dates::parse(scope, first, pattern, or_null),
        ("format", [pattern]) => dates::format(scope, first, pattern),
        ("part", _) => dates::part(scope, &first, rest.remove(0)),
        ("truncate", _) => dates::truncate(scope, &first, rest.remove(0)),
        ("from_count", [factor]) => dates::from_count(scope, first, factor),

        ("subscript", _) => collections::subscript(scope, first, rest.remove(0)),
        ("element_at", _) => collections::element(scope, first, rest.remove(0), 1, or_null),
        ("get", _) => collections::element(scope, first, rest.remove(0), 0, true),
        // The library gives -1 for null, as Spark does only outside ANSI mode.
        ("size", _) => {
            datafusion::logical_expr::when(first.clone().is_not_null(), spark::collection::size().call(vec![first]))
                .end()
        }
        ("array_contains", [value]) => {
            let DataType::List(element) = scope.type_of(&first)? else {
                fail!("array_contains takes an array; other values are not supported")
            };
            let shared = common(element.data_type(), &scope.type_of(value)?)?;
            let value = datafusion::logical_expr::cast(scope.cast(value.clone(), &shared)?, shared.clone());
            Ok(spark::array::spark_array_contains()
                .call(vec![scope.one_zero(scope.cast(first, &types::array_of(shared))?)?, scope.one_zero(value)?]))
        }
        _ => fail!("the function {name} is not supported with {} arguments", rest.len() + 1),
    }
}
