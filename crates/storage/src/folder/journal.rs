//! The numbered commit records of a table. Only the newest is kept: `N.json` until it is carried out, then `N.done`.

use std::path::{Path, PathBuf};

use bucketry_layout::refuse;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::uploads::Receipt;
use super::{DataFile, Folder, disk};
use crate::{Doing, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub number: u64,
    /// The name of the staging folder.
    pub staging: String,
    pub parts: Vec<Part>,
    pub note: Option<Value>,
}

impl Record {
    pub fn new(number: u64, staging: String, parts: Vec<Part>, note: Option<Value>) -> Self {
        Self { version: VERSION, number, staging, parts, note }
    }

    pub fn parse(bytes: &[u8], location: &Path) -> Result<Self> {
        match serde_json::from_slice::<Self>(bytes) {
            Ok(record) if record.version == VERSION => Ok(record),
            _ => refuse!("the commit record {} is damaged, or needs a newer Bucketry", location.display()),
        }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).doing("write", Path::new("a commit record"))
    }
}

/// The share of a commit that is published together.
#[derive(Default, Serialize, Deserialize)]
pub struct Part {
    /// The folder that is replaced in one step. `None` for files that are only added or only removed.
    pub scope: Option<String>,
    pub add: Vec<Added>,
    pub remove: Vec<Removed>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Added {
    /// Relative to the table, unless it lies elsewhere.
    pub path: String,
    /// Its name in the staging folder.
    pub staged: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upload: Option<Receipt>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Removed {
    pub path: String,
    pub size: u64,
    pub modified: i64,
}

impl From<&DataFile> for Removed {
    fn from(file: &DataFile) -> Self {
        Self { path: file.recorded().to_owned(), size: file.size, modified: file.modified }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Head {
    pub number: u64,
    pub is_pending: bool,
}

pub struct Journal<'a> {
    folder: &'a Folder,
    path: PathBuf,
}

impl<'a> Journal<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        Self { folder, path: folder.state.join("commits") }
    }

    fn entry(&self, number: u64, is_pending: bool) -> PathBuf {
        self.path.join(format!("{number:020}.{}", if is_pending { "json" } else { "done" }))
    }

    pub fn head(&self) -> Result<Head> {
        let heads = disk::entries(&self.path)?.into_iter().filter_map(|path| {
            Some(Head { number: path.file_stem()?.to_str()?.parse().ok()?, is_pending: path.extension()? == "json" })
        });
        Ok(heads.max().unwrap_or_default())
    }

    pub fn pending(&self) -> Result<Option<Record>> {
        let head = self.head()?;
        if !head.is_pending {
            return Ok(None);
        }
        let path = self.entry(head.number, true);
        Record::parse(&std::fs::read(&path).doing("read", &path)?, &path).map(Some)
    }

    /// Commits. The caller holds the lock. `committed` turns true at the commit point.
    pub fn append(&self, record: &Record, committed: &mut bool) -> Result<()> {
        let (disk, staging) = (&self.folder.disk, self.folder.staging().join(&record.staging));
        let draft = staging.join("record");
        disk.write_synced(&draft, &record.to_bytes()?)?;
        disk.create_folders(&self.path)?;
        // The record must not outlive a power cut without the folders that it points into.
        staging.ancestors().take(4).try_for_each(|folder| disk.sync(folder))?;
        disk.rename(&draft, &self.entry(record.number, true))?;
        *committed = true;
        disk.sync(&self.path)
    }

    pub fn mark_done(&self, record: &Record) -> Result<()> {
        let (disk, done) = (&self.folder.disk, self.entry(record.number, false));
        disk.rename(&self.entry(record.number, true), &done)?;
        disk.sync(&self.path)?;
        disk::entries(&self.path)?.iter().filter(|path| **path != done).try_for_each(|path| disk.remove_file(path))
    }
}
