//! The write: rows in any order to partitioned, bucketed, sorted and right-sized files.
//!
//! There is no global sort. Rows are scattered once into cells, one for each (folder, bucket); then each cell is
//! sorted alone, and gathered and encoded one column at a time.

mod chunk;
mod estimate;
mod ranges;
mod route;
mod series;

use std::io::Write;
use std::sync::Arc;

use arrow::datatypes::Fields;
use bucketry_layout::text::Tz;
use bucketry_layout::{Layout, refuse, size, types};
pub use estimate::{Forecast, Survey};
pub(crate) use route::Router;
use series::Series;

use crate::encode::Encoder;
use crate::parquet_file::Stamp;
use crate::spool::{Budget, Cell, Filler};
use crate::{Resources, Result, Source};

/// The most folders that a write makes unless the user raises the limit.
pub const DEFAULT_MAX_PARTITIONS: usize = 10_000;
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
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WrittenFile {
    /// Relative to the table.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
}

/// What to write.
#[derive(Clone)]
pub struct Plan {
    /// The source's columns, partition columns last.
    pub fields: Fields,
    /// Bound to `fields`.
    pub layout: Layout,
    pub zone: Tz,
    pub max_partitions: usize,
    /// Gives each of the source's tasks its own files, whatever their size. Buckets override it.
    pub follows_tasks: bool,
    /// A limit for this write alone, which counts where the layout has none.
    pub max_records_per_file: Option<u64>,
}

impl Plan {
    pub fn new(fields: &Fields, layout: Layout, zone: Tz) -> Result<Self> {
        let layout = layout.bind(fields)?;
        Ok(Self {
            fields: layout.arrange(fields)?,
            layout,
            zone,
            max_partitions: DEFAULT_MAX_PARTITIONS,
            follows_tasks: false,
            max_records_per_file: None,
        })
    }

    fn record_limit(&self) -> Option<u64> {
        self.layout.max_records_per_file.or(self.max_records_per_file)
    }

    fn positions(&self, names: &[String]) -> Result<Vec<usize>> {
        names.iter().map(|name| Ok(types::find(&self.fields, name)?)).collect()
    }

    fn stamp(&self) -> Result<Stamp> {
        let type_names = |names: &[String]| -> Result<_> {
            Ok(self.positions(names)?.into_iter().map(|at| types::sql_name(self.fields[at].data_type())).collect())
        };
        let (key_types, partition_types) =
            (type_names(self.layout.bucket_columns())?, type_names(&self.layout.partition_by)?);
        Ok(Stamp { layout: self.layout.clone(), key_types, partition_types })
    }
}

/// What all threads of a write share.
struct Job<'a> {
    plan: &'a Plan,
    encoder: Encoder,
    sort_by: Vec<usize>,
    stamp: Stamp,
    id: String,
    stage: &'a dyn Stage,
    resources: Resources,
}

impl<'a> Job<'a> {
    fn new(plan: &'a Plan, stage: &'a dyn Stage, resources: &Resources) -> Result<Self> {
        let sort_by = plan.positions(&plan.layout.sort_by)?;
        let encoder = Encoder::new(plan.layout.data_fields(&plan.fields), &sort_by, plan.layout.compression)?;
        let threads = resources.threads.min(resources.memory / THREAD_MEMORY).max(1);
        let resources = Resources { threads, ..resources.clone() };
        Ok(Self {
            plan,
            encoder,
            sort_by,
            stamp: plan.stamp()?,
            id: uuid::Uuid::new_v4().to_string(),
            stage,
            resources,
        })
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

    /// The size at which a file ends.
    fn file_size(&self) -> u64 {
        let by_task = self.plan.follows_tasks && self.plan.layout.buckets.is_none();
        if by_task { self.plan.layout.target_size.unwrap_or(u64::MAX / 2) } else { self.plan.layout.file_size() }
    }

    fn scatter(&self, source: &dyn Source, router: &Router) -> Result<Vec<Filler>> {
        self.resources.observer.stage("reading", source.weight());
        let (budget, codecs) = (self.budget(), &self.encoder.codecs);
        let morsels = source.morsels(&(0..self.plan.fields.len()).collect::<Vec<_>>())?;
        self.resources.fold(morsels, |filler: &mut Filler, at, morsel| {
            let mut gatherer = crate::spool::Gatherer::new(codecs, at);
            for batch in morsel.batches {
                let batch = batch?;
                let cells = router.cells(&batch, morsel.task)?;
                gatherer.push(&batch.columns, cells, filler, &budget)?;
                self.resources.check_cancelled()?;
                check_cells(filler.held_cells())?;
            }
            self.resources.observer.advance(morsel.weight);
            gatherer.flush(filler, &budget)
        })
    }

    /// Sorts, encodes and writes cells. Each comes as chunks in order.
    fn finish(
        &self,
        cells: impl Iterator<Item = Result<(Arc<Series<'a>>, Vec<Cell>)>> + Send,
    ) -> Result<Vec<WrittenFile>> {
        let tasks = cells.flat_map(|cell| match cell {
            Ok((series, chunks)) => series::tasks(&series, chunks).into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        let files = self.resources.fold(tasks, |files: &mut Vec<WrittenFile>, _, task| {
            let rows = task.rows() as u64;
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
    let job = Job::new(plan, stage, resources)?;
    let router = Router::new(plan)?;
    let mut fillers = job.scatter(source, &router)?;
    let held: usize = fillers.iter().map(Filler::held_bytes).sum();
    let largest = fillers.iter().map(Filler::largest_cell).fold((0, 0), |sum, cell| (sum.0 + cell.0, sum.1 + cell.1));
    let budget = job.budget();
    if !job.sort_by.is_empty()
        && !job.fits_one_thread(largest.0, largest.1)
        && held + largest.0 > budget.bytes * job.resources.threads
    {
        // Cutting a large cell into ranges needs the memory that the other cells hold.
        job.resources.map(&mut fillers, |filler| filler.spill(&budget))?;
    }
    let cells = Filler::finish(fillers);
    check_cells(cells.len())?;
    let total_rows: usize = cells.values().map(Cell::rows).sum();
    resources.observer.stage("writing", Some(total_rows as u64));

    // A cell is one task unless it would overflow a thread's memory, or keep the other threads waiting.
    let fair_share = (total_rows / job.resources.threads * 5 / 4).max(chunk::ROW_GROUP_ROWS / 4);
    let (whole, large): (Vec<_>, Vec<_>) = cells.into_iter().partition(|(_, cell)| {
        job.sort_by.is_empty() || (job.fits_one_thread(cell.bytes(), cell.rows()) && cell.rows() <= fair_share)
    });
    let series = |key: u64, cell: &Cell| {
        let (folder, slot) = router.place(key);
        Arc::new(Series::new(folder, slot, cell.bytes() as u64))
    };
    let fits =
        |bytes, rows| job.fits_one_thread(bytes, rows) && (!job.sort_by.is_empty() || rows <= chunk::ROW_GROUP_ROWS);
    let mut files = job.finish(whole.into_iter().map(|(key, cell)| Ok((series(key, &cell), cell.split(fits)?))))?;
    for (key, cell) in large {
        let series = series(key, &cell);
        files.extend(job.finish(std::iter::once(ranges::cut(&job, cell).map(|chunks| (series, chunks))))?);
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// Writes the file with no rows that Spark leaves, so that an empty table still has its columns.
pub fn write_empty(plan: &Plan, stage: &dyn Stage, resources: &Resources) -> Result<Vec<WrittenFile>> {
    Series::new(String::new(), 0, 0).write_empty(&Job::new(plan, stage, resources)?)
}
