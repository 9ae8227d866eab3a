"""The 22 TPC-H queries over bucketed tables give Spark's rows, names and types."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from sql.answers import Table, ask_bucketry, ask_spark, with_types
from sql.pair import DATABASE, USE, side_by_side
from support.lake import NO_BROADCAST

QUERIES = sorted((Path(__file__).parent / "tpch").glob("q*.sql"))

# Equal counts, counts with a common divisor and plain tables, so that the joins meet each kind.
BUCKETS = {
    "lineitem": ("l_orderkey", 8),
    "orders": ("o_orderkey", 8),
    "customer": ("c_custkey", 4),
    "part": ("p_partkey", 4),
    "partsupp": ("ps_partkey", 6),
    "supplier": ("s_suppkey", 2),
    "nation": None,
    "region": None,
}


@pytest.fixture(scope="module")
def tpch(spark, module_lake):
    raw = module_lake.root / "raw"
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([generator, "parquet", "--scale-factor", "0.01", "--output-dir", raw], check=True)
    with side_by_side(spark, module_lake) as pair:
        # Spark reads the generator's files, so that a fault in our writer cannot reach both sides.
        pair.spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "10MB")
        for table, buckets in BUCKETS.items():
            source = raw / f"{table}.parquet"
            pair.spark.read.parquet(str(source)).createTempView(table)
            layout = ("--bucket-by", buckets[0], "--sort-by", buckets[0], "--buckets", buckets[1]) if buckets else ()
            module_lake.write(source, f"{DATABASE}.{table}", *layout)
        yield pair


def test_all_queries_are_present():
    assert [path.stem for path in QUERIES] == [f"q{n:02}" for n in range(1, 23)]


@pytest.mark.parametrize("path", QUERIES, ids=lambda path: path.stem)
def test_query_gives_sparks_result_with_and_without_broadcasts(tpch, path):
    query = path.read_text()
    expected = ask_spark(tpch.spark, query)
    assert isinstance(expected, Table) and expected.rows

    assert with_types(partial(ask_bucketry, tpch.lake, setup=USE), [query]) == [expected]
    (shuffled,) = ask_bucketry(tpch.lake, [query], USE + NO_BROADCAST)
    assert shuffled == Table(expected.names, expected.rows)
