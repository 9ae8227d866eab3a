//! A planned query: its rows, its plan, and the in-memory partitions that it is arranged in.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use bucketry_layout::{MAX_BUCKETS, refuse, types};
use bucketry_sql::Query;
use bucketry_storage::Source;
use bucketry_storage::source::{Morsel, Morsels, Stream};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};

use crate::dialect::{self, Assigned};
use crate::exec::blocking;
use crate::plan::{self, Arrangement};
use crate::table::Table;
use crate::{Lake, Result, Rows};

/// A query over the versions of its tables that were current when it was planned.
#[derive(Clone)]
pub struct Frame {
    lake: Lake,
    plan: Arc<LogicalPlan>,
    /// The columns' names as Spark would show them. The plan's own are in lower case.
    names: Vec<String>,
    tables: Vec<Arc<Table>>,
}

struct Runnable {
    lake: Lake,
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    schema: SchemaRef,
}

impl Frame {
    pub(crate) fn plan(lake: &Lake, query: Box<Query>) -> Result<Self> {
        let dialect::Planned { plan, names, tables } = dialect::plan(lake, query)?;
        Ok(Self { lake: lake.clone(), plan: plan.into(), names, tables })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The columns, with Spark's types.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.runnable()?.schema)
    }

    fn runnable(&self) -> Result<Runnable> {
        let (plan, context) = plan::physical(&self.lake, &self.plan)?;
        let field = |(name, planned): (&String, &Arc<arrow::datatypes::Field>)| match planned.data_type() {
            DataType::Null => Ok(types::field(name, DataType::Null)),
            DataType::Interval(arrow::datatypes::IntervalUnit::DayTime) => Ok(types::field(name, dialect::DAY_TIME)),
            other => Ok(types::field(name, types::to_spark(other)?)),
        };
        let fields = self.names.iter().zip(plan.schema().fields()).map(field).collect::<Result<Fields>>()?;
        Ok(Runnable { lake: self.lake.clone(), plan, context, schema: Arc::new(Schema::new(fields)) })
    }

    /// Runs the query as its rows are read.
    pub fn rows(&self) -> Result<Rows> {
        self.runnable()?.rows()
    }

    pub fn explain(&self) -> Result<String> {
        Ok(plan::explain(&self.runnable()?.plan, &self.lake, None))
    }

    /// Runs the query, and gives its plan with the files and bytes read, the rows shuffled and the time taken.
    pub fn explain_analyze(&self) -> Result<String> {
        let (started, runnable) = (Instant::now(), self.runnable()?);
        let plan = runnable.plan.clone();
        let rows = runnable.rows()?.try_fold(0, |rows, batch| batch.map(|batch| rows + batch.num_rows()))?;
        Ok(plan::explain(&plan, &self.lake, Some((rows, started.elapsed()))))
    }

    /// The number of in-memory partitions.
    pub fn partitions(&self) -> Result<usize> {
        Ok(self.runnable()?.plan.output_partitioning().partition_count())
    }

    /// `count` partitions of even size or, with `columns`, by Spark's hash of them.
    pub fn repartition(&self, count: usize, columns: &[&str]) -> Result<Self> {
        self.arrange(Arrangement::Repartition(count), columns)
    }

    /// Up to `count` partitions of ascending ranges.
    pub fn repartition_by_range(&self, count: usize, columns: &[&str]) -> Result<Self> {
        self.arrange(Arrangement::Ranges(count, vec![plan::ASCENDING; columns.len()]), columns)
    }

    /// Joins neighbouring partitions until there are at most `count`. No row is shuffled.
    pub fn coalesce(&self, count: usize) -> Result<Self> {
        self.arrange(Arrangement::Coalesce(count), &[])
    }

    /// Sorts each partition, ascending with nulls first.
    pub fn sort_within_partitions(&self, columns: &[&str]) -> Result<Self> {
        self.arrange(Arrangement::SortWithin(vec![plan::ASCENDING; columns.len()]), columns)
    }

    fn arrange(&self, arrangement: Arrangement, columns: &[&str]) -> Result<Self> {
        match &arrangement {
            Arrangement::Repartition(count) | Arrangement::Ranges(count, _) | Arrangement::Coalesce(count)
                if !(1..=MAX_BUCKETS as usize).contains(count) =>
            {
                refuse!("the number of partitions must be from 1 to {MAX_BUCKETS}, not {count}")
            }
            Arrangement::Ranges(..) | Arrangement::SortWithin(_) if columns.is_empty() => {
                refuse!("an order needs at least one column")
            }
            _ => {}
        }
        let named: Fields = self.names.iter().map(|name| types::field(name, DataType::Null)).collect();
        let column =
            |name: &&str| Ok(Expr::Column(self.plan.schema().qualified_field(types::find(&named, name)?).into()));
        let keys = columns.iter().map(column).collect::<Result<_>>()?;
        Ok(Self { plan: arrangement.over(LogicalPlan::clone(&self.plan), keys).into(), ..self.clone() })
    }

    /// The versions of the tables that the query reads.
    pub(crate) fn tables(&self) -> &[Arc<Table>] {
        &self.tables
    }

    /// The query with a table's columns.
    pub(crate) fn assign(self, fields: &Fields, assigned: Vec<Assigned>) -> Result<Self> {
        let plan = dialect::assign(LogicalPlan::clone(&self.plan), fields, assigned, self.lake.time_zone())?;
        Ok(Self { plan: plan.into(), names: fields.iter().map(|field| field.name().clone()).collect(), ..self })
    }

    /// The rows for a write, and whether the user arranged their partitions.
    pub(crate) fn source(&self) -> Result<(Arc<dyn Source>, bool)> {
        let runnable = self.runnable()?;
        if let Some(field) = runnable.schema.fields().iter().find(|field| field.data_type().is_null()) {
            refuse!("column '{}' is NULL with no type. Give it one, as in CAST(NULL AS STRING).", field.name());
        }
        let (fields, is_arranged) =
            (types::fields_to_spark(runnable.schema.fields())?, plan::is_arranged(&runnable.plan));
        if runnable.plan.output_partitioning().partition_count() == 1 {
            return Ok((Arc::new(Stream::new(&fields, runnable.rows()?.map(|batch| Ok((0, batch?))))?), is_arranged));
        }
        Ok((Arc::new(runnable), is_arranged))
    }
}

impl Runnable {
    fn rows(self) -> Result<Rows> {
        let (runtime, schema) = (self.lake.runtime()?.handle().clone(), self.schema.clone());
        let (plan, context) = (self.plan.clone(), self.context.clone());
        let batches = blocking(runtime, move || execute_stream(plan, context));
        Ok(Rows::new(schema, batches.map(move |batch| self.finish(&batch?))))
    }

    /// Gives a batch Spark's names and types.
    fn finish(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.lake.resources().check_cancelled()?;
        let columns = batch
            .columns()
            .iter()
            .zip(self.schema.fields())
            .map(|(array, field)| dialect::to_output(array, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_>>()?, &options)?)
    }
}

/// Each partition is a morsel, so the threads of the write also compute the query.
impl Source for Runnable {
    fn fields(&self) -> Fields {
        self.schema.fields().clone()
    }

    fn morsels(&self, columns: &[usize]) -> bucketry_storage::Result<Morsels<'_>> {
        let (runtime, columns) = (self.lake.runtime()?.handle().clone(), Arc::<[usize]>::from(columns));
        Ok(Box::new((0..self.plan.output_partitioning().partition_count()).map(move |partition| {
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
