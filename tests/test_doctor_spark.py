"""Real Spark makes each mess; doctor names it; the printed command fixes it; Spark reads the same rows."""

import pytest
from sql.answers import spark_database
from support import golden
from support.care import compact, diagnose, evidence, finding, follow
from support.lake import bucket_of, data_files
from support.messes import MESSES


@pytest.fixture
def session(spark):
    with spark_database(spark, "care") as session:
        yield session


def as_text(frame) -> list[str]:
    columns = ", ".join(sorted(name.lower() for name in frame.columns))
    return sorted(text for (text,) in frame.selectExpr(f"to_json(struct({columns}))").collect())


def register(lake, session) -> None:
    for statement in lake.run("describe", "care.t", "--ddl", "spark").stdout.split(";\n")[:-1]:
        session.sql(statement)


def assert_spark_can_use_the_buckets(lake, session) -> None:
    details = {row.col_name: row.data_type for row in session.sql("DESCRIBE EXTENDED care.t").collect()}
    keys, count = details["Bucket Columns"].strip("[]"), details["Num Buckets"]
    joined = session.sql(f"SELECT 1 FROM care.t l JOIN care.t r USING ({keys})")
    assert "Exchange" not in joined._jdf.queryExecution().executedPlan().toString()
    placed = session.sql(f"SELECT DISTINCT pmod(hash({keys}), {count}), _metadata.file_name FROM care.t").collect()
    assert [bucket for bucket, _ in placed] == [bucket_of(lake.root / name) for _, name in placed]


@pytest.mark.parametrize("name", MESSES)
def test_doctor_names_sparks_mess_and_its_command_fixes_it(lake, session, name):
    mess, folder = MESSES[name], lake.root / "lake" / "t"
    expected = as_text(mess.write(session, str(folder)))
    target = folder
    if mess.buckets:
        target = "care.t"
        lake.run("adopt", folder, "--as", target, "--bucket-by", "k", "--buckets", mess.buckets, "--sort-by", "k")
    mess.damage(folder)
    flags = ("--verify", *(("--target-size", mess.target_size) if mess.target_size else ()))

    found = finding(lake, target, mess.kind, *flags)
    assert mess.cause is None or found["cause"] == mess.cause
    assert found["evidence"] and found["explanation"]
    assert all(word in evidence(found) for word in mess.names), found
    follow(lake, found["command"])
    assert diagnose(lake, target, *flags)["findings"] == [], found["command"]

    if mess.buckets:
        register(lake, session)
        assert_spark_can_use_the_buckets(lake, session)
    assert as_text(session.table(target) if mess.buckets else session.read.parquet(str(folder))) == expected
    checked = {file.with_name(file.name[1:-4]) for file in folder.rglob(".part-*.crc")}
    assert checked <= set(data_files(folder)), "a checksum outlived its file"


def test_sparks_own_table_still_joins_with_no_exchange_after_its_folder_is_compacted(lake, session):
    for name, rows in (("facts", session.range(0, 600, 1, 5)), ("keys", session.range(50))):
        writer = rows.selectExpr("id", "id % 50 k", "int(id % 3) p").write.partitionBy("p").bucketBy(4, "k").sortBy("k")
        writer.saveAsTable(name, path=str(lake.root / name))
    assert compact(lake, lake.root / "facts")["files_written"] == 3 * 4
    session.sql("REFRESH TABLE facts")
    joined = session.sql("SELECT facts.id FROM facts JOIN keys USING (k)")
    assert "Exchange" not in joined._jdf.queryExecution().executedPlan().toString()
    assert sorted(row.id for row in joined.collect()) == list(range(600))


def test_sparks_file_with_no_rows_goes_with_the_printed_command(lake, session):
    folder = lake.root / "t"
    session.range(0, 100, 1, 2).where("id >= 50").write.parquet(str(folder))
    assert len(data_files(folder)) == 2
    follow(lake, diagnose(lake, folder)["findings"][0]["command"])
    assert diagnose(lake, folder)["healthy"]
    assert len(data_files(folder)) == 1
    assert sorted(row.id for row in session.read.parquet(str(folder)).collect()) == list(range(50, 100))


@pytest.mark.parametrize(
    "table",
    ["int96_timestamps", "legacy_rebase", "legacy_rebase_micros", "legacy_decimals", "nested", "nested_legacy_format"],
)
def test_spark_reads_the_same_types_and_values_after_compaction(lake, session, table):
    folder = golden.copy_table(table, lake.root)
    for file in data_files(folder):
        file.with_name(f"again-{file.name}").write_bytes(file.read_bytes())
    files, before = data_files(folder), session.read.parquet(str(folder))
    types, rows = before.dtypes, as_text(before)
    assert compact(lake, folder)["files_removed"] == len(files)
    after = session.read.parquet(str(folder))
    assert (after.dtypes, as_text(after)) == (types, rows)


def test_large_row_groups_in_the_old_calendar_keep_their_dates_beside_modern_ones(lake, session):
    """Copying a row group is right only if the new footer gives its values the same meaning."""
    folder = str(lake.root / "t")
    columns = ("id", "DATE '1500-03-01' d", "TIMESTAMP '0001-01-01 00:00:00' ts", "sha2(string(id), 512) text")
    for number, mode in enumerate(("LEGACY", "LEGACY", "CORRECTED")):
        session.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", mode)
        session.conf.set("spark.sql.parquet.int96RebaseModeInWrite", mode)
        session.range(number * 8000, (number + 1) * 8000, 1, 1).selectExpr(*columns).write.parquet(folder, "append")
    assert compact(lake, folder, "--target-size", "4MB")["files_removed"] == 3
    counted = session.read.parquet(folder).selectExpr("string(d) d", "string(ts) ts").groupBy("d", "ts").count()
    assert list(map(tuple, counted.collect())) == [("1500-03-01", "0001-01-01 00:00:00", 24_000)]
