"""Every job by name: those on TPC-H itself, and the matrix of features and odd inputs."""

from dataclasses import replace
from typing import Any

from bench import matrix
from bench.data import EVENT_BUCKETS
from bench.job import EMBEDDED, PEERS, WRITERS, Job, against, only_ours
from bench.targets import Faster, Under, Within
from bench.tasks import CHECKOUT, Compact, Dataset, Doctor, Plan, Query, Run, Table, Task, Write

GROUPS = {
    "headline": "the jobs on TPC-H itself that have a target against the peers, and doctor",
    "matrix": f"every feature through every interface on plain rows; {', '.join(matrix.ON_EVERY_SHAPE)} on odd inputs",
    "servers": "S3 and the cluster",
    "limits": "little memory, awkward layouts and many files",
}

LINEITEM = Dataset("lineitem")
BY_PART = Table(LINEITEM, "l_partkey")
BY_ORDER = (Table(LINEITEM, "l_orderkey"), Table(Dataset("orders"), "o_orderkey"))
WRITE_512MB = Write(BY_PART, memory="512MB")
COMPACT = Compact(Dataset("lineitem", "small-files"))

JOIN = Query((matrix.JOIN,), BY_ORDER)
GROUP = Query((matrix.GROUP.format(300),), BY_ORDER[:1])
LOOKUP = Query(("SELECT * FROM lineitem WHERE l_partkey = 1234",), (BY_PART,))
TPCH = Query(
    tuple(file.read_text().strip() for file in sorted((CHECKOUT / "tests" / "tpch").glob("q??.sql"))),
    tuple(
        Table(Dataset(name))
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
    tasks: dict[str, Task] = {}
    targets = []
    for variant, (form, changes) in variants.items():
        tables = tuple(replace(table, source=replace(table.source, form=form), **changes) for table in BY_ORDER)
        for name, query in {"join": JOIN, "group": GROUP}.items():
            on, off = f"bucketry {name}, {variant}", f"bucketry {name}, {variant}, off"
            tasks[on] = replace(query, tables=tables)
            tasks[off] = replace(query, tables=tables, bucket_planning=False)
            targets.append(Faster(1, (off,), on))
    return Job("bucket planning on and off, on awkward layouts", only_ours(tasks), tuple(targets), "limits")


def on_s3(task: Task) -> dict[str, Run]:
    return {label: replace(run, place="s3") for label, run in against(WRITERS, task).items()}


JOBS = {
    "write": Job(
        "lineitem into 32 buckets sorted on l_partkey",
        against((*WRITERS, "spark"), Write(BY_PART)),
        (Faster(3, WRITERS), Faster(8, ("spark",)), Within(1, "size", "polars")),
        "headline",
    ),
    "write-partitioned": Job(
        "lineitem into a folder for each l_shipdate",
        against((*WRITERS, "spark"), Write(Table(LINEITEM, partition_by="l_shipdate"))),
        (Faster(2.5, WRITERS),),
        "headline",
    ),
    "csv": Job(
        "lineitem from CSV into 32 buckets sorted on l_partkey",
        against(WRITERS, Write(replace(BY_PART, source=Dataset("lineitem", "csv")))),
        (Faster(2, WRITERS),),
        "headline",
    ),
    "join": Job(
        "lineitem joined to orders, summed by priority",
        against(PEERS, JOIN),
        (Faster(3, EMBEDDED), Faster(15, ("spark",))),
        "headline",
    ),
    "group": Job("a sum by l_orderkey, then a filter", against(PEERS, GROUP), (Faster(2, EMBEDDED),), "headline"),
    "lookup": Job(
        "all columns for one l_partkey",
        against(PEERS, LOOKUP),
        (Faster(5, EMBEDDED), Faster(5, ("spark",))),
        "headline",
    ),
    "compact": Job(
        "4,000 small files that hold up to 4 million lineitem rows",
        against(PEERS, COMPACT),
        (Faster(2, EMBEDDED), Faster(10, ("spark",))),
        "headline",
    ),
    "doctor": Job(
        "100,000 files that it has not seen before",
        only_ours({"bucketry": Doctor(Dataset("events", "100k-files"))}),
        (Under(5, "s"),),
        "headline",
    ),
    "tpch": Job(
        "the 22 TPC-H queries in total, on the layouts that advise recommends",
        against(("duckdb",), TPCH)
        | only_ours({"bucketry": replace(TPCH, advised=True), "bucketry on the plain files": TPCH}),
        (Faster(1, ("bucketry on the plain files",)), Faster(1, ("duckdb",))),
        "headline",
    ),
    "s3-compact": Job(
        "the 4,000 small files on S3, at 20 ms a request", on_s3(COMPACT), (Faster(2, WRITERS),), "servers"
    ),
    "s3-lookup": Job(
        "the lookup on S3, at 20 ms a request", on_s3(LOOKUP), (Under(10, "requests"), Faster(1, WRITERS)), "servers"
    ),
    "cluster-join": Job(
        "the join on a cluster with an executor for each thread",
        {
            "bucketry": Run("bucketry", JOIN, place="cluster"),
            "bucketry without buckets": Run(
                "bucketry", replace(JOIN, tables=tuple(Table(table.source) for table in BY_ORDER)), place="cluster"
            ),
        },
        (Faster(2, ("bucketry without buckets",)), Under(1, "bytes shuffled")),
        "servers",
    ),
    "write-512mb": Job(
        "the write with --memory 512MB",
        only_ours({"bucketry": WRITE_512MB, "bucketry with no limit": Write(BY_PART)}),
        (Under(700, "MiB"), Within(1.5, "time", "bucketry with no limit")),
        "limits",
    ),
    "layouts": layouts(),
    "plan-50k": Job(
        "EXPLAIN on 50,000 files whose footers are known",
        only_ours({"bucketry": Plan("SELECT account, sum(amount) FROM events GROUP BY account", EVENTS)}),
        (Under(1, "s"),),
        "limits",
    ),
    "write-10x": Job(
        "ten times the rows with --memory 512MB",
        only_ours(
            {
                "bucketry": replace(WRITE_512MB, table=replace(BY_PART, source=Dataset("lineitem", "tenfold"))),
                "bucketry on a tenth": WRITE_512MB,
            }
        ),
        (Under(700, "MiB"), Within(12, "time", "bucketry on a tenth")),
    ),
    "join-256mb": Job(
        "the join with --memory 256MB, at five times the scale",
        only_ours({"bucketry": replace(JOIN, memory="256MB")}),
        (Under(256, "MiB"),),
        scale_times=5,
    ),
    **dict(matrix.jobs()),
}
