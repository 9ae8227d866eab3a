"""Spark and Bucketry share tables through a real Hive Metastore."""

import re

import pyarrow as pa
import pytest
from sql.answers import location
from sql.pair import DATABASE, USE, Pair
from support.data import contents, listed_ids, numbered, queried_ids, save
from support.interrupt import paused
from support.lake import NO_BROADCAST, bucket_of, data_files
from support.spark import hive_session
from test_spark import plan

T = f"{DATABASE}.t"
BUCKETS = ("--bucket-by", "k", "--buckets", 4, "--sort-by", "k")
LAYOUT = ("--partition-by", "p", *BUCKETS)
COLUMNS = "(id BIGINT, k BIGINT, p INT)"
SPARK_LAYOUT = "PARTITIONED BY (p) CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS"


class Shared(Pair):
    """Both engines on one catalog, so a statement runs in only one of them."""

    def spark_inserts(self, start: int, stop: int, table: str = "t") -> None:
        self.spark.sql(f"INSERT INTO {table} SELECT id, id % 50, id % 3 FROM range({start}, {stop}, 1, 2)")

    def both_see(self, ids, relation: str = "t") -> None:
        query = f"SELECT id FROM {relation}"
        assert sorted(row.id for row in self.spark.sql(query).collect()) == list(ids), "in Spark"
        assert sorted(self.lake.column(USE + query)) == list(ids), "in Bucketry"

    def details(self, table: str = "t") -> dict[str, str]:
        return {row.col_name: row.data_type for row in self.spark.sql(f"DESCRIBE EXTENDED {table}").collect()}

    def partitions(self) -> list[str]:
        return sorted(row.partition for row in self.spark.sql("SHOW PARTITIONS t").collect())

    def folder(self, table: str = "t"):
        return location(self.spark, table)

    def join_needs_no_exchange(self, buckets: int, ids) -> None:
        """A join by buckets loses the rows of any file that is not where the metastore says."""
        keys = self.spark.range(0, 50, 1, 1).selectExpr("id k")
        keys.write.bucketBy(buckets, "k").mode("overwrite").saveAsTable("keys")
        query = "SELECT id FROM t JOIN keys USING (k)"
        assert "Exchange" not in plan(self.spark.sql(query))
        assert "Exchange" not in self.lake.explain(USE + NO_BROADCAST + query)
        self.both_see(ids, "t JOIN keys USING (k)")


@pytest.fixture(scope="module")
def hive(spark, metastore):
    return hive_session(spark, metastore.uri)


@pytest.fixture
def shared(hive, metastore, lake):
    lake.env["BUCKETRY_METASTORE"] = metastore.uri
    hive.sql(f"CREATE DATABASE {DATABASE} LOCATION '{lake.root / 'shop.db'}'")
    hive.sql(f"USE {DATABASE}")
    yield Shared(hive, lake)
    hive.sql("USE default")
    hive.sql(f"DROP DATABASE IF EXISTS {DATABASE} CASCADE")


def is_staging(lake) -> bool:
    return any(lake.root.glob("shop.db/_bucketry/*/staging/*/*.staged"))


def test_the_metastore_keeps_the_catalog_contract(metastore, catalog_contract):
    catalog_contract("metastore", {"BUCKETRY_TEST_METASTORE": metastore.uri})


@pytest.mark.parametrize("creator", ["bucketry", "spark"])
def test_spark_and_bucketry_take_turns_on_one_table(shared, lake, creator):
    if creator == "spark":
        shared.spark.sql(f"CREATE TABLE t {COLUMNS} USING parquet {SPARK_LAYOUT}")
        shared.spark_inserts(0, 200)
    else:
        lake.write(numbered(0, 200), T, *LAYOUT)
    details = shared.details()
    assert [details[name] for name in ("Type", "Num Buckets", "Sort Columns")] == ["MANAGED", "4", "[`k`]"]
    assert shared.partitions() == ["p=0", "p=1", "p=2"]
    shared.both_see(range(200))

    shared.spark_inserts(200, 400)
    shared.both_see(range(400))
    lake.write(numbered(400, 600), T, "--mode", "append")
    shared.join_needs_no_exchange(4, range(600))

    assert "small-files" in [finding["kind"] for finding in lake.report("doctor", T)["findings"]]
    lake.run("compact", T)
    assert len(data_files(shared.folder())) == 12
    shared.both_see(range(600))

    lake.run("rewrite", T, "--buckets", 6)
    assert shared.details()["Num Buckets"] == "6"
    shared.spark_inserts(600, 700)
    shared.join_needs_no_exchange(6, range(700))
    shared.agree("SELECT * FROM t WHERE k = 7 AND p = 1")

    folder = shared.folder()
    lake.run("sql", f"DROP TABLE {T}")
    assert not shared.spark.catalog.tableExists("t")
    assert data_files(folder) == []


