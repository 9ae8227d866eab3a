"""A server process on loopback, which logs to a file and is stopped by whoever started it."""

import re
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

import psutil

from support.lake import HANG_SECONDS

LOOPBACK = "127.0.0.1"

T = TypeVar("T")


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(look: Callable[[], T | None], what: str) -> T:
    """The first true value that `look` returns."""
    deadline = time.monotonic() + HANG_SECONDS
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return found


class Server:
    def __init__(self, command: Sequence[object], log: Path, env: Mapping[str, str]) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                list(map(str, command)), cwd=log.parent, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def wait_until(self, look: Callable[[], T | None]) -> T:
        """Like `wait_for`, but a server that dies is an error, and one that hangs is stopped."""

        def look_while_alive() -> T | None:
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.process.args!r} ended:\n{self.log.read_text()}")
            return look()

        try:
            return wait_for(look_while_alive, f"the server that logs to {self.log}")
        except BaseException:
            self.kill()
            raise

    def announced_address(self) -> str:
        """Waits for the line `... ready on ADDRESS`."""
        return self.wait_until(lambda: re.search(r"ready on (\S+)\n", self.log.read_text()))[1]

    def listening_hosts(self) -> set[str]:
        sockets = psutil.Process(self.process.pid).net_connections("inet")
        return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
