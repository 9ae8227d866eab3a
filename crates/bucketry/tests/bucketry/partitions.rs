//! In-memory partitions, and the files that follow them.

use bucketry::{Frame, Lake, WriteOptions};

use crate::{answer, open};

fn rows_by_file(lake: &Lake, frame: Frame, table: &str) -> Vec<u64> {
    lake.write(frame, table, &WriteOptions::default()).unwrap().files.iter().map(|file| file.rows).collect()
}

#[test]
fn files_follow_the_partitions_that_were_asked_for() {
    let warehouse = tempfile::tempdir().unwrap();
    let lake = open(&warehouse, 2);
    let ids = lake.query("SELECT id AS Id FROM range(0, 100, 1, 5)").unwrap();
    assert_eq!(rows_by_file(&lake, ids.clone(), "sized"), [100]);
    assert_eq!(rows_by_file(&lake, ids.repartition(7, &[]).unwrap(), "even"), [15, 15, 14, 14, 14, 14, 14]);
    assert_eq!(rows_by_file(&lake, ids.coalesce(2).unwrap(), "joined"), [40, 60]);
    assert_eq!(rows_by_file(&lake, ids.repartition_by_range(4, &["id"]).unwrap(), "ranges"), [25; 4]);
    assert_eq!(ids.coalesce(9).unwrap().partitions().unwrap(), 5);
    assert!(!ids.coalesce(2).unwrap().explain().unwrap().contains("Exchange"));
}

#[test]
fn a_hash_repartition_uses_sparks_hash() {
    let warehouse = tempfile::tempdir().unwrap();
    let query = "SELECT count_if(spark = own), count(*) FROM (SELECT pmod(hash(id), 5) spark, spark_partition_id() own \
                 FROM (SELECT /*+ REPARTITION(5, id) */ id FROM range(1000)))";
    assert_eq!(answer(&open(&warehouse, 3), query), ["1000,1000"]);
}

#[test]
fn an_overwrite_from_a_stale_query_of_the_table_itself_loses_no_row() {
    let warehouse = tempfile::tempdir().unwrap();
    let lake = open(&warehouse, 2);
    lake.sql("CREATE TABLE t USING parquet AS SELECT id FROM range(3)").unwrap();
    let stale = lake.query("SELECT * FROM t").unwrap();
    lake.sql("INSERT INTO t VALUES (7)").unwrap();
    let overwrite = WriteOptions { mode: bucketry::SaveMode::Overwrite, ..WriteOptions::default() };
    std::assert_matches!(lake.write(stale, "t", &overwrite), Err(bucketry::Error::Conflict(_)));
    assert_eq!(answer(&lake, "SELECT * FROM t"), ["0", "1", "2", "7"]);
}
