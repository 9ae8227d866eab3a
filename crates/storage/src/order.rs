//! Spark's sort order: ascending, nulls first, strings by their bytes, -0.0 equal to 0.0 and NaN last.
//!
//! Every sort is stable, and works on (key, row) pairs rather than on rows.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::column::{Codec, Column, Kind, Spans, Values, bounds};

/// One sort column, ready to compare.
pub struct Key<'a> {
    values: KeyValues<'a>,
    valid: Option<&'a [bool]>,
}

enum KeyValues<'a> {
    Numbers(Cow<'a, [i64]>),
    Bytes(Cow<'a, Spans>),
}

impl<'a> Key<'a> {
    /// A key that compares with any other key of the same column.
    pub fn new(column: &'a Column, codec: &Codec) -> Self {
        let values = match &column.values {
            Values::Ints(bits) if matches!(codec.kind, Kind::Float | Kind::Double) => {
                KeyValues::Numbers(bits.iter().map(|&bits| codec.kind.rank(bits)).collect())
            }
            Values::Ints(values) => KeyValues::Numbers(values.into()),
            other => KeyValues::Bytes(codec.bytes(other)),
        };
        Self { values, valid: column.valid.as_deref() }
    }

    /// A key that compares only with itself, which lets it rank dictionary codes once.
    pub fn for_sorting(column: &'a Column, codec: &Codec) -> Self {
        let dictionary = codec.dictionary();
        let (Values::Codes(codes), true) = (&column.values, dictionary.len() < column.len()) else {
            return Self::new(column, codec);
        };
        let mut ranks = vec![0; dictionary.len()];
        let by_value = sort(&[Key { values: KeyValues::Bytes(Cow::Borrowed(&dictionary)), valid: None }], ranks.len());
        by_value.iter().zip(0..).for_each(|(&code, rank)| ranks[code as usize] = rank);
        let values = KeyValues::Numbers(codes.iter().map(|&code| ranks[code as usize]).collect());
        Self { values, valid: column.valid.as_deref() }
    }

    fn is_valid(&self, row: usize) -> bool {
        self.valid.is_none_or(|valid| valid[row])
    }

    /// A number such that a smaller one means a smaller value.
    fn prefix(&self, row: usize) -> u64 {
        match &self.values {
            _ if !self.is_valid(row) => 0,
            KeyValues::Numbers(values) => values[row].cast_unsigned() ^ (1 << 63),
            KeyValues::Bytes(spans) => spans.prefix(row, 0),
        }
    }
}

/// Compares row `left_row` of `left` with row `right_row` of `right`.
pub fn compare(left: &[Key], left_row: usize, right: &[Key], right_row: usize) -> Ordering {
    let one = |(left, right): (&Key, &Key)| match (left.is_valid(left_row), right.is_valid(right_row)) {
        (true, true) => match (&left.values, &right.values) {
            (KeyValues::Numbers(left), KeyValues::Numbers(right)) => left[left_row].cmp(&right[right_row]),
            (KeyValues::Bytes(left), KeyValues::Bytes(right)) => left.get(left_row).cmp(right.get(right_row)),
            _ => Ordering::Equal,
        },
        (left, right) => left.cmp(&right),
    };
    left.iter().zip(right).map(one).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

pub fn is_sorted(keys: &[Key], rows: usize) -> bool {
    match keys {
        [] => true,
        [Key { values: KeyValues::Numbers(values), valid: None }] => values.is_sorted(),
        _ => (1..rows).all(|row| compare(keys, row - 1, keys, row).is_le()),
    }
}

/// The rows in order.
pub fn sort(keys: &[Key], rows: usize) -> Vec<u32> {
    let mut order: Vec<u32> = (0..rows as u32).collect();
    if !is_sorted(keys, rows) {
        refine(keys, &mut order);
    }
    order
}

/// Sorts rows that are equal in all earlier keys.
fn refine(keys: &[Key], rows: &mut [u32]) {
    let Some((key, rest)) = keys.split_first() else { return };
    if rows.len() <= 12 {
        return rows.sort_by(|&left, &right| compare(keys, left as usize, keys, right as usize));
    }
    let mut rows = rows;
    if let Some(valid) = key.valid {
        let (present, nulls): (Vec<u32>, Vec<u32>) = rows.iter().partition(|&&row| valid[row as usize]);
        let (first, others) = rows.split_at_mut(nulls.len());
        first.copy_from_slice(&nulls);
        others.copy_from_slice(&present);
        refine(rest, first);
        rows = others;
    }
    match &key.values {
        KeyValues::Numbers(values) => {
            sort_by_number(rows, |row| values[row].cast_unsigned() ^ (1 << 63));
            if !rest.is_empty() {
                rows.chunk_by_mut(|&a, &b| values[a as usize] == values[b as usize])
                    .for_each(|ties| refine(rest, ties));
            }
        }
        KeyValues::Bytes(spans) => refine_bytes(spans, rest, rows, 0),
    }
}

/// Sorts rows whose strings agree in their first `depth` bytes, eight more bytes at a time.
fn refine_bytes(spans: &Spans, rest: &[Key], rows: &mut [u32], depth: usize) {
    let value = |row: u32| spans.get(row as usize);
    if rows.len() <= 12 || depth >= 128 || rows.iter().all(|&row| spans.spans[row as usize].1 as usize <= depth) {
        rows.sort_by_key(|&row| value(row));
        if !rest.is_empty() {
            rows.chunk_by_mut(|&a, &b| value(a) == value(b)).for_each(|ties| refine(rest, ties));
        }
        return;
    }
    sort_by_number(rows, |row| spans.prefix(row, depth));
    let runs = rows.chunk_by_mut(|&a, &b| spans.prefix(a as usize, depth) == spans.prefix(b as usize, depth));
    runs.filter(|ties| ties.len() > 1).for_each(|ties| refine_bytes(spans, rest, ties, depth + 8));
}

/// Sorts ascending `rows` by a number of each.
pub fn sort_by_number(rows: &mut [u32], number: impl Fn(usize) -> u64) {
    let mut pairs: Vec<u64> = rows.iter().map(|&row| number(row as usize)).collect();
    let (low, high) = bounds(&pairs);
    if low == high {
        return;
    }
    // Only the top 32 bits that vary fit beside a row; rows that tie in them are sorted again below.
    let bits = (high - low).ilog2() + 1;
    let dropped = bits.saturating_sub(32);
    pairs.iter_mut().zip(&*rows).for_each(|(pair, &row)| *pair = ((*pair - low) >> dropped) << 32 | u64::from(row));
    radix_sort(&mut pairs, bits - dropped);
    rows.iter_mut().zip(&pairs).for_each(|(row, &pair)| *row = pair as u32);
    if dropped > 0 {
        let mut start = 0;
        for ties in pairs.chunk_by(|a, b| a >> 32 == b >> 32) {
            if ties.len() > 1 {
                rows[start..][..ties.len()].sort_by_cached_key(|&row| number(row as usize));
            }
            start += ties.len();
        }
    }
}

/// Sorts by the `bits` above the low 32, least significant digit first.
fn radix_sort(pairs: &mut Vec<u64>, bits: u32) {
    if pairs.len() < 512 {
        return pairs.sort_unstable();
    }
    let passes = bits.div_ceil(12);
    let width = bits.div_ceil(passes);
    let mut sorted = vec![0; pairs.len()];
    for pass in 0..passes {
        let digit = |pair: u64| (pair >> (32 + pass * width)) as usize & ((1 << width) - 1) & 0xfff;
        let mut starts = [0u32; 1 << 12];
        pairs.iter().for_each(|&pair| starts[digit(pair)] += 1);
        starts[..1 << width].iter_mut().fold(0, |sum, count| sum + std::mem::replace(count, sum));
        for &pair in pairs.iter() {
            let slot = &mut starts[digit(pair)];
            sorted[*slot as usize] = pair;
            *slot += 1;
        }
        std::mem::swap(pairs, &mut sorted);
    }
}

/// For each row, `2 * i + 1` if it equals boundary `i`, and `2 * i` if it lies just below.
///
/// The boundaries are distinct and ascending. Rows in an odd range are all equal, so a hot key needs no sort.
pub fn ranges(keys: &[Key], rows: usize, boundaries: &[Key], count: usize) -> Vec<u64> {
    let prefixes: Vec<u64> = (0..count).map(|at| boundaries[0].prefix(at)).collect();
    let positions: Vec<usize> = (0..count).collect();
    let range = |row: usize| {
        let prefix = keys[0].prefix(row);
        let first = prefixes.partition_point(|&boundary| boundary < prefix);
        if prefixes.get(first) != Some(&prefix) {
            return 2 * first;
        }
        match positions[first..].binary_search_by(|&at| compare(boundaries, at, keys, row)) {
            Ok(at) => 2 * (first + at) + 1,
            Err(at) => 2 * (first + at),
        }
    };
    (0..rows).map(|row| range(row) as u64).collect()
}
