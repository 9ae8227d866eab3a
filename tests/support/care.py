"""Runs doctor, compact and rewrite, and the commands that doctor and advise print."""

import json
import os
import subprocess
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa

from support.data import numbered, random_strings, save
from support.interrupt import write_new, write_old
from support.lake import HANG_SECONDS, Lake, Row, bucket_of

KB, MB = 1 << 10, 1 << 20


def diagnose(lake: Lake, target: object, *flags: object) -> Row:
    """Doctor's report, whose verdict must agree with its findings and its exit status."""
    done = lake.run("doctor", target, "--format", "json", *flags, check=False)
    assert done.returncode in (0, 3), done.stderr
    report = json.loads(done.stdout)
    assert report["healthy"] == (report["findings"] == []) == (done.returncode == 0)
    return report


def kinds(lake: Lake, target: object, *flags: object) -> list[str]:
    return [found["kind"] for found in diagnose(lake, target, *flags)["findings"]]


def finding(lake: Lake, target: object, kind: str, *flags: object) -> Row:
    findings = diagnose(lake, target, *flags)["findings"]
    matching = [found for found in findings if found["kind"] == kind]
    assert matching, f"no {kind} among {findings}"
    return matching[0]


def evidence(found: Row) -> str:
    return "\n".join([found["summary"], *found["evidence"]])


def follow(lake: Lake, command: str) -> None:
    """Pastes a printed command into a shell."""
    assert command.startswith("bucketry "), command
    env = lake.env | {"PATH": f"{lake.binary.parent}{os.pathsep}{lake.env['PATH']}"}
    done = subprocess.run(
        ["sh", "-c", command], cwd=lake.root, env=env, capture_output=True, text=True, timeout=HANG_SECONDS
    )
    assert done.returncode == 0, f"{command}\n{done.stderr}"


def compact(lake: Lake, target: object, *flags: object) -> Row:
    return lake.report("compact", target, *flags)


def rewrite(lake: Lake, target: object, *flags: object) -> Row:
    return lake.report("rewrite", target, *flags)


def bulky(start: int, stop: int) -> pa.Table:
    """`numbered` rows of about 100 bytes, on disk too."""
    return numbered(start, stop).append_column("text", random_strings(stop - start, 96, seed=start))


def scatter(folder: Path, rows: pa.Table, files: int, **options: object) -> list[Path]:
    """Cuts the rows into files that are named like those of one Spark job. `options` go to pyarrow's writer."""
    job, cuts = uuid.uuid4(), np.linspace(0, len(rows), files + 1).astype(int)
    return [
        save(folder / f"part-{task:05}-{job}-c000.snappy.parquet", rows[cuts[task] : cuts[task + 1]], **options)
        for task in range(files)
    ]


def appended(lake: Lake, table: str, *layout: object, times: int = 3) -> list[int]:
    """Appends rows whose ids interleave, so that every partition and bucket has small files that overlap."""
    for first in range(times):
        lake.write(
            numbered(0, 600).take([n for n in range(600) if n // 3 % times == first]),
            table,
            "--mode",
            "append",
            *layout,
        )
    return list(range(600))


def two_files_a_bucket(lake: Lake) -> None:
    """Makes `t`, with `OLD` and `NEW` in so many files that a repair can be caught at work."""
    write_old(lake)
    lake.run(*write_new(lake, "append"))


def has_pending_record(lake: Lake) -> bool:
    return any(lake.warehouse.glob("default.db/_bucketry/t/commits/[0-9]*.json"))


def cells(files: list[Path]) -> list[tuple[str, int | None]]:
    """Each file's folder and bucket."""
    return sorted((file.parent.name, bucket_of(file)) for file in files)


def sizes(files: list[Path]) -> list[int]:
    return sorted(file.stat().st_size for file in files)
