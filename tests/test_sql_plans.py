"""Plans need no more shuffles and read no more buckets than Spark's, and still give Spark's rows."""

import json
import re

import pyarrow.parquet as pq
import pytest
from sql.answers import Table, ask_bucketry, ask_spark
from support.golden import GOLDEN, records
from support.lake import NO_BROADCAST, NO_BUCKET_PLANNING, bucket_of

TABLES = json.loads((GOLDEN / "join_tables.json").read_text())
TABLES["b12"] = TABLES["b8"] | {"buckets": 12}
CASES = records("joins.jsonl")

# Spark shuffles in these cases, and need not.
SPARED = {
    *("4_vs_8", "4_vs_32_coalesce", "4_vs_6", "4_vs_6_coalesce", "keys_superset", "null_safe", "double_keys"),
    *("union_then_join",),
}


def join(left: str, right: str, kind: str = "INNER", on: str = "l.k = r.k") -> str:
    return f"SELECT l.k, l.v, r.v AS rv FROM {left} l {kind} JOIN {right} r ON {on}"


def exchanges(plan: str) -> list[tuple[str, str]]:
    """Each Exchange's line and the line under it."""
    lines = plan.splitlines()
    return [(line, lines[n + 1]) for n, line in enumerate(lines) if "Exchange" in line]


def selected_buckets(plan: str) -> list[tuple[int, int]]:
    return [(int(some), int(of)) for some, of in re.findall(r"SelectedBucketsCount: (\d+) out of (\d+)", plan)]


@pytest.fixture(scope="module")
def tables(module_lake):
    statements = []
    for name, table in TABLES.items():
        layout = f"PARTITIONED BY ({', '.join(table['partition_by'])})" if table["partition_by"] else ""
        if table["buckets"]:
            layout += f" CLUSTERED BY ({', '.join(table['bucket_by'])}) SORTED BY ({', '.join(table['sort_by'])})"
            layout += f" INTO {table['buckets']} BUCKETS"
        # Each of Spark's writer tasks left its own file in a bucket; so does each append.
        tasks = table["writer_tasks"]
        first, *later = (f"{table['rows_sql']} WHERE id % {tasks} = {task}" for task in range(tasks))
        statements += [f"CREATE TABLE {name} USING parquet {layout} AS {first}"]
        statements += [f"INSERT INTO {name} {rows}" for rows in later]
    module_lake.sql(";".join(statements))
    return module_lake


@pytest.fixture(scope="module")
def reference(spark):
    """Spark with the same rows and no layout."""
    session = spark.newSession()
    for name, table in TABLES.items():
        session.sql(table["rows_sql"]).createTempView(name)
    return session


def checked_plan(tables, reference, query: str, setup: str = "") -> str:
    """The plan of `query` without broadcasts, once its rows have been found to be Spark's."""
    expected = ask_spark(reference, query)
    got, explained = ask_bucketry(tables, [query, f"EXPLAIN {query}"], NO_BROADCAST + setup)
    assert isinstance(got, Table), got
    assert got.unordered() == Table(expected.names, expected.rows).unordered()
    return explained.rows[0][0]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_no_more_shuffles_or_buckets_than_spark(tables, reference, case):
    setup = "".join(f"SET {key} = {value};" for key, value in case["conf"].items())
    plan = checked_plan(tables, reference, case["sql"], setup)

    assert len(exchanges(plan)) <= (0 if case["case"] in SPARED else case["exchanges"]), plan
    pruned = sorted(scan["selected"] for scan in case["selected_buckets"] if scan["selected"] < scan["of"])
    ours = sorted(some for some, _ in selected_buckets(plan))[: len(pruned)]
    assert len(ours) == len(pruned) and all(map(int.__le__, ours, pruned)), plan


def test_the_spared_cases_are_ones_where_spark_shuffles():
    assert {case["case"] for case in CASES if case["exchanges"]} >= SPARED


@pytest.mark.parametrize(
    "query",
    [
        *(join("b8", "b12", kind) for kind in ("INNER", "LEFT", "RIGHT", "FULL")),
        join("b32", "a4", "FULL", "l.k <=> r.k AND l.j = r.j"),
        join("a4", "b4", "LEFT", "l.k = r.k AND l.v > r.v"),
        "SELECT v FROM a4 WHERE k IN (SELECT k FROM b8)",
        "SELECT v FROM a4 l WHERE NOT EXISTS (SELECT 1 FROM b4 r WHERE r.k = l.k AND r.v < l.v)",
        "SELECT k FROM a4 INTERSECT SELECT k FROM b4",
        "SELECT k FROM a4 EXCEPT SELECT k FROM b4",
        "SELECT k FROM a4 UNION SELECT k FROM b4",
        f"SELECT DISTINCT k, sum(rv) OVER (PARTITION BY k) AS total FROM ({join('many4', 'b8', 'LEFT')})",
        join("(SELECT k, max(v) AS v FROM a4 GROUP BY k)", "(SELECT DISTINCT k, j AS v FROM part4)"),
        join("a4", "b8") + " LEFT JOIN b12 c ON c.k = r.k",
        "SELECT k, count(*) AS n FROM a4 JOIN b4 USING (k) GROUP BY k HAVING n > 2",
    ],
)
def test_work_on_the_bucket_key_stays_inside_the_bucket(tables, reference, query):
    plan = checked_plan(tables, reference, query)
    assert exchanges(plan) == [], plan


