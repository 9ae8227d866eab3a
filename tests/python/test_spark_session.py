"""What bucketry.spark does where PySpark cannot be the judge: its additions, its refusals and its own state."""

import gc
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.lake import bucket_of

import bucketry
from bucketry.spark import SparkSession, types
from bucketry.spark import functions as F
from bucketry.spark.errors import AnalysisException, UnsupportedError


def test_save_as_table_creates_the_database(session, lake):
    session.range(5).write.saveAsTable("bank.txn")
    session.range(6).write.saveAsTable("bank.parquet")
    assert [lake.value(f"SELECT count(*) FROM bank.{table}") for table in ("txn", "parquet")] == [5, 6]


def test_the_catalog_takes_a_table_called_parquet_for_a_table(session):
    session.range(1).write.saveAsTable("bank.parquet")
    assert [(table.name, table.tableType) for table in session.catalog.listTables("bank")] == [("parquet", "MANAGED")]


def test_buckets_can_be_written_to_a_path_with_a_note(session, lake):
    with pytest.warns(bucketry.BucketryWarning, match="catalog"):
        session.range(100).write.bucketBy(4, "id").parquet("out")
    assert [bucket_of(file) for file in lake.files(Path("out"))] == [0, 1, 2, 3]
    assert "SelectedBucketsCount: 1 out of 4" in lake.explain("SELECT * FROM parquet.`out/` WHERE id = 3")


@pytest.mark.parametrize("read", [lambda read: read.parquet("in.parquet"), lambda read: read.csv("in.csv", "id LONG")])
def test_files_that_are_only_read_go_straight_to_the_write(read, session, lake, monkeypatch):
    pq.write_table(pa.table({"id": [1, 2]}), "in.parquet")
    Path("in.csv").write_text("1\n2\n")
    sources, write = [], bucketry.Lake.write
    monkeypatch.delattr(bucketry.Lake, "register")
    monkeypatch.setattr(
        bucketry.Lake, "write", lambda *given, **named: (sources.append(given[1]), write(*given, **named))
    )
    read(session.read).write.saveAsTable("t")
    assert [Path(path).stem for path in sources[0]] == ["in"]
    assert lake.column("SELECT id FROM t ORDER BY id") == [1, 2]


def test_a_frame_sees_its_table_as_it_is_now_in_whichever_database(session):
    session.range(2).write.saveAsTable("t")
    frame = session.table("t")
    frame.union(frame).write.mode("overwrite").saveAsTable("t")
    session.range(9).write.saveAsTable("other.t")
    session.catalog.setCurrentDatabase("other")
    assert (frame.count(), session.table("t").count(), session.catalog.currentDatabase()) == (4, 9, "other")


def test_held_rows_are_hidden_and_go_when_nothing_needs_them(session):
    def held() -> int:
        gc.collect()
        return session.lake.sql("SHOW VIEWS").to_arrow().num_rows

    frame = session.createDataFrame([(1,)], "id INT").filter("id > 0")
    assert (held(), frame.count(), session.catalog.listTables()) == (1, 1, [])
    frame.createTempView("kept")
    del frame
    assert (held(), session.sql("SELECT id FROM kept").first().id) == (2, 1)
    session.sql("DROP VIEW kept")
    assert held() == 0


def test_a_view_that_sql_replaces_is_the_new_one(session):
    session.range(1).createTempView("v")
    session.sql("CREATE OR REPLACE TEMPORARY VIEW v AS SELECT * FROM range(3)")
    assert (session.table("v").count(), session.sql("SELECT * FROM v").count()) == (3, 3)


def test_an_insert_may_follow_a_with_clause(session):
    session.range(1).write.saveAsTable("t")
    session.range(5, 7).createTempView("v")
    session.sql("WITH later AS (SELECT id + 1 FROM v) INSERT INTO t SELECT * FROM later")
    assert sorted(row.id for row in session.table("t").collect()) == [0, 6, 7]


def test_a_frame_is_a_source_for_the_native_api_and_other_libraries(session, lake):
    frame = session.range(3).withColumnRenamed("id", "ID")
    session.lake.write(frame, "t")
    assert lake.sql("SELECT * FROM t ORDER BY id") == pa.table(frame).to_pylist() == [{"ID": 0}, {"ID": 1}, {"ID": 2}]


def test_a_loop_over_columns_is_one_step(session, capsys):
    frame = session.range(1)
    for at in range(100):
        frame = frame.withColumn(f"c{at}", F.col("id") + at).withColumnRenamed(f"c{at}", f"d{at}")
    assert frame.first() == (0, *range(100))
    frame.explain(True)
    assert capsys.readouterr().out.count(" AS (SELECT") == 2


def test_a_column_called_end_is_not_the_end_of_a_case(session):
    frame = session.createDataFrame([(1, 2)], "id INT, `end` INT")
    assert frame.selectExpr("CASE WHEN end > id THEN end ELSE id END AS later").first().later == 2


def test_cluster_by_is_a_layout_that_an_overwrite_forgets(session):
    frame = session.range(9).withColumn("x", F.hash("id"))
    frame.write.clusterBy("id", "x").saveAsTable("t")
    assert session.lake.describe("t").cluster_by == ["id", "x"]
    frame.write.saveAsTable("t", mode="overwrite")
    assert session.lake.describe("t").cluster_by == []


def test_a_schema_s_json_keeps_its_metadata():
    schema = types.StructType([types.StructField("id", types.LongType(), metadata={"comment": "the key"})])
    assert types.StructType.fromJson(schema.jsonValue())["id"].metadata == {"comment": "the key"}


