"""The odd inputs: a slice of TPC-H's `lineitem` in no order, changed in one way, and the `orders` that match it.

Every shape keeps the column names, so one set of queries serves them all. Expressions are DuckDB's.
"""

from dataclasses import dataclass

# At scale 2 that is 2 million rows, which the fastest peer takes 1 to 3 s to write on 2 cores.
ROWS_PER_SCALE = 1_000_000

NULLABLE = (
    *("l_suppkey", "l_linenumber", "l_extendedprice", "l_discount", "l_tax", "l_linestatus"),
    *("l_commitdate", "l_receiptdate", "l_shipinstruct", "l_comment"),
)
WIDE_KINDS = (
    "(hash(place, {n}) % 1000)::INT",
    "(hash(place, {n}) >> 24)::BIGINT",
    "(hash(place, {n}) % 100000)::DOUBLE / 8",
    "'state ' || hash(place, {n}) % 20",
)


@dataclass(frozen=True)
class Shape:
    """`place` is a row's number in the original. `key` maps an order's number, `{0}`, to its key in both tables."""

    about: str
    key: str = "{0}"
    changed: tuple[tuple[str, str], ...] = ()
    added: tuple[str, ...] = ()
    size: float = 1
    fixed_rows: int | None = None

    def rows(self, scale: float) -> int:
        return self.fixed_rows or round(ROWS_PER_SCALE * scale * self.size)


SHAPES = {
    "plain": Shape("lineitem's own 16 columns"),
    "long-keys": Shape(
        "76-byte keys that share their first 64",
        key="'https://accounts.example.com/eu-west/customers/orders/by-number/' || lpad({0}::VARCHAR, 12, '0')",
    ),
    "uuids": Shape("UUID strings as keys", key="md5({0}::VARCHAR)::UUID::VARCHAR"),
    "wide": Shape(
        "300 columns", added=tuple(f"{WIDE_KINDS[n % 4].format(n=n)} AS extra_{n}" for n in range(284)), size=1 / 16
    ),
    "nested": Shape(
        "a struct, a list and a list of structs",
        added=(
            "{'mode': l_shipmode, 'supplier': {'id': l_suppkey, 'note': left(l_comment, 8)}} AS shipment",
            "range(l_partkey, l_partkey + l_linenumber) AS related",
            "[{'step': n, 'state': l_shipinstruct} FOR n IN range(l_suppkey % 4)] AS history",
        ),
        size=1 / 2,
    ),
    "sparse": Shape(
        "10 of 16 columns 95% null",
        changed=tuple((name, f"if(hash(place, '{name}') % 20 = 0, {name}, NULL)") for name in NULLABLE),
        size=2,
    ),
    "skewed": Shape(
        "60% of the rows on one key", changed=(("l_orderkey", "if(hash(place, 'hot') % 5 < 3, 1, l_orderkey)"),)
    ),
    "zstd": Shape("zstd in and out"),
    "1000-rows": Shape("1,000 rows", fixed_rows=1000),
    "10x": Shape("ten times the rows", size=10),
}


def select(table: str, shape: Shape, scale: float) -> str:
    """The query that makes `table` from `original`, which has TPC-H's columns and `place`."""
    rows = shape.rows(scale)
    # TPC-H has about as many lines as its highest order number: 6 million a scale. More than that takes copies.
    span = min(rows, round(6_000_000 * scale))
    key = {"lineitem": "l_orderkey", "orders": "o_orderkey"}[table]
    copies = (
        f"SELECT original.* REPLACE ({key} + copy * {span} AS {key}, place + (copy << 32) AS place) "
        f"FROM original, range({-(-rows // span)}) AS copies(copy) WHERE {key} <= least({span}, {rows} - copy * {span})"
    )
    changed, added = {key: shape.key.format(key)}, ""
    if table == "lineitem":
        changed, added = changed | dict(shape.changed), "".join(f", {column}" for column in shape.added)
    replaced = ", ".join(f"{value} AS {name}" for name, value in changed.items())
    return f"SELECT * EXCLUDE (place) REPLACE ({replaced}){added} FROM ({copies}) ORDER BY hash(place) LIMIT {rows}"
