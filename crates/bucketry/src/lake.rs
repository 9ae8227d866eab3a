//! A warehouse, its catalog and a session's state: what every operation starts from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bucketry_catalog::{Catalog, Embedded, Hive, ViewDefinition};
use bucketry_layout::text::Tz;
use bucketry_layout::{refuse, size};
use bucketry_storage::{Resources, Source, folder};
use bucketry_store::location;
use parking_lot::RwLock;
use tokio::runtime::Runtime;

use crate::config::{Settings, default_memory};
use crate::{Config, Error, Frame, Result, STACK_SIZE};

const MIN_MEMORY: u64 = 32 * size::MB;
pub(crate) const MAX_THREADS: usize = 1024;

/// A connection to one warehouse. Clones share their settings and temporary views.
#[derive(Clone)]
pub struct Lake {
    shared: Arc<Shared>,
    session: Arc<Session>,
}

struct Shared {
    config: Config,
    warehouse: PathBuf,
    catalog: Arc<dyn Catalog>,
    resources: Resources,
    runtime: OnceLock<Runtime>,
}

struct Session {
    settings: RwLock<Settings>,
    views: RwLock<BTreeMap<String, Temporary>>,
}

/// A temporary view.
#[derive(Clone)]
pub(crate) enum Temporary {
    Query(ViewDefinition),
    /// Rows that this process holds.
    Held(Arc<dyn Source>),
}

impl Lake {
    /// Creates nothing until something is written.
    pub fn open(mut config: Config) -> Result<Self> {
        let parse = |path: &Path| location::parse(&path.to_string_lossy());
        let warehouse = folder::canonical(&parse(&config.warehouse)?)?;
        config.state_dir = config.state_dir.as_deref().map(parse).transpose()?;
        config.cluster.as_deref().map(crate::cluster::endpoint).transpose()?;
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
        let catalog: Arc<dyn Catalog> = match &config.metastore {
            Some(address) => Arc::new(Hive::new(address, &warehouse, config.names_warehouse())?),
            None => Arc::new(Embedded::new(&warehouse)),
        };
        let resources = Resources { threads, memory: memory as usize, temp_dir, observer: config.observer.clone() };
        let session = Session { settings: Settings::new(config.time_zone).into(), views: RwLock::default() };
        let shared = Shared { config, warehouse, catalog, resources, runtime: OnceLock::new() };
        Ok(Self { shared: shared.into(), session: session.into() })
    }

    /// Plans one query, which runs when its rows are wanted.
    pub fn query(&self, text: &str) -> Result<Frame> {
        self.plan(bucketry_sql::parse_query(text)?)
    }

    /// Like [`Lake::query`], for a query that [`crate::parse`] gave.
    pub fn plan(&self, query: bucketry_sql::Query) -> Result<Frame> {
        Frame::plan(self, query)
    }

    /// The session's time zone.
    pub fn time_zone(&self) -> Tz {
        self.settings().read().zone
    }

    /// The same warehouse with a copy of the session, which neither sees nor makes later changes.
    pub(crate) fn fork(&self) -> Self {
        let (settings, views) = (self.settings().read().clone().into(), self.views().read().clone().into());
        Self { shared: self.shared.clone(), session: Session { settings, views }.into() }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.shared.config
    }

    pub(crate) fn warehouse(&self) -> &Path {
        &self.shared.warehouse
    }

    pub(crate) fn catalog(&self) -> &Arc<dyn Catalog> {
        &self.shared.catalog
    }

    pub(crate) fn resources(&self) -> &Resources {
        &self.shared.resources
    }

    pub(crate) fn settings(&self) -> &RwLock<Settings> {
        &self.session.settings
    }

    pub(crate) fn views(&self) -> &RwLock<BTreeMap<String, Temporary>> {
        &self.session.views
    }

    pub(crate) fn warn(&self, message: impl AsRef<str>) {
        self.resources().observer.warn(message.as_ref());
    }

    pub(crate) fn runtime(&self) -> Result<&Runtime> {
        if let Some(runtime) = self.shared.runtime.get() {
            return Ok(runtime);
        }
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime =
            builder.worker_threads(self.resources().threads).thread_stack_size(STACK_SIZE).enable_all().build();
        let runtime = runtime.map_err(|cause| Error::Io(format!("cannot start threads: {cause}")))?;
        Ok(self.shared.runtime.get_or_init(|| runtime))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Waiting for tasks would block, and is not allowed where the caller runs a runtime of its own.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
