"""Draws rows as Spark's `show` does, or as an HTML table. One row beyond the limit tells that there are more."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import Optional

Rows = Sequence[Sequence[Optional[str]]]

_ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\r", "\t": "\\t", "\f": "\\f", "\b": "\\b", "\v": "\\v", "\a": "\\a"})
_NARROWEST = 3


def text(names: Sequence[str], rows: Rows, limit: int, truncate: int = 0, vertical: bool = False) -> str:
    """`truncate` cuts cells to that many characters and, unless it is 0, aligns them on the right."""
    header = [name.translate(_ESCAPES) for name in names]
    body = [[_cell(value, truncate) for value in row] for row in rows[:limit]]
    if vertical and not body:
        return "(0 rows)"
    lines = _records(header, body) if vertical else _table(header, body, on_right=truncate > 0)
    return "\n".join([*lines, _footer(rows, limit)])


def html(names: Sequence[str], rows: Rows, limit: int) -> str:
    from html import escape

    def line(tag: str, cells: Sequence[str | None]) -> str:
        shown = ("<i>NULL</i>" if cell is None else escape(cell) for cell in cells)
        return "<tr>" + "".join(f'<{tag} style="white-space: pre-wrap">{cell}</{tag}>' for cell in shown) + "</tr>"

    body = "".join(line("td", row) for row in rows[:limit])
    return f"<table><thead>{line('th', names)}</thead><tbody>{body}</tbody></table>{_footer(rows, limit)}"


def _footer(rows: Rows, limit: int) -> str:
    return f"only showing top {limit} {'row' if limit == 1 else 'rows'}" if len(rows) > limit else ""


def _cell(value: str | None, truncate: int) -> str:
    shown = "NULL" if value is None else value.translate(_ESCAPES)
    if 0 < truncate < len(shown):
        return shown[:truncate] if truncate <= len("...") else shown[: truncate - len("...")] + "..."
    return shown


def _width(cell: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in cell)


def _widest(cells: Sequence[str]) -> int:
    return max([_NARROWEST, *map(_width, cells)])


def _padded(cell: str, width: int, on_right: bool = False) -> str:
    padding = " " * (width - _width(cell))
    return padding + cell if on_right else cell + padding


def _table(header: list[str], body: list[list[str]], on_right: bool) -> list[str]:
    widths = [_widest(column) for column in zip(header, *body)]
    rule = "+" + "+".join("-" * width for width in widths) + "+"
    top, *rest = (
        "|" + "|".join(_padded(cell, width, on_right) for cell, width in zip(row, widths)) + "|"
        for row in (header, *body)
    )
    return [rule, top, rule, *rest, rule]


def _records(header: list[str], body: list[list[str]]) -> list[str]:
    left, right = _widest(header), _widest([cell for row in body for cell in row])
    lines = []
    for number, row in enumerate(body):
        lines.append(f"-RECORD {number}".ljust(left + right + 5, "-"))
        lines.extend(f" {_padded(name, left)} | {_padded(cell, right)} " for name, cell in zip(header, row))
    return lines
