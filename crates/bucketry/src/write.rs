//! `write`: from a user's request to staged files and one commit.

mod commit;
mod input;
mod prepare;
mod warnings;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use bucketry_layout::{BucketSpec, Layout, LayoutRequest, SaveMode};
use bucketry_storage::Source;
use bucketry_storage::shuffle::Shuffled;
use bucketry_storage::source::Conformed;
use bucketry_storage::text::TextOptions;
use bucketry_storage::write::{self, Forecast, Survey, WrittenFile};
pub use input::Input;
use prepare::Prepared;

use crate::lake::Target;
use crate::{Lake, Result};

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

/// What SQL's statements ask of a write beyond [`WriteOptions`].
#[derive(Default)]
pub(crate) struct Extras {
    /// Where a new table lives, if not in the warehouse.
    pub location: Option<PathBuf>,
    /// Makes `overwrite-partitions` replace every partition with these folder levels, whether it gets rows or not.
    pub replaces: Option<Vec<String>>,
    /// Takes nothing from the layout of the table that is overwritten.
    pub starts_afresh: bool,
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
        let started = Instant::now();
        let Some(existing) = self.existing(target, options, extras)? else {
            return Ok(Written { target: target.to_string(), ignored: true, ..Written::default() });
        };

        let mut attempt = |thorough| -> Result<bucketry_storage::Result<Written>> {
            let opened = input.open(self, options, &existing.known_fields(options.mode), thorough)?;
            if options.mode != SaveMode::Append {
                opened
                    .tables
                    .iter()
                    .try_for_each(|read| existing.check_replaceable_from(read, matches!(input, Input::Sources(_))))?;
            }
            let prepared = self.prepare(&existing, opened, options, extras)?;
            Ok(self.run(prepared, options))
        };
        let written = match attempt(false)? {
            Err(bucketry_storage::Error::Misfit(_)) => attempt(true)??,
            outcome => outcome?,
        };
        warnings::after_write(self, target, &written)?;
        Ok(Written { elapsed: started.elapsed(), ..written })
    }

    fn run(&self, mut prepared: Prepared, options: &WriteOptions) -> bucketry_storage::Result<Written> {
        let resources = self.resources();
        let mut source = prepared.source.clone();
        // A small input gets one bucket, however well or badly it compresses.
        let is_small = prepared.stored_bytes.is_some_and(|bytes| {
            bytes < prepared.plan.layout.target_size.unwrap_or(bucketry_layout::size::DEFAULT_TARGET) / 16
        });
        let needs_count = prepared.counts_buckets && !is_small;
        if (needs_count || options.dry_run) && !source.is_repeatable() {
            let share = bucketry_storage::Resources { memory: resources.memory / 4, ..resources.clone() };
            source = std::sync::Arc::new(Shuffled::keep(source.as_ref(), &share)?);
        }
        let source: &dyn Source = &Conformed::new(vec![source], prepared.plan.fields.clone());
        if needs_count {
            let layout = Layout { buckets: None, ..prepared.plan.layout.clone() };
            let survey = Survey::take(
                source,
                &write::Plan { layout, follows_tasks: false, ..prepared.plan.clone() },
                resources,
            )?;
            let layout = &mut prepared.plan.layout;
            layout.buckets = Some(BucketSpec::new(layout.bucket_columns().to_vec(), survey.auto_buckets(layout))?);
        }
        let (plan, target) = (&prepared.plan, prepared.existing.target.to_string());
        if options.dry_run {
            let forecast = Survey::take(source, plan, resources)?.folders(&plan.layout);
            return Ok(Written { target, layout: plan.layout.clone(), forecast: Some(forecast), ..Written::default() });
        }

        let apply_note = |note: &_| self.apply_note(note);
        let transaction = prepared.existing.folder.begin(&apply_note)?;
        let mut files = write::write(source, plan, &transaction, resources)?;
        if files.is_empty() && prepared.needs_schema_file() {
            files = write::write_empty(plan, &transaction, resources)?;
        }
        resources.check_cancelled()?;
        resources.observer.stage("committing", None);
        let committed = transaction.commit(|| prepared.change(self, &files))?;
        let new_ddl = prepared.changes_placement().then(|| self.table(&prepared.existing.target)).transpose()?;
        let new_ddl = new_ddl.map(|table| crate::Description::of(&table).spark_ddl());
        Ok(Written {
            target,
            layout: plan.layout.clone(),
            files: if committed { files } else { Vec::new() },
            ignored: !committed,
            new_ddl,
            ..Written::default()
        })
    }
}
