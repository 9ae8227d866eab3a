//! What a write removes and records. It is decided under the table's lock, against what other writers did meanwhile.

use std::collections::BTreeSet;

use bucketry_catalog::{Entry, PartitionChange, TableDefinition, TableName};
use bucketry_layout::{SaveMode, names};
use bucketry_storage::dataset::{Columns, Partitions};
use bucketry_storage::folder::{Change, DataFile, Listing, Retired};
use bucketry_storage::write::WrittenFile;

use super::prepare::Prepared;
use crate::note::Note;
use crate::table::Version;
use crate::target::{Located, Target};
use crate::{Error, Lake, Result};

impl Prepared<'_> {
    fn definition(&self, lake: &Lake) -> TableDefinition {
        match &self.existing.definition {
            Some(known) if self.mode != SaveMode::Overwrite => known.clone(),
            known => {
                let is_external = matches!(self.existing.target, Target::Path(_))
                    || self.extras.location.is_some()
                    || known.as_ref().is_some_and(|known| known.location.is_some());
                let root = self.new_root.as_deref().unwrap_or(self.existing.folder.root());
                let managed_at = (!is_external && lake.catalog().metastore().is_some()).then(|| root.to_owned());
                let (fields, layout) = (self.plan.fields.clone(), self.plan.layout.clone());
                TableDefinition {
                    managed_at,
                    ..TableDefinition::new(is_external.then(|| root.to_owned()), fields, layout)
                }
            }
        }
    }

    /// The table as it is now. An append to a table of the catalog needs no files.
    fn current(&self, lake: &Lake) -> Result<Version> {
        let (target, folder) = (&self.existing.target, &self.existing.folder);
        let located = lake.locate(target)?;
        match &located.entry {
            Some(Entry::View(_)) => return Err(self.conflict()),
            Some(_) if located.folder.root() != folder.root() => return Err(self.conflict()),
            Some(_) if self.mode == SaveMode::Append => return Version::new(target, located, Listing::default()),
            _ => {}
        }
        let read = || {
            Version::new(target, Located { folder: folder.clone(), ..located.clone() }, folder.list(lake.resources())?)
        };
        let mut version = read()?;
        if let (Target::Path(_), files) = (target, &version.listing.files) {
            version.definition = match files.is_empty() {
                _ if *files == self.existing.files => self.existing.definition.clone(),
                true => None,
                false => Some(read()?.open(lake, target)?.definition),
            };
        }
        Ok(version)
    }

    pub fn conflict(&self) -> Error {
        let target = &self.existing.target;
        Error::Conflict(format!(
            "another writer changed {target} during this write. Nothing was changed; retry the command."
        ))
    }

    /// `None` if the mode says to leave a table that has appeared meanwhile.
    pub fn change(&self, lake: &Lake, written: &[WrittenFile]) -> Result<Option<Change>> {
        let (before, after) = (self.existing.definition.as_ref(), self.definition(lake));
        let Version { definition: current, listing: Listing { files, .. }, unregistered, .. } = self.current(lake)?;
        let takes_our_files = |table: &TableDefinition| {
            let (theirs, ours) = (&table.layout, &after.layout);
            table.location == after.location
                && table.fields == after.fields
                && theirs.places_rows_like(ours)
                && theirs.sort_by == ours.sort_by
        };
        match (self.mode, &current) {
            _ if current.as_ref() == before => {}
            (SaveMode::Ignore, Some(_)) => return Ok(None),
            (SaveMode::Append | SaveMode::OverwritePartitions, Some(table)) if takes_our_files(table) => {}
            _ => return Err(self.conflict()),
        }
        let folders: BTreeSet<&str> = written.iter().map(|file| names::split(&file.path).0).collect();
        let is_whole = self.mode == SaveMode::Overwrite || current.is_none();
        let (mut change, mut retires) = (Change::default(), None);
        if is_whole && files != self.existing.files {
            return Err(self.conflict());
        } else if self.new_root.is_some() {
            retires = Some(Retired::new(&self.existing.folder, &files, &unregistered));
        } else if is_whole {
            (change.remove, change.scopes) = (files, vec![String::new()]);
        } else if self.mode == SaveMode::OverwritePartitions {
            change.remove = self.replaced(&files, &folders, lake)?;
            if change.remove != self.replaced(&self.existing.files, &folders, lake)? {
                return Err(self.conflict());
            }
            change.scopes = folders.iter().map(ToString::to_string).collect();
        }
        if !change.scopes.is_empty() {
            // The write registers these folders, and their old files would join the table.
            change.remove.extend(unregistered.into_iter().filter(|file| folders.contains(file.folder())));
        }
        if let Target::Table(name) = &self.existing.target {
            let keeps_entry = !is_whole || current.as_ref() == Some(&after);
            let partitions = self.partition_change(lake, &folders, &change.remove, is_whole);
            change.note = note(lake, name, after, keeps_entry, partitions, retires)?;
        }
        Ok(Some(change))
    }

    fn partition_change(
        &self,
        lake: &Lake,
        written: &BTreeSet<&str>,
        removed: &[DataFile],
        is_whole: bool,
    ) -> PartitionChange {
        if lake.catalog().metastore().is_none() || self.plan.layout.partition_by.is_empty() {
            return PartitionChange::default();
        }
        let emptied = removed.iter().map(DataFile::folder).filter(|folder| !is_whole && !written.contains(folder));
        let add = written.iter().map(ToString::to_string).collect();
        PartitionChange { add, drop: emptied.map(str::to_owned).collect(), is_whole }
    }

    /// The files in partitions that are replaced, under any spelling of their values.
    fn replaced(&self, files: &[DataFile], written: &BTreeSet<&str>, lake: &Lake) -> Result<Vec<DataFile>> {
        let fields = &self.plan.fields;
        let columns = fields[fields.len() - self.plan.layout.partition_by.len()..].into();
        let (partitions, positions) = Partitions::of(files, Columns::Declared(&columns), false, lake.time_zone())?;
        let is_replaced = |folder: &String| match &self.extras.replaces {
            Some(levels) => levels.iter().all(|level| folder.split('/').any(|own| own == level)),
            None => written.contains(folder.as_str()),
        };
        let replaced: Vec<bool> = partitions.canonical_folders(lake.time_zone())?.iter().map(is_replaced).collect();
        Ok(files
            .iter()
            .zip(positions)
            .filter(|(_, at)| at.is_some_and(|at| replaced[at]))
            .map(|(file, _)| file.clone())
            .collect())
    }
}

fn note(
    lake: &Lake,
    name: &TableName,
    table: TableDefinition,
    keeps_entry: bool,
    partitions: PartitionChange,
    retires: Option<Retired>,
) -> Result<Option<serde_json::Value>> {
    let is_needed = !keeps_entry || partitions != PartitionChange::default();
    let mut note: Note = lake.note(name, Some(Entry::Table(table)));
    (note.keeps_entry, note.partitions, note.retires) = (keeps_entry, partitions, retires);
    is_needed.then(|| note.into_value()).transpose()
}
