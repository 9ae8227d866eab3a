"""The work that an engine can be given, and what it hands back.

Every peer's process imports this module, so it imports no engine: that would count toward the peer's memory.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

CHECKOUT = Path(__file__).resolve().parent.parent
MIB = 1 << 20
# The table that a task writes or changes.
OUTPUT = "written"

Rows = list[list[Any]]
Form = Literal["parquet", "csv", "tenfold", "shuffled", "text-keys", "small-files", "50k-files", "100k-files"]
Interface = Literal["command line", "SQL", "Python", "Rust"]


class Failure(Exception):
    """An engine stopped with an error or gave a wrong result."""


class Missing(Exception):
    """Something that a run needs is not installed. The report says so, and the other runs go on."""


@dataclass(frozen=True)
class Store:
    """An S3 bucket that mirrors the work folder, and the environment variables that lead a client to it."""

    url: str
    variables: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Setup:
    work: Path
    scratch: Path
    binary: Path
    timed: Path
    scale: float
    threads: int
    repeat: int
    store: Store | None = None
    cluster: str | None = None

    @property
    def warehouse(self) -> Path:
        """Holds the output and all that Bucketry remembers about it, and is emptied between runs."""
        return self.scratch / "output"

    @property
    def output(self) -> Path:
        return self.warehouse / "default.db" / OUTPUT

    def cache(self, owner: str) -> Path:
        return self.work / owner / f"sf{self.scale:g}"

    def address(self, path: Path) -> str:
        """Where an engine finds `path`."""
        return f"{self.store.url}/{path.relative_to(self.work)}" if self.store else str(path)


@dataclass(frozen=True)
class Dataset:
    """A generated file or folder. `data.py` says what each form holds, and `shapes.py` each shape."""

    table: str
    form: Form = "parquet"
    shape: str | None = None

    @property
    def codec(self) -> Literal["snappy", "zstd"]:
        """Of these files, and of whatever is written from them."""
        return "zstd" if self.shape == "zstd" else "snappy"

    def path(self, setup: Setup) -> Path:
        suffix = f".{self.form}" if self.form in ("parquet", "csv") else ""
        return setup.cache("data") / (self.shape or "") / self.form / f"{self.table}{suffix}"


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
    """An append or a rewrite finds the rows there already: in the same layout, or bucketed on `l_partkey`."""

    table: Table
    memory: str | None = None
    kind: Literal["create", "append", "rewrite"] = "create"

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


@dataclass(frozen=True)
class Advise:
    workload: Query


Task = Write | Compact | Query | Plan | Doctor | Advise


def sources(task: Task) -> list[Dataset]:
    match task:
        case Query(tables=tables) | Advise(Query(tables=tables)):
            return [table.source for table in tables]
        case Plan(table=table):
            return [table.source]
        case _:
            return [task.source]


@dataclass(frozen=True)
class Run:
    """Only Bucketry has more than one interface."""

    engine: str
    task: Task
    interface: Interface = "command line"
    place: Literal["local", "s3", "cluster"] = "local"


@dataclass
class Result:
    """`times` holds the timed runs of each statement, or of the one step of a task that is no query."""

    times: list[list[float]]
    peak_bytes: int = 0
    output_bytes: int | None = None
    counts: dict[str, int] = field(default_factory=dict)
    answers: list[Rows] | None = None

    @property
    def seconds(self) -> float:
        return sum(min(runs) for runs in self.times)
