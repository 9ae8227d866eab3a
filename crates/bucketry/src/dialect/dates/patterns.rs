//! Prints and parses timestamps by Java's patterns, such as `yyyy-MM-dd`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use bucketry_layout::text::{self, Tz};
use bucketry_layout::types;
use chrono::NaiveDate;
use chrono::format::{Item, Parsed, StrftimeItems};
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use super::wall_clock;
use crate::dialect::kernel::{Kernel, constant_text, fail};
use crate::dialect::typing::Scope;
use crate::error::engine;

/// Translates a Java pattern, as far as its letters have an exact match.
fn pattern(java: &str) -> Result<Vec<Item<'static>>> {
    let (mut translated, mut rest) = (String::new(), java);
    while let Some(letter) = rest.chars().next() {
        if let Some((quoted, after)) = rest.strip_prefix('\'').and_then(|rest| rest.split_once('\'')) {
            translated.push_str(&if quoted.is_empty() { "'".to_owned() } else { quoted.replace('%', "%%") });
            rest = after;
            continue;
        }
        let (run, after) = rest.split_at(rest.find(|c| c != letter).unwrap_or(rest.len()));
        const LETTERS: &str = "yyyy=%Y y=%-Y yy=%y MM=%m M=%-m MMM=%b MMMM=%B dd=%d d=%-d DDD=%j D=%-j HH=%H H=%-H hh=%I h=%-I \
            mm=%M m=%-M ss=%S s=%-S SSS=%3f SSSSSS=%6f a=%p E=%a EE=%a EEE=%a EEEE=%A";
        match LETTERS.split_whitespace().find_map(|pair| pair.strip_prefix(run)?.strip_prefix('=')) {
            Some(known) => translated.push_str(known),
            None if letter.is_ascii_alphabetic() || "'[]{}#".contains(letter) => {
                fail!("'{run}' in the date pattern '{java}' is not supported")
            }
            None => translated.push_str(&run.replace('%', "%%")),
        }
        rest = after;
    }
    StrftimeItems::new(&translated).parse_to_owned().map_err(|cause| engine(crate::Error::Invalid(cause.to_string())))
}

pub fn format(scope: Scope, moment: Expr, java: &Expr) -> Result<Expr> {
    let java = constant_text(java, "a date pattern")?;
    let items = pattern(java)?;
    let print = move |arrays: &[ArrayRef]| {
        let print = |micros| Some(text::wall_clock(micros, Tz::UTC).ok()?.format_with_items(items.iter()).to_string());
        Ok(Arc::new(
            arrays[0]
                .as_primitive::<TimestampMicrosecondType>()
                .iter()
                .map(|micros| print(micros?))
                .collect::<StringArray>(),
        ) as _)
    };
    Ok(Kernel::new(format!("format[{java}]"), DataType::Utf8View, print).of(vec![wall_clock(scope, moment)?]))
}

pub fn parse(scope: Scope, value: Expr, java: &Expr, or_null: bool) -> Result<Expr> {
    if scope.type_of(&value)?.is_temporal() {
        return scope.cast(value, &types::timestamp());
    }
    let java = constant_text(java, "a date pattern")?.to_owned();
    let (items, zone, name) = (pattern(&java)?, scope.zone, format!("parse[{java}, {or_null}]"));
    let read = move |text: &str| {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, items.iter()).ok()?;
        let year = parsed.year().or(parsed.year_mod_100().map(|year| 2000 + year)).unwrap_or(1970);
        let by_month = || NaiveDate::from_ymd_opt(year, parsed.month().unwrap_or(1), parsed.day().unwrap_or(1));
        let date = parsed.ordinal().map_or_else(by_month, |day| NaiveDate::from_yo_opt(year, day))?;
        let hour = parsed.hour_div_12().unwrap_or(0) * 12 + parsed.hour_mod_12().unwrap_or(0);
        let local = date.and_hms_nano_opt(
            hour,
            parsed.minute().unwrap_or(0),
            parsed.second().unwrap_or(0),
            parsed.nanosecond().unwrap_or(0),
        )?;
        // chrono takes fewer digits and other spacing than Java does, so the text must print back but for extra zeros.
        let printed = local.format_with_items(items.iter()).to_string().to_lowercase();
        (printed.replace('0', "") == text.to_lowercase().replace('0', "") && text.len() >= printed.len())
            .then(|| text::instant(local, zone))
    };
    let evaluate = move |arrays: &[ArrayRef]| {
        let value = |text: Option<&str>| match text.map(|text| (text, read(text))) {
            Some((text, None)) if !or_null => {
                fail!("'{text}' does not match the date pattern '{java}'. Use try_to_timestamp to get NULL instead.")
            }
            other => Ok(other.and_then(|(_, micros)| micros)),
        };
        Ok(Arc::new(
            arrays[0]
                .as_string_view()
                .iter()
                .map(value)
                .collect::<Result<TimestampMicrosecondArray>>()?
                .with_timezone("UTC"),
        ) as _)
    };
    Ok(Kernel::new(name, types::timestamp(), evaluate).of(vec![scope.cast(value, &DataType::Utf8)?]))
}
