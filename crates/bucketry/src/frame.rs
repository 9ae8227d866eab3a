//! A planned query: its rows, its plan, and the in-memory partitions that it is arranged in.

mod recipe;
mod runnable;

use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::{DataType, Fields, SchemaRef};
use bucketry_layout::{MAX_BUCKETS, names, refuse, types};
use bucketry_sql::Query;
use bucketry_storage::source::{Conformed, FileSet};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan};
pub(crate) use recipe::Recipe;
use recipe::Step;
use runnable::Runnable;

use crate::cluster::Feed;
use crate::dialect::{self, Assigned, Known};
use crate::plan::{self, Arrangement};
use crate::table::Table;
use crate::write::Opened;
use crate::{Lake, Result, Rows, exec};

/// A query over the versions of its tables, and with the settings, that were current when it was planned.
#[derive(Clone)]
pub struct Frame {
    lake: Lake,
    plan: Arc<LogicalPlan>,
    /// The columns' names as Spark would show them. The plan's own are in lower case.
    names: Vec<String>,
    recipe: Recipe,
}

impl Frame {
    pub(crate) fn plan(lake: &Lake, query: Query) -> Result<Self> {
        Self::plan_with(lake.fork(), query, Known::default(), chrono::Utc::now())
    }

    fn plan_with(lake: Lake, query: Query, known: Known, now: chrono::DateTime<chrono::Utc>) -> Result<Self> {
        let text = query.text.clone();
        let dialect::Planned { plan, names, mut known } = dialect::plan(&lake, query, known, now)?;
        known.is_local |= lake.config().cluster.is_some() && plan::needs_one_process(&plan)?;
        Ok(Self { recipe: Recipe::new(&lake, text, known, now), lake, plan: plan.into(), names })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The columns, with Spark's types.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.runnable(false)?.schema)
    }

    /// The plan after the engine's own rules.
    pub(crate) fn optimized(&self) -> Result<LogicalPlan> {
        Ok(plan::state(&self.lake, self.recipe.now())?.optimize(&self.plan)?)
    }

    pub(crate) fn runnable(&self, is_distributed: bool) -> Result<Runnable> {
        let (plan, context) = plan::physical(&self.lake, &self.plan, self.recipe.now(), is_distributed)?;
        Runnable::new(self.lake.clone(), plan, context, &self.names)
    }

    /// The cluster that is to run the query.
    fn cluster(&self) -> Result<Option<crate::cluster::Cluster>> {
        if self.recipe.known.is_local { Ok(None) } else { self.lake.cluster() }
    }

    /// Runs the query as its rows are read.
    pub fn rows(&self) -> Result<Rows> {
        match self.cluster()? {
            Some(cluster) => Ok(self.runnable(false)?.finishing(cluster.query(&self.recipe)?)),
            None => self.runnable(false)?.rows(),
        }
    }

    pub fn explain(&self) -> Result<String> {
        Ok(plan::explain(&self.runnable(false)?.plan, &self.lake, None))
    }

    /// Runs the query, and gives its plan with the files and bytes read, the rows shuffled and the time taken.
    pub fn explain_analyze(&self) -> Result<String> {
        if let Some(cluster) = self.cluster()? {
            return cluster.analyze(&self.recipe);
        }
        let (started, runnable) = (Instant::now(), self.runnable(false)?);
        let plan = runnable.plan.clone();
        let rows = runnable.rows()?.try_fold(0, |rows, batch| batch.map(|batch| rows + batch.num_rows()))?;
        Ok(plan::explain(&plan, &self.lake, Some((rows, started.elapsed()))))
    }

    /// The number of in-memory partitions.
    pub fn partitions(&self) -> Result<usize> {
        Ok(exec::partitions(&self.runnable(false)?.plan))
    }

    /// `count` partitions of even size or, with `columns`, by Spark's hash of them.
    pub fn repartition(&self, count: usize, columns: &[&str]) -> Result<Self> {
        self.then(Step::Repartition(count, owned(columns)))
    }

    /// Up to `count` partitions of ascending ranges.
    pub fn repartition_by_range(&self, count: usize, columns: &[&str]) -> Result<Self> {
        self.then(Step::Ranges(count, owned(columns)))
    }

