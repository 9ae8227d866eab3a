//! Plain pages as Arrow arrays. Numbers keep their stored width until the rows that are wanted have been picked.

use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow::array::builder::make_view;
use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryViewArray, BooleanArray, PrimitiveArray, StringArray, StringViewArray,
    make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Int8Type, Int16Type, Int32Type, Int64Type, TimeUnit,
};
use bytes::Bytes;
use parquet::basic::Type;
use parquet::data_type::Int96;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescriptor;

use super::bits::{booleans, cut_off};
use super::damaged;
use crate::column::append;

/// How a column is stored, and the type that it is to get.
pub struct Form {
    pub is_optional: bool,
    physical: Type,
    /// Of a decimal in fixed-length bytes.
    length: usize,
    data_type: DataType,
}

fn numbers<T: ArrowPrimitiveType, const N: usize>(
    page: &[u8],
    count: usize,
    parse: impl Fn([u8; N]) -> T::Native,
) -> Result<ArrayRef> {
    let values: Vec<_> =
        page.as_chunks().0.get(..count).ok_or_else(cut_off)?.iter().map(|&bytes| parse(bytes)).collect();
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), None)))
}

/// Calls `visit` with the start and the bytes of each of `count` strings.
fn strings<'a>(page: &'a [u8], count: usize, mut visit: impl FnMut(usize, &'a [u8])) -> Result<()> {
    let mut rest = page;
    for _ in 0..count {
        let (length, after) = rest.split_first_chunk().ok_or_else(cut_off)?;
        let value;
        (value, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(cut_off)?;
        visit(page.len() - after.len(), value);
    }
    Ok(())
}

/// Arrow's view of `value`, which lies at `start` in a page. Lengths vary at random, so this does not branch on them.
#[inline]
fn view(page: &[u8], start: usize, value: &[u8]) -> u128 {
    // A stored string starts as its view does, with its length and then its bytes.
    let Some(&stored) = page[start - 4..].first_chunk() else { return make_view(value, 0, start as u32) };
    let (stored, length) = (u128::from_le_bytes(stored), value.len());
    let kept = select_unpredictable(length <= 12, length, 4);
    let offset = select_unpredictable(length <= 12, 0, start as u32);
    stored & INLINE_MASKS[kept] | u128::from(offset) << 96
}

/// The bits of a view's length, and of each number of bytes after it.
const INLINE_MASKS: [u128; 13] = {
    let (mut masks, mut bytes) = ([0; 13], 0);
    while bytes < 13 {
        masks[bytes] = u128::MAX >> (96 - 8 * bytes);
        bytes += 1;
    }
    masks
};

impl Form {
    pub fn of(column: &ColumnDescriptor, data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let data_type = if let Dictionary(_, values) = data_type { values } else { data_type };
        let (physical, length) = (column.physical_type(), usize::try_from(column.type_length()).unwrap_or(0));
        let is_known = match (physical, data_type) {
            (Type::BOOLEAN, Boolean)
            | (Type::INT32, Int8 | Int16 | Int32 | UInt32 | Date32)
            | (Type::INT96, Timestamp(TimeUnit::Microsecond, _))
            | (Type::INT64, Int64 | Timestamp(..))
            | (Type::FLOAT, Float32)
            | (Type::DOUBLE, Float64) => true,
            (Type::INT32 | Type::INT64, Decimal64(..) | Decimal128(..)) => true,
            (Type::FIXED_LEN_BYTE_ARRAY, Decimal64(..) | Decimal128(..)) => (1..=16).contains(&length),
            (Type::BYTE_ARRAY, Utf8 | Binary | Utf8View | BinaryView) => true,
            _ => false,
        };
        is_known.then(|| Self {
            is_optional: column.max_def_level() > 0,
            physical,
            length,
            data_type: data_type.clone(),
        })
    }

    /// Floats come as their bits.
    pub fn plain(&self, page: Bytes, count: usize) -> Result<ArrayRef> {
        match (self.physical, &self.data_type) {
            (Type::INT32 | Type::FLOAT, _) => numbers::<Int32Type, 4>(&page, count, i32::from_le_bytes),
            (Type::INT64 | Type::DOUBLE, _) => numbers::<Int64Type, 8>(&page, count, i64::from_le_bytes),
            (Type::INT96, _) => numbers::<Int64Type, 12>(&page, count, |bytes| {
                let (word, mut instant) = (|at: usize| u32::from_le_bytes(bytes.as_chunks().0[at]), Int96::new());
                instant.set_data(word(0), word(1), word(2));
                instant.to_micros()
            }),
            (Type::BOOLEAN, _) if count.div_ceil(8) > page.len() => Err(cut_off()),
            (Type::BOOLEAN, _) => Ok(Arc::new(BooleanArray::from(BooleanBuffer::new(page.into(), 0, count)))),
            // No string takes less than four bytes, so a wrong count cannot ask for much memory.
            (Type::BYTE_ARRAY, _) if count > page.len() / 4 => Err(cut_off()),
            (Type::BYTE_ARRAY, DataType::Utf8 | DataType::Binary) => self.copied(&page, count),
            (Type::BYTE_ARRAY, _) => self.viewed(page, count),
            _ => self.decimals(&page, count),
        }
    }

    /// Each is a big-endian number of a fixed length.
    fn decimals(&self, page: &[u8], count: usize) -> Result<ArrayRef> {
        let stored = page.get(..count.saturating_mul(self.length)).ok_or_else(cut_off)?;
        let wide = |bytes: &[u8]| {
            bytes[1..].iter().fold(i128::from(bytes[0].cast_signed()), |value, &byte| value << 8 | i128::from(byte))
        };
        if let DataType::Decimal128(19.., _) = self.data_type {
            let values = stored.chunks_exact(self.length).map(wide);
            return Ok(Arc::new(PrimitiveArray::<Decimal128Type>::from_iter_values(values)));
        }
        let short = |row: usize| match stored[row * self.length..].first_chunk() {
            Some(word) if self.length <= 8 => i64::from_be_bytes(*word) >> (64 - 8 * self.length),
            _ => wide(&stored[row * self.length..][..self.length]) as i64,
        };
        Ok(Arc::new(PrimitiveArray::<Int64Type>::from((0..count).map(short).collect::<Vec<_>>())))
    }

    fn copied(&self, page: &[u8], count: usize) -> Result<ArrayRef> {
        let (mut data, mut offsets) = (Vec::with_capacity(page.len()), Vec::with_capacity(count + 1));
        offsets.push(0);
        strings(page, count, |start, value| {
            append(&page[start..], value.len(), &mut data);
            offsets.push(data.len() as i32);
        })?;
        let (is_ascii, offsets, data) = (data.is_ascii(), OffsetBuffer::new(offsets.into()), Buffer::from_vec(data));
        Ok(match self.data_type {
            DataType::Binary => Arc::new(BinaryArray::try_new(offsets, data, None)?),
            // SAFETY: the offsets lie within the data, and any part of ASCII is UTF-8.
            _ if is_ascii => Arc::new(unsafe { StringArray::new_unchecked(offsets, data, None) }),
            _ => Arc::new(StringArray::try_new(offsets, data, None)?),
        })
    }

    fn viewed(&self, page: Bytes, count: usize) -> Result<ArrayRef> {
        let mut views = Vec::with_capacity(count);
        strings(&page, count, |start, value| views.push(view(&page, start, value)))?;
        let (is_ascii, views, data) = (page.is_ascii(), views.into(), [Buffer::from(page)].into());
        // SAFETY: each view was made from a range of the one buffer, and any part of ASCII is UTF-8.
        let binary = unsafe { BinaryViewArray::new_unchecked(views, data, None) };
        Ok(match self.data_type {
            DataType::BinaryView => Arc::new(binary),
            _ if is_ascii => Arc::new(unsafe { binary.to_string_view_unchecked() }),
            _ => Arc::<StringViewArray>::new(binary.to_string_view()?),
        })
    }

    /// The values of a page of differences.
    pub fn whole(&self, values: Vec<i64>) -> Result<ArrayRef> {
        match self.physical {
            Type::INT32 => Ok(Arc::new(PrimitiveArray::<Int32Type>::from_iter_values(
                values.into_iter().map(|value| value as i32),
            ))),
            Type::INT64 => Ok(Arc::new(PrimitiveArray::<Int64Type>::from(values))),
            _ => Err(damaged("a page of differences holds no whole numbers")),
        }
    }

    /// The values of a page of runs, which follow their length.
    pub fn runs(&self, page: &[u8], count: usize) -> Result<ArrayRef> {
        if self.physical != Type::BOOLEAN {
            return Err(damaged("a page of runs holds no booleans"));
        }
        Ok(Arc::new(BooleanArray::from(booleans(page.get(4..).ok_or_else(cut_off)?, count)?)))
    }

    pub fn typed(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        let widened: ArrayRef = match (stored.data_type(), self.data_type.primitive_width()) {
            (own, _) if *own == self.data_type => return Ok(stored.clone()),
            (DataType::Int32, Some(1)) => {
                Arc::new(stored.as_primitive::<Int32Type>().unary::<_, Int8Type>(|value| value as i8))
            }
            (DataType::Int32, Some(2)) => {
                Arc::new(stored.as_primitive::<Int32Type>().unary::<_, Int16Type>(|value| value as i16))
            }
            (DataType::Int32, Some(8)) => Arc::new(stored.as_primitive::<Int32Type>().unary::<_, Int64Type>(i64::from)),
            (DataType::Int32, Some(16)) => {
                Arc::new(stored.as_primitive::<Int32Type>().unary::<_, Decimal128Type>(i128::from))
            }
            (DataType::Int64, Some(16)) => {
                Arc::new(stored.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from))
            }
            _ => stored.clone(),
        };
        Ok(make_array(widened.into_data().into_builder().data_type(self.data_type.clone()).build()?))
    }
}
