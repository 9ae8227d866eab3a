//! Spark's `CAST` in ANSI mode.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::*;
use bucketry_layout::text::{self, Tz};
use bucketry_layout::types;
use datafusion::common::Result;

use super::dates::{DAY, parse_date, parse_timestamp};
use super::kernel::fail;
use super::typing::spark_type;
use crate::error::engine;

/// An interval of whole days.
pub const DAYS: DataType = DataType::Interval(IntervalUnit::DayTime);

fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

/// Whether the members of two nested types of one kind all satisfy `rule`.
fn members(from: &DataType, to: &DataType, rule: fn(&DataType, &DataType) -> bool) -> bool {
    match (from, to) {
        (DataType::List(from), DataType::List(to)) | (DataType::Map(from, _), DataType::Map(to, _)) => {
            rule(from.data_type(), to.data_type())
        }
        (DataType::Struct(from), DataType::Struct(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(from, to)| rule(from.data_type(), to.data_type()))
        }
        _ => false,
    }
}

fn can_cast(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (&spark_type(from), to) {
        (from, _) if from == to || from.is_null() => true,
        (from, to) if is_interval(from) || is_interval(to) => {
            *from == DAYS && (to.is_integer() || matches!(to, Duration(_)))
        }
        (_, Utf8) => true,
        (from, to) if from.is_nested() || to.is_nested() => members(from, to, can_cast),
        (Utf8, _) | (Date32 | Timestamp(..), Date32 | Timestamp(..)) => true,
        (Boolean | Timestamp(_, Some(_)), other) | (other, Boolean | Timestamp(_, Some(_))) => other.is_numeric(),
        (from, to) => from.is_numeric() && to.is_numeric(),
    }
}

pub fn check(from: &DataType, to: &DataType) -> Result<()> {
    if !can_cast(from, to) {
        fail!("a cast from {} to {} is not supported", types::sql_name(from), types::sql_name(to));
    }
    Ok(())
}

/// Whether an INSERT may store one type as another.
pub fn can_assign(from: &DataType, to: &DataType) -> bool {
    let is_moment = |data_type: &DataType| matches!(data_type, DataType::Date32 | DataType::Timestamp(..));
    let from = &spark_type(from);
    let is_near = (from.is_numeric() && to.is_numeric())
        || (is_moment(from) && is_moment(to))
        || (*to == DataType::Utf8 && !from.is_nested());
    from == to
        || from.is_null()
        || is_near
        || (*from == DAYS && matches!(to, DataType::Duration(_)))
        || members(from, to, can_assign)
}

/// Fails on a value that does not fit, unless `or_null`.
pub fn cast_array(array: &ArrayRef, to: &DataType, zone: Tz, or_null: bool) -> Result<ArrayRef> {
    let result = convert(array, to, zone, or_null)?;
    if !or_null && result.logical_null_count() > array.logical_null_count() {
        let row = (0..array.len()).find(|&row| result.is_null(row) && array.is_valid(row)).unwrap_or(0);
        let value = text::strings(&array.slice(row, 1), zone).map_err(engine)?.remove(0).unwrap_or_default();
        let (from, to) = (types::sql_name(array.data_type()), types::sql_name(to));
        fail!(
            "the {from} value '{value}' cannot be cast to {to}: it is malformed or would overflow. Use try_cast to get NULL instead."
        );
    }
    Ok(result)
}

