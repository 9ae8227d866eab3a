//! Hashes of values that do not depend on how an array holds them, and a checksum of rows in any order.
//!
//! They are compared only within one process.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type};
use arrow::row::{RowConverter, SortField};
use foldhash::fast::FixedState;

use crate::Result;
use crate::source::Batch;

const NULL: u64 = 0x6a09_e667_f3bc_c908;
const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

/// Combines each slot of `into` with a number for its value. Equal values get equal numbers, as a dictionary, a view
/// or a narrow decimal too. A null gets any.
fn visit(array: &ArrayRef, into: &mut [u64], combine: impl Fn(u64, u64) -> u64) -> Result<()> {
    fn whole<T: ArrowNativeType + Into<i64>>(data: &ArrayData) -> impl Iterator<Item = u64> {
        data.buffer::<T>(0).iter().map(|&value| value.into().cast_unsigned())
    }
    let hash = |bytes: &[u8]| FixedState::default().hash_one(bytes);
    match (array.data_type(), array.data_type().primitive_width()) {
        (DataType::Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            let (entries, keys) = (numbers(dictionary.values())?, cast(dictionary.keys(), &DataType::Int32)?.to_data());
            // Vectors are slower at looking up.
            for (slot, &key) in into.iter_mut().zip(keys.buffer::<u32>(0)) {
                *slot = combine(*slot, *entries.get(key as usize).unwrap_or(&0));
            }
        }
        (DataType::Boolean, _) => each(into, array.as_boolean().values().iter().map(u64::from), combine),
        (_, Some(1)) => each(into, whole::<i8>(&array.to_data()), combine),
        (_, Some(2)) => each(into, whole::<i16>(&array.to_data()), combine),
        (_, Some(4)) => each(into, whole::<i32>(&array.to_data()), combine),
        (_, Some(8)) => each(into, whole::<i64>(&array.to_data()), combine),
        (DataType::Decimal128(..), _) => {
            let number =
                |&value: &i128| i64::try_from(value).map_or_else(|_| hash(&value.to_le_bytes()), i64::cast_unsigned);
            each(into, array.as_primitive::<Decimal128Type>().values().iter().map(number), combine);
        }
        (DataType::Utf8 | DataType::Utf8View | DataType::Binary | DataType::BinaryView, _) => {
            let binary = cast(array, &DataType::Binary)?;
            let (ends, data) = (binary.as_binary::<i32>().offsets(), binary.as_binary::<i32>().value_data());
            each(into, ends.windows(2).map(|ends| hash(&data[ends[0] as usize..ends[1] as usize])), combine);
        }
        (DataType::Struct(_), _) => each(into, rows(array.as_struct().columns(), array.len())?, combine),
        (DataType::List(_), _) => {
            each(into, listed(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())?, combine);
        }
        (DataType::Map(..), _) => {
            each(into, listed(array.as_map().offsets(), &(Arc::new(array.as_map().entries().clone()) as _))?, combine);
        }
        (other, _) => {
            let rows =
                RowConverter::new(vec![SortField::new(other.clone())])?.convert_columns(std::slice::from_ref(array))?;
            each(into, rows.iter().map(|row| hash(row.data())), combine);
        }
    }
    Ok(())
}

fn each(into: &mut [u64], numbers: impl IntoIterator<Item = u64>, combine: impl Fn(u64, u64) -> u64) {
    crate::vectorised(
        #[inline(always)]
        || {
            for (slot, number) in into.iter_mut().zip(numbers) {
                *slot = combine(*slot, number);
            }
        },
    );
}

/// A number for each value, null or not.
fn numbers(array: &ArrayRef) -> Result<Vec<u64>> {
    let mut numbers = vec![0; array.len()];
    visit(array, &mut numbers, |_, number| number)?;
    if let Some(nulls) = array.logical_nulls() {
        (!nulls.inner()).set_indices().for_each(|row| numbers[row] = NULL);
    }
    Ok(numbers)
}

fn mix(hash: u64, number: u64) -> u64 {
    let mixed = (hash ^ number).wrapping_mul(ODD);
    mixed ^ (mixed >> 32)
}

/// A number for each list of `elements`.
fn listed(offsets: &[i32], elements: &ArrayRef) -> Result<Vec<u64>> {
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let numbers = numbers(&elements.slice(first, last - first))?;
    let list =
        |ends: &[i32]| numbers[ends[0] as usize - first..ends[1] as usize - first].iter().copied().fold(ODD, mix);
    Ok(offsets.windows(2).map(list).collect())
}

/// A hash of each row.
pub fn rows(columns: &[ArrayRef], count: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0u64; count];
    for array in columns {
        match array.logical_null_count() {
            0 => visit(array, &mut hashes, mix)?,
            _ => each(&mut hashes, numbers(array)?, mix),
        }
    }
    Ok(hashes)
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Checksum {
    pub rows: u64,
    sum: u64,
}

impl Checksum {
    pub fn of(batch: &Batch) -> Result<Self> {
        Ok(Self {
            rows: batch.rows as u64,
            sum: rows(&batch.columns, batch.rows)?.into_iter().fold(0, u64::wrapping_add),
        })
    }

    pub fn add(&mut self, other: Self) {
        *self = Self { rows: self.rows + other.rows, sum: self.sum.wrapping_add(other.sum) };
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{DictionaryArray, Int64Array, StringArray};
    use arrow::datatypes::Int32Type;

    use super::*;

    fn checksum(ids: &[Option<i64>], names: ArrayRef) -> Checksum {
        Checksum::of(&Batch { rows: ids.len(), columns: vec![Arc::new(Int64Array::from(ids.to_vec())), names] })
            .unwrap()
    }

    #[test]
    fn a_checksum_ignores_order_and_form_but_not_which_values_share_a_row() {
        let plain = |names: [&str; 3]| Arc::new(StringArray::from(names.to_vec()));
        let original = checksum(&[Some(1), Some(0), None], plain(["a", "b", "c"]));
        let coded: DictionaryArray<Int32Type> = ["c", "a", "b"].into_iter().collect();
        assert_eq!(checksum(&[None, Some(1), Some(0)], Arc::new(coded)), original);
        assert_ne!(checksum(&[Some(1), Some(0), None], plain(["b", "a", "c"])), original);
        assert_ne!(checksum(&[Some(1), Some(0), Some(0)], plain(["a", "b", "c"])), original);
    }
}
