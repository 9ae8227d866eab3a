//! A result: Arrow batches with Spark's types, computed as they are read.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use bucketry_layout::types;

use crate::Result;

pub struct Rows {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

impl Rows {
    pub fn new(schema: SchemaRef, batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static) -> Self {
        Self { schema, batches: Box::new(batches) }
    }

    pub(crate) fn of_columns(columns: Vec<(&str, ArrayRef)>) -> Self {
        let fields = columns.iter().map(|(name, array)| types::field(*name, array.data_type().clone()));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let batch = RecordBatch::try_new(schema.clone(), columns.into_iter().map(|(_, array)| array).collect());
        Self::new(schema, std::iter::once(batch.map_err(Into::into)))
    }

    pub(crate) fn of_text<const N: usize, T: Into<Option<String>> + Clone>(
        names: [&str; N],
        rows: impl IntoIterator<Item = [T; N]>,
    ) -> Self {
        let rows: Vec<_> = rows.into_iter().collect();
        let column =
            |at: usize| Arc::new(rows.iter().map(|row| row[at].clone().into()).collect::<StringArray>()) as ArrayRef;
        Self::of_columns(names.into_iter().enumerate().map(|(at, name)| (name, column(at))).collect())
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// All rows in one batch.
    pub fn concat(self) -> Result<RecordBatch> {
        let schema = self.schema();
        Ok(arrow::compute::concat_batches(&schema, &self.collect::<Result<Vec<_>>>()?)?)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next()
    }
}
