"""One piece of work for Bucketry, and how each interface spells it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench.tasks import Setup

Options = Mapping[str, str | int]


@dataclass(frozen=True)
class Call:
    """`verb` is a command and a Python method. `options` are its own; `settings` are those of every command."""

    verb: str
    subjects: tuple[str, ...]
    options: Options = field(default_factory=dict)
    settings: Options = field(default_factory=dict)

    def all_settings(self, setup: Setup) -> Options:
        cluster = {"cluster": setup.cluster} if setup.cluster else {}
        # Spills go to the work folder's disk: the system's temporary folder may be memory.
        return {"threads": setup.threads, "temp_dir": str(setup.scratch), **cluster, **self.settings}

    def command_line(self, setup: Setup) -> list[str | Path]:
        options = {**self.all_settings(setup), **self.options, "format": "json"}
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        # After `--`, a statement may open with a comment.
        return [setup.binary, self.verb, *flags, "--", *self.subjects]

    def in_rust(self, setup: Setup) -> list[str | Path]:
        """The example program knows only queries, and bucketed writes that are sorted on their key."""
        start: list[str | Path] = [setup.timed, str(self.settings["warehouse"])]
        if self.verb == "sql":
            return [*start, "query", *self.subjects]
        return [*start, "write", *self.subjects, *(str(self.options[name]) for name in ("to", "bucket_by", "buckets"))]


@dataclass(frozen=True)
class Recipe:
    """The calls to time. If they change anything, each run gets a fresh warehouse: a copy of `seed`, or empty."""

    calls: tuple[Call, ...]
    fresh: bool = False
    seed: Path | None = None
