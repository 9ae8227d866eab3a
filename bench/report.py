"""Prints each job's figures and targets, and gives them as JSON."""

import os
import platform
import sys
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

from bench.targets import Verdict
from bench.tasks import MIB, Result, Setup


@dataclass(frozen=True)
class Outcome:
    job: str
    about: str
    scale: float
    results: dict[str, Result]
    failures: dict[str, str]
    verdicts: list[Verdict]


def progress(message: str) -> None:
    print(f"  .. {message}", file=sys.stderr, flush=True)


def conditions(setup: Setup) -> dict[str, object]:
    return {
        "machine": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "threads": setup.threads,
        "best of": setup.repeat,
        **{package: version(package) for package in ("polars", "duckdb", "datafusion", "pyspark")},
    }


def as_text(outcome: Outcome) -> str:
    peers = [result.seconds for label, result in outcome.results.items() if not label.startswith("bucketry")]
    figures = [["", "seconds", "peak MiB", "output MiB", "speed / fastest peer"]]
    for label, result in outcome.results.items():
        size = f"{result.output_bytes / MIB:.1f}" if result.output_bytes else "-"
        speed = f"{min(peers) / result.seconds:.2f}x" if peers else "-"
        figures.append([label, f"{result.seconds:.3f}", f"{result.peak_bytes / MIB:.0f}", size, speed])
    lines = [f"\n{outcome.job}: {outcome.about} (scale {outcome.scale:g})", *align(figures if outcome.results else [])]
    lines += align([[verdict.target, verdict.measured, verdict.status] for verdict in outcome.verdicts])
    lines += [f"  {label} FAILED: {reason}".replace("\n", "\n    ") for label, reason in outcome.failures.items()]
    return "\n".join(lines)


def align(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join([f"  {row[0]:<{widths[0]}}", *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def as_json(outcome: Outcome) -> dict[str, Any]:
    fields = ("seconds", "peak_bytes", "output_bytes", "times")
    results = {label: {name: getattr(result, name) for name in fields} for label, result in outcome.results.items()}
    return {**asdict(outcome), "results": results}
