//! Predicts a write: rows a cell from the key columns alone, and bytes a row from a sample that is really encoded.

use std::io::Write;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::DataType;
use bucketry_layout::{Layout, size};
use hashbrown::HashMap;

use super::series::{self, Series};
use super::{Job, Plan, Router, Stage, StagedFile, check_cells};
use crate::source::Batch;
use crate::spool::{Filler, Gatherer};
use crate::{Resources, Result, Source};

/// The most places in the input that are sampled.
const SAMPLED_MORSELS: usize = 8;

/// What a write would make of one folder.
#[derive(Debug, Clone, PartialEq)]
pub struct Forecast {
    pub folder: String,
    pub rows: u64,
    /// The size of each file.
    pub files: Vec<u64>,
}

/// The rows of each cell, and what they weigh.
pub struct Survey {
    /// (folder, rows) of each cell, by folder.
    cells: Vec<(String, u64)>,
    /// A file with no rows, and one with a sample of so many rows.
    empty_bytes: u64,
    sample: (u64, u64),
}

impl Survey {
    /// Reads the partition and bucket columns of a repeatable source, and a sample of the others.
    pub fn take(source: &dyn Source, plan: &Plan, resources: &Resources) -> Result<Self> {
        let router = Router::new(plan)?;
        let keys = [plan.positions(&plan.layout.partition_by)?, plan.positions(plan.layout.bucket_columns())?].concat();
        resources.observer.stage("measuring", source.weight());
        let counts = resources.fold(
            source.morsels(&keys)?,
            |(counts, morsels): &mut (HashMap<u64, u64>, usize), at, morsel| {
                for batch in morsel.batches {
                    let Batch { columns: read, rows } = batch?;
                    let mut columns: Vec<ArrayRef> = vec![new_null_array(&DataType::Null, rows); plan.fields.len()];
                    keys.iter().zip(read).for_each(|(&at, array)| columns[at] = array);
                    for run in router.cells(&Batch { columns, rows }, morsel.task)?.chunk_by(|a, b| a == b) {
                        *counts.entry(run[0]).or_default() += run.len() as u64;
                    }
                    check_cells(counts.len())?;
                }
                *morsels = at + 1;
                resources.observer.advance(morsel.weight);
                Ok(())
            },
        )?;
        let morsels = counts.iter().map(|count| count.1).max().unwrap_or(0);
        let mut rows = HashMap::<u64, u64>::new();
        counts.into_iter().flat_map(|count| count.0).for_each(|(cell, count)| *rows.entry(cell).or_default() += count);
        let mut cells: Vec<_> = rows.into_iter().map(|(cell, rows)| (router.place(cell).0.folder, rows)).collect();
        cells.sort();

        // The typical row lies in a cell of this many rows, and a file's bytes a row depend on that.
        let total: u64 = cells.iter().map(|cell| cell.1).sum();
        let typical = cells.iter().map(|cell| (cell.1 as f64).powi(2)).sum::<f64>() / total.max(1) as f64;
        let (empty_bytes, sample) = encode_sample(source, plan, morsels, typical as usize, resources)?;
        Ok(Self { cells, empty_bytes, sample })
    }

    fn bytes(&self, rows: u64) -> u64 {
        let per_row = self.sample.0.saturating_sub(self.empty_bytes) as f64 / self.sample.1.max(1) as f64;
        self.empty_bytes + (per_row * rows as f64) as u64
    }

    /// The bucket count for `--buckets auto`, from the size of the partition that the median row lies in.
    pub fn auto_buckets(&self, layout: &Layout) -> u32 {
        let rows = size::typical(self.folders(layout).iter().map(|folder| folder.rows).collect());
        size::auto_buckets(self.bytes(rows), layout.target())
    }

    pub fn folders(&self, layout: &Layout) -> Vec<Forecast> {
        let rows_by_size = (layout.file_size() as f64 * self.sample.1 as f64 / self.bytes(self.sample.1) as f64) as u64;
        let file_rows = rows_by_size.min(layout.max_records_per_file.unwrap_or(u64::MAX)).max(1);
        // The writer lets a file take a last half row group rather than start another.
        let slack = if file_rows == rows_by_size { file_rows / 12 } else { 0 };
        let files = |rows: u64| {
            let count = rows.saturating_sub(slack).div_ceil(file_rows).max(1);
            (1..=count)
                .map(move |file| self.bytes(if file < count { file_rows } else { rows - (count - 1) * file_rows }))
        };
        let forecast = |cells: &[(String, u64)]| Forecast {
            folder: cells[0].0.clone(),
            rows: cells.iter().map(|cell| cell.1).sum(),
            files: cells.iter().flat_map(|cell| files(cell.1)).collect(),
        };
        self.cells.chunk_by(|a, b| a.0 == b.0).map(forecast).collect()
    }
}

/// The size of an empty file, and the size and rows of one that holds up to `rows` rows from all over the source.
fn encode_sample(
    source: &dyn Source,
    plan: &Plan,
    morsels: usize,
    rows: usize,
    resources: &Resources,
) -> Result<(u64, (u64, u64))> {
    let whole = Layout { target_size: Some(u64::MAX / 2), max_records_per_file: None, ..plan.layout.clone() };
    let plan = Plan { layout: whole, max_records_per_file: None, ..plan.clone() };
    let job = Job::new(&plan, &Discard(0), resources)?.clustering(source)?;
    let (mut filler, budget) = (Filler::default(), job.budget());
    let step = morsels.div_ceil(SAMPLED_MORSELS).max(1);
    let share = rows.div_ceil(morsels.div_ceil(step).max(1)).max(1);
    for (at, morsel) in source.morsels(&(0..plan.fields.len()).collect::<Vec<_>>())?.step_by(step).enumerate() {
        let (mut gatherer, mut wanted) = (Gatherer::new(&job.encoder.codecs, at), share.min(1 << 16));
        let mut batches = morsel?.batches;
        while wanted > 0
            && job.fits_one_thread(2 * filler.held_bytes(), 0)
            && let Some(batch) = batches.next().transpose()?
        {
            let rows = batch.rows.min(wanted);
            let columns: Vec<_> = batch.columns.iter().map(|array| array.slice(0, rows)).collect();
            gatherer.push(&job.spooled(&Batch { columns, rows })?, vec![0; rows], &mut filler, &budget)?;
            wanted -= rows;
        }
        gatherer.flush(&mut filler, &budget)?;
    }
    let series = std::sync::Arc::new(Series::alone(&plan));
    let empty = series.write_empty(&job)?.iter().map(|file| file.bytes).sum();
    let mut sample = (0, 0);
    for task in series::tasks(&series, series::packed(Filler::finish([filler]).into_values())) {
        sample = task.run(&job)?.iter().fold(sample, |sum, (file, _)| (sum.0 + file.bytes, sum.1 + file.rows));
    }
    Ok((empty, sample))
}

/// Counts bytes and keeps none.
struct Discard(u64);

impl Stage for Discard {
    fn create(&self, _path: &str) -> Result<Box<dyn StagedFile + '_>> {
        Ok(Box::new(Self(0)))
    }
}

impl Write for Discard {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl StagedFile for Discard {
    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.0)
    }
}
