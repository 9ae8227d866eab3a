"""Turns a task into the calls that Bucketry is timed on, and makes the tables that they need first."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from bench import measure
from bench.calls import Call, Options, Recipe
from bench.report import progress
from bench.tasks import OUTPUT, Advise, Compact, Doctor, Failure, Plan, Query, Setup, Table, Task, Write


def prepare(task: Task, setup: Setup, in_sql: bool = False) -> Recipe:
    home = {"warehouse": str(setup.warehouse)}
    match task:
        case Write():
            return write(task, setup, in_sql)
        case Compact():
            seed = warehouse(setup, task, lambda folder: register_small_files(task, setup, folder))
            verb, subject = ("sql", f"OPTIMIZE {OUTPUT}") if in_sql else ("compact", OUTPUT)
            return Recipe((Call(verb, (subject,), settings=home),), fresh=True, seed=seed)
        case Query():
            return query(task, setup)
        case Plan(statement, table):
            folder = warehouse(setup, table, lambda folder: adopt(table.source.path(setup), table, setup, folder))
            require_no_exchange(statement, setup, folder)
            return Recipe((Call("sql", (f"EXPLAIN {statement}",), settings=at(setup, folder)),))
        case Doctor(source):
            unseen = {**home, "state_dir": str(setup.warehouse / "state")}
            return Recipe((Call("doctor", (str(source.path(setup)),), settings=unseen),), fresh=True)
        case Advise(workload):
            return Recipe((replace(advise(workload, setup), settings=home),), fresh=True)


def write(task: Write, setup: Setup, in_sql: bool) -> Recipe:
    table, seed = task.table, None
    if task.kind != "create":
        before = table if task.kind == "append" else replace(table, key="l_partkey")
        seed = warehouse(
            setup, (OUTPUT, before), lambda folder: execute(load(before, OUTPUT, setup, at(setup, folder)), setup)
        )
    settings = {"warehouse": str(setup.warehouse), **limit(task.memory)}
    if in_sql:
        call = Call("sql", (write_statement(task, setup),), settings=settings)
    elif task.kind == "rewrite":
        call = Call("rewrite", (OUTPUT,), layout(table), settings)
    else:
        call = load(table, OUTPUT, setup, settings, mode="append" if task.kind == "append" else "error")
    return Recipe((call,), fresh=True, seed=seed)


def write_statement(task: Write, setup: Setup) -> str:
    table = task.table
    rows = "SELECT * FROM " + (OUTPUT if task.kind == "rewrite" else f"parquet.`{task.source.path(setup)}`")
    if task.kind == "append":
        return f"INSERT INTO {OUTPUT} {rows}"
    clause = f"CLUSTERED BY ({table.key}) SORTED BY ({table.key}) INTO {table.buckets} BUCKETS"
    if table.partition_by:
        clause = f"PARTITIONED BY ({table.partition_by})"
    options = f"OPTIONS (compression '{task.source.codec}')"
    return f"CREATE OR REPLACE TABLE {OUTPUT} USING parquet {options} {clause} AS {rows}"


def query(task: Query, setup: Setup) -> Recipe:
    def fill(folder: Path) -> None:
        advice = advised_layouts(task, setup) if task.advised else {}
        for table in task.tables:
            source, name = table.source.path(setup), table.source.table
            if options := advice.get(name) or (layout(table) if table.key else {}):
                for part in sorted(source.iterdir()) if table.append_each_file else [source]:
                    execute(
                        Call("write", (str(part),), {"to": name, "mode": "append", **options}, at(setup, folder)), setup
                    )
            else:
                # The very file that the peers read, not a copy in Bucketry's encodings.
                (plain := folder / "plain" / name).mkdir(parents=True)
                (plain / source.name).hardlink_to(source)
                adopt(plain, table, setup, folder)

    folder = warehouse(setup, (task.tables, task.advised and task.statements), fill)
    if task.bucket_planning and all(table.key for table in task.tables):
        for statement in task.statements:
            require_no_exchange(statement, setup, folder)
    first = "" if task.bucket_planning else "SET spark.sql.sources.bucketing.enabled = false;\n"
    settings = {**at(setup, folder), **limit(task.memory)}
    return Recipe(tuple(Call("sql", (first + statement,), settings=settings) for statement in task.statements))


def advise(workload: Query, setup: Setup) -> Call:
    queries = setup.scratch / "queries.sql"
    queries.write_text("".join(f"{statement};\n" for statement in workload.statements))
    return Call("advise", tuple(str(table.source.path(setup)) for table in workload.tables), {"queries": str(queries)})


def advised_layouts(workload: Query, setup: Setup) -> dict[str, Options]:
    layouts: dict[str, Options] = {}
    for advice in execute(advise(workload, setup), setup):
        words = [] if advice["leave_alone"] else advice["arguments"]
        progress(f"advice for {advice['table']}: {' '.join(words) or 'leave it alone'}")
        layouts[advice["table"]] = dict(zip((flag.lstrip("-") for flag in words[::2]), words[1::2], strict=True))
    return layouts


def register_small_files(task: Compact, setup: Setup, folder: Path) -> None:
    """Makes a managed table of the files without showing them to Bucketry, which would remember their footers."""
    files = sorted(task.source.path(setup).iterdir())
    execute(Call("write", (str(files[0]),), {"to": OUTPUT, **layout(Table(task.source))}, at(setup, folder)), setup)
    table = folder / setup.output.relative_to(setup.warehouse)
    measure.remove(table)
    shutil.copytree(task.source.path(setup), table, copy_function=os.link)


def adopt(files: Path, table: Table, setup: Setup, folder: Path) -> None:
    # What an earlier binary learned about these files.
    measure.remove(files.parent / "_bucketry")
    options = {name: value for name, value in layout(table).items() if name != "compression"}
    execute(Call("adopt", (str(files),), {"as": table.source.table, **options}, at(setup, folder)), setup)


def load(table: Table, name: str, setup: Setup, settings: Options, mode: str = "error") -> Call:
    return Call("write", (str(table.source.path(setup)),), {"to": name, "mode": mode, **layout(table)}, settings)


def warehouse(setup: Setup, contents: object, fill: Callable[[Path], object]) -> Path:
    """A warehouse with `contents`, which is filled once for each build of the binary, or for each S3 bucket."""
    build = setup.cache("bucketry") / fingerprint(setup.binary)
    for other in set(build.parent.glob("*")) - {build}:
        measure.remove(other)
    folder = build / hashlib.sha256(repr((contents, setup.store)).encode()).hexdigest()[:12]
    ready = folder.with_suffix(".ready")
    if not ready.exists():
        progress(f"making {setup.address(folder)}")
        measure.remove(folder)
        folder.mkdir(parents=True)
        fill(folder)
        ready.touch()
        os.sync()
    return folder


@cache
def fingerprint(binary: Path) -> str:
    return hashlib.sha256(binary.read_bytes()).hexdigest()[:12]


def require_no_exchange(statement: str, setup: Setup, folder: Path) -> None:
    [row] = execute(Call("sql", (f"EXPLAIN {statement}",), settings=at(setup, folder)), setup)
    if "Exchange" in row["plan"]:
        raise Failure(f"the plan shuffles bucketed tables\n{row['plan']}")


def layout(table: Table) -> Options:
    options: dict[str, str | int] = {"compression": table.source.codec}
    if table.partition_by:
        options["partition_by"] = table.partition_by
    if table.key:
        options |= {"bucket_by": table.key, "buckets": table.buckets}
        options |= {"sort_by": table.key} if table.sort else {}
    return options


def at(setup: Setup, folder: Path) -> Options:
    return {"warehouse": setup.address(folder)}


def limit(memory: str | None) -> Options:
    return {"memory": memory} if memory else {}


def execute(call: Call, setup: Setup) -> Any:
    return json.loads(measure.run(call.command_line(setup), setup).stdout)
