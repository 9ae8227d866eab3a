//! Reads Parquet's packed encodings of whole numbers: the RLE and bit-packing hybrid, and DELTA_BINARY_PACKED.

use arrow::buffer::{BooleanBuffer, NullBuffer};
use parquet::errors::{ParquetError, Result};

use super::damaged;

pub fn cut_off() -> ParquetError {
    damaged("a page ends before its values do")
}

/// `None` if it is cut off or too long.
#[inline]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline]
pub fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|value| (value >> 1).cast_signed() ^ -(value & 1).cast_signed())
}

/// Fills groups of eight values from the start of `bytes`, past whose end it reads zeros. A constant width lets the
/// compiler unroll each group.
fn unpack<T>(bytes: &[u8], width: usize, groups: &mut [[T; 8]], narrow: impl Fn(u64) -> T) {
    #[inline(always)]
    fn with<T>(bytes: &[u8], width: usize, groups: &mut [[T; 8]], narrow: impl Fn(u64) -> T) {
        let (mask, mut padded) = (!u64::MAX.unbounded_shl(width as u32), [0; 80]);
        for (at, group) in groups.iter_mut().enumerate() {
            let rest = bytes.get(at * width..).unwrap_or_default();
            if rest.len() < width + 16 {
                padded.fill(0);
                padded[..rest.len()].copy_from_slice(rest);
            }
            let own = rest.get(..width + 16).unwrap_or(&padded[..width + 16]);
            for (at, value) in group.iter_mut().enumerate() {
                let (start, shift) = (at * width / 8, at * width % 8);
                let word = |start: usize| own[start..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
                let high = if shift + width > 64 { word(start + 8) << (64 - shift) } else { 0 };
                *value = narrow((word(start) >> shift | high) & mask);
            }
        }
    }
    macro_rules! dispatch {
        ($($known:literal)*) => {
            match width {
                $($known => with(bytes, $known, groups, narrow),)*
                _ => with(bytes, width, groups, narrow),
            }
        };
    }
    dispatch!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
}

/// `count` values of the hybrid encoding.
pub fn hybrid<T: Copy>(mut bytes: &[u8], width: usize, count: usize, narrow: impl Fn(u64) -> T) -> Result<Vec<T>> {
    if width > 32 {
        return Err(damaged("a page's ids are too wide"));
    }
    let (mut values, mut done) = (vec![narrow(0); count + 8], 0);
    while done < count {
        let header = varint(&mut bytes).ok_or_else(cut_off)?;
        let (length, left) = (usize::try_from(header >> 1)?, count - done);
        if header & 1 == 0 {
            let value = bytes.split_off(..width.div_ceil(8)).ok_or_else(cut_off)?;
            values[done..][..length.min(left)]
                .fill(narrow(value.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))));
            done += length.min(left);
            continue;
        }
        // Some writers leave out the padding of the last group.
        let groups = length.min(left.div_ceil(8));
        if bytes.len() < ((8 * groups).min(left) * width).div_ceil(8) {
            return Err(cut_off());
        }
        unpack(bytes, width, values[done..][..8 * groups].as_chunks_mut().0, &narrow);
        (bytes, done) = (bytes.get(groups * width..).unwrap_or_default(), done + 8 * groups);
    }
    values.truncate(count);
    Ok(values)
}

/// `count` levels up to `greatest`. None are stored if that is zero.
pub fn levels(bytes: &[u8], greatest: u8, count: usize) -> Result<Vec<u8>> {
    if greatest == 0 {
        Ok(vec![0; count])
    } else {
        hybrid(bytes, greatest.bit_width() as usize, count, |level| level as u8)
    }
}

/// `count` values of the hybrid encoding that take one bit each.
pub fn booleans(bytes: &[u8], count: usize) -> Result<BooleanBuffer> {
    let bits = levels(bytes, 1, count)?;
    Ok(BooleanBuffer::collect_bool(count, |row| bits[row] == 1))
}

/// The nulls that a flat column's levels give, if there are any.
pub fn nulls(levels: &[u8], rows: usize) -> Result<Option<NullBuffer>> {
    let mut rest = levels;
    let header = varint(&mut rest).ok_or_else(cut_off)?;
    if header & 1 == 0 && header >> 1 >= rows as u64 && rest.first() == Some(&1) {
        return Ok(None);
    }
    Ok(Some(NullBuffer::new(booleans(levels, rows)?)).filter(|nulls| nulls.null_count() > 0))
}

/// `count` values that are each stored as a difference from the one before. Those of 32 bits are right in their low half.
pub fn delta(mut bytes: &[u8], count: usize) -> Result<Vec<i64>> {
    let mut header = || Ok::<_, ParquetError>(usize::try_from(varint(&mut bytes).ok_or_else(cut_off)?)?);
    let (block, miniblocks, stored) = (header()?, header()?, header()?);
    let size = block.checked_div(miniblocks).filter(|&size| size > 0 && size % 8 == 0 && stored >= count);
    let size = size.ok_or_else(|| damaged("a page of differences has a wrong header"))?;
    let (mut values, mut done) = (vec![0; count + 8], 1);
    let mut last = zigzag(&mut bytes).ok_or_else(cut_off)?;
    values[0] = last;
    while done < count {
        let least = zigzag(&mut bytes).ok_or_else(cut_off)?;
        for &width in bytes.split_off(..miniblocks).ok_or_else(cut_off)? {
            let (width, wanted) = (usize::from(width), size.min(count - done));
            if wanted == 0 {
                break;
            } else if width > 64 || bytes.len() < (wanted * width).div_ceil(8) {
                return Err(cut_off());
            }
            let own = &mut values[done..][..wanted.next_multiple_of(8)];
            unpack(bytes, width, own.as_chunks_mut().0, u64::cast_signed);
            for value in &mut own[..wanted] {
                last = last.wrapping_add(value.wrapping_add(least));
                *value = last;
            }
            (bytes, done) = (bytes.get((size / 8).saturating_mul(width)..).unwrap_or_default(), done + wanted);
        }
    }
    values.truncate(count);
    Ok(values)
}
