//! A piece: some rows of one cell, packed into bytes. It has the same form in memory and in a spill file.
//!
//! A piece is a [`Header`] and then each column: a tag, a byte a row if it has nulls, and its numbers as a base and
//! offsets of the narrowest width. Strings are their lengths as such numbers, and then their bytes. Nested
//! values are their counts, and then each child column.

use std::borrow::Cow;

use bytes::Bytes;

use crate::column::{Codec, Column, Kind, Nested, Spans, Values, append, bounds, gather};

const BYTES: u8 = 1;
const HAS_NULLS: u8 = 2;

#[derive(Debug, Clone, Copy)]
pub struct Header {
    /// The place of these rows in the input.
    pub sequence: u64,
    pub rows: u32,
    /// The size of the piece, with its header.
    pub length: u32,
    /// The rows of all child columns.
    elements: u32,
}

impl Header {
    pub const SIZE: usize = 20;

    pub fn read(piece: &[u8]) -> Self {
        let word = |at: usize| u32::from_le_bytes(piece[at..].as_chunks().0[0]);
        Self {
            sequence: u64::from_le_bytes(piece.as_chunks().0[0]),
            rows: word(8),
            length: word(12),
            elements: word(16),
        }
    }

    /// Its length, with more for nested values: they are unpacked all at once, and grow more than flat ones.
    pub fn weight(&self) -> usize {
        self.length as usize + 4 * self.elements as usize
    }
}

/// Numbers as offsets from a base, `width` bytes each.
struct Narrow {
    base: i64,
    width: usize,
    bytes: Vec<u8>,
}

impl Narrow {
    fn gather(values: &[i64], order: &[u32]) -> Self {
        fn pack<const WIDTH: usize>(values: &[i64], order: &[u32], base: i64) -> Vec<u8> {
            let offset = |&row: &u32| values[row as usize].wrapping_sub(base).to_le_bytes();
            let packed: Vec<[u8; WIDTH]> = order.iter().map(offset).map(|all| all.as_chunks().0[0]).collect();
            packed.into_flattened()
        }
        let (base, high) = bounds(values);
        let (width, bytes) = match high.abs_diff(base) {
            0..=0xff => (1, pack::<1>(values, order, base)),
            0x100..=0xffff => (2, pack::<2>(values, order, base)),
            0x1_0000..=0xffff_ffff => (4, pack::<4>(values, order, base)),
            _ => (8, pack::<8>(values, order, base)),
        };
        Self { base, width, bytes }
    }
}

/// A column or a child column, in the order of the pieces.
struct Strand<'a> {
    column: &'a Column,
    order: Cow<'a, [u32]>,
    /// Where each piece's rows start in `order`, and where the last ends.
    limits: Cow<'a, [usize]>,
    numbers: Narrow,
    is_child: bool,
}

impl<'a> Strand<'a> {
    /// Adds the strands of a column and its children, and returns the size of their values.
    fn add(column: &'a Column, order: Cow<'a, [u32]>, limits: Cow<'a, [usize]>, all: &mut Vec<Self>) -> usize {
        let mut size = 0;
        let numbers = match &column.values {
            Values::Ints(values) | Values::Codes(values) => Narrow::gather(values, &order),
            Values::Bytes(Spans { spans, .. }) | Values::Nested(Nested { spans, .. }) => {
                let lengths: Vec<i64> = spans.iter().map(|span| span.1.into()).collect();
                size = lengths.iter().sum::<i64>() as usize;
                Narrow::gather(&lengths, &order)
            }
        };
        size += numbers.bytes.len() + column.valid.as_ref().map_or(0, Vec::len);
        let own = all.len();
        all.push(Self { column, is_child: matches!(order, Cow::Owned(_)), order, limits, numbers });
        if let Values::Nested(Nested { spans, children }) = &column.values {
            let (spans, mut limits) = (gather(spans, &all[own].order), vec![0]);
            for run in all[own].limits.windows(2) {
                limits.push(
                    limits[limits.len() - 1] + spans[run[0]..run[1]].iter().map(|span| span.1 as usize).sum::<usize>(),
                );
            }
            let orders = std::iter::repeat_n(Nested::elements(&spans), children.len());
            for (child, order) in children.iter().zip(orders) {
                size += Self::add(child, order.into(), limits.clone().into(), all);
            }
        }
        size
    }

