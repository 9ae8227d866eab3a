"""A peer's process: reads its task from the file given, and leaves the result in the same file."""

import pickle
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from bench.measure import reset_output
from bench.peers import Peer
from bench.tasks import Compact, Query, Result, Task, Write

T = TypeVar("T")


def timed(peer: Peer, action: Callable[[], T], before: Callable[[], None] = lambda: None) -> tuple[list[float], T]:
    times: list[float] = []
    warmed = 0.0
    while len(times) < peer.setup.repeat:
        before()
        start = time.perf_counter()
        value = action()
        seconds = time.perf_counter() - start
        if warmed < peer.warm_up_seconds:
            warmed += seconds
        else:
            times.append(seconds)
    return times, value


def perform(peer: Peer, task: Task) -> Result:
    setup = peer.setup
    match task:
        case Query(statements, tables):
            for table in tables:
                peer.register(table)
            steps = [timed(peer, partial(peer.query, sql)) for sql in statements]
            return Result([times for times, _ in steps], answers=[rows for _, rows in steps])
        case Write(table):
            action = partial(peer.write, table)
        case Compact(source):
            action = partial(peer.compact, source.path(setup))
        case _:
            raise NotImplementedError(f"no peer runs {task}")
    times, _ = timed(peer, action, partial(reset_output, setup))
    return Result([times])


def main() -> None:
    exchange = Path(sys.argv[1])
    engine, task, setup = pickle.loads(exchange.read_bytes())
    with closing(import_module(f"bench.peers.{engine}").Engine(setup)) as peer:
        exchange.write_bytes(pickle.dumps(perform(peer, task)))


if __name__ == "__main__":
    main()
