"""The package works on its own, in a new environment outside the checkout."""

import importlib.util
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from conftest import skip_outside_ci
from support.lake import HANG_SECONDS

CHECKOUT = Path(__file__).parents[2]
BUILD_SECONDS = 1800


@pytest.fixture
def wheel() -> Path:
    if "BUCKETRY_WHEEL" not in os.environ:
        skip_outside_ci("BUCKETRY_WHEEL does not name a wheel")
    return CHECKOUT / os.environ["BUCKETRY_WHEEL"]


def run(*command: object, timeout: int = HANG_SECONDS, **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(
        list(map(str, command)), env=inherited | variables, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    """An empty virtual environment. It borrows the tests' own packages, so that it needs no network."""

    def __init__(self, folder: Path) -> None:
        venv.create(folder, symlinks=True)
        self.python, self.command = folder / "bin/python", folder / "bin/bucketry"
        (self.packages,) = folder.glob("lib/*/site-packages")

    def borrow(self, package: str) -> None:
        (self.packages / package).symlink_to(Path(importlib.util.find_spec(package).origin).parent)

    def install(self, *arguments: object, **variables: str) -> None:
        pip = (sys.executable, "-m", "pip", "--python", self.python)
        run(
            *pip, "install", "--no-index", "--no-deps", "--no-cache-dir", *arguments, timeout=BUILD_SECONDS, **variables
        )

    def check_the_demo_and_the_example(self) -> None:
        # The command must not need pyarrow.
        assert "SelectedBucketsCount" in run(self.command, "demo", "--rows", 20_000)
        self.borrow("pyarrow")
        printed = run(self.python, shutil.copy(CHECKOUT / "examples" / "bank.py", "bank.py"))
        assert "SelectedBucketsCount: 1 out of 4" in printed
        assert "10000" in run(self.command, "sql", "--warehouse", "spark-warehouse", "SELECT count(*) FROM bank.txn")


def test_one_wheel_serves_every_python_and_ships_its_type_hints(wheel):
    assert "-cp39-abi3-" in wheel.name
    assert {"bucketry/py.typed", "bucketry/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())


def test_the_installed_wheel_runs_the_demo_and_the_example(wheel, tmp_path):
    environment = Environment(tmp_path / "venv")
    environment.install(wheel)
    environment.check_the_demo_and_the_example()


@pytest.mark.usefixtures("wheel")
def test_an_install_from_a_git_url_runs_the_demo_and_the_example(tmp_path):
    """It shares the wheel's build of the dependencies, which is in the dev profile."""
    # Of the files as they are, not of HEAD: Cargo would later take a build of other sources for the checkout's own.
    repository = tmp_path / "bucketry.git"
    run("git", "init", "--bare", repository)
    git = ("git", "-C", CHECKOUT, "--git-dir", repository, "--work-tree", CHECKOUT)
    run(*git, "add", "--all")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message", "Snapshot")

    environment = Environment(tmp_path / "venv")
    environment.borrow("maturin")
    environment.install(
        "--no-build-isolation",
        f"git+{repository.as_uri()}",
        CARGO_TARGET_DIR=str(CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")),
        MATURIN_PEP517_ARGS="--profile dev",
        PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    )
    environment.check_the_demo_and_the_example()
