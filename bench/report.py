"""What the benchmark prints: its progress, its conditions, and each job's figures and targets."""

import os
import platform
import sys
import time
from importlib.metadata import version

from bench.outcome import Outcome
from bench.tasks import MIB, Result, Setup

STARTED = time.monotonic()


def progress(message: str) -> None:
    print(f"  {time.monotonic() - STARTED:4.0f} s  {message}", file=sys.stderr, flush=True)


def conditions(setup: Setup) -> dict[str, object]:
    return {
        "machine": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "threads": setup.threads,
        "best of": setup.repeat,
        **{package: version(package) for package in ("polars", "duckdb", "datafusion", "pyspark")},
    }


def in_a_line(conditions: dict[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in conditions.items())


def counts(result: Result) -> str:
    return ", ".join(f"{number:,} {what}" for what, number in result.counts.items())


def as_text(outcome: Outcome) -> str:
    peer = outcome.fastest_peer()
    figures = [["", "seconds", "peak MiB", "output MiB", "speed / fastest peer", ""]]
    for label, result in outcome.results.items():
        size = f"{result.output_bytes / MIB:.1f}" if result.output_bytes else "-"
        speed = f"{peer[1].seconds / result.seconds:.2f}x" if peer else "-"
        figures.append([label, f"{result.seconds:.3f}", f"{result.peak_bytes / MIB:.0f}", size, speed, counts(result)])
    lines = [f"\n{outcome.job}: {outcome.about} (scale {outcome.scale:g})", *align(figures if outcome.results else [])]
    lines += align([[verdict.target, verdict.measured, verdict.status] for verdict in outcome.verdicts])
    lines += [f"  {label} FAILED: {reason}".replace("\n", "\n    ") for label, reason in outcome.failures.items()]
    lines += [f"  {label} is missing: {reason}" for label, reason in outcome.missing.items()]
    return "\n".join(line.rstrip() for line in lines)


def align(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join([f"  {row[0]:<{widths[0]}}", *map(str.rjust, row[1:], widths[1:])]) for row in rows]
