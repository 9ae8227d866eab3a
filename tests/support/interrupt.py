"""Catches a real writer in the middle of its work."""

import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from support.data import numbered
from support.lake import Lake

# Staging and syncing this many files takes long enough to be seen from outside.
MANY_FILES = ("--partition-by", "p", "--bucket-by", "id", "--buckets", 128)
OLD, NEW = list(range(2000)), list(range(2000, 4000))


def write_old(lake: Lake) -> None:
    lake.write(numbered(0, 2000), "t", *MANY_FILES)


def write_new(lake: Lake, mode: str) -> tuple[object, ...]:
    """The command that writes `NEW` to `t`."""
    return ("write", lake.source(numbered(2000, 4000)), "--to", "t", "--mode", mode, *MANY_FILES)


def is_staging(lake: Lake) -> bool:
    return any(lake.warehouse.glob("default.db/_bucketry/t/staging/*/*.staged"))


@contextmanager
def paused(lake: Lake, command: tuple[object, ...], when: Callable[[Lake], bool]) -> Iterator[subprocess.Popen[str]]:
    """Runs the command until `when` holds, and keeps it stopped for the block.

    It runs in slices and is only looked at while it is stopped, so a slow test process misses little.
    """
    process = lake.start(*command)
    try:
        while True:
            process.send_signal(signal.SIGSTOP)
            if when(lake):
                break
            assert process.poll() is None, f"the command ended before it was caught: {process.communicate()}"
            process.send_signal(signal.SIGCONT)
            time.sleep(0.0005)
        yield process
    except BaseException:
        process.kill()
        raise
    finally:
        process.send_signal(signal.SIGCONT)
