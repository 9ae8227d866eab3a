//! Folders that must not be read or changed as a plain table.

use std::path::Path;

use bucketry_layout::refuse;

use super::{Listing, STATE_FOLDER, SUCCESS, disk, prefix};
use crate::{Error, Result};

const MARKERS: [(&str, &str); 4] = [
    ("_delta_log", "Delta Lake"),
    (".hoodie", "Hudi"),
    ("_spark_metadata", "Spark streaming"),
    ("metadata", "Iceberg"),
];

/// Refuses a folder that is, or lies inside, a table whose log rather than its listing says which files count.
pub fn check_plain_folder(root: &Path) -> Result<()> {
    for folder in root.ancestors() {
        for (marker, _) in MARKERS.iter().filter(|(marker, _)| folder.join(marker).is_dir()) {
            check_entry(folder, marker)?;
        }
        if let (Some(parent), Some(name)) = (folder.parent(), folder.file_name().and_then(|name| name.to_str()))
            && is_acid_folder(name)
        {
            check_entry(parent, name)?;
        }
    }
    Ok(())
}

/// Refuses an entry of `folder` that marks it as such a table.
pub(super) fn check_entry(folder: &Path, name: &str) -> Result<()> {
    let is_iceberg = || {
        let is_log = |path: &std::path::PathBuf| path.to_string_lossy().contains(".metadata.json");
        disk::entries(&folder.join(name)).is_ok_and(|entries| entries.iter().any(is_log))
    };
    check_marker(folder, name, is_iceberg)
}

/// Refuses an object whose key, relative to `root`, passes through such an entry.
pub(super) fn check_key(root: &Path, key: &str) -> Result<()> {
    let mut start = 0;
    for (end, _) in key.match_indices('/') {
        let name = &key[start..end];
        if !name.contains('=') {
            check_marker(&root.join(&key[..start]), name, || key.contains(".metadata.json"))?;
        }
        start = end + 1;
    }
    Ok(())
}

fn check_marker(folder: &Path, name: &str, is_iceberg: impl Fn() -> bool) -> Result<()> {
    let owner = match MARKERS.iter().find(|(marker, _)| *marker == name) {
        Some(("metadata", _)) if !is_iceberg() => return Ok(()),
        Some((_, owner)) => owner,
        None if is_acid_folder(name) => "Hive ACID",
        None => return Ok(()),
    };
    refuse!(
        "{} belongs to {owner} (it holds {name}), so its files alone are not its rows. \
         Export it to plain Parquet with that engine first.",
        folder.display()
    )
}

/// `base_0000005`, `delta_0000001_0000001_0000` and the like.
fn is_acid_folder(name: &str) -> bool {
    let numbers = ["base_", "delta_", "delete_delta_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    numbers.is_some_and(|numbers| {
        let mut parts = numbers.split('_').map(|part| part.trim_start_matches('v'));
        let first = parts.clone().next().unwrap_or_default();
        (first.len() == 7 || first.starts_with("00"))
            && parts.all(|part| part.bytes().all(|byte| byte.is_ascii_digit()))
    })
}

/// Refuses a place where a table would damage another, or be hidden.
pub(super) fn check_writable(root: &Path) -> Result<()> {
    if root.is_file() {
        refuse!("{} is a file, and a table is a folder. Choose another target.", root.display());
    }
    if root.components().any(|part| part.as_os_str() == STATE_FOLDER) {
        refuse!("{} lies in a {STATE_FOLDER} folder, which is for locks and staged files", root.display());
    }
    if bucketry_store::location::is_url(root) {
        return prefix::check_outside_tables(root);
    }
    if let Some(table) = root.ancestors().skip(1).find(|folder| folder.join(SUCCESS).is_file()) {
        return Err(inside(root, table));
    }
    check_plain_folder(root)
}

pub(super) fn inside(root: &Path, table: &Path) -> Error {
    let (root, table) = (root.display(), table.display());
    let message = format!(
        "{root} lies inside the table {table}, which would gain its rows. Name that table itself, or a folder beside it."
    );
    bucketry_layout::Error(message).into()
}

/// Refuses to go on unless every listed file is Parquet, in the root or in partition folders.
pub fn check_only_table_files(root: &Path, listing: &Listing) -> Result<()> {
    if let Some(state) = listing.skipped.iter().find(|path| path.rsplit('/').next() == Some(STATE_FOLDER)) {
        refuse!("{} holds other tables (see {state}), so it is not one itself. Nothing was changed.", root.display());
    }
    for file in &listing.files {
        let ends_like_parquet = || {
            let tail = file.open().ok().and_then(|open| open.read(file.size.checked_sub(4)?..file.size).ok());
            tail.is_some_and(|tail| tail == b"PAR1"[..])
        };
        let in_partition = file.folder().is_empty() || file.folder().split('/').all(|level| level.contains('='));
        if !in_partition || !(file.name().ends_with(".parquet") || ends_like_parquet()) {
            refuse!(
                "{} holds {}, which is not a data file of one table. Nothing was changed.",
                root.display(),
                file.path
            );
        }
    }
    Ok(())
}
