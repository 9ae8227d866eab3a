//! A prefix of an object store, seen as a folder.

use std::path::Path;
use std::sync::Arc;

use bucketry_layout::{names, refuse};
use bucketry_store::{Meta, Object, location, wait, wait_for_all};

use super::{DataFile, Listing, SUCCESS, guard};
use crate::{Doing, Result};

pub fn object(location: &Path) -> Result<Object> {
    Object::at(location).doing("use", location)
}

/// With `only`, lists just those subfolders.
pub fn list(root: &Path, only: Option<&[String]>) -> Result<Listing> {
    let found = match only {
        None => wait(object(root)?.list()).doing("list", root)?,
        Some(folders) => {
            let objects = folders.iter().map(|folder| object(&root.join(folder))).collect::<Result<Vec<_>>>()?;
            let lists = wait_for_all(objects.into_iter().map(Object::list)).doing("list", root)?;
            let within = |(folder, list): (&String, Vec<Meta>)| -> Vec<_> {
                list.into_iter().map(|meta| Meta { path: format!("{folder}/{}", meta.path), ..meta }).collect()
            };
            folders.iter().zip(lists).flat_map(within).collect()
        }
    };
    let mut listing = Listing { exists: only.is_some() || !found.is_empty(), ..Listing::default() };
    if !listing.exists
        && let (Some(parent), Some(name)) = (location::parent(root), root.file_name())
        && let Some(meta) = wait(object(root)?.head()).doing("read", root)?.filter(|meta| meta.size > 0)
    {
        let file = DataFile::new(parent.into(), name.to_string_lossy().into_owned(), meta.size, meta.version);
        return Ok(Listing { exists: true, is_file: true, files: vec![file], ..listing });
    }
    let root = Arc::<Path>::from(root);
    for Meta { path, size, version, .. } in found {
        guard::check_key(&root, &path)?;
        let name = names::split(&path).1;
        let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
        match ends.map(|end| &path[..end]).find(|level| names::is_skipped(names::split(level).1)) {
            Some(hidden) => listing.skip(hidden),
            None if size > 0 => listing.files.push(DataFile::new(root.clone(), path, size, version)),
            // Other empty objects stand for folders.
            None if name.ends_with(".parquet") => listing.skip(&path),
            None => {}
        }
    }
    listing.skipped.dedup();
    listing.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(listing)
}

/// The folders directly under each of `folders`, all relative to `root`.
pub fn subfolders(root: &Path, folders: &[String]) -> Result<Vec<String>> {
    let objects = folders.iter().map(|folder| object(&root.join(folder))).collect::<Result<Vec<_>>>()?;
    let children = wait_for_all(objects.into_iter().map(Object::children)).doing("list", root)?;
    let mut found = Vec::new();
    for (folder, (_, names)) in folders.iter().zip(children) {
        for name in names {
            let path = if folder.is_empty() { name } else { format!("{folder}/{name}") };
            guard::check_key(root, &format!("{path}/"))?;
            found.push(path);
        }
    }
    Ok(found)
}

/// Refuses a prefix that lies inside another table.
pub fn check_outside_tables(root: &Path) -> Result<()> {
    let above: Vec<_> = std::iter::successors(location::parent(root), |folder| location::parent(folder)).collect();
    let probe = |folder: &&Path| {
        let (marker, log) = (object(&folder.join(SUCCESS))?, object(&folder.join("_delta_log"))?);
        Ok(async move { Ok(marker.head().await?.is_some() || log.has_children().await?) })
    };
    // What lies above a table may be out of its writer's reach.
    let found = wait_for_all(above.iter().map(probe).collect::<Result<Vec<_>>>()?).unwrap_or_default();
    match above.iter().zip(found).find(|(_, is_table)| *is_table) {
        Some((table, _)) => Err(guard::inside(root, table)),
        None if wait(object(root)?.head()).doing("read", root)?.is_some_and(|meta| meta.size > 0) => {
            refuse!("{} is a file, and a table is a folder. Choose another target.", root.display())
        }
        None => Ok(()),
    }
}
