"""A job called FEATURE/SHAPE for each feature on each odd input, through each interface that has the feature."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import duckdb

from bench.job import EMBEDDED, WRITERS, Job
from bench.shapes import SHAPES
from bench.targets import Faster
from bench.tasks import Advise, Compact, Dataset, Doctor, Interface, Query, Run, Table, Task, Write

JOIN = (
    "SELECT o_orderpriority, sum(l_extendedprice) AS revenue "
    "FROM lineitem JOIN orders ON l_orderkey = o_orderkey GROUP BY o_orderpriority"
)
GROUP = "SELECT l_orderkey, sum(l_quantity) AS quantity FROM lineitem GROUP BY l_orderkey HAVING sum(l_quantity) > {}"
SCAN = (
    "SELECT l_returnflag, count(*) AS lines, sum(l_extendedprice) AS revenue, max(l_comment) AS last_comment "
    "FROM lineitem WHERE l_shipdate >= DATE '1995-01-01' GROUP BY l_returnflag"
)

# All of it is too slow to run often. The group `matrix` has every feature on plain rows, and these on the rest.
ON_EVERY_SHAPE = ("write", "join", "group", "lookup", "compact")


@dataclass(frozen=True)
class Feature:
    """`interfaces` are those beside the command line. The peers do `their_task` if they lack the feature itself."""

    about: str
    task: Task
    interfaces: tuple[Interface, ...]
    peers: tuple[str, ...] = ()
    their_task: Task | None = None
    factor: float = 2


def features(shape: str) -> dict[str, Feature]:
    rows = Dataset("lineitem", shape=shape)
    lines, orders = Table(rows, "l_orderkey"), Table(replace(rows, table="orders"), "o_orderkey")
    write, small_files = Write(lines), replace(rows, form="small-files")
    [(key,)] = duckdb.execute(f"SELECT {SHAPES[shape].key.format(7)}").fetchall()
    group = GROUP.format(200 if SHAPES[shape].fixed_rows else 280)
    lookup = f"SELECT * FROM lineitem WHERE l_orderkey = {key!r}"
    # A query on the command line is SQL already. The Rust program has no way to choose a codec.
    queries: tuple[Interface, ...] = ("Python", "Rust")
    changes: tuple[Interface, ...] = ("SQL", "Python")
    rust: tuple[Interface, ...] = ("Rust",) if rows.codec == "snappy" else ()
    found = {
        "write": Feature("32 sorted buckets", write, changes + rust, WRITERS),
        "append": Feature("the same rows again", replace(write, kind="append"), changes, WRITERS, write),
        "write-partitioned": Feature("7 folders", Write(Table(rows, partition_by="l_shipmode")), changes, WRITERS),
        "spill": Feature("the write in 192 MB; peers have no limit", Write(lines, "192MB"), changes, WRITERS, write),
        "csv": Feature(
            "the write from CSV", Write(replace(lines, source=replace(rows, form="csv"))), ("Python", *rust), WRITERS
        ),
        "join": Feature("joined to orders on the key", Query((JOIN,), (lines, orders)), queries, EMBEDDED),
        "group": Feature("a sum by the key", Query((group,), (lines, orders)), queries, EMBEDDED),
        "lookup": Feature("all columns for one key", Query((lookup,), (lines, orders)), queries, EMBEDDED),
        "scan": Feature(
            "a filter and a sum on the plain file", Query((SCAN,), (Table(rows),)), queries, EMBEDDED, factor=1
        ),
        "compact": Feature("files of up to 2,000 rows", Compact(small_files), changes, EMBEDDED),
        "rewrite": Feature("buckets on another key", replace(write, kind="rewrite"), changes, WRITERS, write),
        "doctor": Feature("files of up to 2,000 rows", Doctor(small_files), ("Python",)),
        "advise": Feature(
            "two tables, three queries", Advise(Query((JOIN, group, lookup), (lines, orders))), ("Python",)
        ),
    }
    if shape == "nested":
        del found["csv"]
    return found


def jobs() -> Iterator[tuple[str, Job]]:
    for name, shape in SHAPES.items():
        for feature_name, feature in features(name).items():
            others = {f"bucketry, {each}": Run("bucketry", feature.task, each) for each in feature.interfaces}
            ours = {"bucketry": Run("bucketry", feature.task), **others}
            theirs = {peer: Run(peer, feature.their_task or feature.task) for peer in feature.peers}
            factor = 1 if shape.fixed_rows else feature.factor
            quick = name == "plain" or (feature_name in ON_EVERY_SHAPE and name != "10x")
            # Checking a written table takes longer than writing it, so only these try every interface unasked.
            every_interface = name == "plain" or bool(shape.fixed_rows)
            job = Job(
                f"{feature.about}; {shape.about}",
                ours | theirs,
                tuple(Faster(factor, feature.peers, label) for label in ours if theirs),
                group="matrix" if quick else None,
                on_request=() if every_interface else tuple(others),
            )
            yield f"{feature_name}/{name}", job
