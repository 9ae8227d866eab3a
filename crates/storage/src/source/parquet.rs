//! The Parquet files of a dataset, as a source.

use std::sync::Arc;

use arrow::datatypes::Fields;

use super::{Batches, Morsel, Morsels, Source};
use crate::Result;
use crate::dataset::{Dataset, Member};
use crate::folder::read_ahead;
use crate::parquet_file::{ParquetFile, Request};

const BATCH_ROWS: usize = 1 << 16;
const BATCH_BYTES: usize = 12 << 20;
/// Files and row groups below this size are read several to a morsel.
const MORSEL_BYTES: u64 = 2 << 20;

pub struct ParquetSource(pub Arc<Dataset>);

impl ParquetSource {
    fn read(
        &self,
        file: &ParquetFile,
        member: &Member,
        columns: &[usize],
        row_groups: Vec<usize>,
    ) -> Result<Batches<'static>> {
        let groups = row_groups.iter().map(|&group| file.metadata().row_group(group));
        let (rows, bytes) =
            groups.fold((1, 0), |(rows, bytes), group| (rows + group.num_rows(), bytes + group.total_byte_size()));
        let width = (bytes / rows).max(0) as usize + 8 * columns.len() + 1;
        let fields = columns.iter().map(|&at| self.0.fields[at].clone()).collect();
        let request = Request {
            row_groups: Some(row_groups),
            narrow: true,
            ..Request::new(fields, (BATCH_BYTES / width).clamp(1, BATCH_ROWS))
        };
        self.0.read(file, member, request)
    }

    fn row_groups<'a>(&'a self, member: &'a Member, columns: Arc<[usize]>) -> Result<Vec<Morsel<'a>>> {
        let file = ParquetFile::open(&member.file, Arc::default())?;
        let size = |at: usize| (at, file.metadata().row_group(at).compressed_size() as u64);
        let runs = runs(wanted(member, &file).into_iter().map(size));
        let total = runs.iter().map(|run| u128::from(run.1)).sum::<u128>().max(1);
        let morsel = |(groups, bytes): (Vec<usize>, u64)| {
            let (file, columns) = (file.clone(), columns.clone());
            let weight = u128::from(member.file.size) * u128::from(bytes) / total;
            Morsel::lazy(weight as u64, move || self.read(&file, member, &columns, groups))
        };
        Ok(runs.into_iter().map(morsel).collect())
    }

    fn whole_files<'a>(&'a self, members: Vec<&'a Member>, weight: u64, columns: Arc<[usize]>) -> Morsel<'a> {
        let members = read_ahead(members.into_iter().map(|member| (member, member.file.clone())));
        let batches = members.flat_map(move |(member, file)| {
            let columns = columns.clone();
            let open = move || {
                let file = ParquetFile::open(&file, Arc::default())?;
                self.read(&file, member, &columns, wanted(member, &file))
            };
            Morsel::lazy(0, open).batches
        });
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
        self.0.fields.clone()
    }

    fn morsels(&self, columns: &[usize]) -> Result<Morsels<'_>> {
        let columns: Arc<[usize]> = columns.into();
        let runs = runs(self.0.members.iter().map(|member| (member, member.file.size)));
        Ok(Box::new(runs.into_iter().flat_map(move |(members, bytes)| match members[..] {
            [member] if bytes >= MORSEL_BYTES => match self.row_groups(member, columns.clone()) {
                Ok(morsels) => morsels.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            },
            _ => vec![Ok(self.whole_files(members, bytes, columns.clone()))],
        })))
    }

    fn weight(&self) -> Option<u64> {
        Some(self.0.bytes())
    }
}
