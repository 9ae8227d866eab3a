"""Measures a process or a call, and keeps one run's leavings out of the next one's time."""

import os
import pickle
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bench.tasks import Failure, Result, Setup

LAUNCHER = Path(__file__).with_name("launch.py")
WARM_UP_SECONDS = 0.5

T = TypeVar("T")


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_bytes: int
    stdout: str


def environment(setup: Setup) -> dict[str, str]:
    # A user's BUCKETRY_METASTORE or AWS_PROFILE must not send the benchmark's tables to a real system.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("BUCKETRY_", "AWS_"))}
    # Polars and DataFusion size their thread pools from the environment, when they are imported.
    threads = dict.fromkeys(("POLARS_MAX_THREADS", "TOKIO_WORKER_THREADS"), str(setup.threads))
    store = dict(setup.store.variables) if setup.store else {}
    return inherited | threads | store | {"XDG_CACHE_HOME": str(setup.warehouse / "cache")}


def run(command: Sequence[str | Path], setup: Setup, expect_status: int = 0) -> Process:
    record = setup.scratch / "process"
    done = subprocess.run(
        [sys.executable, "-I", "-S", LAUNCHER, record, *command],
        cwd=setup.scratch,
        env=environment(setup),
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


def run_module(module: str, work: object, setup: Setup) -> Result:
    """Runs a module that reads `work` from a file and leaves its result there, so that its peak memory is its own."""
    exchange = setup.scratch / "exchange.pickle"
    exchange.write_bytes(pickle.dumps(work))
    process = run([sys.executable, "-m", module, exchange], setup)
    result: Result = pickle.loads(exchange.read_bytes())
    result.peak_bytes = process.peak_bytes
    return result


def nothing() -> None:
    pass


def best_of(
    action: Callable[[], T], repeat: int, at_least: float = WARM_UP_SECONDS, before: Callable[[], None] = nothing
) -> tuple[list[float], T]:
    """Times `repeat` runs, and more until `at_least` seconds have passed, so that a short action's best is warm."""
    times: list[float] = []
    deadline = time.perf_counter() + at_least
    while True:
        before()
        start = time.perf_counter()
        value = action()
        times.append(time.perf_counter() - start)
        if len(times) >= repeat and time.perf_counter() > deadline:
            return times, value


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def reset_output(setup: Setup, seed: Path | None = None) -> None:
    """Deletes the last output and flushes the disk, so that no run pays for the writes of the one before."""
    remove(setup.warehouse)
    if seed:
        shutil.copytree(seed, setup.warehouse)
    setup.output.parent.mkdir(parents=True, exist_ok=True)
    os.sync()
