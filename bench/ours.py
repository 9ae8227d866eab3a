"""Runs tasks on Bucketry. Each time is that of a whole process, from start to exit."""

import hashlib
import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from bench import measure
from bench.measure import Process
from bench.report import progress
from bench.tasks import Compact, Doctor, Failure, Plan, Query, Result, Setup, Table, Task, Write

DOCTOR_FOUND_SOMETHING = 3


def run(task: Task, setup: Setup) -> Result:
    match task:
        case Write(table, memory):
            arguments = ["write", str(task.source.path(setup)), "--to", str(setup.output), *layout(table)]
            return summarize([repeat(setup, arguments + limit(memory), lambda: measure.reset_output(setup))])
        case Compact(source):
            arguments = ["compact", str(setup.output)]
            return summarize([repeat(setup, arguments, lambda: measure.reset_output(setup, source.path(setup)))])
        case Query():
            return query(task, setup)
        case Plan(statement, table):
            home = warehouse(setup, table, lambda folder: adopt(table, setup, folder))
            require_no_exchange(statement, setup, home)
            return summarize([repeat(setup, ["sql", f"EXPLAIN {statement}", *home])])
        case Doctor(source):
            state = setup.scratch / "state"

            def forget_footers() -> None:
                measure.remove(state)
                measure.remove(setup.scratch / "cache")

            arguments = ["doctor", str(source.path(setup)), "--state-dir", str(state)]
            return summarize([repeat(setup, arguments, forget_footers, DOCTOR_FOUND_SOMETHING)])


def query(task: Query, setup: Setup) -> Result:
    def load(home: list[str]) -> None:
        advice = advise(task, setup) if task.advised else {}
        for table in task.tables:
            source, name = table.source.path(setup), table.source.table
            for part in sorted(source.iterdir()) if table.append_each_file else [source]:
                flags = advice.get(name, layout(table))
                bucketry(setup, ["write", str(part), "--to", name, "--mode", "append", *flags, *home])

    home = warehouse(setup, (task.tables, task.advised and task.statements), load)
    settings = "" if task.bucket_planning else "SET spark.sql.sources.bucketing.enabled = false;\n"
    steps = []
    for statement in task.statements:
        if task.bucket_planning and all(table.key for table in task.tables):
            require_no_exchange(statement, setup, home)
        # After `--`, a statement may open with a comment.
        steps.append(repeat(setup, ["sql", *home, *limit(task.memory), "--", settings + statement]))
    result = summarize(steps)
    result.answers = [[list(row.values()) for row in json.loads(runs[-1].stdout)] for runs in steps]
    return result


def advise(task: Query, setup: Setup) -> dict[str, list[str]]:
    queries = setup.scratch / "queries.sql"
    queries.write_text("".join(f"{statement};\n" for statement in task.statements))
    sources = [str(table.source.path(setup)) for table in task.tables]
    advice = json.loads(bucketry(setup, ["advise", *sources, "--queries", str(queries)]).stdout)
    for each in advice:
        progress(f"advice for {each['table']}: {' '.join(each['arguments']) or 'leave it alone'}")
    return {each["table"]: each["arguments"] for each in advice}


def adopt(table: Table, setup: Setup, home: list[str]) -> None:
    source = table.source.path(setup)
    # What an earlier binary learned about these files.
    measure.remove(source.parent / "_bucketry")
    bucketry(setup, ["adopt", str(source), "--as", table.source.table, *layout(table), *home])


def warehouse(setup: Setup, contents: object, load: Callable[[list[str]], None]) -> list[str]:
    """The option that selects a warehouse with `contents`, which `load` fills once for each build of the binary."""
    build = setup.cache("bucketry") / fingerprint(setup.binary)
    for other in set(build.parent.glob("*")) - {build}:
        measure.remove(other)
    folder = build / hashlib.sha256(repr(contents).encode()).hexdigest()[:12]
    home, ready = ["--warehouse", str(folder)], folder.with_suffix(".ready")
    if not ready.exists():
        progress(f"making {folder}")
        measure.remove(folder)
        folder.mkdir(parents=True)
        load(home)
        ready.touch()
        os.sync()
    return home


@cache
def fingerprint(binary: Path) -> str:
    return hashlib.sha256(binary.read_bytes()).hexdigest()[:12]


def require_no_exchange(statement: str, setup: Setup, home: list[str]) -> None:
    plan = json.loads(bucketry(setup, ["sql", f"EXPLAIN {statement}", *home]).stdout)[0]["plan"]
    if "Exchange" in plan:
        raise Failure(f"the plan shuffles bucketed tables\n{plan}")


def layout(table: Table) -> list[str]:
    flags = ["--partition-by", table.partition_by] if table.partition_by else []
    if table.key:
        flags += ["--bucket-by", table.key, "--buckets", str(table.buckets)]
        flags += ["--sort-by", table.key] if table.sort else []
    return flags


def limit(memory: str | None) -> list[str]:
    return ["--memory", memory] if memory else []


def bucketry(setup: Setup, arguments: list[str], expect_status: int = 0) -> Process:
    # Spills go to the work folder's disk: the system's temporary folder may be memory.
    options = ["--threads", str(setup.threads), "--format", "json", "--temp-dir", str(setup.scratch)]
    environment = {"XDG_CACHE_HOME": str(setup.scratch / "cache")}
    return measure.run([setup.binary, *options, *arguments], setup, environment, expect_status)


def repeat(
    setup: Setup, arguments: list[str], before: Callable[[], None] = lambda: None, expect_status: int = 0
) -> list[Process]:
    runs = []
    for _ in range(setup.repeat):
        before()
        runs.append(bucketry(setup, arguments, expect_status))
    return runs


def summarize(steps: list[list[Process]]) -> Result:
    times = [[process.seconds for process in runs] for runs in steps]
    return Result(times, max(process.peak_bytes for runs in steps for process in runs))
