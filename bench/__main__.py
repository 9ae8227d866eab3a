"""The command line: runs the chosen jobs on the chosen engines."""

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

from bench import check, data, ours, peers, report
from bench.jobs import ENGINES, JOBS
from bench.tasks import CHECKOUT, Compact, Failure, Plan, Query, Result, Setup, Task, Write

METHOD = """\
Bucketry is timed as its whole process; a peer is timed inside its process, after warming up. All use the same
threads and Snappy. Every answer and every written table is checked against DuckDB's reading of the source.
The targets are meant for scale 2. The exit status is 1 if a run failed or was wrong; a missed target leaves it 0.

environment:
  BUCKETRY_BENCH_DIR     holds the peers, data and tables (default: ~/.cache/bucketry-bench)
  BUCKETRY_BENCH_PYTHON  a Python that already has bench/requirements.txt
  BUCKETRY_BIN           the binary to time, in place of a release build"""


def parse_arguments() -> argparse.Namespace:
    jobs = "\n".join(f"  {name:<21}  {job.about}{' (only if named)' * job.opt_in}" for name, job in JOBS.items())
    parser = argparse.ArgumentParser(
        prog="bench/run", epilog=f"jobs:\n{jobs}\n\n{METHOD}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", metavar="JOB", default=[name for name in JOBS if not JOBS[name].opt_in])
    parser.add_argument("--scale", type=float, default=2, help="TPC-H scale factor (default: 2)")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), metavar="N", help="default: every core")
    parser.add_argument("--repeat", type=int, default=3, metavar="N", help="the best of N runs counts (default: 3)")
    parser.add_argument("--engines", type=lambda text: text.split(","), default=ENGINES, help=",".join(ENGINES))
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure to FILE")
    arguments = parser.parse_intermixed_args()
    for kind, given, known in (("job", arguments.jobs, JOBS), ("engine", arguments.engines, ENGINES)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"no {kind} is called {unknown[0]}; choose from {', '.join(known)}")
    if min(arguments.scale, arguments.threads, arguments.repeat) <= 0:
        parser.error("--scale, --threads and --repeat must be above zero")
    return arguments


def find_binary() -> Path:
    if given := os.environ.get("BUCKETRY_BIN"):
        if not (found := shutil.which(given)):
            sys.exit(f"BUCKETRY_BIN is {given}, which is no program. Unset it to build one.")
        return Path(found).resolve()
    command = ["cargo", "build", "--release", "--bin", "bucketry", "--message-format=json-render-diagnostics"]
    build = subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True, check=True)
    [built] = filter(None, (json.loads(line).get("executable") for line in build.stdout.splitlines()))
    return Path(built)


@cache
def run_task(engine: str, task: Task, setup: Setup) -> Result:
    """Cached, so that a job which compares itself with another job's run does not time it again."""
    match task:
        case Query(tables=tables):
            sources = [table.source for table in tables]
        case Plan(table=table):
            sources = [table.source]
        case _:
            sources = [task.source]
    for source in sources:
        data.ensure(source, setup)
    os.sync()
    result = ours.run(task, setup) if engine == "bucketry" else peers.run(engine, task, setup)
    if isinstance(task, Query):
        check.answers(task, setup, result.answers)
    elif isinstance(task, Write | Compact):
        result.output_bytes = check.output(task, setup)
    return result


def run_job(name: str, engines: set[str], setup: Setup) -> report.Outcome:
    job = JOBS[name]
    setup = replace(setup, scale=setup.scale * job.scale_times)
    results, failures = {}, {}
    for label, task in job.runs.items():
        if (engine := label.split()[0]) in engines:
            report.progress(f"{name}: {label}")
            try:
                results[label] = run_task(engine, task, setup)
            except Failure as failure:
                failures[label] = str(failure)
    verdicts = [target.judge(results) for target in job.targets]
    return report.Outcome(name, job.about, setup.scale, results, failures, verdicts)


def main() -> int:
    arguments = parse_arguments()
    engines = set(arguments.engines)
    if "spark" in engines and not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        report.progress("leaving out Spark, which needs Java")
        engines.remove("spark")
    binary = find_binary() if "bucketry" in engines else Path()
    work = Path(os.environ["BUCKETRY_BENCH_DIR"]).resolve()
    outcomes = []
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=work) as scratch:
        setup = Setup(work, Path(scratch), binary, arguments.scale, arguments.threads, arguments.repeat)
        conditions = report.conditions(setup)
        print(", ".join(f"{name} {value}" for name, value in conditions.items()), flush=True)
        for name in arguments.jobs:
            outcomes.append(run_job(name, engines, setup))
            print(report.as_text(outcomes[-1]), flush=True)
            # After each job, so that a run that is stopped keeps its figures.
            if arguments.json:
                document = {**conditions, "jobs": list(map(report.as_json, outcomes))}
                arguments.json.write_text(json.dumps(document, indent=2) + "\n")
    return int(any(outcome.failures for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
