"""PySpark's `Row`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class Row(tuple[Any, ...]):
    """A tuple whose values are also found by name. `Row("a", "b")` makes rows with those names when it is called."""

    __fields__: list[str]

    def __new__(cls, *values: Any, **named: Any) -> Row:
        if values and named:
            raise ValueError("a Row takes values or named values, not both")
        return named_row(list(named), named.values()) if named else tuple.__new__(cls, values)

    def __call__(self, *values: Any) -> Row:
        if len(values) > len(self):
            raise ValueError(f"{self} has no names for {len(values)} values")
        return named_row(list(self), values)

    def asDict(self, recursive: bool = False) -> dict[str, Any]:
        return dict(zip(self.__fields__, map(_plain, self) if recursive else self))

    def __contains__(self, item: object) -> bool:
        return item in self.__fields__ if hasattr(self, "__fields__") else super().__contains__(item)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self.__fields__:
            raise ValueError(f"the row has no field '{key}'")
        return super().__getitem__(self.__fields__.index(key))

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("__fields__", ()):
            raise AttributeError(f"the row has no field '{name}'")
        return self[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return (named_row, (self.__fields__, tuple(self))) if hasattr(self, "__fields__") else (Row, tuple(self))

    def __repr__(self) -> str:
        if not hasattr(self, "__fields__"):
            return f"<Row({', '.join(map(repr, self))})>"
        return f"Row({', '.join(f'{name}={value!r}' for name, value in zip(self.__fields__, self))})"


def named_row(names: list[str], values: Iterable[Any]) -> Row:
    row = tuple.__new__(Row, values)
    row.__fields__ = names
    return row


def _plain(value: Any) -> Any:
    if isinstance(value, Row):
        return value.asDict(recursive=True)
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value
