//! Small files, told apart by what made them.
//!
//! Spark names a file after its job and its task. So among the small files of one folder and bucket, each further job
//! is an append, each further task of a job comes from its parallelism, and each further file of a task from a limit.

use std::collections::{BTreeMap, BTreeSet};

use bucketry_layout::names;
use bucketry_layout::size::{count, counted, format};

use super::{Cause, Doctor, Finding, Kind, bucket_count};
use crate::median;

/// A cause is named if it made at least one in so many of the files that could go.
const NOTABLE: u64 = 5;

/// The files that one cause made, and the most of its jobs, tasks or files that met in one cell.
#[derive(Default, Clone, Copy)]
struct Blame {
    extra: u64,
    most: u64,
}

impl Doctor<'_> {
    pub(super) fn small_files(&self) -> Vec<Finding> {
        let table = self.table;
        let by_tasks = if table.is_bucketed { Cause::TasksTimesBuckets } else { Cause::ShufflePartitions };
        let (mut blames, mut sizes, mut cells) = (BTreeMap::<Cause, Blame>::new(), Vec::new(), 0);
        let mut blame = |cause, met: usize| {
            let blame = blames.entry(cause).or_default();
            *blame = Blame { extra: blame.extra + met.saturating_sub(1) as u64, most: blame.most.max(met as u64) };
        };
        for small in table.cells().values().map(|cell| table.small(cell)).filter(|small| !small.is_empty()) {
            let (mut jobs, mut unnamed) = (BTreeMap::<&str, BTreeMap<&str, usize>>::new(), 0);
            for file in small.iter().map(|&at| &table.files[at]) {
                sizes.push(file.bytes);
                match names::task_and_job(names::split(&file.path).1) {
                    Some((task, job)) => *jobs.entry(job).or_default().entry(task).or_default() += 1,
                    None => unnamed += 1,
                }
            }
            blame(Cause::ManyAppends, jobs.len());
            blame(Cause::Unknown, unnamed + usize::from(!jobs.is_empty()));
            for tasks in jobs.values() {
                blame(by_tasks, tasks.len());
                tasks.values().for_each(|&files| blame(Cause::RecordLimit, files));
            }
            cells += 1;
        }
        let extra: u64 = blames.values().map(|blame| blame.extra).sum();
        let notable = blames.into_iter().filter(|(_, blame)| blame.extra > 0 && blame.extra * NOTABLE >= extra);
        notable.map(|(cause, blame)| self.small_files_by(cause, blame, &sizes, cells)).collect()
    }

    fn small_files_by(&self, cause: Cause, Blame { extra, most }: Blame, sizes: &[u64], cells: u64) -> Finding {
        let (table, number) = (self.table, sizes.len() as u64);
        let folders =
            counted(table.files.iter().map(|file| file.partition).collect::<BTreeSet<_>>().len() as u64, "folder");
        let (name, sign, why) = match cause {
            Cause::ShufflePartitions => (
                "shuffle partitions times folders",
                format!("one job wrote from up to {} into each of {folders}", counted(most, "task")),
                "Every Spark task writes its own file into each folder that it has rows for, and spark.sql.shuffle.partitions \
                 is 200 by default. Repartition by the partition columns, or coalesce, before the write.",
            ),
            Cause::TasksTimesBuckets => (
                "tasks times buckets",
                format!(
                    "one job wrote from up to {} into each of {} in {folders}",
                    counted(most, "task"),
                    counted(bucket_count(table).into(), "bucket")
                ),
                "Spark does not shuffle before a bucketed write, so every task writes a file for every bucket. Repartition \
                 by the bucket columns into as many partitions as buckets first.",
            ),
            Cause::ManyAppends => (
                "many appends",
                format!(
                    "up to {} each added files to the same {}",
                    counted(most, "job"),
                    if table.is_bucketed { "bucket" } else { "folder" }
                ),
                "Each append adds files of its own. Append less often, or compact on a schedule.",
            ),
            Cause::RecordLimit => (
                "a low limit of rows a file",
                format!("one task wrote up to {} in a row", counted(most, "file")),
                "maxRecordsPerFile ended each file long before the target. Raise it or remove it.",
            ),
            _ => (
                "a writer other than Spark",
                "their names show no Spark job".to_owned(),
                "Another tool wrote a file for each batch or message. Compact on a schedule.",
            ),
        };
        let (bytes, target) = (sizes.iter().sum::<u64>(), table.layout.target());
        let needed = cells.max(bytes.div_ceil(target)).min(number);
        let mut evidence = vec![
            sign,
            format!(
                "their median size is {}, against a target of {}",
                format(median(sizes.iter().copied())),
                format(target)
            ),
            format!("about {} would hold them", counted(needed, "file")),
        ];
        evidence.extend(self.requests(extra));
        let summary = format!("{} small files, from {name}", count(number));
        let cost = extra as f64 * self.seconds_a_file();
        Finding { cause: Some(cause), ..self.finding(Kind::SmallFiles, cost, summary, evidence, why, self.compact()) }
    }

    /// What so many needless files cost in an object store: a footer and a range each, and their share of the listing.
    pub(super) fn requests(&self, files: u64) -> Option<String> {
        self.case
            .is_remote
            .then(|| format!("they cost each scan about {} more requests", count(2 * files + files / 1000)))
    }
}