def test_tables_and_databases_made_by_sql_appear_in_spark(shared, lake):
    elsewhere = ("--warehouse", lake.root / "elsewhere")
    lake.run("sql", f"CREATE TABLE {T} {COLUMNS} USING parquet {SPARK_LAYOUT}; INSERT INTO {T} VALUES (1, 1, 1)")
    lake.write(numbered(0, 3), "made.u", *elsewhere)
    shared.both_see([1])
    shared.both_see(range(3), "made.u")
    assert (shared.folder(), shared.folder("made.u")) == (lake.root / "shop.db/t", lake.root / "elsewhere/made.db/u")
    for statement in ("SHOW DATABASES", "SHOW TABLES", "SHOW PARTITIONS t"):
        theirs, ours = shared.listings(statement)
        assert ours == theirs
    lake.run("sql", "DROP DATABASE made CASCADE")
    assert not shared.spark.catalog.databaseExists("made")
    assert not (lake.root / "warehouse").exists()


def test_types_names_and_long_schemas_survive_in_both_directions(shared, lake):
    values = [
        "1 AS MixedCase, 1.50 AS price, TIMESTAMP_NTZ'2024-01-02 03:04:05' AS clock, DATE'2024-01-02' AS day",
        "array(named_struct('A', 1)) AS nested",
        *(f"{number} AS a_rather_long_column_name_{number}" for number in range(70)),
        "'North' AS Region",
    ]
    create = f"CREATE TABLE {{}} USING parquet PARTITIONED BY (Region) AS SELECT {', '.join(values)}"
    shared.spark.sql(create.format("theirs"))
    lake.run("sql", USE + create.format("ours"))
    assert shared.spark.table("ours").dtypes == shared.spark.table("theirs").dtypes
    assert shared.spark.table("ours").collect() == shared.spark.table("theirs").collect()
    shared.agree("SELECT * FROM theirs WHERE region = 'North' UNION ALL SELECT * FROM ours")


def test_awkward_partition_values_are_registered_as_spark_registers_them(shared, lake):
    values = ["a/b", "a=b", "50%", "a%2Fb", "..", "2024-10-24 10:02:04", "é", None]
    source = lake.source(pa.table({"id": range(8), "Part": values}))
    lake.write(source, T, "--partition-by", "Part")
    shared.both_see([3], "t WHERE part = 'a%2Fb'")
    ours = shared.partitions()
    shared.spark.read.parquet(str(source)).write.insertInto("t")
    assert shared.partitions() == ours and len(ours) == 8
    shared.agree("SELECT * FROM t")
    shared.both_see([7, 7], "t WHERE part IS NULL")


def test_overwrites_keep_the_registered_partitions_in_step(shared, lake):
    lake.write(numbered(0, 6), T, *LAYOUT)
    lake.run("sql", f"INSERT OVERWRITE {T} PARTITION (p = 7) VALUES (70, 0)")
    lake.write(numbered(9, 10), T, "--mode", "overwrite-partitions")
    assert shared.partitions() == ["p=0", "p=1", "p=2", "p=7"]
    shared.both_see([1, 2, 4, 5, 9, 70])
    lake.write(numbered(10, 11), T, "--mode", "overwrite")
    assert shared.partitions() == ["p=1"]
    shared.both_see([10])


def test_a_partition_with_its_own_location_is_read_written_and_compacted_there(shared, lake):
    own = lake.root / "archive" / "old"
    shared.spark.sql(f"CREATE TABLE t {COLUMNS} USING parquet PARTITIONED BY (p)")
    shared.spark.sql(f"ALTER TABLE t ADD PARTITION (p = 0) LOCATION '{own}'")
    shared.spark_inserts(0, 12)
    save(shared.folder() / "p=0" / "shadowed.parquet", {"id": [-1], "k": [0]})
    shared.both_see(range(12))
    shared.both_see(range(0, 12, 3), "t WHERE p = 0")

    lake.write(numbered(12, 18), T, "--mode", "append")
    shared.both_see(range(18))
    lake.run("compact", T)
    shared.both_see(range(18))
    assert len(data_files(own)) == 1 and listed_ids(own) == list(range(0, 18, 3))

    lake.run("rewrite", T, *BUCKETS)
    shared.join_needs_no_exchange(4, range(18))


