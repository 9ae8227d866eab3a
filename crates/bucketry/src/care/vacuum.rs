//! `vacuum`: clears what is no longer, or never was, part of a table.

use std::path::PathBuf;

use bucketry_layout::{names, refuse};
use bucketry_storage::folder::{Cleanup, STATE_FOLDER};

use crate::target::Target;
use crate::{Lake, Result};

/// Files and folders that were moved out of a table.
#[derive(Debug, Clone, Default)]
pub struct Quarantined {
    /// Relative to the table.
    pub paths: Vec<String>,
    /// Where they now lie, if there are any.
    pub folder: Option<PathBuf>,
}

impl Lake {
    /// Finishes a commit that was cut off, and deletes what dead writers left and the folders that the table has left.
    pub fn vacuum(&self, target: &str) -> Result<Cleanup> {
        let (target, apply_note, resources) =
            (self.target(target)?, |note: &_| self.apply_note(note), self.resources());
        let mut cleanup = self.recover(&target)?;
        // Finishing a commit may have moved the table.
        let folder = self.locate(&target)?.folder;
        if let Some(retired) = folder.retired()? {
            cleanup.add(&retired.folder.vacuum(&apply_note, resources)?);
            cleanup.add(&folder.delete_retired(resources)?);
        }
        if cleanup == Cleanup::default() && !folder.has_state() {
            let version = self.version(&target)?;
            if version.definition.is_none() && !(version.listing.exists && matches!(target, Target::Path(_))) {
                version.open(self, &target)?;
            }
        }
        Ok(cleanup)
    }

    /// Finishes a commit that was cut off, and deletes what dead writers staged. That may change the catalog's entry.
    pub(crate) fn recover(&self, target: &Target) -> Result<Cleanup> {
        let folder = self.locate(target)?.folder;
        Ok(folder.vacuum(&|note| self.apply_note(note), self.resources())?)
    }

    /// Moves stray, empty and damaged files into the table's state folder. It deletes nothing.
    pub fn quarantine(&self, target: &str) -> Result<Quarantined> {
        let target = self.target(target)?;
        let examined = self.examine(&target, self.locate(&target)?, None)?;
        let (table, damaged) = (&examined.table, examined.damaged.iter().map(|(path, _)| path));
        target.check_writable(Some(&table.definition))?;
        let mut paths: Vec<_> = examined.stray.iter().chain(&examined.empty).chain(damaged).cloned().collect();
        let holds_tables = paths.iter().any(|path| names::split(path).1 == STATE_FOLDER);
        if holds_tables || examined.is_file || (matches!(target, Target::Path(_)) && table.dataset.members.is_empty()) {
            refuse!("{target} does not look like the folder of one table. Nothing was moved.");
        }
        for (file, _) in table.dataset.damaged.iter().filter(|(file, _)| file.mounted.is_some()) {
            self.warn(format!("{} lies outside the table's folder. Move it yourself.", file.location().display()));
            paths.retain(|path| *path != file.path);
        }
        let folder = (!paths.is_empty()).then(|| table.folder.quarantine(&paths)).transpose()?;
        Ok(Quarantined { paths, folder })
    }
}
