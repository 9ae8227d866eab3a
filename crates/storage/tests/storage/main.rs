//! Writes and commits, checked with the parquet crate's reader and Arrow's sort.
#![allow(clippy::unwrap_used, clippy::panic)]

mod commits;
mod decoding;
mod round_trip;
mod sizes;

use std::path::Path;

use arrow::array::RecordBatch;
use bucketry_layout::text::Tz;
use bucketry_layout::{BucketSpec, Layout};
use bucketry_storage::folder::{Change, DataFile, Disk, Folder};
use bucketry_storage::source::{Morsel, Morsels};
use bucketry_storage::write::{self, Plan, WrittenFile};
use bucketry_storage::{Error, Resources, Result, Source};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

fn names(columns: &[&str]) -> Vec<String> {
    columns.iter().map(ToString::to_string).collect()
}

fn bucketed(key: &str, count: u32, sort_by: &[&str]) -> Layout {
    Layout {
        buckets: Some(BucketSpec::new(names(&[key]), count).unwrap()),
        sort_by: names(sort_by),
        ..Layout::default()
    }
}

/// Rows in about 15 morsels of several batches, which threads can share. Its size is known, as that of files is.
struct Sliced<'a>(&'a RecordBatch);

impl Source for Sliced<'_> {
    fn fields(&self) -> arrow::datatypes::Fields {
        self.0.schema().fields().clone()
    }

    fn morsels(&self, columns: &[usize]) -> Result<Morsels<'_>> {
        let slices = |all: RecordBatch, count: usize| {
            let (rows, step) = (all.num_rows(), all.num_rows() / count + 1);
            (0..rows).step_by(step).map(move |start| all.slice(start, step.min(rows - start)))
        };
        Ok(Box::new(slices(self.0.project(columns)?, 15).map(move |part| {
            let weight = part.num_rows() as u64;
            Ok(Morsel { task: 0, weight, batches: Box::new(slices(part, 4).map(|batch| Ok(batch.into()))) })
        })))
    }

    fn weight(&self) -> Option<u64> {
        Some(self.0.num_rows() as u64)
    }
}

/// Writes `rows`, and commits them with the change that `decide` makes of the files that are there.
fn commit(
    folder: &Folder,
    rows: &RecordBatch,
    layout: &Layout,
    resources: &Resources,
    decide: impl Fn(Vec<DataFile>) -> Change,
) -> Result<Vec<WrittenFile>> {
    let source = Sliced(rows);
    let plan = Plan::new(&source.fields(), layout.clone(), Tz::UTC)?;
    folder.vacuum(&|_| Ok(()), resources)?;
    let transaction = folder.begin(&|_| Ok(()), resources)?;
    let stager = transaction.ticket().stager(false, resources)?;
    let files = write::write(&source, &plan, &stager, resources)?;
    transaction.commit(vec![stager.finish()?], || Ok::<_, Error>(Some(decide(folder.list(resources)?.files))))?;
    Ok(files)
}

fn write_new(root: &Path, rows: &RecordBatch, layout: &Layout, resources: &Resources) -> Vec<WrittenFile> {
    commit(&Folder::new(root, None, Disk::default()).unwrap(), rows, layout, resources, |_| Change::default()).unwrap()
}

fn read(file: std::fs::File) -> RecordBatch {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let schema = builder.schema().clone();
    arrow::compute::concat_batches(&schema, &builder.build().unwrap().collect::<Result<Vec<_>, _>>().unwrap()).unwrap()
}
