"""PySpark's `Window`."""

from __future__ import annotations

from collections.abc import Sequence

from bucketry.spark._expression import Expression, form, listed
from bucketry.spark.column import ColumnOrName, as_columns
from bucketry.spark.errors import Subset

_UNBOUNDED = (1 << 63) - 1


class WindowSpec(Subset):
    def __init__(self, keys: Sequence[Expression] = (), order: Sequence[Expression] = (), frame: str = "") -> None:
        self._keys, self._order, self._frame = keys, order, frame

    def partitionBy(self, *cols: ColumnOrName | Sequence[ColumnOrName]) -> WindowSpec:
        return WindowSpec(as_columns(cols), self._order, self._frame)

    def orderBy(self, *cols: ColumnOrName | Sequence[ColumnOrName]) -> WindowSpec:
        return WindowSpec(self._keys, as_columns(cols), self._frame)

    def rowsBetween(self, start: int, end: int) -> WindowSpec:
        return WindowSpec(self._keys, self._order, f"ROWS BETWEEN {_bound(start)} AND {_bound(end)}")

    def rangeBetween(self, start: int, end: int) -> WindowSpec:
        return WindowSpec(self._keys, self._order, f"RANGE BETWEEN {_bound(start)} AND {_bound(end)}")

    def _applied_to(self, function: Expression) -> Expression:
        order = [form(f"{{}} {key.direction}", f"{{}} {key.direction}", key) for key in self._order]
        lists = {"PARTITION BY {} ": self._keys, "ORDER BY {} ": order}
        clauses = "".join(clause for clause, keys in lists.items() if keys)
        # Spark's name for the column spells out the frame that SQL implies.
        implied = (
            f"{'ROWS' if function.operator == 'RANK' else 'RANGE'} BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
            if order
            else "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
        )
        sql, name = f"({{}} OVER ({clauses}{self._frame}))", f"{{}} OVER ({clauses}{self._frame or implied})"
        return form(sql, name, function, *(listed(keys) for keys in lists.values() if keys), nulls=function.nulls)


def _bound(offset: int) -> str:
    if offset == 0:
        return "CURRENT ROW"
    distance = "UNBOUNDED" if abs(offset) >= _UNBOUNDED else f"{abs(offset):d}"
    return f"{distance} {'PRECEDING' if offset < 0 else 'FOLLOWING'}"


class Window:
    unboundedPreceding = -_UNBOUNDED - 1
    unboundedFollowing = _UNBOUNDED
    currentRow = 0

    partitionBy = WindowSpec().partitionBy
    orderBy = WindowSpec().orderBy
    rowsBetween = WindowSpec().rowsBetween
    rangeBetween = WindowSpec().rangeBetween