/// Gives null for a value that does not fit.
fn convert(array: &ArrayRef, to: &DataType, zone: Tz, or_null: bool) -> Result<ArrayRef> {
    use DataType::*;
    let (from, wanted) = (spark_type(array.data_type()), spark_type(to));
    if from.is_null() {
        return Ok(new_null_array(to, array.len()));
    }
    let printed = || Ok::<ArrayRef, crate::Error>(Arc::new(StringArray::from(text::strings(array, zone)?)));
    let micros = || cast(&cast(array, &Timestamp(TimeUnit::Microsecond, timezone(array.data_type())))?, &Int64);
    let converted: ArrayRef = match (&from, &wanted) {
        (List(_), List(element)) => {
            let list = cast(array, &List(types::field("element", list_element(array.data_type()))))?;
            let (_, offsets, values, nulls) = list.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(
                element.clone(),
                offsets,
                cast_array(&values, element.data_type(), zone, or_null)?,
                nulls,
            )?)
        }
        (Struct(_), Struct(fields)) => {
            let members = array
                .as_struct()
                .columns()
                .iter()
                .zip(fields)
                .map(|(member, field)| cast_array(member, field.data_type(), zone, or_null));
            Arc::new(StructArray::try_new(fields.clone(), members.collect::<Result<_>>()?, array.nulls().cloned())?)
        }
        (Map(..), Map(entry, sorted)) => {
            let (map, (key, value)) = (array.as_map(), types::map_parts(entry));
            let Struct(parts) = entry.data_type() else { fail!("a map has no entries") };
            let columns =
                vec![cast_array(map.keys(), key, zone, false)?, cast_array(map.values(), value, zone, or_null)?];
            Arc::new(MapArray::try_new(
                entry.clone(),
                map.offsets().clone(),
                StructArray::try_new(parts.clone(), columns, None)?,
                map.nulls().cloned(),
                *sorted,
            )?)
        }
        (Timestamp(_, Some(_)), Timestamp(_, Some(_))) | (Timestamp(_, None), Timestamp(_, None)) => micros()?,
        _ if from == wanted => array.clone(),
        (Int8 | Int16 | Int32 | Int64 | Boolean, Utf8) | (Utf8, Binary) => array.clone(),
        (_, Utf8) => printed()?,
        (Utf8, _) => parse(cast(array, &Utf8)?.as_string(), &wanted, zone)?,
        (Interval(_), _) => {
            let factor = if wanted.is_integer() { 1 } else { DAY };
            Arc::new(
                array
                    .as_primitive::<IntervalDayTimeType>()
                    .unary_opt::<_, Int64Type>(|value| i64::from(value.days).checked_mul(factor)),
            )
        }
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => {
            let own = if from == Date32 { cast(&cast(array, &types::TIMESTAMP_NTZ)?, &Int64)? } else { micros()? };
            let (from_zone, to_zone) =
                (timezone(&from).map_or(Tz::UTC, |_| zone), timezone(&wanted).map_or(Tz::UTC, |_| zone));
            let moved = |micros| {
                if from_zone == to_zone {
                    Some(micros)
                } else {
                    Some(text::instant(text::wall_clock(micros, from_zone).ok()?, to_zone))
                }
            };
            let own = own.as_primitive::<Int64Type>();
            if wanted == Date32 {
                Arc::new(own.unary_opt::<_, Date32Type>(|micros| moved(micros)?.div_euclid(DAY).try_into().ok()))
            } else {
                Arc::new(own.unary_opt::<_, Int64Type>(moved))
            }
        }
        (Timestamp(..), _) if wanted.is_integer() => {
            Arc::new(micros()?.as_primitive::<Int64Type>().unary::<_, Int64Type>(|micros| micros.div_euclid(1_000_000)))
        }
        (Timestamp(..), _) => {
            let seconds = micros()?
                .as_primitive::<Int64Type>()
                .unary::<_, Decimal128Type>(i128::from)
                .with_data_type(Decimal128(25, 6));
            convert(&(Arc::new(seconds) as ArrayRef), &wanted, zone, or_null)?
        }
        (Float32 | Float64, Timestamp(..)) => {
            let seconds = cast(array, &Float64)?;
            Arc::new(
                seconds
                    .as_primitive::<Float64Type>()
                    .unary_opt::<_, Int64Type>(|seconds| (seconds.abs() < 9.2e12).then_some((seconds * 1e6) as i64)),
            )
        }
        (_, Timestamp(..)) => {
            let seconds = cast(array, &Decimal128(38, 18))?;
            Arc::new(
                seconds
                    .as_primitive::<Decimal128Type>()
                    .unary_opt::<_, Int64Type>(|scaled| (scaled / 1_000_000_000_000).try_into().ok()),
            )
        }
        // Spark rounds the digits that a float prints as, not its exact value.
        (Float32 | Float64, Decimal128(..)) => {
            let digits = text::strings(&cast(array, &Float64)?, zone).map_err(engine)?;
            parse(&digits.into(), &wanted, zone)?
        }
        // Beyond 15 digits, dividing by a power of ten would round twice.
        (Decimal128(16.., _), Float64) | (Decimal128(..), Float32) if wanted == Float32 || !fits_double(array) => {
            parse(printed()?.as_string(), &wanted, zone)?
        }
        (Decimal128(..), Boolean) => {
            Arc::new(BooleanArray::from_unary(array.as_primitive::<Decimal128Type>(), |value| value != 0))
        }
        (Boolean, Decimal128(..)) => cast(array, &Int8)?,
        _ => array.clone(),
    };
    Ok(cast_with_options(&converted, to, &CastOptions::default())?)
}

