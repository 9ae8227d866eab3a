"""Joins, aggregations and filters use the layout, say so in the plan, and give DuckDB's rows."""

import re
from collections import Counter

import duckdb
import pytest
from support.data import by_path, numbered, values_in
from support.lake import NO_BROADCAST, NO_BUCKET_PLANNING

BY_K = ("--bucket-by", "k", "--buckets", 4, "--sort-by", "k")
ROWS = "SELECT range id, CAST(nullif(range % {modulus}, 5) AS {kind}) k, range % 3 p FROM range({count})"

# name: (rows, layout)
TABLES = {
    "facts": (ROWS.format(modulus=40, kind="BIGINT", count=400), BY_K),
    "keys": (ROWS.format(modulus=60, kind="BIGINT", count=60), BY_K),
    "plain": (ROWS.format(modulus=60, kind="BIGINT", count=60), ()),
    "narrow": (ROWS.format(modulus=60, kind="INT", count=60), BY_K),
    "parted": (ROWS.format(modulus=40, kind="BIGINT", count=400), ("--partition-by", "p", *BY_K)),
    "pairs": (ROWS.format(modulus=40, kind="BIGINT", count=200), ("--bucket-by", "k,p", "--buckets", 4)),
}


@pytest.fixture(scope="module")
def oracle(module_lake):
    """DuckDB, holding the same tables as `module_lake`."""
    connection = duckdb.connect()
    for name, (rows, layout) in TABLES.items():
        connection.execute(f"CREATE TABLE {name} AS {rows}")
        module_lake.write(connection.table(name).to_arrow_table(), name, *layout)
    return connection


def checked_plan(lake, oracle, query: str, settings: str = "") -> str:
    """The plan of a query whose rows agree with DuckDB's."""
    text = f"{NO_BROADCAST} {settings} {query}"
    rows = lake.sql(text, "--threads", 4)
    assert Counter(tuple(row.values()) for row in rows) == Counter(oracle.sql(query).fetchall())
    return lake.explain(text, "--threads", 4)


def join(left: str, right: str, kind: str = "", on: str = "l.k = r.k") -> str:
    return f"SELECT l.id a, r.id b FROM {left} l {kind} JOIN {right} r ON {on}"


@pytest.mark.parametrize(
    "query",
    [
        *(join("facts", "keys", kind) for kind in ("INNER", "LEFT", "RIGHT", "FULL")),
        join("parted", "keys"),
        join("facts", "keys", on="l.k = r.k AND l.p = r.p"),
        "SELECT k, sum(id) s FROM facts GROUP BY k",
        "SELECT k, p, count(*) n FROM parted GROUP BY k, p",
        "SELECT l.k, sum(r.id) s FROM facts l JOIN keys r ON l.k = r.k GROUP BY l.k",
    ],
)
def test_work_on_the_bucket_key_needs_no_exchange(module_lake, oracle, query):
    assert "Exchange" not in checked_plan(module_lake, oracle, query)


@pytest.mark.parametrize(
    "query", [join("facts", "plain"), join("pairs", "pairs"), join("facts", "keys", on="l.id = r.id")]
)
def test_other_joins_shuffle_and_find_every_match(module_lake, oracle, query):
    assert "Exchange" in checked_plan(module_lake, oracle, query)


def test_bucket_planning_can_be_turned_off(module_lake, oracle):
    assert "Exchange" in checked_plan(module_lake, oracle, join("facts", "keys"), NO_BUCKET_PLANNING)


def test_the_plan_names_keys_whose_types_hash_differently(module_lake, oracle):
    plan = checked_plan(module_lake, oracle, join("facts", "narrow")).lower()
    assert "exchange" in plan and re.search(r"\bint\b", plan) and "bigint" in plan


@pytest.mark.parametrize("condition", ["k = 7", "k IS NULL", "k IN (7)", "k = 7 AND id > 100"])
def test_a_filter_on_the_key_reads_one_bucket(module_lake, oracle, condition):
    plan = checked_plan(module_lake, oracle, f"SELECT id FROM facts WHERE {condition}")
    assert "SelectedBucketsCount: 1 out of 4" in plan


def test_a_filter_on_the_partition_column_shows_in_the_plan(module_lake, oracle):
    assert re.search(
        r"PartitionFilters: \[.*p.*\]", checked_plan(module_lake, oracle, "SELECT id FROM parted WHERE p = 1")
    )


def test_pruned_files_are_not_opened(lake):
    lake.write(numbered(0, 300), "t", "--partition-by", "p", *BY_K)
    for file in lake.files("t"):
        if 7 not in values_in(file):
            file.write_bytes(b"\0" * 100 + file.read_bytes()[100:])
    assert sorted(lake.column("SELECT id FROM t WHERE k = 7 AND p = 1")) == [7, 157]


def test_appended_files_are_merged_and_not_sorted_again(lake):
    layout = ("--bucket-by", "id", "--buckets", 4, "--sort-by", "id")
    lake.write(numbered(0, 1000, 2), "t", *layout)
    lake.write(numbered(1, 1000, 2), "t", "--mode", "append")
    lake.write(numbered(0, 1000), "whole", *layout)
    query = f"{NO_BROADCAST} SELECT l.id FROM t l JOIN whole r ON l.id = r.id"
    assert sorted(lake.column(query)) == list(range(1000))
    assert not re.search(r"Exchange|\bSort(Exec)?\b", lake.explain(query))


def test_bare_paths_that_we_wrote_join_without_a_catalog(lake):
    for name in ("a", "b"):
        lake.write(numbered(0, 100), lake.root / name, *BY_K)
    query = f"{NO_BROADCAST} {join(by_path(lake.root / 'a'), by_path(lake.root / 'b'))}"
    assert len(lake.sql(query)) == 200
    assert "Exchange" not in lake.explain(query)
