//! The files under a folder that Spark takes for data.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use bucketry_layout::{names, refuse};
use bucketry_store::location;

use super::file::modified;
use super::{DataFile, guard, prefix};
use crate::error::if_present;
use crate::{Doing, Resources, Result};

/// Deeper folders than this are taken for a loop of links.
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, Default)]
pub struct Listing {
    pub exists: bool,
    /// Whether the location is one file rather than a folder.
    pub is_file: bool,
    /// In the order of their paths.
    pub files: Vec<DataFile>,
    /// Paths that Spark passes over: hidden names and empty files, but for `_SUCCESS` and checksums.
    pub skipped: Vec<String>,
}

impl Listing {
    pub(super) fn skip(&mut self, path: &str) {
        let name = names::split(path).1;
        self.skipped.extend((name != super::SUCCESS && !name.ends_with(".crc")).then(|| path.to_owned()));
    }
}

pub fn list(root: &Path, resources: &Resources) -> Result<Listing> {
    if location::is_url(root) {
        return prefix::list(root, None);
    }
    let Some(metadata) = if_present(root.metadata().doing("read", root))? else { return Ok(Listing::default()) };
    if let (true, Some(parent), Some(name)) = (metadata.is_file(), root.parent(), root.file_name()) {
        let file = DataFile::find(parent.into(), name.to_string_lossy().into_owned())?;
        return Ok(Listing { exists: true, is_file: true, files: vec![file], skipped: Vec::new() });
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
            listing.skip(&path);
            continue;
        }
        let followed =
            entry.metadata().and_then(|own| if own.is_symlink() { entry.path().metadata() } else { Ok(own) });
        match if_present(followed.doing("read", &location))? {
            Some(metadata) if metadata.is_dir() => folders.push(path + "/"),
            Some(metadata) if metadata.is_file() && metadata.len() > 0 => {
                listing.files.push(DataFile::new(root.clone(), path, metadata.len(), modified(&metadata)));
            }
            _ => listing.skipped.push(path),
        }
    }
    Ok((listing, folders))
}
