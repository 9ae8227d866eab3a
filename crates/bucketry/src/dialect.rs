//! Plans a query with Spark's meaning.
//!
//! `bucketry_sql::lower` turns a query into calls of primitives. DataFusion's planner then resolves names, while the
//! hooks here give each primitive Spark's types and values. Columns are planned in lower case.

mod arithmetic;
mod cast;
mod collections;
mod dates;
mod functions;
mod guards;
mod kernel;
mod numbers;
mod relations;
mod strings;
mod totals;
mod typing;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields, TimeUnit};
use bucketry_catalog::{Entry, Name, TableName, ViewDefinition};
use bucketry_layout::text::Tz;
use bucketry_layout::{refuse, types};
use bucketry_sql::Query;
use bucketry_sql::lower::lower;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result as EngineResult, TableReference};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource,
    WindowUDF, lit,
};
use datafusion::scalar::ScalarValue;
use datafusion::sql::planner::{NullOrdering, ParserOptions, SqlToRel};
use datafusion::sql::sqlparser::ast::Statement;
pub use kernel::PARTITION_ID;
use parking_lot::Mutex;

use crate::error::engine;
use crate::lake::{Target, local_path};
use crate::plan::{RangeTable, Source};
use crate::table::Table;
use crate::{Error, Lake, Result};

/// Spark's day-time interval. One of whole days is `Interval(DayTime)`, because adding that to a date gives a date.
pub const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);

pub struct Planned {
    pub plan: LogicalPlan,
    pub names: Vec<String>,
    pub tables: Vec<Arc<Table>>,
}

/// The engine's type for a Spark type. Strings are views, which a dictionary page decodes to without copying.
pub fn engine_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8 => DataType::Utf8View,
        other => other.clone(),
    }
}

/// Converts a result's column to a Spark type.
pub fn to_output(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if let DataType::Interval(arrow::datatypes::IntervalUnit::DayTime) = array.data_type() {
        return Ok(cast::cast_array(array, data_type, Tz::UTC, false)?);
    }
    Ok(types::conform(array, data_type)?)
}

pub fn plan(lake: &Lake, query: Box<Query>) -> Result<Planned> {
    let scope = Scope::new(lake);
    let (plan, names) = scope.plan(query, &lake.settings().read().database.clone(), true)?;
    Ok(Planned {
        plan,
        names,
        tables: scope.tables.into_inner().into_iter().map(|source| source.table.clone()).collect(),
    })
}

/// Plans a view as if it were already stored, to find its faults now.
pub fn check_view(lake: &Lake, name: &TableName, view: &ViewDefinition, temporary: bool) -> Result<()> {
    Scope::new(lake).view(name, view, temporary).map(drop)
}

/// What the planning of a query shares with that of the views it uses.
struct Scope<'a> {
    lake: &'a Lake,
    /// A table that is named twice is read at one version.
    tables: Mutex<Vec<Arc<Source>>>,
    /// How tables spell their columns.
    spellings: Mutex<HashMap<String, String>>,
    /// The views that are being planned, and whether each is temporary.
    open_views: Mutex<Vec<(TableName, bool)>>,
}

struct Context<'a> {
    scope: &'a Scope<'a>,
    database: &'a Name,
    sees_temporary: bool,
    options: ConfigOptions,
    expressions: [Arc<dyn ExprPlanner>; 1],
    relations: [Arc<dyn RelationPlanner>; 1],
}

impl<'a> Scope<'a> {
    fn new(lake: &'a Lake) -> Self {
        Self { lake, tables: Mutex::default(), spellings: Mutex::default(), open_views: Mutex::default() }
    }

    fn plan(&self, query: Box<Query>, database: &Name, sees_temporary: bool) -> Result<(LogicalPlan, Vec<String>)> {
        let lowered = lower(query, &functions::definitions)?;
        lowered.warnings.iter().for_each(|warning| self.lake.warn(warning));
        let (zone, partitions) = (self.lake.time_zone(), self.lake.settings().read().shuffle_partitions);
        let relations = relations::Relations { arrangements: lowered.arrangements, partitions, zone };
        let context = Context {
            scope: self,
            database,
            sees_temporary,
            options: ConfigOptions::default(),
            expressions: [Arc::new(typing::Typing { zone })],
            relations: [Arc::new(relations)],
        };
        let options = ParserOptions { default_null_ordering: NullOrdering::NullsMin, ..ParserOptions::new() };
        let plan =
            SqlToRel::new_with_options(&context, options).sql_statement_to_plan(Statement::Query(lowered.query))?;
        let plan = guards::finish(plan, zone)?;
        let spellings = self.spellings.lock();
        let name = |planned: &String| lowered.names.get(planned).or(spellings.get(planned)).unwrap_or(planned).clone();
        let names = plan.schema().fields().iter().map(|field| name(field.name())).collect();
        Ok((plan, names))
    }

    fn spell(&self, names: impl Iterator<Item = String>) {
        let mut spellings = self.spellings.lock();
        for name in names {
            spellings.entry(name.to_ascii_lowercase()).or_insert(name);
        }
    }

