//! The ascending keys of a batch, and the pairs of rows that two such batches match in.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::common::Result;

pub fn is_mergeable(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Int8 | Int16 | Int32 | Int64 | Date32 | Timestamp(..) | Decimal128(..=18, _) | Utf8View | Binary
    )
}

enum Values {
    Ints(ScalarBuffer<i64>),
    Bytes(BinaryViewArray),
}

pub struct Keys {
    values: Values,
    /// Nulls come first, and match nothing.
    pub first: usize,
    pub len: usize,
}

/// Where a merge stands in each side.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub left: usize,
    pub right: usize,
}

#[derive(Default)]
pub struct Pairs {
    pub left: Vec<u32>,
    pub right: Vec<u32>,
}

/// Runs `$body` with a comparison of a row of one batch and a row of another, compiled for their kind of key.
macro_rules! with_comparison {
    ($left:expr, $right:expr, |$compare:ident| $body:expr) => {
        match (&$left.values, &$right.values) {
            (Values::Ints(left), Values::Ints(right)) => {
                let (left, right) = (&left[..], &right[..]);
                let $compare = |i: usize, j: usize| left[i].cmp(&right[j]);
                $body
            }
            (left, right) => {
                let (left, right) = (left.bytes(), right.bytes());
                let $compare = |i: usize, j: usize| left.value(i).cmp(right.value(j));
                $body
            }
        }
    };
}

impl Values {
    fn bytes(&self) -> BinaryViewArray {
        if let Self::Bytes(bytes) = self { bytes.clone() } else { BinaryViewArray::new_null(0) }
    }
}

impl Keys {
    pub fn new(array: &ArrayRef) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Utf8View | DataType::Binary => {
                Values::Bytes(cast(array, &DataType::BinaryView)?.as_binary_view().clone())
            }
            DataType::Decimal128(..) => Values::Ints(
                array.as_primitive::<Decimal128Type>().values().iter().map(|&value| value as i64).collect(),
            ),
            _ => Values::Ints(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone()),
        };
        Ok(Self { values, first: array.null_count(), len: array.len() })
    }

    /// Where the rows start that share the last key. Null keys belong to no run.
    pub fn last_run(&self) -> usize {
        with_comparison!(self, self, |compare| (self.first..self.len)
            .rfind(|&row| compare(row, self.len - 1).is_ne())
            .map_or(self.first, |row| row + 1))
    }

    /// Compares the last keys of two batches.
    pub fn compare_last(&self, other: &Self) -> Ordering {
        with_comparison!(self, other, |compare| compare(self.len - 1, other.len - 1))
    }

    /// Where the rows end that are at most the last key of `other`.
    pub fn end_of_last(&self, other: &Self) -> usize {
        with_comparison!(self, other, |compare| {
            let (mut low, mut high) = (self.first, self.len);
            while low < high {
                let middle = low.midpoint(high);
                if compare(middle, other.len - 1).is_le() { low = middle + 1 } else { high = middle }
            }
            low
        })
    }

    /// The rows in the order of their keys, for a batch of ascending runs with no nulls.
    pub fn order(&self) -> Vec<u32> {
        let mut rows: Vec<u32> = (0..self.len as u32).collect();
        match &self.values {
            Values::Ints(keys) => {
                bucketry_storage::sort_by_number(&mut rows, |row| keys[row].cast_unsigned() ^ (1 << 63))
            }
            Values::Bytes(keys) => rows.sort_by_key(|&row| keys.value(row as usize)),
        }
        rows
    }

    pub fn is_unique(&self) -> bool {
        with_comparison!(self, self, |compare| (self.first + 1..self.len)
            .fold(true, |unique, row| unique & compare(row - 1, row).is_ne()))
    }

    /// Matches rows until either side ends, or about `limit` pairs are found.
    pub fn merge(&self, is_unique: bool, right: &Self, cursor: &mut Cursor, limit: usize) -> Pairs {
        if !is_unique || self.first == self.len {
            return with_comparison!(self, right, |compare| merge_runs(
                compare,
                cursor,
                Cursor { left: self.len, right: right.len },
                limit
            ));
        }
        // Each right row has at most one match, so its runs of equal keys are matched, and then spread over their rows.
        let rows = cursor.right..right.end_of_last(self).max(cursor.right);
        let (run_of, starts) = with_comparison!(right, right, |compare| runs(compare, rows.clone()));
        let matches = with_comparison!(self, right, |compare| match_runs(compare, &mut cursor.left, self.len, &starts));
        let mut pairs = Pairs {
            left: run_of.iter().map(|&run| matches[run as usize]).collect(),
            right: (rows.start as u32..rows.end as u32).collect(),
        };
        if matches.contains(&NO_MATCH) {
            let mut kept = 0;
            for at in 0..pairs.left.len() {
                (pairs.left[kept], pairs.right[kept]) = (pairs.left[at], pairs.right[at]);
                kept += usize::from(pairs.left[at] != NO_MATCH);
            }
            pairs.left.truncate(kept);
            pairs.right.truncate(kept);
        }
        *cursor = Cursor { left: if rows.end < right.len { self.len } else { cursor.left }, right: rows.end };
        pairs
    }
}

