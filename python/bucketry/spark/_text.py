"""Writes names and values as SQL, and splits users' SQL into tokens. Nothing else puts users' text into a query."""

from __future__ import annotations

import datetime as dt
import math
import re
from decimal import Decimal
from typing import Any, NamedTuple

from bucketry import InvalidError

_NAME = r"(?:`(?:[^`]|``)*`|[^\W\d]\w*)"
_TOKEN = re.compile(
    rf"""(?P<hint>/\*\+.*?\*/)
    |(?P<space>\s+|--[^\n]*|/\*.*?\*/)
    |(?P<string>[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
    |(?P<number>\d[\w.]*)
    |(?P<name>{_NAME}(?:\.{_NAME})*)
    |(?P<symbol>::|.)""",
    re.VERBOSE | re.DOTALL,
)
_PART = re.compile(r"`((?:[^`]|``)*)`|([^.`]+)")


class Token(NamedTuple):
    kind: str
    text: str
    """With one space in front where the SQL had spaces or comments."""

    @property
    def word(self) -> str:
        return self.text.lstrip().upper()


def tokens(sql: str) -> list[Token]:
    """The tokens of one statement or expression, without comments or a final semicolon. A dotted name is one."""
    found: list[Token] = []
    gap, depth = "", 0
    for match in _TOKEN.finditer(sql):
        if match.lastgroup == "space":
            gap = " "
            continue
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if depth < 0 or match[0] in "'\"`":
            raise InvalidError(f"syntax error: unmatched {match[0]} in: {sql}")
        found.append(Token(str(match.lastgroup), gap + match[0]))
        gap = ""
    while found and found[-1].word == ";":
        found.pop()
    if depth or not found or any(token.word == ";" for token in found):
        raise InvalidError(f"syntax error: expected one whole statement or expression, not: {sql}")
    return found


def name_parts(name: str) -> tuple[str, ...]:
    """Splits a name at the dots that stand outside back quotes."""
    parts = list(_PART.finditer(name))
    if not parts or ".".join(part[0] for part in parts) != name:
        raise InvalidError(f"'{name}' is not a name. Put one that holds a dot in back quotes.")
    return tuple(part[2] or part[1].replace("``", "`") for part in parts)


def quote(*parts: str) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def literal(value: Any) -> str:
    """A value as SQL of the type that PySpark's `lit` gives it."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    if isinstance(value, int):
        return _number(str(int(value)))
    if isinstance(value, float):
        return _number(f"{float(value)!r}D") if math.isfinite(value) else f"double('{Decimal(value)}')"
    if isinstance(value, Decimal) and value.is_finite():
        return _number(f"{value:f}BD")
    if isinstance(value, (bytes, bytearray)):
        return f"X'{value.hex().upper()}'"
    if isinstance(value, dt.datetime):
        return f"TIMESTAMP '{in_utc(value).isoformat(' ')}'"
    if isinstance(value, dt.date):
        return f"DATE '{value.isoformat()}'"
    if isinstance(value, dt.timedelta):
        return f"INTERVAL '{value // dt.timedelta(microseconds=1)} microseconds'"
    if isinstance(value, (list, tuple)):
        return f"array({', '.join(map(literal, value))})"
    if type(value).__module__ == "numpy":
        return literal(value.tolist())
    raise TypeError(f"a {type(value).__name__} cannot be a literal: {value!r}")


def in_utc(moment: dt.datetime) -> dt.datetime:
    """PySpark takes a time with no zone to be in the machine's, whatever the session's is."""
    return dt.datetime.astimezone(moment, dt.timezone.utc)


def _number(text: str) -> str:
    # Two minus signs in a row would start a comment.
    return f"({text})" if text.startswith("-") else text
