"""The work that an engine can be given, and what it hands back.

Every peer's process imports this module, so it imports no engine: that would count toward the peer's memory.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

CHECKOUT = Path(__file__).resolve().parent.parent
MIB = 1 << 20

Rows = list[list[Any]]


class Failure(Exception):
    """An engine stopped with an error or gave a wrong result."""


@dataclass(frozen=True)
class Setup:
    work: Path
    scratch: Path
    binary: Path
    scale: float
    threads: int
    repeat: int

    @property
    def output(self) -> Path:
        """Where a write goes. Its parent is emptied between runs, since Bucketry keeps state beside a table."""
        return self.scratch / "output" / "table"

    def cache(self, owner: str) -> Path:
        return self.work / owner / f"sf{self.scale:g}"


@dataclass(frozen=True)
class Dataset:
    """A generated file or folder; `data.py` says what each form holds."""

    table: str
    form: Literal["parquet", "csv", "tenfold", "shuffled", "text-keys", "small-files", "50k-files", "100k-files"]

    def path(self, setup: Setup) -> Path:
        suffix = f".{self.form}" if self.form in ("parquet", "csv") else ""
        return setup.cache("data") / self.form / f"{self.table}{suffix}"


@dataclass(frozen=True)
class Table:
    """A dataset and the layout that Bucketry and Spark give it. The other peers read the dataset as it is."""

    source: Dataset
    key: str | None = None
    buckets: int = 32
    sort: bool = True
    partition_by: str | None = None
    append_each_file: bool = False


@dataclass(frozen=True)
class Write:
    table: Table
    memory: str | None = None

    @property
    def source(self) -> Dataset:
        return self.table.source


@dataclass(frozen=True)
class Compact:
    source: Dataset


@dataclass(frozen=True)
class Query:
    statements: tuple[str, ...]
    tables: tuple[Table, ...]
    memory: str | None = None
    bucket_planning: bool = True
    advised: bool = False


@dataclass(frozen=True)
class Plan:
    statement: str
    table: Table


@dataclass(frozen=True)
class Doctor:
    source: Dataset


Task = Write | Compact | Query | Plan | Doctor


@dataclass
class Result:
    """`times` holds the timed runs of each statement, or of the one step of a task that is no query."""

    times: list[list[float]]
    peak_bytes: int = 0
    output_bytes: int | None = None
    answers: list[Rows] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sum(min(runs) for runs in self.times)
