"""What the reader and the writer share: a format, options and paths."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any, TypeVar

from bucketry import InvalidError
from bucketry.options import Location
from bucketry.spark.errors import Subset, UnsupportedError

Self = TypeVar("Self", bound="WithOptions")


def spelled(value: object) -> str:
    """A value as Spark's text, which is how it keeps every option and setting."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def location(path: Location) -> str:
    """Spark never takes a path for a table's name, so it must have a slash."""
    text = os.fspath(path)
    if not text:
        raise InvalidError("the path is empty")
    return text if "://" in text or text.startswith("file:") else os.path.abspath(text)


class WithOptions(Subset):
    def __init__(self) -> None:
        self._format = "parquet"
        self._options: dict[str, tuple[str, str]] = {}

    def format(self: Self, source: str) -> Self:
        self._format = source.lower()
        return self

    def option(self: Self, key: str, value: Any) -> Self:
        if value is not None:
            self._options[key.lower()] = (key, spelled(value))
        return self

    def options(self: Self, **options: Any) -> Self:
        for key, value in options.items():
            self.option(key, value)
        return self

    def _option(self, *names: str) -> str | None:
        """The value of an option that has any of these names, in any case."""
        return next((self._options[name.lower()][1] for name in names if name.lower() in self._options), None)

    def _flag(self, name: str) -> bool:
        value = (self._option(name) or "false").lower()
        if value not in ("true", "false"):
            raise InvalidError(f"the option {name} must be true or false, not '{value}'")
        return value == "true"

    def _check_options(self, doing: str, known: Collection[str]) -> None:
        """`known` holds names, and `name=value` for an option of which only that value is supported."""
        allowed = {one.lower() for one in known}
        for name, (typed, value) in self._options.items():
            if name not in allowed and f"{name}={value.lower()}" not in allowed:
                raise UnsupportedError(f"The option '{typed}' for {doing}", f"These are: {', '.join(known)}")
