//! Bucket planning never changes an answer. The reference is a nested loop over plain vectors.

use std::collections::BTreeMap;
use std::sync::Arc;

use bucketry::Lake;
use bucketry::WriteOptions;
use bucketry::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use fastrand::Rng;

use crate::{answer, open};

/// A key, and a value that no other row has.
type Row = (Option<i64>, i64);

const KEY_TYPES: [&str; 7] = ["INT", "BIGINT", "SMALLINT", "STRING", "DOUBLE", "DECIMAL(12,2)", "DECIMAL(30,0)"];
const JOINS: [&str; 6] = ["INNER", "LEFT", "RIGHT", "FULL", "LEFT SEMI", "LEFT ANTI"];

/// Makes a table of random rows, layout and number of appends, and returns its rows and bucket count.
fn table(
    lake: &Lake,
    name: &str,
    key_type: &str,
    keys: i64,
    count: usize,
    random: &mut Rng,
) -> (Vec<Row>, Option<u32>) {
    let rows: Vec<Row> =
        (0..count as i64).map(|value| ((random.u8(..12) > 0).then(|| random.i64(-2..keys)), value)).collect();
    let column = |values: Vec<Option<i64>>| Arc::new(Int64Array::from(values)) as ArrayRef;
    let batch = RecordBatch::try_from_iter([
        ("k", column(rows.iter().map(|row| row.0).collect())),
        ("v", column(rows.iter().map(|row| Some(row.1)).collect())),
    ]);
    lake.write(batch.unwrap(), &format!("raw_{name}"), &WriteOptions::default()).unwrap();
    let buckets =
        [None, Some(1), Some(2), Some(3), Some(4), Some(4), Some(4), Some(6), Some(8), Some(8)][random.usize(..10)];
    let order = if random.u8(..4) > 0 { "SORTED BY (k)" } else { "" };
    let layout = buckets.map(|count| format!("CLUSTERED BY (k) {order} INTO {count} BUCKETS")).unwrap_or_default();
    let folders = if random.u8(..4) == 0 { "PARTITIONED BY (p)" } else { "" };
    lake.sql(&format!("CREATE TABLE {name} (k {key_type}, v BIGINT, p BIGINT) USING parquet {folders} {layout}"))
        .unwrap();
    let appends = [1, 1, 2, 6][random.usize(..4)];
    for part in 0..appends {
        lake.sql(&format!(
            "INSERT INTO {name} SELECT CAST(k AS {key_type}), v, v % 2 FROM raw_{name} WHERE v % {appends} = {part}"
        ))
        .unwrap();
    }
    (rows, buckets)
}

fn shown(value: Option<i64>) -> String {
    value.map_or("null".to_owned(), |value| value.to_string())
}

