"""A session's hold on the lake: where plans start, and the state that they depend on."""

from __future__ import annotations

import itertools
import json
import re
import weakref
from collections.abc import Sequence
from typing import Any

from bucketry import InvalidError, Lake, Result
from bucketry.spark._attribute import Attribute
from bucketry.spark._step import Step, sql_names
from bucketry.spark._text import Token, literal, name_parts, quote
from bucketry.spark.types import StructType

HELD_PREFIX = "bucketry_rows_"
_numbers = itertools.count()


def schema_of(result: Result) -> StructType:
    return StructType.fromJson(json.loads(result.frame.schema_json()))


def table_name(name: str) -> tuple[str, ...]:
    parts = name_parts(name.strip())
    return parts[1:] if len(parts) == 3 and parts[0].lower() == "spark_catalog" else parts


def table_target(parts: Sequence[str]) -> str:
    """A table as `Lake`'s methods take it. Names ignore case, but a target that ends in `.parquet` is a path."""
    return re.sub(r"\.parquet$", ".PARQUET", ".".join(parts))


class Engine:
    def __init__(self, lake: Lake) -> None:
        self._lake: Lake | None = lake
        self.database = "default"
        self.views: dict[str, Step] = {}
        """The temporary views that DataFrames made, by their names in lower case."""
        self._unused: list[str] = []

    @property
    def lake(self) -> Lake:
        if self._lake is None:
            raise InvalidError("the session has been stopped")
        # Not in the finalizer itself, which may run on any thread and in the middle of another call.
        while self._unused:
            self._lake.sql(f"DROP VIEW IF EXISTS {self._unused.pop()}")
        return self._lake

    def stop(self) -> None:
        self._lake = None
        self.views.clear()

    def rows(self, statement: str) -> list[list[str | None]]:
        """A small result as text."""
        return self.lake.sql(statement).frame.strings(1 << 31)

    def is_temporary(self, name: str) -> bool:
        listed = self.rows(f"SHOW VIEWS IN default LIKE {literal(name)}")
        return any(row[1] == name.lower() and row[2] == "true" for row in listed)

    def scan(self, source: str, qualifier: tuple[str, ...] = ()) -> Step:
        """All columns of a table, a view or a path."""
        names = self.lake.sql(f"SELECT * FROM {source}").columns
        selection = [(Attribute(name, True, qualifier), f"bucketry_source.{quote(name)}") for name in names]
        return Step(self.lake, selection, f"FROM {source} AS bucketry_source")

    def table(self, name: str) -> Step:
        parts = table_name(name)
        if len(parts) == 1 and parts[0].lower() in self.views:
            return self.views[parts[0].lower()].alias(parts)
        # The table stays the same one after a later USE.
        if len(parts) == 1 and not self.is_temporary(parts[0]):
            parts = (self.database, *parts)
        return self.scan(quote(*parts), parts)

    def hold(self, source: Any, attributes: Sequence[Attribute] | None = None, **options: Any) -> Step:
        """Reads rows now, and keeps them for as long as a DataFrame needs them.

        If `attributes` are given, the source's columns must have their `sql_names`.
        """
        view = f"{HELD_PREFIX}{next(_numbers)}"
        self.lake.register(view, source, **options)
        if attributes is None:
            step = self.scan(view)
        else:
            step = Step(self.lake, list(zip(attributes, map(quote, sql_names(attributes)))), f"FROM {view}")
        weakref.finalize(step, self._unused.append, view)
        return step

    def query(self, words: list[Token]) -> Step:
        """A query keeps the temporary views that it names as they are now, so that it may go on to replace one."""
        text = "".join(word.text for word in words)
        attributes = [Attribute(name) for name in self.lake.sql(text).columns]
        names = [quote(name) for name in sql_names(attributes)]
        source = f"({text}) AS bucketry_source({', '.join(names)})"
        views = {name: self.views[name] for name in _sources(words) if name in self.views}
        if views:
            bound = ", ".join(f"{quote(name)} AS ({step.renamed(step.name)})" for name, step in views.items())
            source = f"(WITH {bound} SELECT * FROM {source})"
        return Step(self.lake, list(zip(attributes, names)), f"FROM {source}", list(views.values()))

    def create_view(self, name: str, step: Step, replace: bool) -> None:
        parts = name_parts(name)
        self.lake.sql(f"CREATE {'OR REPLACE' if replace else ''} TEMPORARY VIEW {quote(*parts)} AS {step.query()}")
        self.views[parts[0].lower()] = step

    def run(self, words: list[Token]) -> Result:
        """Runs a statement that is not a query, and notes what it did to the session."""
        result = self.lake.sql("".join(word.text for word in words))
        verb, rest = words[0].word, [word for word in words[1:] if word.word not in ("OR", "REPLACE", "IF", "EXISTS")]
        if verb == "USE":
            self.database = _name(rest[-1]).rpartition(".")[2]
        elif verb == "DROP" and rest[0].word in ("VIEW", "TABLE"):
            self.views.pop(_name(rest[1]), None)
        elif verb == "CREATE" and rest[0].word in ("TEMP", "TEMPORARY"):
            self.views.pop(_name(rest[2]), None)
        return result


def _name(token: Token) -> str:
    return ".".join(name_parts(token.text.lstrip())).lower()


def _sources(words: list[Token]) -> set[str]:
    """The names that a query may be reading from, without those of its own `WITH`."""
    read, defined = set(), set()
    for at, word in enumerate(words):
        if word.kind == "name" and words[at - 1].word in ("FROM", "JOIN", "TABLE", ",", "("):
            read.add(_name(word))
        following = [later.word for later in words[at + 1 : at + 3]]
        if word.kind == "name" and (following == ["AS", "("] or following[:1] == ["("]):
            defined.add(_name(word))
    return read - defined
