"""The other engines. Each runs in a process of its own and is timed inside it, warm, with no start-up counted."""

import pickle
import sys
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path

from bench import measure
from bench.tasks import CHECKOUT, Query, Result, Rows, Setup, Table, Task


class Peer(ABC):
    warm_up_seconds = 0.5

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def register(self, table: Table) -> None:
        """Makes `table` known to `query` by name."""

    @abstractmethod
    def query(self, statement: str) -> Rows: ...

    @abstractmethod
    def compact(self, source: Path) -> None:
        """Copies the rows of a folder into a few files in the output folder. Nothing is verified or deleted."""

    def write(self, table: Table) -> None:
        """Lays out `table` in the output folder, with the peer's own hash."""
        raise NotImplementedError(f"{type(self).__name__} writes no layouts")

    def close(self) -> None:  # noqa: B027 (only a peer with a process of its own has anything to close)
        """Ends whatever the peer started."""


def run(engine: str, task: Task, setup: Setup) -> Result:
    if engine == "spark" and isinstance(task, Query) and not all(is_bucketed(table, setup) for table in task.tables):
        # Bucketing the tables in a process apart keeps that work out of the query's peak memory.
        spawn(engine, replace(task, statements=()), setup)
    return spawn(engine, task, setup)


def spark_folder(table: Table, setup: Setup) -> Path:
    return setup.cache("spark") / f"{table.source.table}-{table.key}-{table.buckets}"


def is_bucketed(table: Table, setup: Setup) -> bool:
    return (spark_folder(table, setup) / "_SUCCESS").exists()


def spawn(engine: str, task: Task, setup: Setup) -> Result:
    exchange = setup.scratch / "exchange.pickle"
    exchange.write_bytes(pickle.dumps((engine, task, setup)))
    threads = str(setup.threads)
    # Polars and DataFusion size their thread pools from the environment, when they are imported.
    environment = {"PYTHONPATH": str(CHECKOUT), "POLARS_MAX_THREADS": threads, "TOKIO_WORKER_THREADS": threads}
    process = measure.run([sys.executable, "-m", "bench.peers", exchange], setup, environment)
    result: Result = pickle.loads(exchange.read_bytes())
    result.peak_bytes = process.peak_bytes
    return result
