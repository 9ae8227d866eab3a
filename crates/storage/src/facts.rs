//! What is known of each file, from its footer and from checks of its rows, and the cache that remembers it.
//!
//! An entry counts only while the file has the same size and time. The cache can be deleted at any moment.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::Fields;
use bucketry_layout::{BucketSpec, Compression, types};
use hashbrown::HashMap;
use parquet::basic::CompressionCodec;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::folder::{DataFile, Folder, flat_name};
use crate::parquet_file::{ParquetFile, Stamp};
use crate::{Resources, Result};

const VERSION: u32 = 1;
/// Fewer footers than this are read again faster than a cache is written.
const WORTH_CACHING: usize = 64;

/// What a file's rows were checked against, and what was found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub buckets: Option<BucketSpec>,
    pub key_types: Vec<String>,
    pub sort_by: Vec<String>,
    /// Rows that belong in another bucket than the file's name says.
    pub misplaced: u64,
    pub sorted: bool,
}

/// What many files have in common.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub fields: Fields,
    pub compression: Option<Compression>,
    /// Present if Bucketry wrote the file under this name.
    pub stamp: Option<Stamp>,
}

#[derive(Debug, Clone)]
pub struct Facts {
    pub rows: u64,
    pub row_groups: u32,
    pub shape: Arc<Shape>,
    pub check: Option<Arc<Check>>,
}

impl Facts {
    pub fn read(file: &DataFile) -> Result<Self> {
        let parquet = ParquetFile::open_footer(file)?;
        let metadata = parquet.metadata();
        let codec = metadata.row_groups().first().and_then(|group| group.columns().first());
        let compression = codec.and_then(|chunk| match chunk.compression_codec() {
            CompressionCodec::SNAPPY => Some(Compression::Snappy),
            CompressionCodec::ZSTD => Some(Compression::Zstd),
            CompressionCodec::GZIP => Some(Compression::Gzip),
            CompressionCodec::UNCOMPRESSED => Some(Compression::None),
            _ => None,
        });
        let shape = Arc::new(Shape { fields: parquet.fields()?, compression, stamp: parquet.stamp(file.name()) });
        let rows = metadata.row_groups().iter().map(|group| group.num_rows().max(0) as u64).sum();
        Ok(Self { rows, row_groups: metadata.num_row_groups() as u32, shape, check: None })
    }
}

/// Path, size, time, rows, row groups, and the positions of the shape and the check.
type StoredFile = (String, u64, i64, u64, u32, usize, Option<usize>);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    shapes: Vec<(Value, Option<Compression>, Option<Stamp>)>,
    checks: Vec<Check>,
    files: Vec<StoredFile>,
}

/// The position of `value` in `known`, to which it is added if it is new. Recent values are the likely ones.
fn intern<T: PartialEq>(known: &mut Vec<Arc<T>>, value: &Arc<T>) -> usize {
    let recent = known.len().saturating_sub(32);
    let found = known[recent..].iter().rposition(|other| Arc::ptr_eq(other, value) || other == value);
    found.map(|at| recent + at).unwrap_or_else(|| {
        known.push(value.clone());
        known.len() - 1
    })
}

/// The remembered facts of one folder: beside the table if it has a state folder, and else in the user's cache.
#[derive(Default)]
pub struct Cache {
    places: Vec<PathBuf>,
}

