//! Converts one column between Arrow and the writer's form.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, Decimal128Array, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type, IntervalUnit};
use arrow::row::{RowConverter, SortField};

use super::dictionary::{Dictionary, MAX_ENTRIES};
use super::{Column, Distinct, Nested, Spans, Values, child_fields, gather};
use crate::Result;

/// How a type is held, ordered and encoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Int32,
    Int64,
    Float,
    Double,
    Text,
    /// Of over 18 digits, as the bytes that [`long_decimal`] reads, which order like the values.
    LongDecimal,
    Nested,
    /// A type that a query moves and no table stores, as bytes of Arrow's row format.
    Other,
}

impl Kind {
    fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Boolean => Self::Boolean,
            Int8 | Int16 | Int32 | Date32 | Interval(IntervalUnit::YearMonth) | Decimal128(..=9, _) => Self::Int32,
            Int64 | Timestamp(..) | Duration(_) | Decimal128(..=18, _) => Self::Int64,
            Float32 => Self::Float,
            Float64 => Self::Double,
            Utf8 | Utf8View | Binary | BinaryView => Self::Text,
            Decimal128(..) => Self::LongDecimal,
            _ if !child_fields(data_type).is_empty() => Self::Nested,
            _ => Self::Other,
        }
    }

    /// The number that a slot of [`Values::Ints`] holds, for the float kinds.
    pub fn float(self, bits: i64) -> Option<f64> {
        match self {
            Self::Float => Some(f32::from_bits(bits as u32).into()),
            Self::Double => Some(f64::from_bits(bits.cast_unsigned())),
            _ => None,
        }
    }

    /// A number that orders as Spark orders what a slot of [`Values::Ints`] holds: -0.0 equals 0.0, and NaN is last.
    pub fn rank(self, slot: i64) -> i64 {
        let Some(value) = self.float(slot) else { return slot };
        let bits = if value.is_nan() { i64::MAX } else { (value + 0.0).to_bits().cast_signed() };
        if bits < 0 { bits ^ i64::MAX } else { bits }
    }

    /// Whether its values are [`Values::Ints`].
    pub fn is_number(self) -> bool {
        matches!(self, Self::Boolean | Self::Int32 | Self::Int64 | Self::Float | Self::Double)
    }
}

pub fn long_decimal(bytes: &[u8]) -> i128 {
    i128::from_be_bytes(bytes.as_chunks().0[0]) ^ i128::MIN
}

/// The conversions of one column, with the state that its batches share.
pub struct Codec {
    pub data_type: DataType,
    pub kind: Kind,
    /// One for each of [`child_fields`].
    pub children: Vec<Codec>,
    dictionary: Dictionary,
    rows: Option<RowConverter>,
}

impl Codec {
    pub fn new(data_type: &DataType) -> Result<Self> {
        let kind = Kind::of(data_type);
        let rows = (kind == Kind::Other).then(|| RowConverter::new(vec![SortField::new(data_type.clone())]));
        Ok(Self {
            data_type: data_type.clone(),
            kind,
            children: child_fields(data_type)
                .iter()
                .map(|field| Self::new(field.data_type()))
                .collect::<Result<_>>()?,
            dictionary: Dictionary::default(),
            rows: rows.transpose()?,
        })
    }

    /// The strings that [`Values::Codes`] stand for.
    pub fn dictionary(&self) -> Arc<Spans> {
        self.dictionary.values()
    }

