//! Where tables are: their names, definitions and locations.
//!
//! A catalog knows nothing of files. Which files a table has is always the listing of its folder.

mod embedded;
mod name;

use std::path::PathBuf;

use arrow::datatypes::Fields;
use bucketry_layout::{Layout, types};
pub use embedded::Embedded;
pub use name::{DEFAULT_DATABASE, Name, TableName};
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] bucketry_layout::Error),
    #[error("cannot use the catalog at {}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    /// `None` for a managed table, whose folder is in the warehouse and goes when the table is dropped.
    pub location: Option<PathBuf>,
    /// Partition columns come last.
    #[serde(rename = "schema", with = "spark_schema")]
    pub fields: Fields,
    pub layout: Layout,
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

    /// Where a managed table of this name lives.
    fn managed_location(&self, name: &TableName) -> PathBuf;
}

mod spark_schema {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(fields: &Fields, serializer: S) -> Result<S::Ok, S::Error> {
        types::schema_to_json(fields).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Fields, D::Error> {
        types::schema_from_json(&Deserialize::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
