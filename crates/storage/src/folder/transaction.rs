//! Stages files, and commits them with the files that they replace.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use hashbrown::HashMap;
use parking_lot::Mutex;
use serde_json::Value;

use super::journal::{Added, Part, Removed};
use super::{ApplyNote, DataFile, Folder, publish};
use crate::write::{Stage, StagedFile};
use crate::{Doing, Error, Result};

/// The file whose lock shows that a staging folder's writer is alive.
pub(super) const OWNER: &str = "owner";
/// Syncs that wait together share one flush of the file system's journal.
const SYNC_THREADS: usize = 16;

type Syncer = (SyncSender<PathBuf>, JoinHandle<Result<()>>);

/// What a commit does besides adding the staged files.
#[derive(Default)]
pub struct Change {
    pub remove: Vec<DataFile>,
    /// Folders, none inside another, that other tools should see change in one step. `""` is the whole table.
    pub scopes: Vec<String>,
    pub note: Option<Value>,
}

/// Dropping it without a commit deletes what it staged.
pub struct Transaction<'a> {
    folder: &'a Folder,
    apply_note: ApplyNote<'a>,
    name: String,
    staging: PathBuf,
    _owner: File,
    added: Mutex<Vec<Added>>,
    /// Finished files are synced in the background, while the next are encoded.
    syncers: Mutex<Vec<Syncer>>,
    committed: bool,
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(folder: &'a Folder, apply_note: ApplyNote<'a>) -> Result<Self> {
        // Under the table's lock, no vacuum can find the folder before it has an owner.
        let _lock = folder.lock(apply_note)?;
        let name = uuid::Uuid::new_v4().to_string();
        let staging = folder.staging().join(&name);
        folder.disk.create_folders(&staging)?;
        let owner = folder.disk.create(&staging.join(OWNER))?;
        owner.lock().doing("lock", &staging)?;
        Ok(Self {
            folder,
            apply_note,
            name,
            staging,
            _owner: owner,
            added: Mutex::default(),
            syncers: Mutex::default(),
            committed: false,
        })
    }

    /// The files staged so far, which can be read back before they are committed.
    pub fn staged(&self) -> Result<Vec<DataFile>> {
        self.added.lock().iter().map(|added| publish::staged_file(self.folder, &self.staging, added)).collect()
    }

    fn sync_later(&self, path: PathBuf, number: usize) {
        let mut syncers = self.syncers.lock();
        if syncers.len() < SYNC_THREADS {
            let ((sender, paths), disk) = (sync_channel::<PathBuf>(1 << 12), self.folder.disk.clone());
            syncers.push((sender, std::thread::spawn(move || paths.into_iter().try_for_each(|path| disk.sync(&path)))));
        }
        // A syncer that has stopped reports its error when it is joined.
        let _ = syncers[number % syncers.len()].0.send(path);
    }

    fn wait_for_syncs(&self) -> Result<()> {
        let threads: Vec<_> = self.syncers.lock().drain(..).map(|(_, thread)| thread).collect();
        let results: Vec<_> =
            threads.into_iter().map(|thread| thread.join().unwrap_or(Err(Error::Cancelled))).collect();
        results.into_iter().collect()
    }

    /// Commits the staged files and the change that `decide` returns, which runs under the table's lock.
    /// If it returns none, nothing is committed.
    pub fn commit<E: From<Error>>(mut self, decide: impl FnOnce() -> Result<Option<Change>, E>) -> Result<bool, E> {
        self.wait_for_syncs()?;
        let _lock = self.folder.lock(self.apply_note)?;
        let Some(Change { remove, scopes, note }) = decide()? else { return Ok(false) };
        if let Some(file) = remove.iter().find(|file| !file.is_current()) {
            let path = file.location();
            return Err(Error::Conflict(format!(
                "another writer replaced {} meanwhile. Nothing was changed; retry the command.",
                path.display()
            ))
            .into());
        }
        let parts = into_parts(scopes, std::mem::take(self.added.get_mut()), remove);
        let outcome = self.folder.journal().append(self.name.clone(), parts, note, &mut self.committed);
        match outcome.and_then(|record| publish::finish(self.folder, &record, self.apply_note)) {
            Err(cause) if self.committed => {
                Err(Error::Unfinished { root: self.folder.root.clone(), cause: Box::new(cause) }.into())
            }
            other => Ok(other.map(|()| true)?),
        }
    }
}

/// Gives each file to the scope that holds it, or else to a last part with no scope.
fn into_parts(scopes: Vec<String>, added: Vec<Added>, removed: Vec<DataFile>) -> Vec<Part> {
    let positions: HashMap<&str, usize> = scopes.iter().map(String::as_str).zip(0..).collect();
    let part_of = |path: &str| {
        let mut folders = path.rmatch_indices('/').map(|(at, _)| &path[..at]).chain([""]);
        folders.find_map(|folder| positions.get(folder).copied()).unwrap_or(scopes.len())
    };
    let scoped = scopes.iter().map(|scope| Part { scope: Some(scope.clone()), ..Part::default() });
    let mut parts: Vec<_> = scoped.chain([Part::default()]).collect();
    added.into_iter().for_each(|file| parts[part_of(&file.path)].add.push(file));
    for DataFile { path, size, modified, .. } in removed {
        parts[part_of(&path)].remove.push(Removed { path, size, modified });
    }
    parts.retain(|part| !part.add.is_empty() || !part.remove.is_empty());
    parts
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        // What cannot be deleted now is cleared by the next writer.
        if !self.committed {
            let _ = self.wait_for_syncs();
            let _ = self.folder.disk.remove_tree(&self.staging);
        }
    }
}

impl Stage for Transaction<'_> {
    fn create(&self, path: &str) -> Result<Box<dyn StagedFile + '_>> {
        let mut added = self.added.lock();
        let number = added.len();
        added.push(Added { path: path.to_owned(), staged: format!("{number}.staged") });
        let location = self.staging.join(&added[number].staged);
        drop(added);
        Ok(Box::new(Staging {
            file: self.folder.disk.create(&location)?,
            transaction: self,
            location,
            number,
            size: 0,
        }))
    }
}

struct Staging<'a> {
    transaction: &'a Transaction<'a>,
    file: File,
    location: PathBuf,
    number: usize,
    size: u64,
}

impl Write for Staging<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let written = self.transaction.folder.disk.attempt("write", || self.file.write(bytes))?;
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl StagedFile for Staging<'_> {
    fn finish(self: Box<Self>) -> Result<u64> {
        self.transaction.sync_later(self.location, self.number);
        Ok(self.size)
    }
}
