//! One version of a table: its definition, its files, and how far their names can be believed.

use std::sync::Arc;

use bucketry_catalog::{Entry, TableDefinition};
use bucketry_layout::{refuse, size};
use bucketry_storage::dataset::{Dataset, Schema};
use bucketry_storage::facts::Cache;
use bucketry_storage::folder::{Folder, Snapshot};
use bucketry_storage::source;
use bucketry_storage::verify::{Claim, Verdict};

use crate::lake::Target;
use crate::{Error, Lake, Result};

/// A target's definition and listing at one moment. Neither need exist.
pub(crate) struct Version {
    pub folder: Folder,
    pub definition: Option<TableDefinition>,
    pub snapshot: Snapshot,
}

pub(crate) struct Table {
    pub target: Target,
    pub folder: Folder,
    /// For a bare path, what its files say.
    pub definition: TableDefinition,
    pub dataset: Dataset,
}

/// What a query may assume of a table's files.
pub(crate) struct Trust {
    /// The bucket of each member, or why the buckets cannot be used.
    pub buckets: Result<Vec<u32>, Arc<str>>,
    pub sorted: bool,
}

impl Lake {
    pub(crate) fn version(&self, target: &Target) -> Result<Version> {
        loop {
            let (folder, entry) = self.locate(target)?;
            let snapshot = folder.snapshot(self.resources())?;
            let entry = match target {
                Target::Table(name) if self.catalog().get(name)? != entry => continue,
                Target::Table(name) => self.noted_entry(snapshot.note.as_ref(), name).unwrap_or(entry),
                Target::Path(_) => None,
            };
            let definition = match entry {
                Some(Entry::View(_)) => refuse!("{target} is a view, and this needs a table"),
                Some(Entry::Table(definition)) => Some(definition),
                None => None,
            };
            return Ok(Version { folder, definition, snapshot });
        }
    }

    /// Opens a table whose files can all be read.
    pub(crate) fn table(&self, target: &Target) -> Result<Table> {
        let version = self.version(target)?;
        if version.definition.is_some() && !version.snapshot.listing.exists {
            self.warn(format!(
                "the folder of {target}, {}, does not exist, so the table has no rows",
                version.folder.root().display()
            ));
        }
        let table = version.open(self, target)?;
        if let (Some(file), []) = (table.dataset.unread.first(), &table.dataset.members[..]) {
            let layout = &table.definition.layout;
            refuse!(
                "no file of {target} lies where its layout ({layout}) says; one is {}. Drop the table and adopt its folder again.",
                file.path
            );
        }
        if let Some(file) = table.dataset.unread.first() {
            let count = size::counted(table.dataset.unread.len() as u64, "file");
            self.warn(format!(
                "{target} has {count} outside its layout's folders, such as {}. As in Spark, such files are not read.",
                file.path
            ));
        }
        Ok(Table { dataset: table.dataset.undamaged()?, ..table })
    }

    /// Like [`Lake::table`], but a path may also be a glob, whose files are then only fit to be read.
    pub(crate) fn readable(&self, target: &Target) -> Result<Table> {
        let pattern = target.to_string();
        if !matches!(target, Target::Path(path) if source::is_glob(&pattern) && !path.exists()) {
            return self.table(target);
        }
        let mut files = source::matching(&pattern, &|path| self.folder(path), self.resources())?;
        files.retain(|file| file.size > 0);
        let Some(first) = files.first() else { return Err(Error::NotFound(format!("no file matches {pattern}"))) };
        let (folder, facts) = (self.folder(&first.root)?, Cache::default().facts(&files, self.resources())?);
        let dataset = Dataset::new(files, facts, Schema::InferredFromAll, self.time_zone())?.undamaged()?;
        Ok(Table { target: target.clone(), definition: as_files_say(&folder, &dataset), folder, dataset })
    }

