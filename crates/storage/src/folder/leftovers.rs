//! What only an explicit vacuum touches: the folder that a table has moved out of, and files that are no data.

use std::path::PathBuf;

use bucketry_layout::{names, refuse};
use bucketry_store::{Object, wait, wait_for_all};
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::journal::Removed;
use super::prefix::object;
use super::{Change, Cleanup, DataFile, Folder};
use crate::{Doing, Error, Resources, Result};

const RETIRED: &str = "retired.json";
const VERSION: u32 = 1;

/// A folder that a table leaves, as it was at that moment.
#[derive(Clone, Serialize, Deserialize)]
pub struct Retired {
    version: u32,
    pub folder: Folder,
    /// Of every file that was listed.
    fingerprint: u64,
    /// The files that were the table's, and lay inside its folder.
    files: Vec<Removed>,
}

fn fingerprint(files: &[DataFile]) -> u64 {
    let one = |file: &DataFile| names::fingerprint(format!("{} {} {}", file.path, file.size, file.modified).as_bytes());
    files.iter().map(one).fold(0, u64::wrapping_add)
}

impl Retired {
    /// The folder lists `files` and `unregistered`.
    pub fn new(folder: &Folder, files: &[DataFile], unregistered: &[DataFile]) -> Self {
        Self {
            version: VERSION,
            folder: folder.clone(),
            fingerprint: fingerprint(files).wrapping_add(fingerprint(unregistered)),
            files: files.iter().filter(|file| file.mounted.is_none()).map(Removed::from).collect(),
        }
    }

    pub fn is_unchanged(&self, resources: &Resources) -> Result<bool> {
        Ok(fingerprint(&self.folder.list(resources)?.files) == self.fingerprint)
    }
}

impl Folder {
    /// Notes that the table has come here from another folder.
    pub fn keep_retired(&self, retired: &Retired) -> Result<()> {
        let location = self.state.join(RETIRED);
        let bytes = serde_json::to_vec(retired).map_err(std::io::Error::from).doing("write", &location)?;
        if self.is_remote() {
            return wait(object(&location)?.write(bytes.into())).doing("write", &location);
        }
        let draft = location.with_extension("draft");
        self.disk.create_folders(&self.state)?;
        self.disk.write_synced(&draft, &bytes)?;
        self.disk.rename(&draft, &location)
    }

    pub fn retired(&self) -> Result<Option<Retired>> {
        let location = self.state.join(RETIRED);
        match super::read_if_present(&location)?.map(|bytes| serde_json::from_slice::<Retired>(&bytes)) {
            None => Ok(None),
            Some(Ok(retired)) if retired.version == VERSION => Ok(Some(retired)),
            _ => refuse!("{} is damaged, or needs a newer Bucketry", location.display()),
        }
    }

    /// Deletes the files of the folders that the table has left. A file that arrived there later stays, with a warning.
    pub fn delete_retired(&self, resources: &Resources) -> Result<Cleanup> {
        let Some(Retired { folder, files, .. }) = self.retired()? else { return Ok(Cleanup::default()) };
        let mut cleanup = folder.delete_retired(resources)?;
        let known: HashSet<_> = files.iter().map(|file| (file.path.as_str(), file.size, file.modified)).collect();
        let listed = folder.list(resources)?.files.into_iter().filter(|file| file.mounted.is_none());
        let (old, other): (Vec<_>, Vec<_>) =
            listed.partition(|file| known.contains(&(file.path.as_str(), file.size, file.modified)));
        cleanup.deleted_files += old.len() as u64;
        cleanup.deleted_bytes += old.iter().map(|file| file.size).sum::<u64>();
        folder.delete(&old, resources)?;
        if let Some(file) = other.first() {
            resources.observer.warn(&format!(
                "the retired folder {} holds files that were never part of the table, such as {}. They were kept.",
                folder.root.display(),
                file.path
            ));
        }
        let note = self.state.join(RETIRED);
        match self.is_remote() {
            true => wait(Object::delete_all(vec![object(&note)?])).doing("delete", &note)?,
            false => self.disk.remove_file(&note)?,
        }
        Ok(cleanup)
    }

    /// Deletes files of a folder that no catalog names, and the folder if that empties it.
    pub fn delete(&self, files: &[DataFile], resources: &Resources) -> Result<()> {
        let change = || Ok::<_, Error>(Some(Change { remove: files.to_vec(), ..Change::default() }));
        self.begin(&|_| Ok(()), resources)?.commit(Vec::new(), change)?;
        self.remove_if_empty()
    }

    /// Moves files and folders out of the table, and returns where to.
    pub fn quarantine(&self, paths: &[String]) -> Result<PathBuf> {
        let place = self.state.join("quarantine").join(chrono::Utc::now().format("%Y%m%dT%H%M%S%3f").to_string());
        for (from, to) in paths.iter().map(|path| (self.root.join(path), place.join(path))) {
            if !self.is_remote() {
                to.parent().into_iter().try_for_each(|folder| self.disk.create_folders(folder))?;
                self.disk.rename(&from, &to)?;
                self.disk.remove_file(&super::publish::checksum_of(&from))?;
                continue;
            }
            let (source, target) = (object(&from)?, object(&to)?);
            let within = wait(source.clone().list()).doing("list", &from)?;
            let pairs = within.iter().map(|meta| Ok((source.join(&meta.path)?, target.join(&meta.path)?)));
            let mut pairs = pairs.collect::<bucketry_store::Result<Vec<_>>>().doing("move", &from)?;
            pairs.extend(within.is_empty().then_some((source, target)));
            wait_for_all(pairs.into_iter().map(|(source, target)| source.move_to(target))).doing("move", &from)?;
        }
        Ok(place)
    }
}
