//! Resolves the tables, views and functions that a query names.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use bucketry_catalog::{Entry, Name, TableName, ViewDefinition};
use bucketry_layout::{refuse, types};
use bucketry_sql::Query;
use bucketry_sql::lower::lower;
use chrono::{DateTime, Utc};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result as EngineResult, TableReference};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::sql::planner::{NullOrdering, ParserOptions, SqlToRel};
use datafusion::sql::sqlparser::ast::Statement;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{functions, guards, kernel, relations, typing};
use crate::error::engine;
use crate::lake::Temporary;
use crate::plan::{self, Held, RangeTable, Source};
use crate::table::{Table, Trust};
use crate::target::{Located, Target};
use crate::{Error, Lake, Result};

/// What a query's names stood for. Planning it again with these asks no catalog, and gives the same plan.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Known {
    /// A table that is named twice is read at one version.
    pub tables: Vec<(Arc<Table>, Arc<Trust>)>,
    views: Vec<(TableName, ViewDefinition)>,
    /// Whether a cluster cannot run the query, as when it reads rows that only this process has.
    pub is_local: bool,
}

impl Known {
    fn add(&mut self, lake: &Lake, mut table: Table) -> Result<()> {
        let is_enabled = lake.settings().read().bucketing;
        let trust = if is_enabled {
            table.trust(lake)?
        } else {
            Trust { buckets: Err("bucket planning is off".into()), sorted: false }
        };
        self.tables.push((table.into(), trust.into()));
        Ok(())
    }
}

pub struct Planned {
    pub plan: LogicalPlan,
    pub names: Vec<String>,
    pub known: Known,
}

/// `now` is what the query takes for the current time.
pub fn plan(lake: &Lake, query: Query, known: Known, now: DateTime<Utc>) -> Result<Planned> {
    let (scope, database) = (Scope::new(lake, known), lake.settings().read().database.clone());
    let (plan, names) = scope.plan(query.clone(), &database, true)?;
    let (mut known, unlisted) = (scope.known.into_inner(), scope.unlisted.into_inner());
    if unlisted.is_empty() {
        return Ok(Planned { plan, names, known });
    }
    for (target, located) in unlisted {
        known.tables.retain(|(table, _)| table.target != target);
        known.add(lake, plan::open_filtered(lake, &target, located, &plan, now)?)?;
    }
    self::plan(lake, query, known, now)
}

/// Plans a view as if it were already stored, to find its faults now.
pub fn check_view(lake: &Lake, name: &TableName, view: &ViewDefinition, temporary: bool) -> Result<()> {
    Scope::new(lake, Known::default()).view(name, view, temporary).map(drop)
}

/// What the planning of a query shares with that of the views it uses.
struct Scope<'a> {
    lake: &'a Lake,
    known: Mutex<Known>,
    /// Partitioned tables in an object store. They stand empty until the query's filters say which folders to list.
    unlisted: Mutex<Vec<(Target, Located)>>,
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
    fn new(lake: &'a Lake, known: Known) -> Self {
        Self {
            lake,
            known: known.into(),
            unlisted: Mutex::default(),
            spellings: Mutex::default(),
            open_views: Mutex::default(),
        }
    }

    fn plan(&self, query: Query, database: &Name, sees_temporary: bool) -> Result<(LogicalPlan, Vec<String>)> {
        let lowered = lower(query, &functions::definitions)?;
        lowered.warnings.iter().for_each(|warning| self.lake.warn(warning));
        let (zone, partitions) = (self.lake.time_zone(), self.lake.settings().read().shuffle_partitions);
        let relations = relations::Relations { arrangements: lowered.arrangements, partitions, zone };
        let mut options = ConfigOptions::default();
        // Spark keeps the order of a subquery where nothing above it disturbs that.
        options.sql_parser.enable_subquery_sort_elimination = false;
        let context = Context {
            scope: self,
            database,
            sees_temporary,
            options,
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

    fn known_table(&self, target: &Target) -> Option<Arc<dyn TableSource>> {
        let (table, trust) = self.known.lock().tables.iter().find(|(table, _)| table.target == *target)?.clone();
        self.spell(table.definition.fields.iter().map(|field| field.name().clone()));
        Some(provider_as_source(Arc::new(Source::new(self.lake, table, trust))))
    }

    /// A path, or a table or a view of the catalog.
    fn stored(&self, target: &Target) -> Result<Arc<dyn TableSource>> {
        if let Some(source) = self.known_table(target) {
            return Ok(source);
        }
        let view = self.known.lock().views.iter().find(|(name, _)| Target::Table(name.clone()) == *target).cloned();
        if let Some((name, view)) = view {
            return self.view(&name, &view, false);
        }
        if let Some(table) = self.lake.matching(target)? {
            self.known.lock().add(self.lake, table)?;
            return self.stored(target);
        }
        let located = self.lake.locate(target)?;
        match (&located.entry, target) {
            (Some(Entry::View(view)), Target::Table(name)) => {
                self.known.lock().views.push((name.clone(), view.clone()))
            }
            (Some(Entry::Table(table)), _) if located.folder.is_remote() && !table.layout.partition_by.is_empty() => {
                let empty = crate::table::Version::new(target, located.clone(), Default::default())?;
                self.known.lock().add(self.lake, empty.open(self.lake, target)?)?;
                self.unlisted.lock().push((target.clone(), located));
            }
            _ => self
                .known
                .lock()
                .add(self.lake, self.lake.version_from(target, located)?.open_whole(self.lake, target)?)?,
        }
        self.stored(target)
    }
}

impl Context<'_> {
    fn source(&self, reference: &TableReference) -> Result<Arc<dyn TableSource>> {
        let scope = self.scope;
        if let (None, Some("parquet"), path) = (reference.catalog(), reference.schema(), reference.table()) {
            return scope.stored(&Target::path(path)?);
        }
        let name = TableName::from_parts(&reference.to_vec(), self.database)?;
        // Inside a temporary view, its own name is the table that it hides.
        let is_open = scope.open_views.lock().iter().any(|(open, temporary)| *temporary && open.table == name.table);
        let is_seen = self.sees_temporary && reference.schema().is_none() && !is_open;
        let temporary = scope.lake.views().read().get(name.table.as_str()).filter(|_| is_seen).cloned();
        match temporary {
            Some(Temporary::Query(view)) => scope.view(&name, &view, true),
            Some(Temporary::Held(rows)) => {
                scope.known.lock().is_local = true;
                scope.spell(rows.fields().iter().map(|field| field.name().clone()));
                Ok(provider_as_source(Arc::new(Held { name: name.table.to_string(), rows })))
            }
            None if scope.open_views.lock().contains(&(name.clone(), false)) => {
                refuse!("the view {name} refers to itself")
            }
            None => scope.stored(&Target::Table(name)),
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
