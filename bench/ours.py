"""Times Bucketry through each of its interfaces."""

import importlib
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bench import measure, recipes
from bench.calls import Call, Recipe
from bench.measure import Process
from bench.tasks import Missing, Query, Result, Run, Setup

DOCTOR_FOUND_SOMETHING = 3


def run(work: Run, setup: Setup) -> Result:
    recipe = recipes.prepare(work.task, setup, in_sql=work.interface == "SQL")
    if work.interface == "Python":
        return in_python(recipe, setup)
    before = partial(measure.reset_output, setup, recipe.seed) if recipe.fresh else measure.nothing
    if work.interface == "Rust":
        return in_rust(recipe, setup, before)
    return on_command_line(recipe.calls, setup, before, answers=isinstance(work.task, Query))


def on_command_line(calls: Sequence[Call], setup: Setup, before: Callable[[], object], answers: bool) -> Result:
    """Each time is that of a whole process, from start to exit."""
    steps = [
        repeat(call.command_line(setup), setup, before, DOCTOR_FOUND_SOMETHING * (call.verb == "doctor"))
        for call in calls
    ]
    result = Result([[process.seconds for process in runs] for runs in steps], peak(steps))
    if answers:
        result.answers = [[list(row.values()) for row in json.loads(runs[-1].stdout)] for runs in steps]
    return result


def in_python(recipe: Recipe, setup: Setup) -> Result:
    try:
        importlib.import_module("bucketry")
    except ImportError:
        raise Missing("the Python package is not built: run `maturin develop --release` in the checkout") from None
    return measure.run_module("bench.in_python", (recipe, setup), setup)


def in_rust(recipe: Recipe, setup: Setup, before: Callable[[], object]) -> Result:
    """The program prints the seconds of its one call and no rows, so only what it writes can be checked."""
    if not setup.timed.is_file():
        raise Missing("the Rust program is not built: run `cargo build --release --example timed`")
    steps = [repeat(call.in_rust(setup), setup, before) for call in recipe.calls]
    return Result([[float(process.stdout) for process in runs] for runs in steps], peak(steps))


def repeat(command: list[str | Path], setup: Setup, before: Callable[[], object], status: int = 0) -> list[Process]:
    runs = []
    for _ in range(setup.repeat):
        before()
        runs.append(measure.run(command, setup, status))
    return runs


def peak(steps: list[list[Process]]) -> int:
    return max(process.peak_bytes for runs in steps for process in runs)
