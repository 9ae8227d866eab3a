"""Every key lands in the bucket that Spark picked for it, in files named and ordered as Spark expects."""

import json
import re
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import golden
from support.data import numbered, read_files, values_in
from support.lake import NO_BROADCAST, NO_BUCKET_PLANNING, bucket_of


def keys_with_sparks_types(case: dict) -> pa.Table:
    """Parquet stores Spark's intervals as plain numbers; only the schema in the footer tells them apart."""
    rows = pq.read_table(golden.GOLDEN / "hash" / case["file"])
    if not case["key_expression"]:
        return rows
    kinds = {"id": "integer", "key": case["keys"]["key"]}
    fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in kinds.items()]
    schema = json.dumps({"type": "struct", "fields": fields})
    return rows.select(list(kinds)).replace_schema_metadata({"org.apache.spark.sql.parquet.row.metadata": schema})


@pytest.mark.parametrize("case", golden.HASH_CASES, ids=lambda case: case["file"].removesuffix(".parquet"))
def test_each_key_lands_in_sparks_bucket(lake, case):
    expected = pq.read_table(golden.GOLDEN / "hash" / case["file"])
    source = lake.source(keys_with_sparks_types(case))
    for count in (4, 7, 64):
        lake.write(source, f"t{count}", "--bucket-by", ",".join(case["keys"]), "--buckets", count)
        found = {row: bucket_of(file) for file in lake.files(f"t{count}") for row in values_in(file)}
        assert found == dict(enumerate(expected[f"bucket_{count}"].to_pylist()))


@pytest.mark.parametrize("name", ["int", "bigint", "string"])
def test_a_pruned_lookup_finds_each_key(lake, name):
    source = golden.GOLDEN / "hash" / f"{name}.parquet"
    lake.write(source, "t", "--bucket-by", "key", "--buckets", 64)
    for row in pq.read_table(source).to_pylist()[::3]:
        key = row["key"]
        if key is None or "\0" not in str(key):
            condition = "key IS NULL" if key is None else f"key = {key!r}"
            assert row["id"] in lake.column(f"SELECT id FROM t WHERE {condition}"), condition


def test_files_are_named_as_spark_names_them(lake):
    lake.write(numbered(0, 200), "bucketed", "--bucket-by", "k", "--buckets", 4)
    lake.write(numbered(0, 200), "plain")
    job = r"part-\d{5}-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    assert all(re.fullmatch(job + r"_\d{5}\.c000\.snappy\.parquet", file.name) for file in lake.files("bucketed"))
    assert re.fullmatch(job + r"-c000\.snappy\.parquet", lake.files("plain")[0].name)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_eight_inputs_into_four_buckets_give_four_files(lake, threads):
    sources = [lake.source(numbered(start, start + 100)) for start in range(0, 800, 100)]
    lake.run("write", *sources, "--to", "t", "--bucket-by", "k", "--buckets", 4, "--threads", threads)
    assert sorted(map(bucket_of, lake.files("t"))) == [0, 1, 2, 3]
    assert sorted(read_files(lake.files("t"))["id"].to_pylist()) == list(range(800))


@pytest.mark.parametrize("table", ["bucketed_sorted", "partitioned_bucketed", "empty_bucket", "sorted_doubles"])
def test_sparks_rows_and_layout_give_sparks_files(lake, table):
    spec = golden.expected(table)
    flags = ["--buckets", spec["buckets"]]
    for option in ("partition_by", "bucket_by", "sort_by"):
        flags += [f"--{option.replace('_', '-')}", ",".join(spec[option])] if spec[option] else []
    theirs = golden.copy_table(table, lake.root)
    lake.write(theirs, "t", *flags)

    def summary(root):
        # Equal sort keys may come in any order, and adding 0 makes the two zeros equal.
        def order(file):
            return [[repr(v + 0 if isinstance(v, float) else v) for v in values_in(file, c)] for c in spec["sort_by"]]

        files = lake.files(root)
        return sorted((str(f.parent.relative_to(root)), bucket_of(f), sorted(values_in(f)), order(f)) for f in files)

    assert summary(lake.folder("t")) == summary(theirs)


@pytest.mark.parametrize("setting", ["", NO_BUCKET_PLANNING], ids=["buckets on", "buckets off"])
def test_both_zeros_are_one_key_and_so_are_all_nans(lake, setting):
    odd_nan = struct.unpack(">d", bytes.fromhex("fff8000000000123"))[0]
    rows = pa.table({"id": range(6), "x": [0.0, -0.0, float("nan"), odd_nan, 1.5, None]})
    lake.write(rows, "t", "--bucket-by", "x", "--buckets", 8, "--sort-by", "x")
    groups = lake.sql(f"{setting} SELECT min(id) a, max(id) b FROM t GROUP BY x ORDER BY a")
    assert [(row["a"], row["b"]) for row in groups] == [(0, 1), (2, 3), (4, 4), (5, 5)]
    pairs = lake.column(f"{setting} {NO_BROADCAST} SELECT l.id * 10 + r.id FROM t l JOIN t r ON l.x = r.x")
    assert sorted(pairs) == [0, 1, 10, 11, 22, 23, 32, 33, 44]
    assert sorted(lake.column(f"{setting} SELECT id FROM t WHERE x = 0.0")) == [0, 1]
    assert sorted(lake.column(f"{setting} SELECT id FROM t WHERE x = CAST('NaN' AS DOUBLE)")) == [2, 3]
