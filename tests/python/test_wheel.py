"""The wheel works on its own, in a new environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pyarrow
import pytest
from conftest import skip_outside_ci
from support.lake import HANG_SECONDS


@pytest.fixture
def wheel() -> Path:
    if "BUCKETRY_WHEEL" not in os.environ:
        skip_outside_ci("BUCKETRY_WHEEL does not name a wheel")
    return Path(os.environ["BUCKETRY_WHEEL"])


def run(*command: object) -> str:
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_one_wheel_serves_every_python_and_ships_its_type_hints(wheel):
    assert "-cp39-abi3-" in wheel.name
    assert {"bucketry/py.typed", "bucketry/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())


def test_a_new_environment_runs_the_demo_and_the_example(wheel, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/bucketry"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", wheel)
    assert "SelectedBucketsCount" in run(command, "demo", "--rows", 20_000)

    # The one dependency is linked in, so that the test needs no network.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "pyarrow").symlink_to(Path(pyarrow.__file__).parent)
    printed = run(python, shutil.copy(Path(__file__).parents[2] / "examples" / "bank.py", tmp_path))
    assert "SelectedBucketsCount: 1 out of 4" in printed
    assert "10000" in run(command, "sql", "--warehouse", "spark-warehouse", "SELECT count(*) FROM bank.txn")
