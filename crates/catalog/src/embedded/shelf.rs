//! Small files that are read, created and replaced whole, on disk or in an object store.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bucketry_store::{Object, wait};
use tempfile::NamedTempFile;

pub trait Shelf: Send + Sync {
    /// The names of the files and folders in a folder. A missing one has none.
    fn names(&self, folder: &Path) -> io::Result<Vec<String>>;
    fn create_folder(&self, folder: &Path) -> io::Result<()>;
    fn remove_folder(&self, folder: &Path) -> io::Result<()>;
    fn read(&self, file: &Path) -> io::Result<Option<Vec<u8>>>;
    /// Returns false, changing nothing, if the name is taken.
    fn create(&self, file: &Path, bytes: Vec<u8>) -> io::Result<bool>;
    /// Replaces or removes a file in one step.
    fn set(&self, file: &Path, bytes: Option<Vec<u8>>) -> io::Result<()>;
}

pub struct OnDisk;

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(None) } else { Err(cause) })
}

/// Syncs the nearest `count` folders above a path.
fn sync_above(path: &Path, count: usize) -> io::Result<()> {
    let sync = |folder| unless_missing(File::open(folder).and_then(|folder| folder.sync_all())).map(drop);
    path.ancestors().skip(1).take(count).try_for_each(sync)
}

/// A synced file beside `file`, under a name that no entry has.
fn draft(file: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let folder = file.parent().ok_or(ErrorKind::NotFound)?;
    let mut draft = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all().map(|()| draft)
}

impl Shelf for OnDisk {
    fn names(&self, folder: &Path) -> io::Result<Vec<String>> {
        let entries = unless_missing(fs::read_dir(folder))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        if folder.is_dir() { Ok(()) } else { fs::create_dir_all(folder).and_then(|()| sync_above(folder, 2)) }
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        // An entry that was created meanwhile stays, and the folder with it.
        for draft in self.names(folder)?.iter().filter(|name| name.starts_with('.')) {
            unless_missing(fs::remove_file(folder.join(draft)))?;
        }
        unless_missing(fs::remove_dir(folder)).and_then(|_| sync_above(folder, 1))
    }

    fn read(&self, file: &Path) -> io::Result<Option<Vec<u8>>> {
        unless_missing(fs::read(file))
    }

    fn create(&self, file: &Path, bytes: Vec<u8>) -> io::Result<bool> {
        match draft(file, &bytes)?.persist_noclobber(file) {
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            outcome => outcome.map_err(io::Error::from).and_then(|_| sync_above(file, 1)).map(|()| true),
        }
    }

    fn set(&self, file: &Path, bytes: Option<Vec<u8>>) -> io::Result<()> {
        match bytes {
            Some(bytes) => drop(draft(file, &bytes)?.persist(file)?),
            None => drop(unless_missing(fs::remove_file(file))?),
        }
        sync_above(file, 1)
    }
}

pub struct InStore;

/// Keeps an empty folder in listings.
const MARKER: &str = "_folder";

impl Shelf for InStore {
    fn names(&self, folder: &Path) -> io::Result<Vec<String>> {
        let (objects, folders) = wait(Object::at(folder)?.children())?;
        Ok(objects.into_iter().map(|meta| meta.path).chain(folders).collect())
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.set(&folder.join(MARKER), Some(Vec::new()))
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        self.set(&folder.join(MARKER), None)
    }

    fn read(&self, file: &Path) -> io::Result<Option<Vec<u8>>> {
        Ok(wait(Object::at(file)?.read())?.map(Vec::from))
    }

    fn create(&self, file: &Path, bytes: Vec<u8>) -> io::Result<bool> {
        Ok(wait(Object::at(file)?.create(bytes.clone().into()))?.is_some_and(|held| held == bytes))
    }

    fn set(&self, file: &Path, bytes: Option<Vec<u8>>) -> io::Result<()> {
        Ok(match (Object::at(file)?, bytes) {
            (object, Some(bytes)) => wait(object.write(bytes.into())),
            (object, None) => wait(Object::delete_all(vec![object])),
        }?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_goes_with_its_drafts_but_not_with_an_entry() {
        let warehouse = tempfile::tempdir().unwrap();
        let (folder, entry) = (warehouse.path().join("bank"), warehouse.path().join("bank/late.json"));
        OnDisk.create_folder(&folder).unwrap();
        draft(&entry, b"{").unwrap().keep().unwrap();
        assert!(OnDisk.create(&entry, b"{}".into()).unwrap());
        assert!(OnDisk.remove_folder(&folder).is_err() && entry.exists());
        OnDisk.set(&entry, None).unwrap();
        OnDisk.remove_folder(&folder).unwrap();
        assert!(!folder.exists());
    }
}