const NO_MATCH: u32 = u32::MAX;

/// The run of equal keys that each row is in, and a row of each run. It has no branch on the keys,
/// which a processor could not predict.
fn runs(compare: impl Fn(usize, usize) -> Ordering, rows: std::ops::Range<usize>) -> (Vec<u32>, Vec<u32>) {
    let (mut run_of, mut members, mut run) = (vec![0; rows.len()], vec![rows.start as u32; rows.len()], 0);
    for (row, slot) in rows.clone().zip(&mut run_of).skip(1) {
        run += usize::from(compare(row - 1, row).is_ne());
        (*slot, members[run]) = (run as u32, row as u32);
    }
    members.truncate(run + 1);
    (run_of, members)
}

/// The left row that equals each of some right rows, none of which is above the last left key.
fn match_runs(
    compare: impl Fn(usize, usize) -> Ordering,
    left: &mut usize,
    left_end: usize,
    right_rows: &[u32],
) -> Vec<u32> {
    let (mut matches, mut row, mut run) = (vec![NO_MATCH; right_rows.len()], *left, 0);
    while let Some(&right_row) = right_rows.get(run) {
        // Where every key has its partner, as with a foreign key, eight at a time need no decision.
        let eight = right_rows.get(run..run + 8).filter(|_| run % 8 == 0 && row + 8 <= left_end);
        if eight.is_some_and(|eight| (0..8).fold(true, |all, at| all & compare(row + at, eight[at] as usize).is_eq())) {
            matches[run..run + 8].iter_mut().zip(row as u32..).for_each(|(slot, row)| *slot = row);
            (*left, row, run) = (row + 7, row + 8, run + 8);
            continue;
        }
        let order = compare(row, right_row as usize);
        matches[run] = if order.is_eq() { row as u32 } else { NO_MATCH };
        // The last run may go on in the next batch, so the left row that it matched is kept.
        *left = row;
        row += usize::from(order.is_le());
        run += usize::from(order.is_ge());
    }
    matches
}

fn merge_runs(compare: impl Fn(usize, usize) -> Ordering, cursor: &mut Cursor, ends: Cursor, limit: usize) -> Pairs {
    let mut pairs = Pairs::default();
    while cursor.left < ends.left && cursor.right < ends.right && pairs.left.len() < limit {
        // Where a filter has left few keys, most of the other side can be leapt over.
        while cursor.right + 8 < ends.right && compare(cursor.left, cursor.right + 7).is_gt() {
            cursor.right += 8;
        }
        let order = compare(cursor.left, cursor.right);
        if order.is_eq() {
            pairs.left.extend(
                (cursor.left..ends.left).take_while(|&row| compare(row, cursor.right).is_eq()).map(|row| row as u32),
            );
            pairs.right.resize(pairs.left.len(), cursor.right as u32);
        }
        cursor.left += usize::from(order.is_lt());
        cursor.right += usize::from(order.is_ge());
    }
    pairs
}
