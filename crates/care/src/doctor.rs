//! Finds what is wrong with a table, why, and the command that fixes it.

mod draw;
mod faults;
mod html;
mod layout;
mod picture;
mod small_files;

use bucketry_layout::Layout;
pub use html::page;
pub use layout::skewed_bucket;
use picture::Picture;
use serde::Serialize;

use crate::{Inventory, command, operand};

/// Added to the cost of a finding that makes some reader fail, or give wrong rows.
const HARM: f64 = 1e6;
/// Rough rates of one core, which turn a fault into the seconds that it adds to a scan.
const SECONDS_A_LOCAL_FILE: f64 = 0.002;
const SECONDS_A_REQUEST: f64 = 0.02;
const SECONDS_A_ROW_GROUP: f64 = 0.0005;
const BYTES_A_SECOND: f64 = 100e6;
/// The most files or values that a finding names.
const EXAMPLES: usize = 5;

/// What is known of a table beyond its data files.
#[derive(Debug, Clone, Default)]
pub struct Case {
    /// As a command takes it.
    pub target: String,
    /// The options that a command needs to reach the same table.
    pub options: Vec<String>,
    /// Whether the user named the target size, which commands must then repeat.
    pub is_sized: bool,
    pub is_external: bool,
    pub is_remote: bool,
    /// Whether the buckets were found from the rows, with no catalog or footer to say so.
    pub is_inferred: bool,
    /// The partition columns that are dates or times.
    pub times: Vec<String>,
    pub stray: Vec<String>,
    pub empty: Vec<String>,
    /// Each with the reason.
    pub damaged: Vec<(String, String)>,
    pub is_unfinished: bool,
    /// The number of dead writers whose staged files are still there.
    pub abandoned: usize,
    /// The commonest keys of the [`skewed_bucket`], with their share of its rows.
    pub hot_keys: Vec<(String, f64)>,
    /// A column that would spread those keys' rows.
    pub spreader: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    SmallFiles,
    OversizedFiles,
    TinyRowGroups,
    TooManyBuckets,
    TooFewBuckets,
    SkewedPartitions,
    SkewedBuckets,
    SchemaDrift,
    StrayFiles,
    EmptyFiles,
    DamagedFiles,
    UnfinishedCommit,
    MisplacedRows,
    BrokenOrder,
}

/// Why files are small.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    ShufflePartitions,
    TasksTimesBuckets,
    ManyAppends,
    RecordLimit,
    HighCardinalityPartition,
    Unknown,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub target: String,
    pub kind: Kind,
    pub cause: Option<Cause>,
    pub summary: String,
    pub evidence: Vec<String>,
    /// The likely cause, in words.
    pub explanation: String,
    pub command: String,
    /// Roughly the core-seconds that it adds to a full scan, plus a million if it breaks a reader.
    pub cost: f64,
}

/// Its `Display` draws it for a terminal.
#[derive(Debug, Clone, Serialize)]
pub struct Diagnosis {
    pub target: String,
    pub files: usize,
    pub rows: u64,
    pub bytes: u64,
    pub partitions: usize,
    pub buckets: Option<u32>,
    /// Costliest first.
    pub findings: Vec<Finding>,
    #[serde(skip)]
    layout: Layout,
    #[serde(skip)]
    picture: Picture,
}

struct Doctor<'a> {
    table: &'a Inventory,
    case: &'a Case,
}

pub fn diagnose(table: &Inventory, case: &Case) -> Diagnosis {
    let doctor = Doctor { table, case };
    let mut findings = [doctor.faults(), doctor.small_files(), doctor.layout_faults()].concat();
    findings.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    Diagnosis {
        target: case.target.clone(),
        files: table.files.len(),
        rows: table.rows(),
        bytes: table.bytes(),
        partitions: if table.layout.partition_by.is_empty() { 0 } else { table.partitions.len() },
        buckets: table.is_bucketed.then(|| bucket_count(table)),
        findings,
        layout: table.layout.clone(),
        picture: Picture::of(table),
    }
}

/// Where the key is unknown, the highest id tells the count.
fn bucket_count(table: &Inventory) -> u32 {
    let by_names =
        || table.files.iter().filter_map(|file| file.bucket).max().map_or(1, |highest| highest.saturating_add(1));
    table.layout.buckets.as_ref().map_or_else(by_names, |buckets| buckets.count()).min(bucketry_layout::MAX_BUCKETS)
}

/// The first few of some lines, and how many more there are.
fn examples(lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let more = lines.len().checked_sub(EXAMPLES).filter(|&more| more > 0);
    lines
        .take(EXAMPLES)
        .chain(more.map(|more| format!("and {} more", bucketry_layout::size::count(more as u64))))
        .collect()
}

impl Doctor<'_> {
    fn finding(
        &self,
        kind: Kind,
        cost: f64,
        summary: String,
        evidence: Vec<String>,
        why: &str,
        command: String,
    ) -> Finding {
        let cost = (cost * 1000.0).round() / 1000.0;
        Finding {
            target: self.case.target.clone(),
            kind,
            cause: None,
            summary,
            evidence,
            explanation: why.into(),
            command,
            cost,
        }
    }

    fn command(&self, verb: &str, flags: &[&str]) -> String {
        let size = self.table.layout.target_size.filter(|_| self.case.is_sized && verb != "vacuum");
        let size = size.into_iter().flat_map(|bytes| ["--target-size".to_owned(), bucketry_layout::size::exact(bytes)]);
        let words = [verb, &operand(&self.case.target)]
            .into_iter()
            .chain(flags.iter().copied())
            .map(str::to_owned)
            .collect::<Vec<_>>();
        command(words.into_iter().chain(size).chain(self.case.options.iter().cloned()))
    }

    fn compact(&self) -> String {
        self.command("compact", &[])
    }

    fn rewrite(&self, flags: &[&str]) -> String {
        self.command("rewrite", &[flags, if self.case.is_external { &["--in-place"] } else { &[] }].concat())
    }

    /// What one more file costs a scan: it is opened, and its footer and rows are read.
    fn seconds_a_file(&self) -> f64 {
        if self.case.is_remote { 2.0 * SECONDS_A_REQUEST } else { SECONDS_A_LOCAL_FILE }
    }
}