    /// Appends its part of a piece, and returns the rows of that.
    fn write(&self, piece: usize, out: &mut Vec<u8>) -> usize {
        let (Self { column, numbers, .. }, start) = (self, self.limits[piece]);
        let rows = &self.order[start..self.limits[piece + 1]];
        let is_bytes = matches!(column.values, Values::Bytes(_));
        out.extend([u8::from(is_bytes) * BYTES + u8::from(column.valid.is_some()) * HAS_NULLS, numbers.width as u8]);
        out.extend_from_slice(&numbers.base.to_le_bytes());
        if let Some(valid) = &column.valid {
            out.extend(rows.iter().map(|&row| u8::from(valid[row as usize])));
        }
        append(&numbers.bytes[start * numbers.width..], rows.len() * numbers.width, out);
        if let Values::Bytes(bytes) = &column.values {
            rows.iter().for_each(|&row| bytes.append(row as usize, out));
        }
        rows.len()
    }
}

/// Packs one piece for each run of `order`. `limits` holds the start of each run, and the end of the last.
pub fn pack(columns: &[Column], order: &[u32], limits: &[usize], sequence: u64) -> Vec<Bytes> {
    let mut strands = Vec::new();
    let size: usize = columns.iter().map(|column| Strand::add(column, order.into(), limits.into(), &mut strands)).sum();
    let (mut out, mut ends) = (Vec::with_capacity(size + limits.len() * (Header::SIZE + 10 * strands.len())), vec![0]);
    for (piece, run) in limits.windows(2).enumerate() {
        let begin = out.len();
        out.extend_from_slice(&sequence.to_le_bytes());
        out.extend_from_slice(&[0; Header::SIZE - 8]);
        let elements = strands.iter().map(|own| own.write(piece, &mut out) * usize::from(own.is_child)).sum();
        let sizes = [run[1] - run[0], out.len() - begin, elements].map(|size: usize| (size as u32).to_le_bytes());
        out[begin + 8..begin + Header::SIZE].copy_from_slice(sizes.as_flattened());
        ends.push(out.len());
    }
    let all = Bytes::from(out);
    ends.windows(2).map(|ends| all.slice(ends[0]..ends[1])).collect()
}

/// One column of one piece.
struct Part<'a> {
    rows: usize,
    valid: Option<&'a [u8]>,
    base: i64,
    width: usize,
    numbers: &'a [u8],
    bytes: Option<&'a [u8]>,
}

impl<'a> Part<'a> {
    /// Reads the column at the front of `rest`, and moves past it.
    fn read(rest: &mut &'a [u8], rows: usize) -> Self {
        let mut take = |length: usize| rest.split_off(..length).unwrap_or_default();
        let head = take(10);
        let (width, base) = (usize::from(head[1]), i64::from_le_bytes(head[2..].as_chunks().0[0]));
        let valid = (head[0] & HAS_NULLS != 0).then(|| take(rows));
        let mut part = Self { rows, valid, base, width, numbers: take(rows * width), bytes: None };
        if head[0] & BYTES != 0 {
            part.bytes = Some(take(part.sum()));
        }
        part
    }

    fn sum(&self) -> usize {
        let mut total = Sum(0);
        self.widen(&mut total, |length| length);
        total.0 as usize
    }

    fn widen<T>(&self, into: &mut impl Extend<T>, mut convert: impl FnMut(i64) -> T) {
        let mut add = |offset: i64| convert(self.base.wrapping_add(offset));
        match self.width {
            1 => into.extend(self.numbers.iter().map(|&byte| add(byte.into()))),
            2 => into.extend(self.numbers.as_chunks().0.iter().map(|bytes| add(u16::from_le_bytes(*bytes).into()))),
            4 => into.extend(self.numbers.as_chunks().0.iter().map(|bytes| add(u32::from_le_bytes(*bytes).into()))),
            _ => into.extend(self.numbers.as_chunks().0.iter().map(|bytes| add(i64::from_le_bytes(*bytes)))),
        }
    }
}

