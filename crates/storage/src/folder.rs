//! A table's folder: what it holds now, and how that changes all at once.
//!
//! The folder holds data files and `_SUCCESS`, and its listing is the truth. Locks, staged files and commit records
//! live in a state folder beside it. A record is the commit point: readers apply one that is not yet carried out,
//! and the next writer finishes it.

mod disk;
mod guard;
mod journal;
mod listing;
mod publish;
mod transaction;

use std::fs::File;
use std::path::{Component, Path, PathBuf};

pub use disk::{Disk, Fault};
pub use guard::{check_only_table_files, check_plain_folder};
use journal::Journal;
pub use listing::{DataFile, Listing};
use serde_json::Value;
pub use transaction::{Change, Transaction};

use crate::error::if_present;
use crate::{Doing, Resources, Result};

/// The name of the folder that holds the state of the tables beside it.
pub const STATE_FOLDER: &str = "_bucketry";
const SUCCESS: &str = "_SUCCESS";

/// Carries out the note of a commit, such as a change to a catalog. It may be called again for the same note.
pub type ApplyNote<'a> = &'a (dyn Fn(&Value) -> Result<()> + Sync);

#[derive(Clone)]
pub struct Folder {
    root: PathBuf,
    state: PathBuf,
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

/// A path with links resolved, so that every route to a table meets the same lock. It need not exist.
pub fn canonical(path: &Path) -> Result<PathBuf> {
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
    let hash = root
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let name: String = root.file_name().unwrap_or_default().to_string_lossy().chars().take(50).collect();
    format!("{name}-{hash:016x}")
}

impl Folder {
    pub fn new(path: &Path, state_dir: Option<&Path>, disk: Disk) -> Result<Self> {
        let root = canonical(path)?;
        let state = match (state_dir, root.parent().zip(root.file_name())) {
            (Some(shared), _) => canonical(shared)?.join(flat_name(&root)),
            (None, Some((parent, name))) => parent.join(STATE_FOLDER).join(name),
            (None, None) => bucketry_layout::refuse!("the root of the file system cannot be a table"),
        };
        if state.starts_with(&root) {
            bucketry_layout::refuse!("--state-dir must lie outside the table {}", root.display());
        }
        Ok(Self { root, state, disk })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether Bucketry has ever written to, or adopted, this folder.
    pub fn has_state(&self) -> bool {
        self.state.exists()
    }

    /// Makes the state folder, so that checks of the files are remembered beside them. A read-only lake has none.
    pub fn offer_state(&self) {
        if guard::check_writable(&self.root).is_ok() {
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
        listing::list(&self.root, resources)
    }

    /// The latest committed version. It needs no write access.
    pub fn snapshot(&self, resources: &Resources) -> Result<Snapshot> {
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
    pub fn vacuum(&self, apply_note: ApplyNote) -> Result<Cleanup> {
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
        let mut abandoned = Vec::new();
        for folder in disk::entries(&self.staging())? {
            let path = folder.join(transaction::OWNER);
            if if_present(File::open(&path).doing("open", &path))?.is_none_or(|owner| owner.try_lock_shared().is_ok()) {
                abandoned.push(folder);
            }
        }
        Ok(abandoned)
    }

    /// Starts a change, after clearing what earlier ones left.
    pub fn begin<'a>(&'a self, apply_note: ApplyNote<'a>) -> Result<Transaction<'a>> {
        guard::check_writable(&self.root)?;
        self.vacuum(apply_note)?;
        Transaction::begin(self, apply_note)
    }

    /// Removes the folder of a dropped table, unless it holds something that is not the table's.
    pub fn remove_if_empty(&self) -> Result<()> {
        self.disk.remove_file(&self.root.join(SUCCESS))?;
        self.disk.remove_file(&self.root.join(format!(".{SUCCESS}.crc")))?;
        let _ = std::fs::remove_dir(&self.root);
        Ok(())
    }
}
