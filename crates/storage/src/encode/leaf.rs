//! Chooses an encoding for the values of a leaf column, which leave the nulls out, and cuts it into pages.

use std::ops::Range;

use parquet::basic::Encoding;
use parquet::errors::Result;

use super::bits;
use super::levels::Levels;
use super::pages::{Bound, DataPage, Pages};
use crate::column::{Distinct, Kind, Spans, bounds, gather, long_decimal};

/// Pages are short, so that a lookup by the page index decodes little.
pub const PAGE_ROWS: usize = 8192;
const PAGE_BYTES: usize = 1 << 20;
const DICTIONARY_ENTRIES: usize = 1 << 16;
const DICTIONARY_BYTES: usize = 1 << 20;

type Bounds<'a> = Option<(Bound<'a>, Bound<'a>)>;

/// Writes the data pages. `encode` appends a range of values to a page, and gives their bounds.
fn write<'a>(
    pages: &mut Pages<'a>,
    levels: &Levels,
    page_slots: usize,
    encoding: Encoding,
    encode: impl Fn(Range<usize>, &mut Vec<u8>) -> Bounds<'a>,
) -> Result<()> {
    let (mut body, mut next) = (Vec::new(), 0);
    let ranges: Vec<_> = levels.pages(page_slots).collect();
    pages.expect(ranges.len());
    for slots in ranges {
        body.clear();
        let counts = levels.write(slots, &mut body);
        let values = next..next + counts.values;
        next = values.end;
        let bounds = encode(values, &mut body).filter(|_| counts.values > 0);
        pages.data(DataPage { body: &body, encoding, counts, bounds })?;
    }
    Ok(())
}

/// Writes a dictionary whose entries ascend, so that a page's least id is its least value, and then the ids.
/// `plain` appends the values of some rows.
fn write_dictionary<'a>(
    pages: &mut Pages<'a>,
    levels: &Levels,
    mut distinct: Distinct,
    value: impl Fn(usize) -> Bound<'a>,
    plain: impl Fn(&[u32], &mut Vec<u8>),
) -> Result<()> {
    let (entries, mut body) = (sort_entries(&mut distinct, value), Vec::new());
    plain(&distinct.rows, &mut body);
    pages.dictionary(&body, entries.len())?;
    let width = bits::width(entries.len() as u64 - 1).max(1);
    write(pages, levels, PAGE_ROWS, Encoding::RLE_DICTIONARY, |range, body| {
        body.push(width as u8);
        bits::hybrid(&distinct.ids[range.clone()], width, body);
        let (low, high) = bounds(&distinct.ids[range]);
        let (low, high) = (entries[low as usize], entries[high as usize]);
        (!matches!(high, Bound::Float(value) if value.is_nan())).then_some((low, high))
    })
}

/// Renumbers the ids so that their values ascend, and returns those values.
fn sort_entries<'a>(distinct: &mut Distinct, value: impl Fn(usize) -> Bound<'a>) -> Vec<Bound<'a>> {
    let mut entries: Vec<_> = distinct.rows.iter().zip(0..).map(|(&row, id)| (value(row as usize), id)).collect();
    let is_nan = |bound: &Bound| bound.partial_cmp(bound).is_none();
    entries.sort_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b))));
    let old_ids: Vec<u32> = entries.iter().map(|entry| entry.1).collect();
    if !old_ids.is_sorted() {
        let mut new_ids = vec![0; entries.len()];
        old_ids.iter().zip(0..).for_each(|(&old, new)| new_ids[old as usize] = new);
        distinct.ids.iter_mut().for_each(|id| *id = new_ids[*id as usize]);
        distinct.rows = gather(&distinct.rows, &old_ids);
    }
    entries.into_iter().map(|entry| entry.0).collect()
}

pub fn numbers<'a>(pages: &mut Pages<'a>, levels: &Levels, values: &[i64], kind: Kind) -> Result<()> {
    let narrow = matches!(kind, Kind::Int32 | Kind::Float);
    let plain = |values: &[i64], body: &mut Vec<u8>| match kind {
        Kind::Boolean => {
            body.extend(values.chunks(8).map(|bits| bits.iter().rfold(0, |byte, &bit| byte << 1 | bit as u8)))
        }
        _ if narrow => body.extend(values.iter().flat_map(|&value| (value as i32).to_le_bytes())),
        _ => body.extend(values.iter().flat_map(|value| value.to_le_bytes())),
    };
    let page_bounds = |values: &[i64]| {
        if kind.float(0).is_none() {
            let (low, high) = bounds(values);
            return Some((Bound::Int(low), Bound::Int(high)));
        }
        let floats = values.iter().filter_map(|&bits| kind.float(bits));
        let (low, high, nan) = floats.fold((f64::INFINITY, f64::NEG_INFINITY, false), |(low, high, nan), value| {
            (if value < low { value } else { low }, if value > high { value } else { high }, nan | value.is_nan())
        });
        (!nan).then_some((Bound::Float(low), Bound::Float(high)))
    };

    let plain_bits = if narrow { 32.0 } else { 64.0 };
    let (delta_bits, changes) = sample_steps(values);
    let use_delta = matches!(kind, Kind::Int32 | Kind::Int64) && !values.is_empty() && delta_bits < 0.85 * plain_bits;
    let other_bits = if use_delta { delta_bits } else { plain_bits };
    // A dictionary costs its entries, which compress by about half, and an id a row or a run.
    let dictionary_wins = |entries: usize| {
        let id_bits = bits::width(entries as u64) as f64;
        entries as f64 * plain_bits * 0.6 / values.len() as f64 + id_bits.min(changes * (8.0 * id_bits + 16.0))
            < other_bits
    };
    let limit = (0..=DICTIONARY_ENTRIES.ilog2())
        .map(|bits| 1 << bits)
        .take_while(|&entries| dictionary_wins(entries - 1))
        .last();
    let limit = limit.filter(|_| kind != Kind::Boolean).map(|limit| limit.min(values.len() / 2));
    if let Some(distinct) = limit.filter(|&limit| limit > 0).and_then(|limit| Distinct::of_ints(values, limit)) {
        let value = |row: usize| Bound::number(values[row], kind);
        return write_dictionary(pages, levels, distinct, value, |rows, body| plain(&gather(values, rows), body));
    }
    let encoding = if use_delta { Encoding::DELTA_BINARY_PACKED } else { Encoding::PLAIN };
    write(pages, levels, PAGE_ROWS, encoding, |range, body| {
        let values = &values[range];
        if use_delta {
            bits::delta(values, narrow, body)
        } else {
            plain(values, body)
        }
        page_bounds(values)
    })
}

