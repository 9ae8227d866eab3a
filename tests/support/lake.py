"""A scratch warehouse, driven only through the `bucketry` command as a user would drive it."""

import itertools
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Row = dict[str, Any]

NO_BROADCAST = "SET spark.sql.autoBroadcastJoinThreshold = -1;"
NO_BUCKET_PLANNING = "SET spark.sql.sources.bucketing.enabled = false;"

# Only a guard against a hang: no test depends on how long a command takes.
HANG_SECONDS = 300


def bucket_of(path: Path) -> int | None:
    """The bucket id that Spark reads from a file's name."""
    ids = re.findall(r"_(\d+)(?=\.|$)", path.name)
    return int(ids[-1]) if ids else None


def data_files(folder: Path) -> list[Path]:
    """Every file under `folder` that Spark's listing would take for data."""

    def hidden(name: str) -> bool:
        return name.startswith(".") or (name.startswith("_") and "=" not in name)

    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in found if not any(map(hidden, path.relative_to(folder).parts)))


class Lake:
    """Commands run in `root`, so the default warehouse and relative paths land there."""

    def __init__(self, binary: Path, root: Path) -> None:
        self.binary = binary
        self.root = root
        self.warehouse = root / "warehouse"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("BUCKETRY_", "AWS_"))}
        self.env = inherited | {"XDG_CACHE_HOME": str(root / "cache")}
        self._numbers = itertools.count()

    def start(self, *args: object, **options: Any) -> subprocess.Popen[str]:
        """Start a command without waiting for it. `options` go to `Popen`."""
        pipe = subprocess.PIPE
        defaults = {"cwd": self.root, "env": self.env, "stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe}
        return subprocess.Popen([self.binary, *map(str, args)], encoding="utf-8", **(defaults | options))

    def finish(
        self, process: subprocess.Popen[str], check: bool = True, stdin: str | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Wait for a started command. A panic fails the test even where an error is expected."""
        try:
            stdout, stderr = process.communicate(stdin, timeout=HANG_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            raise
        assert "panicked" not in stderr, stderr
        if check:
            assert process.returncode == 0, f"{process.args[1:]} exited with {process.returncode}:\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(
        self, *args: object, check: bool = True, stdin: str | None = None, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        if stdin is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.start(*args, **options), check, stdin)

    def fails(self, *args: object, **options: Any) -> str:
        """The message of a command that must end in an error (1) or a usage error (2)."""
        done = self.run(*args, check=False, **options)
        assert done.returncode in (1, 2), f"{args} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stderr

    def sql(self, text: str, *flags: object) -> list[Row]:
        """The rows of the last statement in `text` that prints any."""
        output = self.run("sql", "--format", "json", *flags, text).stdout.strip()
        rows: list[Row] = []
        while output:
            rows, end = json.JSONDecoder().raw_decode(output)
            output = output[end:].lstrip()
        return rows

    def column(self, text: str, *flags: object) -> list[Any]:
        """The values of a query's first column."""
        return [next(iter(row.values())) for row in self.sql(text, *flags)]

    def value(self, text: str, *flags: object) -> Any:
        """The first value of a query's only row."""
        (value,) = self.column(text, *flags)
        return value

    def explain(self, text: str, *flags: object) -> str:
        """The plan of the last statement in `text`; any before it, such as SET, run first."""
        before, separator, query = text.strip().removesuffix(";").rpartition(";")
        return self.value(f"{before}{separator} EXPLAIN {query}", *flags)

    def source(self, rows: pa.Table, **options: Any) -> Path:
        """Save `rows` as a new Parquet file. `options` go to pyarrow's writer."""
        path = self.root / f"source{next(self._numbers)}.parquet"
        pq.write_table(rows, path, **options)
        return path

    def write(self, source: pa.Table | Path | str, target: Path | str, *flags: object) -> Row:
        """Run `bucketry write` and return its summary."""
        if isinstance(source, pa.Table):
            source = self.source(source)
        return self.report("write", source, "--to", target, *flags)

    def report(self, *args: object) -> Any:
        """What a command prints as JSON. `doctor` exits with 3 when it has findings."""
        done = self.run(*args, "--format", "json", check=False)
        allowed = (0, 3) if "doctor" in args else (0,)
        assert done.returncode in allowed, f"{args} exited with {done.returncode}:\n{done.stderr}"
        return json.loads(done.stdout)

    def python(self, script: str) -> str:
        """What a script prints. It sees none of the command's options, so it has to name its own."""
        env = {name: value for name, value in self.env.items() if not name.startswith("BUCKETRY_")}
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True, timeout=HANG_SECONDS)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def folder(self, target: Path | str) -> Path:
        """Where a managed table or a bare path lives."""
        if isinstance(target, Path) or "/" in target:
            return self.root / target
        database, _, name = target.rpartition(".")
        return self.warehouse / f"{database or 'default'}.db" / name

    def files(self, target: Path | str) -> list[Path]:
        return data_files(self.folder(target))