@pytest.mark.parametrize("repairer", ["spark", "bucketry"])
def test_an_unregistered_folder_is_no_part_of_the_table(shared, lake, repairer):
    lake.write(numbered(0, 6), T, "--partition-by", "p")
    lake.write(numbered(6, 9), T, "--mode", "append")
    unregistered = save(shared.folder() / "p=9" / "theirs.parquet", {"id": [99], "k": [0]})
    shared.both_see(range(9))
    lake.run("compact", T)
    lake.run("vacuum", T)
    assert unregistered.exists()
    shared.both_see(range(9))
    if repairer == "spark":
        shared.spark.sql("MSCK REPAIR TABLE t")
    else:
        lake.run("sql", f"MSCK REPAIR TABLE {T}")
    shared.both_see([*range(9), 99])


def test_a_table_that_does_not_track_its_partitions_is_read_by_listing(shared, lake):
    shared.spark.conf.set("spark.sql.hive.manageFilesourcePartitions", "false")
    try:
        shared.spark.range(6).selectExpr("id", "id % 50 k", "int(id % 3) p").write.partitionBy("p").saveAsTable("t")
    finally:
        shared.spark.conf.unset("spark.sql.hive.manageFilesourcePartitions")
    save(shared.folder() / "p=9" / "theirs.parquet", {"id": [99], "k": [0]})
    lake.write(numbered(6, 9), T, "--mode", "append")
    shared.both_see([*range(9), 99])


def test_a_rewrite_switches_folders_and_keeps_the_old_one_until_vacuum(shared, lake):
    lake.write(numbered(0, 200), T, *BUCKETS)
    shared.spark.sql("ALTER TABLE t SET TBLPROPERTIES ('steward' = 'payments', 'comment' = 'All payments')")
    old, before = shared.folder(), shared.details()
    files = contents(old)
    planned_before = shared.spark.sql("SELECT id FROM t WHERE k = 7 GROUP BY k, id")
    plan(planned_before)

    assert "REFRESH TABLE" in lake.run("rewrite", T, "--buckets", 3, "--partition-by", "p").stderr
    new, after = shared.folder(), shared.details()
    assert new != old and new.parent == old.parent
    assert contents(old) == files
    assert sorted(row.id for row in planned_before.collect()) == [7, 57, 107, 157]
    assert set(map(bucket_of, data_files(new))) == {0, 1, 2}
    kept = ("Owner", "Comment", "Type")
    assert [after[name] for name in kept] == [before[name] for name in kept]
    assert "steward=payments" in after["Table Properties"]

    lake.run("vacuum", T)
    assert data_files(old) == []
    shared.join_needs_no_exchange(3, range(200))


def test_a_rewrite_fails_if_the_old_folder_gained_files(shared, lake):
    lake.write(numbered(0, 2000), T, "--partition-by", "p")
    old = shared.folder()
    with paused(lake, ("rewrite", T, "--bucket-by", "id", "--buckets", 128), is_staging) as process:
        shared.spark_inserts(2000, 2003)
    assert "retry" in lake.finish(process, check=False).stderr.lower()
    assert shared.folder() == old and "Num Buckets" not in shared.details()
    shared.both_see(range(2003))
    lake.run("vacuum", T)
    assert data_files(old.parent) == data_files(old)


def test_vacuum_keeps_a_retired_folder_that_has_since_gained_files(shared, lake):
    lake.write(numbered(0, 9), T)
    old = shared.folder()
    lake.run("rewrite", T, *BUCKETS)
    late = save(old / "part-from-a-job-that-was-still-running.parquet", numbered(9, 10))
    lake.run("vacuum", T, check=False)
    assert late.exists()


def test_a_killed_rewrite_leaves_spark_the_old_table(shared, lake):
    lake.write(numbered(0, 2000), T, *LAYOUT)
    old = shared.folder()
    with paused(lake, ("rewrite", T, "--bucket-by", "id", "--buckets", 128), is_staging) as process:
        process.kill()
    lake.finish(process, check=False)
    assert (shared.folder(), shared.details()["Num Buckets"]) == (old, "4")
    lake.run("vacuum", T)
    shared.both_see(range(2000))
    assert not is_staging(lake) and data_files(old.parent) == data_files(old)


