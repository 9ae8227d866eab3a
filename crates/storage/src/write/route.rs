//! Picks each row's cell: its partition folder, and its bucket or task.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use bucketry_layout::{hash, partition, refuse, size};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::Plan;
use crate::Result;
use crate::column::{Codec, Distinct, Values};
use crate::source::Batch;

pub struct Router<'a> {
    plan: &'a Plan,
    bucket_by: Vec<usize>,
    partition_by: Vec<(usize, Codec)>,
    folders: Mutex<Folders>,
}

#[derive(Default)]
struct Folders {
    names: Vec<String>,
    ids: HashMap<String, u32>,
}

/// A cell's number holds its folder above this many bits of bucket or task.
const SLOT_BITS: u32 = 17;

impl<'a> Router<'a> {
    pub fn new(plan: &'a Plan) -> Result<Self> {
        let partition_by = plan.positions(&plan.layout.partition_by)?.into_iter();
        let partition_by =
            partition_by.map(|at| Ok((at, Codec::new(plan.fields[at].data_type())?))).collect::<Result<_>>()?;
        Ok(Self {
            plan,
            bucket_by: plan.positions(plan.layout.bucket_columns())?,
            partition_by,
            folders: Mutex::default(),
        })
    }

    /// The folder and the bucket or task of a cell.
    pub fn place(&self, cell: u64) -> (String, u32) {
        let folder = self.folders.lock().names.get((cell >> self.slot_bits()) as usize).cloned();
        (folder.unwrap_or_default(), (cell & ((1 << self.slot_bits()) - 1)) as u32)
    }

    /// Dense cell numbers sort in fewer passes.
    fn slot_bits(&self) -> u32 {
        match &self.plan.layout.buckets {
            Some(buckets) => buckets.count().next_power_of_two().ilog2(),
            None if self.plan.follows_tasks => SLOT_BITS,
            None => 0,
        }
    }

    pub fn cells(&self, batch: &Batch, task: u32) -> Result<Vec<u64>> {
        let mut cells = match &self.plan.layout.buckets {
            Some(buckets) => {
                let keys: Vec<_> = self.bucket_by.iter().map(|&at| batch.columns[at].clone()).collect();
                hash::buckets(&keys, batch.rows, buckets.count())?.into_iter().map(u64::from).collect()
            }
            None => vec![if self.plan.follows_tasks { task.into() } else { 0 }; batch.rows],
        };
        if !self.partition_by.is_empty() && batch.rows > 0 {
            let arrays: Vec<_> = self.partition_by.iter().map(|(at, _)| batch.columns[*at].clone()).collect();
            let distinct = self.distinct(&arrays)?;
            let (folders, bits) = (self.folder_ids(&arrays, distinct.rows)?, self.slot_bits());
            cells.iter_mut().zip(distinct.ids).for_each(|(cell, id)| *cell |= u64::from(folders[id as usize]) << bits);
        }
        Ok(cells)
    }

    /// The distinct combinations of partition values.
    fn distinct(&self, arrays: &[ArrayRef]) -> Result<Distinct> {
        let mut known = Distinct { ids: vec![0; arrays[0].len()], rows: vec![0] };
        for (array, (_, codec)) in arrays.iter().zip(&self.partition_by) {
            let column = codec.import(array)?;
            let own = match &column.values {
                Values::Ints(values) | Values::Codes(values) => Distinct::all_ints(values),
                Values::Bytes(values) => Distinct::all_bytes(values),
            };
            if known.rows.len() == 1 && column.valid.is_none() {
                known = own;
                continue;
            }
            let pair = |row: usize| {
                let own_id = if column.is_valid(row) { own.ids[row] + 1 } else { 0 };
                i64::from(known.ids[row]) * (own.rows.len() as i64 + 1) + i64::from(own_id)
            };
            known = Distinct::all_ints(&(0..column.len()).map(pair).collect::<Vec<_>>());
        }
        Ok(known)
    }

    fn folder_ids(&self, arrays: &[ArrayRef], rows: Vec<u32>) -> Result<Vec<u32>> {
        let (rows, columns) = (UInt32Array::from(rows), &self.plan.layout.partition_by);
        let values = arrays.iter().map(|array| take(array, &rows, None)).collect::<Result<Vec<_>, _>>()?;
        let names = partition::folders(columns, &values, self.plan.zone)?;
        let Folders { names: known, ids } = &mut *self.folders.lock();
        let id = |name: String| {
            *ids.entry(name).or_insert_with_key(|name| {
                known.push(name.clone());
                known.len() as u32 - 1
            })
        };
        let found = names.into_iter().map(id).collect();
        if known.len() > self.plan.max_partitions {
            let columns = columns.join(",");
            refuse!(
                "partitioning by {columns} makes more than {} folders, each with tiny files. A column with so many \
                 values suits buckets: use --bucket-by {columns} --buckets auto, or raise --max-partitions.",
                size::count(self.plan.max_partitions as u64)
            );
        }
        Ok(found)
    }
}
