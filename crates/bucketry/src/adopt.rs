//! Registers a folder that another tool wrote as an external table.

use arrow::datatypes::Fields;
use bucketry_catalog::{Entry, PartitionChange, TableDefinition, TableName};
use bucketry_layout::{Layout, LayoutRequest, refuse, types};
use bucketry_storage::verify::infer_layout;

use crate::table::{Table, Version};
use crate::target::Target;
use crate::{Description, Lake, Result};

impl Lake {
    /// Finds what `layout` leaves out from the files' names and rows, and checks every file against the result.
    /// `like` is a table whose buckets the files have.
    pub fn adopt(&self, path: &str, name: &str, layout: &LayoutRequest, like: Option<&str>) -> Result<Description> {
        let Target::Table(name) = self.target(name)? else {
            refuse!("--as takes a table name such as bank.txn, not the path {name}")
        };
        let fields = || Ok::<_, crate::Error>(self.table(&Target::path(path)?)?.definition.fields);
        let request = if like.is_some() { self.complete_request(layout, like, &fields()?)? } else { layout.clone() };
        let table = self.register(path, &name, &Fields::empty(), &request, true)?;
        Ok(Description::of(&table))
    }

    /// With no `columns`, the files give them. With `infer`, they give the buckets and order too.
    pub(crate) fn register(
        &self,
        path: &str,
        name: &TableName,
        columns: &Fields,
        request: &LayoutRequest,
        infer: bool,
    ) -> Result<Table> {
        let taken = || {
            bucketry_layout::Error(format!("the table {name} already exists. Drop it first, or choose another name."))
        };
        if self.catalog().get(name)?.is_some() {
            return Err(taken().into());
        }
        let place = Target::path(path)?;
        let version = self.version(&place)?;
        if version.listing.is_file {
            refuse!("{place} is a file, and a table is a folder. Load it with: bucketry write {place} --to {name}");
        }
        version.folder.offer_state();
        let mut table = if columns.is_empty() {
            let mut table = version.open(self, &place)?;
            table.dataset = table.dataset.undamaged()?;
            table.definition.layout = self.found_layout(&table, request, infer)?;
            table
        } else {
            let (layout, is_automatic) = request.over(&Layout::default())?;
            if is_automatic {
                refuse!("a table without rows needs its number of buckets: add INTO n BUCKETS");
            }
            let layout = layout.bind(columns)?;
            let definition =
                TableDefinition::new(Some(version.folder.root().to_owned()), layout.arrange(columns)?, layout);
            Version { definition: Some(definition), ..version }.open(self, &place)?
        };
        table.target = Target::Table(name.clone());
        table.check_unknown(self, |_| true)?;
        let is_sorted = table.verdicts()?.iter().all(|verdict| verdict.sorted);
        if !is_sorted && request.sort_by.is_none() {
            table.definition.layout.sort_by.clear();
        } else if !is_sorted {
            self.warn(format!(
                "some files of {name} are not in the order given. Sort them with: bucketry compact {name}"
            ));
        }
        table.trust(self)?;
        if !self.catalog().create(name, &Entry::Table(table.definition.clone()))? {
            return Err(taken().into());
        }
        let add = table.dataset.partitions.folders.iter().cloned().collect();
        self.catalog()
            .change_partitions(name, &PartitionChange { add, is_whole: true, ..PartitionChange::default() })?;
        Ok(table)
    }

    fn found_layout(&self, table: &Table, request: &LayoutRequest, infer: bool) -> Result<Layout> {
        let found =
            if infer { infer_layout(&table.dataset, self.resources())? } else { table.definition.layout.clone() };
        let (layout, is_automatic) = request.over(&found)?;
        let layout = layout.bind(&table.definition.fields)?;
        if is_automatic {
            refuse!("cannot tell how many buckets {} has. Give the number with --buckets.", table.target);
        }
        if layout.partition_by != found.partition_by {
            let folders = types::describe(&arrow::datatypes::Schema::new(table.dataset.partitions.fields.clone()));
            refuse!(
                "the folders of {} are not partitions by {}: they give ({folders})",
                table.target,
                layout.partition_by.join(", ")
            );
        }
        if let Some(file) =
            table.dataset.bucket_named_file().filter(|_| layout.buckets.is_none() && request.bucket_by.is_none())
        {
            self.warn(format!(
                "{} is named like a bucket, but no key was found that fits the rows, so the table is taken as unbucketed. \
                 If you know the key, drop the table and adopt it with --bucket-by and --buckets.",
                file.path
            ));
        }
        Ok(layout)
    }
}
