//! The change to a catalog that is part of a commit. It is stored in the commit's record, so whoever finishes the
//! commit makes it.

use std::path::PathBuf;
use std::sync::Arc;

use bucketry_catalog::{Catalog, Embedded, Entry, Hive, PartitionChange, TableName};
use bucketry_storage::folder::Retired;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Lake, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    warehouse: PathBuf,
    #[serde(default)]
    metastore: Option<String>,
    name: TableName,
    /// `None` drops the table.
    pub entry: Option<Entry>,
    /// Whether only the partitions change.
    #[serde(default)]
    pub keeps_entry: bool,
    #[serde(default)]
    pub partitions: PartitionChange,
    /// The folder that the table leaves. The commit then counts only once the catalog has switched.
    #[serde(default)]
    pub retires: Option<Retired>,
}

impl Note {
    pub fn into_value(self) -> Result<Value> {
        serde_json::to_value(&self)
            .map_err(|cause| Error::Invalid(format!("cannot record the table {}: {cause}", self.name)))
    }
}

impl Lake {
    pub(crate) fn note(&self, name: &TableName, entry: Option<Entry>) -> Note {
        Note {
            warehouse: self.warehouse().to_owned(),
            metastore: self.config().metastore.clone(),
            name: name.clone(),
            entry,
            keeps_entry: false,
            partitions: PartitionChange::default(),
            retires: None,
        }
    }

    /// The note of a pending commit, if readers of `name` are to see it as carried out.
    pub(crate) fn pending_note(&self, note: Option<&Value>, name: &TableName) -> Option<Note> {
        Note::deserialize(note?).ok().filter(|note| note.name == *name && self.is_own(note) && note.retires.is_none())
    }

    /// Whether a note is for this lake's catalog. A warehouse that is no longer where it says has been moved here.
    fn is_own(&self, note: &Note) -> bool {
        let has_moved = || !bucketry_store::location::is_url(&note.warehouse) && !note.warehouse.exists();
        match (&note.metastore, &self.config().metastore) {
            (None, None) => note.warehouse == self.warehouse() || has_moved(),
            (noted, own) => noted == own,
        }
    }

    pub(crate) fn apply_note(&self, note: &Value) -> bucketry_storage::Result<()> {
        let note =
            Note::deserialize(note).map_err(|cause| Error::Io(format!("a commit record is damaged: {cause}")))?;
        Ok(self.carry_out(&note)?)
    }

    fn carry_out(&self, note: &Note) -> Result<()> {
        let catalog: Arc<dyn Catalog> = match &note.metastore {
            _ if self.is_own(note) => self.catalog().clone(),
            Some(address) => Arc::new(Hive::new(address, &note.warehouse, false)?),
            None => Arc::new(Embedded::new(&note.warehouse)),
        };
        if let Some(retired) = &note.retires
            && !self.prepare_switch(catalog.as_ref(), note, retired)?
        {
            return Ok(());
        }
        if !note.keeps_entry {
            catalog.set(&note.name, note.entry.as_ref())?;
        }
        if note.partitions != PartitionChange::default() {
            catalog.change_partitions(&note.name, &note.partitions)?;
        }
        Ok(())
    }

    /// Returns whether the table is still to move. If it has changed since it was copied, the copy is deleted.
    fn prepare_switch(&self, catalog: &dyn Catalog, note: &Note, retired: &Retired) -> Result<bool> {
        let folder_of = |entry: Option<&Entry>| match entry {
            Some(Entry::Table(table)) => Ok::<_, Error>(Some(self.folder(&catalog.location_of(&note.name, table)?)?)),
            _ => Ok(None),
        };
        let Some(new) = folder_of(note.entry.as_ref())? else { return Ok(false) };
        let now = folder_of(catalog.get(&note.name)?.as_ref())?;
        // A metastore changes some tables only by dropping and creating them, and a writer may die in between.
        if now.is_none() && new.retired()?.is_some() && new.list(self.resources())?.exists {
            return Ok(true);
        }
        // It may also die once the table has moved, and before its partitions have.
        if let (Some(now), Some(Entry::Table(table))) = (&now, &note.entry)
            && now.root() == new.root()
            && note.partitions.is_whole
        {
            return Ok(catalog.partitions(&note.name, table)?.is_none());
        }
        if now.is_some_and(|now| now.root() == retired.folder.root()) && retired.is_unchanged(self.resources())? {
            new.keep_retired(retired)?;
            new.seal()?;
            return Ok(true);
        }
        // A folder that notes what it retired has been the table, and other writers may have added to it since.
        if new.retired()?.is_none() {
            new.delete(&new.list(self.resources())?.files, self.resources())?;
        }
        Ok(false)
    }
}
