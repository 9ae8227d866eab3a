"""Clustered rows let a filter on any of the clustering columns skip most row groups."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.care import compact, kinds, rewrite
from support.data import listed_ids, numbered, read_files, values_in
from support.lake import bucket_of

COUNT = 32_000
# Small files stand in for row groups, of which real ones would need millions of rows.
PIECES = ("--max-records-per-file", COUNT // 64)


def points() -> pa.Table:
    """Independent columns whose values are awkward for a curve: skewed, signed, or alike in their first bytes."""
    rng = np.random.default_rng(0)
    return pa.table(
        {
            "id": np.arange(COUNT),
            "x": rng.integers(0, 1000, COUNT),
            "y": rng.integers(-(2**62), 2**62, COUNT),
            "skewed": rng.lognormal(0, 4, COUNT) - 1,
            "url": [f"https://example.com/customers/{n:06}" for n in rng.integers(0, 10**6, COUNT)],
            "day": pa.array(rng.integers(0, 20_000, COUNT), pa.int32()).cast(pa.date32()),
            "gappy": pa.array(rng.integers(0, 1000, COUNT), mask=rng.random(COUNT) < 0.2),
            "p": rng.integers(0, 2, COUNT),
        }
    )


POINTS = points()


def share_read(files, column: str) -> float:
    """The share of row groups whose statistics admit a value, averaged over some of the column's values."""
    bounds = []
    for footer in map(pq.read_metadata, files):
        at = footer.schema.names.index(column)
        bounds += [footer.row_group(number).column(at).statistics for number in range(footer.num_row_groups)]
    assert len(bounds) >= 32
    values = POINTS[column].drop_null()[:50].to_pylist()
    return np.mean([group.has_min_max and group.min <= value <= group.max for group in bounds for value in values])


@pytest.mark.parametrize("columns", ["x,y", "skewed,url", "day,gappy", "x,skewed,url"])
def test_a_filter_on_any_clustering_column_skips_most_row_groups(lake, columns):
    lake.write(POINTS, "t", "--cluster-by", columns, *PIECES)
    shares = {column: share_read(lake.files("t"), column) for column in columns.split(",")}
    assert max(shares.values()) < 0.5, shares
    assert read_files(lake.files("t")).sort_by("id") == POINTS


@pytest.mark.parametrize(
    "command",
    [("rewrite", "t", "--cluster-by", "x,y"), ("sql", "OPTIMIZE t ZORDER BY (x, y)")],
    ids=["rewrite", "optimize"],
)
def test_an_existing_table_can_be_clustered(lake, command):
    lake.write(POINTS, "t", "--partition-by", "p", *PIECES)
    assert share_read(lake.files("t"), "x") > 0.9
    lake.run(*command)
    assert max(share_read(lake.files("t"), column) for column in "xy") < 0.5
    wanted = POINTS.filter(pc.field("x") == 7)["id"].to_pylist()
    assert lake.column("SELECT id FROM t WHERE x = 7 ORDER BY id") == wanted
    assert listed_ids(lake.folder("t")) == list(range(COUNT))
    assert kinds(lake, "t", "--verify") == []


def test_zorder_with_where_leaves_the_other_partitions_alone(lake):
    lake.write(POINTS, "t", "--partition-by", "p", *PIECES)
    others = lake.files(lake.folder("t") / "p=0")
    lake.run("sql", "OPTIMIZE t WHERE p = 1 ZORDER BY (x, y)")
    assert lake.files(lake.folder("t") / "p=0") == others
    assert max(share_read(lake.files(lake.folder("t") / "p=1"), column) for column in "xy") < 0.5


def test_appends_and_compaction_keep_the_clustering(lake):
    lake.write(POINTS[:100], "t", "--cluster-by", "x,y")
    lake.write(POINTS[100:], "t", "--mode", "append")
    compact(lake, "t")
    (merged,) = lake.files("t")
    for column in "xy":
        values = np.array(values_in(merged, column), float)
        assert np.ptp(values.reshape(64, -1), axis=1).mean() < 0.5 * np.ptp(values)


def test_clustering_within_buckets_keeps_each_row_in_its_bucket(lake):
    layout = ("--bucket-by", "id", "--buckets", 2)
    lake.write(POINTS, "plain", *layout)
    lake.write(POINTS, "t", *layout, "--cluster-by", "x,y", *PIECES)
    assert max(share_read(lake.files("t"), column) for column in "xy") < 0.5
    for file in lake.files("plain"):
        ours = [each for each in lake.files("t") if bucket_of(each) == bucket_of(file)]
        assert sorted(read_files(ours)["id"].to_pylist()) == sorted(values_in(file))


def test_clustering_and_sorting_replace_each_other(lake):
    lake.write(POINTS[:2000], "t", "--bucket-by", "id", "--buckets", 1, "--sort-by", "id")
    rewrite(lake, "t", "--cluster-by", "x,y")
    assert "SORTED BY" not in lake.run("describe", "t", "--ddl", "spark").stdout
    assert lake.column("SELECT id FROM t ORDER BY id LIMIT 3") == [0, 1, 2]
    rewrite(lake, "t", "--sort-by", "id")
    assert values_in(lake.files("t")[0]) == list(range(2000))
    assert not json.loads(lake.run("describe", "t", "--format", "json").stdout).get("cluster_by")


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (("--cluster-by", "nope"), "nope"),
        (("--cluster-by", "id,p", "--partition-by", "p"), "partition"),
        (("--cluster-by", "id,k", "--sort-by", "id"), "sort"),
    ],
)
def test_a_clustering_that_cannot_be_is_refused(lake, flags, word):
    assert word in lake.fails("write", lake.source(numbered(0, 10)), "--to", "t", *flags)


@pytest.mark.parametrize("values", [[], [None] * 5, [1.0] * 5, [float("nan"), -0.0, float("inf"), None, 0.0]], ids=str)
def test_a_column_with_nothing_to_order_by_loses_no_row(lake, values):
    rows = numbered(0, len(values)).append_column("odd", pa.array(values, pa.float64()))
    lake.write(rows, "t", "--cluster-by", "odd,k")
    assert listed_ids(lake.folder("t")) == list(range(len(values)))
