//! Decides a write's columns and layout from the request and from what its target holds, or refuses it.

use std::path::{Path, PathBuf};

use arrow::datatypes::Fields;
use bucketry_layout::hash::HashKind;
use bucketry_layout::{BucketCount, BucketSpec, Layout, LayoutRequest, SaveMode, names, refuse, types};
use bucketry_storage::write::{DEFAULT_MAX_PARTITIONS, Plan};

use super::existing::Existing;
use super::input::Opened;
use super::{Extras, WriteOptions};
use crate::target::Target;
use crate::{Error, Lake, Result};

pub(super) struct Prepared<'a> {
    pub existing: &'a Existing,
    pub extras: &'a Extras,
    pub mode: SaveMode,
    pub opened: Opened,
    pub plan: Plan,
    /// Whether the data is to decide the bucket count.
    pub counts_buckets: bool,
    /// The folder that the table moves to, so that a metastore can switch its files and its layout in one step.
    pub new_root: Option<PathBuf>,
}

impl Lake {
    /// The request with the buckets of `like`, and the session's settings where it is silent.
    pub(crate) fn complete_request(
        &self,
        request: &LayoutRequest,
        like: Option<&str>,
        fields: &Fields,
    ) -> Result<LayoutRequest> {
        let mut request = request.clone();
        let settings = self.settings().read().clone();
        request.compression = request.compression.or(settings.compression);
        let Some(like) = like else { return Ok(request) };
        let model = self.table(&self.target(like)?)?.definition;
        let Some(buckets) = &model.layout.buckets else { refuse!("--like {like} has no buckets to copy") };
        if request.buckets.is_some() {
            refuse!("--like gives the number of buckets. Leave out --buckets.");
        }
        request.buckets = Some(BucketCount::Exactly(buckets.count()));
        let columns = request.bucket_by.get_or_insert_with(|| buckets.columns().to_vec());
        let key_types = |fields: &Fields, columns: &[String]| -> Result<Vec<_>> {
            columns.iter().map(|name| Ok(fields[types::find(fields, name)?].data_type().clone())).collect()
        };
        let own = key_types(fields, columns).map_err(|cause| {
            Error::Invalid(format!("--like {like}: {cause}. Name this table's key with --bucket-by."))
        })?;
        let theirs = key_types(&model.fields, buckets.columns())?;
        if !own.iter().map(HashKind::of).eq(theirs.iter().map(HashKind::of)) {
            let shown = |all: &[_]| all.iter().map(types::sql_name).collect::<Vec<_>>().join(", ");
            self.warn(format!(
                "the key is {} here but {} in {like}. They hash differently, so a join of the two will shuffle.",
                shown(&own),
                shown(&theirs)
            ));
        }
        Ok(request)
    }

    pub(super) fn prepare<'a>(
        &self,
        existing: &'a Existing,
        opened: Opened,
        options: &WriteOptions,
        extras: &'a Extras,
    ) -> Result<Prepared<'a>> {
        let (target, mode, given) = (&existing.target, options.mode, opened.source.fields());
        let request = self.complete_request(&options.layout, options.like.as_deref(), &given)?;
        let known = existing.definition.as_ref();
        let base = extras.base.clone().or_else(|| known.map(|known| known.layout.clone())).unwrap_or_default();
        let (mut layout, mut counts_buckets) = request.over(&base)?;
        let fields = match known {
            Some(known) if mode != SaveMode::Overwrite => {
                let verb = if mode == SaveMode::OverwritePartitions { "overwrite partitions of" } else { "append to" };
                if let Some(file) = &existing.unknown_bucket {
                    refuse!(
                        "cannot {verb} {target}: {file} is named as a bucket, but the key is unknown. Run: bucketry adopt {target} --as NAME"
                    );
                }
                if counts_buckets && let Some(buckets) = &base.buckets {
                    layout.buckets = Some(BucketSpec::new(layout.bucket_columns().to_vec(), buckets.count())?);
                    counts_buckets = false;
                }
                check_columns(&given, &known.fields)
                    .and_then(|()| check_layout(&layout.clone().bind(&known.fields)?, &base))
                    .map_err(|cause| Error::Invalid(format!("cannot {verb} {target}: {cause}")))?;
                known.fields.clone()
            }
            _ => given,
        };
        let mut plan = Plan::new(&fields, layout, self.time_zone())
            .map_err(|error| error.within(format_args!("cannot write {target}")))?;
        plan.max_partitions = options.max_partitions.unwrap_or(DEFAULT_MAX_PARTITIONS);
        plan.follows_tasks = opened.is_arranged;
        plan.max_records_per_file = self.settings().read().max_records_per_file;
        let mut prepared = Prepared { existing, extras, mode, opened, plan, counts_buckets, new_root: None };
        let is_shared = matches!(target, Target::Table(_)) && self.catalog().metastore().is_some();
        if is_shared
            && known.is_some()
            && mode == SaveMode::Overwrite
            && (extras.is_rewrite || prepared.changes_placement() || existing.folder.has_mounts())
        {
            prepared.new_root = Some(sibling(existing.folder.root(), &prepared.plan.id));
        }
        if prepared.changes_placement() && known.is_some_and(|known| known.location.is_some()) && !options.in_place {
            let (old, new) = (known.map(|known| known.layout.to_string()).unwrap_or_default(), &prepared.plan.layout);
            let old = existing.unknown_bucket.as_ref().map_or(old, |_| "buckets on an unknown key".to_owned());
            refuse!(
                "this would change the buckets, their key types or the partitioning of {target}, from ({old}) to ({new}). \
                 Another catalog may hold the old layout, and Spark would then lose rows. Write elsewhere, or pass \
                 --in-place and run the printed DDL in every such catalog."
            );
        }
        Ok(prepared)
    }
}

