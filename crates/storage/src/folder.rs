//! A table's folder: what it holds now, and how that changes all at once.
//!
//! The folder holds data files and `_SUCCESS`, and its listing is the truth. Locks, staged files and commit records
//! live in a state folder beside it. A record is the commit point: readers apply one that is not yet carried out,
//! and the next writer finishes it. `ledger` says how an object store differs.

mod disk;
mod file;
mod guard;
mod journal;
mod lease;
mod ledger;
mod leftovers;
mod listing;
mod prefix;
mod publish;
mod stager;
mod transaction;
mod uploads;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

use bucketry_layout::{names, refuse};
use bucketry_store::{Object, location, wait};
use bytes::Bytes;
pub use disk::{Disk, Fault};
pub use file::{DataFile, Fetch, Reader, SMALL_FILE, read_ahead};
pub use guard::{check_only_table_files, check_plain_folder};
use journal::{Added, Journal};
use ledger::Ledger;
pub use leftovers::Retired;
pub use listing::Listing;
pub(crate) use prefix::object;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use stager::{Staged, Stager, Ticket};
pub use transaction::{Change, Transaction};

use crate::error::if_present;
use crate::{Doing, Resources, Result};

/// The name of the folder that holds the state of the tables beside it.
pub const STATE_FOLDER: &str = "_bucketry";
const SUCCESS: &str = "_SUCCESS";

/// Carries out the note of a commit, such as a change to a catalog. It may be called again for the same note.
pub type ApplyNote<'a> = &'a (dyn Fn(&Value) -> Result<()> + Sync);

#[derive(Clone, Serialize, Deserialize)]
pub struct Folder {
    root: PathBuf,
    state: PathBuf,
    /// The partition folders that lie elsewhere. One at `""` takes all new files, and is not listed.
    mounts: BTreeMap<String, PathBuf>,
    /// The only subfolders that are listed.
    #[serde(skip)]
    only: Option<Vec<String>>,
    #[serde(skip)]
    disk: Disk,
}

/// One version of a table.
pub struct Snapshot {
    pub listing: Listing,
    /// Whether a commit was cut off. `listing` shows the table as it will be once that is finished.
    pub is_unfinished: bool,
    /// The note of that commit.
    pub note: Option<Value>,
}

/// What a vacuum did.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Cleanup {
    pub finished_commit: bool,
    pub deleted_files: u64,
    pub deleted_bytes: u64,
}

impl Cleanup {
    pub fn add(&mut self, other: &Self) {
        self.finished_commit |= other.finished_commit;
        self.deleted_files += other.deleted_files;
        self.deleted_bytes += other.deleted_bytes;
    }
}

/// A path with links resolved, so that every route to a table meets the same lock. It need not exist.
pub fn canonical(path: &Path) -> Result<PathBuf> {
    if location::is_url(path) {
        return Ok(path.to_owned());
    }
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path).doing("find", path)?.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
        if resolved.is_symlink() {
            resolved = resolved.canonicalize().doing("follow the link", &resolved)?;
        }
    }
    Ok(resolved)
}

/// A name for a canonical path, for folders that serve many tables.
pub(crate) fn flat_name(root: &Path) -> String {
    let hash = names::fingerprint(root.as_os_str().as_encoded_bytes());
    let name: String = root.file_name().unwrap_or_default().to_string_lossy().chars().take(50).collect();
    format!("{name}-{hash:016x}")
}

pub(crate) fn read_if_present(location: &Path) -> Result<Option<Bytes>> {
    match location::is_url(location) {
        true => wait(object(location)?.read()).doing("read", location),
        false => Ok(if_present(std::fs::read(location).doing("read", location))?.map(Bytes::from)),
    }
}

impl Folder {
    /// `state_dir` serves the tables that are, like itself, local or in an object store.
    pub fn new(path: &Path, state_dir: Option<&Path>, disk: Disk) -> Result<Self> {
        let root = canonical(path)?;
        let state_dir = state_dir.filter(|shared| location::is_url(shared) == location::is_url(&root));
        let state = match (state_dir, location::parent(&root).zip(root.file_name())) {
            (Some(shared), _) => canonical(shared)?.join(flat_name(&root)),
            (None, Some((parent, name))) => parent.join(STATE_FOLDER).join(name),
            (None, None) if location::is_url(&root) => root.join(STATE_FOLDER),
            (None, None) => refuse!("the root of the file system cannot be a table"),
        };
        if state_dir.is_some() && state.starts_with(&root) {
            refuse!("--state-dir must lie outside the table {}", root.display());
        }
        Ok(Self { root, state, mounts: BTreeMap::new(), only: None, disk })
    }

