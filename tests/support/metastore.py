"""Hive's own metastore server."""

import os
import sys
from pathlib import Path

from support.server import Server, free_port

SCRIPT = Path(__file__).parent.parent / "spark" / "metastore.sh"


class Metastore(Server):
    def __init__(self, folder: Path) -> None:
        # The tests are too short to repay the optimising compiler.
        env = os.environ | {"PYTHON": sys.executable, "JDK_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1"}
        super().__init__([SCRIPT, folder, free_port()], folder / "log", env)
        self.uri = self.announced_address()