impl Prepared<'_> {
    /// Whether a catalog that holds the old layout would now misread the table.
    pub fn changes_placement(&self) -> bool {
        let Some(known) = self.existing.definition.as_ref().filter(|_| self.mode == SaveMode::Overwrite) else {
            return false;
        };
        let kinds = |fields: &Fields, layout: &Layout| -> Vec<_> {
            let keys = layout.bucket_columns().iter().filter_map(|name| types::position(fields, name));
            keys.map(|at| HashKind::of(fields[at].data_type())).collect()
        };
        let same_keys = kinds(&known.fields, &known.layout) == kinds(&self.plan.fields, &self.plan.layout);
        self.existing.unknown_bucket.is_some()
            || self.counts_buckets
            || !same_keys
            || !known.layout.places_rows_like(&self.plan.layout)
    }

    /// Whether a write of no rows leaves a file, as Spark's does, so that the folder still shows the columns.
    pub fn needs_schema_file(&self) -> bool {
        let layout = &self.plan.layout;
        let is_whole = self.mode == SaveMode::Overwrite || self.existing.definition.is_none();
        is_whole
            && !self.extras.is_definition
            && layout.partition_by.is_empty()
            && (layout.buckets.is_none() || matches!(self.existing.target, Target::Path(_)))
    }
}

/// A new folder beside `root`, with the name that the table's first folder had and eight digits of `job`.
fn sibling(root: &Path, job: &str) -> PathBuf {
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    let is_ours = |(_, digits): &(&str, &str)| digits.len() == 8 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    root.with_file_name(format!(
        "{}-{}",
        name.rsplit_once('-').filter(is_ours).map_or(&*name, |split| split.0),
        &job[..8]
    ))
}

fn check_columns(given: &Fields, table: &Fields) -> Result<()> {
    for column in given {
        let (name, from) = (column.name(), column.data_type());
        let to = table[types::find(table, name)?].data_type();
        if !types::widens(from, to) {
            let (from, to) = (types::sql_name(from), types::sql_name(to));
            refuse!(
                "column '{name}' is {to} in the table, which cannot hold every {from}. Cast it first, with INSERT INTO ... SELECT."
            );
        }
    }
    match table.iter().find(|column| types::position(given, column.name()).is_none()) {
        Some(missing) => refuse!("the rows have no column '{}'. Add it, even if only as null.", missing.name()),
        None => Ok(()),
    }
}

fn check_layout(wanted: &Layout, table: &Layout) -> Result<()> {
    let shown = |columns: &[String]| if columns.is_empty() { "nothing".to_owned() } else { columns.join(", ") };
    let same = |left: &[String], right: &[String]| {
        left.len() == right.len() && left.iter().zip(right).all(|(a, b)| names::same(a, b))
    };
    let (fault, flags) = match (&table.buckets, &wanted.buckets) {
        _ if !same(&table.partition_by, &wanted.partition_by) => (
            format!("it is partitioned by {}, not {}", shown(&table.partition_by), shown(&wanted.partition_by)),
            "--partition-by",
        ),
        (Some(has), Some(wants)) if has.columns() == wants.columns() && has != wants => {
            (format!("it has {has}, not {}", wants.count()), "--buckets")
        }
        (has, wants) if has != wants => {
            let has = has.as_ref().map_or("no buckets".to_owned(), ToString::to_string);
            (format!("it has {has}, not buckets on {}", shown(wanted.bucket_columns())), "--bucket-by and --buckets")
        }
        _ if !same(&table.sort_by, &wanted.sort_by) => {
            (format!("it is sorted by {}, not {}", shown(&table.sort_by), shown(&wanted.sort_by)), "--sort-by")
        }
        _ if !same(&table.cluster_by, &wanted.cluster_by) => (
            format!("it is clustered by {}, not {}", shown(&table.cluster_by), shown(&wanted.cluster_by)),
            "--cluster-by",
        ),
        _ => return Ok(()),
    };
    refuse!("{fault}. Leave out {flags}, or run bucketry rewrite.")
}
