"""A job: who runs what, and the targets to meet."""

from dataclasses import dataclass

from bench.targets import Target
from bench.tasks import Run, Task

WRITERS = ("polars", "duckdb")
EMBEDDED = (*WRITERS, "datafusion")
PEERS = (*EMBEDDED, "spark")
ENGINES = ("bucketry", *PEERS)


@dataclass(frozen=True)
class Job:
    """`runs` maps a label to its run. A job in no group runs only if it is named.

    The runs in `on_request` need `--every-interface`.
    """

    about: str
    runs: dict[str, Run]
    targets: tuple[Target, ...] = ()
    group: str | None = None
    scale_times: int = 1
    on_request: tuple[str, ...] = ()


def against(peers: tuple[str, ...], task: Task) -> dict[str, Run]:
    return {engine: Run(engine, task) for engine in ("bucketry", *peers)}


def only_ours(tasks: dict[str, Task]) -> dict[str, Run]:
    return {label: Run("bucketry", task) for label, task in tasks.items()}
