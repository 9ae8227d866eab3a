//! Finds the files that a path or glob names, tells their format, and opens them as a source.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::Fields;
use bucketry_layout::text::Tz;
use bucketry_layout::{names, refuse};

use bucketry_store::location::is_url;
use serde::{Deserialize, Serialize};

use super::{ParquetSource, Source};
use crate::dataset::{Dataset, Schema};
use crate::facts::Cache;
use crate::folder::{self, DataFile, Folder};
use crate::text::{Format, TextOptions, TextSource};
use crate::{Doing, Resources, Result};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileOptions {
    pub text: TextOptions,
    /// The columns of a table that the rows will join. Text is read as their types unless `text` names others.
    #[serde(with = "bucketry_layout::types::as_json")]
    pub known: Fields,
    #[serde(with = "bucketry_layout::text::zone_name")]
    pub zone: Tz,
    /// Finds the types of text columns from every row rather than the first.
    pub thorough: bool,
}

/// Files of one format that are read as one source.
#[derive(Clone, Serialize, Deserialize)]
pub enum FileSet {
    Parquet(Arc<Dataset>),
    Text(Vec<DataFile>, Format),
}

impl FileSet {
    pub fn open(&self, options: &FileOptions, resources: &Resources) -> Result<Arc<dyn Source>> {
        self.open_share(0, 1, options, resources)
    }

    /// The most shares that can each get rows.
    pub fn parts(&self) -> usize {
        match self {
            Self::Parquet(dataset) => dataset.members.iter().map(|member| member.facts.row_groups as usize).sum(),
            Self::Text(files, _) => files.len(),
        }
    }

    /// One of `count` parts that together hold every row once.
    pub fn open_share(
        &self,
        share: usize,
        count: usize,
        options: &FileOptions,
        resources: &Resources,
    ) -> Result<Arc<dyn Source>> {
        Ok(match self {
            Self::Parquet(dataset) => {
                let own = if count == 1 { dataset.clone() } else { dataset.share(share, count).into() };
                Arc::new(ParquetSource { threads: resources.threads, ..ParquetSource::new(own) })
            }
            Self::Text(files, format) => {
                Arc::new(TextSource::open(files.clone(), *format, options, resources)?.share(share, count))
            }
        })
    }
}

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Whether `location` names files rather than a table.
pub fn names_files(location: &Path) -> bool {
    is_url(location) || is_glob(&location.to_string_lossy()) || location.exists()
}

/// Finds files, folders and globs. `folder_at` gives the state of a folder that may be a table.
pub fn find_files(
    names: &[PathBuf],
    zone: Tz,
    folder_at: &dyn Fn(&Path) -> Result<Folder>,
    resources: &Resources,
) -> Result<Vec<FileSet>> {
    let mut groups: Vec<(Option<Format>, Vec<DataFile>, Cache)> = Vec::new();
    for name in names {
        let (files, cache) = find(name, folder_at, resources)?;
        let format = common_format(&name.to_string_lossy(), &files)?;
        let is_flat = |files: &[DataFile]| files.iter().all(|file| !file.path.contains('='));
        match groups.last_mut() {
            // Files that are named one by one are read as if a glob had named them.
            Some((known, earlier, cache)) if *known == format && is_flat(&files) && is_flat(&earlier[..1]) => {
                earlier.extend(files);
                *cache = Cache::default();
            }
            _ => groups.push((format, files, cache)),
        }
    }
    let set = |(format, mut files, cache): (_, Vec<_>, Cache)| {
        if let Some(format) = format {
            return Ok(FileSet::Text(files, format));
        }
        let facts = cache.facts(&mut files, resources)?;
        Ok(FileSet::Parquet(Dataset::new(files, facts, Schema::InferredFromAll, zone)?.undamaged()?.into()))
    };
    groups.into_iter().map(set).collect()
}

fn find(
    path: &Path,
    folder_at: &dyn Fn(&Path) -> Result<Folder>,
    resources: &Resources,
) -> Result<(Vec<DataFile>, Cache)> {
    let name = path.to_string_lossy();
    let (mut files, cache) = if path.exists() && !path.is_file() && !path.is_dir() {
        refuse!("{name} is a pipe or a device, which can be read only once. Save it to a file first.")
    } else if path.exists() || !is_glob(&name) {
        let folder = folder_at(path)?;
        (folder.snapshot(resources)?.listing.files, Cache::of(&folder))
    } else {
        (matching(&name, folder_at, resources)?, Cache::default())
    };
    files.retain(|file| file.size > 0);
    Ok((files, cache))
}

