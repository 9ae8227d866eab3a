//! The catalog inside a warehouse: one JSON file a table, at `_catalog/<database>/<table>.json`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bucketry_layout::refuse;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::{Catalog, Entry, Error, Name, Result, TableName};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    entry: Entry,
}

pub struct Embedded {
    warehouse: PathBuf,
}

fn at<T>(path: &Path, result: io::Result<T>) -> Result<T> {
    result.map_err(|cause| Error::Io { path: path.to_owned(), cause })
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(None) } else { Err(cause) })
}

/// The names in a folder that end in `suffix`, without it.
fn names_in(folder: &Path, suffix: &str) -> Result<Vec<Name>> {
    let mut names = Vec::new();
    for entry in at(folder, unless_missing(fs::read_dir(folder)))?.into_iter().flatten() {
        let name = at(folder, entry)?.file_name();
        names.extend(name.to_str().and_then(|name| Name::new(name.strip_suffix(suffix)?).ok()));
    }
    names.sort();
    Ok(names)
}

impl Embedded {
    /// Touches nothing until something is stored.
    pub fn new(warehouse: impl Into<PathBuf>) -> Self {
        Self { warehouse: warehouse.into() }
    }

    fn root(&self) -> PathBuf {
        self.warehouse.join("_catalog")
    }

    fn folder(&self, database: &Name) -> PathBuf {
        self.root().join(database.as_str())
    }

    fn file(&self, name: &TableName) -> PathBuf {
        self.folder(&name.database).join(format!("{}.json", name.table))
    }

    /// A synced file with the entry, under a name that no table has.
    fn draft(&self, name: &TableName, entry: &Entry) -> Result<NamedTempFile> {
        self.create_database(&name.database)?;
        let folder = self.folder(&name.database);
        let write = || {
            let mut draft =
                tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(&folder)?;
            draft.write_all(&serde_json::to_vec_pretty(&Stored { version: VERSION, entry: entry.clone() })?)?;
            draft.as_file().sync_all().map(|()| draft)
        };
        at(&folder, write())
    }

    fn sync(folder: &Path) -> Result<()> {
        at(folder, unless_missing(File::open(folder).and_then(|folder| folder.sync_all()))).map(drop)
    }
}

impl Catalog for Embedded {
    fn databases(&self) -> Result<Vec<Name>> {
        let mut databases = names_in(&self.root(), "")?;
        if let Err(at) = databases.binary_search(&Name::default()) {
            databases.insert(at, Name::default());
        }
        Ok(databases)
    }

    fn create_database(&self, database: &Name) -> Result<()> {
        let folder = self.folder(database);
        if folder.is_dir() {
            return Ok(());
        }
        at(&folder, fs::create_dir_all(&folder))?;
        Self::sync(&self.root())?;
        Self::sync(&self.warehouse)
    }

    fn drop_database(&self, database: &Name) -> Result<()> {
        if let Some(table) = self.tables(database)?.first() {
            refuse!("the database {database} is not empty: it holds {table}. Drop its tables first, or add CASCADE.");
        }
        let folder = self.folder(database);
        at(&folder, unless_missing(fs::remove_dir_all(&folder)))?;
        Self::sync(&self.root())
    }

    fn tables(&self, database: &Name) -> Result<Vec<TableName>> {
        let tables = names_in(&self.folder(database), ".json")?.into_iter();
        Ok(tables.map(|table| TableName { database: database.clone(), table }).collect())
    }

    fn get(&self, name: &TableName) -> Result<Option<Entry>> {
        let path = self.file(name);
        let Some(bytes) = at(&path, unless_missing(fs::read(&path)))? else { return Ok(None) };
        match serde_json::from_slice::<Stored>(&bytes) {
            Ok(Stored { version: VERSION, entry }) => Ok(Some(entry)),
            Ok(Stored { version, .. }) => {
                refuse!("{} has format version {version}, which needs a newer Bucketry", path.display())
            }
            Err(cause) => {
                refuse!("the catalog entry {} is damaged, or needs a newer Bucketry: {cause}", path.display())
            }
        }
    }

    fn create(&self, name: &TableName, entry: &Entry) -> Result<bool> {
        let path = self.file(name);
        match self.draft(name, entry)?.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            outcome => at(&path, outcome.map_err(|failure| failure.error))
                .and_then(|_| Self::sync(&self.folder(&name.database)))
                .map(|()| true),
        }
    }

    fn set(&self, name: &TableName, entry: Option<&Entry>) -> Result<()> {
        let path = self.file(name);
        match entry {
            Some(entry) => {
                at(&path, self.draft(name, entry)?.persist(&path).map(drop).map_err(|failure| failure.error))?
            }
            None => at(&path, unless_missing(fs::remove_file(&path)).map(drop))?,
        }
        Self::sync(&self.folder(&name.database))
    }

    fn managed_location(&self, name: &TableName) -> PathBuf {
        self.warehouse.join(format!("{}.db", name.database)).join(name.table.as_str())
    }
}
