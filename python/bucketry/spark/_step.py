"""A DataFrame's plan is a graph of steps. Each is one `SELECT`, and a query lists them in one flat `WITH`.

So SQL never nests, however long the chain. A column that users cannot see is selected only if a later step uses it.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from bucketry import BucketryError, InvalidError, Lake
from bucketry.spark._attribute import Attribute, Reach, Scope
from bucketry.spark._expression import Expression, Parts
from bucketry.spark._text import quote

Selection = list[tuple[Attribute, str]]

SELECTABLE = (Reach.VISIBLE, Reach.JOIN_KEY)
FILTERABLE = (*SELECTABLE, Reach.DROPPED)
# SQL needs a column where a DataFrame may have none.
_PLACEHOLDER = "1 AS `placeholder`"
# An expression without these depends only on its own row, and gives the same value wherever it is repeated.
_NOT_PLAIN = re.compile(r"\b(over|explode|select|rand|random|uuid|shuffle)\b", re.IGNORECASE)
_numbers = itertools.count()


def sql_names(attributes: Sequence[Attribute]) -> list[str]:
    """Each column's name in SQL. That is its own where it can be, which keeps plans readable."""
    counts = Counter(one.name.lower() for one in attributes if one.reach is Reach.VISIBLE)

    def name(at: int, one: Attribute) -> str:
        # To the engine, a name that starts with @ is a variable.
        if one.reach is Reach.VISIBLE and counts[one.name.lower()] == 1 and one.name[:1] not in "@":
            return one.name
        return f"{re.sub('[^0-9A-Za-z]', '_', one.name)}#{at}"

    return [name(at, one) for at, one in enumerate(attributes)]


