//! A table with everything that is wrong with it still in view.

use std::sync::Arc;

use arrow::datatypes::Fields;
use bucketry_care::{File, Inventory};
use bucketry_layout::{names, refuse, types};
use bucketry_storage::dataset::{Member, Schema};
use bucketry_storage::facts::Shape;
use bucketry_storage::folder::DataFile;
use hashbrown::HashMap;

use crate::table::Table;
use crate::target::{Located, Target};
use crate::{Lake, Result};

/// What Hadoop's and Databricks' writers leave in a sound table.
const MARKERS: [&str; 5] = ["_metadata", "_common_metadata", "_committed_", "_started_", "_SUCCESS"];

pub struct Examined {
    pub table: Table,
    /// The columns that every file should have: the table's, and any that only files have.
    pub stored: Fields,
    pub stray: Vec<String>,
    pub empty: Vec<String>,
    /// Each with the reason.
    pub damaged: Vec<(String, String)>,
    pub is_unfinished: bool,
    pub is_file: bool,
}

impl Lake {
    pub(super) fn examine(&self, target: &Target, located: Located, target_size: Option<u64>) -> Result<Examined> {
        let mut version = self.version_from(target, located)?;
        let (skipped, is_file) = (std::mem::take(&mut version.listing.skipped), version.listing.is_file);
        let (is_unfinished, is_declared) = (version.is_unfinished, version.definition.is_some());
        let mut table = version.open_as(self, target, Schema::InferredLeniently)?;
        table.definition.layout.target_size = target_size.or(table.definition.layout.target_size);
        let name = |path: &String| names::split(path).1.to_owned();
        let (mut stray, empty): (Vec<_>, Vec<_>) = skipped.into_iter().partition(|path| names::is_skipped(&name(path)));
        stray.retain(|path| !MARKERS.iter().any(|marker| name(path).starts_with(marker)));
        stray.extend(table.dataset.unread.iter().map(|file| file.path.clone()));
        let mut damaged = Vec::new();
        for (file, error) in &table.dataset.damaged {
            match error.as_ref() {
                bucketry_storage::Error::Damaged { .. } if !is_named_as_data(file) => stray.push(file.path.clone()),
                bucketry_storage::Error::Damaged { cause, .. } => damaged.push((file.path.clone(), cause.clone())),
                other => return Err(crate::Error::Invalid(other.to_string())),
            }
        }
        if !is_declared && table.dataset.members.is_empty() && damaged.is_empty() {
            refuse!("{target} holds no Parquet files. Load it with: bucketry write {target} --to NAME");
        }
        // A declared type stands, but a file's own members of a struct must not be lost.
        let stored = table.dataset.partitions.stored(&table.definition.fields);
        let stored = table.dataset.widened(stored, |field| !is_declared || field.data_type().is_nested());
        Ok(Examined { table, stored, stray, empty, damaged, is_unfinished, is_file })
    }
}

fn is_named_as_data(file: &DataFile) -> bool {
    file.name().ends_with(".parquet") || file.name().starts_with("part-") || !file.name().contains('.')
}

impl Examined {
    /// Whether the files of a bare path are named as the buckets of a key that nothing records.
    pub fn has_unknown_key(&self) -> bool {
        let Table { target, definition, dataset, .. } = &self.table;
        matches!(target, Target::Path(_))
            && definition.layout.buckets.is_none()
            && dataset.bucket_named_file().is_some()
    }

    /// How a file's columns differ from what they should be.
    fn drift(&self, shape: &Shape) -> Option<Arc<str>> {
        let differences = self.stored.iter().filter_map(|wanted| {
            let (name, kind) = (wanted.name(), types::sql_name(wanted.data_type()));
            match types::position(&shape.fields, name).map(|at| shape.fields[at].data_type()) {
                None => Some(format!("no column {name}")),
                Some(own) => (!types::sql_name(own).eq_ignore_ascii_case(&kind))
                    .then(|| format!("{name} is {}, not {kind}", types::sql_name(own))),
            }
        });
        Some(differences.take(5).collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty()).map(Into::into)
    }

    /// Its files are the dataset's members, in their order.
    pub fn inventory(&self) -> Result<Inventory> {
        let (dataset, layout, has_unknown_key) =
            (&self.table.dataset, &self.table.definition.layout, self.has_unknown_key());
        let of_shape = |(_, shape): (_, &Shape)| {
            (
                std::ptr::from_ref(shape),
                (self.drift(shape), shape.stamp.as_ref().map(|stamp| Arc::new(stamp.layout.clone()))),
            )
        };
        let shapes: HashMap<_, _> = dataset.shapes().map(of_shape).collect();
        let file = |(member, verdict): (&Member, bucketry_storage::verify::Verdict)| {
            let (Member { file, facts, partition, .. }, is_nameless) =
                (member, layout.buckets.is_some() && verdict.bucket.is_none());
            let (drift, written_for) = shapes[&Arc::as_ptr(&facts.shape)].clone();
            File {
                path: file.path.clone(),
                partition: *partition,
                bucket: if has_unknown_key { names::spark_bucket_id(file.name()) } else { verdict.bucket },
                bytes: file.size,
                rows: facts.rows,
                row_groups: facts.row_groups,
                written_for,
                drift,
                misplaced: if is_nameless { facts.rows } else { verdict.misplaced },
                is_unsorted: !verdict.sorted,
            }
        };
        Ok(Inventory {
            layout: layout.clone(),
            is_bucketed: layout.buckets.is_some() || has_unknown_key,
            partitions: dataset.partitions.folders.clone(),
            files: dataset.members.iter().zip(self.table.verdicts()?).map(file).collect(),
        })
    }
}
