"""What Spark itself did, as recorded by tests/spark/make_golden.py."""

import json
import shutil
from pathlib import Path

GOLDEN = Path(__file__).parent.parent / "spark" / "golden"
TABLES = sorted(folder.name for folder in (GOLDEN / "tables").iterdir())
HASH_CASES = json.loads((GOLDEN / "hash" / "index.json").read_text())["cases"]


def records(name: str) -> list[dict]:
    return [json.loads(line) for line in (GOLDEN / name).read_text().splitlines()]


def expected(table: str) -> dict:
    return json.loads((GOLDEN / "tables" / table / "expected.json").read_text())


def copy_table(table: str, parent: Path) -> Path:
    """A copy of the table's folder, as reading may leave state beside it."""
    return shutil.copytree(GOLDEN / "tables" / table / "data", parent / table)