impl Cache {
    pub fn of(folder: &Folder) -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let local = home.map(|home| home.join("bucketry").join(flat_name(folder.root()) + ".json"));
        Self {
            places: folder
                .state()
                .exists()
                .then(|| folder.state().join("facts.json"))
                .into_iter()
                .chain(local)
                .collect(),
        }
    }

    fn load(&self) -> Option<HashMap<String, (u64, i64, Facts)>> {
        let newest =
            self.places.iter().filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).max()?;
        let stored: Stored = serde_json::from_slice(&std::fs::read(newest.1).ok()?)
            .ok()
            .filter(|stored: &Stored| stored.version == VERSION)?;
        let shape = |(fields, compression, stamp)| {
            Some(Arc::new(Shape { fields: types::schema_from_json(&fields).ok()?, compression, stamp }))
        };
        let shapes: Vec<_> = stored.shapes.into_iter().map(shape).collect::<Option<_>>()?;
        let checks: Vec<_> = stored.checks.into_iter().map(Arc::new).collect();
        let entry = |(path, size, modified, rows, row_groups, shape, check): StoredFile| {
            let facts = Facts {
                rows,
                row_groups,
                shape: shapes.get(shape)?.clone(),
                check: check.and_then(|at| checks.get(at).cloned()),
            };
            Some((path, (size, modified, facts)))
        };
        stored.files.into_iter().map(entry).collect()
    }

    /// Remembers facts in the first place that takes them. Failing to is no error.
    pub fn save<'a>(&self, known: impl Iterator<Item = (&'a DataFile, &'a Facts)>) {
        let (mut shapes, mut checks) = (Vec::new(), Vec::new());
        let entry = |(file, facts): (&DataFile, &Facts)| {
            let check = facts.check.as_ref().map(|check| intern(&mut checks, check));
            (
                file.path.clone(),
                file.size,
                file.modified,
                facts.rows,
                facts.row_groups,
                intern(&mut shapes, &facts.shape),
                check,
            )
        };
        let files = known.map(entry).collect();
        let shapes =
            shapes.iter().map(|shape| (types::schema_to_json(&shape.fields), shape.compression, shape.stamp.clone()));
        let stored = Stored {
            version: VERSION,
            shapes: shapes.collect(),
            checks: checks.iter().map(|check| Check::clone(check)).collect(),
            files,
        };
        let write = |path: &PathBuf| -> std::io::Result<()> {
            let folder = path.parent().ok_or(std::io::ErrorKind::NotFound)?;
            std::fs::create_dir_all(folder)?;
            let mut draft = tempfile::Builder::new()
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))
                .tempfile_in(folder)?;
            draft.write_all(&serde_json::to_vec(&stored)?)?;
            Ok(draft.persist(path).map(drop)?)
        };
        let _ = self.places.iter().any(|path| write(path).is_ok());
    }

    /// The facts of each file, or why its footer cannot be read.
    pub fn facts(&self, files: &[DataFile], resources: &Resources) -> Result<Vec<Result<Facts>>> {
        let cached = self.load().unwrap_or_default();
        let lookup = |file: &DataFile| {
            let (size, modified, facts) = cached.get(&file.path)?;
            ((*size, *modified) == (file.size, file.modified)).then(|| Ok(facts.clone()))
        };
        let mut all: Vec<Option<Result<Facts>>> = files.iter().map(lookup).collect();
        let mut unknown: Vec<_> = files.iter().zip(&mut all).filter(|(_, facts)| facts.is_none()).collect();
        let count = unknown.len();
        if count > WORTH_CACHING {
            resources.observer.stage("reading footers", Some(count as u64));
        }
        resources.fold(unknown.chunks_mut(16).map(Ok), |shapes: &mut Vec<Arc<Shape>>, _, chunk| {
            for (file, slot) in &mut *chunk {
                let shared = |facts: Facts| {
                    let at = intern(shapes, &facts.shape);
                    Facts { shape: shapes[at].clone(), ..facts }
                };
                **slot = Some(Facts::read(file).map(shared));
            }
            resources.observer.advance(chunk.len() as u64);
            Ok(())
        })?;
        let all: Vec<_> = all.into_iter().flatten().collect();
        if count > WORTH_CACHING.max(files.len() / 100) {
            self.save(files.iter().zip(&all).filter_map(|(file, facts)| Some((file, facts.as_ref().ok()?))));
        }
        Ok(all)
    }
}
