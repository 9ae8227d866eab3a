"""Rows go in and come out as Arrow streams."""

import datetime as dt
import io
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from support.lake import bucket_of

import bucketry

ROWS = {"id": [1, 2, 3], "name": ["a", None, "é"]}
SOURCES = {
    "pyarrow table": lambda: pa.table(ROWS),
    "pyarrow batch": lambda: pa.record_batch(ROWS),
    "pyarrow reader": lambda: pa.table(ROWS).to_reader(max_chunksize=1),
    "pyarrow dataset": lambda: ds.dataset(pa.table(ROWS)),
    "list of batches": lambda: pa.table(ROWS).to_batches(max_chunksize=2),
    "pandas chunks": lambda: pd.read_csv(io.StringIO("id,name\n1,a\n2,\n3.0,é\n"), chunksize=1),
    "pandas": lambda: pd.DataFrame(ROWS),
    "pandas with a shuffled index": lambda: pd.DataFrame(ROWS, index=[7, 3, 5]),
    "pandas with a named index": lambda: pd.DataFrame(ROWS).set_index("id"),
    "pandas categories": lambda: pd.DataFrame(ROWS).astype({"name": "category"}),
    "polars": lambda: pl.DataFrame(ROWS),
    "polars lazy": lambda: pl.LazyFrame(ROWS),
    "duckdb": lambda: duckdb.connect().from_arrow(pa.table(ROWS)),
}
QUERY = "SELECT id, DATE '2024-01-31' + int(id) AS Day FROM range(2) ORDER BY id"
ANSWER = {"id": [0, 1], "Day": [dt.date(2024, 1, 31), dt.date(2024, 2, 1)]}


@pytest.mark.parametrize("kind", SOURCES)
def test_each_library_s_table_is_written_in_spark_s_buckets(kind, native, lake):
    report = native.write(SOURCES[kind](), "bank.t", bucket_by="id", buckets=4)
    assert report.rows == 3
    # pmod(hash(id), 4) in Spark, for the BIGINTs 1, 2 and 3.
    assert {bucket_of(file): pq.read_table(file).to_pydict()["id"] for file in lake.files("bank.t")} == {
        1: [1],
        0: [2],
        3: [3],
    }
    assert lake.sql("SELECT * FROM bank.t ORDER BY id") == pa.table(ROWS).to_pylist()


def test_a_result_is_read_by_each_library_as_often_as_asked(native):
    result = native.sql(QUERY)
    assert result.columns == ["id", "Day"]
    assert result.to_arrow().to_pydict() == ANSWER
    assert result.to_reader().read_all().to_pydict() == ANSWER
    assert result.to_pandas().to_dict("list") == ANSWER
    assert result.to_polars().to_dict(as_series=False) == ANSWER
    assert pa.table(result).to_pydict() == ANSWER
    assert duckdb.connect().sql("SELECT sum(id) FROM result").fetchall() == [(1,)]


def test_a_reader_yields_its_first_rows_without_computing_the_rest(native):
    batch = native.sql("SELECT id FROM range(1000000000000000)").to_reader().read_next_batch()
    assert batch.num_rows > 0


def test_a_result_is_written_in_the_partitions_that_it_asks_for(native, lake):
    native.write(native.sql("SELECT /*+ REPARTITION(3) */ id FROM range(30)"), "t")
    assert [pq.read_metadata(file).num_rows for file in lake.files("t")] == [10, 10, 10]


def test_a_stream_can_feed_a_write_from_the_same_lake(native, lake):
    native.write(native.sql("SELECT id FROM range(100000)").to_reader(), "t")
    assert lake.value("SELECT sum(id) FROM t") == sum(range(100_000))


def test_a_path_object_is_never_taken_for_a_table(native, lake):
    Path("in").write_text("id;zip\n1;7\n")
    native.write(Path("in"), Path("out"), schema="zip STRING", header=True)
    assert pq.read_table(lake.root / "out").to_pylist() == [{"id": 1, "zip": "7"}]


def test_a_tilde_is_the_home_folder(lake, monkeypatch):
    monkeypatch.setenv("HOME", str(lake.root))
    native = bucketry.connect("~/warehouse")
    native.write(pa.table(ROWS), "~/out")
    native.write(Path("~/out"), "t")
    assert len(lake.files(Path("out"))) == len(lake.files("t")) == 1


@pytest.mark.parametrize(
    ("source", "rows"),
    [
        (pl.DataFrame({"id": [1], "nothing": [None]}), [{"id": 1, "nothing": None}]),
        (pl.LazyFrame({"id": [1], "nothing": [[None]]}), [{"id": 1, "nothing": [None]}]),
        (pl.Series("id", [1]), [{"id": 1}]),
        (pd.Series([1], name="id"), [{"id": 1}]),
    ],
)
def test_a_series_and_a_column_of_no_type_are_written(source, rows, native, lake):
    native.write(source, "t")
    assert lake.sql("SELECT * FROM t") == rows


@pytest.mark.parametrize("later", [{"id": [1.5]}, {"id": ["007"]}, {"other": [1]}])
def test_a_later_chunk_is_never_changed_to_fit_the_first(later, native, lake):
    with pytest.raises(bucketry.InvalidError, match="part 2"):
        native.write(map(pd.DataFrame, ({"id": [1]}, later)), "t")
    assert lake.files("t") == []


def test_a_column_s_name_may_hold_a_comma(native, lake):
    native.write(pa.table({"a,b": [1], "c": [2]}), "t", partition_by=["a,b"])
    assert [file.parent.name for file in lake.files("t")] == ["a,b=1"]


def test_registered_rows_are_a_view_until_it_is_dropped(native):
    native.register("people", pl.DataFrame({"id": [9]}))
    native.register("people", pd.DataFrame(ROWS))
    assert native.sql("SELECT sum(id) AS total FROM people").to_arrow().to_pylist() == [{"total": 6}]
    native.sql("DROP VIEW people")
    with pytest.raises(bucketry.NotFoundError, match="people"):
        native.sql("SELECT * FROM people")


def test_a_stream_that_fails_commits_nothing(native, lake):
    def batches():
        yield pa.record_batch(ROWS)
        raise RuntimeError("the source broke")

    with pytest.raises(bucketry.BucketryError, match="the source broke"):
        native.write(pa.RecordBatchReader.from_batches(pa.table(ROWS).schema, batches()), "t")
    assert lake.files("t") == []


@pytest.mark.parametrize("source", [42, {"id": [1]}, [(1, 2)], None])
def test_anything_else_is_refused_with_what_a_source_may_be(native, source):
    with pytest.raises(TypeError, match="A source is a path"):
        native.write(source, "t")
