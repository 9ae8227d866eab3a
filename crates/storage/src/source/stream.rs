//! Arrow batches from a query or another program, as a source.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use bucketry_layout::types;

use super::{Batch, Morsel, Morsels, Source};
use crate::{Error, Result};

type TaskBatches = Box<dyn Iterator<Item = Result<(u32, RecordBatch)>> + Send>;

/// Batches that can be read once, each with the task that it belongs to.
pub struct Stream {
    fields: Fields,
    batches: parking_lot::Mutex<Option<TaskBatches>>,
}

impl Stream {
    /// `fields` may have any Arrow types that Spark can store.
    pub fn new(
        fields: &Fields,
        batches: impl Iterator<Item = Result<(u32, RecordBatch)>> + Send + 'static,
    ) -> Result<Self> {
        Ok(Self { fields: types::fields_to_spark(fields)?, batches: Some(Box::new(batches) as _).into() })
    }
}

impl Source for Stream {
    fn fields(&self) -> Fields {
        self.fields.clone()
    }

    fn morsels(&self, columns: &[usize]) -> Result<Morsels<'_>> {
        let Some(batches) = self.batches.lock().take() else {
            bucketry_layout::refuse!("the stream has already been read")
        };
        let columns: Arc<[usize]> = columns.into();
        let convert = move |batch: RecordBatch| {
            let columns = columns.iter().map(|&at| {
                let (array, field) = (batch.column(at), &self.fields[at]);
                if matches!(array.data_type(), arrow::datatypes::DataType::Dictionary(_, values) if **values == *field.data_type() && !values.is_nested()) {
                    return Ok(array.clone());
                }
                types::conform(array, field.data_type()).map_err(|cause| Error::from(cause).within(format_args!("column '{}'", field.name())))
            });
            Ok(Batch { columns: columns.collect::<Result<_>>()?, rows: batch.num_rows() })
        };
        // A morsel is up to 65,536 rows of one task: small batches are gathered, and large ones are cut.
        const ROWS: usize = 1 << 16;
        let slices = batches.flat_map(|next| match next {
            Ok((task, batch)) => {
                let starts = (0..batch.num_rows()).step_by(ROWS);
                starts.map(|start| Ok((task, batch.slice(start, ROWS.min(batch.num_rows() - start))))).collect()
            }
            Err(error) => vec![Err(error)],
        });
        let mut slices = slices.peekable();
        Ok(Box::new(std::iter::from_fn(move || {
            Some(slices.next()?.map(|(task, first)| {
                let (mut rows, mut bytes, mut run) = (first.num_rows(), first.get_array_memory_size(), vec![first]);
                let joins = |next: &Result<(u32, RecordBatch)>| next.as_ref().is_ok_and(|next| next.0 == task);
                while rows < ROWS
                    && bytes < 16 << 20
                    && let Some(Ok((_, batch))) = slices.next_if(joins)
                {
                    (rows, bytes) = (rows + batch.num_rows(), bytes + batch.get_array_memory_size());
                    run.push(batch);
                }
                Morsel { task, weight: rows as u64, batches: Box::new(run.into_iter().map(convert.clone())) }
            }))
        })))
    }

    fn is_repeatable(&self) -> bool {
        false
    }
}
