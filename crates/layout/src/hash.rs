//! Spark's Murmur3 hash of key columns, and the bucket that it picks.
//!
//! The hash depends on the Spark type of a value, never on how Arrow holds it.

use arrow::array::{Array, ArrayAccessor, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::*;

use crate::{Result, refuse, types};

const SEED: u32 = 42;

/// What decides the hash of a type. Equal values of two types land in one bucket only if their kinds are equal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HashKind {
    Int,
    Long,
    Decimal { wide: bool, scale: i8 },
    Bytes,
    Exactly(DataType),
}

impl HashKind {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Int8 | Int16 | Int32 => Self::Int,
            Int64 => Self::Long,
            Decimal64(precision, scale) | Decimal128(precision, scale) => {
                Self::Decimal { wide: *precision > 18, scale: *scale }
            }
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => Self::Bytes,
            Dictionary(_, values) => Self::of(values),
            other => Self::Exactly(types::to_spark(other).unwrap_or_else(|_| other.clone())),
        }
    }
}

/// Whether Spark can hash a column of this Spark type.
pub fn is_hashable(data_type: &DataType) -> bool {
    match data_type {
        DataType::Map(..) => false,
        DataType::List(element) => is_hashable(element.data_type()),
        DataType::Struct(fields) => fields.iter().all(|field| is_hashable(field.data_type())),
        _ => true,
    }
}

/// Spark's `hash(columns...)` of each row.
pub fn hash(columns: &[ArrayRef], rows: usize) -> Result<Vec<i32>> {
    let mut hashes = vec![SEED; rows];
    for column in columns {
        update(column, &mut hashes)?;
    }
    Ok(hashes.into_iter().map(u32::cast_signed).collect())
}

/// Spark's `pmod(hash(columns...), count)` of each row.
pub fn buckets(columns: &[ArrayRef], rows: usize, count: u32) -> Result<Vec<u32>> {
    let hashes = hash(columns, rows)?.into_iter();
    Ok(if count.is_power_of_two() {
        hashes.map(|hash| hash.cast_unsigned() & (count - 1)).collect()
    } else {
        hashes.map(|hash| hash.rem_euclid(count.cast_signed()).cast_unsigned()).collect()
    })
}

fn update(array: &dyn Array, hashes: &mut [u32]) -> Result<()> {
    use DataType::*;
    match array.data_type() {
        Null => {}
        Boolean => each(array.as_boolean(), hashes, |value, seed| int(value.into(), seed)),
        Int8 => primitive::<Int8Type>(array, hashes, |value, seed| int(value.into(), seed)),
        Int16 => primitive::<Int16Type>(array, hashes, |value, seed| int(value.into(), seed)),
        Int32 => primitive::<Int32Type>(array, hashes, int),
        Date32 => primitive::<Date32Type>(array, hashes, int),
        Interval(IntervalUnit::YearMonth) => primitive::<IntervalYearMonthType>(array, hashes, int),
        Int64 => primitive::<Int64Type>(array, hashes, long),
        Timestamp(TimeUnit::Microsecond, _) => primitive::<TimestampMicrosecondType>(array, hashes, long),
        Duration(TimeUnit::Microsecond) => primitive::<DurationMicrosecondType>(array, hashes, long),
        // Adding zero turns -0.0 into 0.0.
        Float32 => primitive::<Float32Type>(array, hashes, |value, seed| {
            int(if value.is_nan() { 0x7fc0_0000 } else { (value + 0.0).to_bits().cast_signed() }, seed)
        }),
        Float64 => primitive::<Float64Type>(array, hashes, |value, seed| {
            long(if value.is_nan() { 0x7ff8 << 48 } else { (value + 0.0).to_bits().cast_signed() }, seed)
        }),
        Decimal64(..) => primitive::<Decimal64Type>(array, hashes, long),
        Decimal128(..=18, _) => primitive::<Decimal128Type>(array, hashes, |value, seed| long(value as i64, seed)),
        Decimal128(..) => primitive::<Decimal128Type>(array, hashes, |value, seed| {
            let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
            bytes(&value.to_be_bytes()[(sign_bits as usize - 1) / 8..], seed)
        }),
        Utf8 => each(array.as_string::<i32>(), hashes, |value, seed| bytes(value.as_bytes(), seed)),
        Utf8View => each(array.as_string_view(), hashes, |value, seed| bytes(value.as_bytes(), seed)),
        Binary => each(array.as_binary::<i32>(), hashes, bytes),
        BinaryView => each(array.as_binary_view(), hashes, bytes),
        Struct(_) => {
            let before = hashes.to_vec();
            for member in array.as_struct().columns() {
                update(member, hashes)?;
            }
            (0..array.len()).filter(|&row| array.is_null(row)).for_each(|row| hashes[row] = before[row]);
        }
        List(_) => {
            for (elements, hash) in array.as_list::<i32>().iter().zip(hashes) {
                let Some(elements) = elements else { continue };
                for at in 0..elements.len() {
                    update(&elements.slice(at, 1), std::slice::from_mut(hash))?;
                }
            }
        }
        other => {
            let spark = types::to_spark(other)?;
            if spark == *other || !is_hashable(&spark) {
                refuse!("Spark cannot hash a value of type {}", types::sql_name(&spark));
            }
            update(&cast(array, &spark)?, hashes)?;
        }
    }
    Ok(())
}

fn primitive<T: ArrowPrimitiveType>(array: &dyn Array, hashes: &mut [u32], step: impl Fn(T::Native, u32) -> u32) {
    let array = array.as_primitive::<T>();
    if array.null_count() > 0 {
        return each(array, hashes, step);
    }
    for (hash, &value) in hashes.iter_mut().zip(array.values()) {
        *hash = step(value, *hash);
    }
}

fn each<A: ArrayAccessor>(array: A, hashes: &mut [u32], step: impl Fn(A::Item, u32) -> u32) {
    for (row, hash) in hashes.iter_mut().enumerate() {
        if array.is_valid(row) {
            *hash = step(array.value(row), *hash);
        }
    }
}

fn int(value: i32, seed: u32) -> u32 {
    finish(mix(seed, value.cast_unsigned()), 4)
}

fn long(value: i64, seed: u32) -> u32 {
    finish(mix(mix(seed, value as u32), (value >> 32) as u32), 8)
}

fn bytes(value: &[u8], seed: u32) -> u32 {
    let (words, tail) = value.as_chunks::<4>();
    let hash = words.iter().fold(seed, |hash, word| mix(hash, u32::from_le_bytes(*word)));
    // Unlike stock Murmur3, Spark sign-extends each last byte and mixes it as a whole word.
    let hash = tail.iter().fold(hash, |hash, &byte| mix(hash, i32::from(byte.cast_signed()).cast_unsigned()));
    finish(hash, value.len() as u32)
}

fn mix(hash: u32, word: u32) -> u32 {
    let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
}

fn finish(hash: u32, length: u32) -> u32 {
    let hash = hash ^ length;
    let hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}
