//! Dates, timestamps and intervals: their text, their arithmetic and their parts.

mod patterns;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, TimestampMicrosecondArray};
use arrow::datatypes::*;
use bucketry_layout::text::{self, Tz, digits};
use bucketry_layout::types;
use chrono::{Months, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, lit};
use datafusion::scalar::ScalarValue;
pub use patterns::{format, parse};

use super::DAY_TIME;
use super::arithmetic::{Operation, kernel};
use super::cast::DAYS;
use super::kernel::{Kernel, constant_text, fail, integer, zip};
use super::typing::{Scope, common};
use crate::error::engine;

pub const DAY: i64 = 86_400_000_000;
const MONTHS: DataType = DataType::Interval(IntervalUnit::YearMonth);

/// `yyyy`, `yyyy-m` or `yyyy-m-d`, and after the last whatever follows a space or a `T`.
pub fn parse_date(text: &str) -> Option<(NaiveDate, &str)> {
    let (day, rest) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    let parts: Vec<_> = day.strip_prefix(['-', '+']).unwrap_or(day).split('-').collect();
    let part = |at: usize| parts.get(at).map_or(Some(1), |part| digits(part, 1..=2));
    let year = digits(parts[0], 4..=7)? as i32 * if day.starts_with('-') { -1 } else { 1 };
    (parts.len() == 3 || (parts.len() < 3 && day == text))
        .then_some((NaiveDate::from_ymd_opt(year, part(1)?, part(2)?)?, rest))
}

