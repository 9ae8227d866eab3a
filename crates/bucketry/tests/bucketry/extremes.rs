//! `min` and `max` of strings that share their first bytes, or have fewer than four.

use std::collections::BTreeMap;
use std::sync::Arc;

use bucketry::WriteOptions;
use bucketry::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use fastrand::Rng;

use crate::{answer, open};

/// A key and two strings.
type Row = (i64, Option<String>, Option<String>);

fn text(random: &mut Rng) -> Option<String> {
    let length = [random.usize(1..6), random.usize(1..20)][random.usize(..2)];
    (random.u8(..5) > 0).then(|| (0..length).map(|_| ['\0', 'a', 'b', 'é'][random.usize(..4)]).collect())
}

#[test]
fn the_least_and_greatest_string_of_each_group_are_found() {
    for (seed, groups) in [(0, 3), (1, 200), (2, 9000)] {
        let (random, warehouse) = (&mut Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let rows: Vec<_> = (0..20_000).map(|_| (random.i64(..) % groups, text(random), text(random))).collect();
        let batch = RecordBatch::try_from_iter([
            ("k", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0))) as ArrayRef),
            ("s", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.1.as_deref())))),
            ("other", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.2.as_deref())))),
        ]);
        let lake = open(&warehouse, 2);
        lake.write(batch.unwrap(), "plain", &WriteOptions::default()).unwrap();
        lake.sql(
            "CREATE TABLE sorted USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 2 BUCKETS AS SELECT * FROM plain",
        )
        .unwrap();

        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        rows.iter().for_each(|row| by_key.entry(row.0).or_default().push(row));
        let line = |(key, rows): (&i64, &Vec<&Row>)| {
            let all = || rows.iter().filter_map(|row| row.1.as_deref());
            let passing = rows.iter().filter(|row| row.2.as_deref() > Some("b")).filter_map(|row| row.1.as_deref());
            let found = [all().min(), all().max(), passing.max()].map(|text| text.unwrap_or("null"));
            format!("{key},{}", found.join(","))
        };
        let mut expected: Vec<_> = by_key.iter().map(line).collect();
        expected.sort();
        for table in ["plain", "sorted"] {
            let query = format!("SELECT k, min(s), max(s), max(s) FILTER (WHERE other > 'b') FROM {table} GROUP BY k");
            assert_eq!(answer(&lake, &query), expected, "{table}, seed {seed}");
        }
    }
}
