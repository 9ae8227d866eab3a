"""The process that times Bucketry's Python API, as a peer is timed. It reads its work from the file given."""

import importlib
import pickle
import sys
from functools import partial
from pathlib import Path
from typing import Any

from bench import measure
from bench.calls import Call, Recipe
from bench.tasks import Result, Setup


def perform(lake: Any, call: Call) -> Any:
    options = dict(call.options)
    if call.verb == "sql":
        return lake.sql(*call.subjects).to_arrow()
    if call.verb == "write":
        return lake.write(*call.subjects, options.pop("to"), **options)
    subject = list(call.subjects) if call.verb == "advise" else call.subjects[0]
    return getattr(lake, call.verb)(subject, **options)


def time_call(call: Call, recipe: Recipe, setup: Setup) -> Result:
    connect = partial(importlib.import_module("bucketry").connect, **call.all_settings(setup))
    if recipe.fresh:
        # A connection must not outlive its warehouse, so opening one counts toward the time.
        times, _ = measure.best_of(
            lambda: perform(connect(), call), setup.repeat, before=partial(measure.reset_output, setup, recipe.seed)
        )
        return Result([times])
    times, rows = measure.best_of(partial(perform, connect(), call), setup.repeat)
    return Result([times], answers=[[list(row.values()) for row in rows.to_pylist()]])


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    recipe, setup = pickle.loads(exchange.read_bytes())
    [call] = recipe.calls
    exchange.write_bytes(pickle.dumps(time_call(call, recipe, setup)))
