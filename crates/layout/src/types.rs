//! Spark's types, each held as one Arrow type, and how other Arrow types map to them.
//!
//! A "Spark type" in this workspace is an Arrow type that [`to_spark`] leaves as it is. Every field is nullable.

mod conform;
mod json;
mod syntax;

use std::sync::Arc;

use arrow::array::{ArrayRef, make_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, Schema, TimeUnit};
use arrow::error::ArrowError;
pub use conform::conform;
pub use json::{as_json, schema_from_json, schema_to_json};
pub use syntax::{parse_columns, parse_type, sql_name};

use crate::{Error, Result, names, refuse};

/// The most columns that a table may have.
pub const MAX_COLUMNS: usize = 20_000;
/// The deepest that arrays, maps and structs may nest.
pub const MAX_NESTING: usize = 50;

pub const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn field(name: impl Into<String>, data_type: DataType) -> FieldRef {
    Arc::new(Field::new(name, data_type, true))
}

pub fn array_of(element: DataType) -> DataType {
    DataType::List(field("element", element))
}

pub fn map_of(key: DataType, value: DataType) -> DataType {
    let entry = Fields::from(vec![Arc::new(Field::new("key", key, false)), field("value", value)]);
    DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(entry), false)), false)
}

/// The key and value types of a map's entry field.
pub fn map_parts(entry: &Field) -> (&DataType, &DataType) {
    match entry.data_type() {
        DataType::Struct(parts) if parts.len() == 2 => (parts[0].data_type(), parts[1].data_type()),
        other => (other, other),
    }
}

/// The type with each leaf replaced by what `change` gives. Leaves come in the order of a Parquet file's columns.
pub fn map_leaves(data_type: &DataType, change: &mut dyn FnMut(&DataType) -> DataType) -> DataType {
    let mut child =
        |field: &FieldRef| Arc::new(Field::clone(field).with_data_type(map_leaves(field.data_type(), change)));
    match data_type {
        DataType::List(element) => DataType::List(child(element)),
        DataType::Map(entry, sorted) => DataType::Map(child(entry), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        leaf => change(leaf),
    }
}

/// Whether a type is, or holds, one that passes `test`.
pub fn has_leaf(data_type: &DataType, test: impl Fn(&DataType) -> bool) -> bool {
    let mut found = false;
    map_leaves(data_type, &mut |leaf| {
        found |= test(leaf);
        leaf.clone()
    });
    found
}

/// The array with each leaf replaced by what `change` gives, which keeps its type and length.
pub fn map_arrays<E: From<ArrowError>>(
    array: &ArrayRef,
    change: &dyn Fn(&ArrayRef) -> Result<ArrayRef, E>,
) -> Result<ArrayRef, E> {
    if !array.data_type().is_nested() {
        return change(array);
    }
    let data = array.to_data();
    let children = data.child_data().iter().map(|child| Ok(map_arrays(&make_array(child.clone()), change)?.to_data()));
    let children = children.collect::<Result<_, E>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}

/// The position of the column that Spark would take `name` for.
pub fn position(fields: &Fields, name: &str) -> Option<usize> {
    fields.iter().position(|field| names::same(field.name(), name))
}

/// Like [`position`], with an error that lists the columns.
pub fn find(fields: &Fields, name: &str) -> Result<usize> {
    position(fields, name).ok_or_else(|| {
        let known: Vec<_> = fields.iter().take(40).map(|field| field.name().as_str()).collect();
        Error(format!("there is no column '{name}'. The columns are: {}", known.join(", ")))
    })
}

/// The Spark type that stores values of an Arrow type. [`conform`] refuses any value that it would change.
pub fn to_spark(data_type: &DataType) -> Result<DataType> {
    use DataType::*;
    Ok(match data_type {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Date32 => data_type.clone(),
        Interval(IntervalUnit::YearMonth) => data_type.clone(),
        Null | UInt16 => Int32,
        UInt8 => Int16,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Date64 => Date32,
        Timestamp(_, None) => TIMESTAMP_NTZ,
        Timestamp(_, Some(_)) => timestamp(),
        Duration(_) => Duration(TimeUnit::Microsecond),
        Utf8 | LargeUtf8 | Utf8View | Time32(_) | Time64(_) => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale)
            if *precision <= 38 && *scale >= 0 =>
        {
            Decimal128(*precision, *scale)
        }
        Dictionary(_, values) => to_spark(values)?,
        List(element) | LargeList(element) | FixedSizeList(element, _) => array_of(to_spark(element.data_type())?),
        Map(entry, _) => {
            let (key, value) = map_parts(entry);
            map_of(to_spark(key)?, to_spark(value)?)
        }
        Struct(fields) if !fields.is_empty() => Struct(fields_to_spark(fields)?),
        other => refuse!("Spark has no type that stores {other}"),
    })
}