    pub(crate) fn missing_table(&self, name: &bucketry_catalog::TableName) -> Error {
        let known = self.catalog().tables(&name.database).unwrap_or_default();
        let known: Vec<_> = known.iter().take(10).map(|known| known.table.as_str()).collect();
        let hint = if known.is_empty() {
            "Is --warehouse right?".to_owned()
        } else {
            format!("{} has: {}", name.database, known.join(", "))
        };
        Error::NotFound(format!("the table {name} does not exist. {hint}"))
    }
}

fn as_files_say(folder: &Folder, dataset: &Dataset) -> TableDefinition {
    TableDefinition {
        location: Some(folder.root().to_owned()),
        fields: dataset.fields.clone(),
        layout: dataset.stamped_layout(),
    }
}

impl Version {
    /// Reads the footers. Damaged files are set aside in the dataset.
    pub fn open(self, lake: &Lake, target: &Target) -> Result<Table> {
        let Self { folder, definition, snapshot } = self;
        let schema = match (&definition, target) {
            (Some(known), _) => Schema::Declared(&known.fields, known.layout.partition_by.len()),
            (None, Target::Table(name)) => return Err(lake.missing_table(name)),
            (None, _) if !snapshot.listing.exists => {
                return Err(Error::NotFound(format!("there is no file or folder {target}")));
            }
            (None, _) => Schema::Inferred,
        };
        let facts = Cache::of(&folder).facts(&snapshot.listing.files, lake.resources())?;
        let dataset = Dataset::new(snapshot.listing.files, facts, schema, lake.time_zone())?;
        if definition.is_none() && dataset.members.is_empty() && dataset.damaged.is_empty() {
            let hint = dataset
                .unread
                .first()
                .map(|file| format!(" Only partition folders are read, and {} is in none.", file.path));
            refuse!("{target} holds no data files, so its columns are unknown.{}", hint.unwrap_or_default());
        }
        let definition = definition.unwrap_or_else(|| as_files_say(&folder, &dataset));
        Ok(Table { target: target.clone(), folder, definition, dataset })
    }
}

impl Table {
    /// Checks, once, the files that neither a stamp nor an earlier check speaks for. With `again`, checks all.
    pub fn verdicts(&mut self, lake: &Lake, again: bool) -> Result<Vec<Verdict>> {
        let claim = Claim::new(&self.definition.layout, &self.definition.fields)?;
        let is_bucketed = self.definition.layout.buckets.is_some();
        let is_wanted = |member: &_| {
            let has_name = !is_bucketed || claim.trusted(member).bucket.is_some();
            again || (!lake.config().trust_layout && has_name && claim.known(member).is_none())
        };
        if claim.check_all(&mut self.dataset, is_wanted, lake.resources())? > 0 {
            Cache::of(&self.folder).save(self.dataset.members.iter().map(|member| (&member.file, &member.facts)));
        }
        Ok(self.dataset.members.iter().map(|member| claim.trusted(member)).collect())
    }

    pub fn trust(&mut self, lake: &Lake) -> Result<Trust> {
        let Some(spec) = self.definition.layout.buckets.clone() else {
            return Ok(Trust { buckets: Err("it is not bucketed".into()), sorted: false });
        };
        let verdicts = self.verdicts(lake, false)?;
        let bucket = |(verdict, member): (&Verdict, &bucketry_storage::dataset::Member)| match verdict.bucket {
            _ if member.facts.rows == 0 => Ok(0),
            None => Err(format!("the name of {} gives none of its {} buckets", member.file.path, spec.count())),
            Some(_) if verdict.misplaced > 0 => {
                Err(format!("{} holds {} of other buckets", member.file.path, size::counted(verdict.misplaced, "row")))
            }
            Some(bucket) => Ok(bucket),
        };
        let buckets = verdicts.iter().zip(&self.dataset.members).map(bucket).collect::<Result<Vec<_>, _>>();
        if let Err(fault) = &buckets {
            let target = &self.target;
            lake.warn(format!("bucket planning is off for {target}: {fault}. Answers stay right here, but Spark's may not. Repair it with: bucketry write {target} --to {target} --mode overwrite"));
        }
        Ok(Trust { buckets: buckets.map_err(Arc::from), sorted: verdicts.iter().all(|verdict| verdict.sorted) })
    }
}
