//! What a write's target holds when the write begins, and whether the save mode lets the write go on.

use arrow::datatypes::{FieldRef, Fields};
use bucketry_catalog::TableDefinition;
use bucketry_layout::{SaveMode, refuse, types};
use bucketry_storage::folder::{DataFile, Folder, check_only_table_files};

use super::{Extras, WriteOptions};
use crate::table::{Table, Version};
use crate::target::Target;
use crate::{Error, Lake, Result};

/// A write's target as it was when the write began.
pub(super) struct Existing {
    pub target: Target,
    pub folder: Folder,
    pub definition: Option<TableDefinition>,
    pub files: Vec<DataFile>,
    /// A file of a bare path that is named as a bucket of an unknown key.
    pub unknown_bucket: Option<String>,
}

impl Existing {
    /// Refuses to replace a table from a reading of itself that left something out. `is_copy` says that the user
    /// expects every column.
    pub fn check_replaceable_from(&self, read: &Table, is_copy: bool, lake: &Lake) -> Result<()> {
        let (target, dataset) = (&self.target, &read.dataset);
        if read.folder.root() != self.folder.root() {
            return Ok(());
        }
        if let Some(file) = dataset.unread.first() {
            refuse!(
                "cannot overwrite {target} from itself: {} is not read, and would be deleted. Move it first.",
                file.path
            );
        }
        for (member, shape) in dataset.shapes().filter(|_| is_copy) {
            let is_kept = |column: &&FieldRef| {
                let declared = types::position(&dataset.fields, column.name()).map(|at| dataset.fields[at].data_type());
                declared.is_some_and(|declared| !declared.is_nested() || types::widens(column.data_type(), declared))
            };
            if let Some(lost) = shape.fields.iter().find(|column| !is_kept(column)) {
                let (file, root) = (&member.file.path, self.folder.root().display());
                refuse!(
                    "cannot overwrite {target} from itself: it would lose column '{}' of {file}. Use {root} as the source.",
                    lost.name()
                );
            }
        }
        if is_copy {
            dataset.check_nothing_is_hidden(lake.resources())?;
        }
        let known: hashbrown::HashSet<_> =
            dataset.members.iter().map(|member| (&member.file.path, member.file.size)).collect();
        if self.files.iter().any(|file| read.folder.covers(file.folder()) && !known.contains(&(&file.path, file.size)))
        {
            return Err(Error::Conflict(format!(
                "{target} changed after it was read. Nothing was changed; retry the command."
            )));
        }
        Ok(())
    }

    /// The columns whose types text files are to take.
    pub fn known_fields(&self, mode: SaveMode) -> Fields {
        let Some(TableDefinition { fields, layout, .. }) = &self.definition else { return Fields::empty() };
        let places_rows = |name: &String| layout.partition_by.contains(name) || layout.bucket_columns().contains(name);
        fields.iter().filter(|field| mode != SaveMode::Overwrite || places_rows(field.name())).cloned().collect()
    }
}

impl Lake {
    /// `None` if the mode says to leave the target alone.
    pub(super) fn existing(
        &self,
        target: &Target,
        options: &WriteOptions,
        extras: &Extras,
    ) -> Result<Option<Existing>> {
        let place = extras.location.clone().map_or_else(|| target.clone(), Target::Path);
        if !options.dry_run {
            self.recover(&place)?;
        }
        let mut version = self.version(target)?;
        if let Some(location) = &extras.location {
            let Version { folder, listing, .. } = self.version(&place)?;
            if version.definition.as_ref().is_some_and(|_| version.folder.root() != folder.root())
                && options.mode == SaveMode::Overwrite
            {
                refuse!(
                    "{target} lies at {}, not at {}. Drop it first to move it.",
                    version.folder.root().display(),
                    location.display()
                );
            }
            version = Version { folder, listing, ..version };
        }
        let (is_path, listing) = (matches!(target, Target::Path(_)), &version.listing);
        let is_folder = listing.exists && !listing.is_file;
        match options.mode {
            _ if version.definition.is_none() && !(is_path && listing.exists) => {}
            SaveMode::Ignore => return Ok(None),
            SaveMode::Error if extras.is_rewrite => refuse!("{target} already exists. Choose another --to."),
            SaveMode::Error => {
                refuse!("{target} already exists. Choose --mode append, overwrite, overwrite-partitions or ignore.")
            }
            _ => {}
        }
        target.check_writable(version.definition.as_ref())?;
        let (folder, files) = (version.folder.clone(), listing.files.clone());
        if !is_path && version.definition.is_none() && !files.is_empty() {
            let root = folder.root().display();
            refuse!(
                "cannot create {target}: its folder {root} already holds files. Register them with: bucketry adopt {root} --as {target}"
            );
        }
        if is_folder && (is_path || options.mode != SaveMode::Append) {
            check_only_table_files(folder.root(), listing)?;
        }
        let mut existing = Existing {
            target: target.clone(),
            folder,
            definition: version.definition.clone(),
            files,
            unknown_bucket: None,
        };
        if is_path && !existing.files.is_empty() && is_folder {
            let table = version.open(self, target);
            let table = match table {
                Err(Error::Invalid(_)) if options.mode == SaveMode::Overwrite && options.in_place => {
                    return Ok(Some(existing));
                }
                Ok(table) if options.mode != SaveMode::Overwrite => {
                    Table { dataset: table.dataset.undamaged()?, ..table }
                }
                other => other?,
            };
            let unknown = table.dataset.bucket_named_file().filter(|_| table.definition.layout.buckets.is_none());
            existing.unknown_bucket = unknown.map(|file| file.path.clone());
            existing.definition = Some(table.definition);
        }
        Ok(Some(existing))
    }
}