/// [`to_spark`] for every column. Names that differ only by case are refused, as Spark cannot tell them apart.
pub fn fields_to_spark(fields: &Fields) -> Result<Fields> {
    if fields.len() > MAX_COLUMNS {
        refuse!("there are {} columns, and the limit is {MAX_COLUMNS}", fields.len());
    }
    let mut seen = std::collections::HashSet::new();
    let convert = |column: &FieldRef| {
        let name = column.name();
        if !seen.insert(name.to_lowercase()) {
            refuse!("two columns are named '{name}' (Spark ignores case). Rename one of them.");
        }
        let data_type = to_spark(column.data_type()).map_err(|cause| Error(format!("column '{name}': {cause}")))?;
        Ok(field(name, data_type))
    };
    fields.iter().map(convert).collect()
}

/// The narrowest Spark type that holds every value of both, if there is one.
pub fn unite(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    let digits = |data_type: &DataType| match data_type {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) => Some((precision.cast_signed() - scale, *scale)),
        _ => None,
    };
    Some(match (left, right) {
        _ if left == right => left.clone(),
        _ if left.is_signed_integer() && right.is_signed_integer() => {
            if digits(left) > digits(right) { left } else { right }.clone()
        }
        (Float32 | Float64, Float32 | Float64 | Int8 | Int16 | Int32) | (Int8 | Int16 | Int32, Float32 | Float64) => {
            Float64
        }
        (List(left), List(right)) => array_of(unite(left.data_type(), right.data_type())?),
        (Map(left, _), Map(right, _)) => {
            let (left, right) = (map_parts(left), map_parts(right));
            map_of(unite(left.0, right.0)?, unite(left.1, right.1)?)
        }
        (Struct(left), Struct(right)) => Struct(unite_fields(left, right).ok()?),
        _ => {
            let (left, right) = (digits(left)?, digits(right)?);
            let (whole, scale) = (left.0.max(right.0), left.1.max(right.1));
            (whole + scale <= 38).then_some(Decimal128((whole + scale).cast_unsigned(), scale))?
        }
    })
}

/// The columns of both, matched by name without regard to case, each with a type that holds both.
pub fn unite_fields(left: &Fields, right: &Fields) -> Result<Fields> {
    let mut united = left.to_vec();
    for column in right {
        let Some(at) = position(left, column.name()) else {
            united.push(column.clone());
            continue;
        };
        let (name, known, other) = (left[at].name(), left[at].data_type(), column.data_type());
        let Some(data_type) = unite(known, other) else {
            refuse!("column '{name}' is both {} and {}, and no type holds both", sql_name(known), sql_name(other));
        };
        united[at] = field(name, data_type);
    }
    Ok(united.into())
}

/// Whether every value of the Spark type `from` is also a value of `to`.
pub fn widens(from: &DataType, to: &DataType) -> bool {
    unite(to, from).as_ref() == Some(to)
}

/// `id bigint, zip string`, which [`parse_columns`] reads back.
pub fn describe(schema: &Schema) -> String {
    let columns = schema.fields().iter();
    let columns = columns.map(|field| format!("{} {}", syntax::identifier(field.name()), sql_name(field.data_type())));
    columns.collect::<Vec<_>>().join(", ")
}
