//! Recommends a layout for each of some tables, from their values and the queries that read them.
//!
//! Every choice is weighed in the seconds that one core would save on one run of the queries. The rates are rough:
//! they rank the choices, and tell a write that repays itself soon from one that never does.

mod keys;
mod workload;

use bucketry_layout::size::{self, count, counted, format};
use bucketry_layout::{BucketSpec, Layout};
use serde::Serialize;
pub use workload::{Reference, Usage, Workload};

use crate::{command, operand, percent};

/// In stored bytes a second, for a query that reads a quarter of the columns.
const WRITE_RATE: f64 = 55e6;
const SHUFFLE_RATE: f64 = 400e6;
const SCAN_RATE: f64 = 1200e6;
/// A table under this share of the target is read whole, or broadcast, in no time.
const TINY: u64 = 64;
const MAX_PARTITIONS: u64 = 5000;

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    /// As SQL spells it.
    pub type_name: String,
    /// Columns with equal texts hash alike. `None` if it makes no key.
    pub hash: Option<String>,
    pub is_time: bool,
    pub distinct: u64,
    /// The commonest value, and its share of the rows.
    pub commonest: (String, f64),
}

/// One table. Columns that can neither order nor place rows are left out.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    pub name: String,
    /// As `write` takes it, and the options that it needs there.
    pub source: String,
    pub options: Vec<String>,
    /// Whether it is in the catalog, and if so whether it is external.
    pub is_external: Option<bool>,
    pub layout: Layout,
    /// What it would take as Parquet.
    pub bytes: u64,
    pub columns: Vec<Column>,
}

pub struct Circumstances {
    pub target_size: Option<u64>,
    /// The cores that are to share a join.
    pub threads: usize,
    /// The options that a command needs to reach the same tables.
    pub options: Vec<String>,
}

/// Its `Display` is for people.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Advice {
    pub table: String,
    pub source: String,
    pub leave_alone: bool,
    pub partition_by: Vec<String>,
    pub bucket_by: Vec<String>,
    pub buckets: Option<u32>,
    pub sort_by: Vec<String>,
    pub cluster_by: Vec<String>,
    /// The files that the write would make, and their total size. The caller predicts them.
    pub files: u64,
    pub bytes: u64,
    pub repays_after_runs: Option<u64>,
    pub reasons: Vec<String>,
    /// The layout as flags of `write`.
    pub arguments: Vec<String>,
    pub command: Option<String>,
    #[serde(skip)]
    pub layout: Layout,
}

/// What is decided for one table so far.
#[derive(Default)]
struct Choice {
    partition: Option<usize>,
    key: Option<usize>,
    buckets: u32,
    /// The type that the key must become, to hash like its counterparts.
    cast: Option<String>,
    order: Vec<usize>,
    saved_seconds: f64,
    reasons: Vec<String>,
}

struct Adviser<'a> {
    subjects: &'a [Subject],
    workload: &'a Workload,
    circumstances: &'a Circumstances,
    target: u64,
}

pub fn advise(subjects: &[Subject], workload: Option<&Workload>, circumstances: &Circumstances) -> Vec<Advice> {
    let guessed = Workload::guess(subjects);
    let target = circumstances.target_size.unwrap_or(size::DEFAULT_TARGET);
    let adviser = Adviser { subjects, workload: workload.unwrap_or(&guessed), circumstances, target };
    let mut choices: Vec<_> = (0..subjects.len()).map(|table| adviser.partition(table)).collect();
    adviser.choose_keys(&mut choices);
    let finish = |(table, mut choice): (usize, Choice)| {
        adviser.order(table, &mut choice);
        if workload.is_none() && !adviser.is_tiny(table) {
            choice.reasons.push("With no --queries, the one query above was guessed from names and types.".into());
        }
        let is_used = |column| adviser.workload.of((table, column)).next().is_some();
        let is_read = workload.is_none() || (0..subjects[table].columns.len()).any(is_used);
        adviser.conclude(&subjects[table], choice, adviser.is_tiny(table), is_read)
    };
    choices.into_iter().enumerate().map(finish).collect()
}

