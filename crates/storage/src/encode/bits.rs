//! Parquet's packed encodings of whole numbers: the RLE and bit-packing hybrid, and DELTA_BINARY_PACKED.

/// The bits that values up to `max` need.
pub fn width(max: u64) -> usize {
    max.bit_width() as usize
}

pub fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn zigzag(value: i64, out: &mut Vec<u8>) {
    varint(((value << 1) ^ (value >> 63)).cast_unsigned(), out);
}

/// Packs groups of eight values, lowest bit first. A constant width lets the compiler unroll each group.
fn pack<T: Copy + Into<u64>>(groups: &[[T; 8]], width: usize, out: &mut Vec<u8>) {
    #[inline(always)]
    fn with<T: Copy + Into<u64>>(groups: &[[T; 8]], width: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + groups.len() * width, 0);
        for (group, packed) in groups.iter().zip(out[start..].chunks_exact_mut(width)) {
            let mut words = [0u64; 9];
            for (at, &value) in group.iter().enumerate() {
                let (word, shift) = (at * width / 64, at * width % 64);
                words[word] |= value.into() << shift;
                if shift + width > 64 {
                    words[word + 1] |= value.into() >> (64 - shift);
                }
            }
            packed.copy_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..width]);
        }
    }
    macro_rules! dispatch {
        ($($known:literal)*) => {
            match width {
                0 => {}
                $($known => with(groups, $known, out),)*
                _ => with(groups, width, out),
            }
        };
    }
    dispatch!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
}

/// Writes one value `length` times, in the hybrid encoding.
pub fn run(value: u64, length: usize, width: usize, out: &mut Vec<u8>) {
    varint((length as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

/// Writes runs of one value as a count, and everything else bit-packed.
pub fn hybrid<T: Copy + Into<u64> + Eq + Default>(values: &[T], width: usize, out: &mut Vec<u8>) {
    // A shorter run would cost more in headers, and in the reader's time, than it saves.
    let shortest_run = if width < 4 {
        32
    } else if width < 10 {
        16
    } else {
        8
    };
    let starts_run = |rest: &[T]| {
        rest.get(..shortest_run).is_some_and(|run| run.iter().fold(true, |same, &value| same & (value == run[0])))
    };
    let mut rest = values;
    while let Some(&first) = rest.first() {
        if starts_run(rest) {
            let length = rest.iter().position(|&value| value != first).unwrap_or(rest.len());
            run(first.into(), length, width, out);
            rest = &rest[length..];
            continue;
        }
        let length = (0..rest.len()).step_by(shortest_run).find(|&at| starts_run(&rest[at..])).unwrap_or(rest.len());
        let (groups, last) = rest[..length].as_chunks::<8>();
        varint((length.div_ceil(8) as u64) << 1 | 1, out);
        pack(groups, width, out);
        if !last.is_empty() {
            pack(&[std::array::from_fn(|at| last.get(at).copied().unwrap_or_default())], width, out);
        }
        rest = &rest[length..];
    }
}

const BLOCK: usize = 256;
const MINIBLOCK: usize = 64;

/// Writes each value as its difference from the one before. With `narrow`, differences wrap at 32 bits.
pub fn delta(values: &[i64], narrow: bool, out: &mut Vec<u8>) {
    crate::vectorised(
        #[inline(always)]
        || delta_blocks(values, narrow, out),
    );
}

#[inline(always)]
fn delta_blocks(values: &[i64], narrow: bool, out: &mut Vec<u8>) {
    [BLOCK, BLOCK / MINIBLOCK, values.len()].into_iter().for_each(|number| varint(number as u64, out));
    zigzag(values.first().copied().unwrap_or(0), out);
    for start in (1..values.len()).step_by(BLOCK) {
        let block = &values[start - 1..values.len().min(start + BLOCK)];
        let mut deltas = [0i64; BLOCK];
        let deltas = &mut deltas[..block.len() - 1];
        for ((delta, before), after) in deltas.iter_mut().zip(block).zip(&block[1..]) {
            *delta = after.wrapping_sub(*before);
        }
        if narrow {
            deltas.iter_mut().for_each(|delta| *delta = (*delta as i32).into());
        }
        let least = crate::column::bounds(deltas).0;
        let mut offsets = [0u64; BLOCK];
        offsets
            .iter_mut()
            .zip(&*deltas)
            .for_each(|(offset, delta)| *offset = delta.wrapping_sub(least).cast_unsigned());
        let miniblocks = offsets.as_chunks::<MINIBLOCK>().0;
        let mut widths = [0; BLOCK / MINIBLOCK];
        for (own, miniblock) in widths.iter_mut().zip(miniblocks) {
            *own = width(miniblock.iter().fold(0, |all, bits| all | bits));
        }
        zigzag(least, out);
        out.extend(widths.map(|width| width as u8));
        miniblocks.iter().zip(widths).for_each(|(miniblock, width)| pack(miniblock.as_chunks().0, width, out));
    }
}
