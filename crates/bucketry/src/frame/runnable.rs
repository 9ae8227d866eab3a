//! A physical plan that is ready for its one run, and whose rows get Spark's names and types.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Fields, IntervalUnit, Schema, SchemaRef};
use bucketry_layout::types;
use bucketry_storage::Source;
use bucketry_storage::source::{Morsel, Morsels, Stream};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::execute_stream;

use crate::exec::{self, Plan, blocking};
use crate::{Lake, Result, Rows, dialect};

#[derive(Clone)]
pub struct Runnable {
    lake: Lake,
    pub plan: Plan,
    context: Arc<TaskContext>,
    pub schema: SchemaRef,
}

impl Runnable {
    pub(super) fn new(lake: Lake, plan: Plan, context: Arc<TaskContext>, names: &[String]) -> Result<Self> {
        let field = |(name, planned): (&String, &FieldRef)| match planned.data_type() {
            DataType::Null => Ok(types::field(name, DataType::Null)),
            DataType::Interval(IntervalUnit::DayTime) => Ok(types::field(name, dialect::DAY_TIME)),
            other => Ok(types::field(name, types::to_spark(other)?)),
        };
        let fields = names.iter().zip(plan.schema().fields()).map(field).collect::<Result<Fields>>()?;
        Ok(Self { lake, plan, context, schema: Arc::new(Schema::new(fields)) })
    }

    pub(super) fn rows(self) -> Result<Rows> {
        let (runtime, plan, context) = (self.lake.runtime()?.handle().clone(), self.plan.clone(), self.context.clone());
        Ok(self.finishing(blocking(runtime, move || execute_stream(plan, context))))
    }

    /// `batches` are the plan's, wherever it ran.
    pub(super) fn finishing(self, batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static) -> Rows {
        Rows::new(self.schema.clone(), batches.map(move |batch| self.finish(&batch?)))
    }

    fn finish(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.lake.resources().check_cancelled()?;
        dialect::to_output(batch, &self.schema)
    }

    pub(super) fn into_source(self, fields: &Fields) -> Result<Arc<dyn Source>> {
        Ok(match exec::partitions(&self.plan) {
            1 => Arc::new(Stream::new(fields, self.rows()?.map(|batch| Ok((0, batch?))))?),
            _ => Arc::new(self),
        })
    }
}

/// Each partition is a morsel, so the threads of the write also compute the query.
impl Source for Runnable {
    fn fields(&self) -> Fields {
        self.schema.fields().clone()
    }

    fn morsels(&self, columns: &[usize]) -> bucketry_storage::Result<Morsels<'_>> {
        let (runtime, columns) = (self.lake.runtime()?.handle().clone(), Arc::<[usize]>::from(columns));
        Ok(Box::new((0..exec::partitions(&self.plan)).map(move |partition| {
            let (plan, context, columns) = (self.plan.clone(), self.context.clone(), columns.clone());
            let batches = blocking(runtime.clone(), move || plan.execute(partition, context));
            let batches = batches.map(move |batch| Ok(self.finish(&batch?)?.project(&columns)?.into()));
            Ok(Morsel { task: partition as u32, weight: 0, batches: Box::new(batches) })
        })))
    }

    fn is_repeatable(&self) -> bool {
        false
    }
}
