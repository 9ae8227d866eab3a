"""A statement that Spark refuses, or that Bucketry does not support, fails by name and changes nothing."""

import pytest
from sql.pair import DATABASE, USE, side_by_side

CREATE = "CREATE TABLE t (k INT, name STRING, amount DECIMAL(10,2), p INT) USING parquet PARTITIONED BY (p)"


@pytest.fixture(scope="module")
def both(spark, module_lake):
    with side_by_side(spark, module_lake) as pair:
        pair.run(CREATE, "INSERT INTO t VALUES (1, 'a', 1, 1)")
        yield pair


def assert_unchanged(lake):
    assert lake.sql(USE + "SELECT * FROM t") == [{"k": 1, "name": "a", "amount": 1, "p": 1}]
    assert [row["tableName"] for row in lake.sql(USE + "SHOW TABLES")] == ["t"]


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        (CREATE, "exists"),
        ("CREATE TABLE u (k INT) USING parquet CLUSTERED BY (missing) INTO 4 BUCKETS", "missing"),
        ("CREATE TABLE u (k INT) USING parquet CLUSTERED BY (k) INTO 0 BUCKETS", "bucket"),
        ("CREATE TABLE u (k INT) USING parquet CLUSTERED BY (k) INTO 100001 BUCKETS", "bucket"),
        ("CREATE TABLE u (k INT) USING parquet CLUSTERED BY (k) SORTED BY (k DESC) INTO 4 BUCKETS", "desc"),
        ("CREATE TABLE u (k INT, day INT) USING parquet PARTITIONED BY (day) CLUSTERED BY (day) INTO 4 BUCKETS", "day"),
        ("CREATE TABLE u (k INT) USING parquet PARTITIONED BY (k)", "partition"),
        ("CREATE TABLE u (twice INT, TWICE INT) USING parquet", "twice"),
        ("CREATE TABLE nowhere.u (k INT) USING parquet", "nowhere"),
        ("CREATE TABLE u USING parquet AS SELECT 1 / id AS x FROM range(3)", "zero"),
        ("INSERT INTO missing VALUES (1)", "missing"),
        ("INSERT INTO t VALUES (1, 'a', 1)", "column"),
        ("INSERT INTO t VALUES (1, 'a', 1, 1, 1)", "column"),
        ("INSERT INTO t VALUES (3000000000, 'a', 1, 1)", "3000000000"),
        ("INSERT INTO t VALUES (1, 'a', 123456789, 1)", "123456789"),
        ("INSERT INTO t VALUES ('one', 'a', 1, 1)", "int"),
        ("INSERT INTO t (k, missing) VALUES (1, 2)", "missing"),
        ("INSERT INTO t PARTITION (amount = 1) VALUES (1, 'a', 1)", "amount"),
        ("INSERT OVERWRITE t PARTITION (p = 'one') VALUES (1, 'a', 1)", "one"),
        ("DROP TABLE missing", "missing"),
        ("DROP VIEW t", "drop table"),
        ("DESCRIBE missing", "missing"),
        ("USE nowhere", "nowhere"),
        ("SHOW TABLES IN nowhere", "nowhere"),
        (f"CREATE DATABASE {DATABASE}", "exists"),
        (f"DROP DATABASE {DATABASE}", "cascade"),
        ("SET spark.sql.shuffle.partitions = many", "many"),
        ("SET spark.sql.session.timeZone = Nowhere/Land", "nowhere/land"),
    ],
)
def test_what_spark_refuses_is_refused(both, statement, named):
    assert named in both.refuse(statement).lower()
    assert_unchanged(both.lake)


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("CREATE TABLE u (k INT) USING csv", "csv"),
        ("UPDATE t SET k = 2", "update"),
        ("DELETE FROM t", "delete"),
        ("WITH r AS (SELECT * FROM t) DELETE FROM t", "delete"),
        ("MERGE INTO t USING t s ON t.k = s.k WHEN MATCHED THEN DELETE", "merge"),
        ("COPY t TO 'copied.parquet'", "copy"),
    ],
)
def test_what_is_unsupported_is_refused(both, statement, named):
    assert named in both.lake.fails("sql", USE + statement).lower()
    assert_unchanged(both.lake)
