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
use bucketry_storage::source::Stream;
use bucketry_storage::write::{self, Plan, WrittenFile};
use bucketry_storage::{Error, Resources, Result};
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

/// Writes `rows`, and commits them with the change that `decide` makes of the files that are there.
fn commit(
    folder: &Folder,
    rows: &RecordBatch,
    layout: &Layout,
    resources: &Resources,
    decide: impl Fn(Vec<DataFile>) -> Change,
) -> Result<Vec<WrittenFile>> {
    let source = Stream::new(rows.schema().fields(), std::iter::once(Ok((0, rows.clone()))))?;
    let plan = Plan::new(rows.schema().fields(), layout.clone(), Tz::UTC)?;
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
