//! Literals with Spark's types: `1` is an INT, `1.5` a DECIMAL(2,1), `1e0` a DOUBLE and `1L` a BIGINT.

use bucketry_layout::refuse;
use sqlparser::ast::*;

use super::{arguments, call, string};
use crate::Result;

const CAST: &str = "own.cast";

/// A number as a cast of its text, or `None` for any other expression.
pub fn typed(expr: &Expr) -> Result<Option<Expr>> {
    let Expr::Value(ValueWithSpan { value: Value::Number(text, _), .. }) = expr else { return Ok(None) };
    let upper = text.to_ascii_uppercase();
    let digits = upper.trim_end_matches(char::is_alphabetic);
    let decimal = || {
        let (mantissa, exponent) = digits
            .split_once('E')
            .map_or((digits, 0), |(mantissa, exponent)| (mantissa, exponent.parse().unwrap_or(99)));
        let (whole, fraction) =
            mantissa.trim_start_matches('-').split_once('.').unwrap_or((mantissa.trim_start_matches('-'), ""));
        let scale = fraction.len() as i64 - exponent;
        let precision = format!("{whole}{fraction}").trim_start_matches('0').len() as i64 - scale.min(0);
        format!("decimal({},{})", precision.max(scale).max(1), scale.max(0))
    };
    if digits
        .parse::<f64>()
        .is_ok_and(|value| value.is_infinite() || (upper.ends_with('F') && (value as f32).is_infinite()))
    {
        refuse!("the number {text} is out of range");
    }
    let data_type = match &upper[digits.len()..] {
        "" if digits.contains('E') => "double".to_owned(),
        "" if digits.parse::<i32>().is_ok() => "int".to_owned(),
        "" if digits.parse::<i64>().is_ok() => "bigint".to_owned(),
        "" | "BD" => decimal(),
        "Y" => "tinyint".to_owned(),
        "S" => "smallint".to_owned(),
        "L" => "bigint".to_owned(),
        "F" => "float".to_owned(),
        "D" => "double".to_owned(),
        _ => refuse!("{text} is not a number. Put a name that starts with a digit in back quotes."),
    };
    Ok(Some(call(CAST, vec![string(digits), string(data_type)])))
}

/// Makes an INT literal a bare number again, where it is a position or a count rather than a value.
pub fn restore(expr: &mut Expr) {
    if let Expr::Function(function) = expr
        && function.name.to_string() == CAST
        && let Ok([Expr::Value(digits), data_type]) = arguments(function).as_deref()
        && *data_type == string("int")
        && let Value::SingleQuotedString(digits) = &digits.value
    {
        *expr = Expr::value(Value::Number(digits.clone(), false));
    }
}

pub fn restore_frame(window: &mut WindowSpec) {
    for bound in window
        .window_frame
        .iter_mut()
        .flat_map(|frame| [Some(&mut frame.start_bound), frame.end_bound.as_mut()])
        .flatten()
    {
        if let WindowFrameBound::Preceding(Some(distance)) | WindowFrameBound::Following(Some(distance)) = bound {
            restore(distance);
        }
    }
}

/// `INTERVAL '3' MONTH` or `INTERVAL '1 day 2 hours'`, as a call with its months, days or microseconds.
pub fn interval(interval: &Interval) -> Result<Expr> {
    let amount = match interval.value.as_ref() {
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => text.clone(),
        other => other.to_string(),
    };
    let text = format!("{amount} {}", interval.leading_field.iter().map(ToString::to_string).collect::<String>())
        .to_lowercase();
    let words: Vec<_> = text.split_whitespace().collect();
    let part = |pair: &[&str]| {
        let (kind, factor) = match pair.get(1)?.trim_end_matches('s') {
            "year" => ("months", 12),
            "month" => ("months", 1),
            "week" => ("days", 7 * 86_400_000_000),
            "day" => ("days", 86_400_000_000),
            "hour" => ("micros", 3_600_000_000),
            "minute" => ("micros", 60_000_000),
            "second" => {
                return Some((
                    "micros",
                    (pair[0].parse::<f64>().ok().filter(|seconds| seconds.abs() < 1e9)? * 1e6).round() as i64,
                ));
            }
            "millisecond" => ("micros", 1000),
            "microsecond" => ("micros", 1),
            _ => return None,
        };
        Some((kind, pair[0].parse::<i64>().ok()?.checked_mul(factor)?))
    };
    let add = |left: Option<(&'static str, i64)>, right: Option<(&'static str, i64)>| {
        let ((left, known), (right, more)) = (left?, right?);
        ((left == "months") == (right == "months")).then_some((left.max(right), known.checked_add(more)?))
    };
    match words.chunks(2).map(part).reduce(add).flatten().filter(|_| interval.last_field.is_none()) {
        Some((kind, amount)) => Ok(call("__interval", vec![string(kind), string(amount.to_string())])),
        None => refuse!(
            "{interval} is not supported. Write whole units, such as INTERVAL 3 MONTHS or INTERVAL '1 day 2 hours'."
        ),
    }
}
