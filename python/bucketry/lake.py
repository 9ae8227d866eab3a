"""The commands of the command line, as methods."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from bucketry import _native
from bucketry.options import LakeOptions, Layout, Location, Mode, Size, TextOptions, WriteOptions, encode
from bucketry.report import Report
from bucketry.result import Result
from bucketry.sources import Source, place, places, readable

if TYPE_CHECKING:
    from typing_extensions import Unpack


def connect(warehouse: Location | None = None, **options: Unpack[LakeOptions]) -> Lake:
    """Open a warehouse, by default `./warehouse`. Nothing is created until something is written.

    The options are those that every command takes, and `progress`, which turns the progress bar on or off.
    """
    return Lake(warehouse, **options)


class Lake:
    """A warehouse and a SQL session on it. A target is a table's name, or a path or URL."""

    def __init__(self, warehouse: Location | None = None, **options: Unpack[LakeOptions]) -> None:
        self._opened = _native.Lake(encode(options, warehouse=warehouse and place(warehouse)))
        self._process = os.getpid()

    @property
    def _lake(self) -> _native.Lake:
        # The engine's threads do not survive a fork, so a call would wait for ever.
        if os.getpid() != self._process:
            raise _native.InvalidError("this lake was opened before a fork. Call bucketry.connect() in each process.")
        return self._opened

    def write(
        self,
        source: Source,
        target: Location,
        *,
        mode: Mode = "error",
        in_place: bool = False,
        dry_run: bool = False,
        **options: Unpack[WriteOptions],
    ) -> Report:
        """Write files, tables, a query's result or Arrow data as one table. A stream may be larger than memory."""
        flags = encode(options, mode=mode, in_place=in_place, dry_run=dry_run)
        return Report(self._lake.write(readable(source), place(target), flags))

    def sql(self, statements: str) -> Result:
        """Run Spark SQL, and return the rows of the last statement. A query is planned now, and runs when read."""
        return Result(self._lake.sql(statements))

    def register(self, name: str, source: Source, **options: Unpack[TextOptions]) -> None:
        """Read a source now, and keep its rows as a temporary view until `DROP VIEW`. They spill beyond the memory."""
        self._lake.register(name, readable(source), encode(options))

    def describe(self, target: Location, *, ddl: Literal["spark", "athena"] | None = None) -> Report:
        """A table's columns, layout and size. With `ddl`, the report's text registers the table in that catalog."""
        return Report(self._lake.describe(place(target), encode({"ddl": ddl})))

    def adopt(self, path: Location, name: str, **layout: Unpack[Layout]) -> Report:
        """Register another tool's folder as an external table, finding its layout if none is given."""
        return Report(self._lake.adopt(place(path), name, encode(layout)))

    def doctor(
        self, target: Location, *, verify: bool = False, target_size: Size | None = None, html: Location | None = None
    ) -> Report:
        """Find what is wrong with a table or a database. `verify` also checks the bucket and order of every row."""
        flags = encode({"verify": verify, "target_size": target_size, "html": html and place(html)})
        return Report(self._lake.doctor(place(target), flags))

    def compact(
        self, target: Location, *, target_size: Size | None = None, where: str | None = None, dry_run: bool = False
    ) -> Report:
        """Merge small files and mend faulty ones, in the partitions that `where` selects."""
        flags = encode({"target_size": target_size, "where": where, "dry_run": dry_run})
        return Report(self._lake.compact(place(target), flags))

    def rewrite(
        self,
        target: Location,
        *,
        to: Location | None = None,
        in_place: bool = False,
        dry_run: bool = False,
        schema: str | None = None,
        **layout: Unpack[Layout],
    ) -> Report:
        """Change a table's layout, or copy it to the path `to` with a new one. `schema` widens columns."""
        flags = encode(layout, to=to and place(to), in_place=in_place, dry_run=dry_run, schema=schema)
        return Report(self._lake.rewrite(place(target), flags))

    def vacuum(self, target: Location, *, quarantine: bool = False) -> Report:
        """Finish a commit that was cut off, and delete leftovers. `quarantine` moves stray and damaged files away."""
        return Report(self._lake.vacuum(place(target), encode({"quarantine": quarantine})))

    def advise(
        self,
        sources: Location | Sequence[Location],
        *,
        queries: str | os.PathLike[str] | None = None,
        target_size: Size | None = None,
        **options: Unpack[TextOptions],
    ) -> Report:
        """Recommend a layout for each source. `queries` is the SQL that will read them, or the path of a file of it."""
        flags = encode(options, target_size=target_size, sql=queries)
        if queries and (isinstance(queries, os.PathLike) or os.path.isfile(place(queries))):
            flags = encode(options, target_size=target_size, queries=place(queries))
        return Report(self._lake.advise(places(sources), flags))
