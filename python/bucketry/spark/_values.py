"""Converts between Python's values and Arrow's, by PySpark's rules."""

from __future__ import annotations

import datetime as dt
import decimal
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bucketry import InvalidError
from bucketry.spark import types as T
from bucketry.spark._io import spelled
from bucketry.spark._text import in_utc
from bucketry.spark.errors import UnsupportedError
from bucketry.spark.row import Row, named_row

if TYPE_CHECKING:
    import pyarrow

Convert = Callable[[Any], Any]

# In this order, because a bool is also an int and a datetime also a date.
_INFERRED: list[tuple[type, T.DataType]] = [
    (bool, T.BooleanType()),
    (int, T.LongType()),
    (float, T.DoubleType()),
    (str, T.StringType()),
    (bytes, T.BinaryType()),
    (bytearray, T.BinaryType()),
    (decimal.Decimal, T.DecimalType(38, 18)),
    (dt.datetime, T.TimestampType()),
    (dt.date, T.DateType()),
    (dt.timedelta, T.DayTimeIntervalType()),
]
_ARROW_NAMES = {
    "boolean": "bool",
    "tinyint": "int8",
    "smallint": "int16",
    "int": "int32",
    "bigint": "int64",
    "date": "date32",
    "timestamp_ntz": "timestamp[us]",
    "interval day to second": "duration[us]",
    "void": "null",
}


def infer_struct(rows: Sequence[Any]) -> T.StructType:
    """The columns of tuples, rows or dictionaries."""
    columns: dict[str, list[Any]] = {}
    for row in rows:
        for name, value in _named(row):
            columns.setdefault(name, []).append(value)
    return T.StructType(T.StructField(name, _infer(name, values)) for name, values in columns.items())


