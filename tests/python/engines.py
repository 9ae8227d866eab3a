"""PySpark and bucketry.spark behind one face, so that a script runs on either."""

import datetime as dt
import importlib
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from support.lake import bucket_of, data_files

ACCOUNTS = pa.table(
    {
        "id": [1, 2, 3, 4, None],
        "Name": ["Ann", "Bo's", "日本語 and a name that is long", None, "a\tb\n"],
        "boss": [None, 1, 1, 2, 2],
    }
)
TXN = pa.table(
    {
        "txn": pa.array(range(12), pa.int32()),
        "id": [1, 1, 1, 2, 2, 3, 5, 5, None, 1, 2, 3],
        "amount": [Decimal(cents).scaleb(-2) for cents in range(-250, 3350, 300)],
        "rate": [0.5, None, 2.25, 4.0, 1e10, 0.125, 3.5, 8.0, 1.0, 0.25, 16.0, 2.5],
        "day": [dt.date(2024, 1, 31) + dt.timedelta(days=17 * (at * 5 % 12)) for at in range(12)],
        "branch": ["north", "south", "a/b", None] * 3,
    }
)
NESTED = pa.table(
    {
        "tags": [["b", None, "a"], ["c"], None],
        "marks": pa.array([[("k", 1), ("j", None)], [("k", 3)], None], pa.map_(pa.string(), pa.int64())),
        "place": [{"x": 1, "y z": "p"}, {"x": None, "y z": "q"}, None],
        "raw": [b"ab\xff", b"", None],
        "at": pa.array([0, 1_700_000_000_123_456, None], pa.timestamp("us", "UTC")),
        "ok": [True, False, None],
    }
)


class Engine:
    """`package` is `pyspark.sql` or `bucketry.spark`."""

    def __init__(self, package: str, spark, root: Path) -> None:
        self.spark, self.root = spark, root
        self.F, self.T = (importlib.import_module(f"{package}.{name}") for name in ("functions", "types"))
        self.Window, self.Row = importlib.import_module(package).Window, self.T.Row
        self.accounts, self.txn, self.nested = map(self.stored, ("accounts", "txn", "nested"), (ACCOUNTS, TXN, NESTED))

    def stored(self, name: str, rows: pa.Table):
        pq.write_table(rows, self.path(f"{name}.parquet"))
        return self.spark.read.parquet(self.path(f"{name}.parquet"))

    def path(self, name: str) -> str:
        return str(self.root / name)

    def file(self, name: str, text: str) -> str:
        (self.root / name).write_text(text, encoding="utf-8")
        return self.path(name)

    def described(self, table: str) -> dict[str, str]:
        return {row[0]: row[1] for row in self.spark.sql(f"DESCRIBE EXTENDED {table}").collect()}

    def placement(self, target: str) -> dict[tuple[str, int | None], list[str]]:
        """The rows in each folder and bucket of a table or a path."""
        folder = Path(target if "/" in target else self.described(target)["Location"].removeprefix("file:"))
        found: dict[tuple[str, int | None], list[str]] = {}
        for file in data_files(folder):
            rows = map(repr, pq.ParquetFile(file).read().to_pylist())
            found.setdefault((str(file.parent.relative_to(folder)), bucket_of(file)), []).extend(rows)
        return {place: sorted(rows) for place, rows in found.items()}

    def files(self, path: str, column: str) -> list[list[object]]:
        """A column's values in each file."""
        return sorted(pq.ParquetFile(file).read()[column].to_pylist() for file in data_files(Path(path)))
