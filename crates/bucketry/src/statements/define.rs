//! `CREATE`, `DROP` and `REPAIR`: the statements that change what the catalog holds.

use std::collections::BTreeSet;

use bucketry_catalog::{Entry, Name, PartitionChange, ViewDefinition};
use bucketry_layout::{SaveMode, refuse};
use bucketry_sql::CreateTable;
use bucketry_storage::folder::{Change, check_only_table_files};

use crate::lake::Temporary;
use crate::target::{Located, Target};
use crate::write::Extras;
use crate::{Error, Frame, Input, Lake, Result, Rows, WriteOptions};

impl Lake {
    pub(super) fn create_table(&self, table: CreateTable) -> Result<()> {
        let name = self.table_name(&table.name)?;
        self.database(name.database.as_str())?;
        let is_new = match self.catalog().get(&name)? {
            Some(_) if table.if_not_exists => return Ok(()),
            Some(_) if !table.replace => refuse!("the table {name} already exists. Add OR REPLACE or IF NOT EXISTS."),
            known => known.is_none(),
        };
        let input = match (table.query, &table.location) {
            (Some(query), _) => Input::Query(Frame::plan(self, query)?),
            (None, Some(location)) if is_new => {
                return self
                    .register(location, &name, &table.columns, &table.layout, table.columns.is_empty())
                    .map(drop);
            }
            (None, Some(_)) => refuse!("{name} exists. Drop it first to register a folder under its name."),
            (None, None) if table.columns.is_empty() => {
                refuse!("CREATE TABLE needs a list of columns, a LOCATION or AS SELECT")
            }
            (None, None) => {
                if table.layout.bucket_by.is_some() && table.layout.buckets.is_none() {
                    self.warn(format!(
                        "{name} has no rows to size its buckets by, so it gets one. Add INTO n BUCKETS for more."
                    ));
                }
                Input::Rows(Rows::new(arrow::datatypes::Schema::new(table.columns).into(), std::iter::empty()))
            }
        };
        let mode = if table.replace {
            SaveMode::Overwrite
        } else if table.if_not_exists {
            SaveMode::Ignore
        } else {
            SaveMode::Error
        };
        let location = table.location.as_deref().map(bucketry_store::location::parse).transpose()?;
        let extras = Extras {
            location,
            base: Some(Default::default()),
            is_definition: matches!(input, Input::Rows(_)),
            ..Extras::default()
        };
        let written = self.write_to(
            input,
            &Target::Table(name),
            &WriteOptions { layout: table.layout, mode, ..WriteOptions::default() },
            &extras,
        )?;
        written.new_ddl.into_iter().for_each(|ddl| {
            self.warn(format!("the layout changed. If Spark knows this table, register it again:\n{ddl}"))
        });
        Ok(())
    }

    pub(super) fn create_view(
        &self,
        name: &[String],
        view: ViewDefinition,
        temporary: bool,
        replace: bool,
        if_not_exists: bool,
    ) -> Result<()> {
        let (shown, table) = (name.join("."), self.table_name(name)?);
        let key = table.table.to_string();
        if temporary && name.len() > 1 {
            refuse!("a temporary view belongs to no database. Name it {key}.");
        }
        let known = if temporary {
            self.views().read().contains_key(&key).then(|| Entry::View(view.clone()))
        } else {
            self.catalog().get(&table)?
        };
        match known {
            Some(_) if if_not_exists => return Ok(()),
            Some(Entry::Table(_)) => refuse!("{shown} is a table, which a view cannot replace"),
            Some(_) if !replace => refuse!("the view {shown} already exists. Add OR REPLACE."),
            _ => {}
        }
        crate::dialect::check_view(self, &table, &view, temporary)?;
        if temporary {
            self.views().write().insert(key, Temporary::Query(view));
            return Ok(());
        }
        self.database(table.database.as_str())?;
        match known {
            Some(_) => self.catalog().set(&table, Some(&Entry::View(view)))?,
            None if self.catalog().create(&table, &Entry::View(view))? => {}
            None => refuse!("{shown} already exists"),
        }
        Ok(())
    }

    pub(super) fn drop_entry(&self, name: &[String], is_view: bool, if_exists: bool) -> Result<()> {
        if let [name] = name
            && self.views().write().remove(&name.to_lowercase()).is_some()
        {
            return Ok(());
        }
        let name = self.table_name(name)?;
        let (target, apply_note) = (Target::Table(name.clone()), |note: &_| self.apply_note(note));
        if !is_view {
            self.recover(&target)?;
        }
        let Located { folder, entry, .. } = self.locate(&target)?;
        match &entry {
            None if if_exists => Ok(()),
            None => Err(self.missing_table(&name)),
            Some(Entry::View(_)) if !is_view => refuse!("{name} is a view. Use DROP VIEW."),
            Some(Entry::Table(_)) if is_view => refuse!("{name} is a table. Use DROP TABLE."),
            Some(Entry::Table(table)) if table.location.is_none() => {
                folder.delete_retired(self.resources())?;
                folder.begin(&apply_note, self.resources())?.commit(Vec::new(), || {
                    let listing = folder.list(self.resources())?;
                    check_only_table_files(folder.root(), &listing)?;
                    let is_same = self.catalog().get(&name)? == entry;
                    let note = Some(self.note(&name, None).into_value()?);
                    if is_same {
                        Ok(Some(Change { remove: listing.files, note, ..Change::default() }))
                    } else {
                        Err(Error::Conflict(format!("another writer changed {name}. Retry.")))
                    }
                })?;
                Ok(folder.remove_if_empty()?)
            }
            Some(_) => Ok(self.catalog().set(&name, None)?),
        }
    }

    pub(super) fn drop_database(&self, database: &Name, cascade: bool) -> Result<()> {
        if *database == Name::default() {
            refuse!("the default database cannot be dropped");
        }
        for name in if cascade { self.catalog().tables(database)? } else { Vec::new() } {
            let is_view = matches!(self.catalog().get(&name)?, Some(Entry::View(_)));
            self.drop_entry(&[database.to_string(), name.table.to_string()], is_view, true)?;
        }
        Ok(self.catalog().drop_database(database)?)
    }

    pub(super) fn repair(&self, target: &Target, adds: bool, drops: bool) -> Result<()> {
        let located = self.locate(target)?;
        let (Target::Table(name), Some(registered)) = (target, located.registered.clone()) else {
            return self.table(target).map(drop);
        };
        let mut version = self.version_from(target, located)?;
        version.listing.files.append(&mut version.unregistered);
        // A folder that is some partition's own location is no partition of its own.
        let mounted: BTreeSet<_> = registered.values().flatten().collect();
        version
            .listing
            .files
            .retain(|file| file.mounted.is_some() || !mounted.contains(&file.root.join(file.folder())));
        let found: BTreeSet<_> = version.open(self, target)?.dataset.partitions.folders.into_iter().collect();
        let gone = registered.keys().filter(|folder| drops && !found.contains(*folder)).cloned().collect();
        let add = found.into_iter().filter(|folder| adds && !registered.contains_key(folder)).collect();
        Ok(self.catalog().change_partitions(name, &PartitionChange { add, drop: gone, is_whole: false })?)
    }
}
