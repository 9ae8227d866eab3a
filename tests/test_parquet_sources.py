"""Parquet from any writer is converted without loss or refused by name, and a damaged file commits nothing."""

import random
from datetime import date, datetime, time

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.data import by_path, leftovers, listed_ids, numbered, read_files, save
from support.samples import differing_columns, every_type

WRITERS = {
    "pyarrow v2 pages": lambda rows, path: pq.write_table(rows, path, data_page_version="2.0", compression="zstd"),
    "pyarrow lz4": lambda rows, path: pq.write_table(rows, path, compression="lz4", use_dictionary=False),
    "pyarrow brotli": lambda rows, path: pq.write_table(rows, path, compression="brotli", compression_level=1),
    "polars": lambda rows, path: pl.from_arrow(rows).write_parquet(path),
    "duckdb": lambda rows, path: duckdb.from_arrow(rows).write_parquet(str(path)),
}


@pytest.fixture(scope="module")
def rows():
    return every_type().slice(8000, 600)


@pytest.mark.parametrize("writer", WRITERS)
def test_another_writers_values_pass_through(lake, rows, writer):
    WRITERS[writer](rows, lake.root / "theirs.parquet")
    lake.write("theirs.parquet", "t", "--bucket-by", "id", "--buckets", 2)
    assert differing_columns(read_files(lake.files("t")), pq.read_table(lake.root / "theirs.parquet")) == []


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        (pa.array([2**64 - 1], pa.uint64()), pa.array([2**64 - 1], pa.decimal128(20, 0))),
        (pa.array([datetime(2024, 1, 1)], pa.timestamp("ns")), pa.array([datetime(2024, 1, 1)], pa.timestamp("us"))),
        (pa.array([1.5]).cast(pa.float16()), pa.array([1.5], pa.float32())),
        (pa.array([time(1, 2, 3)]), pa.array(["01:02:03"])),
        (pa.array([date(2024, 1, 1)], pa.date64()), pa.array([date(2024, 1, 1)])),
        (pa.array([b"ab"], pa.binary(2)), pa.array([b"ab"])),
        (pa.array([[1, 255]], pa.list_(pa.uint8(), 2)), pa.array([[1, 255]], pa.list_(pa.int16()))),
        (pa.nulls(1), pa.nulls(1, pa.int32())),
    ],
    ids=lambda array: str(array.type),
)
def test_a_type_that_spark_lacks_is_converted_without_loss(lake, values, stored):
    lake.write(pa.table({"x": values}), "t")
    assert read_files(lake.files("t"))["x"].combine_chunks().equals(stored)


@pytest.mark.parametrize(
    "values", [pa.array([1], pa.timestamp("ns")), pa.array([10**40], pa.decimal256(50, 0))], ids=["nanos", "decimal"]
)
def test_a_value_that_would_change_is_refused_by_column(lake, values):
    assert "'culprit'" in lake.fails("write", lake.source(pa.table({"culprit": values})), "--to", "t")
    assert not lake.folder("t").exists()


DAMAGE = {
    "cut off": lambda whole: whole[: len(whole) // 2],
    "not parquet": lambda whole: b"<html>404</html>",
    "zeroed pages": lambda whole: whole[:4] + bytes(200) + whole[204:],
    "huge footer length": lambda whole: whole[:-8] + b"\xff\xff\xff\x7fPAR1",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_and_nothing_is_committed(lake, damage):
    lake.write(numbered(0, 10), "t")
    whole = save(lake.root / "in" / "good.parquet", numbered(10, 500)).read_bytes()
    (lake.root / "in" / "bad.parquet").write_bytes(DAMAGE[damage](whole))
    assert "bad.parquet" in lake.fails("write", "in", "--to", "t", "--mode", "overwrite")
    assert "bad.parquet" in lake.fails("sql", f"SELECT * FROM {by_path(lake.root / 'in')}")
    assert listed_ids(lake.folder("t")) == list(range(10))
    assert leftovers(lake) == []


def test_flipped_bytes_end_in_rows_or_in_an_error_that_names_the_file(lake, rows):
    columns = ["id", "word_n", "decimal38", "flag", "numbers", "mapping"]
    path = lake.source(rows.select(columns).slice(280, 60), compression="none", store_schema=False)
    whole, rng = path.read_bytes(), random.Random(0)
    for attempt in range(40):
        damaged = bytearray(whole)
        for at in rng.sample(range(len(whole)), 3):
            damaged[at] = rng.randrange(256)
        path.write_bytes(damaged)
        done = lake.run("write", path, "--to", f"t{attempt}", check=False)
        assert done.returncode == 0 or (done.returncode == 1 and path.name in done.stderr), done


def test_large_unsigned_numbers_as_differences_keep_their_values(lake):
    file = lake.root / "unsigned.parquet"
    duckdb.sql(f"COPY (SELECT (4294967295 - range)::UINTEGER AS id FROM range(5000)) TO '{file}' (parquet_version v2)")
    assert lake.value(f"SELECT min(id) FROM parquet.`{file}`") == 4294967295 - 4999
