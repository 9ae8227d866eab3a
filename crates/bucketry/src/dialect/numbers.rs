//! Functions of one number whose result type follows the argument's: signs, rounding and bits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::*;
use bucketry_layout::types;
use datafusion::common::Result;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::arithmetic::{self, Operation, power};
use super::kernel::{Kernel, fail, integer};
use super::typing::{Scope, as_decimal};

/// Strings and untyped nulls count as doubles.
pub fn numeric(scope: Scope, expr: Expr) -> Result<(Expr, DataType)> {
    match scope.type_of(&expr)? {
        DataType::Utf8 | DataType::Null => Ok((scope.cast(expr, &DataType::Float64)?, DataType::Float64)),
        own if own.is_numeric() => Ok((scope.cast(expr, &own)?, own)),
        other => fail!("this function takes a number; {} is not supported", types::sql_name(&other)),
    }
}

fn floats(array: &ArrayRef, change: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    let tidy = |value| Some(change(value)).filter(|changed| !changed.is_nan()).unwrap_or(f64::NAN);
    Ok(Arc::new(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().unary::<_, Float64Type>(tidy)))
}

/// Turns -0.0 into 0.0, at any depth.
pub fn one_zero(array: &ArrayRef) -> Result<ArrayRef> {
    types::map_arrays(array, &|leaf| match leaf.data_type() {
        own if own.is_floating() => Ok(cast(&floats(leaf, |value| value + 0.0)?, own)?),
        _ => Ok(leaf.clone()),
    })
}

/// Gives every NaN one bit pattern, which orders last.
pub fn tidy(scope: Scope, expr: Expr) -> Result<Expr> {
    let own = scope.type_of(&expr)?;
    Ok(Kernel::new("tidy", own, |arrays| floats(&arrays[0], |value| value)).of(vec![expr]))
}

pub fn negative(scope: Scope, expr: Expr) -> Result<Expr> {
    if scope.type_of(&expr)?.is_temporal() {
        return arithmetic::resolve(scope, Operation::Multiply, expr, lit(-1), false);
    }
    Ok(match numeric(scope, expr)? {
        (expr, own) if own.is_floating() => {
            Kernel::new("negative", own, |arrays| floats(&arrays[0], |value| -value)).of(vec![expr])
        }
        (expr, own) => {
            Kernel::new("negative", own, |arrays| Ok(arrow::compute::kernels::numeric::neg(&arrays[0])?)).of(vec![expr])
        }
    })
}

pub fn abs(scope: Scope, expr: Expr) -> Result<Expr> {
    Ok(datafusion::functions::math::abs().call(vec![numeric(scope, expr)?.0]))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
}

impl Rounding {
    /// `value / factor`, rounded.
    fn divide(self, value: i128, factor: i128) -> i128 {
        let (floor, rest) = (value.div_euclid(factor), value.rem_euclid(factor));
        let up = match (self, rest.cmp(&(factor - rest))) {
            (Self::Floor, _) => false,
            (Self::Ceiling, _) => rest > 0,
            (Self::HalfUp, std::cmp::Ordering::Equal) => value > 0,
            (Self::HalfEven, std::cmp::Ordering::Equal) => floor % 2 != 0,
            (_, side) => side.is_gt(),
        };
        floor + i128::from(up)
    }

    /// Rounds the digits that a float prints as.
    fn float(self, value: f64, places: i32) -> f64 {
        let printed = format!("{value:e}");
        let rounded = printed.split_once('e').and_then(|(mantissa, exponent)| {
            let own_places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32)
                - exponent.parse::<i32>().ok()?;
            let dropped = Some(own_places - places).filter(|&dropped| dropped > 0)?;
            format!("{}e{}", self.divide(mantissa.replace('.', "").parse().ok()?, power(dropped.min(38))), -places)
                .parse()
                .ok()
        });
        rounded.unwrap_or(value + 0.0)
    }
}

