//! `doctor`: gathers what a diagnosis needs, and changes nothing.

use bucketry_care::Inventory;
use bucketry_care::doctor::{Case, Diagnosis, Finding, diagnose, page, skewed_bucket};
use bucketry_catalog::Entry;
use bucketry_layout::{hash, types};
use bucketry_storage::profile::Sample;
use bucketry_storage::source::ParquetSource;
use bucketry_storage::verify::infer_layout;

use crate::table::Table;
use crate::target::Target;
use crate::{Error, Lake, Result};

/// The most columns that are tried as a second key.
const SPREADERS: usize = 16;

#[derive(Debug, Clone, Default)]
pub struct DoctorOptions {
    /// Reads the bucket and sort columns of every row.
    pub verify: bool,
    /// What files are measured against, if not the table's own target.
    pub target_size: Option<u64>,
}

/// What the doctor found in a table, or in each table of a database.
#[derive(Debug, Clone, Default)]
pub struct Checkup {
    pub tables: Vec<Diagnosis>,
    /// The tables of a database that could not be examined.
    pub failures: Vec<(String, Error)>,
}

impl Checkup {
    /// Costliest first.
    pub fn findings(&self) -> Vec<&Finding> {
        let mut findings: Vec<_> = self.tables.iter().flat_map(|table| &table.findings).collect();
        findings.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        findings
    }

    /// A page that needs no other file.
    pub fn to_html(&self) -> String {
        page(&self.tables)
    }
}

impl Lake {
    /// `target` is a table or a path or, where no table has that name, a database.
    pub fn doctor(&self, target: &str, options: &DoctorOptions) -> Result<Checkup> {
        let found = self.diagnose(&self.target(target)?, options);
        let database = match (&found, self.target(target)?) {
            (Err(Error::NotFound(_)), Target::Table(_)) => self.database(target).ok(),
            _ => None,
        };
        let Some(database) = database else { return Ok(Checkup { tables: vec![found?], failures: Vec::new() }) };
        let mut checkup = Checkup::default();
        for name in self.catalog().tables(&database)? {
            let diagnosis = match self.catalog().get(&name) {
                Ok(Some(Entry::Table(_))) => self.diagnose(&Target::Table(name.clone()), options),
                // Views, and a metastore's tables of other formats.
                Ok(_) | Err(bucketry_catalog::Error::Invalid(_)) => continue,
                Err(error) => Err(error.into()),
            };
            match diagnosis {
                Ok(diagnosis) => checkup.tables.push(diagnosis),
                Err(Error::Cancelled) => return Err(Error::Cancelled),
                Err(error) => checkup.failures.push((name.to_string(), error)),
            }
        }
        let cost = |table: &Diagnosis| table.findings.first().map_or(-1.0, |finding| finding.cost);
        checkup.tables.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
        Ok(checkup)
    }

    fn diagnose(&self, target: &Target, options: &DoctorOptions) -> Result<Diagnosis> {
        let mut examined = self.examine(target, self.locate(target)?, options.target_size)?;
        let is_inferred =
            examined.has_unknown_key() && (options.verify || skewed_bucket(&examined.inventory()?).is_some());
        let table = &mut examined.table;
        if is_inferred {
            table.definition.layout.buckets = infer_layout(&table.dataset, self.resources())?.buckets;
        }
        if options.verify {
            table.check(self, |member| member.facts.rows > 0)?;
        }
        let (inventory, table) = (examined.inventory()?, &examined.table);
        let (hot_keys, spreader) = self.hot_keys(table, &inventory)?;
        let times = table.dataset.partitions.fields.iter().filter(|field| field.data_type().is_temporal());
        let case = Case {
            target: target.to_string(),
            options: self.flags(matches!(target, Target::Table(_))),
            is_sized: options.target_size.is_some(),
            is_external: table.definition.location.is_some(),
            is_remote: table.folder.is_remote(),
            is_inferred,
            times: times.map(|field| field.name().clone()).collect(),
            abandoned: table.folder.abandoned().map_or(0, |folders| folders.len()),
            stray: examined.stray,
            empty: examined.empty,
            damaged: examined.damaged,
            is_unfinished: examined.is_unfinished,
            hot_keys,
            spreader,
        };
        Ok(diagnose(&inventory, &case))
    }

    /// The commonest keys of a skewed bucket, and the column that would spread their rows best.
    fn hot_keys(&self, table: &Table, inventory: &Inventory) -> Result<HotKeys> {
        let (dataset, key) = (&table.dataset, table.definition.layout.bucket_columns());
        let Some(bucket) = skewed_bucket(inventory).filter(|_| !key.is_empty()) else { return Ok(HotKeys::default()) };
        let members = dataset.members.iter().zip(&inventory.files).filter(|(_, file)| file.bucket == Some(bucket));
        let source =
            ParquetSource::new(dataset.with_members(members.map(|(member, _)| member.clone()).collect()).into());
        let mut columns = key.iter().map(|name| types::find(&dataset.fields, name)).collect::<Result<Vec<_>, _>>()?;
        let others = (0..dataset.fields.len() - dataset.partitions.fields.len()).filter(|at| !columns.contains(at));
        let is_fit = |at: &usize| {
            hash::is_hashable(dataset.fields[*at].data_type()) && !dataset.fields[*at].data_type().is_nested()
        };
        columns.extend(others.filter(is_fit).take(SPREADERS).collect::<Vec<_>>());
        let sample = Sample::take(&source, &columns, self.resources())?;
        let mut best = (1, None);
        for (at, &column) in columns.iter().enumerate().skip(key.len()) {
            let distinct = sample.spread(&[at], self.time_zone())?.distinct;
            // Among columns that do about as well, the first is the likeliest to be an id.
            if distinct > 2 * best.0 {
                best = (distinct, Some(dataset.fields[column].name().clone()));
            }
        }
        Ok((sample.spread(&(0..key.len()).collect::<Vec<_>>(), self.time_zone())?.commonest, best.1))
    }
}

type HotKeys = (Vec<(String, f64)>, Option<String>);
