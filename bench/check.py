"""Checks what each engine gave against what DuckDB reads from the source files, outside the timing."""

import math
import os
from decimal import Decimal
from functools import cache
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from bench import data
from bench.tasks import Compact, Failure, Query, Rows, Setup, Table, Write

Value = tuple[float, str]


def answers(task: Query, setup: Setup, found: list[Rows]) -> None:
    for number, (statement, rows) in enumerate(zip(task.statements, found, strict=True), start=1):
        expected, got = reference(statement, task.tables, setup), normalize(rows)
        if len(got) != len(expected):
            raise Failure(f"query {number} gave {len(got)} rows, not {len(expected)}")
        for ours, theirs in zip(got, expected, strict=True):
            if len(ours) != len(theirs) or not all(map(same, ours, theirs)):
                raise Failure(f"query {number} gave a wrong row\n{show(ours)}, not\n{show(theirs)}")


@cache
def reference(statement: str, tables: tuple[Table, ...], setup: Setup) -> list[list[Value]]:
    with duckdb.connect() as connection:
        for table in tables:
            connection.read_parquet(files(table.source.path(setup))).create_view(table.source.table)
        return normalize([list(row) for row in connection.execute(statement).fetchall()])


def normalize(rows: Rows) -> list[list[Value]]:
    """Sorted rows of (number, text) pairs, since engines differ in row order and in the types of their results."""
    return sorted(
        [(float(v), "") if isinstance(v, int | float | Decimal) else (0, repr(str(v))) for v in row] for row in rows
    )


def same(left: Value, right: Value) -> bool:
    # Spark's rules round a decimal average or quotient to six places, where DuckDB gives a double.
    return left[1] == right[1] and math.isclose(left[0], right[0], rel_tol=1e-13, abs_tol=1e-6)


def show(row: list[Value]) -> str:
    return " ".join(text or str(number) for number, text in row)


def output(task: Write | Compact, setup: Setup) -> int:
    """Checks the rows and the layout of the output folder, and returns the bytes of its data files."""
    written = files(setup.output)
    if not written:
        raise Failure("no file was written")
    original = data.original(task.source, setup)
    source = original if task.source.form == "csv" else task.source.path(setup)
    copies = 2 if isinstance(task, Write) and task.kind == "append" else 1
    expected = tuple(copies * number for number in source_checksum(source, original))
    try:
        got = checksum(setup.output, original)
    except duckdb.Error as error:
        raise Failure(f"DuckDB cannot read the output\n{error}") from error
    if got != expected:
        raise Failure(f"(rows, checksum) read back as {got}, not {expected}")
    # An append is judged by the files that it added.
    written = sorted(written, key=os.path.getmtime)[-len(written) // copies :]
    if isinstance(task, Compact) and len(written) * 10 > len(files(source)):
        raise Failure(f"{len(written)} files are left")
    if isinstance(task, Write) and task.table.key:
        buckets(written, task.table.key, task.table.buckets)
    column = task.table.partition_by if isinstance(task, Write) else None
    if column and not all(Path(file).parent.name.startswith(f"{column}=") for file in written):
        raise Failure(f"a file lies outside the folders of {column}")
    return sum(Path(file).stat().st_size for file in written)


def buckets(written: list[str], key: str, count: int) -> None:
    # With few keys, a bucket or two may stay empty.
    if not count - 2 <= len(written) <= count:
        raise Failure(f"{len(written)} files for {count} buckets")
    distinct = []
    for file in written:
        keys = pq.ParquetFile(file).read([key])[key]
        if not keys.equals(keys.sort()):
            raise Failure(f"{file} is not sorted on {key}")
        distinct.append(keys.unique())
    together = pa.chunked_array(distinct)
    if len(together.unique()) != len(together):
        raise Failure("two buckets share a key")


def checksum(path: Path, typed_like: Path) -> tuple[int, int]:
    """The row count and a sum of row hashes, over one set of types: each engine infers its own from CSV."""
    with duckdb.connect() as connection:
        schema = connection.read_parquet(str(typed_like))
        columns = ", ".join(f"{name}::{kind}" for name, kind in zip(schema.columns, schema.types, strict=True))
        query = f"SELECT count(*), sum(hash({columns})) FROM read_parquet(?)"
        [(rows, total)] = connection.execute(query, [files(path)]).fetchall()
    return rows, total


source_checksum = cache(checksum)


def files(path: Path) -> list[str]:
    return [str(path)] if path.is_file() else sorted(map(str, path.rglob("*.parquet")))