def _named(row: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(row, dict):
        return sorted(row.items())
    if not isinstance(row, (tuple, list)):
        raise TypeError(f"a row is a tuple, a list, a Row or a dict, not {row!r}")
    names = getattr(row, "__fields__", None) or getattr(row, "_fields", None)
    return zip(names or (f"_{at + 1}" for at in range(len(row))), row)


def _infer(name: str, values: Iterable[Any]) -> T.DataType:
    values = [value for value in values if value is not None]
    if not values:
        raise ValueError(f"cannot infer the type of '{name}', which holds no values. Give a schema.")
    if all(isinstance(value, list) for value in values):
        return T.ArrayType(_infer(name, (item for value in values for item in value)))
    if all(isinstance(value, dict) for value in values):
        keys = _infer(name, (key for value in values for key in value))
        return T.MapType(keys, _infer(name, (item for value in values for item in value.values())))
    if all(isinstance(value, tuple) for value in values):
        return infer_struct(values)
    classes = set(map(type, values))
    kinds = [next((kind for base, kind in _INFERRED if issubclass(one, base)), None) for one in classes]
    if None not in kinds and T.StringType() in kinds:
        return T.StringType()
    if kinds[0] is None or len(set(kinds)) > 1:
        held = " and ".join(sorted(one.__name__ for one in classes))
        raise TypeError(f"cannot infer the type of '{name}', which holds {held}")
    return kinds[0]


def to_arrow(rows: Sequence[Any], read_as: T.StructType, names: list[str]) -> pyarrow.Table:
    import pyarrow as pa

    cells = [_members(row, read_as) for row in rows]
    arrays = []
    for at, field in enumerate(read_as):
        convert = _inward(field.dataType)
        try:
            arrays.append(pa.array([convert(row[at]) for row in cells], _arrow_type(field.dataType)))
        except (pa.ArrowException, ArithmeticError, TypeError) as error:
            raise TypeError(f"a value of '{field.name}' is not a {field.dataType.simpleString()}: {error}") from None
        if arrays[-1].null_count and not field.nullable:
            raise ValueError(f"'{field.name}' is not nullable, but holds None")
    return pa.table(arrays, names=names)


def _members(row: Any, struct: T.StructType) -> Sequence[Any]:
    if isinstance(row, dict):
        return [row.get(field.name) for field in struct]
    if not isinstance(row, (tuple, list)) or len(row) != len(struct):
        raise InvalidError(f"{row!r} is not a row of the {len(struct)} columns {', '.join(struct.fieldNames())}")
    return row


def _arrow_type(kind: T.DataType) -> pyarrow.DataType:
    import pyarrow as pa

    if isinstance(kind, T.StructType):
        return pa.struct([(field.name, _arrow_type(field.dataType)) for field in kind])
    if isinstance(kind, T.ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    if isinstance(kind, T.MapType):
        return pa.map_(_arrow_type(kind.keyType), _arrow_type(kind.valueType))
    if isinstance(kind, T.DecimalType):
        return pa.decimal128(kind.precision, kind.scale)
    if isinstance(kind, T.TimestampType):
        return pa.timestamp("us", "UTC")
    if isinstance(kind, T.YearMonthIntervalType):
        raise UnsupportedError("A YearMonthIntervalType in createDataFrame")
    return pa.type_for_alias(_ARROW_NAMES.get(kind.simpleString(), kind.simpleString()))


def _same(value: Any) -> Any:
    return value


def _unless_null(convert: Convert) -> Convert:
    return lambda value: None if value is None else convert(value)


def _whole(value: Any) -> Any:
    # pyarrow would drop the fraction.
    if isinstance(value, (float, decimal.Decimal)):
        raise TypeError(repr(value))
    return value


def _inward(kind: T.DataType) -> Convert:
    if isinstance(kind, T.StructType):
        members = [_inward(field.dataType) for field in kind]
        return _unless_null(lambda row: tuple(convert(one) for convert, one in zip(members, _members(row, kind))))
    if isinstance(kind, T.ArrayType):
        element = _inward(kind.elementType)
        return _unless_null(lambda items: [element(item) for item in items])
    if isinstance(kind, T.MapType):
        key, value = _inward(kind.keyType), _inward(kind.valueType)
        return _unless_null(lambda entries: [(key(left), value(right)) for left, right in dict(entries).items()])
    if isinstance(kind, T.DecimalType):
        context, unit = decimal.Context(38, decimal.ROUND_HALF_UP), decimal.Decimal(1).scaleb(-kind.scale)
        return _unless_null(lambda number: context.quantize(number, unit))
    if isinstance(kind, T.StringType):
        return _unless_null(spelled)
    if isinstance(kind, T.TimestampType):
        return _unless_null(in_utc)
    return _whole if isinstance(kind, T.IntegralType) else _same


def to_rows(data: pyarrow.Table | pyarrow.RecordBatch, schema: T.StructType) -> list[Row]:
    names = schema.fieldNames()
    columns = [map(_outward(field.dataType), column.to_pylist()) for field, column in zip(schema, data.columns)]
    return [named_row(names, values) for values in (zip(*columns) if columns else [()] * data.num_rows)]


def _outward(kind: T.DataType) -> Convert:
    if isinstance(kind, T.StructType):
        names, members = kind.fieldNames(), [_outward(field.dataType) for field in kind]
        return _unless_null(lambda row: named_row(names, (convert(one) for convert, one in zip(members, row.values()))))
    if isinstance(kind, T.ArrayType):
        element = _outward(kind.elementType)
        return _unless_null(lambda items: [element(item) for item in items])
    if isinstance(kind, T.MapType):
        key, value = _outward(kind.keyType), _outward(kind.valueType)
        return _unless_null(lambda entries: {key(left): value(right) for left, right in entries})
    return _unless_null(_in_local_time) if isinstance(kind, T.TimestampType) else _same


def _in_local_time(moment: dt.datetime) -> dt.datetime:
    # Not `astimezone`, which overflows on the last day of 9999, the usual mark of an open end.
    seconds = moment.replace(microsecond=0).timestamp()
    return dt.datetime.fromtimestamp(seconds).replace(microsecond=moment.microsecond)
