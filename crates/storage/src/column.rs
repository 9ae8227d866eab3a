//! The writer's own form of a column: whole numbers, dictionary codes, byte strings, or spans of other columns.
//!
//! Every type is one of these, so scatter, spill, sort and encode are each written for four cases.

mod codec;
mod dictionary;
mod nested;

use arrow::buffer::Buffer;
pub use codec::{Codec, Kind, long_decimal};
pub use dictionary::Distinct;
pub use nested::{Nested, child_fields};

/// Byte strings as (start, length) in one buffer, so that reordering them copies no bytes.
#[derive(Clone, Default)]
pub struct Spans {
    pub data: Buffer,
    pub spans: Vec<(u32, u32)>,
}

impl Spans {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        let (start, length) = self.spans[row];
        &self.data[start as usize..][..length as usize]
    }

    /// Like [`Self::get`], for a caller that goes from row to row.
    #[inline]
    pub fn get_in_turn(&self, row: usize) -> &[u8] {
        self.look_ahead(row);
        self.get(row)
    }

    /// Reordered values lie all over the data, so this starts to load one that comes a little after `row`.
    #[inline]
    pub fn look_ahead(&self, row: usize) {
        if let Some(&(start, length)) = self.spans.get(row + 16) {
            prefetch(&self.data, start as usize);
            prefetch(&self.data, start as usize + length as usize);
        }
    }

    #[inline]
    pub fn append(&self, row: usize, out: &mut Vec<u8>) {
        let (start, length) = self.spans[row];
        append(&self.data[start as usize..], length as usize, out);
    }

    /// Joins strings end to end. A buffer with nothing to spare is copied whole.
    pub fn concat<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let used = |part: &Self| spanned(&part.spans);
        let mut data = Vec::with_capacity(parts.clone().map(used).sum());
        let mut spans = Vec::with_capacity(parts.clone().map(Self::len).sum());
        for part in parts {
            let base = data.len() as u32;
            if part.data.len() <= used(part) {
                data.extend_from_slice(&part.data);
                spans.extend(part.spans.iter().map(|&(start, length)| (base + start, length)));
                continue;
            }
            for (row, &(_, length)) in part.spans.iter().enumerate() {
                spans.push((data.len() as u32, length));
                part.append(row, &mut data);
            }
        }
        Self { data: data.into(), spans }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The eight bytes from `depth` on, padded with zeros, as a number that orders like them.
    #[inline]
    pub fn prefix(&self, row: usize, depth: usize) -> u64 {
        let (start, length) = self.spans[row];
        let kept = (length as usize).saturating_sub(depth).min(8);
        let rest = self.data.get(start as usize + depth..).unwrap_or_default();
        let word = rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| *rest.get(at).unwrap_or(&0)));
        u64::from_be_bytes(word) & !u64::MAX.unbounded_shr(8 * kept as u32)
    }

    pub fn pick(&self, rows: impl Iterator<Item = usize>) -> Self {
        Self { data: self.data.clone(), spans: rows.map(|row| self.spans[row]).collect() }
    }
}

/// Starts to load the bytes around a place into the processor's cache.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefetch(bytes: &[u8], at: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(bytes.as_ptr().wrapping_add(at).cast());
    }
}

/// Appends the first `length` bytes of `source`. A copy of a fixed size is quicker than a short one of any size,
/// so a few bytes come with those after them, which are then cut off.
#[inline]
pub fn append(source: &[u8], length: usize, out: &mut Vec<u8>) {
    const SHORT: usize = 48;
    // Inlined, the two copies would be merged into one of any size.
    #[inline(never)]
    fn exactly(source: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(source);
    }
    match source.first_chunk::<SHORT>() {
        Some(more) if length <= SHORT && out.capacity() - out.len() >= SHORT => {
            out.extend_from_slice(more);
            out.truncate(out.len() - SHORT + length);
        }
        _ => exactly(&source[..length], out),
    }
}