/// From a few stretches of the values: the bits that a difference between neighbours takes, and the share of
/// neighbours that differ.
fn sample_steps(values: &[i64]) -> (f64, f64) {
    let stretches = values.chunks(65).step_by(values.len() / (65 * 16) + 1);
    let (mut bits, mut changes, mut steps) = (0, 0, 0);
    for stretch in stretches {
        let deltas: Vec<i64> = stretch.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect();
        let (low, high) = bounds(&deltas);
        bits += bits::width(high.abs_diff(low)) * deltas.len();
        changes += deltas.iter().filter(|&&delta| delta != 0).count();
        steps += deltas.len();
    }
    if steps < 32 { (64.0, 1.0) } else { (bits as f64 / steps as f64, changes as f64 / steps as f64) }
}

/// Writes the values of [`Kind::LongDecimal`].
pub fn decimals(pages: &mut Pages, levels: &Levels, values: &Spans) -> Result<()> {
    let (numbers, length): (Vec<_>, _) = (values.iter().map(long_decimal).collect(), pages.fixed_length());
    let plain = |numbers: &[i128], body: &mut Vec<u8>| {
        numbers.iter().for_each(|number| body.extend_from_slice(&number.to_be_bytes()[16 - length..]));
    };
    let distinct = Distinct::of_bytes(values, DICTIONARY_ENTRIES.min(values.len() / 2));
    if let Some(distinct) = distinct.filter(|distinct| !distinct.rows.is_empty()) {
        let value = |row: usize| Bound::Decimal(numbers[row]);
        return write_dictionary(pages, levels, distinct, value, |rows, body| plain(&gather(&numbers, rows), body));
    }
    write(pages, levels, PAGE_ROWS, Encoding::PLAIN, |range, body| {
        plain(&numbers[range.clone()], body);
        let (low, high) = bounds(&numbers[range]);
        Some((Bound::Decimal(low), Bound::Decimal(high)))
    })
}

/// Writes strings that are known by their codes in `dictionary`.
pub fn codes<'a>(pages: &mut Pages<'a>, levels: &Levels, codes: &[i64], dictionary: &'a Spans) -> Result<()> {
    if codes.is_empty() {
        return write(pages, levels, PAGE_ROWS, Encoding::PLAIN, |_, _| None);
    }
    dictionary_of_bytes(pages, levels, Distinct::all_ints(codes), |row| dictionary.get(codes[row] as usize))
}

pub fn bytes<'a>(pages: &mut Pages<'a>, levels: &Levels, values: &'a Spans) -> Result<()> {
    let sizes = values.spans.iter().map(|span| span.1 as usize + 4);
    let average = sizes.sum::<usize>() / values.len().max(1) + 1;
    let limit = (DICTIONARY_BYTES / average).min(DICTIONARY_ENTRIES).min(values.len() / 2);
    if let Some(distinct) = Distinct::of_bytes(values, limit).filter(|distinct| !distinct.rows.is_empty()) {
        return dictionary_of_bytes(pages, levels, distinct, |row| values.get(row));
    }
    write(pages, levels, (PAGE_BYTES / average).clamp(1, PAGE_ROWS), Encoding::PLAIN, |range, body| {
        let first = range.clone().next()?;
        let (mut low, mut high) = ((values.prefix(first, 0), values.get(first)), (0, &[][..]));
        for row in range {
            let value = (values.prefix(row, 0), values.get_in_turn(row));
            body.extend_from_slice(&values.spans[row].1.to_le_bytes());
            values.append(row, body);
            if value.0 <= low.0 || value.0 >= high.0 {
                (low, high) = (low.min(value), high.max(value));
            }
        }
        Some((Bound::Bytes(low.1), Bound::Bytes(high.1)))
    })
}

fn dictionary_of_bytes<'a>(
    pages: &mut Pages<'a>,
    levels: &Levels,
    distinct: Distinct,
    value: impl Fn(usize) -> &'a [u8],
) -> Result<()> {
    let plain = |rows: &[u32], body: &mut Vec<u8>| {
        for entry in rows.iter().map(|&row| value(row as usize)) {
            body.extend_from_slice(&(entry.len() as u32).to_le_bytes());
            body.extend_from_slice(entry);
        }
    };
    write_dictionary(pages, levels, distinct, |row| Bound::Bytes(value(row)), plain)
}
