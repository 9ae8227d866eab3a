//! The write: rows in any order to partitioned, bucketed, sorted and right-sized files.
//!
//! There is no global sort. Rows are scattered once into cells, one for each (folder, bucket); then each cell is
//! sorted alone, and gathered and encoded one column at a time.

mod bands;
mod chunk;
mod curve;
mod estimate;
mod plan;
mod ranges;
mod route;
mod series;

use std::io::Write;
use std::sync::Arc;

use arrow::datatypes::DataType;
use bucketry_layout::{refuse, size};
use curve::Curve;
pub use estimate::{Forecast, Survey};
pub use plan::{DEFAULT_MAX_PARTITIONS, Place, Plan};
pub use route::Router;
use serde::{Deserialize, Serialize};
use series::{Load, Series, packed};

use crate::column::Codec;
use crate::encode::Encoder;
use crate::folder::DataFile;
use crate::parquet_file::Stamp;
use crate::shuffle::Shuffled;
use crate::source::Batch;
use crate::spool::{Budget, Cell};
use crate::{Resources, Result, Source};

/// The most (folder, bucket) pairs of one write.
pub const MAX_CELLS: usize = 2_000_000;
/// A thread needs about this much memory, so a small limit runs fewer of them.
const THREAD_MEMORY: usize = 96 << 20;

/// Where a write puts its files until they are committed.
pub trait Stage: Sync {
    /// Starts the file that will lie at `path`, relative to the table.
    fn create(&self, path: &str) -> Result<Box<dyn StagedFile + '_>>;
}

pub trait StagedFile: Write + Send {
    /// Returns the size of the file.
    fn finish(self: Box<Self>) -> Result<u64>;
}

/// A file that a write made, or would make.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrittenFile {
    /// Relative to the table.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
}

/// Row groups of other files, which a cell's files begin with.
pub(crate) type Copies = Vec<(DataFile, Vec<usize>)>;

/// What all threads of a write share.
struct Job<'a> {
    plan: &'a Plan,
    encoder: Encoder,
    /// Positions among the encoder's codecs.
    sort_by: Vec<usize>,
    /// Its places are one more column, which is sorted by and not stored.
    curve: Option<Curve>,
    stamp: Stamp,
    stage: &'a dyn Stage,
    resources: Resources,
}

impl<'a> Job<'a> {
    fn new(plan: &'a Plan, stage: &'a dyn Stage, resources: &Resources) -> Result<Self> {
        let (sort_by, encoder) = (plan.positions(&plan.layout.sort_by)?, plan.encoder()?);
        let threads = resources.threads.min(resources.memory / THREAD_MEMORY).max(1);
        let resources = Resources { threads, ..resources.clone() };
        Ok(Self { plan, encoder, sort_by, curve: None, stamp: plan.stamp()?, stage, resources })
    }

    /// Orders the rows along a curve, if the layout is clustered. `source` must then be repeatable.
    fn clustering(mut self, source: &dyn Source) -> Result<Self> {
        if !self.plan.layout.cluster_by.is_empty() {
            self.curve = Some(Curve::new(source, self.plan, &self.resources)?);
            self.sort_by = vec![self.encoder.codecs.len()];
            self.encoder.codecs.push(Codec::new(&DataType::Int64)?);
        }
        Ok(self)
    }

    /// An array for each codec.
    fn spooled(&self, batch: &Batch) -> Result<Vec<arrow::array::ArrayRef>> {
        let place = self.curve.as_ref().map(|curve| curve.places(batch)).transpose()?;
        Ok(batch.columns[..self.encoder.fields.len()].iter().cloned().chain(place).collect())
    }

    /// Scattered rows may fill 40% of the memory. Reading, sorting and encoding get the rest.
    fn budget(&self) -> Budget {
        Budget {
            bytes: self.resources.memory / 5 * 2 / self.resources.threads,
            temp_dir: self.resources.temp_dir.clone(),
        }
    }

    /// Whether one thread has the memory to sort and encode so many packed bytes and rows.
    fn fits_one_thread(&self, bytes: usize, rows: usize) -> bool {
        bytes * 5 / 2 + rows * 40 <= (self.resources.memory / 5 * 2 / self.resources.threads).min(1 << 30)
    }

