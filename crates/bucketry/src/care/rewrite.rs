//! `rewrite`: a write of a table's own rows, in a layout that keeps whatever the user did not name.

use std::sync::Arc;

use arrow::datatypes::Fields;
use bucketry_layout::{LayoutRequest, SaveMode, refuse};
use bucketry_storage::source::FileSet;
use bucketry_storage::text::TextOptions;
use bucketry_storage::verify::infer_layout;

use crate::target::Target;
use crate::write::Extras;
use crate::{Lake, Result, WriteOptions, Written};

#[derive(Debug, Clone, Default)]
pub struct RewriteOptions {
    pub layout: LayoutRequest,
    /// A table whose buckets to copy.
    pub like: Option<String>,
    /// Wider types for some columns.
    pub schema: Fields,
    /// A new table or path, which leaves the old one as it is.
    pub to: Option<String>,
    /// Lets it change an external table or a bare path.
    pub in_place: bool,
    pub max_partitions: Option<usize>,
    pub dry_run: bool,
}

impl Lake {
    /// Changes a table's layout in one commit.
    pub fn rewrite(&self, target: &str, options: &RewriteOptions) -> Result<Written> {
        let (source, RewriteOptions { layout, like, schema, to, in_place, max_partitions, dry_run }) =
            (self.target(target)?, options.clone());
        if to.is_some() && in_place {
            refuse!("choose either --to or --in-place");
        }
        if to.is_none() && !dry_run {
            self.recover(&source)?;
        }
        let mut table = self.table(&source)?;
        if to.is_none() {
            source.check_writable(Some(&table.definition))?;
            if table.definition.location.is_some() && !in_place && !dry_run {
                refuse!(
                    "{source} may be in another catalog, which would keep the old layout, and Spark would then lose rows. \
                     Copy it with --to PATH, or pass --in-place and run the printed DDL in every such catalog."
                );
            }
        }
        let is_unknown = matches!(source, Target::Path(_)) && table.definition.layout.buckets.is_none();
        if is_unknown && let Some(file) = table.dataset.bucket_named_file().cloned() {
            let found = infer_layout(&table.dataset, self.resources())?;
            if found.buckets.is_none() && layout.bucket_by.is_none() {
                refuse!(
                    "{} is named as a bucket, but no key fits its rows. Name one with --bucket-by, or none with --bucket-by ''.",
                    file.path
                );
            }
            table.definition.layout = found;
        }
        let extras = Extras { base: Some(table.definition.layout.clone()), is_rewrite: true, ..Extras::default() };
        let (mode, target) = match to {
            Some(to) => (SaveMode::Error, self.target(&to)?),
            None => (SaveMode::Overwrite, source),
        };
        let text = TextOptions { schema, ..TextOptions::default() };
        let options = WriteOptions { layout, like, mode, max_partitions, in_place: true, dry_run, text };
        let (files, table) = (FileSet::Parquet(table.dataset.clone().into()), Arc::new(table));
        self.write_opened(
            |reading| self.open_sets(vec![files.clone()], vec![table.clone()], reading),
            &target,
            &options,
            &extras,
        )
    }
}
