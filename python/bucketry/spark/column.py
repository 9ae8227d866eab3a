"""PySpark's `Column`."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NoReturn, Union

from bucketry import InvalidError
from bucketry.spark import types
from bucketry.spark._expression import (
    MAYBE,
    NEVER,
    Expression,
    Parts,
    Reference,
    binary,
    call,
    form,
    listed,
    named_column,
)
from bucketry.spark._text import literal
from bucketry.spark.errors import UnsupportedError, refuse_arguments

if TYPE_CHECKING:
    from bucketry.spark.window import WindowSpec

ColumnOrName = Union["Column", str]


def as_value(value: Any) -> Expression:
    """A column, or a literal of anything else."""
    if isinstance(value, Column):
        return value._expression
    if isinstance(value, (list, tuple)):
        return call("array", *map(as_value, value), nulls=NEVER)
    sql = literal(value)
    if isinstance(value, dt.datetime):
        name = f"TIMESTAMP '{value}'"
    else:
        name = str(value) if isinstance(value, (str, int, float, Decimal)) and not isinstance(value, bool) else sql
    return Expression((sql,), (name,), MAYBE if value is None else NEVER)


def as_column(value: ColumnOrName) -> Expression:
    """A column, or the one that a string names."""
    if isinstance(value, str):
        return named_column(value)
    if not isinstance(value, Column):
        raise TypeError(f"expected a Column or a column's name, not {value!r}. F.lit() makes a column of a value.")
    return value._expression


def flattened(arguments: tuple[Any, ...]) -> list[Any]:
    """PySpark takes one list wherever it takes any number of arguments."""
    is_one_list = len(arguments) == 1 and isinstance(arguments[0], (list, tuple, set))
    return list(arguments[0] if is_one_list else arguments)


def as_columns(arguments: Iterable[Any]) -> list[Expression]:
    return [as_column(one) for one in flattened(tuple(arguments))]


def _operator(operator: str, nulls: Parts | None = None, flipped: bool = False) -> Callable[[Column, Any], Column]:
    def apply(self: Column, other: Any) -> Column:
        left, right = (as_value(other), self._expression) if flipped else (self._expression, as_value(other))
        return Column(binary(left, operator, right, nulls))

    return apply


def _function(function: str, name: str | None = None) -> Callable[[Column, Any], Column]:
    return lambda self, other: Column(call(function, self._expression, as_value(other), name=name))


def _ordering(order: str) -> Callable[[Column], Column]:
    return lambda self: Column(self._expression._replace(order=order))


class Column:
    def __init__(self, expression: Expression) -> None:
        self._expression = expression

    __add__, __radd__ = _operator("+"), _operator("+", flipped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", flipped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", flipped=True)
    __truediv__, __rtruediv__ = _operator("/", MAYBE), _operator("/", MAYBE, flipped=True)
    __mod__, __rmod__ = _operator("%", MAYBE), _operator("%", MAYBE, flipped=True)
    __and__, __rand__ = _operator("AND"), _operator("AND")
    __or__, __ror__ = _operator("OR"), _operator("OR")
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    bitwiseAND, bitwiseOR, bitwiseXOR = _operator("&"), _operator("|"), _operator("^")
    __pow__ = _function("power", "POWER")
    contains, startswith, endswith = _function("contains"), _function("startswith"), _function("endswith")
    ilike, rlike = _function("ilike"), _function("rlike", "RLIKE")
    asc = asc_nulls_first = _ordering("ASC NULLS FIRST")
    desc = desc_nulls_last = _ordering("DESC NULLS LAST")
    asc_nulls_last, desc_nulls_first = _ordering("ASC NULLS LAST"), _ordering("DESC NULLS FIRST")

    def _equality(self, operator: str, other: Any, nulls: Parts | None = None) -> Column:
        left, right = self._expression, as_value(other)
        mine, theirs = left.reference, right.reference
        # Spark reads `df.id == df.id` in a self-join as the left's against the right's.
        if mine and theirs and mine.bound and theirs.bound and mine.bound[0].origin == theirs.bound[0].origin:
            left, right = left._replace(sql=(mine._replace(side=0),)), right._replace(sql=(theirs._replace(side=1),))
        return Column(binary(left, operator, right, nulls))

    def __eq__(self, other: Any) -> Column:  # type: ignore[override]
        return self._equality("=", other)

    def __ne__(self, other: Any) -> Column:  # type: ignore[override]
        return ~self._equality("=", other)

    def eqNullSafe(self, other: Any) -> Column:
        return self._equality("<=>", other, NEVER)

    def __rpow__(self, other: Any) -> Column:
        return Column(call("power", as_value(other), self._expression, name="POWER"))

    def __neg__(self) -> Column:
        return Column(call("negative", self._expression))

    def __invert__(self) -> Column:
        return Column(form("(NOT {})", "(NOT {})", self._expression))

    def isNull(self) -> Column:
        return Column(form("({} IS NULL)", "({} IS NULL)", self._expression, nulls=NEVER))

    def isNotNull(self) -> Column:
        return Column(form("({} IS NOT NULL)", "({} IS NOT NULL)", self._expression, nulls=NEVER))

    def isNaN(self) -> Column:
        return Column(call("isnan", self._expression, nulls=NEVER))

    def isin(self, *cols: Any) -> Column:
        values = [as_value(value) for value in flattened(cols)]
        return Column(form("({} IN ({}))" if values else "false", "({} IN ({}))", self._expression, listed(values)))

    def between(self, lowerBound: Any, upperBound: Any) -> Column:
        return self.__ge__(lowerBound) & self.__le__(upperBound)

    def like(self, other: str) -> Column:
        return Column(form("({} LIKE {})", "{} LIKE {}", self._expression, as_value(other)))

    def substr(self, startPos: int | Column, length: int | Column) -> Column:
        return Column(call("substr", self._expression, as_value(startPos), as_value(length)))

    def alias(self, *alias: str, **options: Any) -> Column:
        refuse_arguments("Column.alias", options)
        if len(alias) != 1:
            raise UnsupportedError(f"Column.alias with {len(alias)} names")
        own = self._expression
        return Column(own._replace(name=(*own.name, f" AS {alias[0]}"), alias=alias[0]))

    name = alias

    def _cast(self, word: str, data_type: types.DataType | str) -> Column:
        own, target = self._expression, types._parse(data_type)
        is_safe = word == "CAST" and isinstance(target, (types.StringType, types.LongType, types.DoubleType))
        nulls = own.nulls if is_safe else MAYBE
        sql = (f"{word}(", *own.sql, f" AS {target._sql()})")
        name = (f"{word}(", *own.name, f" AS {target.simpleString().upper()})")
        # A column that is only cast keeps its name.
        kept = own.reference.names[-1] if own.reference and own.alias is None and own.reference.names else None
        return Column(Expression(sql, name, nulls, "CAST", own.alias if own.operator == "CAST" else kept))

    def cast(self, dataType: types.DataType | str) -> Column:
        return self._cast("CAST", dataType)

    astype = cast

    def try_cast(self, dataType: types.DataType | str) -> Column:
        return self._cast("TRY_CAST", dataType)

    def getItem(self, key: Any) -> Column:
        return Column(form("{}[{}]", "{}[{}]", self._expression, as_value(key), nulls=MAYBE))

    def getField(self, name: str) -> Column:
        field = form("{}[{}]", "{}.{}", self._expression, as_value(name), nulls=MAYBE)
        return Column(field._replace(operator=f".{name}"))

    def __getitem__(self, key: Any) -> Column:
        return self.substr(key.start, key.stop) if isinstance(key, slice) else self.getItem(key)

    def __getattr__(self, name: str) -> Column:
        if name.startswith("__") or name == "_expression":
            raise AttributeError(name)
        return self.getField(name)

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        # An unknown method has been taken for a struct's field until now.
        operator = self._expression.operator or ""
        raise UnsupportedError(f"Column{operator}" if operator.startswith(".") else "Calling a Column")

    def _branch(self, method: str, pattern: str, *operands: Expression) -> Expression:
        own = self._expression
        if own.operator != "WHEN":
            raise InvalidError(f"{method}() must follow when(), and nothing may follow otherwise()")
        # The last part of each is the END, and the last reason for a null is the lack of an ELSE.
        start = Expression(own.sql[:-1], own.name[:-1])
        return form(pattern, pattern, start, *operands, nulls=own.nulls[:-1] + operands[-1].nulls)

    def when(self, condition: Column, value: Any) -> Column:
        if not isinstance(condition, Column):
            raise TypeError(f"the condition of when() is a Column, not {condition!r}")
        case = self._branch("when", "{} WHEN {} THEN {} END", condition._expression, as_value(value))
        return Column(case._replace(nulls=case.nulls + MAYBE, operator="WHEN"))

    def otherwise(self, value: Any) -> Column:
        return Column(self._branch("otherwise", "{} ELSE {} END", as_value(value)))

    def over(self, window: WindowSpec) -> Column:
        return Column(window._applied_to(self._expression))

    def __bool__(self) -> NoReturn:
        raise ValueError("a Column has no truth value. Use & for and, | for or and ~ for not, with parentheses.")

    def __iter__(self) -> NoReturn:
        raise TypeError("a Column is not iterable")

    def __repr__(self) -> str:
        return f"Column<'{_shown(self._expression.name)}'>"


def _shown(parts: Parts) -> str:
    return "".join(
        part
        if isinstance(part, str)
        else (part.typed or ".".join(part.names) or "*" if isinstance(part, Reference) else _shown(part.sql))
        for part in parts
    )
