"""Every command works with sources, targets and the warehouse in S3."""

import gzip
import re
import shlex

import pyarrow as pa
import pytest
from support import golden
from support.data import listed_ids, numbered, queried_ids, save
from support.lake import NO_BROADCAST, bucket_of
from support.s3 import aws_variables

BUCKETS = ("--bucket-by", "k", "--buckets", 4, "--sort-by", "k")
LAYOUT = ("--partition-by", "p", *BUCKETS)


def places(lake, target) -> list[tuple[str, int | None]]:
    """The folder and the bucket of each file."""
    return sorted((file.parent.name, bucket_of(file)) for file in lake.files(target))


def fragment(s3, target="t") -> None:
    for start in range(0, 1200, 200):
        s3.write(numbered(start, start + 200), target, "--mode", "append", *BUCKETS)


def test_the_catalog_keeps_its_contract_in_s3(s3, catalog_contract):
    catalog_contract("object_store", aws_variables(s3.server.endpoint) | {"BUCKETRY_TEST_S3": f"{s3.url}/contract"})


def test_a_warehouse_in_s3_holds_the_same_table_as_a_local_one(s3, lake):
    source = lake.source(numbered(0, 600))
    s3.write(source, "bank.t", *LAYOUT)
    assert not s3.warehouse.exists()
    lake.write(source, "bank.t", *LAYOUT)
    assert places(s3, "bank.t") == places(lake, "bank.t")
    assert listed_ids(s3.folder("bank.t")) == queried_ids(s3, "bank.t") == list(range(600))
    others = {key: size for key, size in s3.bucket.sizes("warehouse/bank.db/t/").items() if ".parquet" not in key}
    assert others == {"warehouse/bank.db/t/_SUCCESS": 0}
    assert s3.bucket.open_uploads() == {}


def test_sql_creates_joins_and_drops_tables(s3):
    create = "CREATE TABLE {} USING parquet CLUSTERED BY (id) INTO 4 BUCKETS AS SELECT id FROM range({});"
    s3.run("sql", "CREATE DATABASE d; USE d;" + create.format("t", 100) + create.format("t2", 50))
    s3.run("sql", "INSERT INTO d.t2 VALUES (99); CREATE VIEW d.v AS SELECT id FROM d.t JOIN d.t2 USING (id)")
    assert queried_ids(s3, "d.v") == [*range(50), 99]
    assert "Exchange" not in s3.explain(f"{NO_BROADCAST} SELECT * FROM d.v")
    s3.run("sql", "DROP VIEW d.v; DROP TABLE d.t")
    assert [row["tableName"] for row in s3.sql("SHOW TABLES IN d")] == ["t2"]
    assert s3.files("d.t") == []
    assert queried_ids(s3, "d.t2") == [*range(50), 99]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("append", [*range(6), 9]), ("overwrite", [9]), ("overwrite-partitions", [1, 2, 4, 5, 9]), ("ignore", range(6))],
)
def test_save_modes_on_a_bare_prefix(s3, mode, expected):
    target = f"{s3.url}/lake/t"
    s3.write(numbered(0, 6), target, *LAYOUT)
    s3.write(numbered(100, 101), f"{target}2")
    assert "exists" in s3.fails("write", s3.source(numbered(9, 10)), "--to", target)
    s3.write(numbered(9, 10), target, "--mode", mode)
    assert listed_ids(s3.folder(target)) == queried_ids(s3, f"parquet.`{target}`") == list(expected)
    assert listed_ids(s3.folder(f"{target}2")) == [100]


def test_a_table_at_the_top_of_a_bucket_and_one_with_an_awkward_name(s3):
    for name in ("t", "it's 100% [here] #1?/é t"):
        s3.write(numbered(0, 9), f"{s3.url}/{name}", "--partition-by", "p")
        assert listed_ids(s3.folder(f"{s3.url}/{name}")) == list(range(9))
        assert s3.report("describe", f"{s3.url}/{name}/")["rows"] == 9


def test_s3a_names_the_same_table_and_the_same_state(s3):
    s3.write(numbered(0, 100), f"s3a://{s3.bucket.name}/lake/t/", *BUCKETS)
    s3.write(numbered(100, 200), f"{s3.url}/lake/t", "--mode", "append")
    assert queried_ids(s3, f"parquet.`s3a://{s3.bucket.name}/lake/t` WHERE k = 7") == [7, 57, 107, 157]
    assert {key.split("/")[2] for key in s3.bucket.sizes("lake/_bucketry/")} == {"t"}


