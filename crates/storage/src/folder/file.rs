//! One version of one file, on disk or in an object store, and the ways to read it.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bucketry_layout::names;
use bucketry_store::{Object, Pending, location};
use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use crate::error::if_present;
use crate::{Doing, Error, Result};

/// A file up to this size is read in one call when its rows are wanted, and from a store always.
pub const SMALL_FILE: u64 = 256 << 10;
/// A request costs more than this many bytes, which hold most footers and their page index.
const REMOTE_TAIL: u64 = 96 << 10;
/// How far requests run ahead of a reader of many files.
const FILES_AHEAD: usize = 32;
/// What one request of a sequential reader takes.
const BLOCK: u64 = 4 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    pub root: Arc<Path>,
    /// Relative to `root`.
    pub path: String,
    pub size: u64,
    /// On disk, nanoseconds since 1970. In a store, a hash of the ETag.
    pub modified: i64,
    /// Where the file also lies while its commit is not finished.
    pub staged: Option<Arc<Path>>,
    /// Where it really lies, if its partition has a location of its own.
    pub mounted: Option<Arc<Path>>,
    #[serde(skip)]
    pub(crate) tail: Tail,
}

/// A request for the end of a file. It is no part of what the file is.
#[derive(Clone, Default)]
pub(crate) struct Tail(Option<Fetch>);

impl PartialEq for Tail {
    fn eq(&self, _other: &Self) -> bool {
        true
    }
}

impl Eq for Tail {}

impl std::fmt::Debug for Tail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// Bytes on their way from a store.
#[derive(Clone)]
pub struct Fetch {
    location: Arc<Path>,
    bytes: Pending<Option<Bytes>>,
}

impl Fetch {
    pub fn wait(&self) -> Result<Bytes> {
        self.bytes.wait().doing("read", &self.location)?.ok_or_else(|| replaced(&self.location))
    }
}

fn replaced(location: &Path) -> Error {
    let location = location.display();
    Error::Conflict(format!("{location} was replaced or deleted while it was being read. Retry the command."))
}

pub(super) fn modified(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec())
}

impl DataFile {
    pub(crate) fn new(root: Arc<Path>, path: String, size: u64, modified: i64) -> Self {
        Self { root, path, size, modified, staged: None, mounted: None, tail: Tail::default() }
    }

    /// The local file at `path` under `root`, as it is now.
    pub fn find(root: Arc<Path>, path: String) -> Result<Self> {
        let location = root.join(&path);
        let metadata = location.metadata().doing("read", &location)?;
        Ok(Self::new(root, path, metadata.len(), modified(&metadata)))
    }

    pub fn location(&self) -> PathBuf {
        self.mounted.as_deref().map_or_else(|| self.root.join(&self.path), Path::to_owned)
    }

    /// Its path as a commit records it: relative to the table where it lies inside.
    pub(super) fn recorded(&self) -> &str {
        self.mounted.as_deref().and_then(Path::to_str).unwrap_or(&self.path)
    }

    pub fn folder(&self) -> &str {
        names::split(&self.path).0
    }

    pub fn name(&self) -> &str {
        names::split(&self.path).1
    }

    pub fn is_remote(&self) -> bool {
        self.staged.is_none() && location::is_url(self.mounted.as_ref().unwrap_or(&self.root))
    }

    pub(super) fn matches(&self, metadata: &Metadata) -> bool {
        metadata.len() == self.size && modified(metadata) == self.modified
    }

    /// Opens this version. Reading fails if the file has changed or gone since it was listed.
    pub fn open(&self) -> Result<Reader> {
        let location: Arc<Path> = self.location().into();
        if self.is_remote() {
            let object = Object::at(&location).doing("open", &location)?;
            return Ok(Reader::Remote(Remote { object, location, version: self.modified }));
        }
        for path in self.staged.iter().chain([&location]) {
            if let Some(file) = if_present(File::open(path).doing("open", path))?
                && self.matches(&file.metadata().doing("read", path)?)
            {
                return Ok(Reader::Local(file, location.clone()));
            }
        }
        Err(replaced(&location))
    }

    /// How much of its end one request takes.
    pub(crate) fn remote_tail(&self) -> u64 {
        if self.size <= SMALL_FILE { self.size } else { REMOTE_TAIL }
    }

    /// Starts the request for the end of a remote file, and keeps its bytes with this value and its clones.
    pub(crate) fn fetch_tail(&mut self) {
        if self.tail.0.is_none()
            && self.is_remote()
            && let Ok(Reader::Remote(remote)) = self.open()
        {
            self.tail.0 = Some(remote.fetch(self.size - self.remote_tail()..self.size));
        }
    }

    /// At least the last `length` bytes.
    pub(crate) fn read_tail(&self, reader: &Reader, length: u64) -> Result<Bytes> {
        match &self.tail.0 {
            Some(fetch) => fetch.wait(),
            None if self.is_remote() => reader.read(self.size - self.remote_tail()..self.size),
            None => reader.read(self.size.saturating_sub(length)..self.size),
        }
    }
}

/// Gives each item with its file, whose end is requested some files before its turn.
pub fn read_ahead<T>(items: impl IntoIterator<Item = (T, DataFile)>) -> impl Iterator<Item = (T, DataFile)> {
    let (mut items, mut begun) = (items.into_iter().fuse(), VecDeque::new());
    std::iter::from_fn(move || {
        for (item, mut file) in items.by_ref().take(FILES_AHEAD - begun.len()) {
            file.fetch_tail();
            begun.push_back((item, file));
        }
        begun.pop_front()
    })
}

pub struct Remote {
    object: Object,
    location: Arc<Path>,
    version: i64,
}

impl Remote {
    pub fn fetch(&self, range: Range<u64>) -> Fetch {
        let bytes = Pending::start(self.object.clone().read_range(range, self.version));
        Fetch { location: self.location.clone(), bytes }
    }
}

pub enum Reader {
    Local(File, Arc<Path>),
    Remote(Remote),
}

impl Reader {
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match self {
            _ if range.is_empty() => Ok(Bytes::new()),
            Self::Local(file, location) => {
                crate::read_at(file, range.start, (range.end - range.start) as usize).doing("read", location)
            }
            Self::Remote(remote) => remote.fetch(range).wait(),
        }
    }

    /// The file from its start. `position` follows how much of it has been handed out.
    pub fn in_order(self, size: u64, position: Arc<AtomicU64>) -> impl Read + Send {
        InOrder { reader: self, size, position, requested: 0, ahead: VecDeque::new(), block: Bytes::new() }
    }
}

struct InOrder {
    reader: Reader,
    size: u64,
    position: Arc<AtomicU64>,
    requested: u64,
    ahead: VecDeque<Fetch>,
    block: Bytes,
}

impl Read for InOrder {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        let read = match &mut self.reader {
            Reader::Local(file, _) => file.read(out)?,
            Reader::Remote(remote) => {
                if self.block.is_empty() {
                    // The window opens as reading goes on, since many readers want only the first rows.
                    let window = (1 + self.requested / BLOCK / 2).min(4) as usize;
                    while self.ahead.len() < window && self.requested < self.size {
                        let end = self.size.min(self.requested + BLOCK);
                        self.ahead.push_back(remote.fetch(std::mem::replace(&mut self.requested, end)..end));
                    }
                    let next = self.ahead.pop_front().map(|fetch| fetch.wait()).transpose();
                    self.block = next.map_err(std::io::Error::other)?.unwrap_or_default();
                }
                (&mut self.block).reader().read(out)?
            }
        };
        self.position.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}
