"""Every join is spelled with `ON`, so that its columns are chosen here, by Spark's rules."""

from __future__ import annotations

from collections.abc import Sequence

from bucketry import InvalidError
from bucketry.spark._attribute import Attribute, Reach, Scope
from bucketry.spark._expression import Expression, Reference
from bucketry.spark._step import SELECTABLE, Step

_KINDS = {
    **dict.fromkeys(("inner", "cross"), "INNER"),
    **dict.fromkeys(("left", "leftouter"), "LEFT"),
    **dict.fromkeys(("right", "rightouter"), "RIGHT"),
    **dict.fromkeys(("outer", "full", "fullouter"), "FULL"),
    **dict.fromkeys(("semi", "leftsemi"), "LEFT SEMI"),
    **dict.fromkeys(("anti", "leftanti"), "LEFT ANTI"),
}


def join(left: Step, right: Step, how: str, names: Sequence[str], condition: Expression | None) -> Step:
    """Joins on the columns that `names` lists, on a condition, or on nothing."""
    kind = _KINDS.get(how.lower().replace("_", ""))
    if kind is None:
        raise InvalidError(f"'{how}' is not a type of join. They are: {', '.join(_KINDS)}")
    lefts = _side(left, "bucketry_left", may_be_missing=kind in ("RIGHT", "FULL"))
    rights = _side(right, "bucketry_right", may_be_missing=kind in ("LEFT", "FULL"))
    # In a self-join, both sides descend from the same columns.
    for attribute in rights:
        attribute.renumber()
    scope = Scope({**lefts, **rights}, left.name_of, SELECTABLE)
    pairs = [(_key(left, lefts, name, "left"), _key(right, rights, name, "right")) for name in names]
    on = " AND ".join(f"{lefts[mine]} = {rights[theirs]}" for mine, theirs in pairs)
    on = on or (scope.sql(condition.sql) if condition else "true")

    keys = [_merged(kind, mine, theirs, scope.columns) for mine, theirs in pairs]
    kept = lefts if kind in ("LEFT SEMI", "LEFT ANTI") else scope.columns
    leading = {attribute for attribute, _ in keys}
    selection = keys + [(attribute, sql) for attribute, sql in kept.items() if attribute not in leading]
    # The right side's own step knows its hidden columns by their old numbers.
    used = {one.parent.number for one in rights if one.parent and one.reach is not Reach.VISIBLE} | scope.numbers_used
    tail = f"FROM {left.name} AS bucketry_left {kind} JOIN {right.name} AS bucketry_right ON {on}"
    return Step(left.lake, selection, tail, [left, right], used)


def _side(step: Step, alias: str, may_be_missing: bool) -> dict[Attribute, str]:
    columns = {attribute: f"{alias}.{sql}" for attribute, sql in step.passed_on(SELECTABLE)}
    for attribute in columns:
        attribute.nullable |= may_be_missing
    return columns


def _key(step: Step, columns: dict[Attribute, str], name: str, side: str) -> Attribute:
    try:
        return Scope(columns, step.name_of, [Reach.VISIBLE]).get(Reference((name,)))[0]
    except InvalidError as error:
        raise InvalidError(f"on the {side} side of the join, {error}") from None


def _merged(kind: str, left: Attribute, right: Attribute, columns: dict[Attribute, str]) -> tuple[Attribute, str]:
    """The one column that a pair of keys becomes. Whichever of them is not that column is hidden."""
    shown = {"RIGHT": right, "FULL": Attribute(left.name)}.get(kind, left)
    for attribute in {left, right} - {shown}:
        attribute.reach = Reach.JOIN_KEY
    return shown, columns.get(shown, f"coalesce({columns[left]}, {columns[right]})")