def test_an_overwrite_spares_unrelated_objects_and_other_tables(s3):
    s3.bucket.put("papers/thesis.txt", b"years of work")
    s3.write(numbered(0, 5), f"{s3.url}/lake/inner")
    before = s3.bucket.sizes("papers/") | s3.bucket.sizes("lake/inner/")
    for target in ("papers", "lake", "lake/inner/deeper"):
        s3.fails("write", s3.source(numbered(0, 1)), "--to", f"{s3.url}/{target}", "--mode", "overwrite")
    assert s3.bucket.sizes("papers/") | s3.bucket.sizes("lake/inner/") == before


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("parquet/a1.parquet", [0, 1]),
        ("parquet", range(6)),
        ("parquet/", range(6)),
        ("parquet/a*.parquet", range(4)),
        ("*/b?.parquet", [4, 5]),
        ("text/a.csv", [10, 11]),
        ("text/*.csv*", [10, 11, 12]),
        ("lines/a.jsonl", [20]),
    ],
)
def test_sources_in_s3(s3, source, expected):
    for number, name in enumerate(("a1", "a2", "b1")):
        save(s3.root / "raw" / "parquet" / f"{name}.parquet", numbered(2 * number, 2 * number + 2))
    s3.bucket.upload(s3.root / "raw", "raw")
    s3.bucket.put("raw/parquet/_SUCCESS", b"")
    s3.bucket.put("raw/text/a.csv", b'id,note\n10,"two\nlines"\n11,x\n')
    s3.bucket.put("raw/text/b.csv.gz", gzip.compress(b"id,note\n12,y\n"))
    s3.bucket.put("raw/lines/a.jsonl", b'{"id": 20}\n')
    s3.write(f"{s3.url}/raw/{source}", s3.root / "local")
    assert listed_ids(s3.root / "local") == list(expected)


def test_sparks_table_is_adopted_with_its_buckets_and_partitions(s3, lake):
    folder = golden.copy_table("partitioned_bucketed", lake.root)
    s3.bucket.upload(folder, "theirs")
    here, there = lake.report("adopt", folder, "--as", "t"), s3.report("adopt", f"{s3.url}/theirs", "--as", "t")
    assert there == here and there["buckets"] == 4
    assert s3.sql("SELECT * FROM t ORDER BY id") == lake.sql("SELECT * FROM t ORDER BY id")
    s3.run("sql", "DROP TABLE t")
    assert len(s3.files(f"{s3.url}/theirs")) == 12


def test_awkward_partition_values_get_sparks_keys_and_can_be_filtered_on(s3):
    folders = {
        "a/b": "a%2Fb",
        "a=b": "a%3Db",
        "50%": "50%25",
        "a%2Fb": "a%252Fb",
        "..": "..",
        "2024-10-24 10:02:04": "2024-10-24 10%3A02%3A04",
        "a+b&<c>|~}": "a+b&<c>|~}",
        "é😀": "é😀",
    }
    s3.write(pa.table({"id": range(9), "p": [*folders, None]}), "t", "--partition-by", "p")
    expected = {f"p={name}" for name in (*folders.values(), "__HIVE_DEFAULT_PARTITION__")}
    assert {key.split("/")[3] for key in s3.bucket.sizes() if key.endswith(".parquet")} == expected
    filters = [*(f"p = '{value}'" for value in folders), "p IS NULL"]
    assert [s3.column(f"SELECT id FROM t WHERE {condition}") for condition in filters] == [[n] for n in range(9)]
    s3.write(pa.table({"id": range(10, 18), "p": list(folders)}), "t", "--mode", "overwrite-partitions")
    assert listed_ids(s3.folder("t")) == [8, *range(10, 18)]


def test_hadoops_folder_markers_are_not_data(s3):
    s3.write(numbered(0, 9), "t", "--partition-by", "p")
    for marker in ("p=0/", "p=7/", "p=1_$folder$"):
        s3.bucket.put(f"{s3.prefix('t')}/{marker}", b"")
    s3.write(numbered(9, 12), "t", "--mode", "append")
    assert queried_ids(s3, "t") == list(range(12))


def test_doctor_counts_requests_and_its_command_cures_the_table(s3):
    fragment(s3)
    (finding,) = (found for found in s3.report("doctor", "t")["findings"] if found["kind"] == "small-files")
    assert any(re.search(r"\d.* requests", line) for line in finding["evidence"]), finding
    s3.run(*shlex.split(finding["command"])[1:])
    assert places(s3, "t") == [("t", bucket) for bucket in range(4)]
    assert listed_ids(s3.folder("t")) == list(range(1200))
    assert s3.report("doctor", "t", "--verify")["healthy"]


