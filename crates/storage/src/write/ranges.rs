//! Cuts a cell that is too large for one thread into chunks of disjoint key ranges.
//!
//! Boundaries come from a sample. Rows equal to a boundary get a range of their own, which may be cut anywhere,
//! so a hot key neither overflows a thread nor leaves the others idle.

use super::Job;
use super::chunk::ROW_GROUP_ROWS;
use crate::Result;
use crate::column::Column;
use crate::order::{self, Key};
use crate::spool::{Cell, Filler, Unpacker};

const SAMPLES_PER_RANGE: usize = 64;
/// More ranges than this would make tiny pieces, so a huge cell is cut in several rounds.
const MAX_RANGES: usize = 512;

/// Distinct and ascending values of the sort columns.
pub struct Boundaries(Vec<Column>);

impl Boundaries {
    /// Boundaries that cut the rows of `runs` into `wanted` even ranges, or fewer. There must be a row.
    pub fn sample(job: &Job, runs: &[Cell], wanted: usize) -> Result<Self> {
        let rows: usize = runs.iter().map(Cell::rows).sum();
        let (sample, samples) = sample(job, runs, (rows / (wanted * SAMPLES_PER_RANGE)).max(1))?;
        let keys = keys(job, &sample);
        let ascending = order::sort(&keys, samples);
        let mut picks: Vec<u32> = (1..wanted).map(|at| ascending[at * samples / wanted]).collect();
        picks.dedup_by(|a, b| order::compare(&keys, *a as usize, &keys, *b as usize).is_eq());
        Ok(Self(sample.iter().map(|column| column.take(&picks)).collect()))
    }

    pub fn count(&self) -> usize {
        self.0[0].len()
    }

    /// As [`order::ranges`], for the sort columns of some rows.
    pub fn ranges(&self, job: &Job, columns: &[Column]) -> Vec<u64> {
        order::ranges(&keys(job, columns), columns[0].len(), &keys(job, &self.0), self.count())
    }
}

/// Whether so many packed bytes and rows make one chunk.
pub fn fits(job: &Job, bytes: usize, rows: usize) -> bool {
    job.fits_one_thread(bytes, rows) && rows <= ROW_GROUP_ROWS
}

/// The number of ranges for a cell. They aim a quarter below the limit, since a sample is not exact.
pub fn wanted(job: &Job, bytes: usize, rows: usize) -> usize {
    (2..MAX_RANGES).find(|count| fits(job, bytes / count * 4 / 3, rows / count * 4 / 3)).unwrap_or(MAX_RANGES)
}

/// A cell in parts that are small enough to unpack.
pub fn runs(cell: Cell) -> Result<Vec<Cell>> {
    cell.split(|bytes, rows| bytes <= 4 << 20 && rows <= 1 << 16)
}

/// Scatters rows anew. `cells` is given a run's position and its sort columns.
pub fn scatter(job: &Job, runs: Vec<Cell>, cells: impl Fn(usize, &[Column]) -> Vec<u64> + Sync) -> Result<Vec<Filler>> {
    let (budget, codecs) = (job.budget(), &job.encoder.codecs);
    job.resources.fold(runs.into_iter().map(Ok), |filler: &mut Filler, at, run| {
        let extents = run.load()?;
        let pieces = Unpacker::new(&extents, codecs);
        let cells = cells(at, &job.sort_by.iter().map(|&at| pieces.column(at)).collect::<Vec<_>>());
        filler.scatter((0..codecs.len()).map(|at| Ok(pieces.column(at))), &cells, at as u64, &budget)
    })
}

pub fn cut(job: &Job, cell: Cell) -> Result<Vec<Cell>> {
    let (rows, threads) = (cell.rows(), job.resources.threads);
    let wanted = wanted(job, cell.bytes(), rows).next_multiple_of(threads.min(rows / (ROW_GROUP_ROWS / 16)).max(1));
    let runs = runs(cell)?;
    let boundaries = Boundaries::sample(job, &runs, wanted)?;
    let fillers = scatter(job, runs, |_, columns| boundaries.ranges(job, columns))?;

    let mut chunks = Vec::<Cell>::new();
    for (range, cell) in Filler::finish(fillers) {
        let parts = match range % 2 {
            1 => cell.split(|bytes, part| fits(job, bytes, part) && part <= rows.div_ceil(wanted))?,
            _ if job.fits_one_thread(cell.bytes(), cell.rows()) => vec![cell],
            _ => cut(job, cell)?,
        };
        for part in parts {
            // The few rows that equal a boundary join the range below it, rather than make a row group.
            match chunks.last_mut() {
                Some(last) if range % 2 == 1 && part.rows() < rows / wanted / 4 && last.rows() < 2 * rows / wanted => {
                    last.extents.extend(part.extents)
                }
                _ => chunks.push(part),
            }
        }
    }
    Ok(chunks)
}

fn keys<'a>(job: &Job, columns: &'a [Column]) -> Vec<Key<'a>> {
    columns.iter().zip(&job.sort_by).map(|(column, &at)| Key::new(column, &job.encoder.codecs[at])).collect()
}

/// The sort columns of about one row in `step`, and the number of such rows.
fn sample(job: &Job, runs: &[Cell], step: usize) -> Result<(Vec<Column>, usize)> {
    let codecs = &job.encoder.codecs;
    let parts = job.resources.map(runs.iter().enumerate(), |(at, run)| {
        let extents = run.load()?;
        let pieces = Unpacker::new(&extents, codecs);
        let mut random = fastrand::Rng::with_seed(at as u64);
        let rows: Vec<u32> = (0..pieces.rows.div_ceil(step)).map(|_| random.u32(..pieces.rows as u32)).collect();
        Ok(job.sort_by.iter().map(|&at| pieces.column(at).take(&rows).compacted()).collect::<Vec<_>>())
    })?;
    let column = |(key, &at): (usize, &usize)| codecs[at].concat(parts.iter().map(|part| part[key].clone()).collect());
    let columns: Vec<_> = job.sort_by.iter().enumerate().map(column).collect();
    let rows = columns[0].len();
    Ok((columns, rows))
}