    /// Sorts, encodes and writes cells. Each comes as chunks in order.
    fn finish(
        &self,
        cells: impl Iterator<Item = Result<(Arc<Series<'a>>, Vec<(usize, Load<'a>)>)>> + Send,
    ) -> Result<Vec<(WrittenFile, usize)>> {
        let tasks = cells.flat_map(|cell| match cell {
            Ok((series, chunks)) => series::tasks(&series, chunks).into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        let files = self.resources.fold(tasks, |files: &mut Vec<_>, _, task| {
            let rows = task.rows as u64;
            files.extend(task.run(self)?);
            self.resources.observer.advance(rows);
            Ok(())
        })?;
        Ok(files.into_iter().flatten().collect())
    }
}

fn check_cells(cells: usize) -> Result<()> {
    if cells > MAX_CELLS {
        refuse!(
            "this layout makes over {} files in one write. Use fewer buckets or partitions.",
            size::count(MAX_CELLS as u64)
        );
    }
    Ok(())
}

/// Writes the rows of `source`, whose columns are the plan's, and returns the files in the order of their paths.
pub fn write(source: &dyn Source, plan: &Plan, stage: &dyn Stage, resources: &Resources) -> Result<Vec<WrittenFile>> {
    if !plan.layout.cluster_by.is_empty() && !source.is_repeatable() {
        let share = Resources { memory: resources.memory / 4, ..resources.clone() };
        return write(&Shuffled::keep(source, &share)?, plan, stage, resources);
    }
    Ok(write_after_copies(source, plan, Vec::new(), stage, resources)?.into_iter().map(|(file, _)| file).collect())
}

/// Like [`write`], with row groups to copy for each of the plan's places. Gives each file with the number that it took.
pub(crate) fn write_after_copies(
    source: &dyn Source,
    plan: &Plan,
    copies: Vec<Copies>,
    stage: &dyn Stage,
    resources: &Resources,
) -> Result<Vec<(WrittenFile, usize)>> {
    let job = Job::new(plan, stage, resources)?.clustering(source)?;
    let router = Router::new(plan)?;
    let mut cells = bands::scatter(&job, source, &router)?;
    let copies: hashbrown::HashMap<_, _> = copies
        .into_iter()
        .zip(0..)
        .filter(|(copies, _)| !copies.is_empty())
        .map(|(copies, task)| (router.cell_of_place(task), copies))
        .collect();
    copies.keys().for_each(|&key| _ = cells.entry(key).or_default());
    check_cells(cells.len())?;
    let total_rows: usize = cells.values().flatten().map(Cell::rows).sum();
    resources.observer.stage("writing", Some(total_rows as u64));

    // A cell is one task unless it would overflow a thread's memory, or keep the other threads waiting.
    let fair_share = (total_rows / job.resources.threads * 5 / 4).max(chunk::ROW_GROUP_ROWS / 4);
    let is_one_task = |bytes, rows| job.sort_by.is_empty() || (job.fits_one_thread(bytes, rows) && rows <= fair_share);
    let cells = cells.into_iter().map(|(key, bands)| {
        let size = bands.iter().fold((0, 0), |sum, band| (sum.0 + band.bytes(), sum.1 + band.rows()));
        let (place, task) = router.place(key);
        let series = Arc::new(Series::new(place, task, size, copies.get(&key).cloned().unwrap_or_default()));
        (series, if is_one_task(size.0, size.1) { vec![Cell::joined(bands)] } else { bands::merged(&job, bands) })
    });
    let is_ready = |band: &Cell| is_one_task(band.bytes(), band.rows());
    // Unsorted rows can be cut anywhere, and are cut evenly among the threads.
    let share =
        total_rows.div_ceil(total_rows.div_ceil(chunk::ROW_GROUP_ROWS).max(1).next_multiple_of(job.resources.threads));
    let run = (share + share / 16).clamp(chunk::ROW_GROUP_ROWS / 4, chunk::ROW_GROUP_ROWS);
    let fits = |bytes, rows| job.fits_one_thread(bytes, rows) && (!job.sort_by.is_empty() || rows <= run);
    // Cutting takes every thread, so a cell that needs it is written alone, afterwards.
    let mut large = Vec::new();
    let ready = cells.filter_map(|(series, bands)| {
        if !bands.iter().all(is_ready) {
            large.push((series, bands));
            return None;
        }
        let chunks = bands.into_iter().map(|band| band.split(fits)).collect::<Result<Vec<_>>>();
        Some(chunks.map(|chunks| (series, packed(chunks.into_iter().flatten()))))
    });
    let mut files = job.finish(ready)?;
    for (series, bands) in large {
        let cut = |band| if is_ready(&band) { Ok(vec![band]) } else { ranges::cut(&job, band) };
        let chunks = bands.into_iter().map(cut).collect::<Result<Vec<_>>>()?;
        files.extend(job.finish(std::iter::once(Ok((series, packed(chunks.into_iter().flatten())))))?);
    }
    files.sort_by(|a, b| a.0.path.cmp(&b.0.path));
    Ok(files)
}

/// Some rows of one of the plan's places that are few enough to hold, and to be one row group.
pub(crate) struct Run<'a> {
    pub rows: usize,
    /// As they are stored.
    pub bytes: u64,
    pub source: &'a dyn Source,
}

/// Like [`write_after_copies`], for rows that keep their place and their order. Only a run for each thread is held.
pub(crate) fn write_runs(
    places: Vec<(Vec<Run>, Copies)>,
    plan: &Plan,
    stage: &dyn Stage,
    resources: &Resources,
) -> Result<Vec<(WrittenFile, usize)>> {
    let (job, columns) = (Job::new(plan, stage, resources)?, &(0..plan.stored_fields().len()).collect::<Vec<_>>());
    resources
        .observer
        .stage("writing", Some(places.iter().flat_map(|place| &place.0).map(|run| run.rows as u64).sum()));
    let cells = places.into_iter().zip(&plan.places).map(|((runs, copies), place)| {
        let size = runs.iter().fold((0, 0), |sum, run| (sum.0 + run.bytes as usize, sum.1 + run.rows));
        let mut chunks = packed(runs.is_empty().then(Cell::default));
        for Run { rows, source, .. } in runs {
            let read = move || {
                source.morsels(columns)?.map(|morsel| morsel?.batches.collect()).collect::<Result<Vec<Vec<_>>>>()
            };
            chunks.push((rows, Box::new(move || Ok(chunk::Chunk::Read(read()?.into_iter().flatten().collect())))));
        }
        Ok((Arc::new(Series::new(place.clone(), place.bucket.unwrap_or(0), size, copies)), chunks))
    });
    job.finish(cells)
}

/// Writes the file with no rows that Spark leaves, so that an empty table still has its columns.
pub fn write_empty(plan: &Plan, stage: &dyn Stage, resources: &Resources) -> Result<Vec<WrittenFile>> {
    Series::alone(plan).write_empty(&Job::new(plan, stage, resources)?)
}
