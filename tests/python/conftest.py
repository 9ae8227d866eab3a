"""Sessions of the package under test, each in a scratch warehouse."""

import os
from pathlib import Path

import pytest

import bucketry
from bucketry.spark import SparkSession


@pytest.fixture(autouse=True)
def no_inherited_options(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    for name in os.environ.keys() - {"BUCKETRY_BIN", "BUCKETRY_WHEEL"}:
        if name.startswith("BUCKETRY_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def native(tmp_path: Path) -> bucketry.Lake:
    """The warehouse that the `lake` fixture drives through the command."""
    return bucketry.connect(tmp_path / "warehouse")


@pytest.fixture
def session(tmp_path: Path):
    settings = {"spark.sql.warehouse.dir": tmp_path / "warehouse", "spark.sql.session.timeZone": "UTC"}
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as started:
        yield started
