//! Sorts one chunk of a cell and encodes it as row groups.

use std::ops::Range;

use super::Job;
use crate::Result;
use crate::column::Column;
use crate::encode::{Compressor, RowGroup};
use crate::order::{self, Key};
use crate::source::Batch;
use crate::spool::{Cell, Unpacker};

pub const ROW_GROUP_ROWS: usize = 1 << 20;
const ROW_GROUP_BYTES: usize = 128 << 20;

/// A clustered cell has this many row groups for filters to skip, unless that makes them smaller than the least.
const CLUSTERED_GROUPS: usize = 128;
const LEAST_CLUSTERED_ROWS: usize = 2048;

/// Rows from which one column at a time can be taken.
pub enum Chunk {
    Packed(Cell),
    /// Each has an array for every codec.
    Read(Vec<Batch>),
}

/// Encodes `chunk`, whose first row is row `first_row` of a cell of so many packed bytes and rows.
pub fn encode(job: &Job, chunk: &Chunk, first_row: usize, cell: (u64, usize)) -> Result<Vec<RowGroup>> {
    let codecs = &job.encoder.codecs;
    match chunk {
        Chunk::Packed(packed) => {
            let extents = packed.load()?;
            let pieces = Unpacker::new(&extents, codecs);
            encode_columns(job, &|at| Ok(pieces.column(at)), (packed.bytes(), pieces.rows), first_row, cell)
        }
        Chunk::Read(batches) => {
            let arrays = |at: usize| batches.iter().map(|batch| batch.columns[at].clone()).collect::<Vec<_>>();
            let all = batches.iter().flat_map(|batch| &batch.columns);
            let bytes = all.map(|array| array.get_buffer_memory_size()).sum::<usize>();
            let size = (bytes / 4, batches.iter().map(|batch| batch.rows).sum());
            encode_columns(job, &|at| codecs[at].import_all(&arrays(at)), size, first_row, cell)
        }
    }
}

type Columns<'a> = &'a dyn Fn(usize) -> Result<Column>;

fn encode_columns(
    job: &Job,
    columns: Columns,
    (bytes, rows): (usize, usize),
    first_row: usize,
    (cell_bytes, cell_rows): (u64, usize),
) -> Result<Vec<RowGroup>> {
    let order = sorted_order(job, columns, rows)?;
    let encode_all = |ranges: &[Range<usize>]| -> Result<Vec<RowGroup>> {
        let mut compressor = Compressor::new(job.encoder.compression)?;
        let mut groups: Vec<_> =
            ranges.iter().map(|range| RowGroup { rows: range.len(), chunks: Vec::new() }).collect();
        for index in 0..job.encoder.fields.len() {
            let column = columns(index)?;
            if let (None, [group]) = (&order, &mut groups[..])
                && group.rows == rows
            {
                job.encoder.encode(index, column, &mut compressor, group)?;
                continue;
            }
            for (range, group) in ranges.iter().zip(&mut groups) {
                let part = order
                    .as_ref()
                    .map_or_else(|| column.slice(range.clone()), |order| column.take(&order[range.clone()]));
                job.encoder.encode(index, part, &mut compressor, group)?;
            }
        }
        Ok(groups)
    };

    // Files end only between row groups. Groups of at most a sixth of the target bring a file within 10% of it.
    let (target, limit) = (job.plan.file_size(), (job.plan.file_size() / 6).max(1));
    let mut needs_cuts = cell_bytes > target;
    let expected = bytes as u64 * 2 / 3;
    let clustered =
        job.curve.as_ref().map(|_| (cell_rows / CLUSTERED_GROUPS).clamp(LEAST_CLUSTERED_ROWS, ROW_GROUP_ROWS));
    let parts = rows.div_ceil(clustered.unwrap_or(ROW_GROUP_ROWS)).max(bytes.div_ceil(ROW_GROUP_BYTES));
    let parts = if needs_cuts { parts.max(expected.div_ceil(limit) as usize) } else { parts };
    let ranges = cut_at_record_limit(even_parts(0..rows, parts), first_row, job.plan.record_limit());
    let mut groups: Vec<_> = ranges.iter().cloned().zip(encode_all(&ranges)?).collect();
    needs_cuts |= groups.iter().map(|(_, group)| group.bytes()).sum::<u64>() > target;
    let too_large =
        |group: &RowGroup| needs_cuts && group.rows > 1 && group.bytes() > limit.max(2 * group.footer_bytes());
    loop {
        let (large, kept): (Vec<_>, Vec<_>) = groups.into_iter().partition(|(_, group)| too_large(group));
        groups = kept;
        if large.is_empty() {
            groups.sort_by_key(|(range, _)| range.start);
            return Ok(groups.into_iter().map(|(_, group)| group).collect());
        }
        let smaller = |(range, group): (Range<usize>, RowGroup)| {
            even_parts(range, (group.bytes() * 5 / 4).div_ceil(limit) as usize)
        };
        let ranges: Vec<_> = large.into_iter().flat_map(smaller).collect();
        groups.extend(ranges.iter().cloned().zip(encode_all(&ranges)?));
    }
}

/// `None` if the rows are in order already.
fn sorted_order(job: &Job, columns: Columns, rows: usize) -> Result<Option<Vec<u32>>> {
    let columns =
        job.sort_by.iter().map(|&at| Ok((columns(at)?, &job.encoder.codecs[at]))).collect::<Result<Vec<_>>>()?;
    let keys: Vec<_> = columns.iter().map(|(column, codec)| Key::for_sorting(column, codec)).collect();
    Ok((!order::is_sorted(&keys, rows)).then(|| order::sort(&keys, rows)))
}

fn even_parts(rows: Range<usize>, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let step = rows.len().div_ceil(parts.max(1)).max(1);
    rows.clone().step_by(step).map(move |start| start..rows.end.min(start + step))
}

/// Cuts ranges wherever the cell's row count reaches a multiple of the limit.
fn cut_at_record_limit(
    ranges: impl Iterator<Item = Range<usize>>,
    first_row: usize,
    limit: Option<u64>,
) -> Vec<Range<usize>> {
    let limit = limit.map_or(usize::MAX / 2, |limit| limit as usize);
    let mut cut = Vec::new();
    for Range { mut start, end } in ranges {
        while start < end {
            let stop = end.min(start.saturating_add(limit - (first_row + start) % limit));
            cut.push(start..stop);
            start = stop;
        }
    }
    cut
}
