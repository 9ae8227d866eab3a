"""An expression is SQL with holes for its columns, which are filled once it is known which DataFrame it is used on.

The SQL is a flat tuple, so that no length of chain makes Python recurse.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Union

from bucketry.spark._text import Token, name_parts, tokens

if TYPE_CHECKING:
    from bucketry.spark._attribute import Attribute


class Reference(NamedTuple):
    """A hole for a column."""

    names: tuple[str, ...]
    """Any qualifiers, the column and any fields."""
    bound: tuple[Attribute, ...] = ()
    """The column of `df.name`, or those of `df["*"]`."""
    is_star: bool = False
    side: int | None = None
    """The side of a join to take if both have the column, as in `df.id == df.id`."""
    typed: str | None = None
    """A word of the user's own SQL, which may not be a column at all."""


class Unnamed(NamedTuple):
    """In a name, the user's own SQL. Only the engine knows what Spark calls it."""

    sql: Parts


Part = Union[str, Reference, Unnamed]
Parts = tuple[Part, ...]

NEVER: Parts = ()
MAYBE: Parts = ("maybe",)


class Expression(NamedTuple):
    sql: Parts
    """It needs no further parentheses to be an operand."""
    name: Parts
    """What Spark calls the column."""
    nulls: Parts = MAYBE
    """The columns whose nulls make it null, with a string if it can be null without them."""
    operator: str | None = None
    """The outermost operator or special form."""
    alias: str | None = None
    order: str | None = None

    @property
    def reference(self) -> Reference | None:
        """The hole, if that is all there is."""
        return self.sql[0] if len(self.sql) == 1 and isinstance(self.sql[0], Reference) else None

    @property
    def direction(self) -> str:
        return self.order or "ASC NULLS FIRST"


def column(reference: Reference) -> Expression:
    return Expression((reference,), (reference,), (reference,))


def named_column(name: str) -> Expression:
    if name == "*" or name.endswith(".*"):
        return column(Reference(name_parts(name)[:-1], is_star=True))
    return column(Reference(name_parts(name)))


def joined(separator: str, items: Iterable[Parts]) -> Parts:
    return tuple(part for item in items for part in (separator, *item))[1:]


def _filled(pattern: str, items: Sequence[Parts]) -> Parts:
    first, *rest = pattern.split("{}")
    return (first, *(part for item, text in zip(items, rest) for part in (*item, text)))


def form(sql: str, name: str, *operands: Expression, nulls: Parts | None = None) -> Expression:
    """Puts operands in place of each `{}` of two patterns. By default the result is null where an operand is."""
    if nulls is None:
        nulls = tuple(part for operand in operands for part in operand.nulls)
    return Expression(
        _filled(sql, [operand.sql for operand in operands]),
        _filled(name, [operand.name for operand in operands]),
        nulls,
    )


def listed(operands: Sequence[Expression]) -> Expression:
    """Operands with commas between them, as one."""
    holes = ", ".join(["{}"] * len(operands))
    return form(holes, holes, *operands)


def call(function: str, *arguments: Expression, name: str | None = None, nulls: Parts | None = None) -> Expression:
    return form(f"{function}({{}})", f"{name or function}({{}})", listed(arguments), nulls=nulls)


_CHAINS = ({"AND"}, {"OR"}, {"+", "-"}, {"*", "/", "%"})


def binary(left: Expression, operator: str, right: Expression, nulls: Parts | None = None) -> Expression:
    pattern = f"({{}} {operator} {{}})"
    # A chain such as a | b | c loses its inner parentheses, since SQL may nest only 100 deep.
    if any({left.operator, operator} <= chain for chain in _CHAINS):
        left = left._replace(sql=left.sql[1:-1])
    return form(pattern, pattern, left, right, nulls=nulls)._replace(operator=operator)


_BEFORE_VALUES = {
    *("AND", "OR", "NOT", "IS", "LIKE", "ILIKE", "RLIKE", "REGEXP", "DIV", "BETWEEN", "FROM", "ESCAPE"),
    *("CASE", "WHEN", "THEN", "ELSE", "DISTINCT", "BY"),
}
_ENDINGS = {"END", "NULL", "NULLS", "TRUE", "FALSE", "UNKNOWN"}


def parsed(sql: str) -> Expression:
    """The user's own SQL. Only its names and its alias are picked out: the engine parses the rest."""
    words, alias = _without_alias(tokens(sql))
    if words[-1].word == "*" and len(words) in (1, 3):
        return named_column("".join(word.text.strip() for word in words))
    parts: list[Part] = []
    subquery, depth = None, 0
    for at, token in enumerate(words):
        depth += {"(": 1, ")": -1}.get(token.word, 0)
        if subquery is None and token.word in ("SELECT", "WITH"):
            subquery = depth
        elif subquery is not None and depth < subquery:
            subquery = None
        # A name in a subquery may be that query's own.
        if subquery is None and _may_be_column(words, at):
            parts.append(Reference(name_parts(token.text.lstrip()), typed=token.text))
        else:
            parts.append(token.text)
    if len(parts) == 1 and isinstance(parts[0], Reference):
        return column(parts[0])._replace(alias=alias)
    whole = ("(", *parts, ")")
    return Expression(whole, (Unnamed(whole),), alias=alias)


def _without_alias(words: list[Token]) -> tuple[list[Token], str | None]:
    if len(words) < 2 or words[-1].kind != "name":
        return words, None
    before, alias = words[-2], name_parts(words[-1].text.lstrip())[-1]
    if before.word == "AS" and len(words) > 2:
        return words[:-2], alias
    is_keyword = words[-1].word in _ENDINGS or any(token.word == "INTERVAL" for token in words[-5:])
    return (words[:-1], alias) if _ends_value(before) and not is_keyword else (words, None)


def _ends_value(token: Token) -> bool:
    return token.word in (")", "]") or (token.kind != "symbol" and token.word not in _BEFORE_VALUES)


def _may_be_column(words: list[Token], at: int) -> bool:
    """Not a function, a type, a field, the unit of an interval or the END of a CASE."""
    nothing = Token("symbol", "")
    before, after = words[at - 1] if at else nothing, words[at + 1] if at + 1 < len(words) else nothing
    return (
        words[at].kind == "name"
        and not (before.word in ("AS", "::", ".") or before.kind in ("number", "string"))
        and not (after.word == "(" or after.kind == "string")
        and not (at > 1 and words[at - 2].word == "EXTRACT")
        and not (words[at].word == "END" and _ends_value(before))
    )