    /// Takes an array of the column's type. Strings may also be views or dictionaries, and decimals 64 bits wide.
    pub fn import(&self, array: &ArrayRef) -> Result<Column> {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let mut values = match (&self.rows, self.kind) {
            (Some(converter), _) => {
                let rows = converter.convert_columns(&[cast(array, &self.data_type)?])?;
                Values::Bytes(spans(&rows.try_into_binary()?)?)
            }
            (_, Kind::Text) => self.import_text(array)?,
            (_, Kind::Nested) => Values::Nested(Nested::import(self, array, nulls.as_ref())?),
            (_, Kind::LongDecimal) => {
                let array = cast(array, &self.data_type)?;
                let values = array.as_primitive::<Decimal128Type>().values();
                let data: Vec<_> = values.iter().map(|value| (value ^ i128::MIN).to_be_bytes()).collect();
                let spans = (0..values.len() as u32).map(|row| (16 * row, 16)).collect();
                Values::Bytes(Spans { data: data.into_flattened().into(), spans })
            }
            _ => Values::Ints(ints(std::slice::from_ref(array))?),
        };
        // A null repeats a real value, so that it neither widens the range nor adds to a dictionary.
        if let (Some(nulls), Values::Ints(ints) | Values::Codes(ints)) = (&nulls, &mut values) {
            let filler = ints[nulls.valid_indices().next().unwrap_or(0)];
            (!nulls.inner()).set_indices().for_each(|row| ints[row] = filler);
        }
        Ok(Column { values, valid: nulls.map(|nulls| nulls.iter().collect()) })
    }

    /// Imports arrays end to end.
    pub fn import_all(&self, arrays: &[ArrayRef]) -> Result<Column> {
        if self.kind.is_number() && arrays.iter().all(|array| array.logical_null_count() == 0) {
            return Ok(Column { values: Values::Ints(ints(arrays)?), valid: None });
        }
        Ok(self.concat(arrays.iter().map(|array| self.import(array)).collect::<Result<_>>()?))
    }

    fn import_text(&self, array: &ArrayRef) -> Result<Values> {
        let (entries, ids) = match array.as_any_dictionary_opt() {
            Some(dictionary) if dictionary.values().is_empty() => {
                ([&[][..]].into_iter().collect(), vec![0; array.len()])
            }
            Some(dictionary) => {
                let (entries, keys) = (spans(dictionary.values())?, cast(dictionary.keys(), &DataType::Int32)?);
                let last = entries.len() as u32 - 1;
                (entries, keys.to_data().buffer::<u32>(0)[..array.len()].iter().map(|&key| key.min(last)).collect())
            }
            None => {
                let plain = spans(array)?;
                let limit = MAX_ENTRIES.min(plain.len() / 2);
                let Some(distinct) = (!self.dictionary.is_full()).then(|| Distinct::of_bytes(&plain, limit)).flatten()
                else {
                    return Ok(Values::Bytes(plain));
                };
                (plain.pick(distinct.rows.iter().map(|&row| row as usize)), distinct.ids)
            }
        };
        Ok(match (entries.len() <= MAX_ENTRIES).then(|| self.dictionary.codes(&entries)).flatten() {
            Some(codes) => Values::Codes(gather(&codes, &ids)),
            None => Values::Bytes(entries.pick(ids.iter().map(|&id| id as usize))),
        })
    }

