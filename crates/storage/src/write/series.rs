//! The files of one cell. Threads encode its chunks at once, and whichever has the next in order appends it.

use std::collections::BTreeMap;
use std::io::BufWriter;
use std::sync::Arc;

use bucketry_layout::{names, types};
use parking_lot::{Condvar, Mutex};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;

use super::chunk::Chunk;
use super::{Copies, Job, Place, Plan, StagedFile, WrittenFile, chunk};
use crate::encode::{RowGroup, Sink};
use crate::parquet_file::{ParquetFile, SPARK_SCHEMA_KEY, Statistics};
use crate::spool::Cell;
use crate::{Error, Result};

pub struct Series<'a> {
    place: Place,
    task: u32,
    /// The cell's packed bytes, with those of the copies, and its rows.
    size: (u64, usize),
    copies: Copies,
    state: Mutex<State<'a>>,
    turn: Condvar,
}

#[derive(Default)]
struct State<'a> {
    /// The row of the cell whose turn it is.
    next_row: usize,
    /// By first row, the chunks that were encoded before their turn, each with whether it is the last.
    early: BTreeMap<usize, (Vec<RowGroup>, bool)>,
    failed: bool,
    /// Whether some row group to copy has no page index.
    is_unindexed: bool,
    started_files: usize,
    open: Option<OpenFile<'a>>,
}

struct OpenFile<'a> {
    name: String,
    writer: SerializedFileWriter<Sink<BufWriter<Box<dyn StagedFile + 'a>>>>,
    rows: u64,
    /// How many of its row groups were copied.
    copied: usize,
    /// With an estimate of the footer.
    bytes: u64,
}

/// Gives a chunk's rows, on the thread that is to encode them.
pub type Load<'a> = Box<dyn FnOnce() -> Result<Chunk> + Send + 'a>;

/// One chunk of a cell.
pub struct Task<'a> {
    series: Arc<Series<'a>>,
    load: Option<Load<'a>>,
    pub rows: usize,
    first_row: usize,
    is_last: bool,
    done: bool,
}

/// Each chunk comes with its number of rows.
pub fn tasks<'a>(series: &Arc<Series<'a>>, chunks: Vec<(usize, Load<'a>)>) -> Vec<Task<'a>> {
    let (mut next_row, count) = (0, chunks.len());
    let task = |(at, (rows, load))| {
        next_row += rows;
        Task {
            series: series.clone(),
            first_row: next_row - rows,
            load: Some(load),
            rows,
            is_last: at + 1 == count,
            done: false,
        }
    };
    chunks.into_iter().enumerate().map(task).collect()
}

pub fn packed<'a>(cells: impl IntoIterator<Item = Cell>) -> Vec<(usize, Load<'a>)> {
    cells.into_iter().map(|cell| (cell.rows(), Box::new(|| Ok(Chunk::Packed(cell))) as Load)).collect()
}

impl<'a> Task<'a> {
    /// Returns the files that this chunk completed.
    pub fn run(mut self, job: &Job<'a>) -> Result<Vec<(WrittenFile, usize)>> {
        let series = self.series.clone();
        let groups = self
            .load
            .take()
            .map_or(Ok(Vec::new()), |load| chunk::encode(job, &load()?, self.first_row, series.size))?;
        let encoded: usize = groups.iter().map(|group| group.rows).sum();
        if encoded != self.rows {
            return Err(Error::Mismatch { read: self.rows as u64, written: encoded as u64 });
        }
        let mut state = series.state.lock();
        // A small chunk waits for its turn without its thread.
        let is_small = groups.iter().map(RowGroup::bytes).sum::<u64>() * 32
            < (job.resources.memory / job.resources.threads) as u64;
        let can_leave = |state: &State| is_small && state.early.len() < job.resources.threads;
        series
            .turn
            .wait_while(&mut state, |state| state.next_row != self.first_row && !state.failed && !can_leave(state));
        let mut files = Vec::new();
        if state.failed {
            return Ok(files);
        } else if state.next_row != self.first_row {
            state.early.insert(self.first_row, (groups, self.is_last));
            self.done = true;
            return Ok(files);
        }
        let copies = series.copies.iter().filter(|_| self.first_row == 0);
        for (file, _) in copies.clone() {
            state.is_unindexed |= !ParquetFile::open_footer(file, Statistics::Skipped)?.has_page_index();
        }
        for (file, row_groups) in copies {
            let mut file = ParquetFile::open_footer(file, Statistics::Kept)?;
            file.load_page_index()?;
            for &row_group in row_groups {
                files.extend(series.append(job, &mut state, job.encoder.copy(&file, row_group)?)?);
                state.open.iter_mut().for_each(|open| open.copied += 1);
                job.resources.check_cancelled()?;
            }
        }
        let mut next = Some((groups, self.is_last));
        while let Some((groups, is_last)) = next {
            for group in groups {
                let rows = group.rows;
                files.extend(series.append(job, &mut state, group)?);
                state.next_row += rows;
            }
            if is_last {
                files.extend(series.close(job, &mut state)?);
            }
            let row = state.next_row;
            next = state.early.remove(&row);
        }
        self.done = true;
        Ok(files)
    }
}