class Step:
    """`SELECT {head} {selection} {tail}`."""

    def __init__(
        self,
        lake: Lake,
        selection: Selection,
        tail: str,
        inputs: Sequence[Step] = (),
        numbers_used: Iterable[int] = (),
        head: str = "",
    ) -> None:
        self.lake = lake
        self._number = next(_numbers)
        self.name = f"bucketry_step_{self._number}"
        attributes = [attribute for attribute, _ in selection]
        self.columns = dict(zip(attributes, map(quote, sql_names(attributes))))
        self.visible = [one for one in attributes if one.reach is Reach.VISIBLE]
        self._selection, self._head, self._tail = selection, head, tail
        self._inputs, self._numbers_used = inputs, set(numbers_used)
        self._is_plain = False
        """Whether this step only adds, renames or drops columns, so that the next such step can take its place."""
        self._aggregates: dict[Parts, Parts] = {}
        """Where this step aggregates, the column that each aggregate became. A sort may repeat one."""

    def query(self) -> str:
        """The whole query, with the columns under their own names."""
        # The engine takes the spelling of a name from the first SELECT that it meets.
        return self.renamed(f"({self._with()} SELECT * FROM {self.name})")

    def renamed(self, source: str) -> str:
        columns = ", ".join(f"{self.columns[one]} AS {quote(one.name)}" for one in self.visible)
        return f"SELECT {columns or _PLACEHOLDER} FROM {source}"

    def _with(self, numbers_used: Iterable[int] = ()) -> str:
        steps, pending = {self}, [self]
        while pending:
            unseen = set(pending.pop()._inputs) - steps
            steps |= unseen
            pending += unseen
        used = set(numbers_used).union(*(step._numbers_used for step in steps))
        in_order = sorted(steps, key=lambda step: step._number)
        return "WITH " + ",\n".join(f"{step.name} AS ({step._select(used)})" for step in in_order)

    def _select(self, used: set[int]) -> str:
        kept = [(one, sql) for one, sql in self._selection if one.reach is Reach.VISIBLE or one.number in used]
        columns = (sql if sql.strip() == self.columns[one] else f"{sql} AS {self.columns[one]}" for one, sql in kept)
        return f"SELECT {self._head} {', '.join(columns) or _PLACEHOLDER} {self._tail}"

    def scope(self, reach: Sequence[Reach] = SELECTABLE) -> Scope:
        return Scope(self.columns, self.name_of, reach)

    def name_of(self, sql: str) -> str:
        """What the engine calls an expression."""
        try:
            return self.lake.sql(f"{self._with()} SELECT {sql} FROM {self.name}").columns[0]
        except BucketryError:
            # It may be valid only with its GROUP BY. If it is wrong there too, the query says why.
            return sql.strip()

    def then(self, selection: Selection, tail: str = "", scope: Scope | None = None, head: str = "") -> Step:
        return Step(self.lake, selection, f"FROM {self.name} {tail}", [self], scope.numbers_used if scope else (), head)

    def passed_on(self, reach: Sequence[Reach] = FILTERABLE) -> Selection:
        return [(one.passed_on(), sql) for one, sql in self.columns.items() if one.reach in reach]

    def project(self, selection: Selection, scope: Scope | None = None) -> Step:
        """Selects columns, and keeps the rest for filters and sorts."""
        kept = {one.number for one, _ in selection}
        rest = [
            (one.passed_on(Reach.DROPPED if one.reach is Reach.VISIBLE else None), sql)
            for one, sql in self.columns.items()
            if one.number not in kept
        ]
        return self.then(selection + rest, scope=scope)

    def amend(self, selection: Selection, scope: Scope | None = None) -> Step:
        """A projection that keeps every row. A run of them is one step, as planning is slow for many wide ones."""
        step = self.project(selection, scope)
        defined = {self.columns[one]: sql for one, sql in self._selection}
        step._is_plain = not any(_NOT_PLAIN.search(sql) for _, sql in step._selection if sql not in defined)
        operands = [self.columns[one] for one in scope.used] if scope else []
        if self._is_plain and step._is_plain and all(defined[name].strip() == name for name in operands):
            step._selection = [(one, defined.get(sql, sql)) for one, sql in step._selection]
            step._tail, step._inputs = self._tail, self._inputs
            step._numbers_used |= self._numbers_used
        return step

    def filter(self, condition: Expression) -> Step:
        scope = self.scope(FILTERABLE)
        return self.then(self.passed_on(), f"WHERE {scope.sql(condition.sql)}", scope)

    def alias(self, qualifier: tuple[str, ...]) -> Step:
        selection = self.passed_on([Reach.VISIBLE])
        for attribute, _ in selection:
            attribute.qualifier = qualifier
        return self.then(selection)

    def with_keys(self, keys: Sequence[Expression], reach: Sequence[Reach]) -> tuple[Step, list[Attribute]]:
        """A step that has each key as a column with a harmless name, since a hint is a comment and takes only names."""
        scope, selection, chosen = self.scope(reach), self.passed_on(), []
        children = dict(zip(self.columns, (child for child, _ in selection)))
        for key in keys:
            attribute, sql = scope.output(key)
            if attribute.parent and re.fullmatch(r"\w+", attribute.name):
                chosen.append(children[attribute.parent])
            else:
                chosen.append(Attribute("").passed_on(Reach.DROPPED))
                selection.append((chosen[-1], sql))
        scope.numbers_used.update(one.number for one in chosen)
        return self.then(selection, scope=scope), chosen

    def arrange(self, keys: Sequence[Expression], head: str = "", tail: str = "") -> Step:
        """Adds a hint or a clause, in which `{}` stands for the keys. Those of a clause have their directions."""
        keys = [key._replace(sql=self._aggregates.get(key.sql, key.sql)) for key in keys]
        step, chosen = self.with_keys(keys, FILTERABLE)
        names = [step.columns[one] for one in chosen]
        ordered = ", ".join(f"{name} {key.direction}" for name, key in zip(names, keys))
        return step.then(step.passed_on(), tail.format(ordered), head=head.format(", ".join(names)))

    def aggregate(self, keys: Sequence[Expression], values: Sequence[Expression], grouping: str) -> Step:
        """`grouping` is `ROLLUP`, `CUBE` or nothing."""
        own = self.scope()
        step, chosen = self.with_keys(keys, SELECTABLE) if keys else (self, [])
        selection = [(own.output(key)[0], step.columns[one]) for key, one in zip(keys, chosen)]
        for attribute, _ in selection:
            attribute.nullable |= bool(grouping)
        names = ", ".join(dict.fromkeys(sql for _, sql in selection))
        tail = "" if not keys else f"GROUP BY {grouping}({names})" if grouping else f"GROUP BY {names}"
        scope = step.scope()
        computed = [scope.output(value) for value in values]
        step = step.then(selection + computed, tail, scope)
        step._aggregates = {value.sql: (one.reference,) for value, (one, _) in zip(values, computed)}
        return step

    def combine(self, operator: str, other: Step) -> Step:
        """A set operation, which pairs columns by position."""
        if len(self.visible) != len(other.visible):
            raise InvalidError(
                f"{operator} needs the same number of columns on both sides, "
                f"not {len(self.visible)} and {len(other.visible)}"
            )
        selection = self.passed_on([Reach.VISIBLE])
        for (mine, _), theirs in zip(selection, other.visible):
            if operator == "UNION ALL":
                mine.nullable |= theirs.nullable
        right = ", ".join(other.columns[one] for one in other.visible) or _PLACEHOLDER
        return Step(
            self.lake, selection, f"FROM {self.name} {operator} SELECT {right} FROM {other.name}", [self, other]
        )
