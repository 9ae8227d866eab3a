//! What a write removes and records. It is decided under the table's lock, against what other writers did meanwhile.

use std::collections::BTreeSet;

use bucketry_catalog::{Entry, TableDefinition};
use bucketry_layout::SaveMode;
use bucketry_storage::dataset::{Columns, Partitions};
use bucketry_storage::folder::{Change, DataFile, Snapshot};
use bucketry_storage::write::WrittenFile;

use super::prepare::Prepared;
use crate::lake::Target;
use crate::table::Version;
use crate::{Error, Lake, Result};

impl Prepared<'_> {
    fn definition(&self) -> TableDefinition {
        match &self.existing.definition {
            Some(known) if self.mode != SaveMode::Overwrite => known.clone(),
            known => {
                let is_external = matches!(self.existing.target, Target::Path(_))
                    || self.extras.location.is_some()
                    || known.as_ref().is_some_and(|known| known.location.is_some());
                let location = is_external.then(|| self.existing.folder.root().to_owned());
                TableDefinition { location, fields: self.plan.fields.clone(), layout: self.plan.layout.clone() }
            }
        }
    }

    /// The table's definition and files now.
    fn current(&self, lake: &Lake) -> Result<(Option<TableDefinition>, Vec<DataFile>)> {
        let (target, folder) = (&self.existing.target, &self.existing.folder);
        let only_adds = self.mode == SaveMode::Append;
        let definition = match target {
            Target::Table(name) => match lake.catalog().get(name)? {
                Some(Entry::Table(definition)) if only_adds => return Ok((Some(definition), Vec::new())),
                Some(Entry::Table(definition)) => Some(definition),
                Some(Entry::View(_)) => return Err(self.conflict()),
                None => None,
            },
            Target::Path(_) => None,
        };
        let listing = folder.list(lake.resources())?;
        let files = listing.files.clone();
        if matches!(target, Target::Table(_)) || files == self.existing.files {
            return Ok((
                if matches!(target, Target::Table(_)) { definition } else { self.existing.definition.clone() },
                files,
            ));
        }
        let version = Version {
            folder: folder.clone(),
            definition,
            snapshot: Snapshot { listing, is_unfinished: false, note: None },
        };
        Ok(((!files.is_empty()).then(|| version.open(lake, target)).transpose()?.map(|table| table.definition), files))
    }

    fn conflict(&self) -> Error {
        Error::Conflict(format!(
            "another writer changed {} during this write. Nothing was changed; retry the command.",
            self.existing.target
        ))
    }

    /// `None` if the mode says to leave a table that has appeared meanwhile.
    pub fn change(&self, lake: &Lake, written: &[WrittenFile]) -> Result<Option<Change>> {
        let (before, after) = (self.existing.definition.as_ref(), self.definition());
        let (current, files) = self.current(lake)?;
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

        let mut change = Change::default();
        if self.mode == SaveMode::Overwrite || current.is_none() {
            if files != self.existing.files {
                return Err(self.conflict());
            }
            (change.remove, change.scopes) = (files, vec![String::new()]);
        } else if self.mode == SaveMode::OverwritePartitions {
            let folders: BTreeSet<&str> =
                written.iter().map(|file| file.path.rsplit_once('/').map_or("", |(folder, _)| folder)).collect();
            change.remove = self.replaced(&files, &folders, lake)?;
            if change.remove != self.replaced(&self.existing.files, &folders, lake)? {
                return Err(self.conflict());
            }
            change.scopes = folders.into_iter().map(str::to_owned).collect();
        }
        if let (Target::Table(name), true) = (
            &self.existing.target,
            current.is_none() || (self.mode == SaveMode::Overwrite && current != Some(after.clone())),
        ) {
            change.note = Some(lake.note(name, Some(Entry::Table(after)))?);
        }
        Ok(Some(change))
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
