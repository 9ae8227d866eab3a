"""PySpark's `DataFrameNaFunctions`. To them a NaN is missing, as a null is."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Union

from bucketry import InvalidError
from bucketry.spark import functions as F
from bucketry.spark import types as T
from bucketry.spark.column import Column, flattened
from bucketry.spark.errors import Subset

if TYPE_CHECKING:
    from bucketry.spark.dataframe import DataFrame

Filler = Union[bool, int, float, str]
Names = Union[str, Sequence[str]]


class DataFrameNaFunctions(Subset):
    def __init__(self, frame: DataFrame) -> None:
        self._frame = frame

    def drop(self, how: str = "any", thresh: int | None = None, subset: Names | None = None) -> DataFrame:
        if how not in ("any", "all"):
            raise ValueError(f"`how` is any or all, not '{how}'")
        frame = self._frame
        chosen = frame._by_position() if subset is None else [frame[name] for name in flattened((subset,))]
        kinds = [field.dataType for field in frame.select(chosen).schema]
        present = [(~_is_missing(one, kind)).cast("int") for one, kind in zip(chosen, kinds)]
        needed = thresh if thresh is not None else len(chosen) if how == "any" else 1
        return frame.filter(functools.reduce(operator.add, present, F.lit(0)) >= needed)

    def fill(self, value: Filler | Mapping[str, Filler], subset: Names | None = None) -> DataFrame:
        """One value fills only the columns of its kind. Those of a dictionary are cast to their columns' types."""
        frame = self._frame
        if isinstance(value, Mapping):
            values, kind = dict(value), T.DataType
        else:
            values, kind = dict.fromkeys(flattened((subset,)) if subset is not None else (), value), _kind_of(value)
        by_name = {frame.select(name).columns[0].lower(): one for name, one in values.items()}
        if any(name not in map(str.lower, frame.columns) for name in by_name):
            raise InvalidError(f"fillna fills columns, not fields of them: {', '.join(values)}")
        everywhere = value if subset is None and not isinstance(value, Mapping) else None
        columns = []
        for own, field in zip(frame._by_position(), frame.schema):
            filler = by_name.get(field.name.lower(), everywhere)
            if filler is not None and isinstance(field.dataType, kind):
                own = _filled(own, field.dataType, filler).alias(field.name)
            columns.append(own)
        return frame.select(columns)


def _kind_of(value: object) -> type[T.DataType]:
    for python, spark in ((bool, T.BooleanType), (str, T.StringType), (int, T.NumericType), (float, T.NumericType)):
        if isinstance(value, python):
            return spark
    raise TypeError(f"fillna takes a bool, a number, a string or a dictionary of those, not {value!r}")


def _can_be_nan(kind: T.DataType) -> bool:
    return isinstance(kind, (T.FloatType, T.DoubleType))


def _is_missing(column: Column, kind: T.DataType) -> Column:
    return column.isNull() | column.isNaN() if _can_be_nan(kind) else column.isNull()


def _filled(column: Column, kind: T.DataType, value: Filler) -> Column:
    return F.coalesce(F.when(~column.isNaN(), column) if _can_be_nan(kind) else column, F.lit(value).cast(kind))
