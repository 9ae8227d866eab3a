//! A warehouse, its catalog and a session's state: what every operation starts from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bucketry_catalog::{Catalog, Embedded, Entry, TableName, ViewDefinition};
use bucketry_layout::text::Tz;
use bucketry_layout::{refuse, size};
use bucketry_storage::Resources;
use bucketry_storage::folder::{self, Cleanup, Disk, Folder};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::config::{Settings, default_memory};
use crate::{Config, Error, Frame, Result, STACK_SIZE};

const MIN_MEMORY: u64 = 32 * size::MB;
const MAX_THREADS: usize = 1024;

/// A connection to one warehouse. Clones share their settings and temporary views.
#[derive(Clone)]
pub struct Lake(Arc<Shared>);

struct Shared {
    config: Config,
    warehouse: PathBuf,
    catalog: Box<dyn Catalog>,
    resources: Resources,
    settings: RwLock<Settings>,
    views: RwLock<BTreeMap<String, ViewDefinition>>,
    runtime: OnceLock<Runtime>,
}

/// A table of the catalog, or a bare folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Target {
    Table(TableName),
    Path(PathBuf),
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Table(name) => name.fmt(f),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

/// The change to a catalog that is part of a commit.
#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    pub warehouse: PathBuf,
    pub name: TableName,
    pub entry: Option<Entry>,
}

/// A path as users write it. Only `file:` URLs name one.
pub(crate) fn local_path(text: &str) -> Result<&str> {
    match text.split_once("://") {
        Some(("file", path)) => Ok(path),
        // The rest of a URL may hold a password.
        Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            refuse!("{scheme}:// locations are not supported: Bucketry reads and writes local and mounted folders")
        }
        _ => Ok(text.strip_prefix("file:").filter(|path| path.starts_with('/')).unwrap_or(text)),
    }
}

impl Lake {
    /// Creates nothing on disk until something is written.
    pub fn open(config: Config) -> Result<Self> {
        let warehouse = folder::canonical(Path::new(local_path(&config.warehouse.to_string_lossy())?))?;
        config.state_dir.iter().try_for_each(|path| local_path(&path.to_string_lossy()).map(drop))?;
        let threads = config.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let memory = config.memory.unwrap_or_else(default_memory);
        if !(1..=MAX_THREADS).contains(&threads) {
            refuse!("--threads must be from 1 to {MAX_THREADS}, not {threads}");
        }
        if memory < MIN_MEMORY {
            refuse!("--memory must be at least {}, not {}", size::format(MIN_MEMORY), size::format(memory));
        }
        let temp_dir = config.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
        if config.temp_dir.is_some() && !temp_dir.is_dir() {
            refuse!("--temp-dir {} is not a folder", temp_dir.display());
        }
        Ok(Self(Arc::new(Shared {
            catalog: Box::new(Embedded::new(&warehouse)),
            resources: Resources { threads, memory: memory as usize, temp_dir, observer: config.observer.clone() },
            settings: Settings::new(config.time_zone).into(),
            views: RwLock::default(),
            runtime: OnceLock::new(),
            warehouse,
            config,
        })))
    }

    /// Plans one query, which runs when its rows are wanted.
    pub fn query(&self, text: &str) -> Result<Frame> {
        Frame::plan(self, bucketry_sql::parse_query(text)?)
    }

    /// Finishes a commit that was cut off, and deletes what dead writers left.
    pub fn vacuum(&self, target: &str) -> Result<Cleanup> {
        let target = self.target(target)?;
        let folder = self.locate(&target)?.0;
        let cleanup = folder.vacuum(&|note| self.apply_note(note))?;
        if cleanup == Cleanup::default() && !folder.root().exists() && !folder.has_state() {
            self.table(&target)?;
        }
        Ok(cleanup)
    }

    /// The session's time zone.
    pub fn time_zone(&self) -> Tz {
        self.0.settings.read().zone
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(crate) fn catalog(&self) -> &dyn Catalog {
        self.0.catalog.as_ref()
    }

    pub(crate) fn resources(&self) -> &Resources {
        &self.0.resources
    }

    pub(crate) fn settings(&self) -> &RwLock<Settings> {
        &self.0.settings
    }

    pub(crate) fn views(&self) -> &RwLock<BTreeMap<String, ViewDefinition>> {
        &self.0.views
    }

    pub(crate) fn warn(&self, message: impl AsRef<str>) {
        self.0.resources.observer.warn(message.as_ref());
    }

    pub(crate) fn runtime(&self) -> Result<&Runtime> {
        if let Some(runtime) = self.0.runtime.get() {
            return Ok(runtime);
        }
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime =
            builder.worker_threads(self.resources().threads).thread_stack_size(STACK_SIZE).enable_time().build();
        let runtime = runtime.map_err(|cause| Error::Io(format!("cannot start threads: {cause}")))?;
        Ok(self.0.runtime.get_or_init(|| runtime))
    }

    pub(crate) fn table_name(&self, parts: &[impl AsRef<str>]) -> Result<TableName> {
        Ok(TableName::from_parts(parts, &self.settings().read().database)?)
    }

    pub(crate) fn target(&self, text: &str) -> Result<Target> {
        if text.contains('/') || text.ends_with(".parquet") || text == "." || text == ".." {
            return Ok(Target::Path(local_path(text)?.into()));
        }
        Ok(Target::Table(self.table_name(&text.split('.').collect::<Vec<_>>())?))
    }

    pub(crate) fn folder(&self, path: &Path) -> bucketry_storage::Result<Folder> {
        Folder::new(path, self.config().state_dir.as_deref(), Disk::default())
    }

    /// The folder that a target has or would have, and its entry in the catalog.
    pub(crate) fn locate(&self, target: &Target) -> Result<(Folder, Option<Entry>)> {
        let (path, entry) = match target {
            Target::Path(path) => (path.clone(), None),
            Target::Table(name) => {
                let entry = self.catalog().get(name)?;
                let external = if let Some(Entry::Table(table)) = &entry { table.location.clone() } else { None };
                (external.unwrap_or_else(|| self.catalog().managed_location(name)), entry)
            }
        };
        Ok((self.folder(&path)?, entry))
    }

    pub(crate) fn note(&self, name: &TableName, entry: Option<Entry>) -> Result<Value> {
        serde_json::to_value(Note { warehouse: self.0.warehouse.clone(), name: name.clone(), entry })
            .map_err(|cause| Error::Invalid(format!("cannot record the table {name}: {cause}")))
    }

    /// The entry that a pending commit gives to `name`, if it changes that.
    pub(crate) fn noted_entry(&self, note: Option<&Value>, name: &TableName) -> Option<Option<Entry>> {
        let note = Note::deserialize(note?).ok()?;
        (note.name == *name && self.warehouse_of(&note) == self.0.warehouse).then_some(note.entry)
    }

    /// A warehouse that is no longer where the note says has been moved here.
    fn warehouse_of(&self, note: &Note) -> PathBuf {
        if note.warehouse.exists() { note.warehouse.clone() } else { self.0.warehouse.clone() }
    }

    pub(crate) fn apply_note(&self, note: &Value) -> bucketry_storage::Result<()> {
        let note =
            Note::deserialize(note).map_err(|cause| Error::Io(format!("a commit record is damaged: {cause}")))?;
        Ok(Embedded::new(self.warehouse_of(&note)).set(&note.name, note.entry.as_ref()).map_err(Error::from)?)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Waiting for tasks would block, and is not allowed where the caller runs a runtime of its own.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
