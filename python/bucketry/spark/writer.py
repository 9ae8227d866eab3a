"""PySpark's `DataFrameWriter`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from bucketry import InvalidError, NotFoundError
from bucketry._warnings import warn
from bucketry.options import Location, Mode
from bucketry.spark._engine import table_name, table_target
from bucketry.spark._io import WithOptions, location
from bucketry.spark._text import quote
from bucketry.spark.column import flattened
from bucketry.spark.errors import UnsupportedError

if TYPE_CHECKING:
    from bucketry.spark.dataframe import DataFrame

_MODES: dict[str, Mode] = {
    "error": "error",
    "errorifexists": "error",
    "default": "error",
    "append": "append",
    "overwrite": "overwrite",
    "ignore": "ignore",
}
_OPTIONS = ("path", "compression", "maxRecordsPerFile", "targetSize", "partitionOverwriteMode")
_LAYOUT = ("partition_by", "bucket_by", "sort_by", "cluster_by")
_OVERWRITE = "spark.sql.sources.partitionOverwriteMode"


class Files(NamedTuple):
    """The files that a DataFrame only reads. A write takes them directly, which is faster than through a query."""

    paths: list[str]
    options: dict[str, Any]


class DataFrameWriter(WithOptions):
    def __init__(self, frame: DataFrame) -> None:
        super().__init__()
        self._frame = frame
        self._session = frame.sparkSession
        self._mode: Mode = "error"
        self._layout: dict[str, Any] = {}

    def mode(self, saveMode: str | None) -> DataFrameWriter:
        if saveMode is not None:
            if saveMode.lower() not in _MODES:
                raise InvalidError(f"'{saveMode}' is not a save mode. They are: {', '.join(_MODES)}")
            self._mode = _MODES[saveMode.lower()]
        return self

    def partitionBy(self, *cols: str | Sequence[str]) -> DataFrameWriter:
        self._layout.update(partition_by=_names(cols))
        return self

    def bucketBy(self, numBuckets: int, col: str | Sequence[str], *cols: str) -> DataFrameWriter:
        self._layout.update(buckets=numBuckets, bucket_by=_names((col, *cols)))
        return self

    def sortBy(self, col: str | Sequence[str], *cols: str) -> DataFrameWriter:
        self._layout.update(sort_by=_names((col, *cols)))
        return self

    def clusterBy(self, *cols: str | Sequence[str]) -> DataFrameWriter:
        self._layout.update(cluster_by=_names(cols))
        return self

    def parquet(
        self,
        path: Location,
        mode: str | None = None,
        partitionBy: str | Sequence[str] | None = None,
        compression: str | None = None,
    ) -> None:
        self.save(path, "parquet", mode, partitionBy, compression=compression)

    def save(
        self,
        path: Location | None = None,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: str | Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        self._settle(format, mode, partitionBy, options)
        path = self._option("path") if path is None else path
        if path is None:
            raise InvalidError("save() needs a path")
        is_dynamic = self._mode == "overwrite" and self._overwrite_mode() == "dynamic"
        self._write(location(path), "overwrite-partitions" if is_dynamic else self._mode)
        if "buckets" in self._layout:
            warn(
                f"Spark uses the buckets of {path} only through an entry in its catalog. "
                f"To see the statements that make one, run: bucketry describe {location(path)} --ddl spark"
            )

    def saveAsTable(
        self,
        name: str,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: str | Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        self._settle(format, mode, partitionBy, options)
        parts = table_name(name)
        if not all(re.fullmatch(r"\w+", part) for part in parts):
            raise InvalidError(f"'{name}' is not a table's name. To write to a path, use save().")
        table = table_target(parts)
        path = self._option("path")
        if path is None:
            self._write(table, self._mode)
        else:
            self._write_external(table, location(path))

    def insertInto(self, tableName: str, overwrite: bool | None = None) -> None:
        """Columns match by position, and the table keeps its layout."""
        if self._layout:
            raise InvalidError("insertInto() follows the table's layout: leave out partitionBy, bucketBy and sortBy")
        self._check_options("insertInto", ["partitionOverwriteMode"])
        verb = "OVERWRITE" if (self._mode == "overwrite" if overwrite is None else overwrite) else "INTO"
        conf = self._session.conf
        before = conf.get(_OVERWRITE)
        conf.set(_OVERWRITE, self._overwrite_mode())
        try:
            table = quote(*table_name(tableName))
            self._session._engine.lake.sql(f"INSERT {verb} TABLE {table} {self._frame._step.query()}")
        finally:
            conf.set(_OVERWRITE, before)

    def _settle(
        self, format: str | None, mode: str | None, partition_by: str | Sequence[str] | None, options: dict[str, Any]
    ) -> None:
        self.format(format or self._format).mode(mode).options(**options)
        if partition_by is not None:
            self.partitionBy(partition_by)
        if self._format != "parquet":
            raise UnsupportedError(f"Writing the format '{self._format}'", "Only parquet is.")
        self._check_options("writing", _OPTIONS)

    def _overwrite_mode(self) -> str:
        mode = str(self._option("partitionOverwriteMode") or self._session.conf.get(_OVERWRITE)).lower()
        if mode not in ("static", "dynamic"):
            raise InvalidError(f"partitionOverwriteMode must be static or dynamic, not '{mode}'")
        return mode

    def _write(self, target: str, mode: Mode) -> None:
        if not self._frame._files and not self._frame.columns:
            raise InvalidError("a DataFrame with no columns cannot be written")
        source, reading = self._frame._files or (self._frame._result(), {})
        # Spark's overwrite forgets the old layout, where Bucketry's keeps whatever is not named.
        forgotten: dict[str, Any] = dict.fromkeys(_LAYOUT if mode == "overwrite" else (), [])
        limit, codec = self._option("maxRecordsPerFile"), self._option("compression")
        options = {
            **forgotten,
            **self._layout,
            **reading,
            "compression": codec and codec.lower().replace("uncompressed", "none"),
            "max_records_per_file": None if limit is None or re.fullmatch(r"0|-\d+", limit) else limit,
            "target_size": self._option("targetSize"),
        }
        self._session._engine.lake.write(source, target, mode=mode, in_place=mode == "overwrite", **options)

    def _write_external(self, table: str, path: str) -> None:
        lake = self._session._engine.lake
        try:
            known = lake.describe(table)
        except NotFoundError:
            # Like Spark, a new table takes in the files that its folder already has.
            self._write(path, "overwrite" if self._mode == "overwrite" else "append")
            lake.adopt(path, table, **self._layout)
            return
        if self._mode in ("append", "overwrite") and lake.describe(path).location != known.location:
            raise InvalidError(f"{table} lies in {known.location}, not in {path}. Drop it first to move it.")
        self._write(table, self._mode)


def _names(cols: tuple[Any, ...]) -> list[str]:
    names = flattened(cols)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"a layout takes the names of columns, not {names}")
    return names
