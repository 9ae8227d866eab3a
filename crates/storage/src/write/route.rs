//! Picks each row's cell: its partition folder, and its bucket or task.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use bucketry_layout::{hash, partition};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::{Place, Plan};
use crate::Result;
use crate::column::{Codec, Column, Distinct, Values};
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
    fingerprints: Vec<u64>,
    ids: HashMap<String, u32>,
    /// By [`key`], which is quicker to make than a name.
    by_key: HashMap<Vec<u8>, u32>,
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

    /// Where a cell's files lie, and the task in their names.
    pub(super) fn place(&self, cell: u64) -> (Place, u32) {
        let (folder, slot) = ((cell >> self.slot_bits()) as usize, (cell & ((1 << self.slot_bits()) - 1)) as u32);
        let mut place = self.plan.places.get(folder).cloned().unwrap_or_else(|| Place {
            folder: self.folders.lock().names.get(folder).cloned().unwrap_or_default(),
            bucket: None,
        });
        place.bucket = place.bucket.or(self.plan.layout.buckets.as_ref().map(|_| slot));
        let task = place.bucket.unwrap_or(self.plan.first_task + slot);
        (place, task)
    }

    /// The cell of the rows of one of the plan's places that need no hashing.
    pub(super) fn cell_of_place(&self, task: u32) -> u64 {
        u64::from(task) << self.slot_bits()
    }

    /// Dense cell numbers sort in fewer passes.
    fn slot_bits(&self) -> u32 {
        match &self.plan.layout.buckets {
            Some(buckets) => buckets.count().next_power_of_two().ilog2(),
            None if self.plan.follows_tasks => SLOT_BITS,
            None => 0,
        }
    }

    /// For each row, which of `count` writers gets its cell. Every process gives the same answer, and the buckets
    /// of a folder go to the writers in turn.
    pub fn writers(&self, batch: &Batch, task: u32, count: usize) -> Result<Vec<usize>> {
        let (cells, bits, folders) = (self.cells(batch, task)?, self.slot_bits(), self.folders.lock());
        let first = |cell: u64| folders.fingerprints.get((cell >> bits) as usize).map_or(0, |hash| hash >> 24);
        Ok(cells.into_iter().map(|cell| ((first(cell) + (cell & ((1 << bits) - 1))) % count as u64) as usize).collect())
    }

    pub(super) fn cells(&self, batch: &Batch, task: u32) -> Result<Vec<u64>> {
        let place = self.plan.places.get(task as usize);
        let base = place.map_or(0, |_| self.cell_of_place(task));
        let mut cells = match &self.plan.layout.buckets {
            Some(buckets) if place.is_none_or(|place| place.bucket.is_none()) => {
                let keys: Vec<_> = self.bucket_by.iter().map(|&at| batch.columns[at].clone()).collect();
                let buckets = hash::buckets(&keys, batch.rows, buckets.count())?;
                buckets.into_iter().map(|bucket| base | u64::from(bucket)).collect()
            }
            _ => vec![if self.plan.follows_tasks { task.into() } else { base }; batch.rows],
        };
        if !self.partition_by.is_empty() && place.is_none() && batch.rows > 0 {
            let arrays: Vec<_> = self.partition_by.iter().map(|(at, _)| batch.columns[*at].clone()).collect();
            let columns = arrays.iter().zip(&self.partition_by).map(|(array, (_, codec))| codec.import(array));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let distinct = self.distinct(&columns);
            let (folders, bits) = (self.folder_ids(&arrays, &columns, &distinct.rows)?, self.slot_bits());
            cells.iter_mut().zip(distinct.ids).for_each(|(cell, id)| *cell |= u64::from(folders[id as usize]) << bits);
        }
        Ok(cells)
    }

    /// The distinct combinations of partition values.
    fn distinct(&self, columns: &[Column]) -> Distinct {
        let mut known = Distinct { ids: vec![0; columns[0].len()], rows: vec![0] };
        for (column, (_, codec)) in columns.iter().zip(&self.partition_by) {
            let own = match &column.values {
                Values::Ints(values) | Values::Codes(values) => Distinct::all_ints(values),
                other => Distinct::all_bytes(&codec.bytes(other)),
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
        known
    }

    /// The folder of each of `rows`. `columns` are `arrays` in the writer's form.
    fn folder_ids(&self, arrays: &[ArrayRef], columns: &[Column], rows: &[u32]) -> Result<Vec<u32>> {
        let (mut bytes, folders) = (Vec::new(), self.folders.lock());
        let known: Vec<_> =
            rows.iter().map(|&row| folders.by_key.get(key(columns, row, &mut bytes)).copied()).collect();
        drop(folders);
        let new: Vec<_> = rows.iter().zip(&known).filter(|(_, id)| id.is_none()).map(|(&row, _)| row).collect();
        let named = if new.is_empty() { Vec::new() } else { self.name_folders(arrays, new.clone())? };
        let keys = new.into_iter().map(|row| key(columns, row, &mut bytes).to_vec());
        self.folders.lock().by_key.extend(keys.zip(named.iter().copied()));
        let mut named = named.into_iter();
        Ok(known.into_iter().filter_map(|id| id.or_else(|| named.next())).collect())
    }

    fn name_folders(&self, arrays: &[ArrayRef], rows: Vec<u32>) -> Result<Vec<u32>> {
        let (rows, columns) = (UInt32Array::from(rows), &self.plan.layout.partition_by);
        let values = arrays.iter().map(|array| take(array, &rows, None)).collect::<Result<Vec<_>, _>>()?;
        let names = partition::folders(columns, &values, self.plan.zone)?;
        let Folders { names: known, fingerprints, ids, .. } = &mut *self.folders.lock();
        let id = |name: String| {
            *ids.entry(name).or_insert_with_key(|name| {
                known.push(name.clone());
                fingerprints
                    .push(bucketry_layout::names::fingerprint(name.as_bytes()).wrapping_mul(0x9e37_79b9_7f4a_7c15));
                known.len() as u32 - 1
            })
        };
        let found = names.into_iter().map(id).collect();
        if known.len() > self.plan.max_partitions {
            return Err(self.plan.too_many_partitions());
        }
        Ok(found)
    }
}

/// Bytes that only rows with the same values of flat columns share.
fn key<'a>(columns: &[Column], row: u32, bytes: &'a mut Vec<u8>) -> &'a [u8] {
    bytes.clear();
    for column in columns {
        let (tag, number, text) = match &column.values {
            Values::Ints(values) | Values::Codes(values) if column.is_valid(row as usize) => {
                (1, values[row as usize], &[][..])
            }
            Values::Bytes(values) if column.is_valid(row as usize) => {
                (2, values.spans[row as usize].1.into(), values.get(row as usize))
            }
            _ => (0, 0, &[][..]),
        };
        bytes.push(tag);
        bytes.extend_from_slice(&number.to_le_bytes());
        bytes.extend_from_slice(text);
    }
    bytes
}
