//! Puts files where a transaction can commit them. A transaction has one stager, and each task of a cluster another.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use bucketry_store::location;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::journal::Added;
use super::uploads::{Upload, Uploads};
use super::{DataFile, Folder};
use crate::write::{Stage, StagedFile};
use crate::{Doing, Error, Resources, Result};

/// Syncs that wait together share one flush of the file system's journal.
const SYNC_THREADS: usize = 16;
/// A large file is also synced each time that it has grown by this much, so that little is left to wait for at its end.
const SYNC_BYTES: u64 = 16 << 20;

type Syncer = (SyncSender<PathBuf>, JoinHandle<Result<()>>);

/// Lets another process stage files for a transaction.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub(super) folder: Folder,
    pub(super) name: String,
}

/// Files that are whole and durable, and wait for a commit.
#[derive(Default, Serialize, Deserialize)]
pub struct Staged(pub(super) Vec<Added>);

pub struct Stager {
    folder: Folder,
    staging: PathBuf,
    /// Keeps the staged names of two stagers apart.
    prefix: String,
    /// Each with its path in the table.
    added: Mutex<Vec<(String, Added)>>,
    /// Finished files are synced in the background, while the next are encoded.
    syncers: Mutex<Vec<Syncer>>,
    uploads: Uploads,
    sent: Mutex<Vec<(usize, Upload)>>,
    /// An uncompleted upload cannot be read, so files that are to be read back are also kept here.
    copies: Option<TempDir>,
}

impl Ticket {
    /// With `reads_back`, [`Stager::read_back`] works in an object store too.
    pub fn stager(&self, reads_back: bool, resources: &Resources) -> Result<Stager> {
        let copies = (reads_back && self.folder.is_remote()).then(|| tempfile::tempdir_in(&resources.temp_dir));
        Ok(Stager {
            folder: self.folder.clone(),
            staging: self.folder.staging().join(&self.name),
            prefix: format!("{:08x}", fastrand::Rng::with_seed(uuid::Uuid::new_v4().as_u64_pair().1).u32(..)),
            added: Mutex::default(),
            syncers: Mutex::default(),
            uploads: Uploads::new(resources.memory),
            sent: Mutex::default(),
            copies: copies.transpose().doing("write (see --temp-dir) to", &resources.temp_dir)?,
        })
    }
}

impl Stager {
    fn local_folder(&self) -> &Path {
        self.copies.as_ref().map_or(&self.staging, |copies| copies.path())
    }

    /// The finished files, which can be read before they are committed.
    pub fn read_back(&self) -> Result<Vec<DataFile>> {
        let file = |(path, added): &(String, Added)| self.folder.staged_file(self.local_folder(), added, path);
        self.added.lock().iter().map(file).collect()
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

    /// Waits until every file is durable.
    pub fn finish(mut self) -> Result<Staged> {
        self.wait_for_syncs()?;
        let mut added: Vec<_> = self.added.get_mut().drain(..).map(|(_, added)| added).collect();
        for (number, upload) in self.sent.get_mut().iter() {
            added[*number].upload = Some(upload.receipt(&location::join(&self.folder.root, &added[*number].path))?);
        }
        Ok(Staged(added))
    }
}

impl Drop for Stager {
    fn drop(&mut self) {
        let _ = self.wait_for_syncs();
    }
}

impl Stage for Stager {
    fn create(&self, path: &str) -> Result<Box<dyn StagedFile + '_>> {
        let (recorded, is_remote) = (self.folder.place(path)?, self.folder.is_remote());
        let mut added = self.added.lock();
        let (number, staged) = (added.len(), format!("{}-{}.staged", self.prefix, added.len()));
        added.push((path.to_owned(), Added { path: recorded.clone(), staged: staged.clone(), upload: None }));
        drop(added);
        let (target, local) = (location::join(&self.folder.root, &recorded), self.local_folder().join(&staged));
        Ok(Box::new(Staging {
            file: (!is_remote || self.copies.is_some()).then(|| self.folder.disk.create(&local)).transpose()?,
            upload: is_remote
                .then(|| self.uploads.start(&target, &recorded, &self.staging.join(staged)))
                .transpose()?,
            stager: self,
            location: if is_remote { target } else { local },
            number,
            size: 0,
        }))
    }
}

struct Staging<'a> {
    stager: &'a Stager,
    file: Option<File>,
    upload: Option<Upload>,
    location: PathBuf,
    number: usize,
    size: u64,
}

impl Write for Staging<'_> {
    fn write(&mut self, mut bytes: &[u8]) -> std::io::Result<usize> {
        if let Some(upload) = &mut self.upload {
            bytes = &bytes[..self.stager.uploads.write(upload, bytes)?];
        }
        if let Some(file) = &mut self.file {
            self.stager.folder.disk.attempt("write", || file.write_all(bytes))?;
        }
        self.size += bytes.len() as u64;
        if self.upload.is_none() && self.size % SYNC_BYTES < bytes.len() as u64 {
            self.stager.sync_later(self.location.clone(), self.number);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl StagedFile for Staging<'_> {
    fn finish(self: Box<Self>) -> Result<u64> {
        match self.upload {
            Some(mut upload) => {
                self.stager.uploads.send(&mut upload).doing("write", &self.location)?;
                self.stager.sent.lock().push((self.number, upload));
            }
            None => self.stager.sync_later(self.location, self.number),
        }
        Ok(self.size)
    }
}
