"""Real Spark takes our tables for its own, and we take Spark's."""

import re

import pyarrow as pa
import pytest
from support import golden
from support.data import numbered, queried_ids
from support.lake import NO_BROADCAST, bucket_of
from support.spark import drop_tables


@pytest.fixture
def register(lake, spark):
    """Runs the DDL that `describe` prints for a table. Whatever a test creates in Spark is dropped after it."""

    def run_ddl(table: str) -> None:
        for statement in lake.run("describe", table, "--ddl", "spark").stdout.split(";\n")[:-1]:
            spark.sql(statement)

    yield run_ddl
    drop_tables(spark)


def plan(frame) -> str:
    return frame._jdf.queryExecution().executedPlan().toString()


@pytest.mark.parametrize("partitions", [(), ("--partition-by", "p")], ids=["flat", "partitioned"])
def test_spark_joins_our_table_to_its_own_with_no_exchange(lake, spark, register, partitions):
    lake.write(numbered(0, 500), "ours", "--bucket-by", "k", "--buckets", 8, "--sort-by", "k", *partitions)
    lake.write(numbered(500, 1000), "ours", "--mode", "append")
    register("ours")
    spark.range(40).selectExpr("id k", "id * 2 twice").write.bucketBy(8, "k").sortBy("k").saveAsTable("theirs")
    joined = spark.sql("SELECT id, p, twice FROM ours JOIN theirs USING (k)")
    assert "Exchange" not in plan(joined)
    assert sorted(map(tuple, joined.collect())) == [(n, n % 3, n % 50 * 2) for n in range(1000) if n % 50 < 40]


def test_we_join_sparks_table_to_ours_with_no_exchange(lake, spark, register):
    frame = spark.range(0, 400, 1, 3).selectExpr("id", "id % 50 k")
    frame.write.bucketBy(8, "k").sortBy("k").option("path", str(lake.root / "theirs")).saveAsTable("theirs")
    lake.run("adopt", lake.root / "theirs", "--as", "theirs")
    lake.write(numbered(0, 50), "ours", "--like", "theirs")
    query = f"{NO_BROADCAST} SELECT theirs.id FROM theirs JOIN ours USING (k)"
    assert "Exchange" not in lake.explain(query)
    assert sorted(lake.column(query)) == list(range(400))


def test_both_can_write_to_one_table(lake, spark, register):
    lake.write(numbered(0, 100), "t", "--partition-by", "p", "--bucket-by", "k", "--buckets", 4, "--sort-by", "k")
    register("t")
    spark.sql("INSERT INTO t SELECT id, id % 50, id % 3 FROM range(100, 200)")
    assert queried_ids(lake, "t WHERE k = 7") == [7, 57, 107, 157]
    assert "Exchange" not in lake.explain("SELECT count(*) FROM t GROUP BY k")
    lake.write(numbered(200, 300), "t", "--mode", "overwrite")
    spark.sql("REFRESH TABLE t")
    assert sorted(row.id for row in spark.table("t").collect()) == list(range(200, 300))
    assert list(lake.folder("t").rglob(".part-*.crc")) == []


@pytest.mark.parametrize(
    "keys",
    [[-1, 2**31, -(2**63)], ["abcdefghi"[:n] for n in range(10)] + ["é", "aé", "ab€", "abcde😀"]],
    ids=["bigint", "string"],
)
def test_sparks_pruned_lookup_finds_each_key(lake, spark, register, keys):
    lake.write(pa.table({"k": keys}), "t", "--bucket-by", "k", "--buckets", 16)
    register("t")
    lookups = spark.sql(" UNION ALL ".join(f"SELECT k FROM t WHERE k = {key!r} GROUP BY k" for key in keys))
    assert len(re.findall("SelectedBucketsCount: 1 out of 16", plan(lookups))) == len(keys)
    assert sorted(row.k for row in lookups.collect()) == sorted(keys)


@pytest.mark.parametrize(
    ("keys", "stored_as"),
    [
        (pa.array([0, 255], pa.uint8()), "smallint"),
        (pa.array([0, 2**16 - 1], pa.uint16()), "int"),
        (pa.array([1, 2**32 - 1], pa.uint32()), "bigint"),
        (pa.array([1, 2**64 - 1], pa.uint64()), "decimal(20,0)"),
        (pa.array([-1000, 1_700_000_000_123_456_000], pa.timestamp("ns")), "timestamp_ntz"),
        (pa.array([-1, 1_700_000_000_123], pa.timestamp("ms", "Asia/Tokyo")), "timestamp"),
        (pa.array(["a", "bé"]).dictionary_encode(), "string"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pandas_type_is_stored_and_hashed_as_a_type_that_spark_reads(lake, spark, keys, stored_as):
    lake.write(pa.table({"k": keys}), "t", "--bucket-by", "k", "--buckets", 64)
    frame = spark.read.parquet(str(lake.folder("t")))
    assert frame.dtypes == [("k", stored_as)]
    placed = frame.selectExpr("pmod(hash(k), 64)", "_metadata.file_name").collect()
    assert [bucket for bucket, _ in placed] == [bucket_of(lake.root / name) for _, name in placed]
    assert len(placed) == len(keys)


@pytest.mark.parametrize("table", ["legacy_rebase", "int96_timestamps", "nested"])
def test_spark_reads_our_copy_of_its_table_like_the_original(lake, spark, register, table):
    original = golden.copy_table(table, lake.root)
    lake.write(original, "t", "--bucket-by", "id", "--buckets", 2)
    register("t")
    theirs = spark.read.parquet(str(original))
    assert spark.table("t").dtypes == theirs.dtypes
    as_text = "to_json(struct(*))"
    assert sorted(spark.table("t").selectExpr(as_text).collect()) == sorted(theirs.selectExpr(as_text).collect())


def test_the_ddl_quotes_awkward_names_and_locations(lake, spark, register):
    rows = pa.table({"order": [1, 2], "unit price": [0.5, 1.5], "a`b": ["x", "y"], "Sales Region": ["a/b", None]})
    folder = lake.root / "it's 100% here"
    lake.write(rows, folder, "--partition-by", "Sales Region", "--bucket-by", "order", "--buckets", 2)
    lake.run("adopt", folder, "--as", "t")
    register("t")
    assert [row.asDict() for row in sorted(spark.table("t").collect())] == rows.to_pylist()
