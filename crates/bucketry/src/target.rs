//! What a command's target is, and where the catalog says that it lies.

use std::path::{Path, PathBuf};

use bucketry_catalog::{Entry, Registered, TableDefinition, TableName};
use bucketry_layout::refuse;
use bucketry_storage::folder::{Disk, Folder};
use bucketry_store::location;
use serde::{Deserialize, Serialize};

use crate::{Error, Lake, Result};

/// A table of the catalog, or a bare folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Target {
    Table(TableName),
    Path(PathBuf),
}

impl Target {
    pub fn path(text: &str) -> Result<Self> {
        Ok(Self::Path(location::parse(text)?))
    }

    /// Fails if the table is one that Bucketry must not change.
    pub fn check_writable(&self, definition: Option<&TableDefinition>) -> Result<()> {
        match definition.and_then(|table| table.read_only.as_ref()) {
            Some(reason) => refuse!("cannot change {self}: {reason}"),
            None => Ok(()),
        }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Table(name) => name.fmt(f),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

/// What the catalog says of a target.
#[derive(Clone)]
pub(crate) struct Located {
    /// The folder that it has or would have.
    pub folder: Folder,
    pub entry: Option<Entry>,
    /// `None` where every partition folder counts.
    pub registered: Option<Registered>,
}

impl Located {
    pub fn is_like(&self, other: &Self) -> bool {
        self.entry == other.entry && self.registered == other.registered
    }
}

impl Lake {
    pub(crate) fn table_name(&self, parts: &[impl AsRef<str>]) -> Result<TableName> {
        Ok(TableName::from_parts(parts, &self.settings().read().database)?)
    }

    pub(crate) fn target(&self, text: &str) -> Result<Target> {
        if text.contains('/') || text.ends_with(".parquet") || text == "." || text == ".." {
            return Target::path(text);
        }
        Ok(Target::Table(self.table_name(&text.split('.').collect::<Vec<_>>())?))
    }

    pub(crate) fn folder(&self, path: &Path) -> bucketry_storage::Result<Folder> {
        Folder::new(path, self.config().state_dir.as_deref(), Disk::default())
    }

    pub(crate) fn locate(&self, target: &Target) -> Result<Located> {
        let name = match target {
            Target::Path(path) => return Ok(Located { folder: self.folder(path)?, entry: None, registered: None }),
            Target::Table(name) => name,
        };
        let entry = self.catalog().get(name)?;
        let (path, registered) = match &entry {
            Some(Entry::Table(table)) => {
                (self.catalog().location_of(name, table)?, self.catalog().partitions(name, table)?)
            }
            _ => (self.catalog().managed_location(name)?, None),
        };
        let mounts = registered.iter().flatten().filter_map(|(folder, own)| Some((folder.clone(), own.clone()?)));
        Ok(Located { folder: self.folder(&path)?.with_mounts(mounts.collect()), entry, registered })
    }

    pub(crate) fn missing_table(&self, name: &TableName) -> Error {
        let known = self.catalog().tables(&name.database).unwrap_or_default();
        let known: Vec<_> = known.iter().take(10).map(|known| known.table.as_str()).collect();
        let bare = name.table.as_str();
        let databases = if name.database == Default::default() {
            self.catalog().databases().unwrap_or_default()
        } else {
            Vec::new()
        };
        let has_table = |database: &&bucketry_catalog::Name| {
            self.catalog().tables(database).is_ok_and(|all| all.iter().any(|other| other.table == name.table))
        };
        let path = [name.to_string(), bare.to_owned()].into_iter().find(|path| Path::new(path).exists());
        let hint = match (known.is_empty(), self.catalog().metastore()) {
            _ if let Some(path) = path => format!("For the file or folder, write ./{path}"),
            _ if databases.contains(&name.table) => {
                format!("{bare} is a database; name one of its tables, as {bare}.NAME")
            }
            _ if let Some(database) = databases.iter().take(10).find(has_table) => {
                format!("There is {database}.{bare}")
            }
            (true, None) => "Is --warehouse right?".to_owned(),
            (true, Some(_)) => "Is --metastore right?".to_owned(),
            (false, _) => format!("{} has: {}", name.database, known.join(", ")),
        };
        Error::NotFound(format!("the table {name} does not exist. {hint}"))
    }
}
