"""Measures one process, and keeps one run's leavings out of the next one's time."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.tasks import Failure, Setup

LAUNCHER = Path(__file__).with_name("launch.py")


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_bytes: int
    stdout: str


def run(command: Sequence[str | Path], setup: Setup, environment: Mapping[str, str], expect_status: int = 0) -> Process:
    record = setup.scratch / "process"
    # A user's BUCKETRY_METASTORE or BUCKETRY_CLUSTER must not send the benchmark's tables to a real system.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("BUCKETRY_")}
    done = subprocess.run(
        [sys.executable, "-I", "-S", LAUNCHER, record, *command],
        cwd=setup.scratch,
        env={**inherited, **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        raise Failure(f"cannot start {command[0]}\n{done.stderr}")
    seconds, peak_bytes, status = record.read_text().split()
    if int(status) != expect_status:
        raise Failure(f"exit status {status}, not {expect_status}\n{done.stderr[-2000:].strip()}")
    return Process(float(seconds), int(peak_bytes), done.stdout)


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def reset_output(setup: Setup, copy_of: Path | None = None) -> None:
    """Deletes the last output and flushes the disk, so that no run pays for the writes of the one before."""
    remove(setup.output.parent)
    setup.output.parent.mkdir()
    if copy_of:
        shutil.copytree(copy_of, setup.output)
    os.sync()