/// Without a `zone` the result is a wall-clock time, and a zone in the text is ignored.
pub fn parse_timestamp(text: &str, zone: Option<Tz>) -> Option<i64> {
    let (date, rest) = parse_date(text)?;
    let (clock, named) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(rest.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let parts: Vec<_> = if rest.is_empty() { Vec::new() } else { clock.split(':').collect() };
    let part = |at: usize| parts.get(at).map_or(Some(0), |part| digits(part, 1..=2));
    let micros = digits(format!("{fraction:0<6}").get(..6)?, 6..=6)
        .filter(|_| parts.len() == 3 || (parts.len() < 3 && fraction.is_empty() && named.is_empty()))?;
    let local = date.and_time(NaiveTime::from_hms_micro_opt(part(0)?, part(1)?, part(2)?, micros)?);
    let own = match named.trim() {
        "" => text::instant(local, zone.unwrap_or(Tz::UTC)),
        named => match offset(named) {
            Some(seconds) => local.and_utc().timestamp_micros() - seconds * 1_000_000,
            None => text::instant(local, text::parse_zone(named).ok()?),
        },
    };
    Some(if zone.is_some() { own } else { local.and_utc().timestamp_micros() })
}

/// `+05:30`, `-0800` or `UTC+1`, in seconds.
fn offset(text: &str) -> Option<i64> {
    let signed = text.trim_start_matches("UTC").trim_start_matches("GMT");
    let unsigned = signed.strip_prefix(['+', '-'])?;
    let (hours, minutes) = unsigned
        .split_once(':')
        .or(unsigned.split_at_checked(2).filter(|_| unsigned.len() == 4))
        .unwrap_or((unsigned, "0"));
    Some(
        i64::from(digits(hours, 1..=2).filter(|&hours| hours <= 18)? * 3600 + digits(minutes, 1..=2)? * 60)
            * if signed.starts_with('-') { -1 } else { 1 },
    )
}

pub fn interval(kind: &str, amount: i64) -> Result<Expr> {
    Ok(lit(match (kind, i32::try_from(amount), i32::try_from(amount / DAY)) {
        ("months", Ok(months), _) => ScalarValue::IntervalYearMonth(Some(months)),
        ("days", _, Ok(days)) => ScalarValue::IntervalDayTime(Some(IntervalDayTime::new(days, 0))),
        ("micros", ..) => ScalarValue::DurationMicrosecond(Some(amount)),
        _ => fail!("the interval overflows"),
    }))
}

fn out_of_range<A, B>(_: A, _: B) -> String {
    "the date, timestamp or interval overflows".to_owned()
}

fn add_months(moment: NaiveDateTime, months: i32) -> Option<NaiveDateTime> {
    let count = Months::new(months.unsigned_abs());
    if months < 0 { moment.checked_sub_months(count) } else { moment.checked_add_months(count) }
}

/// `+`, `-` and `*` where an operand is a date, a timestamp or an interval.
pub fn arithmetic(scope: Scope, operation: Operation, left: Expr, right: Expr, or_null: bool) -> Result<Expr> {
    use DataType::*;
    let (from, by) = (scope.type_of(&left)?, scope.type_of(&right)?);
    let is_moment = |data_type: &DataType| matches!(data_type, Date32 | Timestamp(..));
    let commutes = (operation == Operation::Add && is_moment(&by) && !is_moment(&from))
        || (operation == Operation::Multiply && !from.is_temporal());
    if commutes {
        return arithmetic(scope, operation, right, left, or_null);
    }
    let sign: i32 = if operation == Operation::Subtract { -1 } else { 1 };
    let name = format!("{operation:?}_{}_{}", types::sql_name(&from), types::sql_name(&by)).to_lowercase();
    let zone = if matches!(from, Timestamp(_, None)) { Tz::UTC } else { scope.zone };
    macro_rules! build {
        ($result:expr, $operands:expr, <$a:ty, $b:ty, $r:ty>, $compute:expr) => {{
            let (result, shown): (DataType, DataType) = ($result, $result);
            Ok(kernel(name, shown, or_null, move |arrays| zip::<$a, $b, $r>(arrays, &result, $compute, out_of_range))
                .of($operands))
        }};
    }
    match (operation, &from, &by) {
        (Operation::Multiply, Interval(_) | Duration(_), Int8 | Int16 | Int32) => {
            let operands = vec![left, scope.cast(right, &Int32)?];
            match from {
                MONTHS => {
                    build!(MONTHS, operands, <IntervalYearMonthType, Int32Type, IntervalYearMonthType>, |months, factor| months.checked_mul(factor))
                }
                _ => {
                    let operands = vec![scope.cast(operands[0].clone(), &DAY_TIME)?, operands[1].clone()];
                    build!(DAY_TIME, operands, <DurationMicrosecondType, Int32Type, DurationMicrosecondType>, |micros, factor| micros.checked_mul(factor.into()))
                }
            }
        }
        (Operation::Add | Operation::Subtract, Date32, Int8 | Int16 | Int32 | &DAYS) => {
            build!(Date32, vec![left, scope.cast(right, &Int32)?], <Date32Type, Int32Type, Date32Type>, |day, days| day.checked_add(days.checked_mul(sign)?))
        }
        (Operation::Add | Operation::Subtract, Date32, &MONTHS) => {
            build!(Date32, vec![left, right], <Date32Type, IntervalYearMonthType, Date32Type>, |day, months| {
                Some(add_months(NaiveDate::from_epoch_days(day)?.into(), months.checked_mul(sign)?)?.date().to_epoch_days())
            })
        }
        (Operation::Add | Operation::Subtract, Timestamp(..), &MONTHS) => {
            build!(from.clone(), vec![scope.cast(left, &from)?, right], <TimestampMicrosecondType, IntervalYearMonthType, TimestampMicrosecondType>, |micros, months| {
                Some(text::instant(add_months(text::wall_clock(micros, zone).ok()?, months.checked_mul(sign)?)?, zone))
            })
        }
        // Whole days move the wall clock, and the rest is elapsed time.
        (Operation::Add | Operation::Subtract, Date32 | Timestamp(..), Duration(_) | &DAYS) => {
            let result = if from == Date32 { types::timestamp() } else { from.clone() };
            let operands = vec![scope.cast(left, &result)?, scope.cast(right, &DAY_TIME)?];
            build!(result.clone(), operands, <TimestampMicrosecondType, DurationMicrosecondType, TimestampMicrosecondType>, |micros, span| {
                let span = span.checked_mul(sign.into())?;
                let moved = || Some(text::instant(text::wall_clock(micros, zone).ok()?.checked_add_signed(TimeDelta::days(span / DAY))?, zone));
                if span / DAY == 0 { micros } else { moved()? }.checked_add(span % DAY)
            })
        }
        (Operation::Add | Operation::Subtract, Date32 | Timestamp(..), Interval(IntervalUnit::MonthDayNano)) => {
            let op = if sign < 0 {
                datafusion::logical_expr::Operator::Minus
            } else {
                datafusion::logical_expr::Operator::Plus
            };
            if from != Date32 && zone != Tz::UTC {
                fail!("adding a calendar interval to a timestamp is not supported outside UTC");
            }
            Ok(datafusion::logical_expr::binary_expr(left, op, right))
        }
        (Operation::Subtract, Date32, Date32) => {
            build!(DAYS, vec![left, right], <Date32Type, Date32Type, IntervalDayTimeType>, |end, start| Some(IntervalDayTime::new(end.checked_sub(start)?, 0)))
        }
        (Operation::Subtract, ..) if is_moment(&from) && is_moment(&by) => {
            let shared = common(&from, &by)?;
            let local = |expr| scope.cast(scope.cast(expr, &shared)?, &types::TIMESTAMP_NTZ);
            build!(DAY_TIME, vec![local(left)?, local(right)?], <TimestampMicrosecondType, TimestampMicrosecondType, DurationMicrosecondType>, |end, start| end.checked_sub(start))
        }
        _ => fail!("this arithmetic is not supported on {} and {}", types::sql_name(&from), types::sql_name(&by)),
    }
}

/// A date, timestamp or string as the time on the session's wall clock.
fn wall_clock(scope: Scope, moment: Expr) -> Result<Expr> {
    let own = scope.type_of(&moment)?;
    scope.cast(
        if own == DataType::Utf8 { scope.cast(moment, &types::timestamp())? } else { moment },
        &types::TIMESTAMP_NTZ,
    )
}

/// `date_part` and `extract`.
pub fn part(scope: Scope, field: &Expr, moment: Expr) -> Result<Expr> {
    use chrono::{Datelike, Timelike};
    let field = constant_text(field, "a date field")?.to_lowercase();
    let get: fn(NaiveDateTime) -> i32 = match field.as_str() {
        "year" | "y" | "years" | "yr" | "yrs" => |moment| moment.year(),
        "yearofweek" => |moment| moment.iso_week().year(),
        "quarter" | "qtr" => |moment| moment.month0() as i32 / 3 + 1,
        "month" | "mon" | "mons" | "months" => |moment| moment.month() as i32,
        "week" | "w" | "weeks" => |moment| moment.iso_week().week() as i32,
        "day" | "d" | "days" => |moment| moment.day() as i32,
        "dayofweek" | "dow" => |moment| moment.weekday().number_from_sunday() as i32,
        "dayofweek_iso" | "dow_iso" => |moment| moment.weekday().number_from_monday() as i32,
        "doy" => |moment| moment.ordinal() as i32,
        "hour" | "h" | "hours" | "hr" | "hrs" => |moment| moment.hour() as i32,
        "minute" | "m" | "min" | "mins" | "minutes" => |moment| moment.minute() as i32,
        "second" | "s" | "sec" | "seconds" | "secs" => {
            |moment| (moment.second() * 1_000_000 + moment.nanosecond() / 1000) as i32
        }
        _ => fail!("the date field '{field}' is not supported"),
    };
    let result = if field.starts_with('s') { DataType::Decimal128(8, 6) } else { DataType::Int32 };
    let (is_seconds, shown) = (result != DataType::Int32, result.clone());
    let evaluate = move |arrays: &[ArrayRef]| {
        let moments = arrays[0].as_primitive::<TimestampMicrosecondType>();
        let parts = moments.unary_opt::<_, Int32Type>(|micros| {
            Some(get(chrono::DateTime::from_timestamp_micros(micros)?.naive_utc()))
        });
        Ok(if is_seconds {
            Arc::new(parts.unary::<_, Decimal128Type>(i128::from).with_data_type(result.clone())) as ArrayRef
        } else {
            Arc::new(parts)
        })
    };
    Ok(Kernel::new(field, shown, evaluate).of(vec![wall_clock(scope, moment)?]))
}

/// `date_trunc`. An unknown unit gives null.
pub fn truncate(scope: Scope, unit: &Expr, moment: Expr) -> Result<Expr> {
    use chrono::Datelike;
    let (unit, zone) = (constant_text(unit, "a unit")?.to_lowercase(), scope.zone);
    let name = format!("truncate[{unit}]");
    let truncate = move |micros: i64| {
        let local = text::wall_clock(micros, zone).ok()?;
        let below = |step: i64| Some(micros - local.and_utc().timestamp_micros().rem_euclid(step));
        let first = local.date().with_day(1)?;
        let day = match unit.as_str() {
            "year" | "yyyy" | "yy" => first.with_month(1)?,
            "quarter" => first.with_month0(first.month0() / 3 * 3)?,
            "month" | "mm" | "mon" => first,
            "week" => local.date().week(chrono::Weekday::Mon).checked_first_day()?,
            "day" | "dd" => local.date(),
            "hour" => return below(3_600_000_000),
            "minute" => return below(60_000_000),
            "second" => return below(1_000_000),
            "millisecond" => return below(1000),
            "microsecond" => return below(1),
            _ => return None,
        };
        Some(text::instant(day.into(), zone))
    };
    let evaluate = move |arrays: &[ArrayRef]| {
        Ok(Arc::new(
            arrays[0]
                .as_primitive::<TimestampMicrosecondType>()
                .unary_opt::<_, TimestampMicrosecondType>(&truncate)
                .with_timezone("UTC"),
        ) as _)
    };
    Ok(Kernel::new(name, types::timestamp(), evaluate).of(vec![scope.cast(moment, &types::timestamp())?]))
}

/// `from_utc_timestamp`, or with `to_utc` its inverse.
pub fn shift(scope: Scope, moment: Expr, zone: &Expr, to_utc: bool) -> Result<Expr> {
    let zone = text::parse_zone(constant_text(zone, "a time zone")?).map_err(engine)?;
    let (from, to) = if to_utc { (Tz::UTC, zone) } else { (zone, Tz::UTC) };
    let evaluate = move |arrays: &[ArrayRef]| {
        let moved = |micros| Ok::<_, bucketry_layout::Error>(text::instant(text::wall_clock(micros, from)?, to));
        let moved: TimestampMicrosecondArray =
            arrays[0].as_primitive::<TimestampMicrosecondType>().try_unary(moved).map_err(engine)?;
        Ok(Arc::new(moved.with_timezone("UTC")) as _)
    };
    Ok(Kernel::new(format!("shift[{from}, {to}]"), types::timestamp(), evaluate)
        .of(vec![scope.cast(moment, &types::timestamp())?]))
}

/// A count of microseconds times `factor`, as a timestamp.
pub fn from_count(scope: Scope, count: Expr, factor: &Expr) -> Result<Expr> {
    let operands = vec![scope.cast(count, &DataType::Int64)?, lit(integer(factor).unwrap_or(1))];
    let evaluate = |arrays: &[ArrayRef]| {
        zip::<Int64Type, Int64Type, TimestampMicrosecondType>(
            arrays,
            &types::timestamp(),
            i64::checked_mul,
            out_of_range,
        )
    };
    Ok(Kernel::new("timestamp_of", types::timestamp(), evaluate).taking_constants().of(operands))
}
