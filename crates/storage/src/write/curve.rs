//! Gives each row its place along a Hilbert curve through some columns, so that rows that lie together in a file are
//! close in all of them.
//!
//! The curve runs through each value's rank in a sample, not the value itself, so skew and type make no difference.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};

use super::Plan;
use crate::column::{Codec, Column};
use crate::order::{self, Key};
use crate::source::Batch;
use crate::{Resources, Result, Source};

/// A thread keeps about this many rows of the sample.
const SAMPLED_ROWS: usize = 1 << 16;

pub struct Curve {
    axes: Vec<Axis>,
    /// Of a rank.
    bits: u32,
}

struct Axis {
    column: usize,
    codec: Codec,
    /// Distinct and ascending.
    boundaries: Column,
    /// For each result of [`order::ranges`], its rank.
    ranks: Vec<u32>,
}

impl Curve {
    /// `source` must be repeatable.
    pub fn new(source: &dyn Source, plan: &Plan, resources: &Resources) -> Result<Self> {
        let columns = plan.positions(&plan.layout.cluster_by)?;
        let codecs = columns.iter().map(|&at| Codec::new(plan.fields[at].data_type())).collect::<Result<Vec<_>>>()?;
        let bits = (62 / columns.len() as u32).min(10);
        resources.observer.stage("sampling", source.weight());
        let every = |step: usize, columns: &[Column]| -> Vec<Column> {
            let mut random = fastrand::Rng::with_seed(columns[0].len() as u64);
            let rows: Vec<_> =
                (0..columns[0].len() as u32).filter(|&row| row == 0 || random.usize(..step) == 0).collect();
            columns.iter().map(|column| column.take(&rows).compacted()).collect()
        };
        let parts = resources.fold(
            source.morsels(&columns)?,
            |(halvings, parts): &mut (u32, Vec<Vec<Column>>), _, morsel| {
                for batch in morsel.batches {
                    let Batch { columns, rows: 1.. } = batch? else { continue };
                    let columns = columns.iter().zip(&codecs).map(|(array, codec)| codec.import(array));
                    parts.push(every(1 << *halvings, &columns.collect::<Result<Vec<_>>>()?));
                    if parts.iter().map(|part| part[0].len()).sum::<usize>() > 2 * SAMPLED_ROWS {
                        let joined = |(at, codec): (usize, &Codec)| {
                            codec.concat(parts.iter().map(|part| part[at].clone()).collect())
                        };
                        *parts = vec![every(2, &codecs.iter().enumerate().map(joined).collect::<Vec<_>>())];
                        *halvings += 1;
                    }
                }
                resources.observer.advance(morsel.weight);
                Ok(())
            },
        )?;
        let parts: Vec<_> = parts.into_iter().flat_map(|(_, parts)| parts).collect();
        let axis = |(at, (column, codec)): (usize, (usize, Codec))| {
            let sample = codec.concat(parts.iter().map(|part| part[at].clone()).collect());
            Axis::new(column, codec, &sample, bits)
        };
        Ok(Self { axes: columns.into_iter().zip(codecs).enumerate().map(axis).collect(), bits })
    }

    pub fn places(&self, batch: &Batch) -> Result<ArrayRef> {
        let mut ranks = self.axes.iter().map(|axis| axis.ranks_of(batch)).collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(Int64Array::from(hilbert(&mut ranks, self.bits))))
    }
}

impl Axis {
    fn new(column: usize, codec: Codec, sample: &Column, bits: u32) -> Self {
        let keys = [Key::new(sample, &codec)];
        let (ascending, steps) = (order::sort(&keys, sample.len()), 1 << bits);
        let quantiles: Vec<u32> =
            (0..steps).filter_map(|step| ascending.get(step * sample.len() / steps).copied()).collect();
        let (mut picks, mut ranks, mut start) = (Vec::new(), Vec::new(), 0);
        for equal in quantiles.chunk_by(|&a, &b| order::compare(&keys, a as usize, &keys, b as usize).is_eq()) {
            picks.push(equal[0]);
            ranks.extend([start.max(1) - 1, start + equal.len() as u32 / 2]);
            start += equal.len() as u32;
        }
        ranks.push(steps as u32 - 1);
        Self { column, boundaries: sample.take(&picks), codec, ranks }
    }

    fn ranks_of(&self, batch: &Batch) -> Result<Vec<u32>> {
        let column = self.codec.import(&batch.columns[self.column])?;
        let [values, boundaries] = [&column, &self.boundaries].map(|column| [Key::new(column, &self.codec)]);
        let ranges = order::ranges(&values, batch.rows, &boundaries, self.boundaries.len());
        Ok(ranges.into_iter().map(|range| self.ranks[range as usize]).collect())
    }
}

/// The distance along the curve of each point, by Skilling's method ("Programming the Hilbert curve", 2004).
/// `axes` holds a coordinate of every point for each dimension, and is used up.
fn hilbert(axes: &mut [Vec<u32>], bits: u32) -> Vec<i64> {
    let Some((first, others)) = axes.split_first_mut() else { return Vec::new() };
    // From the coarsest level down, turn and mirror each point's finer bits into the frame of its sub-cube.
    for level in (1..bits).rev() {
        let (bit, finer) = (1 << level, (1 << level) - 1);
        first.iter_mut().for_each(|x| *x ^= if *x & bit != 0 { finer } else { 0 });
        for axis in others.iter_mut() {
            for (x, y) in first.iter_mut().zip(axis) {
                let swapped = if *y & bit != 0 { 0 } else { (*x ^ *y) & finer };
                *x ^= if *y & bit != 0 { finer } else { swapped };
                *y ^= swapped;
            }
        }
    }
    let mut codes = vec![0u64; first.len()];
    for level in (0..bits).rev() {
        for axis in axes.iter() {
            codes.iter_mut().zip(axis).for_each(|(code, x)| *code = *code << 1 | u64::from(x >> level & 1));
        }
    }
    // The interleaved bits are the Gray code of the distance.
    let decode = |code: u64| [1, 2, 4, 8, 16, 32].iter().fold(code, |code, shift| code ^ (code >> shift));
    codes.into_iter().map(|code| decode(code).cast_signed()).collect()
}

#[cfg(test)]
mod tests {
    use super::hilbert;

    #[test]
    fn the_curve_visits_every_point_once_and_steps_only_to_neighbours() {
        for (dimensions, bits) in [(1, 5), (2, 4), (3, 3)] {
            let count = 1u32 << (dimensions * bits);
            let coordinate = |point: u32, axis: u32| point >> (axis * bits) & ((1 << bits) - 1);
            let mut axes: Vec<Vec<_>> =
                (0..dimensions).map(|axis| (0..count).map(|point| coordinate(point, axis)).collect()).collect();
            let mut path: Vec<_> = hilbert(&mut axes, bits).into_iter().zip(0..count).collect();
            path.sort_unstable();
            assert!(path.iter().map(|step| step.0).eq(0..i64::from(count)));
            for pair in path.windows(2) {
                let steps =
                    (0..dimensions).map(|axis| coordinate(pair[0].1, axis).abs_diff(coordinate(pair[1].1, axis)));
                assert_eq!(steps.sum::<u32>(), 1);
            }
        }
    }
}
