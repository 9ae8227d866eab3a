"""The `.txt` files beside this module, and how their lines become queries.

A file holds one expression a line, or one query in `queries.txt`. `--` starts a comment line. `! ` marks a line
that Spark refuses: the tests check the mark, so a misspelt line cannot pass as an error on both sides.
`unsupported.txt` repeats the lines that Spark answers and Bucketry refuses; a line leaves it once it is supported.
`lenient.txt` repeats the lines that Spark refuses and Bucketry answers; a line leaves it once it is refused.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sql.answers import Refusal, Table, in_parallel

FOLDER = Path(__file__).parent
NEW_YORK = "America/New_York"
EACH_ROW = "FROM samples ORDER BY samples.id"
BATCH = 16

# Java's and Rust's math libraries may each be off in the last place.
INEXACT = re.compile(r"(a?(sin|cos|tan)h?|cot|sec|csc|atan2|hypot|cbrt|exp|expm1|ln|log\w*|pow|power)\(")


def read_lines(topic: str) -> list[str]:
    lines = (FOLDER / f"{topic}.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("--")]


UNSUPPORTED = set(read_lines("unsupported"))
LENIENT = set(read_lines("lenient"))


def answered(topic: str) -> list[str]:
    return [line for line in read_lines(topic) if not line.startswith("! ") and line not in UNSUPPORTED]


def refused_by_spark(topic: str) -> list[str]:
    return [line.removeprefix("! ") for line in read_lines(topic) if line.startswith("! ")]


def unsupported(topic: str) -> list[str]:
    return [line for line in read_lines(topic) if line in UNSUPPORTED]


@dataclass(frozen=True)
class Setting:
    """Where a topic's expressions are evaluated."""

    topic: str
    clauses: str = ""
    zone: str = "UTC"
    group_by: str = ""

    def __str__(self) -> str:
        return f"{self.topic} {self.clauses} in {self.zone}" + (f" by {self.group_by}" if self.group_by else "")

    def query(self, expressions: list[str]) -> str:
        if self.group_by:
            # Spark's optimiser fails on typeof(aggregate) beside a GROUP BY, so a subquery does the grouping.
            named = ", ".join(f"{e} AS e{n}" for n, e in enumerate(expressions))
            groups = f"SELECT {self.group_by} AS label, {named} {self.clauses} GROUP BY {self.group_by}"
            outer = Setting(self.topic, f"FROM ({groups}) ORDER BY label")
            return outer.query([f"e{n}" for n in range(len(expressions))])
        pairs = (f"typeof({e}) AS type{n}, CAST(({e}) AS STRING) AS text{n}" for n, e in enumerate(expressions))
        return f"SELECT {', '.join(pairs)} {self.clauses}"


CONSTANT_TOPICS = (
    *("literals", "arithmetic", "decimals", "casts", "comparisons", "floats", "math", "hashes", "strings"),
    *("regex", "dates", "timestamps", "collections", "foreign"),
)
# The marks and `unsupported.txt` speak of these settings.
MAIN_SETTINGS = [
    *map(Setting, CONSTANT_TOPICS),
    Setting("columns", EACH_ROW),
    Setting("windows", EACH_ROW),
    Setting("aggregates", "FROM samples"),
]
FURTHER_SETTINGS = [
    Setting("timestamps", zone=NEW_YORK),
    Setting("columns", EACH_ROW, NEW_YORK),
    Setting("aggregates", "FROM samples WHERE id < 0"),
    Setting("aggregates", "FROM samples", group_by="g"),
]

Values = list[tuple[str, str | None]]


def evaluate(
    ask: Callable[[list[str]], list[Table | Refusal]], setting: Setting, expressions: list[str]
) -> list[Values | Refusal]:
    """Each expression's type and text in every row. A batch that fails is asked again line by line."""

    def values(answer: Table | Refusal, n: int) -> Values | Refusal:
        return answer if isinstance(answer, Refusal) else [row[2 * n : 2 * n + 2] for row in answer.rows]

    def evaluate_batch(batch: list[str]) -> list[Values | Refusal]:
        (answer,) = ask([setting.query(batch)])
        if isinstance(answer, Refusal) and len(batch) > 1:
            return [values(single, 0) for single in ask([setting.query([e]) for e in batch])]
        return [values(answer, n) for n in range(len(batch))]

    batches = [expressions[start : start + BATCH] for start in range(0, len(expressions), BATCH)]
    return [result for results in in_parallel(evaluate_batch, batches) for result in results]


def agree(expression: str, expected: Values | Refusal, got: Values | Refusal) -> bool:
    if isinstance(expected, Refusal) or isinstance(got, Refusal):
        return False

    def last_place_differs(left, right) -> bool:
        if not (INEXACT.match(expression) and left[0] == right[0] == "double" and left[1] and right[1]):
            return False
        x, y = float(left[1]), float(right[1])
        return 0 < abs(x - y) <= 2 * math.ulp(x) < math.inf

    return len(expected) == len(got) and all(
        left == right or last_place_differs(left, right) for left, right in zip(expected, got, strict=True)
    )