pub fn round(scope: Scope, mode: Rounding, expr: Expr, places: Option<&Expr>) -> Result<Expr> {
    let ((expr, own), is_whole) = (numeric(scope, expr)?, matches!(mode, Rounding::Floor | Rounding::Ceiling));
    let Some(places) = places.map_or(Some(0), integer).map(|places| places.clamp(-400, 400) as i32) else {
        fail!("a number of places that is not a literal is not supported");
    };
    let name = format!("round_{mode:?}_{places}").to_lowercase();
    let Some((precision, scale)) = as_decimal(&own) else {
        return Ok(if is_whole {
            let whole = move |value: f64| if mode == Rounding::Floor { value.floor() } else { value.ceil() };
            let rounded = Kernel::new(name, DataType::Float64, move |arrays| {
                floats(&arrays[0], |value| if value.is_nan() { 0.0 } else { whole(value) })
            });
            scope.cast(rounded.of(vec![expr]), &DataType::Int64)?
        } else {
            Kernel::new(name, own, move |arrays| floats(&arrays[0], |value| mode.float(value, places))).of(vec![expr])
        });
    };
    let kept = scale.min(places.max(0));
    let digits =
        if is_whole && scale == 0 { precision } else { (precision - scale + 1 + kept).max(1 - places).min(38) };
    let (result, dropped) = (DataType::Decimal128(digits as u8, kept as i8), (scale - places).max(0));
    let data_type = result.clone();
    let evaluate = move |arrays: &[ArrayRef]| {
        let round = |value| {
            if dropped > 38 { 0 } else { mode.divide(value, power(dropped)).saturating_mul(power((-places).max(0))) }
        };
        let rounded = arrays[0]
            .as_primitive::<Decimal128Type>()
            .unary::<_, Decimal128Type>(round)
            .with_data_type(data_type.clone());
        rounded.validate_decimal_precision(digits as u8)?;
        Ok(Arc::new(rounded) as _)
    };
    let call = Kernel::new(name, result, evaluate)
        .of(vec![scope.cast(expr, &DataType::Decimal128(precision as u8, scale as i8))?]);
    if own.is_integer() { scope.cast(call, if is_whole { &DataType::Int64 } else { &own }) } else { Ok(call) }
}

pub fn bitwise(scope: Scope, op: Operator, operands: Vec<Expr>) -> Result<Expr> {
    let common = scope.common_type(&operands)?;
    if !common.is_integer() {
        fail!("the operator {op} takes whole numbers; {} is not supported", types::sql_name(&common));
    }
    let operands = scope.unify(operands)?;
    Ok(binary_expr(operands[0].clone(), op, operands[1].clone()))
}

/// Makes `min` and `max` of floats order NaN last, by taking them over integers that order alike.
pub fn extreme(scope: Scope, mut call: Expr) -> Result<Expr> {
    let argument = match &mut call {
        Expr::AggregateFunction(AggregateFunction { params, .. }) => &mut params.args[0],
        Expr::WindowFunction(window) => &mut AsMut::<WindowFunction>::as_mut(window).params.args[0],
        _ => return Ok(call),
    };
    let own = scope.type_of(argument)?;
    if own.is_nested() {
        fail!("min and max of {} are not supported", types::sql_name(&own));
    }
    if !own.is_floating() {
        return Ok(call);
    }
    let flip = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
    let rank = move |arrays: &[ArrayRef]| {
        let tidied = floats(&arrays[0], |value| value)?;
        Ok(Arc::new(
            tidied.as_primitive::<Float64Type>().unary::<_, Int64Type>(|value| flip(value.to_bits().cast_signed())),
        ) as _)
    };
    *argument = Kernel::new("rank_of", DataType::Int64, rank).of(vec![argument.clone()]);
    let unrank = move |arrays: &[ArrayRef]| {
        let values: Float64Array =
            arrays[0].as_primitive::<Int64Type>().unary(|rank| f64::from_bits(flip(rank).cast_unsigned()));
        Ok(Arc::new(values) as _)
    };
    Ok(Kernel::new("value_of", own, unrank).of(vec![call]))
}
