"""The results as Markdown, for the manual."""

import math
from collections.abc import Iterable, Sequence

from bench.outcome import Comparison, Outcome
from bench.report import counts, in_a_line
from bench.tasks import MIB, Result

COLUMNS = ("Job", "Run", "Seconds", "Peak MiB", "Fastest peer", "Seconds", "Peak MiB", "Speed")


def page(outcomes: list[Outcome], conditions: dict[str, object]) -> str:
    ranked = sorted(
        (each for outcome in outcomes for each in outcome.comparisons()), key=lambda each: each.speed or math.inf
    )
    # The matrix has the same two targets throughout, which the ranking shows well enough.
    targets = [
        (f"`{outcome.job}`", verdict.target, verdict.measured, verdict.status)
        for outcome in outcomes
        if "/" not in outcome.job
        for verdict in outcome.verdicts
    ]
    gaps = [
        (f"`{outcome.job}`", label, reason.splitlines()[0])
        for outcome in outcomes
        for label, reason in (outcome.missing | outcome.failures).items()
    ]
    return "\n".join(
        [
            f"Measured with: {in_a_line(conditions)}.\n",
            *table("Results, the worst ratio first", COLUMNS, "llrrlrrr", list(map(row, ranked))),
            *table("Targets", ("Job", "Target", "Measured", "Status"), "llrl", targets),
            *table("Not measured", ("Job", "Run", "Reason"), "lll", gaps),
        ]
    )


def row(each: Comparison) -> Sequence[str]:
    def figures(name: str, result: Result) -> tuple[str, str, str]:
        name = f"{name} ({counts(result)})" if result.counts else name
        return name, f"{result.seconds:.3g}", f"{result.peak_bytes / MIB:,.0f}"

    theirs = (*figures(*each.peer), f"{each.speed:.2f}x") if each.peer else ("",) * 4
    return f"`{each.job}`", *figures(each.variant or "command line", each.result), *theirs


def table(title: str, columns: Sequence[str], sides: str, rows: Sequence[Sequence[str]]) -> list[str]:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    rule = "|" + "".join("--:|" if side == "r" else "---|" for side in sides)
    return [f"### {title}\n", line(columns), rule, *map(line, rows), ""] if rows else []