fn fits_double(array: &ArrayRef) -> bool {
    let values = array.as_primitive::<Decimal128Type>();
    values.scale() <= 22 && values.values().iter().all(|value| value.unsigned_abs() < 1 << 53)
}

fn timezone(data_type: &DataType) -> Option<Arc<str>> {
    if let DataType::Timestamp(_, zone) = data_type { zone.clone() } else { None }
}

fn list_element(data_type: &DataType) -> DataType {
    match data_type {
        DataType::List(element) | DataType::LargeList(element) | DataType::FixedSizeList(element, _) => {
            element.data_type().clone()
        }
        other => other.clone(),
    }
}

fn parse(texts: &StringArray, to: &DataType, zone: Tz) -> Result<ArrayRef> {
    fn each<T: ArrowPrimitiveType>(
        texts: &StringArray,
        to: &DataType,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> ArrayRef {
        Arc::new(
            texts.iter().map(|text| parse(trimmed(text?))).collect::<PrimitiveArray<T>>().with_data_type(to.clone()),
        )
    }
    fn trimmed(text: &str) -> &str {
        text.trim_matches(|c: char| c <= ' ')
    }
    fn float<F: std::str::FromStr>(text: &str) -> Option<F> {
        let text = if text.eq_ignore_ascii_case("-nan") { "nan" } else { text };
        let number = text
            .strip_suffix(['d', 'D', 'f', 'F'])
            .filter(|rest| rest.ends_with(|c: char| c.is_ascii_digit() || c == '.'));
        number.unwrap_or(text).parse().ok()
    }
    Ok(match to {
        DataType::Boolean => {
            let flag = |text: &str| match trimmed(text).to_ascii_lowercase().as_str() {
                "t" | "true" | "y" | "yes" | "1" => Some(true),
                "f" | "false" | "n" | "no" | "0" => Some(false),
                _ => None,
            };
            Arc::new(texts.iter().map(|text| flag(text?)).collect::<BooleanArray>())
        }
        DataType::Float32 => each::<Float32Type>(texts, to, float),
        DataType::Float64 => each::<Float64Type>(texts, to, float),
        DataType::Date32 => each::<Date32Type>(texts, to, |text| Some(parse_date(text)?.0.to_epoch_days())),
        DataType::Timestamp(_, instants) => {
            each::<TimestampMicrosecondType>(texts, to, |text| parse_timestamp(text, instants.as_ref().map(|_| zone)))
        }
        &DataType::Decimal128(precision, scale) => each::<Decimal128Type>(texts, to, |text| {
            decimal(text, scale).filter(|value| Decimal128Type::is_valid_decimal_precision(*value, precision))
        }),
        _ => each::<Int64Type>(texts, &DataType::Int64, |text| text.parse().ok()),
    })
}

/// The digits of a number at `scale`, rounded half up.
fn decimal(text: &str, scale: i8) -> Option<i128> {
    let (mantissa, exponent) = text
        .split_once(['e', 'E'])
        .map_or(Some((text, 0)), |(mantissa, exponent)| Some((mantissa, exponent.parse::<i16>().ok()?)))?;
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = whole
        .chars()
        .chain(fraction.chars())
        .map(|c| c.to_digit(10))
        .collect::<Option<Vec<_>>>()
        .filter(|digits| !digits.is_empty())?;
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let digit = |at: i64| usize::try_from(at).ok().and_then(|at| digits.get(at)).map_or(0, |&digit| i128::from(digit));
    let value = (0..kept)
        .try_fold(0i128, |value, at| value.checked_mul(10)?.checked_add(digit(at)))?
        .checked_add((digit(kept) >= 5).into())?;
    Some(if mantissa.starts_with('-') { -value } else { value })
}
