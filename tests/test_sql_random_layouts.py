"""Whatever the layouts, keys and threads, bucket planning on and off both give DuckDB's rows."""

import datetime
import random
from collections import Counter
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from sql.answers import Table, ask_bucketry, plain
from support.lake import NO_BROADCAST, NO_BUCKET_PLANNING

DOUBLES = [0.0, -0.0, float("nan"), float("inf"), -1.5]

# The two sides' key types, and the key that stands for a number.
KEYS = [
    (pa.int32(), pa.int32(), lambda n: n - 3),
    (pa.int64(), pa.int64(), lambda n: (n - 3) << 33),
    (pa.int32(), pa.int64(), lambda n: n - 3),
    (pa.int16(), pa.int32(), lambda n: n - 3),
    (pa.string(), pa.string(), lambda n: "é" * (n % 5) + "z" * (n // 5 % 9)),
    (pa.float64(), pa.float64(), lambda n: DOUBLES[n] if n < len(DOUBLES) else n / 4),
    (pa.date32(), pa.date32(), lambda n: datetime.date(1969, 12, 29) + datetime.timedelta(n)),
    (pa.decimal128(9, 2), pa.decimal128(20, 2), lambda n: Decimal(n - 3) / 4),
]
CONDITIONS = ["l.k = r.k", "l.k IS NOT DISTINCT FROM r.k", "l.k = r.k AND l.j = r.j", "l.k = r.k AND l.v < r.v"]


def queries(rng: random.Random) -> list[str]:
    """Keys stay out of the results, as either zero may stand for a group of 0.0 and -0.0."""

    def joined(kind: str) -> str:
        return f"l {kind} JOIN r ON {rng.choice(CONDITIONS)}"

    def outer() -> str:
        return joined(rng.choice(["LEFT", "RIGHT", "FULL"]))

    return [
        *(f"SELECT l.v, r.v AS w FROM {joined(kind)}" for kind in ("INNER", "LEFT", "RIGHT", "FULL")),
        *(f"SELECT l.v FROM {joined(kind)}" for kind in ("SEMI", "ANTI")),
        "SELECT v FROM l WHERE k NOT IN (SELECT k FROM r WHERE j = 0)",
        *(f"SELECT count(*), sum(l.v), min(r.v) FROM {outer()} GROUP BY {side}.k" for side in "lr"),
        f"SELECT l.v, r.v AS w, count(*) OVER (PARTITION BY {rng.choice('lr')}.k) FROM {outer()}",
        f"SELECT count(*), sum(x.v) FROM {outer()} JOIN l x ON x.k IS NOT DISTINCT FROM {rng.choice('lr')}.k",
        "SELECT count(*), count(DISTINCT j) FROM (SELECT k, j FROM l UNION ALL SELECT k, j FROM r) GROUP BY k",
    ]


def write_side(lake, rng: random.Random, name: str, key_type: pa.DataType, key_of) -> pa.Table:
    # Two distinct keys leave most buckets empty; 9,000 rows span several batches.
    count, distinct = rng.choice([(6, 2), (80, 12), (80, 40), (9000, 9000)])
    if key_type == pa.string():
        count = min(count, 200)
    keys = [None if rng.random() < min(0.15, 20 / count) else key_of(rng.randrange(distinct)) for _ in range(count)]
    rows = pa.table({"k": pa.array(keys, key_type), "j": [rng.randrange(3) for _ in keys], "v": range(count)})

    layout = ["--bucket-by", rng.choice(["k", "k", "k", "k,j"]), "--buckets", rng.choice([1, 3, 4, 4, 4, 6, 8])]
    layout += rng.choice([[], ["--sort-by", "k"], ["--sort-by", "k"], ["--sort-by", "v"]])
    cut = rng.choice([count, count // 2])
    lake.write(rows[:cut], name, *rng.choices([layout, []], weights=[6, 1])[0])
    if cut < count:
        lake.write(rows[cut:], name, "--mode", "append")
    return rows


@pytest.mark.parametrize("seed", range(24))
def test_bucket_planning_never_changes_the_rows(lake, seed):
    rng = random.Random(seed)
    *key_types, key_of = KEYS[seed % len(KEYS)]
    oracle = duckdb.connect()
    for name, key_type in zip("lr", key_types, strict=True):
        oracle.from_arrow(write_side(lake, rng, name, key_type, key_of)).create(name)
    lake.env["BUCKETRY_THREADS"] = str(rng.choice([1, 2, 3, 4, 5, 8]))

    asked = queries(rng)
    expected = [Counter(map(plain, oracle.sql(query).fetchall())) for query in asked]
    for setup in (NO_BROADCAST, NO_BROADCAST + NO_BUCKET_PLANNING):
        for query, rows, got in zip(asked, expected, ask_bucketry(lake, asked, setup), strict=True):
            assert isinstance(got, Table), f"{setup} {query}: {got}"
            assert Counter(got.rows) == rows, f"{setup} {query}"
