//! `compact`: rewrites the files that need it, and commits a few partitions at a time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use bucketry_care::compaction::plan_compaction;
use bucketry_layout::{names, refuse, size, types};
use bucketry_storage::compact::Group;
use bucketry_storage::dataset::{Dataset, Members};
use bucketry_storage::facts::Cache;
use bucketry_storage::folder::Change;
use bucketry_storage::verify::infer_layout;
use bucketry_storage::write::{Place, Plan};

use super::examine::Examined;
use crate::table::Table;
use crate::target::{Located, Target};
use crate::{Error, Lake, Result, Rows};

/// A commit replaces about this many target sizes for each thread, which is the spare disk that a compaction needs.
const COMMIT_FILES: u64 = 4;

#[derive(Debug, Clone, Default)]
pub struct CompactOptions {
    pub target_size: Option<u64>,
    /// A SQL condition on partition columns.
    pub filter: Option<String>,
    /// Orders the rows along a curve through these columns, without making that the table's layout.
    pub cluster_by: Vec<String>,
    pub dry_run: bool,
}

/// What a compaction did or, in a dry run, would do.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Compacted {
    pub target: String,
    pub files_removed: u64,
    pub files_written: u64,
    pub bytes_removed: u64,
    pub bytes_written: u64,
    pub rows: u64,
    pub partitions: u64,
    pub row_groups_copied: u64,
    pub dry_run: bool,
    #[serde(skip)]
    pub elapsed: Duration,
}

impl Compacted {
    pub(crate) fn to_rows(&self) -> Rows {
        let counts = [
            ("files_removed", self.files_removed),
            ("files_written", self.files_written),
            ("bytes_removed", self.bytes_removed),
            ("bytes_written", self.bytes_written),
            ("rows", self.rows),
            ("partitions", self.partitions),
        ];
        let counts = counts.map(|(name, count)| (name, Arc::new(Int64Array::from(vec![count as i64])) as ArrayRef));
        Rows::of_columns(
            [("target", Arc::new(StringArray::from(vec![&*self.target])) as _)].into_iter().chain(counts).collect(),
        )
    }

    fn count_removed(&mut self, groups: &[Group]) {
        for member in groups.iter().flat_map(|group| &group.members.0) {
            self.files_removed += 1;
            self.bytes_removed += member.file.size;
            self.rows += member.facts.rows;
        }
    }
}

impl Lake {
    /// Merges small files, splits huge ones and mends faulty ones. If it fails or is stopped, the partitions that it
    /// has finished stay compacted, and the others are as they were.
    pub fn compact(&self, target: &str, options: &CompactOptions) -> Result<Compacted> {
        self.compact_target(&self.target(target)?, options)
    }

    pub(crate) fn compact_target(&self, target: &Target, options: &CompactOptions) -> Result<Compacted> {
        if let Some(bytes @ ..1024) = options.target_size {
            refuse!("a target of {bytes} bytes is less than any file's footer. Give the size a unit, as in {bytes}MB.");
        }
        let (started, mut folders) = (Instant::now(), BTreeSet::new());
        let mut done = Compacted { target: target.to_string(), dry_run: options.dry_run, ..Compacted::default() };
        loop {
            if !options.dry_run {
                self.recover(target)?;
            }
            let located = self.locate(target)?;
            let (table, plan, groups) = self.plan_compaction(target, located.clone(), options)?;
            folders.extend(groups.iter().map(|group| group.place.folder.clone()));
            if options.dry_run {
                done.count_removed(&groups);
                done.files_written = groups.iter().map(|group| forecast(group, &plan)).sum();
                done.bytes_written = done.bytes_removed;
                break;
            }
            let lanes = self.slots()? as u64;
            let (count, part) =
                (groups.len(), COMMIT_FILES.saturating_mul(plan.layout.target().max(size::DEFAULT_TARGET)));
            let groups: Vec<_> = groups.into_iter().flat_map(|group| split(group, &plan, part)).collect();
            let leaves_remainders = groups.len() > count || groups.iter().any(|group| group.is_rehashed(&plan));
            for batch in batches(groups, part.saturating_mul(lanes)) {
                self.commit_batch(&table, &located, &plan, batch, &mut done)?;
            }
            if count > 0 {
                // Readers can do without it.
                let _ = Cache::share(&table.folder, self.resources());
            }
            // Each part of a group leaves a small file, as do rows that changed bucket. Those are merged in turn.
            if !leaves_remainders {
                break;
            }
        }
        Ok(Compacted { partitions: folders.len() as u64, elapsed: started.elapsed(), ..done })
    }

