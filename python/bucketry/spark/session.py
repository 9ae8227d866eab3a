"""PySpark's `SparkSession`."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import bucketry
from bucketry import InvalidError
from bucketry._warnings import warn
from bucketry.sources import is_from
from bucketry.spark import _values, conf
from bucketry.spark import types as T
from bucketry.spark._attribute import Attribute
from bucketry.spark._engine import HELD_PREFIX, Engine
from bucketry.spark._io import spelled
from bucketry.spark._step import Step, sql_names
from bucketry.spark._text import Token, literal, tokens
from bucketry.spark.catalog import Catalog
from bucketry.spark.dataframe import DataFrame
from bucketry.spark.errors import Subset, refuse_arguments
from bucketry.spark.reader import DataFrameReader

_QUERY_STARTS = ("SELECT", "WITH", "VALUES", "(")
_INSERTS = (("INSERT", "INTO"), ("INSERT", "OVERWRITE"))


class Builder(Subset):
    def __init__(self) -> None:
        self._settings: dict[str, str] = {}

    def __get__(self, instance: object, owner: object) -> Builder:
        """Makes `SparkSession.builder` a new one each time."""
        return Builder()

    def config(
        self, key: str | None = None, value: object = None, conf: None = None, *, map: Mapping[str, Any] | None = None
    ) -> Builder:
        refuse_arguments("Builder.config", {"conf": conf})
        given = {**(map or {}), **({} if key is None else {key: value})}
        self._settings.update({name: spelled(one) for name, one in given.items()})
        return self

    def appName(self, name: str) -> Builder:
        return self.config("spark.app.name", name)

    def master(self, master: str) -> Builder:
        return self.config("spark.master", master)

    def enableHiveSupport(self) -> Builder:
        """Tables always outlive the session. `hive.metastore.uris` keeps them in a Hive Metastore."""
        return self.config("spark.sql.catalogImplementation", "hive")

    def getOrCreate(self) -> SparkSession:
        session = SparkSession._active
        if session is None:
            session = SparkSession._active = SparkSession(self._settings)
            return session
        for key, value in self._settings.items():
            if not conf.is_fixed(key):
                session.conf.set(key, value)
            elif session.conf.get(key, None) != value:
                warn(f"{key} is ignored, because a session is already running")
        return session


class SparkContext(Subset):
    def __init__(self, settings: Mapping[str, str]) -> None:
        self.appName = settings["spark.app.name"]
        self.master = settings["spark.master"]
        self.defaultParallelism = int(conf.lake_options(settings)["threads"] or os.cpu_count() or 1)

    def setLogLevel(self, logLevel: str) -> None:
        """There is no log."""


class SparkSession(Subset):
    builder = Builder()
    version = bucketry.__version__
    _active: ClassVar[SparkSession | None] = None

    def __init__(self, settings: Mapping[str, str]) -> None:
        settings = {**conf.defaults(), **settings}
        self._engine = Engine(bucketry.connect(**conf.lake_options(settings)))
        self.conf = conf.RuntimeConfig(self._engine, settings)
        self.catalog = Catalog(self)
        self.sparkContext = SparkContext(settings)

    @classmethod
    def getActiveSession(cls) -> SparkSession | None:
        return cls._active

    @property
    def lake(self) -> bucketry.Lake:
        """The native API on the same session, for `doctor`, `compact` and the rest."""
        return self._engine.lake

    @property
    def read(self) -> DataFrameReader:
        return DataFrameReader(self)

    def stop(self) -> None:
        self._engine.stop()
        if SparkSession._active is self:
            SparkSession._active = None

    def __enter__(self) -> SparkSession:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def table(self, tableName: str) -> DataFrame:
        return DataFrame(self, self._engine.table(tableName))

    def range(self, start: int, end: int | None = None, step: int = 1, numPartitions: int | None = None) -> DataFrame:
        bounds = ", ".join(
            str(operator.index(one)) for one in ((0, start, step) if end is None else (start, end, step))
        )
        frame = DataFrame(self, Step(self.lake, [(Attribute("id", nullable=False), "`id`")], f"FROM range({bounds})"))
        if numPartitions is None:
            return frame
        key = frame["id"] if step > 0 else -frame["id"]
        return frame.repartitionByRange(numPartitions, key).sortWithinPartitions(key)

    def sql(self, sqlQuery: str, args: Mapping[str, Any] | Sequence[Any] | None = None, **kwargs: Any) -> DataFrame:
        """Runs one statement. `args` fill `:name` or `?` with literals."""
        refuse_arguments("SparkSession.sql", kwargs)
        words = tokens(sqlQuery) if args is None else _with_arguments(tokens(sqlQuery), args)
        spelled = [token.word for token in words]
        inserts = any(pair in _INSERTS for pair in zip(spelled, spelled[1:]))
        if spelled[0] in _QUERY_STARTS and not inserts:
            return DataFrame(self, self._engine.query(words))
        if words[0].word == "TABLE" and len(words) == 2:
            return self.table(words[1].text)
        result = self._engine.run(words)
        if not result.columns:
            return DataFrame(self, Step(self.lake, [], "WHERE false"))
        frame = DataFrame(self, self._engine.hold(result))
        if words[0].word == "SHOW" and frame.columns[-1] == "isTemporary":
            return frame.filter(~(frame[2] & frame[1].startswith(HELD_PREFIX)))
        return frame

    def createDataFrame(
        self,
        data: Iterable[Any],
        schema: T.DataType | str | Sequence[str] | None = None,
        samplingRatio: float | None = None,
        verifySchema: bool = True,
    ) -> DataFrame:
        """From tuples, rows, dictionaries, or a pandas, Polars or pyarrow table. Every row is checked."""
        declared = T._parse(schema) if isinstance(schema, (str, T.DataType)) else None
        names = [] if schema is None or isinstance(schema, (str, T.DataType)) else list(schema)
        if is_from("pandas", "DataFrame", data) or hasattr(data, "__arrow_c_stream__"):
            frame = self._from_table(data, declared)
        else:
            frame = self._from_rows(list(data), declared)
        return frame.toDF(*names, *frame.columns[len(names) :]) if names else frame

    def _from_rows(self, rows: list[Any], declared: T.DataType | None) -> DataFrame:
        if declared is None:
            if not rows:
                raise ValueError("cannot infer the columns of no rows. Give a schema.")
            declared = _values.infer_struct(rows)
        elif not isinstance(declared, T.StructType):
            rows, declared = [(value,) for value in rows], T.StructType().add("value", declared)
        attributes = [Attribute(field.name, field.nullable) for field in declared]
        return DataFrame(self, self._engine.hold(_values.to_arrow(rows, declared, sql_names(attributes)), attributes))

    def _from_table(self, table: Any, declared: T.DataType | None) -> DataFrame:
        is_pandas = is_from("pandas", "DataFrame", table)
        frame = DataFrame(self, self._engine.hold(table.reset_index(drop=True) if is_pandas else table))
        if declared is None:
            # To Spark, a time with no zone is in the session's.
            kinds = [
                T.TimestampType() if one.dataType == T.TimestampNTZType() else one.dataType for one in frame.schema
            ]
            declared = T.StructType(map(T.StructField, frame.columns, kinds))
        if not isinstance(declared, T.StructType) or len(declared) != len(frame.columns):
            raise InvalidError(f"{declared.simpleString()} does not fit the columns {', '.join(frame.columns)}")
        return frame.select(
            [
                (frame[at] if field.dataType == own.dataType else frame[at].cast(field.dataType)).alias(field.name)
                for at, (field, own) in enumerate(zip(declared, frame.schema))
            ]
        )


def _with_arguments(words: list[Token], arguments: Mapping[str, Any] | Sequence[Any]) -> list[Token]:
    filled: list[Token] = []
    values = iter(arguments)
    for word in words:
        if isinstance(arguments, Mapping):
            if filled and filled[-1].word == ":" and word.text in arguments:
                filled[-1] = Token("string", f" {literal(arguments[word.text])} ")
                continue
        elif word.word == "?":
            try:
                word = Token("string", f" {literal(next(values))} ")
            except StopIteration:
                raise InvalidError(f"the statement has more than {len(arguments)} question marks") from None
        filled.append(word)
    return filled
