"""PySpark's `DataFrameReader`. It bends Bucketry's readers to Spark's defaults and types, as those decide buckets."""

from __future__ import annotations

import functools
import operator
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bucketry import InvalidError, NotFoundError
from bucketry.options import Location
from bucketry.spark import functions as F
from bucketry.spark import types as T
from bucketry.spark._io import WithOptions, location
from bucketry.spark._text import quote
from bucketry.spark.column import Column, flattened
from bucketry.spark.dataframe import DataFrame
from bucketry.spark.errors import UnsupportedError
from bucketry.spark.writer import Files

if TYPE_CHECKING:
    from bucketry.spark.session import SparkSession

_TEXT = ("path", "encoding", "charset", "multiLine", "samplingRatio", "mode=PERMISSIVE", "mode=FAILFAST")
_OPTIONS = {
    "parquet": ("path", "mergeSchema", "basePath"),
    "csv": (*_TEXT, "header", "inferSchema", "sep", "delimiter", "escape", "nullValue", 'quote="'),
    "json": _TEXT,
}
_INT_LIMIT = 1 << 31
_GLOB = r"[*?\[{]"


class DataFrameReader(WithOptions):
    def __init__(self, session: SparkSession) -> None:
        super().__init__()
        self._session = session
        self._schema: T.StructType | None = None

    def schema(self, schema: T.StructType | str) -> DataFrameReader:
        self._schema = T.StructType.fromDDL(schema) if isinstance(schema, str) else schema
        return self

    def table(self, tableName: str) -> DataFrame:
        self._check_options("reading a table", ())
        return self._session.table(tableName)

    def parquet(self, *paths: Location, **options: Any) -> DataFrame:
        return self.load(flattened(paths), "parquet", **options)

    def csv(
        self, path: Location | Sequence[Location], schema: T.StructType | str | None = None, **options: Any
    ) -> DataFrame:
        return self.load(path, "csv", schema, **options)

    def json(
        self, path: Location | Sequence[Location], schema: T.StructType | str | None = None, **options: Any
    ) -> DataFrame:
        return self.load(path, "json", schema, **options)

    def load(
        self,
        path: Location | Sequence[Location] | None = None,
        format: str | None = None,
        schema: T.StructType | str | None = None,
        **options: Any,
    ) -> DataFrame:
        self.format(format or self._format).options(**options)
        if schema is not None:
            self.schema(schema)
        if self._format not in _OPTIONS:
            raise UnsupportedError(f"Reading the format '{self._format}'", f"These are: {', '.join(_OPTIONS)}")
        self._check_options(f"reading {self._format}", _OPTIONS[self._format])
        path = self._option("path") if path is None else path
        if not path:
            raise InvalidError("there is no path to read")
        paths = [location(one) for one in flattened((path,))]
        return {"parquet": self._parquet, "csv": self._csv, "json": self._json}[self._format](paths)

    def _parquet(self, paths: list[str]) -> DataFrame:
        session = self._session
        base = self._option("basePath")
        folders = [location(base)] if base else paths
        frames = [DataFrame(session, session._engine.scan(f"parquet.{quote(path)}")) for path in folders]
        frame = functools.reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)
        if base:
            frame = frame.filter(functools.reduce(operator.or_, (_in_folder(path, folders[0]) for path in paths)))
        if self._schema is None:
            return frame if base else DataFrame(session, frame._step, Files(paths, {}))
        stored = {field.name.lower(): field.dataType for field in frame.schema}
        columns = []
        for field in self._schema:
            kind = stored.get(field.name.lower())
            value = F.lit(None) if kind is None else F.col(quote(field.name))
            columns.append((value if kind == field.dataType else value.cast(field.dataType)).alias(field.name))
        return frame.select(columns)

    def _held(self, paths: list[str], **options: Any) -> DataFrame:
        return DataFrame(self._session, self._session._engine.hold(paths, **options))

    def _csv(self, paths: list[str]) -> DataFrame:
        delimiter = self._option("sep", "delimiter") or ","
        options: dict[str, Any] = {
            "header": self._flag("header"),
            # Bucketry would look for a title above the header.
            "skip_rows": 0,
            "delimiter": delimiter.replace("\\t", "\t"),
            "escape": None if self._option("escape") == '"' else self._option("escape") or "\\",
            "null_value": self._option("nullValue"),
            "encoding": self._option("encoding", "charset"),
        }
        if self._schema is not None:
            # Spark matches a schema by position, whatever the header says.
            options.update(schema=self._schema.toDDL(), header=False, skip_rows=int(options["header"]))
        elif self._flag("inferSchema"):
            return _narrowed(self._held(paths, **options))
        else:
            options.update(all_text=True)
        # The files are read only if something other than a write needs them, but a wrong path must fail now.
        for path in paths:
            _check_exists(path)
        return DataFrame(self._session, lambda: self._held(paths, **options)._step, Files(paths, options))

    def _json(self, paths: list[str]) -> DataFrame:
        read = functools.partial(self._held, paths, encoding=self._option("encoding", "charset"))
        if self._schema is not None:
            return read(schema=self._schema.toDDL()).select([quote(name) for name in self._schema.fieldNames()])
        frame = read()
        wanted = T.StructType(T.StructField(field.name, _as_in_json(field.dataType)) for field in frame.schema)
        if wanted != frame.schema:
            frame = read(schema=wanted.toDDL())
        return frame.select([quote(name) for name in sorted(frame.columns)])


def _in_folder(path: str, base: str) -> Column:
    """The filter that chooses the rows of one partition folder, which may end in `=*`."""
    from urllib.parse import unquote

    path, base = path.rstrip("/") + "/", base.rstrip("/") + "/"
    if not path.startswith(base):
        raise InvalidError(f"{path} does not lie in the basePath {base}")
    _check_exists(path)
    condition = F.lit(True)
    for folder in path[len(base) :].split("/")[:-1]:
        name, is_partition, value = folder.partition("=")
        if "*" in (folder, value):
            continue
        if not is_partition or re.search(_GLOB, folder):
            raise UnsupportedError(f"'{folder}' below a basePath", "Read the basePath itself, and filter it.")
        column = F.col(quote(unquote(name)))
        condition &= column.isNull() if value == "__HIVE_DEFAULT_PARTITION__" else column == unquote(value)
    return condition


def _check_exists(path: str) -> None:
    if os.path.isabs(path) and not os.path.exists(path) and not re.search(_GLOB, path):
        raise NotFoundError(f"{path} does not exist")


def _narrowed(frame: DataFrame) -> DataFrame:
    """Spark infers INT for whole numbers that fit one, and hashes it differently from BIGINT."""
    whole = {field.name: frame[at] for at, field in enumerate(frame.schema) if field.dataType == T.LongType()}
    if not whole:
        return frame
    (fits,) = frame.agg(*(F.bool_and(one.between(-_INT_LIMIT, _INT_LIMIT - 1)) for one in whole.values())).collect()
    return frame.withColumns({name: one.cast("int") for (name, one), fit in zip(whole.items(), fits) if fit})


def _as_in_json(kind: T.DataType) -> T.DataType:
    """Spark leaves dates in JSON as text, and puts fields in the order of their names."""
    if isinstance(kind, T.StructType):
        fields = sorted(kind, key=lambda field: field.name)
        return T.StructType(T.StructField(field.name, _as_in_json(field.dataType)) for field in fields)
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_as_in_json(kind.elementType))
    return T.StringType() if isinstance(kind, (T.DateType, T.TimestampType)) else kind
