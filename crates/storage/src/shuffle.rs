//! Moves Arrow rows into numbered partitions within a memory budget, and reads each partition back.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;

use crate::column::Codec;
use crate::source::{Batch, Batches, Morsel, Morsels};
use crate::spool::{Budget, Cell, Filler, Gatherer, Unpacker};
use crate::{Resources, Result, Source};

/// Rows by partition. As a [`Source`] it can be read many times, with a task for each partition.
pub struct Shuffled {
    fields: Fields,
    codecs: Arc<[Codec]>,
    cells: BTreeMap<u64, Cell>,
}

impl Shuffled {
    /// Reads all morsels. `route` gives the partition of each row of a batch from the task it is in.
    pub fn new(
        fields: Fields,
        morsels: Morsels,
        route: impl Fn(&Batch, u32) -> Result<Vec<u64>> + Sync,
        resources: &Resources,
    ) -> Result<Self> {
        let codecs = fields.iter().map(|field| Codec::new(field.data_type())).collect::<Result<Arc<[_]>>>()?;
        let budget = Budget { bytes: resources.memory / resources.threads, temp_dir: resources.temp_dir.clone() };
        let fillers = resources.fold(morsels, |filler: &mut Filler, at, morsel| {
            let mut gatherer = Gatherer::new(&codecs, at);
            for batch in morsel.batches {
                let batch = batch?;
                gatherer.push(&batch.columns, route(&batch, morsel.task)?, filler, &budget)?;
            }
            gatherer.flush(filler, &budget)
        })?;
        Ok(Self { fields, codecs, cells: Filler::finish(fillers) })
    }

    /// Keeps a source that can be read only once.
    pub fn keep(source: &dyn Source, resources: &Resources) -> Result<Self> {
        let morsels = source.morsels(&(0..source.fields().len()).collect::<Vec<_>>())?;
        Self::new(source.fields(), morsels, |batch, task| Ok(vec![task.into(); batch.rows]), resources)
    }

    pub fn rows(&self) -> usize {
        self.cells.values().map(Cell::rows).sum()
    }

    /// The rows of one partition, in input order.
    pub fn read(&self, partition: usize) -> Result<Batches<'static>> {
        let cell = self.cells.get(&(partition as u64)).cloned().unwrap_or_default();
        let (codecs, columns): (_, Vec<_>) = (self.codecs.clone(), (0..self.fields.len()).collect());
        Ok(Box::new(runs(cell)?.into_iter().map(move |run| unpack(&run, &codecs, &columns))))
    }
}

fn runs(cell: Cell) -> Result<Vec<Cell>> {
    let runs = cell.split(|bytes, rows| bytes <= 4 << 20 && rows <= 1 << 15)?;
    Ok(runs.into_iter().filter(|run| run.rows() > 0).collect())
}

fn unpack(run: &Cell, codecs: &[Codec], columns: &[usize]) -> Result<Batch> {
    let extents = run.load()?;
    let pieces = Unpacker::new(&extents, codecs);
    let columns = columns.iter().map(|&at| codecs[at].export(&pieces.column(at)));
    Ok(Batch { columns: columns.collect::<Result<Vec<ArrayRef>>>()?, rows: pieces.rows })
}

impl Source for Shuffled {
    fn fields(&self) -> Fields {
        self.fields.clone()
    }

    fn morsels(&self, columns: &[usize]) -> Result<Morsels<'_>> {
        let (mut morsels, columns): (_, Arc<[usize]>) = (Vec::new(), columns.into());
        for (&task, cell) in &self.cells {
            for run in runs(cell.clone())? {
                let (columns, weight) = (columns.clone(), run.rows() as u64);
                let batches = Box::new(std::iter::once_with(move || unpack(&run, &self.codecs, &columns)));
                morsels.push(Ok(Morsel { task: task as u32, weight, batches }));
            }
        }
        Ok(Box::new(morsels.into_iter()))
    }

    fn weight(&self) -> Option<u64> {
        Some(self.rows() as u64)
    }
}
