//! Where tables are: their names, definitions and locations.
//!
//! A catalog knows nothing of files. Which files a table has is the listing of its folder, or of its partitions' folders.

mod embedded;
mod hive;
mod name;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use arrow::datatypes::Fields;
use bucketry_layout::{Layout, refuse, types};
pub use embedded::Embedded;
pub use hive::Hive;
pub use name::{DEFAULT_DATABASE, Name, TableName};
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] bucketry_layout::Error),
    #[error("cannot use the catalog at {}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("cannot use the metastore at {address}: {cause}")]
    Metastore { address: String, cause: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    /// `None` for a managed table, whose folder is in the warehouse and goes when the table is dropped.
    pub location: Option<PathBuf>,
    /// Partition columns come last.
    #[serde(rename = "schema", with = "types::as_json")]
    pub fields: Fields,
    pub layout: Layout,
    /// The folder of a managed table, in a catalog that records it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub managed_at: Option<PathBuf>,
    /// Why Bucketry must not write the table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_only: Option<String>,
}

impl TableDefinition {
    pub fn new(location: Option<PathBuf>, fields: Fields, layout: Layout) -> Self {
        Self { location, fields, layout, managed_at: None, read_only: None }
    }
}

/// The folder of each registered partition as Spark spells it, with its location if it has one of its own.
pub type Registered = BTreeMap<String, Option<PathBuf>>;

/// Partitions by their folders.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PartitionChange {
    /// One that is registered already stays as it is.
    pub add: BTreeSet<String>,
    pub drop: BTreeSet<String>,
    /// Whether `add` is all that the table has.
    pub is_whole: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ViewDefinition {
    pub query: String,
    /// The database that the query's bare table names are in.
    pub database: Name,
    /// Empty where the query names the columns.
    pub columns: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Entry {
    Table(TableDefinition),
    View(ViewDefinition),
}

pub trait Catalog: Send + Sync {
    /// In order, and always with `default`.
    fn databases(&self) -> Result<Vec<Name>>;

    /// Does nothing if the database exists.
    fn create_database(&self, database: &Name) -> Result<()>;

    /// The database must be empty.
    fn drop_database(&self, database: &Name) -> Result<()>;

    /// The tables and views of a database, in order.
    fn tables(&self, database: &Name) -> Result<Vec<TableName>>;

    fn get(&self, name: &TableName) -> Result<Option<Entry>>;

    /// Adds an entry, and its database if that is missing. Returns false, changing nothing, if the name is taken.
    fn create(&self, name: &TableName, entry: &Entry) -> Result<bool>;

    /// Replaces or removes an entry in one step.
    fn set(&self, name: &TableName, entry: Option<&Entry>) -> Result<()>;

    /// Where a new managed table of this name would live.
    fn managed_location(&self, name: &TableName) -> Result<PathBuf>;

    fn location_of(&self, name: &TableName, table: &TableDefinition) -> Result<PathBuf> {
        table.location.clone().or(table.managed_at.clone()).map_or_else(|| self.managed_location(name), Ok)
    }

    /// The address of a catalog that other engines use too.
    fn metastore(&self) -> Option<&str> {
        None
    }

    /// `None` where every folder of the table counts.
    fn partitions(&self, _name: &TableName, _table: &TableDefinition) -> Result<Option<Registered>> {
        Ok(None)
    }

    /// Doing it twice is the same as doing it once.
    fn change_partitions(&self, _name: &TableName, _change: &PartitionChange) -> Result<()> {
        Ok(())
    }
}

fn check_empty(catalog: &dyn Catalog, database: &Name) -> Result<()> {
    if let Some(table) = catalog.tables(database)?.first() {
        refuse!("the database {database} is not empty: it holds {table}. Drop its tables first, or add CASCADE.");
    }
    Ok(())
}
