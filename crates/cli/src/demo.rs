//! `bucketry demo`: a generated bank, written, joined, looked up and repaired.

use std::time::Instant;

use bucketry::size::{count, format};
use bucketry::{BucketCount, Lake, LayoutRequest, WriteOptions, Written};

use crate::output::Output;
use crate::{Result, summary};

const JOIN: &str = "SELECT a.kind, count(*) AS transactions, sum(t.amount) AS total
FROM bank.txn t JOIN bank.accounts a ON t.account_id = a.account_id
GROUP BY a.kind ORDER BY a.kind";

/// A pseudo-random whole number below `limit` for each row.
fn pick(salt: u32, limit: u64) -> String {
    format!("pmod(hash(id, {salt}), {limit})")
}

/// An account belongs to one branch, and so do its transactions.
fn branch(account: &str) -> String {
    format!(
        "CASE pmod({account}, 4) WHEN 0 THEN 'Leeds' WHEN 1 THEN 'Lima' WHEN 2 THEN 'Oslo' ELSE 'Pune' END AS branch"
    )
}

struct Demo<'a> {
    lake: &'a Lake,
    output: &'a Output,
}

impl Demo<'_> {
    fn chapter(&self, title: &str) -> Result<()> {
        self.output.text(&format!("\n== {title} ==\n "))
    }

    fn write(&self, table: &str, query: &str, partition_by: &[&str]) -> Result<Written> {
        let key = Some(vec!["account_id".to_owned()]);
        let partition_by = Some(partition_by.iter().map(ToString::to_string).collect());
        let layout = LayoutRequest {
            partition_by,
            bucket_by: key.clone(),
            buckets: Some(BucketCount::Exactly(8)),
            sort_by: key,
            ..LayoutRequest::default()
        };
        let written =
            self.lake.write(self.lake.query(query)?, table, &WriteOptions { layout, ..WriteOptions::default() })?;
        self.output.text(&summary::of_write(&written).text)?;
        Ok(written)
    }

    /// Prints a query's plan, and returns the best of three times in seconds.
    fn explain_and_time(&self, query: &str) -> Result<f64> {
        self.output.text(&self.lake.query(query)?.explain()?)?;
        let best = self.time(query)?;
        self.output.text(&format!("Time: {best:.3} s"))?;
        Ok(best)
    }

    fn time(&self, query: &str) -> Result<f64> {
        let mut best = f64::MAX;
        for _ in 0..3 {
            let started = Instant::now();
            self.lake.query(query)?.rows()?.concat()?;
            best = best.min(started.elapsed().as_secs_f64());
        }
        Ok(best)
    }

    fn mess(&self, transactions: &str) -> Result<()> {
        let (lake, output) = (self.lake, self.output);
        self.chapter("6. Make Spark's usual mess, find its cause and repair it")?;
        let layout = LayoutRequest { partition_by: Some(vec!["branch".into()]), ..LayoutRequest::default() };
        let tasks = lake.query(&format!("{transactions} WHERE id % 4 = 0"))?.repartition(200, &[])?;
        output.text(
            &summary::of_write(&lake.write(tasks, "bank.mess", &WriteOptions { layout, ..WriteOptions::default() })?)
                .text,
        )?;
        let query = "SELECT branch, sum(amount) FROM bank.mess GROUP BY branch";
        let before = self.time(query)?;
        output.text(" \n$ bucketry doctor bank.mess")?;
        output.text(&summary::of_checkup(&lake.doctor("bank.mess", &Default::default())?).text)?;
        output.text(" \n$ bucketry compact bank.mess")?;
        output.text(&summary::of_compaction(&lake.compact("bank.mess", &Default::default())?).text)?;
        output.text(&format!(" \n{query}\nBefore: {before:.3} s. After: {:.3} s.", self.time(query)?))
    }
}

pub fn run(lake: &Lake, rows: u64, output: &Output) -> Result<()> {
    let (demo, accounts) = (Demo { lake, output }, rows / 4);
    demo.chapter(&format!("1. Write a bank's {} transactions and {} accounts", count(rows), count(accounts)))?;
    let transactions = format!(
        "SELECT id AS txn_id, bigint({0}) AS account_id, DATE '2026-01-01' + {1} AS day, CAST({2} * 0.01 AS DECIMAL(12,2)) AS amount, {3} FROM range({rows})",
        pick(1, accounts),
        pick(2, 365),
        pick(3, 100_000),
        branch(&pick(1, accounts))
    );
    let written = demo.write("bank.txn", &transactions, &["branch"])?;
    let kind = format!("CASE {} WHEN 0 THEN 'business' WHEN 1 THEN 'savings' ELSE 'current' END AS kind", pick(4, 3));
    demo.write(
        "bank.accounts",
        &format!("SELECT id AS account_id, {kind}, {} FROM range({accounts})", branch("id")),
        &["branch"],
    )?;

    demo.chapter("2. One file for each bucket of each branch, named as Spark names them")?;
    for file in written.files.iter().take(10) {
        output.text(&format!("{:>9}  {}", format(file.bytes), file.path))?;
    }
    output.text(&format!("           ... and {} more", written.files.len().saturating_sub(10)))?;

    demo.chapter("3. Join them with bucket planning off: both tables are shuffled")?;
    output.text(&format!("{JOIN}\n "))?;
    lake.sql("SET spark.sql.autoBroadcastJoinThreshold = -1; SET spark.sql.sources.bucketing.enabled = false")?;
    let shuffled = demo.explain_and_time(JOIN)?;

    demo.chapter("4. Join them bucket by bucket: no row moves")?;
    lake.sql("SET spark.sql.sources.bucketing.enabled = true")?;
    let local = demo.explain_and_time(JOIN)?;
    output.text(&format!("That is {:.1} times as fast.", shuffled / local))?;
    output.run_script(lake, JOIN)?;

    demo.chapter("5. Look up one account: one bucket of one branch is read")?;
    let lookup = "SELECT * FROM bank.txn WHERE account_id = 22 AND branch = 'Oslo'";
    output.text(&format!("{lookup}\n "))?;
    output.run_script(lake, &format!("EXPLAIN ANALYZE {lookup}; {lookup}"))?;

    demo.mess(&transactions)?;

    demo.chapter("7. Hand the table to Spark")?;
    output.text(&lake.describe("bank.txn")?.spark_ddl())
}
