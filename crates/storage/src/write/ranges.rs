//! Cuts a cell that is too large for one thread into chunks of disjoint key ranges.
//!
//! Boundaries come from a sample. Rows equal to a boundary get a range of their own, which may be cut anywhere,
//! so a hot key neither overflows a thread nor leaves the others idle. Where large cells are foreseen, rows go to
//! their ranges as they are first scattered. A cell or range that still turns out too large is scattered again.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;

use super::Job;
use super::chunk::ROW_GROUP_ROWS;
use crate::column::Column;
use crate::order::{self, Key};
use crate::spool::{Cell, Filler, Unpacker};
use crate::{Result, Source};

const SAMPLES_PER_RANGE: usize = 64;
/// More ranges than this would make tiny pieces, so a huge cell is cut in several rounds.
const MAX_RANGES: usize = 512;
/// The most places in a source that are sampled.
const SAMPLED_MORSELS: usize = 64;
/// About how many bytes of packed rows a byte of a Parquet file gives. Text gives fewer.
const EXPANSION: u64 = 2;

/// Distinct, ascending values of the sort columns.
pub struct Boundaries(Vec<Column>);

impl Boundaries {
    /// Boundaries for `wanted` ranges, from parts that each hold a sample of every sort column.
    fn of_sample(job: &Job, parts: &[Vec<Column>], wanted: usize) -> Self {
        let join = |(key, &at): (usize, &usize)| {
            job.encoder.codecs[at].concat(parts.iter().map(|part| part[key].clone()).collect())
        };
        let sample: Vec<_> = job.sort_by.iter().enumerate().map(join).collect();
        let (keys, rows) = (keys(job, &sample), sample[0].len());
        let ascending = order::sort(&keys, rows);
        let mut picks: Vec<u32> = (1..wanted).map(|at| ascending[at * rows / wanted]).collect();
        picks.dedup_by(|a, b| order::compare(&keys, *a as usize, &keys, *b as usize).is_eq());
        Self(sample.iter().map(|column| column.take(&picks)).collect())
    }

    /// Boundaries for every bucket alike, if the size of the source says that its buckets will be too large.
    pub fn foresee(job: &Job, source: &dyn Source) -> Result<Option<Self>> {
        let (layout, is_plain) = (&job.plan.layout, job.plan.layout.partition_by.is_empty() && !job.plan.follows_tasks);
        let Some(weight) = source.weight().filter(|_| is_plain && source.is_repeatable() && !job.sort_by.is_empty())
        else {
            return Ok(None);
        };
        let (buckets, bytes) =
            (layout.bucket_count() as usize, (weight * EXPANSION / u64::from(layout.bucket_count())) as usize);
        let for_memory =
            (1..MAX_RANGES).find(|count| job.fits_one_thread(bytes / count * 5 / 4, 0)).unwrap_or(MAX_RANGES);
        let for_threads =
            if buckets < job.resources.threads { (bytes >> 24).min(4 * job.resources.threads) } else { 1 };
        let wanted = for_memory.max(for_threads).min(MAX_RANGES / buckets);
        if wanted < 2 {
            return Ok(None);
        }
        let (mut seen, mut next) = (0, 0);
        let spread = source.morsels(&job.sort_by)?.filter(|morsel| {
            let is_due = seen >= next;
            seen += morsel.as_ref().map_or(0, |morsel| morsel.weight);
            next += if is_due { weight / SAMPLED_MORSELS as u64 } else { 0 };
            is_due || morsel.is_err()
        });
        let parts = job.resources.fold(spread, |parts: &mut Vec<Vec<Column>>, at, mut morsel| {
            let Some(batch) = morsel.batches.next().transpose()?.filter(|batch| batch.rows > 0) else { return Ok(()) };
            let rows = UInt32Array::from(random_rows(at, batch.rows, (16 * wanted).min(batch.rows)));
            let sampled = batch.columns.iter().map(|array| take(array, &rows, None)).collect::<Result<Vec<_>, _>>()?;
            parts.push(import(job, sampled.iter())?);
            Ok(())
        })?;
        Ok(Some(parts.concat()).filter(|parts| !parts.is_empty()).map(|parts| Self::of_sample(job, &parts, wanted)))
    }

    /// The number of ranges: one between each two boundaries, one at each end, and one for each boundary.
    pub fn ranges(&self) -> u64 {
        2 * self.0[0].len() as u64 + 1
    }

