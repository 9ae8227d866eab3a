"""Turns what users hand in into what the native module reads: names, a planned query or an Arrow stream."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any, Protocol, Union

from bucketry.options import Location
from bucketry.result import Result


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyFrame(Protocol):
    def collect_batches(self) -> Any: ...


Source = Union[Location, Sequence[Location], ArrowStream, LazyFrame]


def place(location: Location) -> str:
    """Text may name a table, but a path object is always a path, even with no slash in it."""
    return location if isinstance(location, str) else os.path.abspath(location)


def places(locations: Location | Sequence[Location]) -> list[str]:
    return [place(locations)] if isinstance(locations, (str, os.PathLike)) else [place(one) for one in locations]


def is_from(module: str, name: str, value: object) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def readable(source: Any) -> object:
    if isinstance(source, Result):
        return source.frame
    if is_from("pandas", "DataFrame", source):
        import pyarrow as pa

        # An unnamed index only numbers the rows, yet pyarrow makes a column of it once they have been filtered.
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        return pa.Table.from_pandas(source.reset_index(named) if named else source, preserve_index=False)
    if is_from("polars", "LazyFrame", source):
        return source.collect_batches()
    if hasattr(source, "__arrow_c_stream__"):
        return source
    listed = source if isinstance(source, (list, tuple)) else [source]
    if all(isinstance(one, (str, os.PathLike)) for one in listed):
        return places(listed)
    raise TypeError(
        f"cannot read this {type(source).__name__}. A source is a path, a table's name, a list of those, a query's "
        "result, or Arrow data such as a pandas, Polars, pyarrow or DuckDB table."
    )
