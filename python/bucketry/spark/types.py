"""PySpark's data types."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from bucketry import InvalidError
from bucketry.spark._text import name_parts, quote
from bucketry.spark.errors import Subset, UnsupportedError, missing_from
from bucketry.spark.row import Row as Row


class DataType(Subset):
    _simple = ""

    @classmethod
    def typeName(cls) -> str:
        return cls.__name__.removesuffix("Type").lower()

    def simpleString(self) -> str:
        return self._simple or self.typeName()

    def jsonValue(self) -> Any:
        return self.typeName()

    def json(self) -> str:
        return json.dumps(self.jsonValue(), separators=(",", ":"), sort_keys=True)

    def _sql(self) -> str:
        """Like `simpleString`, but with names quoted."""
        return self.simpleString()

    def _members(self) -> list[tuple[str, DataType, str]]:
        """The name, type and note of each line below this type in a tree."""
        return []

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


class NumericType(DataType): ...


class IntegralType(NumericType): ...


class FractionalType(NumericType): ...


class BooleanType(DataType): ...


class StringType(DataType): ...


class BinaryType(DataType): ...


class DateType(DataType): ...


class TimestampType(DataType): ...


class FloatType(FractionalType): ...


class DoubleType(FractionalType): ...


class ByteType(IntegralType):
    _simple = "tinyint"


class ShortType(IntegralType):
    _simple = "smallint"


class IntegerType(IntegralType):
    _simple = "int"


class LongType(IntegralType):
    _simple = "bigint"


class NullType(DataType):
    @classmethod
    def typeName(cls) -> str:
        return "void"


class TimestampNTZType(DataType):
    @classmethod
    def typeName(cls) -> str:
        return "timestamp_ntz"


class DayTimeIntervalType(DataType):
    _simple = "interval day to second"

    def jsonValue(self) -> str:
        return self._simple


class YearMonthIntervalType(DataType):
    _simple = "interval year to month"

    def jsonValue(self) -> str:
        return self._simple


class DecimalType(FractionalType):
    def __init__(self, precision: int = 10, scale: int = 0) -> None:
        self.precision = int(precision)
        self.scale = int(scale)

    def simpleString(self) -> str:
        return f"decimal({self.precision},{self.scale})"

    def jsonValue(self) -> str:
        return self.simpleString()

    def __repr__(self) -> str:
        return f"DecimalType({self.precision},{self.scale})"


class ArrayType(DataType):
    def __init__(self, elementType: DataType, containsNull: bool = True) -> None:
        self.elementType = elementType
        self.containsNull = containsNull

    def simpleString(self) -> str:
        return f"array<{self.elementType.simpleString()}>"

    def jsonValue(self) -> dict[str, Any]:
        return {"type": "array", "elementType": self.elementType.jsonValue(), "containsNull": self.containsNull}

    def _sql(self) -> str:
        return f"array<{self.elementType._sql()}>"

    def _members(self) -> list[tuple[str, DataType, str]]:
        return [("element", self.elementType, _note("containsNull", self.containsNull))]


class MapType(DataType):
    def __init__(self, keyType: DataType, valueType: DataType, valueContainsNull: bool = True) -> None:
        self.keyType = keyType
        self.valueType = valueType
        self.valueContainsNull = valueContainsNull

    def simpleString(self) -> str:
        return f"map<{self.keyType.simpleString()},{self.valueType.simpleString()}>"

    def jsonValue(self) -> dict[str, Any]:
        types = {"keyType": self.keyType.jsonValue(), "valueType": self.valueType.jsonValue()}
        return {"type": "map", **types, "valueContainsNull": self.valueContainsNull}

    def _sql(self) -> str:
        return f"map<{self.keyType._sql()},{self.valueType._sql()}>"

    def _members(self) -> list[tuple[str, DataType, str]]:
        note = _note("valueContainsNull", self.valueContainsNull)
        return [("key", self.keyType, ""), ("value", self.valueType, note)]


class StructField(DataType):
    def __init__(
        self, name: str, dataType: DataType, nullable: bool = True, metadata: dict[str, Any] | None = None
    ) -> None:
        self.name = name
        self.dataType = dataType
        self.nullable = nullable
        self.metadata = metadata or {}

    def simpleString(self) -> str:
        return f"{self.name}:{self.dataType.simpleString()}"

    def jsonValue(self) -> dict[str, Any]:
        kind = self.dataType.jsonValue()
        return {"name": self.name, "type": kind, "nullable": self.nullable, "metadata": self.metadata}

    def __repr__(self) -> str:
        return f"StructField({self.name!r}, {self.dataType!r}, {self.nullable})"


class StructType(DataType):
    def __init__(self, fields: Iterable[StructField] | None = None) -> None:
        self.fields = list(fields or ())

    @classmethod
    def fromJson(cls, value: dict[str, Any]) -> StructType:
        return cls(
            StructField(one["name"], _from_json(one["type"]), one["nullable"], one.get("metadata"))
            for one in value["fields"]
        )

    @classmethod
    def fromDDL(cls, ddl: str) -> StructType:
        """Reads `id INT, name STRING` or `struct<id: int, name: string>`."""
        parsed = _parse(ddl)
        if not isinstance(parsed, StructType):
            raise InvalidError(f"the schema '{ddl}' names no columns")
        return parsed

    def add(
        self, field: str | StructField, data_type: str | DataType | None = None, nullable: bool = True
    ) -> StructType:
        if isinstance(field, str):
            if data_type is None:
                raise ValueError(f"the field '{field}' needs a type")
            field = StructField(field, _parse(data_type), nullable)
        self.fields.append(field)
        return self

    def fieldNames(self) -> list[str]:
        return [field.name for field in self.fields]

    names = property(fieldNames)

    def simpleString(self) -> str:
        return f"struct<{','.join(field.simpleString() for field in self.fields)}>"

    def jsonValue(self) -> dict[str, Any]:
        return {"type": "struct", "fields": [field.jsonValue() for field in self.fields]}

    def treeString(self, maxDepth: int | None = None) -> str:
        return "root\n" + "".join(line for depth, line in _tree(self, 0) if not maxDepth or depth < maxDepth)

    def toDDL(self) -> str:
        return ", ".join(f"{quote(field.name)} {field.dataType._sql()}" for field in self.fields)

    def _sql(self) -> str:
        return f"struct<{self.toDDL()}>"

    def _members(self) -> list[tuple[str, DataType, str]]:
        return [(field.name, field.dataType, _note("nullable", field.nullable)) for field in self.fields]

    def __iter__(self) -> Iterator[StructField]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, key: str | int) -> StructField:
        return {field.name: field for field in reversed(self.fields)}[key] if isinstance(key, str) else self.fields[key]


def _note(name: str, value: bool) -> str:
    return f" ({name} = {str(value).lower()})"


def _tree(parent: DataType, depth: int) -> Iterator[tuple[int, str]]:
    for name, member, note in parent._members():
        shown = member.jsonValue()
        yield depth, f"{' |   ' * depth} |-- {name}: {shown if isinstance(shown, str) else shown['type']}{note}\n"
        yield from _tree(member, depth + 1)


def _from_json(value: Any) -> DataType:
    if isinstance(value, str):
        return _parse(value)
    if value["type"] == "array":
        return ArrayType(_from_json(value["elementType"]), value["containsNull"])
    if value["type"] == "map":
        return MapType(_from_json(value["keyType"]), _from_json(value["valueType"]), value["valueContainsNull"])
    return StructType.fromJson(value)


_PLAIN = (
    *(BooleanType, ByteType, ShortType, IntegerType, LongType, FloatType, DoubleType),
    *(StringType, BinaryType, DateType, TimestampType, TimestampNTZType, NullType),
)
_BY_NAME: dict[str, type[DataType]] = {
    **{name: kind for kind in _PLAIN for name in (kind.typeName(), kind().simpleString())},
    **{"real": FloatType, "varchar": StringType, "timestamp_ltz": TimestampType},
}


def _parse(text: str | DataType) -> DataType:
    """A type, or a list of columns."""
    if isinstance(text, DataType):
        return text
    parser = _Parser(text)
    is_columns = len(parser.words) > 1 and parser.words[1] not in "<(" and parser.words[0].lower() != "interval"
    parsed = parser.fields() if is_columns else parser.data_type()
    parser.expect("")
    return parsed


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.words: list[str] = re.findall(r"`(?:[^`]|``)*`|\w+|\S", text)

    def next(self) -> str:
        return self.words.pop(0) if self.words else ""

    def take(self, word: str) -> bool:
        found = (self.words[0].lower() if self.words else "") == word
        if found:
            self.next()
        return found

    def expect(self, word: str) -> None:
        if not self.take(word):
            raise InvalidError(f"cannot read the type '{self.text}': expected {repr(word) if word else 'its end'}")

    def fields(self) -> StructType:
        struct = StructType()
        while not struct.fields or self.take(","):
            name = name_parts(self.next())[0]
            self.take(":")
            struct.add(name, self.data_type(), nullable=not (self.take("not") and self.take("null")))
        return struct

    def data_type(self) -> DataType:
        name = self.next().lower()
        if not name.isidentifier():
            raise InvalidError(f"cannot read the type '{self.text}': expected the name of a type")
        if name in ("array", "map", "struct"):
            self.expect("<")
            nested = self.fields() if name == "struct" else self.data_type()
            if name == "map":
                self.expect(",")
                nested = MapType(nested, self.data_type())
            self.expect(">")
            return ArrayType(nested) if name == "array" else nested
        if name == "interval":
            units = [unit for unit in ("year", "day", "to", "month", "second") if self.take(unit)]
            return YearMonthIntervalType() if {"year", "month"} & set(units) else DayTimeIntervalType()
        sizes = []
        if self.take("("):
            while self.words and self.words[0].isdecimal():
                sizes.append(int(self.next()))
                self.take(",")
            self.expect(")")
        if name in ("decimal", "dec", "numeric"):
            return DecimalType(*sizes[:2])
        if name not in _BY_NAME:
            raise UnsupportedError(f"The type '{name}' in '{self.text}'", "docs/sql.md lists the types that are.")
        return _BY_NAME[name]()


if not TYPE_CHECKING:
    __all__ = [*(name for name in dir() if name.endswith("Type")), "Row", "StructField"]
    __getattr__ = missing_from("types")
