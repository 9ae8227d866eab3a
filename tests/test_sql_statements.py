"""DDL, INSERT, SHOW, DESCRIBE and SET do what they do in Spark."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sql.pair import DATABASE, USE, side_by_side
from support.lake import bucket_of

COLUMNS = "(k INT, Name STRING, amount DECIMAL(10,2), p INT)"
LAYOUT = "PARTITIONED BY (p) CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS"
CREATE = f"CREATE TABLE t {COLUMNS} USING parquet {LAYOUT}"
ROWS = "SELECT CAST(id AS INT) k, concat('n', id) Name, id * 1.25 amount, CAST(id % 3 AS INT) p FROM range(30)"
FILL = f"INSERT INTO t {ROWS}"
EVERYTHING = "SELECT * FROM t"


@pytest.fixture
def both(spark, lake):
    with side_by_side(spark, lake) as pair:
        yield pair


def assert_same_listing(both, *statements):
    for statement in statements:
        theirs, ours = both.listings(statement)
        assert ours == theirs, statement


def assert_in_sparks_buckets(spark, files, key, buckets):
    assert files
    by_name = {path.name: bucket_of(path) for path in files}
    frame = spark.read.parquet(*map(str, files))
    found = frame.selectExpr("_metadata.file_name", f"pmod(hash({key}), {buckets})").distinct().collect()
    assert sorted(map(tuple, found)) == sorted(by_name.items())


def test_a_new_table_is_empty_and_keeps_its_layout_for_inserts(both):
    both.run(CREATE)
    both.agree("SELECT count(*) AS n FROM t")
    both.run(FILL)
    both.agree(EVERYTHING, "SELECT name FROM T WHERE K = 7", "SELECT k FROM t WHERE p = 1")

    files = both.lake.files(f"{DATABASE}.t")
    assert {path.parent.name for path in files} == {"p=0", "p=1", "p=2"}
    assert len({(path.parent, bucket_of(path)) for path in files}) == len(files)
    assert_in_sparks_buckets(both.spark, files, "k", 4)


@pytest.mark.parametrize(
    "create",
    [
        f"CREATE TABLE t USING parquet AS {ROWS}",
        f"CREATE TABLE t USING parquet {LAYOUT} AS {ROWS}",
        f"create table T using PARQUET clustered by (K, name) into 3 buckets partitioned by (P) as {ROWS}",
        f"CREATE TABLE t USING parquet PARTITIONED BY (Name) AS {ROWS} WHERE id < 3",
        f"CREATE TABLE t USING parquet {LAYOUT} AS {ROWS} WHERE id < 0",
        f"CREATE TABLE t USING parquet AS WITH r AS ({ROWS}) SELECT k, array(k) AS a, struct(p) AS s FROM r",
        f"CREATE TABLE t USING parquet AS ({ROWS})",
        "CREATE TABLE t (k INT) USING parquet PARTITIONED BY (p STRING, d DATE)",
        "CREATE TABLE t (p INT, k BIGINT) USING parquet PARTITIONED BY (p)",
        "CREATE TABLE t (`a b` TINYINT, ts TIMESTAMP, n TIMESTAMP_NTZ, x BINARY, d DECIMAL, f FLOAT) USING parquet",
        "CREATE TABLE t (a ARRAY<INT>, m MAP<STRING, ARRAY<DATE>>, s STRUCT<x: INT, y: STRING>) USING parquet",
        f"CREATE TABLE IF NOT EXISTS {DATABASE}.t (k INT)",
    ],
)
def test_create_table_gives_sparks_columns_and_rows(both, create):
    both.run(create)
    both.agree(EVERYTHING)
    assert_same_listing(both, "DESCRIBE t")


@pytest.mark.parametrize(
    "statements",
    [
        ["INSERT INTO t VALUES (100, 'a', 1.005, 7), (NULL, NULL, NULL, NULL)", "INSERT INTO TABLE t SELECT * FROM t"],
        ["INSERT INTO t (p, K) VALUES (7, 100)", "INSERT INTO t BY NAME SELECT 8 p, 1 amount, 'x' name, 2 k"],
        ["INSERT INTO t SELECT 5L AS p, 6 AS amount, 7.5D AS name, 8Y AS k"],
        ["INSERT INTO t PARTITION (p = 1) VALUES (100, 'a', 1)", "INSERT INTO t PARTITION (P = '9') SELECT 1, 'b', 2"],
        ["INSERT INTO t PARTITION (p) VALUES (100, 'a', 1, 5)", "INSERT INTO t PARTITION (p = 6) (k) VALUES (1)"],
        [f"INSERT INTO t WITH r AS ({ROWS}) SELECT * FROM r WHERE k < 5"],
        [f"WITH r AS ({ROWS}) -- few\nINSERT INTO t SELECT * FROM r WHERE k < 5"],
        [f"WITH r AS ({ROWS}) INSERT OVERWRITE t WITH s AS (SELECT * FROM r WHERE k < 5) SELECT * FROM s"],
        ["INSERT OVERWRITE t VALUES (100, 'a', 1, 1)"],
        ["INSERT OVERWRITE TABLE t PARTITION (p) VALUES (100, 'a', 1, 1)"],
        ["INSERT OVERWRITE TABLE t PARTITION (p = 1) VALUES (100, 'a', 1)"],
        ["INSERT OVERWRITE t PARTITION (p = 1) SELECT 1, 'a', 1 WHERE false"],
        [f"INSERT OVERWRITE t {ROWS} WHERE id < 0"],
        ["SET spark.sql.sources.partitionOverwriteMode = dynamic", "INSERT OVERWRITE t VALUES (100, 'a', 1, 1)"],
    ],
    ids=lambda statements: statements[0][:60],
)
def test_insert_leaves_sparks_rows(both, statements):
    both.run(CREATE, FILL, *statements)
    both.agree(EVERYTHING)


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_overwrite_with_a_fixed_and_a_free_partition_column_follows_the_mode(both, mode):
    both.run(
        "CREATE TABLE t (v INT, y INT, m STRING) USING parquet PARTITIONED BY (y, m)",
        "INSERT INTO t VALUES (1, 2023, 'a/b'), (2, 2024, 'a/b'), (3, 2024, 'c'), (4, 2024, NULL)",
        f"SET spark.sql.sources.partitionOverwriteMode = {mode}",
        "INSERT OVERWRITE t PARTITION (y = 2024, m) VALUES (5, 'c')",
    )
    both.agree(EVERYTHING)
    assert_same_listing(both, "SHOW PARTITIONS t", "SHOW PARTITIONS t PARTITION (y = 2024)")


def test_a_table_can_be_overwritten_from_itself(lake):
    lake.sql(f"{CREATE}; {FILL}; INSERT OVERWRITE t SELECT k + 100, name, amount, p FROM t WHERE k < 10")
    assert lake.column("SELECT k FROM t ORDER BY k") == list(range(100, 110))
    lake.fails("sql", "INSERT OVERWRITE t SELECT k DIV (k - 105), name, amount, p FROM t")
    assert lake.column("SELECT k FROM t ORDER BY k") == list(range(100, 110))


def test_if_not_exists_and_if_exists_do_nothing(both):
    both.run(CREATE, FILL, "CREATE TABLE IF NOT EXISTS t USING parquet AS SELECT 1 AS other")
    both.run(
        f"CREATE DATABASE IF NOT EXISTS {DATABASE}",
        "DROP TABLE IF EXISTS missing",
        "DROP VIEW IF EXISTS missing",
        "DROP DATABASE IF EXISTS nowhere",
    )
    both.agree(EVERYTHING)


def test_dropping_a_managed_table_deletes_its_files(both):
    both.run(CREATE, FILL, "DROP TABLE t")
    assert both.lake.files(f"{DATABASE}.t") == []
    both.run(CREATE)
    both.agree("SELECT count(*) AS n FROM t")


def test_an_external_table_outlives_drop_and_is_found_again_by_both(both):
    folder = both.lake.root / "outside"
    create = f"{CREATE} LOCATION '{folder}'"
    both.lake.sql(f"{USE} {create}; {FILL}; DROP TABLE t")
    assert_in_sparks_buckets(both.spark, both.lake.files(folder), "k", 4)

    both.run(create, "MSCK REPAIR TABLE t")
    both.agree(EVERYTHING, "SELECT * FROM t WHERE k = 7")
    assert both.lake.value(USE + "SELECT count(*) FROM t") == 30


def test_repair_finds_a_partition_that_another_tool_added(both):
    folder = both.lake.root / "outside"
    folder.mkdir()
    both.run(f"CREATE TABLE t (v BIGINT, p INT) USING parquet PARTITIONED BY (p) LOCATION '{folder}'")
    (folder / "p=5").mkdir()
    pq.write_table(pa.table({"v": [1, 2]}), folder / "p=5" / "added.parquet")
    both.run("MSCK REPAIR TABLE t")
    both.agree(EVERYTHING)
    assert_same_listing(both, "SHOW PARTITIONS t")


def test_a_path_is_a_table(both):
    folder = both.lake.root / "Some Folder"
    both.spark.sql(ROWS).write.partitionBy("p").parquet(str(folder))
    file = both.lake.files(folder)[0]
    both.run(f"CREATE TABLE t USING parquet LOCATION '{folder}/p=1'")
    both.agree(
        f"SELECT * FROM parquet.`{folder}`",
        f"SELECT x.name FROM PARQUET.`{folder}` x JOIN t USING (k) WHERE x.p = 1",
        f"SELECT * FROM parquet.`{file}`",
        f"SELECT k FROM parquet.`{folder}/p=2/*.parquet`",
    )
    assert "absent" in both.refuse(f"SELECT * FROM parquet.`{folder}/absent`")


def test_databases_keep_tables_apart(lake):
    lake.sql("CREATE DATABASE One; CREATE SCHEMA two; CREATE TABLE one.t USING parquet AS SELECT 1 AS v")
    lake.sql("USE TWO; CREATE TABLE t USING parquet AS SELECT 2 AS v")
    assert lake.column("USE one; SELECT v FROM t UNION ALL SELECT v FROM two.t ORDER BY v") == [1, 2]
    assert lake.sql("SHOW DATABASES") == [{"namespace": name} for name in ("default", "one", "two")]

    lake.sql("DROP DATABASE one CASCADE; DROP TABLE two.t; DROP DATABASE two")
    assert lake.column("SHOW DATABASES") == ["default"]
    assert lake.files("one.t") == []


def test_a_view_is_kept_and_follows_its_table(both):
    both.run(CREATE, FILL, "CREATE VIEW v AS SELECT k, name FROM t WHERE p = 1")
    both.run("CREATE VIEW w (Total) AS SELECT sum(k) AS n FROM v", "INSERT INTO t VALUES (100, 'a', 1, 1)")
    both.agree("SELECT * FROM v", "SELECT * FROM w")
    both.agree(f"SELECT * FROM {DATABASE}.w", setup=("USE default",))
    both.spark.sql(USE)
    assert_same_listing(both, "SHOW TABLES", "DESCRIBE v")

    assert "exists" in both.refuse("CREATE VIEW v AS SELECT 1 AS one")
    assert "view" in both.refuse("INSERT INTO v VALUES (1, 'a')")
    both.run("DROP VIEW w", "CREATE OR REPLACE VIEW v AS SELECT 1 AS one")
    both.agree("SELECT * FROM v")
    both.refuse("SELECT * FROM w")


def test_a_temporary_view_hides_a_table_until_the_process_ends(both):
    both.run(CREATE, FILL)
    view = f"CREATE OR REPLACE TEMPORARY VIEW t AS SELECT k FROM {DATABASE}.t WHERE k < 3"
    both.agree(EVERYTHING, f"SELECT * FROM {DATABASE}.t", setup=(view,))
    assert len(both.lake.sql(USE + EVERYTHING)) == 30


def test_show_prints_sparks_rows(both):
    both.run(CREATE, FILL, "INSERT INTO t VALUES (1, 'a', 1, NULL), (1, 'a', 1, 10)", "CREATE TABLE Other (k INT)")
    assert_same_listing(both, "SHOW TABLES", f"SHOW TABLES IN {DATABASE}", "SHOW TABLES LIKE 'o*'", "SHOW PARTITIONS t")
    assert "partition" in both.refuse("SHOW PARTITIONS other")


def test_show_create_table_makes_the_same_table_in_both(both):
    both.run(CREATE)
    before, _ = both.listings("SHOW CREATE TABLE t")
    (shown,) = both.lake.sql(USE + "SHOW CREATE TABLE t")
    both.run("DROP TABLE t", shown["createtab_stmt"])
    assert both.listings("SHOW CREATE TABLE t") == (before, [shown])


@pytest.mark.parametrize("layout", ["", LAYOUT, "CLUSTERED BY (k, Name) INTO 8 BUCKETS LOCATION '{folder}'"])
def test_describe_extended_has_sparks_rows(both, layout):
    both.run(f"CREATE TABLE t {COLUMNS} USING parquet {layout.format(folder=both.lake.root / 'outside')}")
    theirs, ours = both.listings("DESCRIBE EXTENDED t")

    # These tell of the engine or its warehouse, not of the table.
    own = {"Catalog", "Owner", "Created Time", "Last Access", "Created By", "Location"}
    # Further rows, such as Statistics, may stand among Spark's.
    shared = {row["col_name"] for row in theirs} - own
    assert [row for row in ours if row["col_name"] in shared] == [row for row in theirs if row["col_name"] in shared]
    (place,) = [row["data_type"] for row in ours if row["col_name"] == "Location"]
    assert place.rstrip("/").endswith("/outside" if "LOCATION" in layout else f"/{DATABASE}.db/t")
    assert both.lake.sql(USE + "DESC TABLE FORMATTED t") == ours


def test_set_changes_the_time_zone_for_later_statements(both):
    both.run("CREATE TABLE t USING parquet AS SELECT TIMESTAMP '2024-07-01 02:00:00' AS ts")
    query = "SELECT CAST(ts AS STRING) AS shown, to_date(ts) AS day FROM t"
    both.agree(query, setup=("SET spark.sql.session.timeZone = America/New_York",))
    both.agree(query, setup=("SET TIME ZONE 'Asia/Kolkata'",))
    both.agree(query, setup=("SET spark.sql.session.timeZone=+01:00",))


def test_set_with_a_key_alone_shows_its_value(lake):
    rows = lake.sql("SET spark.sql.shuffle.partitions = 7; SET spark.sql.shuffle.partitions")
    assert rows == [{"key": "spark.sql.shuffle.partitions", "value": "7"}]


@pytest.mark.parametrize("setting", ["spark.sql.ansi.enabled = false", "spark.sql.caseSensitive = true"])
def test_a_setting_that_would_change_answers_is_not_silently_ignored(lake, setting):
    assert setting.split()[0].lower() in lake.fails("sql", f"SET {setting}").lower()


@pytest.mark.parametrize(
    "create",
    [
        "CREATE TABLE t (k BIGINT, v BIGINT) DISTKEY (k) SORTKEY (v); INSERT INTO t {rows}",
        "CREATE TABLE t (k BIGINT DISTKEY, v BIGINT SORTKEY); INSERT INTO t {rows}",
        "CREATE TABLE t (k BIGINT, v BIGINT) DISTSTYLE KEY DISTKEY (k) COMPOUND SORTKEY (v); INSERT INTO t {rows}",
        "CREATE TABLE t DISTKEY (k) SORTKEY (v) AS {rows}",
    ],
)
def test_redshift_keys_become_bucket_and_sort_columns(lake, spark, create):
    lake.sql(create.format(rows="SELECT id % 17 AS k, -id AS v FROM range(100)"))
    details = {row["col_name"]: row["data_type"] for row in lake.sql("DESCRIBE EXTENDED t")}
    assert (details["Bucket Columns"], details["Sort Columns"]) == ("[`k`]", "[`v`]")

    assert_in_sparks_buckets(spark, lake.files("t"), "k", details["Num Buckets"])
    files = [pq.read_table(path)["v"].to_pylist() for path in lake.files("t")]
    assert all(values == sorted(values) for values in files)
    assert sorted(sum(files, [])) == list(range(-99, 1))


def test_a_script_splits_only_at_real_semicolons_and_stops_at_an_error(lake):
    script = lake.root / "script.sql"
    script.write_text("-- it's; a comment\nSELECT 'a;\\'b' AS `c;d` /* ; */;;\nSELECT missing;\nCREATE DATABASE late;")
    done = lake.run("sql", "--format", "csv", "-f", script, check=False)
    assert (done.returncode, done.stdout) == (1, "c;d\na;'b\n")
    assert "missing" in done.stderr
    assert lake.column("SHOW DATABASES") == ["default"]
