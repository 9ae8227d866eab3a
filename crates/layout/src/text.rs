//! Values as Spark casts them to strings, which is also how it names partition folders.

use std::fmt::LowerExp;

use arrow::array::{Array, AsArray};
use arrow::datatypes::*;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{DateTime, Datelike, NaiveDateTime, Offset, TimeDelta, TimeZone};
pub use chrono_tz::Tz;

use crate::{Error, Result};

/// A part of a date or a time: nothing but digits, and one of so many.
pub fn digits(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<u32> {
    (lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

/// Reads a zone such as `UTC`, `Asia/Kolkata` or `+02:00`.
pub fn parse_zone(name: &str) -> Result<Tz> {
    let name = name.trim();
    let offset = name.trim_start_matches("UTC").trim_start_matches("GMT");
    let hours = offset.strip_suffix("00").filter(|_| offset.len() == "+hh00".len() && !offset.contains(':'));
    let hours = hours.unwrap_or(offset.trim_end_matches(":00"));
    let known = match hours.parse::<i8>().ok().filter(|_| hours.len() <= "+hh".len()) {
        Some(0) => "UTC".to_owned(),
        // The zone database counts these offsets westward.
        Some(hours) => format!("Etc/GMT{:+}", -i16::from(hours)),
        None if offset == "Z" => "UTC".to_owned(),
        None => name.to_owned(),
    };
    known.parse().map_err(|_| {
        Error(format!(
            "'{name}' is not a time zone. Give a region such as Asia/Kolkata, or whole hours such as +02:00."
        ))
    })
}

/// The zone tables end with 2099. A later moment is looked up in a year with the same calendar.
fn within_rules(moment: NaiveDateTime) -> NaiveDateTime {
    if moment.year() < 2100 {
        return moment;
    }
    let mut same_dates = (2060..2100).filter_map(|year| moment.with_year(year));
    same_dates.find(|other| other.weekday() == moment.weekday()).unwrap_or(moment)
}

/// Microseconds since the epoch of a wall-clock time. As in Java, an overlap takes the earlier instant, and a time
/// in a gap moves forward by the gap's length.
pub fn instant(local: NaiveDateTime, zone: Tz) -> i64 {
    let ruled = within_rules(local);
    let offset = zone.offset_from_local_datetime(&ruled).earliest();
    let offset = offset.unwrap_or_else(|| zone.offset_from_utc_datetime(&(ruled - TimeDelta::days(1))));
    local.and_utc().timestamp_micros() - i64::from(offset.fix().local_minus_utc()) * 1_000_000
}

/// The wall-clock time of an instant.
pub fn wall_clock(micros: i64, zone: Tz) -> Result<NaiveDateTime> {
    let utc = DateTime::from_timestamp_micros(micros);
    let local = utc.and_then(|utc| {
        utc.naive_utc().checked_add_offset(zone.offset_from_utc_datetime(&within_rules(utc.naive_utc())).fix())
    });
    local.ok_or_else(|| Error(format!("the timestamp {micros} (in microseconds) is out of range")))
}

/// `CAST(value AS STRING)` of each row.
pub fn strings(array: &dyn Array, zone: Tz) -> Result<Vec<Option<String>>> {
    use DataType::*;
    let each = |print: &dyn Fn(usize) -> Result<String>| {
        (0..array.len()).map(|row| array.is_valid(row).then(|| print(row)).transpose()).collect()
    };
    let joined = |parts: Vec<Option<String>>| {
        parts.iter().map(|part| part.as_deref().unwrap_or("null")).collect::<Vec<_>>().join(", ")
    };
    match array.data_type() {
        Null => Ok(vec![None; array.len()]),
        Float32 => each(&|row| Ok(java_float(array.as_primitive::<Float32Type>().value(row)))),
        Float64 => each(&|row| Ok(java_float(array.as_primitive::<Float64Type>().value(row)))),
        Binary => each(&|row| Ok(String::from_utf8_lossy(array.as_binary::<i32>().value(row)).into_owned())),
        Timestamp(TimeUnit::Microsecond, instants) => each(&|row| {
            let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
            let text = wall_clock(micros, if instants.is_some() { zone } else { Tz::UTC })?.to_string();
            Ok(if text.contains('.') { text.trim_end_matches('0').to_owned() } else { text })
        }),
        Interval(IntervalUnit::YearMonth) => each(&|row| {
            let months = array.as_primitive::<IntervalYearMonthType>().value(row);
            let (sign, months) = (if months < 0 { "-" } else { "" }, months.unsigned_abs());
            Ok(format!("INTERVAL '{sign}{}-{}' YEAR TO MONTH", months / 12, months % 12))
        }),
        Duration(TimeUnit::Microsecond) => each(&|row| {
            let micros = array.as_primitive::<DurationMicrosecondType>().value(row);
            let (sign, seconds) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs() / 1_000_000);
            let fraction = format!(".{:06}", micros.unsigned_abs() % 1_000_000);
            let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
            let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
            Ok(format!("INTERVAL '{sign}{days} {hours:02}:{minutes:02}:{:02}{fraction}' DAY TO SECOND", seconds % 60))
        }),
        List(_) => each(&|row| Ok(format!("[{}]", joined(strings(&array.as_list::<i32>().value(row), zone)?)))),
        Struct(_) => {
            let members = array.as_struct().columns().iter().map(|member| strings(member, zone));
            let members = members.collect::<Result<Vec<_>>>()?;
            each(&|row| Ok(format!("{{{}}}", joined(members.iter().map(|member| member[row].clone()).collect()))))
        }
        Map(..) => each(&|row| {
            let entries = array.as_map().value(row);
            let pairs = strings(entries.column(0), zone)?.into_iter().zip(strings(entries.column(1), zone)?);
            let pairs = pairs.map(|(key, value)| Some(format!("{} -> {}", key?, value.as_deref().unwrap_or("null"))));
            Ok(format!("{{{}}}", joined(pairs.collect())))
        }),
        Dictionary(..) | BinaryView | LargeBinary | Timestamp(..) | LargeList(_) | FixedSizeList(..) => {
            strings(&arrow::compute::cast(array, &crate::types::to_spark(array.data_type())?)?, zone)
        }
        _ => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
            each(&|row| Ok(formatter.value(row).try_to_string()?))
        }
    }
}

/// A float as Java 19 and later print it: the shortest digits, but at least two, with an exponent outside 10⁻³ to 10⁷.
fn java_float<F: Copy + LowerExp + std::fmt::Debug + Into<f64>>(value: F) -> String {
    let wide: f64 = value.into();
    if wide.is_infinite() {
        return if wide < 0.0 { "-Infinity" } else { "Infinity" }.to_owned();
    }
    if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        return format!("{value:?}");
    }
    let shortest = format!("{value:e}");
    if shortest.contains('.') { shortest } else { format!("{value:.1e}") }.replace('e', "E")
}

/// Escapes control characters, so that data cannot steer a terminal.
pub fn printable(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
}

/// Stores a zone by its name, for `#[serde(with = ...)]`.
pub mod zone_name {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Tz;

    pub fn serialize<S: Serializer>(zone: &Tz, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(zone.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tz, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
