"""The kinds of target that a job sets, each judged from the results by their labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from bench.tasks import MIB, Result

Results = Mapping[str, Result]


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str = "-"
    status: Literal["met", "MISSED", "not run"] = "not run"


def verdict(target: str, measured: str, met: bool) -> Verdict:
    return Verdict(target, measured, "met" if met else "MISSED")


@dataclass(frozen=True)
class Faster:
    """At least `factor` times the speed of the fastest of `than`."""

    factor: float
    than: tuple[str, ...]
    subject: str = "bucketry"

    def judge(self, results: Results) -> Verdict:
        target = f"{self.subject}: at least {self.factor:g}x the speed of {', '.join(self.than)}"
        rivals = [label for label in self.than if label in results]
        if self.subject not in results or not rivals:
            return Verdict(target)
        ratio = min(results[label].seconds for label in rivals) / results[self.subject].seconds
        if ratio >= self.factor and len(rivals) < len(self.than):
            # The rival that was left out may be the fastest.
            return Verdict(target, f"{ratio:.2f}x {' and '.join(rivals)}")
        return verdict(target, f"{ratio:.2f}x", ratio >= self.factor)


@dataclass(frozen=True)
class Within:
    """At most `factor` times the time, or the output size, of `of`."""

    factor: float
    measure: Literal["time", "size"]
    of: str
    subject: str = "bucketry"

    def judge(self, results: Results) -> Verdict:
        target = f"{self.subject}: at most {self.factor:g}x the {self.measure} of {self.of}"
        if self.subject not in results or self.of not in results:
            return Verdict(target)
        field = {"time": "seconds", "size": "output_bytes"}[self.measure]
        ratio = getattr(results[self.subject], field) / getattr(results[self.of], field)
        return verdict(target, f"{ratio:.2f}x", ratio <= self.factor)


@dataclass(frozen=True)
class Under:
    """A bound on the time, on the peak memory or on one of the counts."""

    limit: float
    unit: Literal["s", "MiB", "requests", "bytes shuffled"]
    subject: str = "bucketry"

    def judge(self, results: Results) -> Verdict:
        target = f"{self.subject}: under {self.limit:g} {self.unit}"
        if not (result := results.get(self.subject)):
            return Verdict(target)
        value = {"s": result.seconds, "MiB": result.peak_bytes / MIB, **result.counts}[self.unit]
        return verdict(target, f"{value:.4g} {self.unit}", value < self.limit)


Target = Faster | Within | Under
