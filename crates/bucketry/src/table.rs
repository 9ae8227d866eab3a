//! One version of a table: its definition, its files, and how far their names can be believed.

use std::sync::Arc;

use bucketry_catalog::{Entry, TableDefinition};
use bucketry_layout::{names, refuse, size};
use bucketry_storage::dataset::{Dataset, Member, Schema};
use bucketry_storage::facts::Cache;
use bucketry_storage::folder::{DataFile, Folder, Listing, Snapshot};
use bucketry_storage::source;
use bucketry_storage::verify::{Claim, Verdict};
use serde::{Deserialize, Serialize};

use crate::target::{Located, Target};
use crate::{Error, Lake, Result};

/// A target's definition and listing at one moment. Neither need exist.
pub(crate) struct Version {
    pub folder: Folder,
    pub definition: Option<TableDefinition>,
    pub listing: Listing,
    /// Files in folders that are no partition to the metastore. They are not in `listing`.
    pub unregistered: Vec<DataFile>,
    /// Whether a commit was cut off.
    pub is_unfinished: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Table {
    pub target: Target,
    pub folder: Folder,
    /// For a bare path, what its files say.
    pub definition: TableDefinition,
    pub dataset: Dataset,
}

/// What a query may assume of a table's files.
#[derive(Serialize, Deserialize)]
pub(crate) struct Trust {
    /// The bucket of each member, or why the buckets cannot be used.
    pub buckets: Result<Vec<u32>, Arc<str>>,
    pub sorted: bool,
}

impl Lake {
    pub(crate) fn version(&self, target: &Target) -> Result<Version> {
        self.version_from(target, self.locate(target)?)
    }

    /// `located` is a recent answer of the catalog. It counts only if it still holds once the files are listed.
    pub(crate) fn version_from(&self, target: &Target, mut located: Located) -> Result<Version> {
        loop {
            let Snapshot { listing, is_unfinished, note } = located.folder.snapshot(self.resources())?;
            if let Target::Table(name) = target {
                let again = self.locate(target)?;
                if !again.is_like(&located) {
                    located = again;
                    continue;
                }
                if let Some(note) = self.pending_note(note.as_ref(), name) {
                    if let Some(known) = &mut located.registered {
                        known.extend(note.partitions.add.into_iter().map(|folder| (folder, None)));
                    }
                    located.entry = if note.keeps_entry { located.entry } else { note.entry };
                }
            }
            return Ok(Version { is_unfinished, ..Version::new(target, located, listing)? });
        }
    }

    /// Opens a table whose files can all be read.
    pub(crate) fn table(&self, target: &Target) -> Result<Table> {
        self.version(target)?.open_whole(self, target)
    }

    /// The files that a glob matches, which are only fit to be read. `None` if the target is no glob.
    pub(crate) fn matching(&self, target: &Target) -> Result<Option<Table>> {
        let pattern = target.to_string();
        if !matches!(target, Target::Path(path) if source::is_glob(&pattern) && !path.exists()) {
            return Ok(None);
        }
        let mut files = source::matching(&pattern, &|path| self.folder(path), self.resources())?;
        files.retain(|file| file.size > 0);
        let Some(first) = files.first() else { return Err(Error::NotFound(format!("no file matches {pattern}"))) };
        let (folder, facts) = (self.folder(&first.root)?, Cache::default().facts(&mut files, self.resources())?);
        let dataset = Dataset::new(files, facts, Schema::InferredFromAll, self.time_zone())?.undamaged()?;
        Ok(Some(Table { target: target.clone(), definition: as_files_say(&folder, &dataset), folder, dataset }))
    }
}

fn as_files_say(folder: &Folder, dataset: &Dataset) -> TableDefinition {
    TableDefinition::new(Some(folder.root().to_owned()), dataset.fields.clone(), dataset.stamped_layout())
}

impl Version {
    pub fn new(target: &Target, Located { folder, entry, registered }: Located, mut listing: Listing) -> Result<Self> {
        let definition = match entry {
            Some(Entry::View(_)) => refuse!("{target} is a view, and this needs a table"),
            Some(Entry::Table(definition)) => Some(definition),
            None => None,
        };
        let is_unregistered = |file: &mut DataFile| {
            registered.as_ref().is_some_and(|known| file.folder().contains('=') && !known.contains_key(file.folder()))
        };
        let unregistered = listing.files.extract_if(.., is_unregistered).collect();
        Ok(Self { folder, definition, listing, unregistered, is_unfinished: false })
    }

    /// Reads the footers. Damaged files are set aside in the dataset.
    pub fn open(self, lake: &Lake, target: &Target) -> Result<Table> {
        self.open_as(lake, target, Schema::Inferred)
    }

