//! Names of databases and tables. They become folder names, so they are checked.

use std::fmt;

use bucketry_layout::{Error, Result, names, refuse};
use serde::{Deserialize, Serialize};

pub const DEFAULT_DATABASE: &str = "default";
const MAX_LENGTH: usize = 128;

/// Lower-case letters, digits and underscores, as Spark's catalog asks. Spark would skip a folder that starts with `_`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    pub fn new(text: &str) -> Result<Self> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_plain || text.is_empty() || text.starts_with('_') || text.len() > MAX_LENGTH {
            refuse!(
                "'{text}' is not a valid name for a table or database: use up to {MAX_LENGTH} letters, digits and \
                 underscores, with no underscore first. A path needs a slash, as in ./{text}"
            );
        }
        Ok(Self(text.to_ascii_lowercase()))
    }

    /// The valid names among `texts`, in order.
    pub(crate) fn sorted<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let mut names: Vec<_> = texts.filter_map(|text| Self::new(text).ok()).collect();
        names.sort();
        names
    }

    /// The folder of a database of this name.
    pub(crate) fn folder_in(&self, warehouse: &std::path::Path) -> std::path::PathBuf {
        warehouse.join(format!("{self}.db"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Name {
    fn default() -> Self {
        Self(DEFAULT_DATABASE.to_owned())
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::new(&text)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub database: Name,
    pub table: Name,
}

impl TableName {
    /// Takes `table`, `database.table` or `spark_catalog.database.table`.
    pub fn from_parts(parts: &[impl AsRef<str>], current: &Name) -> Result<Self> {
        match parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()[..] {
            [table] => Ok(Self { database: current.clone(), table: Name::new(table)? }),
            [database, table] | ["spark_catalog", database, table] => {
                Ok(Self { database: Name::new(database)?, table: Name::new(table)? })
            }
            ref all => refuse!("'{}' is not a table name. Write name or database.name.", all.join(".")),
        }
    }

    /// As Spark's SQL reads it even if a part is a keyword.
    pub fn quoted(&self) -> String {
        format!("{}.{}", names::quoted(self.database.as_str()), names::quoted(self.table.as_str()))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}