impl Adviser<'_> {
    fn is_tiny(&self, table: usize) -> bool {
        self.subjects[table].bytes < self.target / TINY
    }

    /// The columns that queries filter on, with how many do, the most used first.
    fn filtered(&self, table: usize) -> Vec<(usize, u64)> {
        let uses = |column| (column, self.workload.count((table, column), &[Usage::Equals, Usage::Range]));
        let mut columns: Vec<_> = (0..self.subjects[table].columns.len()).map(uses).filter(|used| used.1 > 0).collect();
        columns.sort_by_key(|&(column, uses)| (std::cmp::Reverse(uses), !self.subjects[table].columns[column].is_time));
        columns
    }

    /// What filters save if they can skip most of a table.
    fn skipping(&self, table: usize, uses: u64) -> f64 {
        0.75 * (uses * self.subjects[table].bytes) as f64 / SCAN_RATE
    }

    fn partition(&self, table: usize) -> Choice {
        let (subject, mut choice) = (&self.subjects[table], Choice::default());
        for (at, uses) in self.filtered(table).into_iter().filter(|_| !self.is_tiny(table)) {
            let Column { name, distinct, commonest, .. } = &subject.columns[at];
            let each = subject.bytes / distinct.max(&1);
            if (2..=MAX_PARTITIONS).contains(distinct)
                && each >= self.target / 2
                && commonest.1 <= 0.5 + 0.5 / *distinct as f64
            {
                choice.reasons = vec![format!(
                    "Partition by {name}: it is filtered in {}, and its {} values give {} a folder.",
                    queries(uses),
                    count(*distinct),
                    format(each)
                )];
                return Choice { partition: Some(at), saved_seconds: self.skipping(table, uses), ..choice };
            }
            if choice.reasons.is_empty() {
                choice.reasons.push(match each < self.target / 2 {
                    true => format!(
                        "No partitions: the {} values of {name} would give folders of only {}.",
                        count(*distinct),
                        format(each)
                    ),
                    false => format!(
                        "No partitions: {name} has {} values, and {} is {} of the rows.",
                        count(*distinct),
                        commonest.0,
                        percent(commonest.1)
                    ),
                });
            }
        }
        choice
    }

    fn order(&self, table: usize, choice: &mut Choice) {
        let columns = &self.subjects[table].columns;
        if let Some(key) = choice.key {
            choice.order = vec![key];
            return choice
                .reasons
                .push(format!("Sort by {}: joins then merge, and a lookup reads a few pages.", columns[key].name));
        }
        let mut filtered = self.filtered(table);
        filtered.retain(|&(at, _)| Some(at) != choice.partition && columns[at].distinct > 2 && !self.is_tiny(table));
        let Some(&(_, most)) = filtered.first() else { return };
        filtered.retain(|&(_, uses)| 2 * uses > most);
        filtered.truncate(3);
        let uses = filtered.iter().map(|used| used.1).sum();
        choice.order = filtered.into_iter().map(|used| used.0).collect();
        choice.saved_seconds += self.skipping(table, uses) / (choice.order.len() as f64).sqrt();
        let names = choice.order.iter().map(|&at| columns[at].name.as_str()).collect::<Vec<_>>().join(", ");
        choice.reasons.push(match choice.order.len() {
            1 => format!("Sort by {names}: it is filtered in {}, which then skip most row groups.", queries(uses)),
            _ => format!("Cluster by {names}: each is filtered about as often, and a sort would serve only the first."),
        });
    }

    fn conclude(&self, subject: &Subject, mut choice: Choice, is_tiny: bool, is_read: bool) -> Advice {
        let names =
            |columns: &[usize]| -> Vec<_> { columns.iter().map(|&at| subject.columns[at].name.clone()).collect() };
        let (order, key) = (names(&choice.order), names(choice.key.as_slice()));
        let (sort_by, cluster_by) = if order.len() > 1 { (Vec::new(), order) } else { (order, Vec::new()) };
        let layout = Layout {
            partition_by: names(choice.partition.as_slice()),
            buckets: BucketSpec::new(key, choice.buckets).ok(),
            sort_by,
            cluster_by,
            target_size: self.circumstances.target_size,
            ..subject.layout.clone()
        };
        let has = &subject.layout;
        let is_there = has.places_rows_like(&layout)
            && has.sort_by.starts_with(&layout.sort_by)
            && has.cluster_by == layout.cluster_by;
        let alone = match () {
            () if is_tiny => Some(format!("at {} it is read whole, or broadcast, in no time", format(subject.bytes))),
            () if !is_read => Some(format!("no query joins, groups or filters a table called {}", subject.name)),
            () if choice.saved_seconds == 0.0 => {
                Some("no join, grouping or filter would gain from another layout".to_owned())
            }
            () if is_there && choice.cast.is_none() => {
                Some("it already has the layout that suits these queries".to_owned())
            }
            () => None,
        };
        let runs = alone.is_none().then(|| (subject.bytes as f64 / WRITE_RATE / choice.saved_seconds).ceil() as u64);
        choice.reasons.extend(runs.map(|runs| {
            let seconds = subject.bytes as f64 / WRITE_RATE;
            format!(
                "The write takes about {seconds:.3} core-seconds and saves about {:.3} a run of the queries, so it repays itself after {}.",
                choice.saved_seconds,
                counted(runs, "run")
            )
        }));
        choice.reasons.splice(..0, alone.iter().map(|why| format!("Leave it alone: {why}.")));
        let layout = if alone.is_some() { has.clone() } else { layout };
        let arguments = flags(&layout, if subject.is_external.is_some() { has } else { &layout });
        Advice {
            table: subject.name.clone(),
            source: subject.source.clone(),
            leave_alone: alone.is_some(),
            partition_by: layout.partition_by.clone(),
            bucket_by: layout.bucket_columns().to_vec(),
            buckets: layout.buckets.as_ref().map(BucketSpec::count),
            sort_by: layout.sort_by.clone(),
            cluster_by: layout.cluster_by.clone(),
            repays_after_runs: runs,
            command: alone.is_none().then(|| self.command(subject, &layout, choice.cast.as_deref(), &arguments)),
            reasons: choice.reasons,
            arguments,
            layout,
            ..Advice::default()
        }
    }

    fn command(&self, subject: &Subject, layout: &Layout, cast: Option<&str>, arguments: &[String]) -> String {
        let mut words: Vec<String> = match subject.is_external {
            Some(is_external) => ["rewrite", &subject.name]
                .into_iter()
                .chain(is_external.then_some("--in-place"))
                .map(Into::into)
                .collect(),
            None => ["write".into()]
                .into_iter()
                .chain([operand(&subject.source)])
                .chain(subject.options.clone())
                .chain(["--to".into(), subject.name.clone()])
                .collect(),
        };
        let typed = cast.zip(layout.bucket_columns().first());
        words.extend(
            typed
                .into_iter()
                .flat_map(|(kind, key)| ["--schema".into(), format!("{} {kind}", bucketry_layout::names::quoted(key))]),
        );
        command(words.iter().chain(arguments).chain(&self.circumstances.options))
    }
}