    /// For a column that holds no plain numbers, bytes that order like each row.
    pub fn bytes<'a>(&self, values: &'a Values) -> Cow<'a, Spans> {
        match values {
            Values::Bytes(spans) => Cow::Borrowed(spans),
            Values::Nested(nested) => Cow::Owned(nested.ordered_bytes(self)),
            Values::Codes(codes) | Values::Ints(codes) => {
                Cow::Owned(self.dictionary().pick(codes.iter().map(|&code| code as usize)))
            }
        }
    }

    pub fn export(&self, column: &Column) -> Result<ArrayRef> {
        let nulls = column.valid.as_deref().map(NullBuffer::from);
        if let Values::Nested(nested) = &column.values {
            return nested.export(self, nulls);
        }
        let Values::Ints(ints) = &column.values else {
            let bytes = self.bytes(&column.values);
            if self.kind == Kind::LongDecimal {
                let values = Decimal128Array::new(bytes.iter().map(long_decimal).collect(), nulls);
                return Ok(Arc::new(values.with_data_type(self.data_type.clone())));
            }
            if let Some(converter) = &self.rows {
                let parser = converter.parser();
                let array = converter.convert_rows(bytes.iter().map(|row| parser.parse(row)))?.swap_remove(0);
                return Ok(cast(&array, &self.data_type)?);
            }
            let (offsets, data, _) = arrow::array::BinaryArray::from_iter_values(bytes.iter()).into_parts();
            return Ok(cast(&arrow::array::BinaryArray::try_new(offsets, data, nulls)?, &self.data_type)?);
        };
        let buffer: Buffer = match self.data_type.primitive_width() {
            Some(1) => ints.iter().map(|&value| value as i8).collect(),
            Some(2) => ints.iter().map(|&value| value as i16).collect(),
            Some(4) => ints.iter().map(|&value| value as i32).collect(),
            Some(8) => Buffer::from_slice_ref(ints),
            Some(_) => ints.iter().map(|&value| i128::from(value)).collect(),
            None => return Ok(Arc::new(BooleanArray::new(ints.iter().map(|&value| value != 0).collect(), nulls))),
        };
        Ok(make_array(
            ArrayData::builder(self.data_type.clone()).len(ints.len()).add_buffer(buffer).nulls(nulls).build()?,
        ))
    }

    /// Joins columns end to end.
    pub fn concat(&self, mut parts: Vec<Column>) -> Column {
        if parts.len() == 1 {
            return parts.swap_remove(0);
        }
        let valid = parts.iter().any(|part| part.valid.is_some());
        let valid =
            valid.then(|| parts.iter().flat_map(|part| (0..part.len()).map(|row| part.is_valid(row))).collect());
        if self.kind == Kind::Nested {
            let nested = |part: Column| if let Values::Nested(nested) = part.values { Some(nested) } else { None };
            let values = Values::Nested(Nested::concat(self, parts.into_iter().filter_map(nested).collect()));
            return Column { values, valid };
        }
        let numbers = parts.iter().map(|part| match &part.values {
            Values::Ints(values) | Values::Codes(values) => Some(values.as_slice()),
            _ => None,
        });
        let values = match numbers.collect::<Option<Vec<_>>>() {
            Some(numbers) if self.kind == Kind::Text => Values::Codes(numbers.concat()),
            Some(numbers) if self.kind.is_number() => Values::Ints(numbers.concat()),
            _ => {
                let bytes: Vec<_> = parts.iter().map(|part| self.bytes(&part.values)).collect();
                Values::Bytes(Spans::concat(bytes.iter().map(Cow::as_ref)))
            }
        };
        Column { values, valid }
    }
}

fn ints(arrays: &[ArrayRef]) -> Result<Vec<i64>> {
    fn widen<T: ArrowNativeType + Into<i64>>(array: &ArrayRef, all: &mut Vec<i64>) {
        all.extend(array.to_data().buffer::<T>(0)[..array.len()].iter().map(|&value| value.into()));
    }
    let mut all = Vec::with_capacity(arrays.iter().map(|array| array.len()).sum());
    for array in arrays {
        match (array.data_type(), array.data_type().primitive_width()) {
            (DataType::Dictionary(_, values), _) => all.extend(ints(&[cast(array, values)?])?),
            (_, Some(1)) => widen::<i8>(array, &mut all),
            (_, Some(2)) => widen::<i16>(array, &mut all),
            (_, Some(4)) => widen::<i32>(array, &mut all),
            (_, Some(8)) => widen::<i64>(array, &mut all),
            (_, Some(_)) => {
                all.extend(array.as_primitive::<Decimal128Type>().values().iter().map(|&value| value as i64))
            }
            (_, None) => all.extend(array.as_boolean().values().iter().map(i64::from)),
        }
    }
    Ok(all)
}

fn spans(array: &dyn Array) -> Result<Spans> {
    let binary = cast(array, &DataType::Binary)?;
    let binary = binary.as_binary::<i32>();
    let spans = binary.offsets().windows(2).map(|ends| (ends[0] as u32, (ends[1] - ends[0]) as u32)).collect();
    Ok(Spans { data: binary.values().clone(), spans })
}