struct Sum(i64);

impl Extend<i64> for Sum {
    fn extend<I: IntoIterator<Item = i64>>(&mut self, numbers: I) {
        self.0 += numbers.into_iter().sum::<i64>();
    }
}

/// Pieces in input order, from which one column at a time can be unpacked.
pub struct Unpacker<'a> {
    columns: Vec<Packed<'a>>,
    pub rows: usize,
}

impl<'a> Unpacker<'a> {
    /// Each extent holds one or more whole pieces.
    pub fn new(extents: &'a [Bytes], codecs: &'a [Codec]) -> Self {
        let mut pieces = Vec::new();
        for extent in extents {
            let mut rest = extent.as_ref();
            while !rest.is_empty() {
                let header = Header::read(rest);
                pieces.push((header, &rest[Header::SIZE..header.length as usize]));
                rest = &rest[header.length as usize..];
            }
        }
        pieces.sort_by_key(|(header, _)| header.sequence);
        let mut columns: Vec<_> = codecs.iter().map(|codec| Packed::new(codec, pieces.len())).collect();
        for (header, mut rest) in pieces.iter().copied() {
            columns.iter_mut().for_each(|column| column.read(&mut rest, header.rows as usize));
        }
        Self { columns, rows: pieces.iter().map(|(header, _)| header.rows as usize).sum() }
    }

    pub fn column(&self, index: usize) -> Column {
        self.columns[index].unpack()
    }
}

/// One column's part of each piece.
struct Packed<'a> {
    codec: &'a Codec,
    parts: Vec<Part<'a>>,
    rows: usize,
    children: Vec<Self>,
}

impl<'a> Packed<'a> {
    fn new(codec: &'a Codec, pieces: usize) -> Self {
        let children = codec.children.iter().map(|child| Self::new(child, pieces)).collect();
        Self { codec, parts: Vec::with_capacity(pieces), rows: 0, children }
    }

    fn read(&mut self, rest: &mut &'a [u8], rows: usize) {
        let part = Part::read(rest, rows);
        if !self.children.is_empty() {
            let elements = part.sum();
            self.children.iter_mut().for_each(|child| child.read(rest, elements));
        }
        self.parts.push(part);
        self.rows += rows;
    }

    fn unpack(&self) -> Column {
        let Self { codec, parts, .. } = self;
        let valid = parts.iter().any(|part| part.valid.is_some()).then(|| {
            let mut valid = Vec::with_capacity(self.rows);
            for part in parts {
                match part.valid {
                    Some(bytes) => valid.extend(bytes.iter().map(|&byte| byte != 0)),
                    None => valid.resize(valid.len() + part.rows, true),
                }
            }
            valid
        });
        if parts.iter().all(|part| part.bytes.is_none()) && !matches!(codec.kind, Kind::LongDecimal | Kind::Other) {
            let mut numbers = Vec::with_capacity(self.rows);
            parts.iter().for_each(|part| part.widen(&mut numbers, |number| number));
            let values = match codec.kind {
                Kind::Text => Values::Codes(numbers),
                Kind::Nested => {
                    let children = self.children.iter().map(Self::unpack).collect();
                    Values::Nested(Nested::of_counts(numbers.into_iter().map(|count| count as u32), children))
                }
                _ => Values::Ints(numbers),
            };
            return Column { values, valid };
        }
        // The dictionary goes first, so that pieces that still hold codes can point into it.
        let dictionary = codec.dictionary();
        let mut data = Vec::with_capacity(
            dictionary.data.len() + parts.iter().flat_map(|part| part.bytes).map(<[u8]>::len).sum::<usize>(),
        );
        data.extend_from_slice(&dictionary.data);
        let mut spans = Vec::with_capacity(self.rows);
        for part in parts {
            let Some(bytes) = part.bytes else {
                part.widen(&mut spans, |code| dictionary.spans[code as usize]);
                continue;
            };
            let mut end = data.len() as u32;
            part.widen(&mut spans, |length| {
                end += length as u32;
                (end - length as u32, length as u32)
            });
            data.extend_from_slice(bytes);
        }
        Column { values: Values::Bytes(Spans { data: data.into(), spans }), valid }
    }
}