@pytest.mark.parametrize("dropper", ["spark", "bucketry"])
def test_an_adopted_table_has_its_rows_in_spark_and_keeps_its_files_when_dropped(shared, lake, dropper):
    """Without the serde's `path` Spark reads no rows, and without `EXTERNAL=TRUE` the server deletes the files."""
    folder = lake.root / "outside" / "t"
    lake.write(numbered(0, 100), folder, *(LAYOUT if dropper == "spark" else BUCKETS))
    lake.run("adopt", folder, "--as", T)
    assert shared.details()["Type"] == "EXTERNAL"
    shared.both_see(range(100))
    if dropper == "spark":
        shared.spark.sql("DROP TABLE t")
    else:
        lake.run("sql", f"DROP TABLE {T}")
    assert not shared.spark.catalog.tableExists("t")
    assert listed_ids(folder) == list(range(100))


def test_an_external_table_is_rebucketed_only_when_told_to(shared, lake):
    shared.spark.sql(f"CREATE TABLE t {COLUMNS} USING parquet {SPARK_LAYOUT} LOCATION '{lake.root / 'outside/t'}'")
    shared.spark_inserts(0, 100)
    assert "--in-place" in lake.fails("rewrite", T, "--buckets", 2)
    lake.run("rewrite", T, "--buckets", 2, "--in-place")
    assert shared.details()["Type"] == "EXTERNAL"
    shared.join_needs_no_exchange(2, range(100))


def test_a_plain_hive_table_is_read_and_appended_to(shared, lake):
    shared.spark.sql("CREATE TABLE t (id BIGINT, k BIGINT) PARTITIONED BY (p INT) STORED AS parquet")
    shared.spark.sql("INSERT INTO t PARTITION (p = 0) VALUES (0, 0)")
    lake.write(numbered(1, 6), T, "--mode", "append")
    shared.both_see(range(6))
    shared.agree("SELECT * FROM t")


def test_hives_own_buckets_are_read_as_unbucketed_and_never_written(shared, lake):
    shared.spark.sql(f"CREATE TABLE t {COLUMNS} CLUSTERED BY (k) INTO 4 BUCKETS STORED AS parquet")
    shared.spark_inserts(0, 200)
    lake.write(numbered(0, 50).select(["k"]), f"{DATABASE}.keys", *BUCKETS)
    lookups = " UNION ALL ".join(f"SELECT id FROM {T} WHERE k = {key}" for key in range(50))
    assert queried_ids(lake, f"({lookups})") == list(range(200))
    join = f"{USE} {NO_BROADCAST} SELECT id FROM t JOIN keys USING (k)"
    assert sorted(lake.column(join)) == list(range(200))
    assert "Exchange" in lake.explain(join)

    before, source = contents(shared.folder()), lake.source(numbered(200, 300))
    for command in (
        ("write", source, "--to", T, "--mode", "append"),
        ("write", source, "--to", T, "--mode", "overwrite"),
        ("sql", f"INSERT INTO {T} VALUES (1, 1, 1)"),
        ("compact", T),
        ("rewrite", T, "--buckets", 8),
    ):
        assert "Hive" in lake.fails(*command)
    assert contents(shared.folder()) == before


def test_what_is_not_a_parquet_table_is_refused_by_name_and_left_alone(shared, lake):
    shared.spark.sql("CREATE TABLE t USING json AS SELECT 1 AS id")
    shared.spark.sql("CREATE TABLE csv (id INT) STORED AS textfile")
    assert re.search("json", lake.fails("sql", f"SELECT * FROM {T}"), re.IGNORECASE)
    assert re.search("parquet", lake.fails("sql", f"SELECT * FROM {DATABASE}.csv"), re.IGNORECASE)
    lake.fails("write", lake.source(numbered(0, 1)), "--to", T, "--mode", "overwrite")
    assert "view" in lake.fails("sql", f"CREATE VIEW {DATABASE}.v AS SELECT 1 AS id").lower()
    assert shared.spark.table("t").count() == 1
    lake.write(numbered(0, 9), f"{DATABASE}.ours")
    assert len(lake.report("doctor", DATABASE)["tables"]) == 1


def test_python_reaches_the_metastore(shared, lake, metastore):
    script = f"""
        import bucketry, pyarrow
        lake = bucketry.connect(metastore="{metastore.uri}")
        lake.write(pyarrow.table({{"id": [1, 2]}}), "{T}", bucket_by="id", buckets=2)
    """
    lake.python(script)
    assert shared.details()["Num Buckets"] == "2"
    shared.both_see([1, 2])
