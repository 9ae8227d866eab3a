"""A peer's process: reads its task from the file given, and leaves the result in the same file."""

import pickle
import sys
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path

from bench.measure import best_of, reset_output
from bench.peers import Peer
from bench.tasks import Compact, Query, Result, Task, Write


def perform(peer: Peer, task: Task) -> Result:
    setup = peer.setup
    match task:
        case Query(statements, tables):
            for table in tables:
                peer.register(table)
            steps = [best_of(partial(peer.query, sql), setup.repeat, peer.warm_up_seconds) for sql in statements]
            return Result([times for times, _ in steps], answers=[rows for _, rows in steps])
        case Write(table):
            action = partial(peer.write, table)
        case Compact(source):
            action = partial(peer.compact, source)
        case _:
            raise NotImplementedError(f"no peer runs {task}")
    times, _ = best_of(action, setup.repeat, peer.warm_up_seconds, partial(reset_output, setup))
    return Result([times])


def main() -> None:
    exchange = Path(sys.argv[1])
    engine, task, setup = pickle.loads(exchange.read_bytes())
    with closing(import_module(f"bench.peers.{engine}").Engine(setup)) as peer:
        exchange.write_bytes(pickle.dumps(perform(peer, task)))


if __name__ == "__main__":
    main()
