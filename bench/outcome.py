"""What a job measured, and the JSON that keeps it from one run of the benchmark to the next."""

import json
from dataclasses import asdict, dataclass, field, replace

from bench.targets import Target, Verdict
from bench.tasks import Result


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
