//! The catalog inside a warehouse: one JSON file a table, at `_catalog/<database>/<table>.json`.

mod shelf;

use std::io;
use std::path::{Path, PathBuf};

use bucketry_layout::refuse;
use serde::{Deserialize, Serialize};
use shelf::{InStore, OnDisk, Shelf};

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
    shelf: &'static dyn Shelf,
}

fn at<T>(path: &Path, call: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
    call(path).map_err(|cause| Error::Io { path: path.to_owned(), cause })
}

impl Embedded {
    /// Touches nothing until something is stored.
    pub fn new(warehouse: impl Into<PathBuf>) -> Self {
        let warehouse = warehouse.into();
        Self { shelf: if bucketry_store::location::is_url(&warehouse) { &InStore } else { &OnDisk }, warehouse }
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

    /// The names in a folder that end in `suffix`, without it.
    fn names_in(&self, folder: &Path, suffix: &str) -> Result<Vec<Name>> {
        let listed = at(folder, |folder| self.shelf.names(folder))?;
        Ok(Name::sorted(listed.iter().filter_map(|name| name.strip_suffix(suffix))))
    }

    /// An entry as it is stored, once its database is there.
    fn prepare(&self, name: &TableName, entry: &Entry) -> Result<Vec<u8>> {
        self.create_database(&name.database)?;
        at(&self.file(name), |_| Ok(serde_json::to_vec_pretty(&Stored { version: VERSION, entry: entry.clone() })?))
    }
}

impl Catalog for Embedded {
    fn databases(&self) -> Result<Vec<Name>> {
        let mut databases = self.names_in(&self.root(), "")?;
        if let Err(at) = databases.binary_search(&Name::default()) {
            databases.insert(at, Name::default());
        }
        Ok(databases)
    }

    fn create_database(&self, database: &Name) -> Result<()> {
        at(&self.folder(database), |folder| self.shelf.create_folder(folder))
    }

    fn drop_database(&self, database: &Name) -> Result<()> {
        crate::check_empty(self, database)?;
        at(&self.folder(database), |folder| self.shelf.remove_folder(folder))
    }

    fn tables(&self, database: &Name) -> Result<Vec<TableName>> {
        let tables = self.names_in(&self.folder(database), ".json")?.into_iter();
        Ok(tables.map(|table| TableName { database: database.clone(), table }).collect())
    }

    fn get(&self, name: &TableName) -> Result<Option<Entry>> {
        let path = self.file(name);
        let Some(bytes) = at(&path, |path| self.shelf.read(path))? else { return Ok(None) };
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
        let bytes = self.prepare(name, entry)?;
        at(&self.file(name), |path| self.shelf.create(path, bytes))
    }

    fn set(&self, name: &TableName, entry: Option<&Entry>) -> Result<()> {
        let bytes = entry.map(|entry| self.prepare(name, entry)).transpose()?;
        at(&self.file(name), |path| self.shelf.set(path, bytes))
    }

    fn managed_location(&self, name: &TableName) -> Result<PathBuf> {
        Ok(name.database.folder_in(&self.warehouse).join(name.table.as_str()))
    }
}
