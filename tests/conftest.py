"""Fixtures for the end-to-end tests. `scripts/test` builds the binary and runs them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.lake import Lake  # noqa: E402
from support.metastore import Metastore  # noqa: E402
from support.proxy import Proxy  # noqa: E402
from support.s3 import S3Server, find_minio  # noqa: E402
from support.s3_lake import S3Lake  # noqa: E402
from support.spark import drop_tables, missing_requirement, start_spark  # noqa: E402


def skip_outside_ci(reason: str) -> None:
    """A laptop may lack a tool; CI must run everything."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and CI may skip nothing", pytrace=False)
    pytest.skip(reason)


def pytest_terminal_summary(terminalreporter) -> None:
    """Name each skipped test; pytest's own summary folds them into a count."""
    for report in terminalreporter.stats.get("skipped", []):
        terminalreporter.write_line(f"{report.nodeid} - {report.longrepr[2]}", yellow=True)


@pytest.fixture(scope="session")
def binary() -> Path:
    path = os.environ.get("BUCKETRY_BIN")
    if path is None or not Path(path).is_file():
        pytest.exit("set BUCKETRY_BIN to the bucketry binary, or run scripts/test", returncode=2)
    return Path(path).resolve()


@pytest.fixture
def lake(binary: Path, tmp_path: Path) -> Lake:
    return Lake(binary, tmp_path)


@pytest.fixture(scope="module")
def module_lake(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Lake:
    """One warehouse for a whole module, for tables that its tests only read."""
    return Lake(binary, tmp_path_factory.mktemp("lake"))


@pytest.fixture(scope="session")
def running_spark(tmp_path_factory: pytest.TempPathFactory):
    if missing := missing_requirement():
        skip_outside_ci(f"Spark needs {missing}")
    session = start_spark(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()


@pytest.fixture(scope="module")
def spark(running_spark):
    """Modules share one Spark in no fixed order, so the tables and views that one leaves are dropped after it."""
    yield running_spark
    drop_tables(running_spark)


@pytest.fixture(scope="session")
def metastore(tmp_path_factory: pytest.TempPathFactory):
    if missing := missing_requirement() or (shutil.which("javac") is None and "a JDK"):
        skip_outside_ci(f"The Hive Metastore needs {missing}")
    with Metastore(tmp_path_factory.mktemp("metastore")) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory: pytest.TempPathFactory):
    if find_minio() is None:
        skip_outside_ci("S3 needs minio on PATH, which scripts/test installs if it finds micromamba")
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(binary: Path, tmp_path: Path, s3_server: S3Server):
    """Like `lake`, with the warehouse in a new S3 bucket."""
    with Proxy(s3_server.port) as proxy:
        yield S3Lake(binary, tmp_path, s3_server, proxy)


@pytest.fixture(scope="session")
def catalog_contract():
    """Runs the Rust tests of a catalog that `cargo test` passes over, as they need a server."""

    def run(name: str, variables: dict[str, str]) -> None:
        command = ["cargo", "test", "--workspace", "--test", "contract", "--", "--ignored", name]
        env = {key: value for key, value in os.environ.items() if not key.startswith("AWS_")} | variables
        done = subprocess.run(command, cwd=Path(__file__).parent.parent, env=env, capture_output=True, text=True)
        assert done.returncode == 0 and re.search(r"ok\. [1-9]\d* passed", done.stdout), done.stdout + done.stderr

    return run