@pytest.mark.parametrize(
    ("query", "count", "words"),
    [
        (join("a4", "plain"), 1, ["plain", "not bucketed", "k", "a4"]),
        (join("plain", "a4", "FULL"), 1, ["plain", "not bucketed", "k", "a4"]),
        (join("a4", "long4"), 1, ["int", "bigint"]),
        (join("akj4", "bkj4"), 2, ["k", "j"]),
        (join("a4", "b4", on="l.v = r.v"), 2, ["k", "v"]),
        ("SELECT v, rank() OVER (PARTITION BY j ORDER BY v) AS r FROM a4", 1, ["a4", "k", "j"]),
    ],
)
def test_an_exchange_says_why_and_what_would_remove_it(tables, reference, query, count, words):
    plan = checked_plan(tables, reference, query)
    assert len(exchanges(plan)) == count, plan
    for _, reason in exchanges(plan):
        assert "bucket" in reason.lower(), plan
        assert [word for word in words if not re.search(rf"\b{word}\b", reason, re.IGNORECASE)] == [], plan


@pytest.mark.parametrize(
    ("table", "condition", "keys"),
    [
        ("b32", "k = 3", ["3"]),
        ("b32", "3 = k AND v > 0", ["3"]),
        ("b32", "k IS NULL OR k = 5 OR k <=> 7", ["CAST(NULL AS INT)", "5", "7"]),
        ("b32", f"k IN ({', '.join(map(str, range(25)))})", list(map(str, range(25)))),
        ("long4", "k = 3", ["3L"]),
        ("double4", "k = 3", ["3D"]),
        ("akj4", "k = 3 AND j = 0", ["3, 0"]),
        ("akj4", "k IN (3, 4) AND j = 1", ["3, 1", "4, 1"]),
        ("bjk4", "(k = 3 AND j = 0) OR (j = 1 AND k IS NULL)", ["0, 3", "1, CAST(NULL AS INT)"]),
    ],
)
def test_a_filter_selects_only_the_buckets_of_its_keys(tables, reference, table, condition, keys):
    count = TABLES[table]["buckets"]
    buckets = reference.sql("SELECT " + ", ".join(f"pmod(hash({key}), {count})" for key in keys)).first()
    plan = checked_plan(tables, reference, f"SELECT * FROM {table} WHERE {condition}")
    assert selected_buckets(plan) == [(len(set(buckets)), count)], plan


def test_without_bucket_planning_both_sides_move(tables, reference):
    assert len(exchanges(checked_plan(tables, reference, join("a4", "b4"), NO_BUCKET_PLANNING))) == 2


def test_a_small_table_is_broadcast_unless_that_is_turned_off(tables):
    query = join("a4", "plain", on="l.v = r.v")
    plan = tables.explain(query)
    assert "Broadcast" in plan and exchanges(plan) == []
    assert "Broadcast" not in tables.explain(NO_BROADCAST + query)


def test_explain_analyze_adds_what_was_read_and_shuffled(tables):
    plan = tables.value(f"{NO_BROADCAST} EXPLAIN ANALYZE {join('a4', 'plain')}").lower()
    assert [word for word in ("files", "bytes", "shuffled") if word not in plan] == [], plan


@pytest.mark.parametrize("threads", [1, 3, 4, 5])
def test_a_bucketed_and_a_plain_table_match_at_any_thread_count(tables, reference, threads):
    query = join("a4", "plain")
    rows = tables.sql(NO_BROADCAST + query, "--threads", threads)
    assert sorted(tuple(row.values()) for row in rows) == sorted(map(tuple, reference.sql(query).collect()))


def test_joining_grouping_and_writing_on_one_key_never_shuffles(tables, reference):
    totals = f"SELECT k, sum(rv) AS total FROM ({join('a4', 'b4')}) GROUP BY k"
    tables.sql("CREATE TABLE totals (k INT, total BIGINT) USING parquet CLUSTERED BY (k) INTO 4 BUCKETS")
    assert exchanges(tables.explain(f"{NO_BROADCAST} INSERT INTO totals {totals}")) == []
    assert tables.files("totals") == []

    tables.sql(f"{NO_BROADCAST} INSERT INTO totals {totals}")
    expected = reference.sql(f"SELECT pmod(hash(k), 4), k, total FROM ({totals})").collect()
    files = tables.files("totals")
    written = [(bucket_of(path), *row.values()) for path in files for row in pq.read_table(path).to_pylist()]
    assert sorted(written) == sorted(map(tuple, expected))
