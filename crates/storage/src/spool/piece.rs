//! A piece: some rows of one cell, packed into bytes. It has the same form in memory and in a spill file.
//!
//! A piece is a [`Header`] and then each column: a tag, a byte a row if it has nulls, and its numbers as a base and
//! offsets of the narrowest width. Strings are their lengths as such numbers, and then their bytes. Nested
//! values are their counts, and then each child column.

use std::rc::Rc;

use bytes::Bytes;

use crate::Result;
use crate::column::{Codec, Column, Kind, Nested, Spans, Values, append, bounds, gather, prefetch, spanned};

const BYTES: u8 = 1;
const HAS_NULLS: u8 = 2;
const SMALL_PIECE: usize = 4096;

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
        Self::new(order.iter().map(|&row| values[row as usize]), bounds(values))
    }

    fn of_lengths(spans: &[(u32, u32)]) -> Self {
        let all_bits = spans.iter().fold(0, |bits, span| bits | span.1);
        Self::new(spans.iter().map(|span| span.1.into()), (0, all_bits.into()))
    }

    fn new(values: impl Iterator<Item = i64>, (base, high): (i64, i64)) -> Self {
        fn pack<const WIDTH: usize>(values: impl Iterator<Item = i64>, base: i64) -> Vec<u8> {
            let packed: Vec<[u8; WIDTH]> =
                values.map(|value| value.wrapping_sub(base).to_le_bytes().as_chunks().0[0]).collect();
            packed.into_flattened()
        }
        let (width, bytes) = match high.abs_diff(base) {
            0..=0xff => (1, pack::<1>(values, base)),
            0x100..=0xffff => (2, pack::<2>(values, base)),
            0x1_0000..=0xffff_ffff => (4, pack::<4>(values, base)),
            _ => (8, pack::<8>(values, base)),
        };
        Self { base, width, bytes }
    }
}

/// A column or a child column, in the order of the pieces.
struct Strand {
    /// Where each piece's rows start, and where the last ends.
    limits: Rc<[usize]>,
    valid: Option<Vec<u8>>,
    numbers: Narrow,
    strings: Option<Spans>,
}

impl Strand {
    /// Adds the strands of a column and its children.
    fn add(column: &Column, order: &[u32], limits: &Rc<[usize]>, all: &mut Vec<Self>) {
        let valid = column.valid.as_ref().map(|valid| order.iter().map(|&row| valid[row as usize].into()).collect());
        let (numbers, spans) = match &column.values {
            Values::Ints(values) | Values::Codes(values) => (Narrow::gather(values, order), Vec::new()),
            Values::Bytes(Spans { spans, .. }) | Values::Nested(Nested { spans, .. }) => {
                let spans = gather(spans, order);
                (Narrow::of_lengths(&spans), spans)
            }
        };
        let own = Self { limits: limits.clone(), valid, numbers, strings: None };
        match &column.values {
            Values::Bytes(Spans { data, .. }) => {
                all.push(Self { strings: Some(Spans { data: data.clone(), spans }), ..own })
            }
            Values::Nested(Nested { children, .. }) => {
                all.push(own);
                let (order, mut end) = (Nested::elements(&spans), 0);
                let ends = limits.array_windows().map(|&[first, last]| {
                    end += spanned(&spans[first..last]);
                    end
                });
                let limits = [0].into_iter().chain(ends).collect();
                children.iter().for_each(|child| Self::add(child, &order, &limits, all));
            }
            _ => all.push(own),
        }
    }

    /// Its bytes in all pieces.
    fn size(&self) -> usize {
        let strings = self.strings.as_ref().map_or(0, |strings| spanned(&strings.spans));
        10 * self.limits.len() + self.valid.as_ref().map_or(0, Vec::len) + self.numbers.bytes.len() + strings
    }

    /// Appends its part of a piece, and returns the rows of that.
    fn write(&self, piece: usize, out: &mut Vec<u8>) -> usize {
        let (Self { valid, numbers, strings, .. }, rows) = (self, self.limits[piece]..self.limits[piece + 1]);
        let tag = u8::from(strings.is_some()) * BYTES + u8::from(valid.is_some()) * HAS_NULLS;
        out.extend_from_slice(&[tag, numbers.width as u8]);
        out.extend_from_slice(&numbers.base.to_le_bytes());
        if let Some(valid) = valid {
            append(&valid[rows.start..], rows.len(), out);
        }
        append(&numbers.bytes[rows.start * numbers.width..], rows.len() * numbers.width, out);
        if let Some(strings) = strings {
            for row in rows.clone() {
                strings.look_ahead(row);
                strings.append(row, out);
            }
        }
        rows.len()
    }
}

/// Packs one piece for each run of `order`. `limits` holds the start of each run, and the end of the last. Each column
/// is narrowed before the next is asked for, so that one that is made on demand stays in the processor's cache.
pub fn pack(
    columns: impl ExactSizeIterator<Item = Result<Column>>,
    order: &[u32],
    limits: &Rc<[usize]>,
    sequence: u64,
) -> Result<Vec<Bytes>> {
    let (mut strands, width) = (Vec::new(), columns.len());
    for column in columns {
        Strand::add(&column?, order, limits, &mut strands);
    }
    let size = limits.len() * Header::SIZE + strands.iter().map(Strand::size).sum::<usize>();
    let (mut out, mut ends) = (Vec::with_capacity(size), vec![0]);
    for (piece, run) in limits.windows(2).enumerate() {
        let begin = out.len();
        out.extend_from_slice(&sequence.to_le_bytes());
        out.extend_from_slice(&[0; Header::SIZE - 8]);
        let (rows, all) = (run[1] - run[0], strands.iter().map(|own| own.write(piece, &mut out)).sum::<usize>());
        let sizes = [rows, out.len() - begin, all - rows * width].map(|size| (size as u32).to_le_bytes());
        out[begin + 8..begin + Header::SIZE].copy_from_slice(sizes.as_flattened());
        ends.push(out.len());
    }
    let all = Bytes::from(out);
    Ok(ends.windows(2).map(|ends| all.slice(ends[0]..ends[1])).collect())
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
        for (at, &(header, mut rest)) in pieces.iter().enumerate() {
            // Small pieces lie far apart, and each column's place follows from the one before.
            if let Some((_, later)) = pieces.get(at + 2).filter(|(_, later)| later.len() < SMALL_PIECE) {
                (0..later.len()).step_by(64).for_each(|at| prefetch(later, at));
            }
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
