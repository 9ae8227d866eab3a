"""A DataFrame's columns, and how a reference finds one by Spark's rules."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterator, Sequence

from bucketry import InvalidError
from bucketry.spark._expression import Expression, Parts, Reference, Unnamed
from bucketry.spark._text import literal

_numbers = itertools.count()


class Reach(enum.Enum):
    """What can refer to a column."""

    VISIBLE = enum.auto()
    JOIN_KEY = enum.auto()
    """The copy of a key that a join by name leaves out. `right.id` still finds it."""
    DROPPED = enum.auto()
    """Left out by a projection. A filter or a sort still finds it."""


class Attribute:
    """A column of one step. Passing it on makes another, so that `df.id` can tell the sides of a self-join apart."""

    __slots__ = ("name", "nullable", "number", "origin", "parent", "qualifier", "reach")

    def __init__(self, name: str, nullable: bool = True, qualifier: tuple[str, ...] = ()) -> None:
        self.name = name
        self.nullable = nullable
        self.qualifier = qualifier
        self.reach = Reach.VISIBLE
        self.parent: Attribute | None = None
        # The origin is shared by all that descend from one column. The number is too, until a join copies them.
        self.origin = self.number = next(_numbers)

    def passed_on(self, reach: Reach | None = None) -> Attribute:
        child = Attribute(self.name, self.nullable, self.qualifier)
        child.parent, child.origin, child.number, child.reach = self, self.origin, self.number, reach or self.reach
        return child

    @property
    def reference(self) -> Reference:
        """Means this very column, whatever others share its name."""
        return Reference((self.name,), (self,))

    def renumber(self) -> None:
        self.number = next(_numbers)

    def distance_from(self, ancestor: Attribute) -> float:
        steps, current = 0, self
        while current is not ancestor:
            if current.parent is None:
                return float("inf")
            steps, current = steps + 1, current.parent
        return steps

    def __str__(self) -> str:
        return ".".join((*self.qualifier[-1:], self.name))


class Scope:
    """The columns that an expression may use, each with its SQL."""

    def __init__(self, columns: dict[Attribute, str], name_of: Callable[[str], str], reach: Sequence[Reach]) -> None:
        self.columns = columns
        self.used: set[Attribute] = set()
        self.numbers_used: set[int] = set()
        self._name_of = name_of
        self._reach = reach
        self._by_name: dict[str, list[Attribute]] = {}
        for attribute in columns:
            self._by_name.setdefault(attribute.name.lower(), []).append(attribute)

    def sql(self, parts: Parts) -> str:
        return "".join(part if isinstance(part, str) else self._sql(part) for part in parts)

    def use(self, attribute: Attribute) -> str:
        self.used.add(attribute)
        if attribute.reach is not Reach.VISIBLE:
            self.numbers_used.add(attribute.number)
        return self.columns[attribute]

    def output(self, expression: Expression) -> tuple[Attribute, str]:
        """The column that selecting an expression gives, and its SQL."""
        name, sql, reference = expression.alias, self.sql(expression.sql), expression.reference
        if name is None and reference and (found := self.find(reference)):
            name = reference.names[-1]
            if not found[1]:
                attribute = found[0].passed_on(Reach.VISIBLE)
                attribute.name = name
                return attribute, sql
        nullable = any(not isinstance(part, Reference) or self._is_nullable(part) for part in expression.nulls)
        return Attribute(self.name(expression.name) if name is None else name, nullable), sql

    def name(self, parts: Parts) -> str:
        return "".join(part if isinstance(part, str) else self._name(part) for part in parts)

    def star(self, reference: Reference) -> list[Attribute]:
        """The columns of `*`, `alias.*` or `df["*"]`."""
        if reference.bound:
            return [self.get(one.reference)[0] for one in reference.bound]
        reach = (Reach.VISIBLE, Reach.JOIN_KEY) if reference.names else (Reach.VISIBLE,)
        found = [one for one in self.columns if one.reach in reach and _is_qualified(one, reference.names)]
        # A join's hidden key stands where the visible one does: first.
        return sorted(found, key=lambda one: one.reach is Reach.VISIBLE)

    def get(self, reference: Reference) -> tuple[Attribute, tuple[str, ...]]:
        """The column that a reference means, and the fields after it."""
        found = self.find(reference)
        if found is None:
            known = ", ".join(str(one) for one in self.columns if one.reach is Reach.VISIBLE)
            owner = " of another DataFrame" if reference.bound else ""
            raise InvalidError(f"cannot resolve the column '{'.'.join(reference.names)}'{owner}. There are: {known}")
        return found

    def find(self, reference: Reference) -> tuple[Attribute, tuple[str, ...]] | None:
        for candidates, fields in self._candidates(reference):
            # Of the dropped columns of a name, the one dropped last comes first.
            if len({one.number for one in candidates}) > 1 and candidates[0].reach is not Reach.DROPPED:
                raise InvalidError(
                    f"the column '{'.'.join(reference.names)}' is ambiguous: it could be "
                    f"{' or '.join(map(str, candidates))}. Give each side of the join an alias(), and put it in front."
                )
            if candidates:
                return candidates[0], fields
        return None

    def _candidates(self, reference: Reference) -> Iterator[tuple[list[Attribute], tuple[str, ...]]]:
        """Groups of columns that fit equally well, the best first."""
        if reference.bound:
            yield self._nearest(reference), ()
            return
        names = reference.names
        for reach, at in itertools.product(self._reach, reversed(range(len(names)))):
            named = self._by_name.get(names[at].lower(), ())
            yield [one for one in named if one.reach is reach and _is_qualified(one, names[:at])], names[at + 1 :]

    def _nearest(self, reference: Reference) -> list[Attribute]:
        (wanted,) = reference.bound
        related = [one for one in self.columns if one.origin == wanted.origin and one.reach in self._reach]
        if len(related) < 2:
            return related
        ranks = [(one.distance_from(wanted), self._reach.index(one.reach)) for one in related]
        nearest = [one for one, rank in zip(related, ranks) if rank == min(ranks)]
        return [nearest[reference.side]] if reference.side is not None and len(nearest) == 2 else nearest

    def _sql(self, part: Reference | Unnamed) -> str:
        assert isinstance(part, Reference)
        if part.is_star:
            return ", ".join(map(self.use, self.star(part)))
        if part.typed is not None and self.find(part) is None:
            return part.typed
        attribute, fields = self.get(part)
        # The space keeps the name apart from a keyword before it.
        return " " + self.use(attribute) + "".join(f"[{literal(field)}]" for field in fields)

    def _name(self, part: Reference | Unnamed) -> str:
        if isinstance(part, Unnamed):
            return self._name_of(self.sql(part.sql))
        if part.is_star:
            return ", ".join(one.name for one in self.star(part))
        found = self.find(part)
        return ".".join(part.names[-1 - len(found[1]) :]) if found else self._name_of(self._sql(part))

    def _is_nullable(self, reference: Reference) -> bool:
        found = None if reference.is_star else self.find(reference)
        return found is None or found[0].nullable or bool(found[1])


def _is_qualified(attribute: Attribute, qualifier: tuple[str, ...]) -> bool:
    own = attribute.qualifier[-len(qualifier) :] if qualifier else ()
    return [part.lower() for part in own] == [part.lower() for part in qualifier]
