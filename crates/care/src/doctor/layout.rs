//! Findings about the layout itself, which only a rewrite fixes.

use std::collections::BTreeSet;

use bucketry_layout::names::comma_list;
use bucketry_layout::partition;
use bucketry_layout::size::{self, count, counted, format};

use super::{BYTES_A_SECOND, Cause, Doctor, Finding, Kind, bucket_count};
use crate::{Inventory, median, percent};

/// A partition or a bucket is tiny under this share of the target, and huge over this multiple of it.
const TINY: u64 = 64;
const HUGE: u64 = 4;
const MANY_PARTITIONS: usize = 100;
/// The largest is skewed if it has this many times the rows of the median.
const SKEW: u64 = 4;

/// The rows and bytes of each of `count` parts.
fn totals(table: &Inventory, count: usize, part: impl Fn(&crate::File) -> Option<usize>) -> Vec<(u64, u64)> {
    let mut totals = vec![(0, 0); count];
    for file in &table.files {
        if let Some(total) = part(file).and_then(|at| totals.get_mut(at)) {
            *total = (total.0 + file.rows, total.1 + file.bytes);
        }
    }
    totals
}

fn by_partition(table: &Inventory) -> Vec<(u64, u64)> {
    totals(table, table.partitions.len(), |file| Some(file.partition))
}

fn by_bucket(table: &Inventory) -> Vec<(u64, u64)> {
    totals(table, bucket_count(table) as usize, |file| Some(file.bucket? as usize))
}

/// The position of the largest and the median rows of the others, if it is skewed.
fn skewed(table: &Inventory, totals: &[(u64, u64)]) -> Option<(usize, u64)> {
    let largest = (0..totals.len()).max_by_key(|&at| totals[at].0).filter(|_| totals.len() > 1)?;
    let usual = median((0..totals.len()).filter(|&at| at != largest).map(|at| totals[at].0));
    let matters = table.bytes() > table.layout.target() && totals[largest].1 > table.layout.target() / TINY;
    (matters && totals[largest].0 > SKEW * usual).then_some((largest, usual))
}

fn skew_evidence(rows: u64, bytes: u64, usual: u64) -> String {
    format!("it has {} rows and {}; the median of the others has {} rows", count(rows), format(bytes), count(usual))
}

/// The bucket whose keys a diagnosis should be told of.
pub fn skewed_bucket(table: &Inventory) -> Option<u32> {
    skewed(table, &by_bucket(table)).filter(|_| table.is_bucketed).map(|(bucket, _)| bucket as u32)
}

/// The bytes of the partition that the median byte lies in, as `--buckets auto` measures.
fn typical_partition(table: &Inventory) -> u64 {
    size::typical(by_partition(table).into_iter().map(|total| total.1).collect())
}

