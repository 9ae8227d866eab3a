//! Spark's arithmetic in ANSI mode: its result types, and an error on overflow or division by zero.

use arrow::array::ArrayRef;
use arrow::datatypes::*;
use bucketry_layout::types;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use super::dates;
use super::kernel::{Kernel, fail, integer, zip};
use super::typing::{Scope, as_decimal, common};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `div`.
    Quotient,
    Remainder,
    /// `pmod`.
    Modulus,
}

use Operation::*;

pub fn power(exponent: i32) -> i128 {
    10i128.pow(exponent as u32)
}

/// A decimal type of at most 38 digits. Spark gives up digits of the fraction, but keeps six.
fn bounded(precision: i32, scale: i32) -> DataType {
    let scale = if precision <= 38 { scale } else { (38 - (precision - scale)).max(scale.min(6)) };
    DataType::Decimal128(precision.min(38) as u8, scale as i8)
}

/// Divides, rounding half away from zero.
pub fn divide_rounding(dividend: i256, divisor: i256) -> Option<i256> {
    let (quotient, remainder) = (dividend.checked_div(divisor)?, dividend.checked_rem(divisor)?);
    let rounds = remainder.wrapping_abs() >= divisor.wrapping_abs().wrapping_sub(remainder.wrapping_abs());
    Some(if rounds { quotient.wrapping_add(dividend.signum().wrapping_mul(divisor.signum())) } else { quotient })
}

/// With `or_null`, a fault gives null.
pub fn resolve(scope: Scope, operation: Operation, left: Expr, right: Expr, or_null: bool) -> Result<Expr> {
    let (left_type, right_type) = (scope.type_of(&left)?, scope.type_of(&right)?);
    if left_type.is_temporal() || right_type.is_temporal() {
        return dates::arithmetic(scope, operation, left, right, or_null);
    }
    let is_decimal = |data_type: &DataType| matches!(data_type, DataType::Decimal128(..));
    let shared = match common(&left_type, &right_type)? {
        DataType::Null if operation == Quotient => DataType::Int64,
        DataType::Null => DataType::Float64,
        shared if !shared.is_numeric() || (operation == Quotient && shared.is_floating()) => {
            fail!("arithmetic is not supported on {} and {}", types::sql_name(&left_type), types::sql_name(&right_type))
        }
        shared if operation == Divide && !is_decimal(&shared) => DataType::Float64,
        shared if operation == Quotient && !is_decimal(&shared) => DataType::Int64,
        shared => shared,
    };
    let name = format!("{operation:?}").to_lowercase();
    if !is_decimal(&shared) {
        let operands = vec![scope.cast(left, &shared)?, scope.cast(right, &shared)?];
        return Ok(kernel(format!("{name}_{}", types::sql_name(&shared)), shared, or_null, move |arrays| {
            plain(operation, arrays)
        })
        .of(operands));
    }
    // A literal whole number counts only the digits that it has.
    let digits = |expr: &Expr, data_type: &DataType| match integer(expr).filter(|_| *data_type != DataType::Int8) {
        Some(value) => (value.unsigned_abs().max(1).ilog10() as i32 + 1, 0),
        None => as_decimal(data_type).or(as_decimal(&shared)).unwrap_or_default(),
    };
    let ((p1, s1), (p2, s2)) = (digits(&left, &left_type), digits(&right, &right_type));
    let (precision, scale) = match operation {
        Add | Subtract => ((p1 - s1).max(p2 - s2) + s1.max(s2) + 1, s1.max(s2)),
        Multiply => (p1 + p2 + 1, s1 + s2),
        Divide => (p1 - s1 + s2 + (s1 + p2 + 1).max(6), (s1 + p2 + 1).max(6)),
        Quotient => (38, 0),
        Remainder | Modulus => ((p1 - s1).min(p2 - s2) + s1.max(s2), s1.max(s2)),
    };
    let result = bounded(precision, scale);
    let operands = vec![scope.cast(left, &bounded(p1, s1))?, scope.cast(right, &bounded(p2, s2))?];
    let (data_type, can_overflow) = (result.clone(), precision > 38);
    let name = format!("{name}_{}", types::sql_name(&result));
    let call =
        kernel(name, result, or_null, move |arrays| decimal(operation, arrays, (s1, s2), &data_type, can_overflow))
            .of(operands);
    if operation == Quotient { scope.cast(call, &DataType::Int64) } else { Ok(call) }
}