    /// `inferred` says how a bare path's columns are found.
    pub fn open_as(self, lake: &Lake, target: &Target, inferred: Schema) -> Result<Table> {
        let Self { folder, definition, mut listing, .. } = self;
        let schema = match (&definition, target) {
            (Some(known), _) => Schema::Declared(&known.fields, known.layout.partition_by.len()),
            (None, Target::Table(name)) => return Err(lake.missing_table(name)),
            (None, _) if !listing.exists => {
                return Err(Error::NotFound(format!("there is no file or folder {target}")));
            }
            (None, _) => inferred,
        };
        let facts = Cache::of(&folder).facts(&mut listing.files, lake.resources())?;
        let dataset = Dataset::new(listing.files, facts, schema, lake.time_zone())?;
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

    /// Fails on a damaged file, and warns of those that are not read.
    pub fn open_whole(self, lake: &Lake, target: &Target) -> Result<Table> {
        // A store has no empty folders, and a metastore's table has none before its first rows.
        if self.definition.is_some() && !self.listing.exists && !self.folder.is_remote() {
            let root = self.folder.root().display();
            lake.warn(format!("the folder of {target}, {root}, does not exist, so the table has no rows"));
        }
        let table = self.open(lake, target)?;
        if let (Some(file), []) = (table.dataset.unread.first(), &table.dataset.members[..]) {
            let layout = &table.definition.layout;
            refuse!(
                "no file of {target} lies where its layout ({layout}) says; one is {}. Drop the table and adopt its folder again.",
                file.path
            );
        }
        if let Some(file) = table.dataset.unread.first() {
            let count = size::counted(table.dataset.unread.len() as u64, "file");
            lake.warn(format!(
                "{target} has {count} outside its layout's folders, such as {}. As in Spark, such files are not read.",
                file.path
            ));
        }
        Ok(Table { dataset: table.dataset.undamaged()?, ..table })
    }
}

impl Table {
    pub fn claim(&self) -> Result<Claim> {
        Ok(Claim::new(&self.definition.layout, &self.definition.fields)?)
    }

    /// Reads the keys of the files that `wanted` picks, and remembers what it finds.
    pub fn check(&mut self, lake: &Lake, wanted: impl Fn(&Member) -> bool) -> Result<()> {
        let (claim, layout) = (self.claim()?, &self.definition.layout);
        let members: Vec<_> = self.dataset.members.iter().filter(|member| wanted(member)).cloned().collect();
        if members.is_empty() || (layout.buckets.is_none() && layout.sort_by.is_empty()) {
            return Ok(());
        }
        let checks = match lake.cluster()? {
            Some(cluster) => cluster.check(claim, members)?,
            None => claim.check_all(&members, lake.resources())?,
        };
        let checked = self.dataset.members.iter_mut().filter(|member| wanted(member));
        checked.zip(checks).for_each(|(member, check)| member.facts.check = Some(check.into()));
        Cache::of(&self.folder).save(self.dataset.members.iter().map(|member| (&member.file, &member.facts)));
        Ok(())
    }

    /// Checks, among the files that `wanted` picks, those that neither a stamp nor an earlier check speaks for.
    pub fn check_unknown(&mut self, lake: &Lake, wanted: impl Fn(&Member) -> bool) -> Result<()> {
        let (claim, is_bucketed) = (self.claim()?, self.definition.layout.buckets.is_some());
        self.check(lake, |member| {
            let has_name = !is_bucketed || claim.trusted(member).bucket.is_some();
            !lake.config().trust_layout && has_name && claim.known(member).is_none() && wanted(member)
        })
    }

    /// What is known of each member.
    pub fn verdicts(&self) -> Result<Vec<Verdict>> {
        let claim = self.claim()?;
        Ok(self.dataset.members.iter().map(|member| claim.trusted(member)).collect())
    }

    pub fn trust(&mut self, lake: &Lake) -> Result<Trust> {
        let Some(spec) = self.definition.layout.buckets.clone() else {
            return Ok(Trust { buckets: Err("it is not bucketed".into()), sorted: false });
        };
        self.check_unknown(lake, |_| true)?;
        let verdicts = self.verdicts()?;
        let bucket = |(verdict, member): (&Verdict, &Member)| match verdict.bucket {
            _ if member.facts.rows == 0 => Ok(0),
            None => Err(format!("the name of {} gives none of its {} buckets", member.file.path, spec.count())),
            Some(_) if verdict.misplaced > 0 => {
                Err(format!("{} holds {} of other buckets", member.file.path, size::counted(verdict.misplaced, "row")))
            }
            Some(bucket) => Ok(bucket),
        };
        let buckets = verdicts.iter().zip(&self.dataset.members).map(bucket).collect::<Result<Vec<_>, _>>();
        if let Err(fault) = &buckets {
            let (target, word) = (&self.target, names::shell_word(&self.target.to_string()));
            lake.warn(format!(
                "bucket planning is off for {target}: {fault}. Answers stay right here, but Spark's may not. \
                 Repair it with: bucketry compact {word}"
            ));
        }
        Ok(Trust { buckets: buckets.map_err(Arc::from), sorted: verdicts.iter().all(|verdict| verdict.sorted) })
    }
}
