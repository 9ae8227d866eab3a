"""The benchmark's options, and the jobs that they choose."""

import argparse
import os
from fnmatch import fnmatchcase
from pathlib import Path

from bench import matrix
from bench.job import ENGINES
from bench.jobs import GROUPS, JOBS
from bench.shapes import SHAPES

METHOD = """\
On the command line and in SQL, Bucketry is timed as its whole process. In Rust it is timed as the first call of a
process. In Python it is timed as a peer is: inside its process, where a short job is repeated for half a second
(15 s for Spark). All use the same threads and codec. Every written table, and every answer but the Rust program's,
is checked against DuckDB's reading of the source. The targets are meant for scale 2. The exit status is 1 if a run
failed or was wrong; a missed target or a missing peer leaves it 0.

environment:
  BUCKETRY_BENCH_DIR     holds the peers, data and tables (default: ~/.cache/bucketry-bench)
  BUCKETRY_BENCH_PYTHON  a Python that already has bench/requirements.txt
  BUCKETRY_BIN           the binary to time, in place of a release build
  BUCKETRY_TIMED         the example program `timed` (default: the release build's)"""


def listing() -> str:
    sections = {
        "groups": GROUPS,
        "jobs": {
            name: f"{job.about} ({job.group or 'only if named'})" for name, job in JOBS.items() if "/" not in name
        },
        "features, for the jobs FEATURE/INPUT": {name: each.about for name, each in matrix.features("plain").items()},
        "inputs": {name: shape.about for name, shape in SHAPES.items()},
    }
    return "".join(
        f"{title}:\n" + "".join(f"  {name:<21}  {about}\n" for name, about in entries.items()) + "\n"
        for title, entries in sections.items()
    )


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", epilog=listing() + METHOD, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "jobs",
        nargs="*",
        metavar="JOB",
        default=list(GROUPS),
        help="a job, a group, or a pattern such as '*/uuids' (default: every group)",
    )
    add("--scale", type=float, default=2, help="TPC-H scale factor (default: 2)")
    add("--threads", type=int, default=os.cpu_count(), metavar="N", help="default: every core")
    add("--repeat", type=int, default=3, metavar="N", help="the best of N runs counts (default: 3)")
    add("--engines", type=lambda text: text.split(","), default=ENGINES, help=",".join(ENGINES))
    add("--no-spark", action="store_true", help="leave out Spark, which takes longer than all the others")
    add("--every-interface", action="store_true", help="try SQL, Python and Rust on the large odd inputs too")
    add("--data-only", action="store_true", help="make the jobs' data, and time nothing")
    add("--json", type=Path, metavar="FILE", help="write every figure to FILE")
    add("--keep", action="store_true", help="start from the figures in the --json file, and replace those measured now")
    add("--markdown", type=Path, metavar="FILE", help="write the results as tables, the worst ratio first")
    add("--svg", type=Path, metavar="FILE", help="draw the ratios")
    arguments = parser.parse_intermixed_args()

    chosen: list[str] = []
    for word in arguments.jobs:
        if not (names := [name for name, job in JOBS.items() if job.group == word or fnmatchcase(name, word)]):
            parser.error(f"no job or group is called {word}; --help lists them")
        chosen += names
    arguments.jobs = list(dict.fromkeys(chosen))
    if unknown := [name for name in arguments.engines if name not in ENGINES]:
        parser.error(f"no engine is called {unknown[0]}; choose from {', '.join(ENGINES)}")
    if min(arguments.scale, arguments.threads, arguments.repeat) <= 0:
        parser.error("--scale, --threads and --repeat must be above zero")
    if arguments.keep and not arguments.json:
        parser.error("--keep needs --json")
    return arguments
