"""However several joins are reordered, sifted and placed, they give DuckDB's rows."""

import random
from collections import Counter

import duckdb
import pyarrow as pa
import pytest
from sql.answers import Table, ask_bucketry, plain
from support.data import numbered
from support.lake import NO_BROADCAST

SIZES = {"t0": 6000, "t1": 900, "t2": 120, "t3": 12}


def write_tables(lake, rng: random.Random, oracle) -> None:
    for name, count in SIZES.items():
        keys = {key: [None if rng.random() < 0.05 else rng.randrange(600) for _ in range(count)] for key in "ab"}
        rows = pa.table(keys | {"f": [rng.randrange(10) for _ in range(count)], "v": range(count)})
        key = rng.choice("ab")
        lake.write(rows, name, *rng.choice([[], ["--bucket-by", key, "--buckets", 4, "--sort-by", key]]))
        oracle.from_arrow(rows).create(name)


def query(rng: random.Random) -> str:
    def column(aliases: list[str]) -> str:
        return f"{rng.choice(aliases)}.{rng.choice('ab')}"

    names = rng.sample(list(SIZES), rng.choice([3, 4]))
    seen, text, conditions = names[:1], names[0], []
    for name in names[1:]:
        on = [f"{column(seen)} = {column([name])}" for _ in range(rng.choice([1, 1, 1, 2]))]
        on += rng.choice([[], [], [f"{rng.choice(seen)}.v < {name}.v * 9"]])
        text += f" {rng.choice(['INNER'] * 5 + ['LEFT', 'RIGHT'])} JOIN {name} ON {' AND '.join(on)}"
        seen.append(name)
    extras = [
        f"{rng.choice(seen)}.f = 3",
        f"{rng.choice(seen)}.f < 7",
        f"{rng.choice(['', 'NOT'])} EXISTS (SELECT 1 FROM t1 x WHERE x.a = {column(seen)} AND x.f > {seen[1]}.f)",
        f"{column(seen)} IN (SELECT b FROM t0 WHERE f = 1)",
        f"{seen[0]}.f < (SELECT max(y.f) FROM t0 y WHERE y.a = {column(seen)})",
        f"{seen[0]}.f > (SELECT count(*) FROM t0 z WHERE z.b = {column(seen)})",
    ]
    conditions = rng.sample(extras, rng.randrange(4)) or ["true"]
    sums = ", ".join(f"sum({name}.v) AS {name}" for name in rng.sample(seen, 2))
    return f"SELECT {seen[-1]}.f, count(*), {sums} FROM {text} WHERE {' AND '.join(conditions)} GROUP BY 1"


@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_joins_never_changes_the_rows(lake, seed):
    rng, oracle = random.Random(seed), duckdb.connect()
    write_tables(lake, rng, oracle)
    asked = [query(rng) for _ in range(15)]
    expected = [Counter(map(plain, oracle.sql(each).fetchall())) for each in asked]
    for setup in ("", NO_BROADCAST, "SET spark.sql.autoBroadcastJoinThreshold = 2KB;"):
        for each, rows, got in zip(asked, expected, ask_bucketry(lake, asked, setup), strict=True):
            assert isinstance(got, Table), f"{setup} {each}: {got}"
            assert Counter(got.rows) == rows, f"{setup} {each}"


def test_a_filtered_table_is_joined_before_a_large_one_whatever_order_they_are_named_in(lake):
    for name, count in (("large", 5000), ("middle", 500), ("small", 50)):
        lake.write(numbered(0, count), name)
    query = "SELECT count(*) FROM large l JOIN middle m ON l.id = m.id JOIN small s ON m.k = s.id WHERE s.p = 1"
    indents = {line.split()[2]: line.index("F") for line in lake.explain(query).splitlines() if "FileScan" in line}
    assert indents["default.large"] < indents["default.middle"]
    assert lake.value(query) == sum(n % 50 % 3 == 1 for n in range(500))
