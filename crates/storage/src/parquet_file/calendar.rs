//! Dates and timestamps that Spark wrote in its LEGACY mode, moved from the Julian calendar to the one in use today.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use bucketry_layout::text::{self, Tz};
use bucketry_layout::types;
use chrono::{NaiveDate, TimeZone};
use chrono_tz::OffsetComponents;
use parquet::basic::Type;
use parquet::file::metadata::FileMetaData;

use super::footer_value;
use crate::Result;

const DAY: i64 = 86_400_000_000;
/// 1582-10-15, the first Gregorian day.
const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// 1900-01-01. Before it, Java's old calendar knows no zone history.
const YEAR_1900: i64 = -25_567 * DAY;

/// Which values of a file are in the old calendar.
#[derive(Clone, Copy, PartialEq)]
pub struct Legacy {
    dates: bool,
    timestamps: bool,
    zone: Tz,
}

impl Legacy {
    pub fn of(file: &FileMetaData) -> Option<Self> {
        let spark = |key: &str| footer_value(file, &format!("org.apache.spark.{key}"));
        let version = spark("version")?;
        let dates = version.starts_with("2.") || spark("legacyDateTime").is_some();
        let int96 = version.starts_with("2.") || version.starts_with("3.0.") || spark("legacyINT96").is_some();
        // Spark writes all of a file's timestamps in one physical type.
        let has_int96 = file.schema_descr().columns().iter().any(|column| column.physical_type() == Type::INT96);
        let zone = spark("timeZone").and_then(|zone| text::parse_zone(zone).ok()).unwrap_or(Tz::UTC);
        (dates || int96).then_some(Self { dates, timestamps: if has_int96 { int96 } else { dates }, zone })
    }

    /// Moves every date and timestamp in an array of a Spark type.
    pub fn rebase(self, array: &ArrayRef) -> Result<ArrayRef> {
        types::map_arrays(array, &|array| {
            Ok(match array.data_type() {
                DataType::Date32 if self.dates => {
                    Arc::new(array.as_primitive::<Date32Type>().unary::<_, Date32Type>(day))
                }
                DataType::Timestamp(_, Some(label)) if self.timestamps => {
                    let moved = array.as_primitive::<TimestampMicrosecondType>().unary(|micros| self.instant(micros));
                    Arc::new(arrow::array::TimestampMicrosecondArray::with_timezone(moved, label.clone()))
                }
                _ => array.clone(),
            })
        })
    }

    fn instant(self, micros: i64) -> i64 {
        if micros >= YEAR_1900 {
            return micros;
        }
        let today = self.zone.offset_from_utc_datetime(&chrono::Utc::now().naive_utc());
        let local = micros.saturating_add(today.base_utc_offset().num_seconds() * 1_000_000);
        let local =
            i64::from(day(local.div_euclid(DAY) as i32)).saturating_mul(DAY).saturating_add(local.rem_euclid(DAY));
        text::wall_clock(local, Tz::UTC).map_or(micros, |local| text::instant(local, self.zone))
    }
}

/// The Gregorian day with the year, month and day of month of a Julian day. Both count from 1970-01-01.
fn day(days: i32) -> i32 {
    if days >= FIRST_GREGORIAN_DAY {
        return days;
    }
    // Counted from 1 March of the Julian year 0, the leap day is the last of each four years.
    let since = i64::from(days) + 719_470;
    let year = (4 * since + 3).div_euclid(1461);
    let day_of_year = since - (1461 * year).div_euclid(4);
    let march = NaiveDate::from_ymd_opt(year as i32, 3, 1);
    march.map_or(days, |march| Date32Type::from_naive_date(march) + day_of_year as i32)
}