fn common_format(name: &str, files: &[DataFile]) -> Result<Option<Format>> {
    let Some(first) = files.first() else { refuse!("{name} holds no data: it is empty, or matches no file") };
    let format = format_of(first)?;
    for file in files {
        if format_of(file)? != format {
            refuse!(
                "{name} holds files of different formats, such as {} and {}. Pick one with a glob such as '*.csv'.",
                first.path,
                file.path
            );
        }
    }
    Ok(format)
}

/// The files that a glob matches, or that lie in the folders it matches, relative to the glob's fixed start.
pub fn matching(
    pattern: &str,
    folder_at: &dyn Fn(&Path) -> Result<Folder>,
    resources: &Resources,
) -> Result<Vec<DataFile>> {
    let parts: Vec<_> = Path::new(pattern).components().collect();
    let (fixed, rest) =
        parts.split_at(parts.iter().take_while(|part| !is_glob(&part.as_os_str().to_string_lossy())).count());
    let base = match Path::new(pattern) {
        url if is_url(url) => url.ancestors().nth(rest.len()).unwrap_or(url).to_owned(),
        _ => Path::new(".").join(fixed.iter().collect::<PathBuf>()),
    };
    let rest = rest.iter().collect::<PathBuf>().to_string_lossy().into_owned();
    let glob = glob::Pattern::new(&rest)
        .map_err(|cause| bucketry_layout::Error(format!("{pattern} is not a valid glob: {}", cause.msg)))?;
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let matches = |path: &str| {
        Path::new(path).ancestors().any(|path| !path.as_os_str().is_empty() && glob.matches_path_with(path, options))
    };
    if is_url(&base) || rest.contains("**") || base.join("_SUCCESS").exists() {
        return Ok(folder_at(&base)?
            .snapshot(resources)?
            .listing
            .files
            .into_iter()
            .filter(|file| matches(&file.path))
            .collect());
    }
    // The fixed start may be a large folder of other things, so only what matches is listed.
    let root: Arc<Path> = folder::canonical(&base)?.into();
    let whole = format!("{}/{rest}", glob::Pattern::escape(&root.to_string_lossy()));
    let mut files = Vec::new();
    for path in glob::glob(&whole).into_iter().flatten() {
        let path = path.map_err(std::io::Error::from).doing("list", &root)?;
        let relative = path.strip_prefix(&root).unwrap_or(&path).to_string_lossy().into_owned();
        if relative.split('/').any(names::is_skipped) {
            continue;
        }
        if path.is_dir() {
            let within =
                |file: DataFile| DataFile { root: root.clone(), path: format!("{relative}/{}", file.path), ..file };
            files.extend(folder_at(&path)?.snapshot(resources)?.listing.files.into_iter().map(within));
        } else {
            files.push(DataFile::find(root.clone(), relative)?);
        }
    }
    files
        .chunk_by(|a, b| a.folder() == b.folder())
        .try_for_each(|same| folder::check_plain_folder(&root.join(same[0].folder())))?;
    Ok(files)
}

/// `None` for Parquet. The name decides where it can, and else the first bytes.
fn format_of(file: &DataFile) -> Result<Option<Format>> {
    let name = file.name().to_ascii_lowercase();
    let plain = [".gz", ".gzip", ".zst", ".zstd"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    Ok(match plain.rsplit_once('.').map(|(_, extension)| extension) {
        Some("parquet" | "parq" | "pq") => None,
        Some("csv" | "tsv" | "tab" | "psv") => Some(Format::Csv),
        Some("json" | "jsonl" | "ndjson") => Some(Format::Json),
        Some(other @ ("xlsx" | "xls" | "ods" | "orc" | "avro" | "zip" | "bz2" | "xz" | "arrow" | "feather")) => {
            refuse!(
                "{} is a .{other} file. Sources are Parquet, CSV and JSON, and text may be gzip or zstd.",
                file.location().display()
            )
        }
        _ => {
            let head = file.open()?.read(0..file.size.min(64))?;
            match head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head).trim_ascii_start() {
                [b'P', b'A', b'R', b'1', ..] => None,
                [b'{' | b'[', ..] => Some(Format::Json),
                _ => Some(Format::Csv),
            }
        }
    })
}
