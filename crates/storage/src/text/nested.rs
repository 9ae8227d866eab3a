//! Objects and arrays inside a JSON row: the type that holds them all, and a column of that type.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields, Schema};
use bucketry_layout::types;
use serde_json::value::RawValue;

use super::grid::{Form, GRID_ROWS};
use super::json::Members;
use super::numbers::Number;

/// Marks a place in a nested value that no one type fits, which makes the whole column JSON text.
const CLASH: DataType = DataType::Binary;

/// The type of a nested value, with `Null` where it shows none.
pub fn type_of(json: &[u8]) -> DataType {
    fn at_depth(json: &[u8], depth: usize) -> Option<DataType> {
        let inner = |value: &RawValue| at_depth(value.get().as_bytes(), depth + 1).unwrap_or(CLASH);
        Some(match json.first().filter(|_| depth <= types::MAX_NESTING / 2)? {
            b'n' => DataType::Null,
            b't' | b'f' => DataType::Boolean,
            b'"' => DataType::Utf8,
            b'[' => {
                let elements = serde_json::from_slice::<Vec<&RawValue>>(json).ok()?;
                types::array_of(
                    elements.into_iter().fold(DataType::Null, |known, element| unite(&known, &inner(element))),
                )
            }
            b'{' => {
                let members = serde_json::from_slice::<Members>(json).ok()?.0;
                DataType::Struct(members.into_iter().map(|(key, value)| types::field(key, inner(value))).collect())
            }
            _ => match Number::parse(json, b'.')? {
                // A whole number that a double would round is told apart, in case fractions come beside it.
                number
                    if number.is_whole
                        && number.fits_double()
                        && number.scaled(0).is_some_and(|value| i64::try_from(value).is_ok()) =>
                {
                    DataType::Int32
                }
                number if number.is_whole && i64::try_from(number.scaled(0).unwrap_or(i128::MAX)).is_ok() => {
                    DataType::Int64
                }
                number if number.fits_double() => DataType::Float64,
                _ => DataType::Utf8,
            },
        })
    }
    at_depth(json, 0).unwrap_or(CLASH)
}

pub fn unite(left: &DataType, right: &DataType) -> DataType {
    use DataType::*;
    match (left, right) {
        (Null, other) | (other, Null) => other.clone(),
        (List(left), List(right)) => types::array_of(unite(left.data_type(), right.data_type())),
        (Struct(left), Struct(right)) => {
            let mut members = left.to_vec();
            for member in right {
                match left.iter().position(|known| known.name() == member.name()) {
                    Some(at) => {
                        members[at] = types::field(member.name(), unite(left[at].data_type(), member.data_type()))
                    }
                    None => members.push(member.clone()),
                }
            }
            // So many keys are data, such as ids, rather than columns.
            if members.len() > 1000 { CLASH } else { Struct(members.into()) }
        }
        _ if left.is_nested() || right.is_nested() || [left, right].contains(&&CLASH) => CLASH,
        (Int32, Int64) | (Int64, Int32) => Int64,
        (Int32, Float64) | (Float64, Int32) => Float64,
        _ if left == right => left.clone(),
        _ => Utf8,
    }
}

/// The Spark type of a column whose values had the type `seen`. One that Spark cannot store stays JSON text.
pub fn finish(seen: &DataType) -> DataType {
    let mut clashes = false;
    let known = types::map_leaves(seen, &mut |leaf| {
        clashes |= *leaf == CLASH;
        match leaf {
            DataType::Null => DataType::Utf8,
            DataType::Int32 => DataType::Int64,
            other => other.clone(),
        }
    });
    types::to_spark(&known).ok().filter(|_| !clashes).unwrap_or(DataType::Utf8)
}

/// Whether a value stays what it is in the type `wanted`.
fn keeps(wanted: &DataType, json: &[u8], is_declared: bool) -> bool {
    use DataType::*;
    let inner = |wanted: &DataType, value: &RawValue| keeps(wanted, value.get().as_bytes(), is_declared);
    let members = || serde_json::from_slice::<Members>(json).map(|members| members.0);
    let is_exact = |scale| {
        let digits = json.strip_circumfix(b"\"", b"\"").unwrap_or(json);
        Number::parse(digits, b'.').and_then(|number| number.scaled(scale)).is_some()
    };
    match (wanted, json.first()) {
        (_, Some(b'n')) => true,
        (List(wanted), Some(b'[')) => serde_json::from_slice::<Vec<&RawValue>>(json)
            .is_ok_and(|elements| elements.into_iter().all(|element| inner(wanted.data_type(), element))),
        (Struct(wanted), Some(b'{')) => members().is_ok_and(|members| {
            members.iter().all(|(key, value)| wanted.find(key).is_some_and(|own| inner(own.1.data_type(), value)))
        }),
        (Map(entry, _), Some(b'{')) => {
            members().is_ok_and(|members| members.iter().all(|(_, value)| inner(types::map_parts(entry).1, value)))
        }
        (_, Some(b'[' | b'{')) => false,
        (&Decimal128(_, scale), _) => is_exact(scale),
        _ if wanted.is_nested() => false,
        _ => match (wanted, type_of(json)) {
            (Utf8, _) | (Int64 | Float64, Int32) => true,
            (_, seen) => *wanted == seen || (is_declared && (!wanted.is_integer() || is_exact(0))),
        },
    }
}

/// Builds a nested column. Fails with the row of a value that does not fit.
pub fn build<'a>(
    cells: impl Iterator<Item = Option<(&'a [u8], Form)>>,
    data_type: &DataType,
    is_declared: bool,
) -> Result<ArrayRef, usize> {
    let schema = Schema::new(Fields::from(vec![types::field("v", data_type.clone())]));
    let builder =
        arrow::json::ReaderBuilder::new(schema.into()).with_coerce_primitive(true).with_batch_size(GRID_ROWS + 1);
    let mut decoder = builder.build_decoder().map_err(|_| 0usize)?;
    for (row, cell) in cells.enumerate() {
        let json = cell.map_or(&b"null"[..], |(cell, _)| cell);
        if !keeps(data_type, json, is_declared) {
            return Err(row);
        }
        [&b"{\"v\":"[..], json, b"}"]
            .into_iter()
            .try_for_each(|part| decoder.decode(part).map(drop))
            .map_err(|_| row)?;
    }
    Ok(decoder.flush().ok().flatten().ok_or(0usize)?.column(0).clone())
}
