//! `write`: from a user's request to staged files and one commit.

mod commit;
mod existing;
mod input;
mod prepare;
mod stage;
mod units;
mod warnings;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use bucketry_layout::{Layout, LayoutRequest, SaveMode};
use bucketry_storage::facts::Cache;
use bucketry_storage::source::FileOptions;
use bucketry_storage::text::TextOptions;
use bucketry_storage::write::{Forecast, WrittenFile};
pub use input::Input;
pub(crate) use input::Opened;
use prepare::Prepared;
pub(crate) use stage::stage;

use crate::target::Target;
use crate::{Description, Lake, Result};

#[derive(Debug, Clone, Default)]
pub struct WriteOptions {
    pub layout: LayoutRequest,
    /// A table whose buckets to copy.
    pub like: Option<String>,
    pub mode: SaveMode,
    /// The most partition folders that the write may make. By default 10,000.
    pub max_partitions: Option<usize>,
    /// Lets an overwrite change the buckets or partitioning of a folder that another catalog may describe.
    pub in_place: bool,
    /// Predicts the files and writes nothing.
    pub dry_run: bool,
    pub text: TextOptions,
}

/// What SQL's statements and `rewrite` ask of a write beyond [`WriteOptions`].
#[derive(Default)]
pub(crate) struct Extras {
    /// Where a new table lives, if not in the warehouse.
    pub location: Option<PathBuf>,
    /// Makes `overwrite-partitions` replace every partition with these folder levels, whether it gets rows or not.
    pub replaces: Option<Vec<String>>,
    /// What the request is laid over, if not the layout of the table that is overwritten.
    pub base: Option<Layout>,
    /// The rows are all those of one table, which is to get a new layout.
    pub is_rewrite: bool,
    /// Defines a table with no rows, which needs no file to show its columns.
    pub is_definition: bool,
}

/// The outcome of a write.
#[derive(Debug, Clone, Default)]
pub struct Written {
    pub target: String,
    pub layout: Layout,
    /// Empty in a dry run.
    pub files: Vec<WrittenFile>,
    /// Present in a dry run.
    pub forecast: Option<Vec<Forecast>>,
    /// Whether the mode was `ignore` and the target existed.
    pub ignored: bool,
    /// Spark's DDL for the table, if its buckets or partitioning changed.
    pub new_ddl: Option<String>,
    /// False where a rewrite could make each new bucket from its own old ones.
    pub shuffled: bool,
    pub elapsed: Duration,
}

impl Written {
    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).chain(self.forecast.iter().flatten().map(|folder| folder.rows)).sum()
    }

    /// The size of each file that was, or would be, written.
    pub fn sizes(&self) -> Vec<u64> {
        self.files
            .iter()
            .map(|file| file.bytes)
            .chain(self.forecast.iter().flatten().flat_map(|folder| folder.files.clone()))
            .collect()
    }

    /// The number of partition folders.
    pub fn partitions(&self) -> usize {
        let written = self.files.iter().filter_map(|file| Some(file.path.rsplit_once('/')?.0));
        let predicted =
            self.forecast.iter().flatten().map(|folder| folder.folder.as_str()).filter(|folder| !folder.is_empty());
        written.chain(predicted).collect::<hashbrown::HashSet<_>>().len()
    }
}

impl Lake {
    /// Writes rows to a table or a path. Until it returns, readers see the table as it was.
    pub fn write(&self, input: impl Into<Input>, target: &str, options: &WriteOptions) -> Result<Written> {
        self.write_to(input.into(), &self.target(target)?, options, &Extras::default())
    }

    pub(crate) fn write_to(
        &self,
        mut input: Input,
        target: &Target,
        options: &WriteOptions,
        extras: &Extras,
    ) -> Result<Written> {
        self.write_opened(|files| input.open(self, files), target, options, extras)
    }

    /// `open` is called again if the types of text columns turn out to need every row.
    pub(crate) fn write_opened(
        &self,
        mut open: impl FnMut(&FileOptions) -> Result<Opened>,
        target: &Target,
        options: &WriteOptions,
        extras: &Extras,
    ) -> Result<Written> {
        let started = Instant::now();
        let Some(existing) = self.existing(target, options, extras)? else {
            return Ok(Written { target: target.to_string(), ignored: true, ..Written::default() });
        };
        let written = self.with_text_types(|thorough| {
            let known = existing.known_fields(options.mode);
            let opened = open(&FileOptions { known, thorough, ..self.file_options(&options.text) })?;
            if options.mode != SaveMode::Append {
                opened
                    .tables
                    .iter()
                    .try_for_each(|read| existing.check_replaceable_from(read, opened.is_copy, self))?;
            }
            Ok(self.run(self.prepare(&existing, opened, options, extras)?, options.dry_run))
        })?;
        warnings::after_write(self, target, &written);
        Ok(Written { elapsed: started.elapsed(), ..written })
    }

    fn run(&self, mut prepared: Prepared, is_dry: bool) -> bucketry_storage::Result<Written> {
        prepared.count_buckets(self)?;
        let (existing, resources) = (prepared.existing, self.resources());
        let groups = match &prepared.opened.tables[..] {
            [table] if prepared.extras.is_rewrite => units::without_shuffle(self, table, &prepared.plan)?,
            _ => None,
        };
        let (target, layout) = (existing.target.to_string(), prepared.plan.layout.clone());
        let shuffled = groups.is_none() && (layout.buckets.is_some() || !layout.partition_by.is_empty());
        let mut written = Written { target, layout, shuffled, ..Written::default() };
        if is_dry {
            return Ok(Written { forecast: Some(prepared.forecast(self)?), ..written });
        }
        let folder =
            prepared.new_root.as_ref().map_or_else(|| existing.folder.clone(), |root| existing.folder.moving_to(root));
        let apply_note = |note: &_| self.apply_note(note);
        let transaction = folder.begin(&apply_note, resources)?;
        let mut staged = Vec::new();
        for outcome in prepared.stage(self, groups, &transaction.ticket())? {
            written.files.extend(outcome.files);
            staged.push(outcome.staged);
        }
        written.files.sort_by(|a, b| a.path.cmp(&b.path));
        if written.partitions() > prepared.plan.max_partitions {
            return Err(prepared.plan.too_many_partitions());
        }
        resources.check_cancelled()?;
        resources.observer.stage("committing", None);
        if !transaction.commit(staged, || prepared.change(self, &written.files))? {
            return Ok(Written { files: Vec::new(), ignored: true, ..written });
        }
        let folder =
            prepared.new_root.as_ref().map_or_else(|| Ok(existing.folder.clone()), |root| self.folder(root))?;
        if prepared.new_root.is_some() && folder.retired()?.is_none() {
            return Err(prepared.conflict().into());
        }
        if prepared.new_root.is_some() {
            self.warn(format!(
                "a Spark session that has already used {0} remembers its old layout. Run REFRESH TABLE {0} there.",
                existing.target
            ));
        }
        // Readers can do without it.
        let _ = Cache::share(&folder, resources);
        if prepared.changes_placement() && prepared.new_root.is_none() {
            written.new_ddl = Some(Description::of(&self.table(&existing.target)?).spark_ddl());
        }
        Ok(written)
    }
}