impl Doctor<'_> {
    pub(super) fn layout_faults(&self) -> Vec<Finding> {
        let partitions = self.many_partitions().or_else(|| self.skewed_partitions());
        let buckets = self.skewed_buckets().or_else(|| self.bucket_count());
        partitions.into_iter().chain(buckets).collect()
    }

    /// The values of each partition, a column at a time.
    fn values(&self) -> Vec<Vec<Option<String>>> {
        self.table
            .partitions
            .iter()
            .map(|folder| partition::parse(folder).into_iter().map(|pair| pair.1).collect())
            .collect()
    }

    /// The command that keeps only some partition columns. The others go into the files' order, where filters still
    /// skip by them.
    fn without_partitions(&self, dropped: &[usize], may_bucket: bool) -> String {
        let layout = &self.table.layout;
        let names = |is_dropped: bool| -> Vec<_> {
            let columns = layout.partition_by.iter().enumerate().filter(|(at, _)| dropped.contains(at) == is_dropped);
            columns.map(|(_, name)| name.clone()).collect()
        };
        let (kept, gone) = (comma_list(&names(false)), names(true));
        let (order_flag, order) = if layout.cluster_by.is_empty() {
            ("--sort-by", &layout.sort_by)
        } else {
            ("--cluster-by", &layout.cluster_by)
        };
        let order = comma_list(&[order.as_slice(), &gone].concat());
        let gone_list = comma_list(&gone);
        let mut flags = vec!["--partition-by", &kept, order_flag, &order];
        if let [key] = &gone[..]
            && may_bucket
            && !self.table.is_bucketed
            && !self.case.times.contains(key)
        {
            flags.extend(["--bucket-by", &gone_list]);
        }
        if flags.contains(&"--bucket-by") || self.table.is_bucketed {
            flags.extend(["--buckets", "auto"]);
        }
        self.rewrite(&flags)
    }

    fn many_partitions(&self) -> Option<Finding> {
        let (table, target) = (self.table, self.table.layout.target());
        let usual = median(by_partition(table).into_iter().map(|total| total.1));
        let is_healthy = table.is_bucketed && table.bytes() <= target;
        if table.partitions.len() < MANY_PARTITIONS || usual >= target / TINY || is_healthy {
            return None;
        }
        let (values, columns) = (self.values(), &table.layout.partition_by);
        let distinct = |kept: &[usize]| {
            values
                .iter()
                .map(|row| kept.iter().map(|&at| row.get(at)).collect::<Vec<_>>())
                .collect::<BTreeSet<_>>()
                .len()
        };
        let mut kept: Vec<_> = (0..columns.len()).collect();
        kept.sort_by_key(|&at| distinct(&[at]));
        let mut dropped = Vec::new();
        while let Some(worst) = kept.pop() {
            dropped.push(worst);
            if distinct(&kept) < MANY_PARTITIONS {
                break;
            }
        }
        let (folders, worst) = (table.partitions.len() as u64, *dropped.first()?);
        let mut evidence = vec![
            format!("{} has {}", columns[worst], counted(distinct(&[worst]) as u64, "value")),
            format!("the median partition is {}, against a target of {} a file", format(usual), format(target)),
        ];
        evidence.extend(self.requests(folders));
        let finding = self.finding(
            Kind::SmallFiles,
            2.0 * folders as f64 * self.seconds_a_file(),
            format!(
                "{} tiny partitions, from the high-cardinality partition column {}",
                count(folders),
                columns[worst]
            ),
            evidence,
            "Every value gets a folder and at least one file, so no compaction can help. Buckets or a sort order let \
             filters skip as much.",
            self.without_partitions(&dropped, true),
        );
        Some(Finding { cause: Some(Cause::HighCardinalityPartition), ..finding })
    }

    fn skewed_partitions(&self) -> Option<Finding> {
        let (table, totals) = (self.table, by_partition(self.table));
        let (largest, usual) = skewed(table, &totals).filter(|&(at, _)| 2 * totals[at].0 > table.rows())?;
        let (rows, bytes) = totals[largest];
        Some(self.finding(
            Kind::SkewedPartitions,
            bytes as f64 / BYTES_A_SECOND / 2.0,
            format!("the partition {} holds {} of all rows", table.partitions[largest], percent(rows as f64 / table.rows() as f64)),
            vec![skew_evidence(rows, bytes, usual)],
            "One value, often a default or null, dominates. A filter on it skips little, and the other partitions are small.",
            self.without_partitions(&(0..table.layout.partition_by.len()).collect::<Vec<_>>(), false),
        ))
    }

    fn skewed_buckets(&self) -> Option<Finding> {
        let (table, totals) = (self.table, by_bucket(self.table));
        let (largest, usual) = skewed(table, &totals).filter(|_| table.is_bucketed)?;
        let ((rows, bytes), key) = (totals[largest], table.layout.bucket_columns());
        let mut evidence = vec![skew_evidence(rows, bytes, usual)];
        let hot = self.case.hot_keys.iter().enumerate().filter(|(at, key)| *at == 0 || key.1 >= 0.05);
        evidence.extend(hot.map(|(_, (value, share))| {
            format!("hot key {} = {value}: {} of its rows", key.join(", "), percent(*share))
        }));
        let wider = self.case.spreader.iter().flat_map(|other| key.iter().chain([other])).cloned().collect::<Vec<_>>();
        Some(self.finding(
            Kind::SkewedBuckets,
            bytes as f64 / BYTES_A_SECOND,
            format!("bucket {largest} holds {} of all rows", percent(rows as f64 / table.rows() as f64)),
            evidence,
            "All rows of a key share a bucket, so one task does most of each join, and more buckets would not help. The \
             command spreads the rows; a join on the old key alone then shuffles, where Spark can split the hot key.",
            self.rewrite(&["--bucket-by", &comma_list(&wider)]),
        ))
    }

    fn bucket_count(&self) -> Option<Finding> {
        let (table, target, buckets) = (self.table, self.table.layout.target(), u64::from(bucket_count(self.table)));
        let partition = typical_partition(table);
        let (each, better) = (partition / buckets, u64::from(size::auto_buckets(partition, target)));
        let (kind, word, cost, why) = match each {
            _ if !table.is_bucketed || table.bytes() <= target => return None,
            _ if each < target / TINY && better < buckets => (
                Kind::TooManyBuckets,
                "many",
                ((buckets - better) * table.partitions.len() as u64) as f64 * self.seconds_a_file(),
                "The count was chosen for a larger table, or without counting that every partition has all the buckets. \
                 Rewrite the tables that join this one to the same count.",
            ),
            _ if each > HUGE * target && better > buckets => (
                Kind::TooFewBuckets,
                "few",
                (each - target) as f64 / BYTES_A_SECOND,
                "The table has outgrown its count, and a join runs only one task a bucket. Rewrite the tables that join \
                 this one to the same count.",
            ),
            _ => return None,
        };
        Some(self.finding(
            kind,
            cost,
            format!("too {word} buckets: {} of about {} each", count(buckets), format(each)),
            vec![format!(
                "{} a partition at {} a file gives {}",
                format(partition),
                format(target),
                counted(better, "bucket")
            )],
            why,
            self.rewrite(&["--buckets", &better.to_string()]),
        ))
    }
}
