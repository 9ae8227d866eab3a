"""The other engines. Each runs in a process of its own and is timed inside it, with no start-up counted."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path

from bench import measure
from bench.tasks import Dataset, Query, Result, Rows, Setup, Table, Task


class Peer(ABC):
    warm_up_seconds = measure.WARM_UP_SECONDS

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def address(self, source: Dataset) -> str:
        return self.setup.address(source.path(self.setup))

    @abstractmethod
    def register(self, table: Table) -> None:
        """Makes `table` known to `query` by name."""

    @abstractmethod
    def query(self, statement: str) -> Rows: ...

    @abstractmethod
    def compact(self, source: Dataset) -> None:
        """Copies the rows of a folder into a few files in the output folder. Nothing is verified or deleted."""

    def write(self, table: Table) -> None:
        """Lays out `table` in the output folder, with the peer's own hash."""
        raise NotImplementedError(f"{type(self).__name__} writes no layouts")

    def close(self) -> None:  # noqa: B027 (only a peer with a process of its own has anything to close)
        """Ends whatever the peer started."""


def run(engine: str, task: Task, setup: Setup) -> Result:
    if engine == "spark" and isinstance(task, Query) and not all(is_bucketed(table, setup) for table in task.tables):
        # Bucketing the tables in a process apart keeps that work out of the query's peak memory.
        measure.run_module(__name__, (engine, replace(task, statements=()), setup), setup)
    return measure.run_module(__name__, (engine, task, setup), setup)


def level(source: Dataset) -> int | None:
    """The zstd level that Bucketry uses. The peers' own defaults are higher, and slower."""
    return 1 if source.codec == "zstd" else None


def spark_folder(table: Table, setup: Setup) -> Path:
    return setup.cache("spark") / f"{table.source.table}-{table.key}-{table.buckets}"


def is_bucketed(table: Table, setup: Setup) -> bool:
    return (spark_folder(table, setup) / "_SUCCESS").exists()
