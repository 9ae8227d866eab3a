//! The library through its public calls.
#![allow(clippy::unwrap_used, clippy::panic)]

mod extremes;
mod partitions;
mod planner;
mod text;

use bucketry::arrow::array::RecordBatch;
use bucketry::text::{Tz, strings};
use bucketry::{Config, Lake};

fn open(warehouse: &tempfile::TempDir, threads: usize) -> Lake {
    Lake::open(Config { warehouse: warehouse.path().into(), threads: Some(threads), ..Config::default() }).unwrap()
}

/// Each row as its values with commas between them, in sorted order.
fn lines(batch: &RecordBatch) -> Vec<String> {
    let columns: Vec<_> = batch.columns().iter().map(|column| strings(column, Tz::UTC).unwrap()).collect();
    let line = |row: usize| {
        columns.iter().map(|column| column[row].as_deref().unwrap_or("null")).collect::<Vec<_>>().join(",")
    };
    let mut lines: Vec<_> = (0..batch.num_rows()).map(line).collect();
    lines.sort();
    lines
}

fn answer(lake: &Lake, query: &str) -> Vec<String> {
    let rows = lake.query(query).and_then(|frame| frame.rows()?.concat());
    lines(&rows.unwrap_or_else(|error| panic!("{query}: {error}")))
}
