"""Turns what users hand in into what the native module reads: names, a planned query or an Arrow stream."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Union

from bucketry._native import InvalidError
from bucketry.options import Location
from bucketry.result import Result

if TYPE_CHECKING:
    import pyarrow


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyFrame(Protocol):
    def collect_batches(self) -> Any: ...


class Dataset(Protocol):
    def to_batches(self) -> Any: ...


Part = Union[Location, ArrowStream, LazyFrame, Dataset]
Source = Union[Part, Sequence[Part], Iterator[Part]]


def place(location: Location) -> str:
    """Text may name a table, but a path object is always a path, even with no slash in it."""
    expanded = os.path.expanduser(location)
    return expanded if isinstance(location, str) else os.path.abspath(expanded)


def places(locations: Location | Sequence[Location]) -> list[str]:
    return [place(locations)] if isinstance(locations, (str, os.PathLike)) else [place(one) for one in locations]


def is_from(module: str, name: str, value: object) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def readable(source: Any) -> object:
    if isinstance(source, Result):
        return source.frame
    if isinstance(source, (str, os.PathLike)):
        return places(source)
    if (stream := _stream(source)) is not None:
        return stream
    if isinstance(source, (list, tuple, Iterator)):
        rest = iter(source)
        first = list(itertools.islice(rest, 1))
        parts = itertools.chain(first, rest)
        if not first:
            raise InvalidError("the source is empty: it has no paths, and no rows from which to take the columns")
        if isinstance(first[0], (str, os.PathLike)):
            return places(list(parts))
        return _joined(map(_reader, parts))
    raise _not_a_source(source)


def _not_a_source(value: object) -> TypeError:
    return TypeError(
        f"cannot read this {type(value).__name__}. A source is a path, a table's name, a query's result, Arrow data "
        "such as a pandas, Polars, pyarrow or DuckDB table, or a list or an iterator of those."
    )


def _stream(source: Any) -> Any:
    """Another library's table as something with `__arrow_c_stream__`, or None."""
    if is_from("pandas", "DataFrame", source):
        import pyarrow as pa

        # An unnamed index only numbers the rows, yet pyarrow makes a column of it once they have been filtered.
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        return pa.Table.from_pandas(source.reset_index(named) if named else source, preserve_index=False)
    if is_from("pandas", "Series", source) or is_from("polars", "Series", source):
        return _stream(source.to_frame())
    if is_from("polars", "DataFrame", source) or is_from("polars", "LazyFrame", source):
        stream = source.collect_batches() if is_from("polars", "LazyFrame", source) else source
        if not hasattr(stream, "__arrow_c_stream__"):
            # Older versions give only an iterator, which has no columns if it has no rows.
            return _joined(map(_reader_of, itertools.chain([source.clear().collect()], stream)))
        # Polars gives a column of nulls a buffer that Arrow's standard does not have. Only pyarrow overlooks that.
        return _reader_of(stream) if "Null" in str(source.collect_schema().dtypes()) else stream
    if is_from("pyarrow.dataset", "Dataset", source):
        source = source.scanner()
    if is_from("pyarrow.dataset", "Scanner", source):
        return source.to_reader()
    return source if hasattr(source, "__arrow_c_stream__") else None


def _reader_of(stream: ArrowStream) -> pyarrow.RecordBatchReader:
    import pyarrow as pa

    return pa.RecordBatchReader.from_stream(stream)


def _reader(part: object) -> pyarrow.RecordBatchReader:
    if (stream := _stream(part)) is None:
        raise _not_a_source(part)
    return _reader_of(stream)


def _joined(readers: Iterator[pyarrow.RecordBatchReader]) -> pyarrow.RecordBatchReader:
    """One stream, with the columns and types of the first."""
    import pyarrow as pa

    first = next(readers)
    schema = first.schema

    def batches() -> Iterator[pyarrow.RecordBatch]:
        for number, reader in enumerate(itertools.chain([first], readers), 1):
            if reader.schema.names != schema.names:
                raise InvalidError(f"part {number} has the columns {reader.schema.names}, not {schema.names}")
            for batch in reader:
                yield pa.record_batch([_fitted(*pair, number) for pair in zip(batch.columns, schema)], schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _fitted(values: pyarrow.Array, field: pyarrow.Field, part: int) -> pyarrow.Array:
    """pandas types each chunk on its own, so that a gap turns whole numbers, or a column with no text, into doubles."""
    import pyarrow as pa

    if values.type == field.type:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), field.type)
    # Between these, pyarrow refuses a cast that would change a value.
    if {values.type, field.type} in ({pa.int64(), pa.float64()}, {pa.string(), pa.large_string()}):
        with contextlib.suppress(pa.ArrowInvalid):
            return values.cast(field.type)
    raise InvalidError(f"'{field.name}' is {field.type} in part 1 but {values.type} in part {part}. Give it one type.")