    fn view(&self, name: &TableName, view: &ViewDefinition, temporary: bool) -> Result<Arc<dyn TableSource>> {
        let key = (name.clone(), temporary);
        if self.open_views.lock().contains(&key) || self.open_views.lock().len() >= bucketry_sql::MAX_NESTING {
            refuse!("the view {name} refers to itself, or views nest deeper than {}", bucketry_sql::MAX_NESTING);
        }
        self.open_views.lock().push(key);
        let (plan, own_names) = self.plan(bucketry_sql::parse_query(&view.query)?, &view.database, temporary)?;
        self.open_views.lock().pop();
        let names = if view.columns.is_empty() { own_names } else { view.columns.clone() };
        if names.len() != plan.schema().fields().len() {
            refuse!(
                "the view {name} names {} columns, but its query has {}",
                names.len(),
                plan.schema().fields().len()
            );
        }
        types::fields_to_spark(&names.iter().map(|name| types::field(name, DataType::Null)).collect())?;
        let columns = plan
            .schema()
            .columns()
            .into_iter()
            .zip(&names)
            .map(|(column, name)| Expr::Column(column).alias(name.to_ascii_lowercase()));
        let plan = LogicalPlanBuilder::from(plan).project(columns.collect::<Vec<_>>())?.build()?;
        self.spellings.lock().extend(names.into_iter().map(|name| (name.to_ascii_lowercase(), name)));
        Ok(provider_as_source(Arc::new(ViewTable::new(plan, None))))
    }

    fn table(&self, target: Target) -> Result<Arc<dyn TableSource>> {
        if let Some(known) = self.tables.lock().iter().find(|known| known.table.target == target) {
            return Ok(provider_as_source(known.clone()));
        }
        let source = Arc::new(Source::new(self.lake, self.lake.readable(&target)?)?);
        self.spell(source.table.definition.fields.iter().map(|field| field.name().clone()));
        self.tables.lock().push(source.clone());
        Ok(provider_as_source(source))
    }
}

impl Context<'_> {
    fn source(&self, reference: &TableReference) -> Result<Arc<dyn TableSource>> {
        let lake = self.scope.lake;
        if let (None, Some("parquet"), path) = (reference.catalog(), reference.schema(), reference.table()) {
            return self.scope.table(Target::Path(local_path(path)?.into()));
        }
        let name = TableName::from_parts(&reference.to_vec(), self.database)?;
        let temporary = lake
            .views()
            .read()
            .get(name.table.as_str())
            .filter(|_| self.sees_temporary && reference.schema().is_none())
            .cloned();
        // Inside a temporary view, its own name is the table that it hides.
        let is_open =
            || self.scope.open_views.lock().iter().any(|(open, temporary)| *temporary && open.table == name.table);
        match (temporary.filter(|_| !is_open()), lake.catalog().get(&name)?) {
            (Some(view), _) => self.scope.view(&name, &view, true),
            (_, Some(Entry::View(view))) => self.scope.view(&name, &view, false),
            _ if self.scope.open_views.lock().contains(&(name.clone(), false)) => {
                refuse!("the view {name} refers to itself")
            }
            _ => self.scope.table(Target::Table(name)),
        }
    }
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, name: TableReference) -> EngineResult<Arc<dyn TableSource>> {
        Ok(self.source(&name)?)
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> EngineResult<Arc<dyn TableSource>> {
        let numbers = arguments.iter().map(kernel::integer).collect::<Option<Vec<_>>>();
        let range = match numbers.as_deref().filter(|_| name.eq_ignore_ascii_case("range")) {
            Some(&[end]) => RangeTable::new(0, end, 1, None),
            Some(&[start, end]) => RangeTable::new(start, end, 1, None),
            Some(&[start, end, step]) => RangeTable::new(start, end, step, None),
            Some(&[start, end, step, partitions]) => RangeTable::new(start, end, step, Some(partitions)),
            _ => Err(Error::Invalid(format!(
                "the table function {name}(...) is not supported. The only one is range, with whole numbers."
            ))),
        };
        Ok(provider_as_source(Arc::new(range.map_err(engine)?)))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.expressions
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relations
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        functions::scalar(name)
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        functions::aggregate(name)
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        functions::window(name)
    }

    fn get_higher_order_meta(&self, _name: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_variable_type(&self, _names: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Where a table's column gets its values in an INSERT.
pub enum Assigned {
    Column(usize),
    Constant(Option<String>),
}

/// Projects a query onto a table's columns. As in Spark, a number may narrow, but a string does not become a number.
pub fn assign(plan: LogicalPlan, fields: &Fields, assigned: Vec<Assigned>, zone: Tz) -> Result<LogicalPlan> {
    let (schema, columns) = (plan.schema().clone(), plan.schema().columns());
    let scope = typing::Scope { schema: &schema, zone };
    let value = |(field, assigned): (&arrow::datatypes::FieldRef, Assigned)| {
        let (name, to) = (field.name(), field.data_type());
        let value = match assigned {
            Assigned::Constant(text) => lit(text.map_or(ScalarValue::Null, |text| ScalarValue::Utf8(Some(text)))),
            Assigned::Column(at) => {
                let column = Expr::Column(columns[at].clone());
                let from = column.get_type(&schema)?;
                if !cast::can_assign(&from, to) {
                    refuse!(
                        "cannot store {} in column '{name}', which is {}. Add a CAST.",
                        types::sql_name(&from),
                        types::sql_name(to)
                    );
                }
                column
            }
        };
        Ok::<_, Error>(scope.cast(value, to)?.alias(format!("{} ", name.to_ascii_lowercase())))
    };
    let values = fields.iter().zip(assigned).map(value).collect::<Result<Vec<_>>>()?;
    Ok(LogicalPlanBuilder::from(plan).project(values)?.build()?)
}
