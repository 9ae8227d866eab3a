//! How the values of a source's columns are spread, from a sample of its rows.

use arrow::array::ArrayRef;
use bucketry_layout::text::{self, Tz};
use hashbrown::HashMap;

use crate::source::Batch;
use crate::{Resources, Result, Source, digest};

/// The most places in the input that are read, and the most values that are kept of all columns together.
const MORSELS: usize = 32;
const VALUES: usize = 4 << 20;

/// The first rows of morsels from all over a source.
pub struct Sample {
    batches: Vec<Batch>,
    /// The rows of the whole source, as far as the weights of the morsels that were read whole tell.
    pub total_rows: u64,
}

/// The spread of one column, or of several together.
pub struct Spread {
    /// An estimate for the whole source.
    pub distinct: u64,
    /// The commonest values with their share of the rows, commonest first.
    pub commonest: Vec<(String, f64)>,
}

impl Sample {
    pub fn take(source: &dyn Source, columns: &[usize], resources: &Resources) -> Result<Self> {
        let count = source.morsels(&[])?.count();
        let step = count.div_ceil(MORSELS).max(1);
        let share = (VALUES / columns.len().max(4) / count.div_ceil(step).max(1)).max(1);
        let parts = resources.map(source.morsels(columns)?.step_by(step), |morsel| {
            let (morsel, mut kept, mut rows) = (morsel?, Vec::new(), 0);
            for batch in morsel.batches {
                let batch = batch?;
                // Every so many rows rather than the first, which in a sorted file would all be alike.
                kept.push(thinned(&batch, (share / 4).max(1))?);
                rows += batch.rows as u64;
                if kept.iter().map(|batch| batch.rows).sum::<usize>() > share {
                    kept = kept.iter().map(|batch| thinned(batch, batch.rows.div_ceil(2))).collect::<Result<_>>()?;
                }
            }
            Ok((kept, rows, morsel.weight))
        })?;
        let (rows, weight) = parts.iter().fold((0, 0), |sum, part| (sum.0 + part.1, sum.1 + part.2));
        let scale = source.weight().filter(|_| step > 1).map_or(1.0, |all| all as f64 / weight.max(1) as f64);
        Ok(Self {
            batches: parts.into_iter().flat_map(|part| part.0).collect(),
            total_rows: (rows as f64 * scale) as u64,
        })
    }

    /// `columns` are positions among those that were sampled.
    pub fn spread(&self, columns: &[usize], zone: Tz) -> Result<Spread> {
        let pick = |batch: &Batch| -> Vec<ArrayRef> { columns.iter().map(|&at| batch.columns[at].clone()).collect() };
        // For each value, its count and a place that holds it.
        let mut seen = HashMap::<u64, (u32, u32, u32)>::new();
        for (batch, at) in self.batches.iter().zip(0..) {
            for (hash, row) in digest::rows(&pick(batch), batch.rows)?.into_iter().zip(0..) {
                seen.entry(hash).or_insert((0, at, row)).0 += 1;
            }
        }
        let rows = self.batches.iter().map(|batch| batch.rows).sum::<usize>().max(1) as f64;
        // Haas and Stokes's first-order jackknife: the more values were met only once, the more were never met.
        let once = seen.values().filter(|value| value.0 == 1).count() as f64;
        let unseen = 1.0 - (rows / self.total_rows.max(1) as f64).min(1.0);
        let distinct = (seen.len() as f64 / (1.0 - unseen * once / rows)) as u64;

        let mut counts: Vec<_> = seen.into_values().collect();
        counts.sort_unstable_by_key(|&(count, at, row)| (std::cmp::Reverse(count), at, row));
        let shown = |&(count, at, row): &(u32, u32, u32)| {
            let value = |array: ArrayRef| {
                let value = array.slice(row as usize, 1);
                let plain =
                    bucketry_layout::types::conform(&value, &bucketry_layout::types::to_spark(value.data_type())?)?;
                Ok(text::strings(&plain, zone)?.swap_remove(0).unwrap_or("NULL".into()))
            };
            let values = pick(&self.batches[at as usize]).into_iter().map(value).collect::<Result<Vec<_>>>()?;
            Ok((values.join(", ").chars().take(80).collect(), f64::from(count) / rows))
        };
        Ok(Spread { distinct, commonest: counts.iter().take(3).map(shown).collect::<Result<_>>()? })
    }
}

/// At most `limit` rows, evenly spaced.
fn thinned(batch: &Batch, limit: usize) -> Result<Batch> {
    let kept = limit.min(batch.rows);
    let mut random = fastrand::Rng::with_seed(batch.rows as u64);
    // A random row of each stretch, since data often repeats with a period.
    let pick = |at: usize| random.usize(at * batch.rows / kept..(at + 1) * batch.rows / kept) as u32;
    let rows = arrow::array::UInt32Array::from_iter_values((0..kept).map(pick));
    Ok(Batch { columns: arrow::compute::take_arrays(&batch.columns, &rows, None)?, rows: kept })
}
