"""A scheduler and its executors, each a process of its own on loopback."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from support.server import LOOPBACK, Server


class Cluster:
    """`binary` is `bucketry`; `bucketry-cluster` lies beside it. Executors find their S3 keys in `env`."""

    def __init__(
        self,
        binary: Path,
        folder: Path,
        env: Mapping[str, str],
        executors: int = 3,
        executor_flags: Sequence[object] = ("--threads", 1),
        scheduler_flags: Sequence[object] = (),
    ) -> None:
        self._program = binary.with_name("bucketry-cluster")
        self._folder = folder
        self._env = env
        self._executor_flags = executor_flags
        self.executors: list[Server] = []
        command = [self._program, "scheduler", "--bind", f"{LOOPBACK}:0", *scheduler_flags]
        self.scheduler = Server(command, folder / "scheduler" / "log", env)
        try:
            self.address = self.scheduler.announced_address()
            for _ in range(executors):
                self.add_executor()
        except BaseException:
            self.close()
            raise

    def add_executor(self, env: Mapping[str, str] | None = None) -> Server:
        """Each has a working folder of its own, as on another machine, so a relative path would not resolve."""
        home = self._folder / f"executor{len(self.executors)}"
        command = [self._program, "executor", "--scheduler", self.address, "--temp-dir", home, *self._executor_flags]
        executor = Server(command, home / "log", env or self._env)
        self.executors.append(executor)
        executor.announced_address()
        return executor

    def close(self) -> None:
        for server in (*self.executors, self.scheduler):
            server.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
