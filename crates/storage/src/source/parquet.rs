//! The Parquet files of a dataset, as a source.

use std::iter::Peekable;
use std::sync::Arc;

use arrow::datatypes::Fields;
use parquet::file::metadata::RowGroupMetaData;

use super::{Batches, Morsel, Morsels, Source};
use crate::Result;
use crate::dataset::{Dataset, Member};
use crate::folder::read_ahead;
use crate::parquet_file::{ParquetFile, Request, read_together};

const BATCH_ROWS: usize = 1 << 16;
const BATCH_BYTES: usize = 12 << 20;
/// Files and row groups below this size are read several to a morsel.
const MORSEL_BYTES: u64 = 2 << 20;
/// The most small files that are open at once, to share their batches.
const FILES_TOGETHER: usize = 64;

pub struct ParquetSource {
    pub dataset: Arc<Dataset>,
    /// The most rows in a batch.
    pub batch_rows: usize,
    /// A row group that is so large a part of the data that some of these would be idle is decoded on several.
    pub threads: usize,
}

impl ParquetSource {
    pub fn new(dataset: Arc<Dataset>) -> Self {
        Self { dataset, batch_rows: BATCH_ROWS, threads: 1 }
    }

    /// The files are alike and of one partition.
    fn read(
        &self,
        files: Vec<(ParquetFile, Vec<usize>)>,
        partition: usize,
        columns: &[usize],
        threads: usize,
    ) -> Result<Batches<'static>> {
        let groups = files.iter().flat_map(|(file, groups)| groups.iter().map(|&at| file.metadata().row_group(at)));
        // A decoded element of a list takes eight bytes, however few it is stored in.
        let size = |group: &RowGroupMetaData| {
            let elements = group.columns().iter().map(|chunk| chunk.num_values() - group.num_rows()).sum::<i64>();
            group.total_byte_size() + 8 * elements
        };
        let (rows, bytes) = groups.fold((1, 0), |(rows, bytes), group| (rows + group.num_rows(), bytes + size(group)));
        let width = (bytes / rows).max(0) as usize + 8 * columns.len() + 1;
        let fields = columns.iter().map(|&at| self.dataset.fields[at].clone()).collect();
        let request =
            Request { narrow: true, threads, ..Request::new(fields, (BATCH_BYTES / width).clamp(1, self.batch_rows)) };
        self.dataset.read(partition, request, |request| read_together(files, request))
    }

    /// `all` is the size of all files.
    fn row_groups<'a>(&'a self, member: &'a Member, columns: Arc<[usize]>, all: u128) -> Result<Vec<Morsel<'a>>> {
        let file = ParquetFile::open(&member.file)?;
        let size = |at: usize| (at, file.metadata().row_group(at).compressed_size() as u64);
        let runs = runs(wanted(member, &file).into_iter().map(size));
        let total = runs.iter().map(|run| u128::from(run.1)).sum::<u128>().max(1);
        let morsel = |(groups, bytes): (Vec<usize>, u64)| {
            let (file, columns) = (file.clone(), columns.clone());
            let weight = u128::from(member.file.size) * u128::from(bytes) / total;
            let threads = ((weight * self.threads as u128 + all / 4) / all).max(1) as usize;
            Morsel::lazy(weight as u64, move || self.read(vec![(file, groups)], member.partition, &columns, threads))
        };
        Ok(runs.into_iter().map(morsel).collect())
    }

    fn whole_files<'a>(&'a self, members: Vec<&'a Member>, weight: u64, columns: Arc<[usize]>) -> Morsel<'a> {
        let members = read_ahead(members.into_iter().map(|member| (member, member.file.clone())));
        let mut opened = members.map(|(member, file)| Ok((member, ParquetFile::open(&file)?))).peekable();
        let read_next = move |(member, file): (&Member, ParquetFile), opened: &mut Peekable<_>| {
            let is_alike = |next: &Result<(&Member, ParquetFile)>| {
                next.as_ref().is_ok_and(|next| next.0.partition == member.partition && next.1.is_like(&file))
            };
            let others = std::iter::from_fn(|| opened.next_if(is_alike)).flatten().take(FILES_TOGETHER - 1);
            let files = [(member, file.clone())].into_iter().chain(others).map(|(member, file)| {
                let row_groups = wanted(member, &file);
                (file, row_groups)
            });
            self.read(files.collect(), member.partition, &columns, 1)
        };
        let groups = std::iter::from_fn(move || Some(opened.next()?.and_then(|first| read_next(first, &mut opened))));
        let batches = groups.flat_map(|group| Morsel::lazy(0, || group).batches);
        Morsel { task: 0, weight, batches: Box::new(batches) }
    }
}

fn wanted(member: &Member, file: &ParquetFile) -> Vec<usize> {
    member.row_groups.as_deref().map_or_else(|| (0..file.metadata().num_row_groups()).collect(), <[_]>::to_vec)
}

/// Groups small neighbours into runs of about [`MORSEL_BYTES`]. A large item stands alone.
fn runs<T>(items: impl Iterator<Item = (T, u64)>) -> Vec<(Vec<T>, u64)> {
    let mut runs: Vec<(Vec<T>, u64)> = Vec::new();
    for (item, bytes) in items {
        match runs.last_mut() {
            Some((run, size)) if *size < MORSEL_BYTES && bytes < MORSEL_BYTES => {
                run.push(item);
                *size += bytes;
            }
            _ => runs.push((vec![item], bytes)),
        }
    }
    runs
}

impl Source for ParquetSource {
    fn fields(&self) -> Fields {
        self.dataset.fields.clone()
    }

    fn morsels(&self, columns: &[usize]) -> Result<Morsels<'_>> {
        let (columns, all): (Arc<[usize]>, _) = (columns.into(), self.dataset.bytes().into());
        let runs = runs(self.dataset.members.iter().map(|member| (member, member.file.size)));
        Ok(Box::new(runs.into_iter().flat_map(move |(members, bytes)| match members[..] {
            [member] if bytes >= MORSEL_BYTES => match self.row_groups(member, columns.clone(), all) {
                Ok(morsels) => morsels.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            },
            _ => vec![Ok(self.whole_files(members, bytes, columns.clone()))],
        })))
    }

    fn weight(&self) -> Option<u64> {
        Some(self.dataset.bytes())
    }
}
