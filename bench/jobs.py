"""The jobs: who runs what, and the targets to meet."""

from dataclasses import dataclass, replace
from typing import Any

from bench.data import EVENT_BUCKETS
from bench.targets import Faster, Target, Under, Within
from bench.tasks import CHECKOUT, Compact, Dataset, Doctor, Plan, Query, Table, Task, Write

WRITERS = ("polars", "duckdb")
EMBEDDED = (*WRITERS, "datafusion")
PEERS = (*EMBEDDED, "spark")
ENGINES = ("bucketry", *PEERS)


@dataclass(frozen=True)
class Job:
    """`runs` maps a label to its task. A label's first word is the engine."""

    about: str
    runs: dict[str, Task]
    targets: tuple[Target, ...] = ()
    opt_in: bool = False
    scale_times: int = 1


def against(peers: tuple[str, ...], task: Task) -> dict[str, Task]:
    return dict.fromkeys(("bucketry", *peers), task)


LINEITEM = Dataset("lineitem", "parquet")
BY_PART = Table(LINEITEM, "l_partkey")
BY_ORDER = (Table(LINEITEM, "l_orderkey"), Table(Dataset("orders", "parquet"), "o_orderkey"))
WRITE_512MB = Write(BY_PART, memory="512MB")

JOIN = Query(
    (
        "SELECT o_orderpriority, sum(l_extendedprice) AS revenue "
        "FROM lineitem JOIN orders ON l_orderkey = o_orderkey GROUP BY o_orderpriority",
    ),
    BY_ORDER,
)
GROUP = Query(
    ("SELECT l_orderkey, sum(l_quantity) AS quantity FROM lineitem GROUP BY l_orderkey HAVING sum(l_quantity) > 300",),
    BY_ORDER[:1],
)
LOOKUP = Query(("SELECT * FROM lineitem WHERE l_partkey = 1234",), (BY_PART,))
TPCH = Query(
    tuple(file.read_text().strip() for file in sorted((CHECKOUT / "tests" / "tpch").glob("q??.sql"))),
    tuple(
        Table(Dataset(name, "parquet"))
        for name in ("lineitem", "orders", "customer", "part", "partsupp", "supplier", "nation", "region")
    ),
)
EVENTS = Table(Dataset("events", "50k-files"), "account", EVENT_BUCKETS, partition_by="day")


def layouts() -> Job:
    variants: dict[str, tuple[Any, dict[str, Any]]] = {
        "string keys": ("text-keys", {}),
        "unsorted": ("shuffled", {"sort": False}),
        "8 files a bucket": ("shuffled", {"append_each_file": True}),
        "1,024 buckets": ("shuffled", {"buckets": 1024}),
    }
    runs: dict[str, Task] = {}
    targets = []
    for variant, (form, changes) in variants.items():
        tables = tuple(replace(table, source=replace(table.source, form=form), **changes) for table in BY_ORDER)
        for name, query in {"join": JOIN, "group": GROUP}.items():
            on, off = f"bucketry {name}, {variant}", f"bucketry {name}, {variant}, off"
            runs[on] = replace(query, tables=tables)
            runs[off] = replace(query, tables=tables, bucket_planning=False)
            targets.append(Faster(1, (off,), on))
    return Job("bucket planning on and off, on awkward layouts", runs, tuple(targets))


JOBS = {
    "write": Job(
        "lineitem into 32 buckets sorted on l_partkey",
        against((*WRITERS, "spark"), Write(BY_PART)),
        (Faster(2, WRITERS), Faster(8, ("spark",)), Within(1, "size", "polars")),
    ),
    "write-512mb": Job(
        "the same write with --memory 512MB",
        {"bucketry": WRITE_512MB, "bucketry with no limit": Write(BY_PART)},
        (Under(700, "MiB"), Within(1.5, "time", "bucketry with no limit")),
    ),
    "write-10x": Job(
        "ten times the rows with --memory 512MB",
        {
            "bucketry": replace(WRITE_512MB, table=replace(BY_PART, source=Dataset("lineitem", "tenfold"))),
            "bucketry on a tenth": WRITE_512MB,
        },
        (Under(700, "MiB"), Within(12, "time", "bucketry on a tenth")),
        opt_in=True,
    ),
    "write-partitioned": Job(
        "lineitem into a folder for each l_shipdate",
        against((*WRITERS, "spark"), Write(Table(LINEITEM, partition_by="l_shipdate"))),
    ),
    "csv": Job(
        "lineitem from CSV into 32 buckets sorted on l_partkey",
        against(WRITERS, Write(replace(BY_PART, source=Dataset("lineitem", "csv")))),
        (Faster(1.5, WRITERS),),
    ),
    "join": Job(
        "lineitem joined to orders, summed by priority",
        against(PEERS, JOIN),
        (Faster(3, EMBEDDED), Faster(15, ("spark",))),
    ),
    "group": Job("a sum by l_orderkey, then a filter", against(PEERS, GROUP), (Faster(2, EMBEDDED),)),
    "lookup": Job("all columns for one l_partkey", against(PEERS, LOOKUP), (Faster(5, PEERS),)),
    "join-256mb": Job(
        "the join with --memory 256MB, at five times the scale",
        {"bucketry": replace(JOIN, memory="256MB")},
        (Under(256, "MiB"),),
        opt_in=True,
        scale_times=5,
    ),
    "layouts": layouts(),
    "plan-50k": Job(
        "EXPLAIN on 50,000 files whose footers are known",
        {"bucketry": Plan("SELECT account, sum(amount) FROM events GROUP BY account", EVENTS)},
        (Under(1, "s"),),
    ),
    "compact": Job(
        "4,000 small files that hold up to 4 million lineitem rows",
        against(PEERS, Compact(Dataset("lineitem", "small-files"))),
        (Faster(1, EMBEDDED), Faster(10, ("spark",))),
    ),
    "doctor": Job(
        "100,000 files that it has not seen before",
        {"bucketry": Doctor(Dataset("events", "100k-files"))},
        (Under(5, "s"),),
    ),
    "tpch": Job(
        "the 22 TPC-H queries in total, on the layouts that advise recommends",
        {"bucketry": replace(TPCH, advised=True), "bucketry unbucketed": TPCH, "duckdb": TPCH},
        (Faster(1, ("bucketry unbucketed",)),),
    ),
}