def test_verify_finds_swapped_bucket_files_and_compact_restores_them(s3):
    s3.write(numbered(0, 200), "t", *BUCKETS)
    first, second = s3.files("t")[:2]
    s3.bucket.put(f"{s3.prefix('t')}/{first.name}", second.read_bytes())
    s3.bucket.put(f"{s3.prefix('t')}/{second.name}", first.read_bytes())
    assert "misplaced-rows" in [found["kind"] for found in s3.report("doctor", "t", "--verify")["findings"]]
    s3.run("compact", "t")
    assert s3.report("doctor", "t", "--verify")["healthy"]
    assert s3.column(" UNION ALL ".join(f"SELECT count(*) FROM t WHERE k = {key}" for key in range(50))) == [4] * 50


def test_rewrite_changes_the_layout(s3):
    s3.write(numbered(0, 600), "t", *BUCKETS)
    s3.run("rewrite", "t", "--buckets", 3, "--to", f"{s3.url}/copy")
    s3.run("rewrite", "t", "--partition-by", "p", "--buckets", 2)
    assert places(s3, f"{s3.url}/copy") == [("copy", bucket) for bucket in range(3)]
    assert places(s3, "t") == [(f"p={p}", bucket) for p in range(3) for bucket in range(2)]
    assert queried_ids(s3, "t WHERE k = 7") == list(range(7, 600, 50))


def test_vacuum_quarantines_a_damaged_object(s3):
    s3.write(numbered(0, 9), "t")
    s3.bucket.put(f"{s3.prefix('t')}/torn.parquet", b"PAR1 and no more")
    assert "torn.parquet" in s3.fails("sql", "SELECT * FROM t")
    s3.run("vacuum", "t", "--quarantine")
    assert queried_ids(s3, "t") == list(range(9))
    (kept,) = s3.bucket.sizes("warehouse/default.db/_bucketry/t/quarantine/")
    assert s3.bucket.get(kept) == b"PAR1 and no more"


def test_advise_reads_s3(s3, lake):
    source = save(lake.root / "raw" / "t" / "a.parquet", numbered(0, 5000)).parent
    s3.bucket.upload(source, "raw/t")
    (here,), (there,) = lake.report("advise", source), s3.report("advise", f"{s3.url}/raw/t")
    assert [there[name] for name in ("table", "arguments")] == ["t", here["arguments"]]


def test_the_state_can_lie_elsewhere_in_s3(s3):
    for start in (0, 5):
        s3.write(numbered(start, start + 5), f"{s3.url}/lake/t", "--mode", "append", "--state-dir", f"{s3.url}/state")
    assert listed_ids(s3.folder(f"{s3.url}/lake/t")) == list(range(10))
    assert s3.bucket.sizes("state/") and not s3.bucket.sizes("lake/_bucketry/")


def test_the_athena_ddl_names_sparks_bucketing_and_an_s3_location(s3):
    s3.write(numbered(0, 9), "t", *LAYOUT, "--warehouse", f"s3a://{s3.bucket.name}/warehouse")
    ddl = s3.run("describe", "t", "--ddl", "athena", "--warehouse", f"s3a://{s3.bucket.name}/warehouse").stdout
    assert re.search(r"'bucketing_format' ?= ?'spark'", ddl)
    assert "INTO 4 BUCKETS" in ddl
    assert f"LOCATION '{s3.url}/warehouse/default.db/t" in ddl


def test_python_works_on_a_warehouse_in_s3(s3):
    script = f"""
        import bucketry, pyarrow
        lake = bucketry.connect(warehouse="{s3.url}/warehouse")
        for ids in ([1, 2], [3, 4]):
            lake.write(pyarrow.table({{"id": ids}}), "t", mode="append")
        lake.compact("t")
        print(lake.sql("SELECT sum(id) FROM t").to_arrow()[0][0])
    """
    assert s3.python(script) == "10"
    assert len(s3.files("t")) == 1


def test_a_missing_bucket_or_object_is_named(s3):
    assert "no-such-bucket" in s3.fails("write", s3.source(numbered(0, 1)), "--to", "s3://no-such-bucket/t")
    assert "absent.parquet" in s3.fails("write", f"{s3.url}/absent.parquet", "--to", "t")


def test_a_scheme_that_is_not_supported_is_named(lake):
    assert "hdfs" in lake.fails("write", lake.source(numbered(0, 1)), "--to", "hdfs:///t")
    assert not list(lake.root.glob("hdfs*"))
