//! Findings about single files, and about what lies beside them.

use std::collections::BTreeMap;

use bucketry_layout::size::{count, counted, format};

use super::{BYTES_A_SECOND, Doctor, Finding, HARM, Kind, SECONDS_A_ROW_GROUP, examples};
use crate::File;

fn files(number: usize) -> String {
    counted(number as u64, "file")
}

impl Doctor<'_> {
    pub(super) fn faults(&self) -> Vec<Finding> {
        let found = [
            self.misplaced(),
            self.unsorted(),
            self.damaged(),
            self.unfinished(),
            self.stray(),
            self.empty(),
            self.drift(),
            self.oversized(),
            self.tiny_row_groups(),
        ];
        found.into_iter().flatten().collect()
    }

    /// The files that pass a test, largest first, if there are any.
    fn having(&self, test: impl Fn(&File) -> bool) -> Option<Vec<&File>> {
        let mut found: Vec<_> = self.table.files.iter().filter(|file| test(file)).collect();
        found.sort_by_key(|file| std::cmp::Reverse(file.bytes));
        Some(found).filter(|found| !found.is_empty())
    }

    fn quarantine(&self) -> String {
        self.command("vacuum", &["--quarantine"])
    }

    fn misplaced(&self) -> Option<Finding> {
        let found = self.having(|file| file.misplaced > 0)?;
        let line = |file: &&File| match file.bucket {
            Some(bucket) => format!(
                "{}: {} of {} rows do not hash to bucket {bucket}",
                file.path,
                count(file.misplaced),
                count(file.rows)
            ),
            None => format!(
                "{}: its name gives none of the table's buckets to its {}",
                file.path,
                counted(file.rows, "row")
            ),
        };
        // Without a catalog to say so, a compaction takes no key for granted.
        let fix = match self.table.layout.buckets.as_ref().filter(|_| self.case.is_inferred) {
            Some(buckets) => self.rewrite(&[
                "--bucket-by",
                &bucketry_layout::names::comma_list(buckets.columns()),
                "--buckets",
                &buckets.count().to_string(),
            ]),
            None => self.compact(),
        };
        Some(self.finding(
            Kind::MisplacedRows,
            4.0 * HARM,
            format!(
                "{} in the wrong bucket, in {}",
                counted(found.iter().map(|file| file.misplaced).sum(), "row"),
                files(found.len())
            ),
            examples(found.iter().map(line)),
            "Files were renamed or copied in, or were written with another key, key type or bucket count. Spark trusts \
             the names, so its joins and lookups silently miss these rows.",
            fix,
        ))
    }

    fn unsorted(&self) -> Option<Finding> {
        let found = self.having(|file| file.is_unsorted)?;
        Some(self.finding(
            Kind::BrokenOrder,
            HARM,
            format!("{} not sorted by {}", files(found.len()), self.table.layout.sort_by.join(", ")),
            examples(found.iter().map(|file| file.path.clone())),
            "A writer that did not know the table's order added them. A reader that trusts the order loses join rows.",
            self.compact(),
        ))
    }

    fn damaged(&self) -> Option<Finding> {
        let found = Some(&self.case.damaged).filter(|found| !found.is_empty())?;
        Some(self.finding(
            Kind::DamagedFiles,
            3.0 * HARM,
            format!("{} damaged, which fails every query that reads there", files(found.len())),
            examples(found.iter().map(|(path, reason)| format!("{path}: {reason}"))),
            "A copy or a write was cut off. The command moves them out of the table; their rows must be loaded again.",
            self.quarantine(),
        ))
    }

    fn unfinished(&self) -> Option<Finding> {
        let (is_unfinished, abandoned) = (self.case.is_unfinished, self.case.abandoned as u64);
        let record =
            is_unfinished.then(|| "a commit record was not carried out, so other tools may see part of it".to_owned());
        let staged = (abandoned > 0).then(|| format!("{} left staged files", counted(abandoned, "dead writer")));
        let evidence: Vec<_> = record.into_iter().chain(staged).collect();
        (!evidence.is_empty()).then(|| {
            self.finding(
                Kind::UnfinishedCommit,
                if is_unfinished { 2.0 * HARM } else { 0.0 },
                format!("a {} was cut off", if is_unfinished { "commit" } else { "write" }),
                evidence,
                "A writer was killed, or lost its disk or its connection.",
                self.command("vacuum", &[]),
            )
        })
    }

    fn stray(&self) -> Option<Finding> {
        let found = Some(&self.case.stray).filter(|found| !found.is_empty())?;
        Some(self.finding(
            Kind::StrayFiles,
            HARM,
            format!("{} that {} no part of the table", counted(found.len() as u64, "stray file"), if found.len() == 1 { "is" } else { "are" }),
            examples(found.iter().cloned()),
            "A job was cut off, or another tool left them. Engines differ on whether they skip them, read them or fail. \
             The command moves them out of the table; first make sure that no Spark job is still writing.",
            self.quarantine(),
        ))
    }

    fn empty(&self) -> Option<Finding> {
        let found = Some(&self.case.empty).filter(|found| !found.is_empty())?;
        Some(self.finding(
            Kind::EmptyFiles,
            HARM,
            format!("{} empty", files(found.len())),
            examples(found.iter().cloned()),
            "A writer died after it created them. Spark skips a file of no bytes, and other readers fail on it.",
            self.quarantine(),
        ))
    }

    fn drift(&self) -> Option<Finding> {
        let found = self.having(|file| file.drift.is_some())?;
        let mut kinds = BTreeMap::<_, (usize, &str)>::new();
        found.iter().for_each(|file| kinds.entry(file.drift.as_deref()).or_insert((0, &file.path)).0 += 1);
        let line = |(drift, (number, path)): (Option<&str>, _)| {
            format!("{}: {}, such as {path}", drift.unwrap_or_default(), files(number))
        };
        Some(self.finding(
            Kind::SchemaDrift,
            HARM,
            format!("the columns of {} differ from the table's", files(found.len())),
            examples(kinds.into_iter().map(line)),
            "The schema changed between writes. By path, Spark takes the columns of one file, so it drops the others' or fails.",
            self.compact(),
        ))
    }

    fn oversized(&self) -> Option<Finding> {
        let found = self.having(|file| self.table.is_oversized(file))?;
        let why = match self.table.is_bucketed {
            true => "A bucket got more rows than one file should hold.",
            false => {
                "coalesce(1) or repartition with too few partitions wrote them on one task, and few readers can share one."
            }
        };
        Some(self.finding(
            Kind::OversizedFiles,
            found[0].bytes.saturating_sub(self.table.layout.target()) as f64 / BYTES_A_SECOND,
            format!("{} over {}", counted(found.len() as u64, "oversized file"), format(self.table.size_limit())),
            examples(found.iter().map(|file| format!("{}: {}", file.path, format(file.bytes)))),
            why,
            self.compact(),
        ))
    }

    fn tiny_row_groups(&self) -> Option<Finding> {
        let found = self.having(|file| self.table.has_tiny_row_groups(file))?;
        let groups: u64 = found.iter().map(|file| u64::from(file.row_groups)).sum();
        let line = |file: &&File| {
            let groups = u64::from(file.row_groups);
            format!(
                "{}: {} of about {} rows and {}",
                file.path,
                counted(groups, "row group"),
                count(file.rows / groups),
                format(file.bytes / groups)
            )
        };
        Some(self.finding(
            Kind::TinyRowGroups,
            groups as f64 * SECONDS_A_ROW_GROUP,
            format!("{} in {}", counted(groups, "tiny row group"), files(found.len())),
            examples(found.iter().map(line)),
            "The writer flushed after every batch, had a small parquet.block.size, or joined small files without decoding them.",
            self.compact(),
        ))
    }
}
