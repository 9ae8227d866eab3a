//! Converts an array to a table's type without changing any value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_array, new_null_array};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, IntervalUnit, TimeUnit};
use arrow::util::display::array_value_to_string;

use super::{position, sql_name, to_spark, widens};
use crate::{Result, refuse};

/// Converts `array` to `to`. Struct members are matched by name, and a missing one is null.
///
/// Fails, naming the value, if any value would change.
pub fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let from = array.data_type();
    if from == to {
        return Ok(array.clone());
    }
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(to, array.len()));
    }
    Ok(match (from, to) {
        (Struct(known), Struct(wanted)) => {
            let member = |field: &FieldRef| match position(known, field.name()) {
                Some(at) => conform(array.as_struct().column(at), field.data_type()),
                None => Ok(new_null_array(field.data_type(), array.len())),
            };
            let members = wanted.iter().map(member).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(wanted.clone(), members, array.nulls().cloned())?)
        }
        (List(_), List(element)) => {
            let list = array.as_list::<i32>();
            let values = conform(list.values(), element.data_type())?;
            Arc::new(ListArray::try_new(element.clone(), list.offsets().clone(), values, list.nulls().cloned())?)
        }
        (LargeList(element) | FixedSizeList(element, _), List(_)) => {
            conform(&strict(array, &List(element.clone()))?, to)?
        }
        (Map(..), Map(entry, sorted)) => {
            let (map, Struct(parts)) = (array.as_map(), entry.data_type()) else { refuse!("a map has no entries") };
            let columns =
                vec![conform(map.keys(), parts[0].data_type())?, conform(map.values(), parts[1].data_type())?];
            let entries = StructArray::try_new(parts.clone(), columns, None)?;
            Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, map.nulls().cloned(), *sorted)?)
        }
        (Dictionary(_, values), _) => conform(&strict(array, values)?, to)?,
        (Int32, Interval(IntervalUnit::YearMonth))
        | (Interval(IntervalUnit::YearMonth), Int32)
        | (Int64, Duration(TimeUnit::Microsecond))
        | (Duration(TimeUnit::Microsecond), Int64) => relabel(array, to)?,
        // Parquet readers take the same stored number for an instant or a wall-clock time; no zone is applied.
        (Timestamp(unit, zone), Timestamp(_, wanted)) if zone != wanted => {
            conform(&relabel(array, &Timestamp(*unit, wanted.clone()))?, to)?
        }
        _ => {
            let converted = strict(array, to)?;
            let rounds = matches!(from, Timestamp(TimeUnit::Nanosecond, _) | Duration(TimeUnit::Nanosecond) | Date64);
            if rounds || !widens(&to_spark(from)?, &to_spark(to)?) {
                let changed = distinct(array, &cast_with_options(&converted, from, &CastOptions::default())?)?;
                if let Some(row) = changed.values().set_indices().next() {
                    refuse!(
                        "the value {} would change if stored as {}",
                        array_value_to_string(array, row)?,
                        sql_name(to)
                    );
                }
            }
            converted
        }
    })
}

fn strict(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn relabel(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(to.clone()).build()?))
}
