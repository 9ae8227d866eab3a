//! Every call that changes the disk during a commit. Each is one step, which a test can make fail.

use std::fs::{self, DirEntry, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::error::if_present;
use crate::{Doing, Result};

/// Asked before each step, with the step's name. An error takes the place of the step.
pub type Fault = Arc<dyn Fn(&str) -> io::Result<()> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Disk {
    fault: Option<Fault>,
}

/// A missing folder has no entries.
pub fn listed(folder: &Path) -> Result<Vec<DirEntry>> {
    Ok(if_present(fs::read_dir(folder).and_then(Iterator::collect).doing("list", folder))?.unwrap_or_default())
}

pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(listed(folder)?.iter().map(DirEntry::path).collect())
}

impl Disk {
    pub fn with_fault(fault: Fault) -> Self {
        Self { fault: Some(fault) }
    }

    pub(super) fn attempt<T>(&self, action: &str, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.fault.as_ref().map_or(Ok(()), |fault| fault(action)).and_then(|()| call())
    }

    fn step<T>(&self, action: &'static str, path: &Path, call: impl FnOnce() -> io::Result<T>) -> Result<T> {
        self.attempt(action, call).doing(action, path)
    }

    pub(super) fn create_folders(&self, path: &Path) -> Result<()> {
        self.step("create the folder", path, || fs::create_dir_all(path))
    }

    pub(super) fn create(&self, path: &Path) -> Result<File> {
        self.step("create", path, || File::create(path))
    }

    pub(super) fn open_or_create(&self, path: &Path) -> Result<File> {
        self.step("create", path, || OpenOptions::new().create(true).append(true).open(path))
    }

    /// Syncs a file, or the names in a folder.
    pub(super) fn sync(&self, path: &Path) -> Result<()> {
        self.step("sync", path, || File::open(path)?.sync_all())
    }

    pub(super) fn write_synced(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.step("write", path, || fs::write(path, bytes))?;
        self.sync(path)
    }

    pub(super) fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.step("rename", from, || fs::rename(from, to))
    }

    /// Gives a file a second name. Where links cannot reach, a copy appears under that name in one step.
    pub(super) fn link(&self, from: &Path, to: &Path) -> Result<()> {
        match self.step("link", to, || fs::hard_link(from, to)) {
            Err(crate::Error::Io { cause, .. }) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(crate::Error::Io { cause, .. }) if is_unsupported(&cause) => {
                let partial = to.with_file_name("._bucketry._COPYING_");
                self.step("copy to", &partial, || {
                    fs::copy(from, &partial)?;
                    File::open(&partial)?.set_modified(from.metadata()?.modified()?)
                })?;
                self.sync(&partial)?;
                self.rename(&partial, to)
            }
            other => other,
        }
    }

    /// Swaps two folders in one step. Returns false if the file system cannot.
    pub(super) fn exchange(&self, left: &Path, right: &Path) -> Result<bool> {
        match self.attempt("exchange", || Ok(renameat_with(CWD, left, CWD, right, RenameFlags::EXCHANGE)?)) {
            Err(cause) if is_unsupported(&cause) => Ok(false),
            other => other.map(|()| true).doing("replace", right),
        }
    }

    pub(super) fn remove_file(&self, path: &Path) -> Result<()> {
        if_present(self.step("delete", path, || fs::remove_file(path))).map(drop)
    }

    pub(super) fn remove_tree(&self, path: &Path) -> Result<()> {
        // A cluster's task may still be adding files, and stops once their folder is gone.
        let is_final =
            |done: &io::Result<()>| !matches!(done, Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty);
        let remove =
            || (0..100).map(|_| fs::remove_dir_all(path)).find(is_final).unwrap_or_else(|| fs::remove_dir(path));
        if_present(self.step("delete", path, remove)).map(drop)
    }
}

fn is_unsupported(cause: &io::Error) -> bool {
    let refusals = [Errno::XDEV, Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::PERM, Errno::BUSY, Errno::ACCESS];
    cause.kind() == ErrorKind::Unsupported || Errno::from_io_error(cause).is_some_and(|code| refusals.contains(&code))
}