impl<'a> FromIterator<&'a [u8]> for Spans {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(values: I) -> Self {
        let mut data = Vec::new();
        let push = |value: &[u8]| {
            data.extend_from_slice(value);
            ((data.len() - value.len()) as u32, value.len() as u32)
        };
        let spans = values.into_iter().map(push).collect();
        Self { data: data.into(), spans }
    }
}

#[derive(Clone)]
pub enum Values {
    /// Integers, dates, timestamps, short decimals and booleans as themselves, and floats as their bits.
    Ints(Vec<i64>),
    /// Positions in the dictionary of the column's [`Codec`].
    Codes(Vec<i64>),
    Bytes(Spans),
    Nested(Nested),
}

#[derive(Clone)]
pub struct Column {
    /// A null's slot holds some value that is safe to look up.
    pub values: Values,
    pub valid: Option<Vec<bool>>,
}

impl Column {
    pub fn len(&self) -> usize {
        match &self.values {
            Values::Ints(values) | Values::Codes(values) => values.len(),
            Values::Bytes(spans) => spans.len(),
            Values::Nested(nested) => nested.spans.len(),
        }
    }

    /// The bytes that the values take, not counting a buffer that they only point into.
    pub fn memory(&self) -> usize {
        let held = match &self.values {
            Values::Bytes(bytes) => spanned(&bytes.spans),
            Values::Nested(nested) => nested.children.iter().map(Self::memory).sum(),
            _ => 0,
        };
        8 * self.len() + held
    }

    pub fn is_valid(&self, row: usize) -> bool {
        self.valid.as_ref().is_none_or(|valid| valid[row])
    }

    /// Lets go of the bytes and elements that no row points to.
    pub fn compacted(self) -> Self {
        let values = match self.values {
            Values::Bytes(bytes) => Values::Bytes(Spans::concat(std::iter::once(&bytes))),
            Values::Nested(nested) => {
                let children = nested.clone().into_children().into_iter().map(Self::compacted).collect();
                Values::Nested(Nested::of_counts(nested.spans.iter().map(|span| span.1), children))
            }
            numbers => numbers,
        };
        Self { values, ..self }
    }

    pub fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        let values = match &self.values {
            Values::Ints(values) => Values::Ints(values[rows.clone()].to_vec()),
            Values::Codes(codes) => Values::Codes(codes[rows.clone()].to_vec()),
            Values::Bytes(bytes) => Values::Bytes(bytes.pick(rows.clone())),
            Values::Nested(Nested { spans, children }) => {
                Values::Nested(Nested { spans: spans[rows.clone()].to_vec(), children: children.clone() })
            }
        };
        Self { values, valid: self.valid.as_ref().map(|valid| valid[rows].to_vec()) }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let values = match &self.values {
            Values::Ints(values) => Values::Ints(gather(values, rows)),
            Values::Codes(codes) => Values::Codes(gather(codes, rows)),
            Values::Bytes(bytes) => {
                Values::Bytes(Spans { data: bytes.data.clone(), spans: gather(&bytes.spans, rows) })
            }
            Values::Nested(Nested { spans, children }) => {
                Values::Nested(Nested { spans: gather(spans, rows), children: children.clone() })
            }
        };
        Self { values, valid: self.valid.as_ref().map(|valid| gather(valid, rows)) }
    }
}

pub fn gather<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    rows.iter().map(|&row| values[row as usize]).collect()
}

/// The bytes or elements that some spans hold together.
pub fn spanned(spans: &[(u32, u32)]) -> usize {
    spans.iter().map(|span| span.1 as usize).sum()
}

/// How many of the bytes are `wanted`.
pub fn count(bytes: &[u8], wanted: u8) -> usize {
    memchr::memchr_iter(wanted, bytes).count()
}

/// The least and greatest value, or zeros if there is none.
pub fn bounds<T: Copy + Ord + Default>(values: &[T]) -> (T, T) {
    let first = values.first().copied().unwrap_or_default();
    crate::vectorised(
        #[inline(always)]
        || values.iter().fold((first, first), |(low, high), &value| (low.min(value), high.max(value))),
    )
}