impl Drop for Task<'_> {
    /// Passes the turn on, or tells later chunks that it will never come.
    fn drop(&mut self) {
        self.series.state.lock().failed |= !self.done;
        self.series.turn.notify_all();
    }
}

impl<'a> Series<'a> {
    pub fn new(place: Place, task: u32, (bytes, rows): (usize, usize), copies: Copies) -> Self {
        let size = (bytes as u64 + copies.iter().map(|(file, _)| file.size).sum::<u64>(), rows);
        Self { place, task, size, copies, state: Mutex::default(), turn: Condvar::new() }
    }

    /// The files of the table's first cell, for rows that were not routed.
    pub fn alone(plan: &Plan) -> Self {
        let place = Place { folder: String::new(), bucket: plan.layout.buckets.as_ref().map(|_| 0) };
        Self::new(place, 0, (0, 0), Copies::new())
    }

    pub fn write_empty(&self, job: &Job<'a>) -> Result<Vec<WrittenFile>> {
        let mut state = State { open: Some(self.open(job, 0, 0)?), ..State::default() };
        Ok(self.close(job, &mut state)?.into_iter().map(|(file, _)| file).collect())
    }

    fn path(&self, name: &str) -> String {
        if self.place.folder.is_empty() { name.to_owned() } else { format!("{}/{name}", self.place.folder) }
    }

    fn failure(&self, name: &str, cause: ParquetError) -> Error {
        match cause {
            ParquetError::External(cause) => {
                Error::Io { action: "write", path: self.path(name).into(), cause: std::io::Error::other(cause) }
            }
            other => other.into(),
        }
    }

    fn open(&self, job: &Job<'a>, counter: usize, first_bytes: u64) -> Result<OpenFile<'a>> {
        let name = names::data_file(self.task, &job.plan.id, self.place.bucket, counter, job.encoder.compression);
        let sink = BufWriter::with_capacity(
            first_bytes.clamp(1 << 13, 1 << 18) as usize,
            job.stage.create(&self.path(&name))?,
        );
        let writer = job.encoder.start_file(sink).map_err(|cause| self.failure(&name, cause))?;
        Ok(OpenFile { name, writer, rows: 0, copied: 0, bytes: 500 + 30 * job.encoder.fields.len() as u64 })
    }

    /// Appends a row group, first ending the open file if that leaves it nearer to the target.
    fn append(
        &self,
        job: &Job<'a>,
        state: &mut State<'a>,
        mut group: RowGroup,
    ) -> Result<Option<(WrittenFile, usize)>> {
        if state.is_unindexed {
            group.drop_page_index();
        }
        let bytes = group.bytes() + group.footer_bytes();
        let at_record_limit =
            job.plan.record_limit().is_some_and(|limit| (state.next_row as u64).is_multiple_of(limit));
        let counted = if job.plan.has_ceiling() { bytes } else { bytes / 2 };
        let is_full = state.open.as_ref().is_some_and(|file| file.bytes + counted > job.plan.file_size());
        let closed = if at_record_limit || is_full { self.close(job, state)? } else { None };
        let file = match &mut state.open {
            Some(file) => file,
            none => {
                state.started_files += 1;
                none.insert(self.open(job, state.started_files - 1, bytes)?)
            }
        };
        (file.rows, file.bytes) = (file.rows + group.rows as u64, file.bytes + bytes);

        group.append_to(&mut file.writer).map_err(|cause| self.failure(&file.name, cause))?;
        Ok(closed)
    }

    fn close(&self, job: &Job, state: &mut State) -> Result<Option<(WrittenFile, usize)>> {
        let Some(OpenFile { name, mut writer, rows, copied, .. }) = state.open.take() else { return Ok(None) };
        writer.append_key_value_metadata(job.stamp.entry(&name, rows, self.place.bucket));
        if job.encoder.needs_spark_schema() {
            let schema = types::schema_to_json(&job.encoder.fields).to_string();
            writer.append_key_value_metadata(KeyValue::new(SPARK_SCHEMA_KEY.to_owned(), schema));
        }
        let sink = Sink::finish(writer).and_then(|sink| Ok(sink.into_inner().map_err(|error| error.into_error())?));
        let bytes = sink.map_err(|cause| self.failure(&name, cause))?.finish()?;
        Ok(Some((WrittenFile { path: self.path(&name), rows, bytes }, copied)))
    }
}
