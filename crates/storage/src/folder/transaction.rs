//! Commits staged files, with the files that they replace.

use std::fs::File;

use hashbrown::{HashMap, HashSet};
use serde_json::Value;

use super::journal::{Added, Part, Record, Removed};
use super::lease::Lease;
use super::ledger::Ledger;
use super::{ApplyNote, DataFile, Folder, Staged, Ticket, publish};
use crate::{Doing, Error, Resources, Result};

/// The file that shows that a staging folder's writer is alive.
pub(super) const OWNER: &str = "owner";

/// What a commit does besides adding the staged files.
#[derive(Default)]
pub struct Change {
    pub remove: Vec<DataFile>,
    /// Folders, none inside another, that other tools should see change in one step. `""` is the whole table.
    pub scopes: Vec<String>,
    pub note: Option<Value>,
}

/// Dropping it without a commit deletes what was staged for it.
pub struct Transaction<'a> {
    folder: &'a Folder,
    apply_note: ApplyNote<'a>,
    resources: &'a Resources,
    name: String,
    _owner: (Option<File>, Option<Lease>),
    /// Whether a record points to the staging folder, which is then for whoever ends that record to clear.
    is_recorded: bool,
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(folder: &'a Folder, apply_note: ApplyNote<'a>, resources: &'a Resources) -> Result<Self> {
        let name = uuid::Uuid::new_v4().to_string();
        let staging = folder.staging().join(&name);
        let owner = if folder.is_remote() {
            (None, Some(Lease::take(&staging, &name)?))
        } else {
            // Under the table's lock, no vacuum can find the folder before it has an owner.
            let _lock = folder.lock(apply_note)?;
            folder.disk.create_folders(&staging)?;
            let owner = folder.disk.create(&staging.join(OWNER))?;
            owner.lock().doing("lock", &staging)?;
            (Some(owner), None)
        };
        Ok(Self { folder, apply_note, resources, name, _owner: owner, is_recorded: false })
    }

    pub fn ticket(&self) -> Ticket {
        Ticket { folder: self.folder.clone(), name: self.name.clone() }
    }

    /// Commits `staged` and the change that `decide` returns. No other commit comes between the two: where one tries
    /// to, `decide` is asked again. If it returns none, nothing is committed.
    pub fn commit<E: From<Error>>(
        mut self,
        staged: Vec<Staged>,
        decide: impl Fn() -> Result<Option<Change>, E>,
    ) -> Result<bool, E> {
        let added: Vec<_> = staged.into_iter().flat_map(|staged| staged.0).collect();
        let (folder, mut committed) = (self.folder, false);
        let outcome = if folder.is_remote() {
            let ledger = Ledger(folder);
            loop {
                let number = ledger.settle(self.apply_note, self.resources)?.0 + 1;
                let Some(change) = decide()? else { return Ok(false) };
                let record = self.record(number, &added, change)?;
                if ledger.claim(&record)? {
                    self.is_recorded = true;
                    break ledger.publish(&record, self.apply_note, &mut committed);
                }
            }
        } else {
            let _lock = folder.lock(self.apply_note)?;
            let Some(change) = decide()? else { return Ok(false) };
            let record = self.record(folder.journal().head()?.number + 1, &added, change)?;
            let appended = folder.journal().append(&record, &mut committed);
            self.is_recorded = committed;
            appended.and_then(|()| publish::finish(folder, &record, self.apply_note))
        };
        match outcome {
            Err(cause) if committed => Err(Error::Unfinished { root: folder.root.clone(), cause: cause.into() }.into()),
            other => Ok(other.map(|()| true)?),
        }
    }

    fn record(&self, number: u64, added: &[Added], Change { remove, scopes, note }: Change) -> Result<Record> {
        let changed = if self.folder.is_remote() && !remove.is_empty() {
            let listing = self.folder.list(self.resources)?;
            let present: HashSet<_> = listing.files.iter().map(|file| (file.recorded(), file.modified)).collect();
            remove.iter().find(|file| !present.contains(&(file.recorded(), file.modified)))
        } else {
            remove.iter().find(|file| !file.location().metadata().is_ok_and(|now| file.matches(&now)))
        };
        if let Some(file) = changed {
            return Err(Error::Conflict(format!(
                "another writer replaced {} meanwhile. Nothing was changed; retry the command.",
                file.location().display()
            )));
        }
        Ok(Record::new(number, self.name.clone(), into_parts(scopes, added, &remove), note))
    }
}

/// Gives each file to the scope that holds it, or else to a last part with no scope.
fn into_parts(scopes: Vec<String>, added: &[Added], removed: &[DataFile]) -> Vec<Part> {
    let positions: HashMap<&str, usize> = scopes.iter().map(String::as_str).zip(0..).collect();
    let part_of = |path: &str| {
        let mut folders = path.rmatch_indices('/').map(|(at, _)| &path[..at]).chain([""]);
        let scope = folders.find_map(|folder| positions.get(folder).copied());
        scope.filter(|_| !path.starts_with('/')).unwrap_or(scopes.len())
    };
    let scoped = scopes.iter().map(|scope| Part { scope: Some(scope.clone()), ..Part::default() });
    let mut parts: Vec<_> = scoped.chain([Part::default()]).collect();
    added.iter().for_each(|file| parts[part_of(&file.path)].add.push(file.clone()));
    removed.iter().for_each(|file| parts[part_of(file.recorded())].remove.push(Removed::from(file)));
    parts.retain(|part| !part.add.is_empty() || !part.remove.is_empty());
    parts
}

impl Drop for Transaction<'_> {
    /// What cannot be deleted now is cleared by the next writer.
    fn drop(&mut self) {
        match (self.is_recorded, self.folder.is_remote()) {
            (true, _) => {}
            (false, true) => drop(Ledger(self.folder).clear(&self.name, &HashSet::new())),
            (false, false) => drop(self.folder.disk.remove_tree(&self.folder.staging().join(&self.name))),
        }
    }
}
