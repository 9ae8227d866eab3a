"""Runs the chosen jobs on the chosen engines."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from bench import arguments, chart, check, data, markdown, ours, peers, report, servers
from bench.jobs import JOBS
from bench.outcome import Outcome, as_json, from_json
from bench.tasks import CHECKOUT, Compact, Failure, Missing, Query, Result, Run, Setup, Write, sources


def find_binary() -> Path:
    if given := os.environ.get("BUCKETRY_BIN"):
        if not (found := shutil.which(given)):
            sys.exit(f"BUCKETRY_BIN is {given}, which is no program. Unset it to build one.")
        return Path(found).resolve()
    command = ["cargo", "build", "--release", "--bins", "--examples", "--message-format=json-render-diagnostics"]
    build = subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True, check=True)
    built = filter(None, (json.loads(line).get("executable") for line in build.stdout.splitlines()))
    return next(path for path in map(Path, built) if path.name == "bucketry")


def find_timed() -> Path:
    built = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "examples" / "timed"
    return Path(os.environ.get("BUCKETRY_TIMED", built)).resolve()


def installed(program: Path, folder: Path) -> Path:
    """A copy of a program, if it exists. Linux caches it as its first run loads it, not as it was written."""
    if program.is_file():
        folder.mkdir(exist_ok=True)
        with open(shutil.copy(program, folder), "rb") as copy:
            os.fsync(copy.fileno())
            if sys.platform == "linux":
                os.posix_fadvise(copy.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return folder / program.name


@cache
def measure_and_check(run: Run, setup: Setup) -> Result:
    """Cached, so that a job which compares itself with another job's run does not time it again."""
    os.sync()
    if run.place != "local":
        result = servers.on_s3(run, setup) if run.place == "s3" else servers.on_cluster(run, setup)
    else:
        result = ours.run(run, setup) if run.engine == "bucketry" else peers.run(run.engine, run.task, setup)
    if isinstance(run.task, Query) and result.answers is not None:
        check.answers(run.task, setup, result.answers)
    elif isinstance(run.task, Write | Compact):
        result.output_bytes = check.output(run.task, setup)
    return result


def run_job(name: str, options: argparse.Namespace, setup: Setup) -> Outcome:
    job = JOBS[name]
    setup = replace(setup, scale=setup.scale * job.scale_times)
    outcome = Outcome(name, job.about, setup.scale)
    left_out = () if options.every_interface else job.on_request
    for label, run in job.runs.items():
        if run.engine not in options.engines or label in left_out:
            continue
        for source in sources(run.task):
            data.ensure(source, setup)
        if options.data_only:
            continue
        report.progress(f"{name}: {label}")
        try:
            outcome.results[label] = measure_and_check(run, setup)
        except Failure as failure:
            outcome.failures[label] = str(failure)
        except Missing as missing:
            outcome.missing[label] = str(missing)
    outcome.verdicts += [target.judge(outcome.results) for target in job.targets if target.subject not in left_out]
    return outcome


def save(outcomes: list[Outcome], conditions: dict[str, object], options: argparse.Namespace) -> None:
    if options.json:
        options.json.write_text(as_json(outcomes, conditions))
    if options.markdown:
        options.markdown.write_text(markdown.page(outcomes, conditions))
    if options.svg:
        options.svg.write_text(chart.draw(outcomes))


def main() -> int:
    options = arguments.parse()
    if "spark" in options.engines and not (options.no_spark or shutil.which("java") or os.environ.get("JAVA_HOME")):
        report.progress("leaving out Spark, which needs Java")
        options.no_spark = True
    options.engines = set(options.engines) - ({"spark"} if options.no_spark else set())
    binary = find_binary() if "bucketry" in options.engines and not options.data_only else Path()
    work = Path(os.environ["BUCKETRY_BENCH_DIR"]).resolve()
    outcomes = from_json(options.json.read_text()) if options.keep and options.json.exists() else {}
    failed = False
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=work) as scratch:
        programs = (binary, find_timed(), binary.parent / "bucketry-cluster")
        binary, timed, _ = (installed(program, Path(scratch) / "bin") for program in programs)
        setup = Setup(work, Path(scratch), binary, timed, options.scale, options.threads, options.repeat)
        conditions = report.conditions(setup)
        print(report.in_a_line(conditions), flush=True)
        for name in options.jobs:
            outcome = run_job(name, options, setup)
            if options.data_only:
                continue
            failed |= bool(outcome.failures)
            if earlier := outcomes.get(name):
                outcome = outcome.after(earlier, JOBS[name].targets)
            outcomes[name] = outcome
            print(report.as_text(outcome), flush=True)
            # After each job, so that a run that is stopped keeps its figures.
            save(list(outcomes.values()), conditions, options)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
