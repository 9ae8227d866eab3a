"""PySpark's `GroupedData`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from bucketry.spark import functions as F
from bucketry.spark._expression import Expression
from bucketry.spark.column import Column, as_columns
from bucketry.spark.errors import Subset
from bucketry.spark.types import NumericType

if TYPE_CHECKING:
    from bucketry.spark.dataframe import DataFrame


def _of_numbers(function: Callable[[Column | str], Column]) -> Callable[..., DataFrame]:
    """A method that aggregates the named columns, or else every numeric one."""

    def apply(self: GroupedData, *cols: str) -> DataFrame:
        frame = self._frame
        chosen = cols or [frame[at] for at, one in enumerate(frame.schema) if isinstance(one.dataType, NumericType)]
        return self.agg(*map(function, chosen))

    return apply


class GroupedData(Subset):
    def __init__(self, frame: DataFrame, keys: Sequence[Expression], grouping: str = "") -> None:
        self._frame, self._keys, self._grouping = frame, keys, grouping

    def agg(self, *exprs: Column | Mapping[str, str]) -> DataFrame:
        if len(exprs) == 1 and isinstance(exprs[0], Mapping):
            exprs = tuple(getattr(F, function.lower())(name) for name, function in exprs[0].items())
        return self._frame._then(self._frame._step.aggregate(self._keys, as_columns(exprs), self._grouping))

    def count(self) -> DataFrame:
        return self.agg(F.count("*").alias("count"))

    sum, min, max = _of_numbers(F.sum), _of_numbers(F.min), _of_numbers(F.max)
    avg = mean = _of_numbers(F.avg)
