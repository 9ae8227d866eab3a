//! Runs SQL statements. Each is the call that the command line would make.

mod define;
mod insert;
mod show;

use bucketry_catalog::{Name, ViewDefinition};
use bucketry_layout::refuse;
use bucketry_sql::{CreateTable, Statement};
use bucketry_storage::source::FileOptions;
use bucketry_storage::text::TextOptions;

use crate::lake::Temporary;
use crate::target::Target;
use crate::{CompactOptions, Error, Frame, Input, Lake, Result, Rows};

impl Lake {
    /// Runs statements in turn, and returns the rows of the last, if it has any.
    pub fn sql(&self, text: &str) -> Result<Option<Rows>> {
        bucketry_sql::parse(text)?.into_iter().try_fold(None, |_, statement| self.execute(statement))
    }

    /// Runs one statement. `SET`, DDL and `INSERT` have no rows.
    pub fn execute(&self, statement: Statement) -> Result<Option<Rows>> {
        match statement {
            Statement::Query(query) => return Frame::plan(self, query)?.rows().map(Some),
            Statement::Explain { analyze, statement } => return self.explain(*statement, analyze).map(Some),
            Statement::CreateTable(table) => self.create_table(*table)?,
            Statement::Insert(insert) => self.insert(*insert)?,
            Statement::CreateView { name, columns, query, temporary, replace, if_not_exists } => {
                let view = ViewDefinition { query, database: self.settings().read().database.clone(), columns };
                self.create_view(&name, view, temporary, replace, if_not_exists)?;
            }
            Statement::Drop { name, is_view, if_exists } => self.drop_entry(&name, is_view, if_exists)?,
            Statement::CreateDatabase { name, if_not_exists } => match self.database(&name) {
                Ok(name) if !if_not_exists => refuse!("the database {name} already exists"),
                _ => self.catalog().create_database(&Name::new(&name)?)?,
            },
            Statement::DropDatabase { name, if_exists, cascade } => match self.database(&name) {
                Err(Error::NotFound(_)) if if_exists => {}
                database => self.drop_database(&database?, cascade)?,
            },
            Statement::Use(name) => self.settings().write().database = self.database(&name)?,
            Statement::Refresh(name) => drop(self.table(&self.sql_target(&name)?)?),
            Statement::Repair { table, adds, drops } => self.repair(&self.sql_target(&table)?, adds, drops)?,
            Statement::Optimize { table, filter, cluster_by } => {
                let options = CompactOptions { filter, cluster_by, ..CompactOptions::default() };
                return Ok(Some(self.compact_target(&self.sql_target(&table)?, &options)?.to_rows()));
            }
            Statement::Set { key: Some(key), value: Some(value) } => {
                if !self.settings().write().set(&key, &value)? {
                    self.warn(format!("the setting {key} has no effect in Bucketry"));
                }
            }
            other => return self.show(other).map(Some),
        }
        Ok(None)
    }

    /// Reads rows now, and keeps them as a temporary view until `DROP VIEW`. They spill beyond the memory.
    pub fn hold(&self, name: &str, input: impl Into<Input>, text: &TextOptions) -> Result<()> {
        let (name, mut input) = (Name::new(name)?, input.into());
        let kept = self.with_text_types(|thorough| {
            let opened = input.open(self, &FileOptions { thorough, ..self.file_options(text) })?;
            Ok(self.keep(opened.source.as_ref()))
        })?;
        self.views().write().insert(name.to_string(), Temporary::Held(std::sync::Arc::new(kept)));
        Ok(())
    }

    /// A table's name, or `` parquet.`path` ``.
    pub(crate) fn sql_target(&self, name: &[String]) -> Result<Target> {
        match name {
            [format, path] if format.eq_ignore_ascii_case("parquet") => Target::path(path),
            _ => Ok(Target::Table(self.table_name(name)?)),
        }
    }

    pub(crate) fn database(&self, name: &str) -> Result<Name> {
        let name = Name::new(name)?;
        if !self.catalog().databases()?.contains(&name) {
            return Err(Error::NotFound(format!(
                "the database {name} does not exist. Create it with: CREATE DATABASE {name}"
            )));
        }
        Ok(name)
    }

    fn explain(&self, statement: Statement, analyze: bool) -> Result<Rows> {
        let (heading, query) = match statement {
            Statement::Query(query) => (String::new(), query),
            _ if analyze => refuse!("EXPLAIN ANALYZE takes a query"),
            Statement::Insert(insert) => (format!("Write {}\n", self.sql_target(&insert.table)?), insert.query),
            Statement::CreateTable(table) => match *table {
                CreateTable { name, query: Some(query), .. } => (format!("Write {}\n", self.table_name(&name)?), query),
                _ => refuse!("this CREATE TABLE has no query to explain"),
            },
            _ => refuse!("EXPLAIN takes a query, an INSERT or a CREATE TABLE ... AS SELECT"),
        };
        let frame = Frame::plan(self, query)?;
        Ok(Rows::of_text(["plan"], [[heading + &if analyze { frame.explain_analyze()? } else { frame.explain()? }]]))
    }
}
