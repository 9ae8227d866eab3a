//! Scatters a write's rows into cells and, where cells are bound to outgrow a thread, into key ranges within them.
//!
//! The first morsels show how large the cells will get, and give the boundaries. That saves packing and spilling the
//! rows a second time. If later rows are unlike the first, some band gets too large, and is cut like any cell.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::ranges::{self, Boundaries};
use super::{Job, Router, check_cells};
use crate::column::Column;
use crate::source::{Morsel, shared};
use crate::spool::{Cell, Filler, Gatherer};
use crate::{Result, Source};

/// More bands than this, over all cells, would make tiny pieces.
const MAX_BANDS: usize = 1024;

/// Each cell's rows, as bands in key order. A cell that was not divided has one.
pub type Cells = BTreeMap<u64, Vec<Cell>>;

/// The same key ranges in every cell. A row that equals a boundary goes below it.
struct Bands(Boundaries);

impl Bands {
    fn count(&self) -> u64 {
        self.0.count() as u64 + 1
    }

    /// `columns` are the sort columns.
    fn refine(&self, job: &Job, columns: &[Column], cells: &mut [u64]) {
        let rows = cells.iter_mut().zip(self.0.ranges(job, columns));
        rows.for_each(|(cell, range)| *cell = *cell * self.count() + range / 2);
    }
}

pub fn scatter(job: &Job, source: &dyn Source, router: &Router) -> Result<Cells> {
    job.resources.observer.stage("reading", source.weight());
    let mut morsels = source.morsels(&(0..source.fields().len()).collect::<Vec<_>>())?.enumerate();
    let (mut fillers, mut bands) = (Vec::new(), None);
    if let Some(total) = source.weight().filter(|_| !job.sort_by.is_empty()) {
        let mut weight = 0;
        let first = morsels.by_ref().take(job.resources.threads);
        let first = first.inspect(|(_, morsel)| weight += morsel.as_ref().map_or(0, |morsel| morsel.weight));
        fillers = fill(job, router, first, fillers, None)?;
        bands = divide(job, &mut fillers, total as f64 / weight.max(1) as f64)?;
    }
    let mut fillers = fill(job, router, morsels, fillers, bands.as_ref())?;

    let (held, largest) = (fillers.iter().map(Filler::held_bytes).sum::<usize>(), largest(&fillers));
    let (budget, count) = (job.budget(), bands.as_ref().map_or(1, Bands::count));
    let largest = (largest.0 * count as usize, largest.1 * count as usize);
    if !job.sort_by.is_empty()
        && !job.fits_one_thread(largest.0, largest.1)
        && held + largest.0 > budget.bytes * job.resources.threads
    {
        // Writing a large cell in ranges needs the memory that the other cells hold.
        job.resources.map(&mut fillers, |filler| filler.spill(&budget))?;
    }
    let mut cells = Cells::new();
    Filler::finish(fillers).into_iter().for_each(|(key, band)| cells.entry(key / count).or_default().push(band));
    Ok(cells)
}

/// At least the bytes and rows of the largest cell.
fn largest(fillers: &[Filler]) -> (usize, usize) {
    fillers.iter().map(Filler::largest_cell).fold((0, 0), |sum, cell| (sum.0 + cell.0, sum.1 + cell.1))
}

/// Adds numbered morsels to `fillers`, and makes more of those if there are more threads.
fn fill<'a>(
    job: &Job,
    router: &Router,
    morsels: impl Iterator<Item = (usize, Result<Morsel<'a>>)> + Send,
    fillers: Vec<Filler>,
    bands: Option<&Bands>,
) -> Result<Vec<Filler>> {
    let (budget, idle) = (job.budget(), Mutex::new(fillers));
    let busy = job.resources.fold(shared(morsels), |filler: &mut Option<Filler>, _, morsel| {
        let filler = filler.get_or_insert_with(|| idle.lock().pop().unwrap_or_default());
        let mut gatherer = Gatherer::new(&job.encoder.codecs, morsel.at);
        while let Some((number, batch)) = morsel.next_batch()? {
            gatherer.skip_to(number, filler, &budget)?;
            let (arrays, mut cells) = (job.spooled(&batch)?, router.cells(&batch, morsel.task)?);
            if let Some(bands) = bands.filter(|_| batch.rows > 0) {
                let keys = job.sort_by.iter().map(|&at| job.encoder.codecs[at].import(&arrays[at]));
                bands.refine(job, &keys.collect::<Result<Vec<_>>>()?, &mut cells);
            }
            gatherer.push(&arrays, cells, filler, &budget)?;
            job.resources.check_cancelled()?;
            check_cells(filler.held_cells() / bands.map_or(1, Bands::count) as usize)?;
        }
        job.resources.observer.advance(morsel.weight);
        gatherer.flush(filler, &budget)
    })?;
    Ok(busy.into_iter().flatten().chain(idle.into_inner()).collect())
}

/// Finds bands if `growth` times the rows so far would need them, and moves those rows into them.
fn divide(job: &Job, fillers: &mut Vec<Filler>, growth: f64) -> Result<Option<Bands>> {
    let (bytes, rows) = largest(fillers);
    let (bytes, rows) = ((bytes as f64 * growth) as usize, (rows as f64 * growth) as usize);
    let most = MAX_BANDS / fillers.iter().map(Filler::held_cells).max().unwrap_or(0).max(1);
    let wanted = ranges::wanted(job, bytes, rows);
    // Moving the first rows is not worth it unless most are still to come.
    if growth < 4.0 || job.fits_one_thread(bytes, rows) || wanted > most {
        return Ok(None);
    }
    let budget = job.budget();
    if 2 * fillers.iter().map(Filler::held_bytes).sum::<usize>() > budget.bytes {
        job.resources.map(&mut *fillers, |filler| filler.spill(&budget))?;
    }
    let (mut keys, mut runs) = (Vec::new(), Vec::new());
    for (key, cell) in Filler::finish(std::mem::take(fillers)) {
        runs.extend(ranges::runs(cell)?);
        keys.resize(runs.len(), key);
    }
    let bands = Bands(Boundaries::sample(job, &runs, wanted)?);
    *fillers = ranges::scatter(job, runs, |at, columns| {
        let mut cells = vec![keys[at]; columns[0].len()];
        bands.refine(job, columns, &mut cells);
        cells
    })?;
    Ok(Some(bands))
}

/// Joins a cell's bands to their neighbours, as far as each stays one chunk.
pub fn merged(job: &Job, bands: Vec<Cell>) -> Vec<Cell> {
    let mut merged = Vec::<Cell>::new();
    for band in bands {
        match merged.last_mut() {
            Some(last) if ranges::fits(job, last.bytes() + band.bytes(), last.rows() + band.rows()) => {
                last.extents.extend(band.extents)
            }
            _ => merged.push(band),
        }
    }
    merged
}