def test_the_extended_plan_shows_the_sql(session, capsys):
    session.range(3).repartition(2).explain(True)
    sql, plan = capsys.readouterr().out.split("== Physical Plan ==")
    assert "REPARTITION(2)" in sql and "Exchange" in plan


def test_a_warning_points_at_the_user_s_line(session):
    with pytest.warns(bucketry.BucketryWarning, match="hint") as caught:
        F.broadcast(session.range(1))
    assert caught[0].filename == __file__


def test_settings_reach_the_engine(session, lake):
    assert SparkSession.builder.config("spark.sql.shuffle.partitions", 3).getOrCreate() is session
    assert session.range(9).repartition("id").rdd.getNumPartitions() == 3
    session.conf.set("spark.sql.files.maxRecordsPerFile", 4)
    session.conf.set("spark.sql.parquet.compression.codec", "zstd")
    session.range(9).coalesce(1).write.saveAsTable("t")
    assert [file.suffixes[-2] for file in lake.files("t")] == [".zstd"] * 3
    assert (session.conf.get("spark.master"), session.conf.get("absent", "default")) == ("local[2]", "default")
    with pytest.raises(bucketry.InvalidError, match="cannot change"):
        session.conf.set("spark.sql.warehouse.dir", "elsewhere")


@pytest.mark.parametrize(("zone", "hour"), [("Asia/Kolkata", 5), ("US/Eastern", 19)])
def test_the_session_s_zone_is_the_machine_s_as_in_spark(zone, hour, monkeypatch):
    monkeypatch.setenv("TZ", zone)
    with SparkSession.builder.getOrCreate() as session:
        assert session.sql("SELECT hour(timestamp_seconds(0))").first()[0] == hour
        session.conf.set("spark.sql.session.timeZone", "UTC")
        session.conf.unset("spark.sql.session.timeZone")
        assert session.sql("SELECT hour(timestamp_seconds(0))").first()[0] == hour


def test_a_stopped_session_runs_nothing_and_makes_way_for_another(session):
    frame = session.range(1)
    session.stop()
    with pytest.raises(bucketry.InvalidError, match="stopped"):
        frame.count()
    with SparkSession.builder.getOrCreate() as another:
        assert another is not session and another.range(2).count() == 2


UNSUPPORTED = {
    "DataFrame.sample": lambda spark: spark.range(1).sample(0.1),
    "RDD.map": lambda spark: spark.range(1).rdd.map(str),
    "GroupedData.pivot": lambda spark: spark.range(1).groupBy().pivot("id"),
    "Column.withField": lambda spark: F.col("a").withField("b", F.lit(1)),
    "star beside an expression": lambda spark: F.struct("*", F.lit(1)),
    "functions.udf": lambda spark: F.udf(str),
    "types.VariantType": lambda spark: types.VariantType(),
    "SparkSession.readStream": lambda spark: spark.readStream,
    "SparkContext.parallelize": lambda spark: spark.sparkContext.parallelize([1]),
    "Catalog.cacheTable": lambda spark: spark.catalog.cacheTable("t"),
    "DataFrameReader.jdbc": lambda spark: spark.read.jdbc("url", "t"),
    "DataFrameWriter.csv": lambda spark: spark.range(1).write.csv("out"),
    "'delta'": lambda spark: spark.range(1).write.format("delta").save("out"),
    "'orc'": lambda spark: spark.read.format("orc").load("in"),
    "'replaceWhere'": lambda spark: spark.range(1).write.option("replaceWhere", "true").save("out"),
    "'dateFormat'": lambda spark: spark.read.csv("in", dateFormat="d/M/y"),
    "'mode'": lambda spark: spark.read.csv("in", mode="DROPMALFORMED"),
    "'seed'": lambda spark: F.rand(1),
    "descending": lambda spark: spark.range(1).repartitionByRange(2, F.desc("id")),
    "'yarn'": lambda spark: (spark.stop(), SparkSession.builder.master("yarn").getOrCreate()),
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_what_is_unsupported_is_named(name, session):
    with pytest.raises(UnsupportedError, match=name):
        UNSUPPORTED[name](session)


MISTAKES = {
    "column 'nope'": lambda spark: spark.range(1).select("nope"),
    "ambiguous": lambda spark: spark.range(1).crossJoin(spark.range(1)).filter("id > 0"),
    "'sideways'": lambda spark: spark.range(1).join(spark.range(1), "id", "sideways"),
    "'upsert'": lambda spark: spark.range(1).write.mode("upsert"),
    "absent.csv": lambda spark: spark.read.csv("absent.csv"),
    "not a table's name": lambda spark: spark.range(1).write.saveAsTable("a/b"),
    "unmatched": lambda spark: spark.range(1).filter("true) OR (true"),
    "one whole statement": lambda spark: spark.sql("SELECT 1; DROP TABLE t"),
    "cannot read the type": lambda spark: F.col("id").cast("int) FROM t --"),
    "not a row of the 2 columns": lambda spark: spark.createDataFrame([(1,)], "a INT, b INT"),
    "zero": lambda spark: spark.range(1).select(1 / F.col("id")).collect(),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_explained(message, session):
    with pytest.raises(AnalysisException, match=message):
        MISTAKES[message](session)


@pytest.mark.parametrize(("rows", "schema"), [([(1.5,)], "a INT"), ([(1 << 40,)], "a INT"), ([(1,), (1.5,)], ["a"])])
def test_a_value_is_never_changed_to_fit_a_column(rows, schema, session):
    with pytest.raises(TypeError, match="'a'|'_1'"):
        session.createDataFrame(rows, schema)