fn queries(number: u64) -> String {
    format!("{} {}", count(number), if number == 1 { "query" } else { "queries" })
}

/// The flags that turn `before` into `layout`. An empty list removes what a table has.
fn flags(layout: &Layout, before: &Layout) -> Vec<String> {
    let lists = [
        ("--partition-by", &layout.partition_by[..], &before.partition_by[..]),
        ("--bucket-by", layout.bucket_columns(), before.bucket_columns()),
        ("--sort-by", &layout.sort_by, &before.sort_by),
        ("--cluster-by", &layout.cluster_by, &before.cluster_by),
    ];
    let lists = lists
        .into_iter()
        .filter(|(_, new, old)| !new.is_empty() || !old.is_empty())
        .map(|(flag, new, _)| (flag, bucketry_layout::names::comma_list(new)));
    let buckets = layout.buckets.as_ref().map(|buckets| ("--buckets", buckets.count().to_string()));
    let size = layout.target_size.map(|bytes| ("--target-size", size::exact(bytes)));
    lists.chain(buckets).chain(size).flat_map(|(flag, value)| [flag.to_owned(), value]).collect()
}

impl std::fmt::Display for Advice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let printable = bucketry_layout::text::printable;
        let verdict = if self.leave_alone { "leave it alone".to_owned() } else { self.layout.to_string() };
        writeln!(f, "{}: {}", printable(&self.table), printable(&verdict))?;
        self.reasons.iter().try_for_each(|reason| writeln!(f, "  - {}", printable(reason)))?;
        let Some(command) = &self.command else { return Ok(()) };
        let each = format(self.bytes / self.files.max(1));
        writeln!(f, "  Predicted: {} of about {each}, {} in all", counted(self.files, "file"), format(self.bytes))?;
        writeln!(f, "  Run: {}", printable(command))
    }
}

#[cfg(test)]
mod tests {
    use bucketry_layout::size::GB;

    use super::*;

    fn subject(name: &str, bytes: u64, key_type: &str, hot_share: f64) -> Subject {
        let key = Column {
            name: "account_id".into(),
            type_name: key_type.into(),
            hash: Some(key_type.into()),
            is_time: false,
            distinct: 50_000_000,
            commonest: ("7".into(), hot_share),
        };
        Subject { name: name.into(), source: format!("{name}/"), bytes, columns: vec![key], ..Subject::default() }
    }

    fn advised(subjects: &[Subject]) -> Vec<Advice> {
        advise(subjects, None, &Circumstances { target_size: None, threads: 2, options: Vec::new() })
    }

    #[test]
    fn a_hundred_gigabytes_at_256_mb_are_400_buckets_rounded_to_512() {
        let advice = advised(&[subject("txn", 100 * GB, "bigint", 0.0)]).remove(0);
        assert_eq!(advice.buckets, Some(512));
        assert!(advice.reasons.iter().any(|reason| reason.contains("100 GB / 256 MB = 400")), "{advice}");
    }

    #[test]
    fn tables_that_join_get_one_count_and_one_key_type() {
        let advice = advised(&[subject("txn", 100 * GB, "bigint", 0.0), subject("accounts", GB, "int", 0.0)]);
        assert_eq!([advice[0].buckets, advice[1].buckets], [Some(512); 2]);
        assert!(advice[1].command.as_ref().is_some_and(|command| command.contains("--schema '`account_id` bigint'")));
    }

    #[test]
    fn a_hot_key_is_no_bucket_key() {
        let advice = advised(&[subject("txn", 100 * GB, "bigint", 0.6)]).remove(0);
        assert_eq!(advice.buckets, None);
        assert!(advice.reasons.iter().any(|reason| reason.contains("60%")), "{advice}");
    }
}
