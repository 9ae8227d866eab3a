//! Dates and times as people write them.

use std::str::FromStr;

use bucketry_layout::text::{self, Tz, digits};
use chrono::{NaiveDate, NaiveTime};

/// The order of a date's numbers where the text does not show it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl FromStr for DateOrder {
    type Err = bucketry_layout::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "dmy" => Self::DayFirst,
            "mdy" => Self::MonthFirst,
            "ymd" => Self::YearFirst,
            _ => bucketry_layout::refuse!("'{text}' is not a date order. Choose dmy, mdy or ymd."),
        })
    }
}

#[derive(PartialEq, Eq)]
pub struct Moment {
    pub date: NaiveDate,
    pub time: Option<NaiveTime>,
    /// Seconds east of UTC.
    offset: Option<i64>,
}

/// `2024-01-31`, which nearly every date is.
#[inline]
pub fn iso_date(cell: &[u8]) -> Option<NaiveDate> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = cell else { return None };
    let digits = [y0, y1, y2, y3, m0, m1, d0, d1].map(|byte| u32::from(byte.wrapping_sub(b'0')));
    let [y0, y1, y2, y3, m0, m1, d0, d1] = digits;
    digits
        .iter()
        .all(|&digit| digit < 10)
        .then(|| NaiveDate::from_ymd_opt((y0 * 1000 + y1 * 100 + y2 * 10 + y3) as i32, m0 * 10 + m1, d0 * 10 + d1))?
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

fn month(word: &str) -> Option<u32> {
    let is_start =
        |name: &&str| word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    MONTHS.iter().position(is_start).map(|at| at as u32 + 1)
}

impl Moment {
    pub fn parse(cell: &[u8], order: DateOrder) -> Option<Self> {
        let text = std::str::from_utf8(cell).ok().filter(|text| (6..=48).contains(&text.len()))?;
        let Some(colon) = text.find(':') else {
            return Some(Self { date: date(text, order)?, time: None, offset: None });
        };
        let (day, clock) = text.split_at(text[..colon].rfind([' ', 'T'])?);
        let (time, offset) = time(&clock[1..])?;
        Some(Self { date: date(day.trim_end_matches([' ', ',']), order)?, time: Some(time), offset })
    }

    /// Microseconds since the epoch. Without an offset of its own, the time is in `zone`.
    pub fn instant(&self, zone: Tz) -> i64 {
        let local = self.date.and_time(self.time.unwrap_or_default());
        self.offset.map_or_else(
            || text::instant(local, zone),
            |offset| local.and_utc().timestamp_micros() - offset * 1_000_000,
        )
    }
}

fn date(text: &str, order: DateOrder) -> Option<NaiveDate> {
    if let Some(date) = iso_date(text.as_bytes()) {
        return Some(date);
    }
    let mut parts = text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    let ([first, second, third], None) = ([parts.next()?, parts.next()?, parts.next()?], parts.next()) else {
        return None;
    };
    let is_named = month(first).or(month(second)).is_some();
    let (year, month_text, day) = match order {
        _ if month(first).is_some() => (third, first, second),
        _ if first.len() == 4 => (first, second, third),
        DateOrder::YearFirst => (first, second, third),
        // Dots are not used with the month first.
        _ if is_named || text.contains('.') => (third, second, first),
        DateOrder::DayFirst => (third, second, first),
        DateOrder::MonthFirst => (third, first, second),
    };
    // Numbers with spaces are no date, and `1.2.10` or `10-11-12` is as likely a version or a code.
    let separators = text.bytes().filter(|byte| !byte.is_ascii_alphanumeric());
    let is_regular =
        separators.clone().count() == 2 && b"-/.".iter().any(|&one| separators.clone().all(|byte| byte == one));
    if !is_named && (!is_regular || (year.len() == 2 && !text.contains('/') && text.len() != 8)) {
        return None;
    }
    // As in POSIX, 69 to 99 are the last century.
    let year =
        digits(year, 4..=4).or_else(|| digits(year, 2..=2).map(|year| year + if year < 69 { 2000 } else { 1900 }))?;
    let day = ["st", "nd", "rd", "th"].iter().find_map(|ending| day.strip_suffix(ending)).unwrap_or(day);
    NaiveDate::from_ymd_opt(year as i32, month(month_text).or(digits(month_text, 1..=2))?, digits(day, 1..=2)?)
}

fn time(text: &str) -> Option<(NaiveTime, Option<i64>)> {
    let (clock, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(text.len()));
    // Only seconds have a fraction: `10:02.5` is a spreadsheet's minutes and seconds.
    let without_seconds = (!clock.contains('.')).then_some(0);
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    let mut parts = clock.split(':');
    let (mut hour, minute) = (digits(parts.next()?, 1..=2)?, digits(parts.next()?, 2..=2)?);
    let second =
        parts.next().map_or(without_seconds, |second| digits(second, 2..=2)).filter(|_| parts.next().is_none())?;
    let nanos = digits(fraction, 1..=9)? * 10u32.pow(9 - fraction.len() as u32);
    let offset = match rest.trim_start() {
        "" => None,
        "Z" | "UTC" | "GMT" => Some(0),
        half @ ("AM" | "am" | "PM" | "pm") if (1..=12).contains(&hour) => {
            hour = hour % 12 + if half.eq_ignore_ascii_case("pm") { 12 } else { 0 };
            None
        }
        signed => {
            let (hours, minutes) = signed.strip_prefix(['+', '-'])?.split_at_checked(2)?;
            let minutes = if minutes.is_empty() { 0 } else { digits(minutes.trim_start_matches(':'), 2..=2)? };
            let hours = digits(hours, 2..=2).filter(|&hours| hours <= 18 && minutes < 60)?;
            Some(i64::from(hours * 3600 + minutes * 60) * if signed.starts_with('-') { -1 } else { 1 })
        }
    };
    // Spark keeps microseconds, so a finer time is not one of its timestamps.
    nanos.is_multiple_of(1000).then_some((NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?, offset))
}
