"""Fixtures for the end-to-end tests. `scripts/test` builds the binary and runs them."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.lake import Lake  # noqa: E402
from support.spark import missing_requirement, start_spark  # noqa: E402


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
def spark(tmp_path_factory: pytest.TempPathFactory):
    if missing := missing_requirement():
        skip_outside_ci(f"Spark needs {missing}")
    session = start_spark(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()