/// A kernel of two operands. With `or_null`, a row that it fails on is null.
pub fn kernel(
    name: String,
    data_type: DataType,
    or_null: bool,
    evaluate: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Kernel {
    if !or_null {
        return Kernel::new(name, data_type, evaluate).taking_constants();
    }
    let null = arrow::array::new_null_array(&data_type, 1);
    Kernel::new(format!("try_{name}"), data_type, move |arrays| {
        evaluate(arrays).or_else(|_| {
            let one =
                |row| evaluate(&[arrays[0].slice(row, 1), arrays[1].slice(row, 1)]).unwrap_or_else(|_| null.clone());
            let rows: Vec<_> = (0..arrays[0].len()).map(one).collect();
            Ok(arrow::compute::concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        })
    })
}

fn fault(operation: Operation, divisor_is_zero: bool, data_type: &DataType) -> String {
    if divisor_is_zero && !matches!(operation, Add | Subtract | Multiply) {
        return "division by zero. Use try_divide, or nullif(divisor, 0), to get NULL instead.".to_owned();
    }
    format!(
        "arithmetic overflow: the result does not fit {}. Cast an operand to a wider type.",
        types::sql_name(data_type)
    )
}

fn plain(operation: Operation, arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let data_type = arrays[0].data_type();
    macro_rules! apply {
        ($kind:ty, $compute:expr) => {
            zip::<$kind, $kind, $kind>(arrays, data_type, $compute, |_, right| {
                fault(operation, right.is_zero(), data_type)
            })
        };
    }
    macro_rules! integers {
        ($kind:ty) => {
            match operation {
                Add => apply!($kind, |a, b| a.checked_add(b)),
                Subtract => apply!($kind, |a, b| a.checked_sub(b)),
                Multiply => apply!($kind, |a, b| a.checked_mul(b)),
                Divide | Quotient => apply!($kind, |a, b| a.checked_div(b)),
                Remainder => apply!($kind, |a, b| (b != 0).then(|| a.wrapping_rem(b))),
                Modulus => apply!($kind, |a, b| (b != 0).then(|| a.wrapping_rem(b)).map(|r| if r < 0 {
                    r.wrapping_add(b).wrapping_rem(b)
                } else {
                    r
                })),
            }
        };
    }
    // Hardware may give NaN a sign, which would order it first.
    macro_rules! floats {
        ($kind:ty, $float:ty) => {{
            let tidy = |value: $float| Some(if value.is_nan() { <$float>::NAN } else { value });
            match operation {
                Add => apply!($kind, |a, b| tidy(a + b)),
                Subtract => apply!($kind, |a, b| tidy(a - b)),
                Multiply => apply!($kind, |a, b| tidy(a * b)),
                Divide | Quotient => apply!($kind, |a, b| tidy(a / b).filter(|_| b != 0.0)),
                Remainder => apply!($kind, |a, b| tidy(a % b).filter(|_| b != 0.0)),
                Modulus => {
                    apply!($kind, |a, b| tidy(if a % b < 0.0 { (a % b + b) % b } else { a % b }).filter(|_| b != 0.0))
                }
            }
        }};
    }
    match data_type {
        DataType::Int8 => integers!(Int8Type),
        DataType::Int16 => integers!(Int16Type),
        DataType::Int32 => integers!(Int32Type),
        DataType::Int64 => integers!(Int64Type),
        DataType::Float32 => floats!(Float32Type, f32),
        _ => floats!(Float64Type, f64),
    }
}

fn decimal(
    operation: Operation,
    arrays: &[ArrayRef],
    (s1, s2): (i32, i32),
    data_type: &DataType,
    can_overflow: bool,
) -> Result<ArrayRef> {
    let (precision, scale) = as_decimal(data_type).unwrap_or_default();
    macro_rules! apply {
        ($compute:expr) => {
            zip::<Decimal128Type, Decimal128Type, Decimal128Type>(arrays, data_type, $compute, |_, right| {
                fault(operation, right == 0, data_type)
            })
        };
    }
    let (widest, limit) = (s1.max(s2), power(precision).cast_unsigned());
    let (f1, f2) = (power(widest - s1), power(widest - s2));
    let wide = |value: i128, exponent: i32| {
        i256::from_i128(value).checked_mul(i256::from_i128(10).checked_pow(exponent as u32)?)
    };
    // The exact result at its own scale, in 256 bits, rounded to the result's.
    let general = |a: i128, b: i128| {
        let (left, right) = (wide(a, widest - s1)?, wide(b, widest - s2)?);
        let (exact, own_scale) = match operation {
            Add => (left.checked_add(right)?, widest),
            Subtract => (left.checked_sub(right)?, widest),
            Multiply => (i256::from_i128(a).checked_mul(i256::from_i128(b))?, s1 + s2),
            Divide => {
                let shift = scale + s2 - s1;
                (divide_rounding(wide(a, shift.max(0))?, wide(b, (-shift).max(0))?)?, scale)
            }
            Quotient => (left.checked_div(right)?, 0),
            Modulus if left.checked_rem(right)?.is_negative() => {
                (left.checked_rem(right)?.checked_add(right)?.checked_rem(right)?, widest)
            }
            Remainder | Modulus => (left.checked_rem(right)?, widest),
        };
        let rounded = if own_scale == scale { exact } else { divide_rounding(exact, wide(1, own_scale - scale)?)? };
        rounded.to_i128().filter(|value| value.unsigned_abs() < limit)
    };
    match operation {
        Add if !can_overflow => apply!(|a, b| Some(a.wrapping_mul(f1).wrapping_add(b.wrapping_mul(f2)))),
        Subtract if !can_overflow => apply!(|a, b| Some(a.wrapping_mul(f1).wrapping_sub(b.wrapping_mul(f2)))),
        Multiply if !can_overflow => apply!(|a, b| Some(a.wrapping_mul(b))),
        // Two factors that fit 64 bits cannot reach 38 digits.
        Multiply if scale == s1 + s2 => apply!(|a, b| if i64::try_from(a).is_ok() && i64::try_from(b).is_ok() {
            Some(a * b)
        } else {
            general(a, b)
        }),
        _ => apply!(general),
    }
}
