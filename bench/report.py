"""Each job's figures and targets, as text and as JSON."""

import json
import os
import platform
import sys
import time
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version

from bench.targets import Target, Verdict
from bench.tasks import MIB, Result, Setup

STARTED = time.monotonic()


@dataclass(frozen=True)
class Comparison:
    """One of Bucketry's runs beside the fastest peer. `variant` is empty for a job's main run."""

    job: str
    variant: str
    result: Result
    peer: tuple[str, Result] | None

    @property
    def speed(self) -> float | None:
        return self.peer[1].seconds / self.result.seconds if self.peer else None


@dataclass
class Outcome:
    job: str
    about: str
    scale: float
    results: dict[str, Result] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    verdicts: list[Verdict] = field(default_factory=list)

    def fastest_peer(self) -> tuple[str, Result] | None:
        peers = [(label, result) for label, result in self.results.items() if not label.startswith("bucketry")]
        return min(peers, key=lambda peer: peer[1].seconds, default=None)

    def comparisons(self) -> list[Comparison]:
        return [
            Comparison(self.job, label.removeprefix("bucketry").lstrip(", "), result, self.fastest_peer())
            for label, result in self.results.items()
            if label.startswith("bucketry")
        ]

    def after(self, earlier: "Outcome", targets: tuple[Target, ...]) -> "Outcome":
        """Adds the earlier runs that were not tried again, as when only Bucketry has changed since."""
        if earlier.scale != self.scale:
            return self
        tried = {*self.results, *self.failures, *self.missing}
        merged = replace(
            self,
            results=self.results | {label: kept for label, kept in earlier.results.items() if label not in tried},
            failures=self.failures | {label: kept for label, kept in earlier.failures.items() if label not in tried},
            missing=self.missing | {label: kept for label, kept in earlier.missing.items() if label not in tried},
        )
        merged.verdicts = [target.judge(merged.results) for target in targets if target.subject in merged.results]
        return merged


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


def as_json(outcomes: list[Outcome], conditions: dict[str, object]) -> str:
    def figures(result: Result) -> dict[str, object]:
        return {"seconds": result.seconds, **asdict(replace(result, answers=None))}

    jobs = [
        {
            **asdict(replace(outcome, results={})),
            "results": {label: figures(each) for label, each in outcome.results.items()},
        }
        for outcome in outcomes
    ]
    return json.dumps({**conditions, "jobs": jobs}, indent=2) + "\n"


def from_json(text: str) -> dict[str, Outcome]:
    outcomes = {}
    for job in json.loads(text)["jobs"]:
        for figures in job["results"].values():
            del figures["seconds"]
        results = {label: Result(**figures) for label, figures in job.pop("results").items()}
        verdicts = [Verdict(**verdict) for verdict in job.pop("verdicts")]
        outcomes[job["job"]] = Outcome(**job, results=results, verdicts=verdicts)
    return outcomes
