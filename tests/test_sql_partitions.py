"""Hints and DISTRIBUTE, SORT and CLUSTER BY shape the files that a write leaves, as in Spark."""

import itertools

import pyarrow.parquet as pq
import pytest
from sql.answers import location
from sql.pair import DATABASE, side_by_side
from support.lake import bucket_of, data_files

ROWS = 1000
# `id` is a permutation, so nothing is in order by accident.
SOURCE = (
    "CREATE TABLE source USING parquet AS SELECT id * 37 % 1000 AS id, IF(id % 50 = 0, NULL, id % 23) AS k,"
    f" concat('s', id % 11) AS s, id % 3 AS p FROM range({ROWS})"
)


def read_files(folder, column="id") -> list[list]:
    """One column of each file, in the order of the names. Spark's first task leaves a file even without rows."""
    return [values for path in data_files(folder) if (values := pq.read_table(path)[column].to_pylist())]


def write(lake, query, layout="", setup="", column="id") -> list[list]:
    lake.sql(f"{SOURCE}; {setup}; CREATE TABLE t USING parquet {layout} AS {query}")
    assert sorted(itertools.chain(*read_files(lake.folder("t")))) == list(range(ROWS))
    return read_files(lake.folder("t"), column)


@pytest.fixture
def both(spark, lake):
    with side_by_side(spark, lake) as pair:
        # Adaptive execution would merge partitions this small.
        pair.spark.conf.set("spark.sql.adaptive.enabled", "false")
        yield pair


def files_of_both(both, query, layout="") -> list[list[list]]:
    both.run(SOURCE, "SET spark.sql.shuffle.partitions = 5", f"CREATE TABLE t USING parquet {layout} AS {query}")
    return [read_files(location(both.spark, "t")), read_files(both.lake.folder(f"{DATABASE}.t"))]


@pytest.mark.parametrize(
    ("query", "layout"),
    [
        ("SELECT /*+ REPARTITION(4, k) */ * FROM source", ""),
        ("SELECT /*+ repartition(7, S, k) */ * FROM source", ""),
        ("SELECT /*+ REPARTITION(40, p) */ * FROM source", ""),
        ("SELECT /*+ REPARTITION(k) */ * FROM source", ""),
        ("SELECT /*+ REPARTITION(3, k) */ * FROM source", "PARTITIONED BY (p)"),
        ("SELECT id FROM (SELECT /*+ REPARTITION(4, k) */ * FROM source) WHERE p > 0", ""),
        ("SELECT * FROM source DISTRIBUTE BY k", ""),
        ("SELECT * FROM source DISTRIBUTE BY id % 10, s", ""),
        ("SELECT * FROM source DISTRIBUTE BY p", "PARTITIONED BY (p)"),
    ],
)
def test_hash_partitions_hold_the_rows_that_sparks_do(both, query, layout):
    theirs, ours = files_of_both(both, query, layout)
    assert list(map(sorted, ours)) == list(map(sorted, theirs))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM source CLUSTER BY id",
        "SELECT * FROM source DISTRIBUTE BY s SORT BY k, id DESC",
        "SELECT /*+ REPARTITION(3, s) */ * FROM source SORT BY k DESC, id",
        "SELECT /*+ REPARTITION(1) */ * FROM source SORT BY k NULLS LAST, -id",
        "SELECT /*+ COALESCE(1) */ * FROM source ORDER BY id DESC",
    ],
)
def test_sorted_partitions_hold_sparks_rows_in_sparks_order(both, query):
    theirs, ours = files_of_both(both, query)
    assert ours == theirs


@pytest.mark.parametrize("count", [1, 7, 64])
def test_repartition_gives_files_of_even_size(lake, count):
    sizes = [len(rows) for rows in write(lake, f"SELECT /*+ REPARTITION({count}) */ * FROM source")]
    assert len(sizes) == count
    assert max(sizes) - min(sizes) <= 2


def test_repartition_by_range_gives_ascending_ranges_of_like_size(lake):
    files = write(lake, "SELECT /*+ REPARTITION_BY_RANGE(4, id) */ * FROM source")
    assert len(files) == 4
    assert all(max(low) < min(high) for low, high in itertools.pairwise(files))
    assert all(ROWS / 8 < len(rows) < ROWS / 2 for rows in files)


def test_repartition_by_range_keeps_equal_keys_together_and_nulls_first(lake):
    files = write(lake, "SELECT /*+ REPARTITION_BY_RANGE(5, k) */ * FROM source", column="k")
    files = [[-1 if k is None else k for k in rows] for rows in files]
    assert 1 < len(files) <= 5
    assert all(max(low) < min(high) for low, high in itertools.pairwise(files))


def test_coalesce_merges_neighbours(lake):
    ranges = "SELECT /*+ REPARTITION_BY_RANGE(6, id) */ * FROM source"
    files = write(lake, f"SELECT /*+ COALESCE(2) */ * FROM ({ranges})")
    assert len(files) == 2
    assert max(files[0]) < min(files[1])


def test_coalesce_never_adds_partitions(lake):
    assert len(write(lake, "SELECT /*+ COALESCE(9) */ * FROM (SELECT /*+ REPARTITION(3) */ * FROM source)")) == 3


def test_without_a_request_a_small_result_is_one_file(lake):
    assert len(write(lake, "SELECT * FROM source", setup="SET spark.sql.shuffle.partitions = 5")) == 1


def test_max_records_per_file_cuts_each_partition(lake):
    files = write(lake, "SELECT /*+ COALESCE(1) */ * FROM source", setup="SET spark.sql.files.maxRecordsPerFile = 300")
    assert [len(rows) for rows in files] == [300, 300, 300, 100]


@pytest.mark.parametrize("hint", ["REPARTITION(7)", "REPARTITION(3, s)", "COALESCE(1)"])
def test_a_bucketed_write_gives_one_file_a_bucket_whatever_the_hint(lake, hint):
    write(lake, f"SELECT /*+ {hint} */ * FROM source", "CLUSTERED BY (id) INTO 4 BUCKETS")
    assert sorted(map(bucket_of, lake.files("t"))) == [0, 1, 2, 3]


def test_insert_follows_a_hint(lake):
    lake.sql(f"{SOURCE}; CREATE TABLE t (id BIGINT); INSERT INTO t SELECT /*+ REPARTITION(5) */ id FROM source")
    assert [len(rows) for rows in read_files(lake.folder("t"))] == [200] * 5


@pytest.mark.parametrize(
    ("query", "exchanges"),
    [
        ("SELECT /*+ REPARTITION(3) */ * FROM source", 1),
        ("SELECT /*+ REPARTITION(3, k) */ * FROM source", 1),
        ("SELECT /*+ REPARTITION_BY_RANGE(3, k) */ * FROM source", 1),
        ("SELECT * FROM source CLUSTER BY k", 1),
        ("SELECT /*+ COALESCE(1) */ * FROM source", 0),
        ("SELECT * FROM source SORT BY k", 0),
    ],
)
def test_only_repartitioning_is_an_exchange(lake, query, exchanges):
    assert lake.explain(f"{SOURCE}; {query}").count("Exchange") == exchanges
    assert sorted(lake.column(query)) == list(range(ROWS))


@pytest.mark.parametrize(
    ("hint", "named"),
    [
        ("REPARTITION(0)", "0"),
        ("REPARTITION(2, missing)", "missing"),
        ("COALESCE(k)", "coalesce"),
    ],
)
def test_a_hint_that_spark_refuses_is_refused(both, hint, named):
    both.run(SOURCE)
    assert named in both.refuse(f"SELECT /*+ {hint} */ * FROM source").lower()