    fn plan_compaction(
        &self,
        target: &Target,
        located: Located,
        options: &CompactOptions,
    ) -> Result<(Table, Plan, Vec<Group>)> {
        let mut examined = self.examine(target, located, options.target_size)?;
        target.check_writable(Some(&examined.table.definition))?;
        if examined.is_file {
            refuse!("{target} is one file, and compact takes a table's folder. Use bucketry write to split it.");
        }
        if let Some((path, _)) = examined.damaged.first() {
            self.warn(format!("damaged files, such as {path}, are left as they are. See bucketry doctor."));
        }
        let chosen = self.chosen_partitions(&examined.table, options.filter.as_deref())?;
        examined.table.check_unknown(self, |member| chosen[member.partition])?;
        let mut inventory = examined.inventory()?;
        if !options.cluster_by.is_empty() {
            if !inventory.layout.sort_by.is_empty() {
                refuse!(
                    "{target} is sorted, and ZORDER would break that order. Run: bucketry rewrite {target} --cluster-by ..."
                );
            }
            inventory.layout.cluster_by.clone_from(&options.cluster_by);
        }
        let dataset = &examined.table.dataset;
        let mut plan =
            Plan::new(&dataset.with_partitions(&examined.stored), inventory.layout.clone(), self.time_zone())?;
        inventory.layout = plan.layout.clone();
        let group = |group: bucketry_care::compaction::Group| Group {
            place: Place { folder: inventory.partitions[group.partition].clone(), bucket: group.bucket },
            unit: None,
            members: Members(group.files.iter().map(|&at| dataset.members[at].clone()).collect()),
        };
        let groups = plan_compaction(&inventory, !options.cluster_by.is_empty()).into_iter();
        let groups: Vec<_> = groups.filter(|group| chosen[group.partition]).map(group).collect();
        if !groups.is_empty() {
            let replaced = dataset.with_members(groups.iter().flat_map(|group| group.members.0.clone()).collect());
            replaced.check_nothing_is_hidden(self.resources())?;
            check_types(&examined, &replaced)?;
            // Some catalog may promise the order that Spark gave these files.
            if examined.has_unknown_key() && !plan.layout.is_ordered() {
                plan.layout.sort_by = infer_layout(dataset, self.resources())?.sort_by;
            }
        }
        Ok((examined.table, plan, groups))
    }

    /// Whether each partition passes a condition.
    fn chosen_partitions(&self, table: &Table, filter: Option<&str>) -> Result<Vec<bool>> {
        let partitions = &table.dataset.partitions;
        let Some(filter) = filter else { return Ok(vec![true; partitions.folders.len()]) };
        let (condition, names) =
            (bucketry_sql::parse_condition(filter)?, table.definition.layout.partition_by.join(", "));
        if names.is_empty() {
            refuse!("{} has no partitions for a condition to choose. Leave it out.", table.target);
        }
        let wrong = |cause: Error| match cause {
            Error::Invalid(cause) => {
                // The engine's suggestions name the scratch table.
                let hints = ["Valid fields", "Did you mean"].into_iter().filter_map(|hint| cause.find(hint));
                let cause = cause[..hints.min().unwrap_or(cause.len())].trim_end();
                Error::Invalid(format!("only a condition on partition columns ({names}) can choose files: {cause}"))
            }
            other => other,
        };
        let positions: ArrayRef = Arc::new(Int64Array::from_iter_values(0..partitions.folders.len() as i64));
        let columns =
            partitions.fields.iter().map(|field| field.name().as_str()).zip(partitions.values.iter().cloned());
        let (scratch, mut chosen) = (self.fork(), vec![false; partitions.folders.len()]);
        scratch.hold(
            "partitions",
            RecordBatch::try_from_iter(columns.chain([("#", positions)]))?,
            &Default::default(),
        )?;
        let passing =
            scratch.query(&format!("SELECT `#` FROM partitions WHERE {condition}")).map_err(wrong)?.rows()?.concat()?;
        passing.column(0).as_primitive::<Int64Type>().values().iter().for_each(|&at| chosen[at as usize] = true);
        if passing.num_rows() == 0 {
            self.warn(format!("no partition of {} passes the condition. SHOW PARTITIONS lists them.", table.target));
        }
        Ok(chosen)
    }