    /// The same table, some of whose partition folders lie elsewhere.
    pub fn with_mounts(self, mounts: BTreeMap<String, PathBuf>) -> Self {
        Self { mounts, ..self }
    }

    pub fn has_mounts(&self) -> bool {
        !self.mounts.is_empty()
    }

    /// The same table, whose next commit puts its files under another root.
    pub fn moving_to(&self, root: &Path) -> Self {
        self.clone().with_mounts([(String::new(), root.to_owned())].into())
    }

    /// The same table, of which an object store lists only these subfolders.
    pub fn only(self, folders: Vec<String>) -> Self {
        Self { only: self.is_remote().then_some(folders), ..self }
    }

    /// Whether a listing would hold a file in this folder.
    pub fn covers(&self, folder: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.iter().any(|listed| Path::new(folder).starts_with(listed)))
    }

    pub fn is_remote(&self) -> bool {
        location::is_url(&self.root)
    }

    /// The folders directly under some folders of an object store.
    pub fn subfolders(&self, folders: &[String]) -> Result<Vec<String>> {
        prefix::subfolders(&self.root, folders)
    }

    /// How a commit records a new file.
    fn place(&self, path: &str) -> Result<String> {
        let (folder, name) = names::split(path);
        let moved = self.mounts.get("").map(|root| root.join(path));
        let Some(place) = moved.or_else(|| Some(self.mounts.get(folder)?.join(name))) else { return Ok(path.into()) };
        if location::is_url(&place) != self.is_remote() {
            refuse!("cannot write {}: one commit cannot span a disk and an object store", place.display());
        }
        Ok(place.to_string_lossy().into_owned())
    }

    /// Undoes [`Folder::place`]. `None` for a file that lies in no part of the table.
    fn path_in_table(&self, recorded: &str) -> Option<String> {
        let (folder, name) = names::split(recorded);
        let mounted = || self.mounts.iter().find(|(own, place)| !own.is_empty() && *place == Path::new(folder));
        if recorded.starts_with('/') {
            mounted().map(|(own, _)| format!("{own}/{name}"))
        } else {
            Some(recorded.into())
        }
    }

    /// A file in the local folder `staging`, as the table's file at `path`.
    fn staged_file(&self, staging: &Path, added: &Added, path: &str) -> Result<DataFile> {
        let staged = DataFile::find(staging.into(), added.staged.clone())?;
        Ok(DataFile {
            staged: Some(staged.location().into()),
            mounted: (added.path != path).then(|| Path::new(&added.path).into()),
            root: self.root.as_path().into(),
            path: path.to_owned(),
            ..staged
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether Bucketry has ever written to, or adopted, this local folder.
    pub fn has_state(&self) -> bool {
        !self.is_remote() && self.state.exists()
    }

    /// Makes the state folder, so that checks of the files are remembered beside them. A read-only lake has none.
    pub fn offer_state(&self) {
        if !self.is_remote() && guard::check_writable(&self.root).is_ok() {
            let _ = self.disk.create_folders(&self.state);
        }
    }

    pub(crate) fn state(&self) -> &Path {
        &self.state
    }

    fn journal(&self) -> Journal<'_> {
        Journal::new(self)
    }

    fn staging(&self) -> PathBuf {
        self.state.join("staging")
    }

    /// The files that are in the folder now, whatever commit is under way.
    pub fn list(&self, resources: &Resources) -> Result<Listing> {
        let mut listing = match &self.only {
            Some(only) => prefix::list(&self.root, Some(only))?,
            None => listing::list(&self.root, resources)?,
        };
        let mounts: Vec<_> =
            self.mounts.iter().filter(|(folder, _)| !folder.is_empty() && self.covers(folder)).collect();
        if mounts.is_empty() {
            return Ok(listing);
        }
        listing.exists = true;
        listing.files.retain(|file| file.folder().is_empty() || !self.mounts.contains_key(file.folder()));
        for (folder, files) in
            resources.map(mounts, |(folder, place)| Ok((folder, listing::list(place, resources)?.files)))?
        {
            listing.files.extend(files.into_iter().filter(|file| file.folder().is_empty()).map(|file| DataFile {
                mounted: Some(file.location().into()),
                root: self.root.as_path().into(),
                path: format!("{folder}/{}", file.path),
                ..file
            }));
        }
        listing.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(listing)
    }

    /// The latest committed version. It needs no write access.
    pub fn snapshot(&self, resources: &Resources) -> Result<Snapshot> {
        if self.is_remote() {
            return Ledger(self).snapshot(resources);
        }
        for _ in 0..3 {
            let before = self.journal().head()?;
            if before.is_pending {
                break;
            }
            let listing = self.list(resources);
            if self.journal().head()? == before {
                return Ok(Snapshot { listing: listing?, is_unfinished: false, note: None });
            }
        }
        // A live writer holds the lock until it has finished, so a record found under the lock was cut off.
        let path = self.state.join("lock");
        let lock = File::open(&path).doing("open", &path)?;
        lock.lock_shared().doing("lock", &path)?;
        let mut listing = self.list(resources)?;
        let record = self.journal().pending()?;
        if let Some(record) = &record {
            publish::preview(self, record, &mut listing)?;
        }
        Ok(Snapshot { listing, is_unfinished: record.is_some(), note: record.and_then(|record| record.note) })
    }

    /// Waits for the table's lock, and finishes a commit that was cut off.
    fn lock(&self, apply_note: ApplyNote) -> Result<(File, bool)> {
        self.disk.create_folders(&self.staging())?;
        let path = self.state.join("lock");
        let lock = self.disk.open_or_create(&path)?;
        lock.lock().doing("lock", &path)?;
        let pending = self.journal().pending()?;
        if let Some(record) = &pending {
            publish::finish(self, record, apply_note)?;
        }
        Ok((lock, pending.is_some()))
    }

    /// Finishes a commit that was cut off, and deletes what dead writers staged.
    pub fn vacuum(&self, apply_note: ApplyNote, resources: &Resources) -> Result<Cleanup> {
        if self.is_remote() {
            return Ledger(self).vacuum(apply_note, resources);
        }
        if !self.has_state() {
            return Ok(Cleanup::default());
        }
        let (_lock, finished_commit) = self.lock(apply_note)?;
        let mut cleanup = Cleanup { finished_commit, ..Cleanup::default() };
        for folder in self.abandoned()? {
            let sizes = disk::entries(&folder)?
                .into_iter()
                .filter_map(|path| Some(path.metadata().ok()?.len()).filter(|&size| size > 0));
            sizes.for_each(|size| {
                (cleanup.deleted_files, cleanup.deleted_bytes) =
                    (cleanup.deleted_files + 1, cleanup.deleted_bytes + size)
            });
            self.disk.remove_tree(&folder)?;
        }
        Ok(cleanup)
    }

    /// The staging folders whose writers are gone.
    pub fn abandoned(&self) -> Result<Vec<PathBuf>> {
        if self.is_remote() {
            return Ok(Ledger(self).abandoned()?.into_iter().map(|name| self.staging().join(name)).collect());
        }
        let mut abandoned = Vec::new();
        for folder in disk::entries(&self.staging())? {
            let path = folder.join(transaction::OWNER);
            if if_present(File::open(&path).doing("open", &path))?.is_none_or(|owner| owner.try_lock_shared().is_ok()) {
                abandoned.push(folder);
            }
        }
        Ok(abandoned)
    }

    /// Starts a change.
    pub fn begin<'a>(&'a self, apply_note: ApplyNote<'a>, resources: &'a Resources) -> Result<Transaction<'a>> {
        if self.state.starts_with(&self.root) {
            refuse!(
                "{} is a whole bucket, which has no room beside it for a table's state. Pass --state-dir, or use a prefix.",
                self.root.display()
            );
        }
        guard::check_writable(&self.root)?;
        Transaction::begin(self, apply_note, resources)
    }

    /// Marks the folder as a table that is complete.
    pub fn seal(&self) -> Result<()> {
        if self.is_remote() {
            return Ledger(self).seal();
        }
        self.disk.create_folders(&self.root)?;
        self.disk.open_or_create(&self.root.join(SUCCESS)).map(drop)
    }

    /// Removes the folder of a dropped table, unless it holds something that is not the table's.
    pub fn remove_if_empty(&self) -> Result<()> {
        if self.is_remote() {
            let markers = [self.root.join(SUCCESS), self.state.join(crate::facts::FILE)];
            let markers = markers.iter().map(|marker| object(marker)).collect::<Result<_>>()?;
            return wait(Object::delete_all(markers)).doing("delete", &self.root);
        }
        self.disk.remove_file(&self.root.join(SUCCESS))?;
        self.disk.remove_file(&self.root.join(format!(".{SUCCESS}.crc")))?;
        let _ = std::fs::remove_dir(&self.root);
        Ok(())
    }
}