/// The pairs of rows that a join gives.
fn join(left: &[Row], right: &[Row], kind: &str, null_safe: bool, extra: bool) -> Vec<(Option<Row>, Option<Row>)> {
    let mut by_key = BTreeMap::<_, Vec<Row>>::new();
    right.iter().for_each(|row| by_key.entry(row.0).or_default().push(*row));
    let (mut pairs, mut matched) = (Vec::new(), vec![false; right.len()]);
    for &row in left {
        let candidates = by_key.get(&row.0).filter(|_| null_safe || row.0.is_some()).into_iter().flatten();
        let found: Vec<_> = candidates.filter(|other| !extra || (row.1 + other.1) % 3 > 0).collect();
        found.iter().for_each(|other| matched[other.1 as usize] = true);
        match (kind, found.is_empty()) {
            ("LEFT SEMI", false) | ("LEFT ANTI" | "LEFT" | "FULL", true) => pairs.push((Some(row), None)),
            ("LEFT SEMI" | "LEFT ANTI", _) => {}
            _ => pairs.extend(found.into_iter().map(|&other| (Some(row), Some(other)))),
        }
    }
    let unmatched = right.iter().filter(|row| matches!(kind, "RIGHT" | "FULL") && !matched[row.1 as usize]);
    pairs.into_iter().chain(unmatched.map(|&row| (None, Some(row)))).collect()
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

/// Queries over `a` and `b`, each with its answer.
fn cases(left: &[Row], right: &[Row], random: &mut Rng) -> Vec<(String, Vec<String>)> {
    let counts = |keys: &mut dyn Iterator<Item = Option<i64>>| {
        let mut counts = BTreeMap::new();
        keys.for_each(|key| *counts.entry(key).or_insert(0) += 1);
        sorted(counts.into_iter().map(|(key, count)| format!("{},{count}", shown(key))))
    };
    let mut cases = Vec::new();
    for kind in JOINS {
        let (null_safe, extra) = (random.u8(..4) == 0 && left.len() < 1000, random.bool());
        let from = format!(
            "a {kind} JOIN b ON a.k {} b.k {}",
            if null_safe { "<=>" } else { "=" },
            if extra { "AND (a.v + b.v) % 3 > 0" } else { "" }
        );
        let (pairs, has_right) = (join(left, right, kind, null_safe, extra), !kind.contains(' '));
        let values = pairs
            .iter()
            .map(|(left, right)| format!("{},{}", shown(left.map(|row| row.1)), shown(right.map(|row| row.1))));
        cases.push((format!("SELECT a.v, {} FROM {from}", if has_right { "b.v" } else { "NULL" }), sorted(values)));
        let side = if has_right && random.bool() { "b" } else { "a" };
        let mut keys = pairs.iter().map(|(left, right)| if side == "a" { left } else { right }.and_then(|row| row.0));
        cases.push((format!("SELECT bigint({side}.k), count(*) FROM {from} GROUP BY {side}.k"), counts(&mut keys)));
    }
    let both = "SELECT bigint(k), count(*) FROM (SELECT k FROM a UNION ALL SELECT k FROM b) GROUP BY k";
    cases.push((both.to_owned(), counts(&mut left.iter().chain(right).map(|row| row.0))));
    let mut seen = BTreeMap::new();
    let numbered =
        left.iter().map(|row| format!("{},{}", row.1, seen.entry(row.0).and_modify(|count| *count += 1).or_insert(1)));
    cases.push(("SELECT v, row_number() OVER (PARTITION BY k ORDER BY v) FROM a".to_owned(), sorted(numbered)));
    let looked_up = left.iter().filter(|row| matches!(row.0, None | Some(-1 | 0 | 5))).map(|row| row.1.to_string());
    cases.push(("SELECT v FROM a WHERE k IN ('-1', '0') OR k = '5' OR k IS NULL".to_owned(), sorted(looked_up)));
    cases
}

#[test]
fn bucket_planning_on_and_off_agree_with_a_nested_loop() {
    let mut merges = 0;
    for seed in 0..40 {
        let (random, warehouse) = (&mut Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let lake = open(&warehouse, [1, 2, 3, 4, 5, 8][random.usize(..6)]);
        let left_type = KEY_TYPES[random.usize(..KEY_TYPES.len())];
        let right_type =
            if left_type.contains("INT") && random.u8(..3) == 0 { KEY_TYPES[random.usize(..3)] } else { left_type };
        // Every tenth pair of tables is large enough for a key's rows to span batches.
        let (keys, count) = if seed % 10 == 9 { (9000, 20_000) } else { (random.i64(1..40), 120) };
        let sizes = [count, random.usize(..count)];
        let (left, left_buckets) = table(&lake, "a", left_type, keys, sizes[seed as usize / 10 % 2], random);
        let (right, right_buckets) = table(&lake, "b", right_type, keys, sizes[1 - seed as usize / 10 % 2], random);
        let broadcasts = seed % 7 == 0;
        lake.sql(&format!("SET spark.sql.autoBroadcastJoinThreshold = {}", if broadcasts { "1MB" } else { "-1" }))
            .unwrap();
        let are_alike = left_type == right_type
            && left_buckets
                .zip(right_buckets)
                .is_some_and(|(left, right)| left == right || (left % 2 == 0 && right % 2 == 0));
        for (query, expected) in cases(&left, &right, random) {
            for enabled in [false, true] {
                lake.sql(&format!("SET spark.sql.sources.bucketing.enabled = {enabled}")).unwrap();
                let plan = lake.query(&query).unwrap().explain().unwrap();
                assert!(answer(&lake, &query) == expected, "seed {seed}: {query}\n{plan}");
                assert!(
                    !(enabled && are_alike && query.starts_with("SELECT a.v") && plan.contains("Exchange")),
                    "seed {seed}: {query}\n{plan}"
                );
                merges += usize::from(plan.contains("MergeJoin"));
            }
        }
    }
    assert!(merges > 30, "only {merges} plans had a merge join");
}

#[test]
fn a_join_that_outgrows_memory_spills_and_finds_every_match() {
    let warehouse = tempfile::tempdir().unwrap();
    let config = bucketry::Config {
        warehouse: warehouse.path().into(),
        threads: Some(2),
        memory: Some(32 << 20),
        ..Default::default()
    };
    let lake = Lake::open(config).unwrap();
    lake.sql("CREATE TABLE a USING parquet CLUSTERED BY (id) INTO 2 BUCKETS AS SELECT id FROM range(500000)").unwrap();
    lake.sql("CREATE TABLE b USING parquet AS SELECT 2 * id AS id FROM range(600000)").unwrap();
    lake.sql("SET spark.sql.autoBroadcastJoinThreshold = -1").unwrap();
    for query in ["SELECT count(*) FROM a JOIN b ON a.id = b.id", "SELECT count(*) FROM a JOIN b ON a.id + 0 = b.id"] {
        assert!(lake.query(query).unwrap().explain().unwrap().contains("SortMergeJoin"), "{query}");
        assert_eq!(answer(&lake, query), ["250000"]);
    }
}