    fn commit_batch(
        &self,
        table: &Table,
        located: &Located,
        plan: &Plan,
        groups: Vec<Group>,
        done: &mut Compacted,
    ) -> Result<()> {
        let remove: Vec<_> =
            groups.iter().flat_map(|group| &group.members.0).map(|member| member.file.clone()).collect();
        let scopes: BTreeSet<_> = groups.iter().map(|group| group.place.folder.clone()).collect();
        done.count_removed(&groups);
        let apply_note = |note: &_| self.apply_note(note);
        let (transaction, mut staged) = (table.folder.begin(&apply_note, self.resources())?, Vec::new());
        for outcome in self.regroup(plan, groups, &transaction.ticket(), true)? {
            done.files_written += outcome.files.len() as u64;
            done.bytes_written += outcome.files.iter().map(|file| file.bytes).sum::<u64>();
            done.row_groups_copied += outcome.row_groups_copied;
            staged.push(outcome.staged);
        }
        self.resources().check_cancelled()?;
        self.resources().observer.stage("committing", None);
        let decide = || {
            let now = self.locate(&table.target)?;
            let place = |located: &Located, folder| located.registered.as_ref().map(|known| known.get(folder).cloned());
            if now.entry != located.entry || scopes.iter().any(|folder| place(&now, folder) != place(located, folder)) {
                return Err(Error::Conflict(format!(
                    "another writer changed {} during the compaction. Retry the command.",
                    table.target
                )));
            }
            Ok(Some(Change { remove: remove.clone(), scopes: scopes.iter().cloned().collect(), note: None }))
        };
        transaction.commit(staged, decide).map(drop)
    }
}

/// Refuses files whose values could change, or whose rows could change bucket behind a catalog's back.
fn check_types(examined: &Examined, replaced: &Dataset) -> Result<()> {
    let (table, has_unknown_key) = (&examined.table, examined.has_unknown_key());
    for (member, shape) in replaced.shapes() {
        for own in &table.dataset.partitions.stored(&shape.fields) {
            let (name, wanted) = (own.name(), examined.stored[types::find(&examined.stored, own.name())?].data_type());
            let is_key =
                has_unknown_key || table.definition.layout.bucket_columns().iter().any(|key| names::same(key, name));
            let why = match own.data_type() {
                from if !types::widens(from, wanted) => "which cannot hold all its values",
                from if is_key && from != wanted && matches!(table.target, Target::Path(_)) => {
                    "and a bucket's key must keep its type"
                }
                _ => continue,
            };
            refuse!(
                "cannot compact {}: column '{name}' is {} in {} and {} in the table, {why}. Nothing was changed. \
                 Load the files anew with one type, using bucketry write or SQL.",
                table.target,
                types::sql_name(own.data_type()),
                member.file.path,
                types::sql_name(wanted)
            );
        }
    }
    Ok(())
}

/// The files that a group would become.
fn forecast(group: &Group, plan: &Plan) -> u64 {
    let rows: u64 = group.members.0.iter().map(|member| member.facts.rows).sum();
    let cells = if group.place.bucket.is_none() { u64::from(plan.layout.bucket_count()) } else { 1 };
    let by_rows = plan.layout.max_records_per_file.map_or(0, |limit| rows.div_ceil(limit));
    group.bytes().div_ceil(plan.layout.file_size()).max(by_rows).max(cells).min(rows)
}

/// Cuts a group of many files into parts of about `bytes`, unless its rows must be placed or clustered together.
fn split(group: Group, plan: &Plan, bytes: u64) -> Vec<Group> {
    if group.is_rehashed(plan) || !plan.layout.cluster_by.is_empty() || group.bytes() / 2 < bytes {
        return vec![group];
    }
    let (mut parts, mut held) = (Vec::<Group>::new(), u64::MAX);
    for member in group.members.0 {
        if held >= bytes {
            parts.push(Group { place: group.place.clone(), unit: None, members: Members::default() });
            held = 0;
        }
        held += member.file.size;
        parts.last_mut().into_iter().for_each(|part| part.members.0.push(member.clone()));
    }
    parts
}

/// The groups of each commit. The first takes one partition and each next one twice as many, up to `bytes`.
fn batches(groups: Vec<Group>, bytes: u64) -> Vec<Vec<Group>> {
    let (mut batches, mut held, mut partitions) = (Vec::<Vec<Group>>::new(), u64::MAX, 0u64);
    for group in groups {
        let is_new =
            batches.last().and_then(|batch| batch.last()).is_none_or(|last| last.place.folder != group.place.folder);
        if held >= bytes || (is_new && partitions >= 1 << (batches.len() - 1).min(40)) {
            batches.push(Vec::new());
            (held, partitions) = (0, 0);
        }
        (held, partitions) = (held + group.bytes(), partitions + u64::from(is_new));
        batches.last_mut().into_iter().for_each(|batch| batch.push(group.clone()));
    }
    batches
}
