//! The numbered commit records of a table. Only the newest is kept: `N.json` until it is carried out, then `N.done`.

use std::path::PathBuf;

use bucketry_layout::refuse;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Folder, disk};
use crate::{Doing, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub number: u64,
    /// The name of the staging folder.
    pub staging: String,
    pub parts: Vec<Part>,
    pub note: Option<Value>,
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
    pub path: String,
    /// Its name in the staging folder.
    pub staged: String,
}

#[derive(Serialize, Deserialize)]
pub struct Removed {
    pub path: String,
    pub size: u64,
    pub modified: i64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Head {
    number: u64,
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
        match serde_json::from_slice::<Record>(&std::fs::read(&path).doing("read", &path)?) {
            Ok(record) if record.version == VERSION => Ok(Some(record)),
            _ => refuse!("the commit record {} is damaged, or needs a newer Bucketry", path.display()),
        }
    }

    /// Commits. The caller holds the lock. `committed` turns true at the commit point.
    pub fn append(
        &self,
        staging: String,
        parts: Vec<Part>,
        note: Option<Value>,
        committed: &mut bool,
    ) -> Result<Record> {
        let disk = &self.folder.disk;
        let record = Record { version: VERSION, number: self.head()?.number + 1, staging, parts, note };
        let staging = self.folder.staging().join(&record.staging);
        let draft = staging.join("record");
        disk.write_synced(&draft, &serde_json::to_vec(&record).map_err(std::io::Error::from).doing("write", &draft)?)?;
        disk.create_folders(&self.path)?;
        // The record must not outlive a power cut without the folders that it points into.
        staging.ancestors().take(4).try_for_each(|folder| disk.sync(folder))?;
        disk.rename(&draft, &self.entry(record.number, true))?;
        *committed = true;
        disk.sync(&self.path)?;
        Ok(record)
    }

    pub fn mark_done(&self, record: &Record) -> Result<()> {
        let (disk, done) = (&self.folder.disk, self.entry(record.number, false));
        disk.rename(&self.entry(record.number, true), &done)?;
        disk.sync(&self.path)?;
        disk::entries(&self.path)?.iter().filter(|path| **path != done).try_for_each(|path| disk.remove_file(path))
    }
}
