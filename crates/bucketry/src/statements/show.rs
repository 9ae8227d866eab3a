//! `SHOW`, `DESCRIBE` and a bare `SET`, with Spark's columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, StringArray};
use bucketry_catalog::{Entry, ViewDefinition};
use bucketry_layout::{refuse, types};
use bucketry_sql::Statement;

use crate::lake::Temporary;
use crate::target::Target;
use crate::{Description, Frame, Lake, Result, Rows};

/// Spark's patterns: `*` is any text, `|` separates choices, and case is ignored.
fn matches(pattern: Option<&str>, name: &str) -> bool {
    let choice = |choice: &str| choice.trim().split('*').map(regex::escape).collect::<Vec<_>>().join(".*");
    pattern.is_none_or(|pattern| {
        let choices: Vec<_> = pattern.split('|').map(choice).collect();
        regex::Regex::new(&format!("(?i)^(?:{})$", choices.join("|"))).is_ok_and(|pattern| pattern.is_match(name))
    })
}

impl Lake {
    fn view(&self, name: &[String]) -> Result<Option<ViewDefinition>> {
        if let ([name], views) = (name, self.views().read())
            && let Some(view) = views.get(&name.to_lowercase())
        {
            return Ok(Some(match view {
                Temporary::Query(view) => view.clone(),
                Temporary::Held(_) => ViewDefinition {
                    query: "<rows in memory>".into(),
                    database: Default::default(),
                    columns: Vec::new(),
                },
            }));
        }
        let Target::Table(name) = self.sql_target(name)? else { return Ok(None) };
        Ok(if let Some(Entry::View(view)) = self.catalog().get(&name)? { Some(view) } else { None })
    }

    pub(super) fn show(&self, statement: Statement) -> Result<Rows> {
        let describe = |name: &[String]| Ok::<_, crate::Error>(Description::of(&self.table(&self.sql_target(name)?)?));
        let columns = |frame: Frame| {
            let fields = frame.schema()?.fields().clone();
            let rows =
                fields.iter().map(|field| [Some(field.name().clone()), Some(types::sql_name(field.data_type())), None]);
            Ok(Rows::of_text(["col_name", "data_type", "comment"], rows))
        };
        match statement {
            Statement::ShowDatabases { pattern } => {
                let names = self.catalog().databases()?.into_iter().map(|name| name.to_string());
                Ok(Rows::of_text(
                    ["namespace"],
                    names.filter(|name| matches(pattern.as_deref(), name)).map(|name| [name]),
                ))
            }
            Statement::ShowTables { database, pattern, views_only } => {
                self.show_tables(database, pattern.as_deref(), views_only)
            }
            Statement::ShowPartitions { table, partition } => {
                let table = self.table(&self.sql_target(&table)?)?;
                let partitions = &table.dataset.partitions;
                if partitions.fields.is_empty() {
                    refuse!("{} is not partitioned", table.target);
                }
                let levels = self.partition_levels(&partition, &partitions.fields)?;
                let folders: BTreeSet<_> = partitions.canonical_folders(self.time_zone())?.into_iter().collect();
                let wanted = folders
                    .into_iter()
                    .filter(|folder| levels.iter().all(|level| folder.split('/').any(|own| own == level)));
                Ok(Rows::of_text(["partition"], wanted.map(|folder| [folder])))
            }
            Statement::ShowCreateTable(name) => {
                let statement = match self.view(&name)? {
                    Some(ViewDefinition { query, columns, .. }) => {
                        let columns: Vec<_> =
                            columns.iter().map(|column| bucketry_layout::names::quoted(column)).collect();
                        let list =
                            if columns.is_empty() { String::new() } else { format!(" ({})", columns.join(", ")) };
                        format!("CREATE VIEW {}{list} AS {query}", self.table_name(&name)?.quoted())
                    }
                    None => describe(&name)?.create_table(false),
                };
                Ok(Rows::of_text(["createtab_stmt"], [[statement]]))
            }
            Statement::Describe { table, .. } if self.view(&table)?.is_some() => {
                let quoted: Vec<_> = table.iter().map(|part| bucketry_layout::names::quoted(part)).collect();
                columns(self.query(&format!("SELECT * FROM {}", quoted.join(".")))?)
            }
            Statement::Describe { table, extended } => Ok(describe(&table)?.to_rows(extended)),
            Statement::DescribeQuery(query) => columns(Frame::plan(self, query)?),
            Statement::Set { key, .. } => {
                let settings = self.settings().read();
                let wanted = settings
                    .values()
                    .iter()
                    .filter(|(known, _)| key.as_ref().is_none_or(|key| key.eq_ignore_ascii_case(known)));
                let mut rows: Vec<_> = wanted.map(|(key, value)| [key.clone(), value.clone()]).collect();
                rows.extend(key.filter(|_| rows.is_empty()).map(|key| [key, "<undefined>".to_owned()]));
                Ok(Rows::of_text(["key", "value"], rows))
            }
            _ => refuse!("this statement shows nothing"),
        }
    }

    fn show_tables(&self, database: Option<String>, pattern: Option<&str>, views_only: bool) -> Result<Rows> {
        let database =
            database.map_or_else(|| Ok(self.settings().read().database.clone()), |name| self.database(&name))?;
        let mut rows = Vec::new();
        for name in self.catalog().tables(&database)? {
            if !views_only || matches!(self.catalog().get(&name), Ok(Some(Entry::View(_)))) {
                rows.push((database.to_string(), name.table.to_string()));
            }
        }
        rows.extend(self.views().read().keys().map(|name| (String::new(), name.clone())));
        rows.retain(|(_, name)| matches(pattern, name));
        Ok(Rows::of_columns(vec![
            ("namespace", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.0)))),
            (
                if views_only { "viewName" } else { "tableName" },
                Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.1))),
            ),
            ("isTemporary", Arc::new(rows.iter().map(|row| Some(row.0.is_empty())).collect::<BooleanArray>())),
        ]))
    }
}