    /// Joins neighbouring partitions until there are at most `count`. No row is shuffled.
    pub fn coalesce(&self, count: usize) -> Result<Self> {
        self.then(Step::Coalesce(count))
    }

    /// Sorts each partition, ascending with nulls first.
    pub fn sort_within_partitions(&self, columns: &[&str]) -> Result<Self> {
        self.then(Step::SortWithin(owned(columns)))
    }

    /// The query with a table's columns.
    pub(crate) fn assign(&self, fields: &Fields, assigned: Vec<Assigned>) -> Result<Self> {
        self.then(Step::Assign(fields.clone(), assigned))
    }

    fn then(&self, step: Step) -> Result<Self> {
        let (mut next, ascending) = (self.clone(), |columns: &[String]| vec![plan::ASCENDING; columns.len()]);
        next.plan = Arc::new(match &step {
            Step::Repartition(count, columns) => self.arrange(Arrangement::Repartition(*count), columns)?,
            Step::Ranges(count, columns) => self.arrange(Arrangement::Ranges(*count, ascending(columns)), columns)?,
            Step::Coalesce(count) => self.arrange(Arrangement::Coalesce(*count), &[])?,
            Step::SortWithin(columns) => self.arrange(Arrangement::SortWithin(ascending(columns)), columns)?,
            Step::Assign(fields, assigned) => {
                next.names = fields.iter().map(|field| field.name().clone()).collect();
                dialect::assign(LogicalPlan::clone(&self.plan), fields, assigned.clone(), self.lake.time_zone())?
            }
        });
        next.recipe.steps.push(step);
        Ok(next)
    }

    fn arrange(&self, arrangement: Arrangement, columns: &[String]) -> Result<LogicalPlan> {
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
            |name: &String| Ok(Expr::Column(self.plan.schema().qualified_field(types::find(&named, name)?).into()));
        Ok(arrangement.over(LogicalPlan::clone(&self.plan), columns.iter().map(column).collect::<Result<_>>()?))
    }

    /// The rows for a write.
    pub(crate) fn opened(&self) -> Result<Opened> {
        let runnable = self.runnable(false)?;
        if let Some(field) = runnable.schema.fields().iter().find(|field| field.data_type().is_null()) {
            refuse!("column '{}' is NULL with no type. Give it one, as in CAST(NULL AS STRING).", field.name());
        }
        let fields = types::fields_to_spark(runnable.schema.fields())?;
        let tables = self.recipe.known.tables.iter().map(|(table, _)| table.clone()).collect();
        // A table's files are read faster by the writer itself, which keeps their dictionaries.
        if let Some(table) = copied_table(&self.plan, &self.names) {
            let files = vec![FileSet::Parquet(table.dataset.clone().into())];
            let opened = self.lake.open_sets(files, tables, &self.lake.file_options(&Default::default()))?;
            return Ok(Opened {
                source: Arc::new(Conformed::new(vec![opened.source], fields)),
                is_copy: false,
                ..opened
            });
        }
        let (is_arranged, is_remote) = (plan::is_arranged(&runnable.plan), self.lake.config().cluster.is_some());
        let feed = (is_remote && !self.recipe.known.is_local).then(|| Feed::Query(self.recipe.clone().into()));
        Ok(Opened { feed, is_arranged, tables, ..Opened::new(runnable.into_source(&fields)?) })
    }
}

fn owned(columns: &[&str]) -> Vec<String> {
    columns.iter().map(ToString::to_string).collect()
}

/// The table, if the plan gives all its rows and nothing but its columns, under their own `names`.
fn copied_table(plan: &LogicalPlan, names: &[String]) -> Option<Arc<Table>> {
    let mut inner = plan;
    while let LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) = inner {
        inner = inner.inputs().first()?;
    }
    let LogicalPlan::TableScan(scan) = inner else { return None };
    let is_own = |(at, name): (usize, &String)| {
        plan::lineage::of_column(plan, at, false).is_some_and(|(_, own)| names::same(own, name))
    };
    (scan.filters.is_empty() && scan.fetch.is_none() && names.iter().enumerate().all(is_own)).then_some(())?;
    Some(source_as_provider(&scan.source).ok()?.downcast_ref::<plan::Source>()?.table.clone())
}