    /// Makes each row's cell number `cell * self.ranges() + range`.
    pub fn refine(&self, job: &Job, arrays: &[ArrayRef], cells: &mut [u64]) -> Result<()> {
        let columns = import(job, job.sort_by.iter().map(|&at| &arrays[at]))?;
        let ranges = order::ranges(&keys(job, &columns), cells.len(), &keys(job, &self.0), self.0[0].len());
        cells.iter_mut().zip(ranges).for_each(|(cell, range)| *cell = *cell * self.ranges() + range);
        Ok(())
    }
}

fn import<'a>(job: &Job, sort_columns: impl Iterator<Item = &'a ArrayRef>) -> Result<Vec<Column>> {
    sort_columns.zip(&job.sort_by).map(|(array, &at)| job.encoder.codecs[at].import(array)).collect()
}

fn keys<'a>(job: &Job, columns: &'a [Column]) -> Vec<Key<'a>> {
    columns.iter().zip(&job.sort_by).map(|(column, &at)| Key::new(column, &job.encoder.codecs[at])).collect()
}

fn random_rows(seed: usize, rows: usize, count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    (0..count).map(|_| random.u32(..rows as u32)).collect()
}

/// Scatters a cell into ranges, and returns them as chunks in order.
pub fn cut(job: &Job, cell: Cell) -> Result<Vec<Cell>> {
    let (bytes, rows, threads) = (cell.bytes(), cell.rows(), job.resources.threads);
    // Ranges aim a quarter below the limit, since a sample is not exact.
    let fits = |count: &usize| {
        job.fits_one_thread(bytes / count * 4 / 3, rows / count * 4 / 3) && rows / count * 4 / 3 <= ROW_GROUP_ROWS
    };
    let wanted = (2..MAX_RANGES)
        .find(fits)
        .unwrap_or(MAX_RANGES)
        .next_multiple_of(threads.min(rows / (ROW_GROUP_ROWS / 16)).max(1));
    let runs = cell.split(|bytes, rows| bytes <= 4 << 20 && rows <= 1 << 16)?;
    let (budget, codecs, step) = (job.budget(), &job.encoder.codecs, (rows / (wanted * SAMPLES_PER_RANGE)).max(1));
    let parts = job.resources.map(runs.iter().enumerate(), |(seed, run)| {
        let extents = run.load()?;
        let pieces = Unpacker::new(&extents, codecs.len());
        let rows = random_rows(seed, pieces.rows, pieces.rows.div_ceil(step));
        Ok(job.sort_by.iter().map(|&at| pieces.column(at, &codecs[at]).take(&rows).compacted()).collect())
    })?;
    let Boundaries(boundaries) = Boundaries::of_sample(job, &parts, wanted);
    let (count, boundaries) = (boundaries[0].len(), keys(job, &boundaries));
    let fillers = job.resources.fold(runs.into_iter().map(Ok), |filler: &mut Filler, at, run| {
        let extents = run.load()?;
        let pieces = Unpacker::new(&extents, codecs.len());
        let columns: Vec<_> = codecs.iter().enumerate().map(|(index, codec)| pieces.column(index, codec)).collect();
        let keys: Vec<_> = job.sort_by.iter().map(|&at| Key::new(&columns[at], &codecs[at])).collect();
        filler.scatter(&columns, &order::ranges(&keys, pieces.rows, &boundaries, count), at as u64, &budget)
    })?;
    into_chunks(job, Filler::finish(fillers), rows.div_ceil(wanted) * 5 / 4)
}

/// Turns the ranges of a cell into chunks that each fit a thread. Small neighbours join, up to `share` rows.
pub fn into_chunks(job: &Job, ranges: impl IntoIterator<Item = (u64, Cell)>, share: usize) -> Result<Vec<Cell>> {
    let fits = |bytes, rows| job.fits_one_thread(bytes, rows) && rows <= share.min(ROW_GROUP_ROWS);
    let mut chunks = Vec::<Cell>::new();
    for (range, cell) in ranges {
        let parts = match range % 2 {
            1 => cell.split(fits)?,
            _ if job.fits_one_thread(cell.bytes(), cell.rows()) => vec![cell],
            _ => cut(job, cell)?,
        };
        for part in parts {
            match chunks.last_mut() {
                // Ranges that were cut again number their pieces anew, but no two of them share a key.
                Some(last) if fits(last.bytes() + part.bytes(), last.rows() + part.rows()) => {
                    last.extents.extend(part.extents)
                }
                _ => chunks.push(part),
            }
        }
    }
    Ok(chunks)
}
