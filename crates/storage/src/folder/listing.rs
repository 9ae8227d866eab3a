//! The files under a folder that Spark takes for data.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bucketry_layout::{names, refuse};

use super::guard;
use crate::error::if_present;
use crate::{Doing, Error, Resources, Result};

/// Deeper folders than this are taken for a loop of links.
const MAX_DEPTH: usize = 64;

/// One version of one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DataFile {
    pub root: Arc<Path>,
    /// Relative to `root`.
    pub path: String,
    pub size: u64,
    /// In nanoseconds since 1970.
    pub modified: i64,
    /// Where the file also lies while its commit is not finished.
    pub staged: Option<Arc<Path>>,
}

pub(super) fn modified(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec())
}

impl DataFile {
    /// The file at `path` under `root`, as it is now.
    pub fn find(root: Arc<Path>, path: String) -> Result<Self> {
        let location = root.join(&path);
        let metadata = location.metadata().doing("read", &location)?;
        Ok(Self { root, path, size: metadata.len(), modified: modified(&metadata), staged: None })
    }

    pub fn location(&self) -> PathBuf {
        self.root.join(&self.path)
    }

    pub fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    pub fn name(&self) -> &str {
        self.path.rsplit_once('/').map_or(&self.path, |(_, name)| name)
    }

    /// Whether this version is still in the folder.
    pub fn is_current(&self) -> bool {
        self.location().metadata().is_ok_and(|now| self.matches(&now))
    }

    fn matches(&self, metadata: &Metadata) -> bool {
        metadata.len() == self.size && modified(metadata) == self.modified
    }

    /// Opens this version, or fails if the file has changed or gone since it was listed.
    pub fn open(&self) -> Result<File> {
        let location = self.location();
        for path in self.staged.as_deref().into_iter().chain([location.as_path()]) {
            if let Some(file) = if_present(File::open(path).doing("open", path))?
                && self.matches(&file.metadata().doing("read", path)?)
            {
                return Ok(file);
            }
        }
        Err(Error::Conflict(format!(
            "{} was replaced or deleted while it was being read. Retry the command.",
            location.display()
        )))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Listing {
    pub exists: bool,
    /// In the order of their paths.
    pub files: Vec<DataFile>,
    /// Paths that Spark passes over: hidden names and empty files, but for `_SUCCESS` and checksums.
    pub skipped: Vec<String>,
}

pub fn list(root: &Path, resources: &Resources) -> Result<Listing> {
    let Some(metadata) = if_present(root.metadata().doing("read", root))? else { return Ok(Listing::default()) };
    if let (true, Some(parent), Some(name)) = (metadata.is_file(), root.parent(), root.file_name()) {
        let file = DataFile::find(parent.into(), name.to_string_lossy().into_owned())?;
        return Ok(Listing { exists: true, files: vec![file], skipped: Vec::new() });
    }
    guard::check_plain_folder(root)?;
    let (root, mut level) = (Arc::<Path>::from(root), vec![String::new()]);
    let mut all = Listing { exists: true, ..Listing::default() };
    for _ in 0..MAX_DEPTH {
        for (listing, folders) in resources.map(std::mem::take(&mut level), |folder| list_one(&root, &folder))? {
            all.files.extend(listing.files);
            all.skipped.extend(listing.skipped);
            level.extend(folders);
        }
        if level.is_empty() {
            all.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
            return Ok(all);
        }
    }
    refuse!("the folders under {} nest more than {MAX_DEPTH} deep. Is there a loop of links?", root.display())
}

/// Lists one folder, whose relative path is empty or ends in a slash, and returns its subfolders too.
fn list_one(root: &Arc<Path>, folder: &str) -> Result<(Listing, Vec<String>)> {
    let (location, mut listing, mut folders) = (root.join(folder), Listing::default(), Vec::new());
    for entry in if_present(fs::read_dir(&location).doing("list", &location))?.into_iter().flatten() {
        let entry = entry.doing("list", &location)?;
        let Ok(name) = entry.file_name().into_string() else {
            refuse!("the name of {} is not UTF-8", entry.path().display())
        };
        guard::check_entry(&location, &name)?;
        let path = format!("{folder}{name}");
        if names::is_skipped(&name) {
            listing.skipped.extend((name != super::SUCCESS && !name.ends_with(".crc")).then_some(path));
            continue;
        }
        let followed =
            entry.metadata().and_then(|own| if own.is_symlink() { entry.path().metadata() } else { Ok(own) });
        match if_present(followed.doing("read", &location))? {
            Some(metadata) if metadata.is_dir() => folders.push(path + "/"),
            Some(metadata) if metadata.is_file() && metadata.len() > 0 => {
                listing.files.push(DataFile {
                    root: root.clone(),
                    path,
                    size: metadata.len(),
                    modified: modified(&metadata),
                    staged: None,
                });
            }
            _ => listing.skipped.push(path),
        }
    }
    Ok((listing, folders))
}
