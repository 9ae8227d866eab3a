"""Makes each dataset once and keeps it in the work folder."""

import shutil
import subprocess
import sysconfig
import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from bench import shapes
from bench.report import progress
from bench.tasks import Dataset, Setup

EVENT_BUCKETS = 50


def ensure(dataset: Dataset, setup: Setup) -> Path:
    path = dataset.path(setup)
    if not path.exists():
        progress(f"making {path}")
        # Renamed when whole, so a run that was cut off leaves no half dataset.
        draft = setup.scratch / "draft" / dataset.form / path.name
        (draft.parent if draft.suffix else draft).mkdir(parents=True, exist_ok=True)
        (SHAPED_MAKERS if dataset.shape else MAKERS)[dataset.form](dataset, setup, draft)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(path)
    return path


def original(dataset: Dataset, setup: Setup) -> Path:
    """The Parquet file that `dataset` derives from."""
    return ensure(replace(dataset, form="parquet"), setup)


def generate(dataset: Dataset, setup: Setup, to: Path) -> None:
    scripts = sysconfig.get_path("scripts")
    tool = shutil.which("tpchgen-cli", path=scripts) or "tpchgen-cli"
    options = [f"--scale-factor={setup.scale}", f"--tables={dataset.table}", f"--output-dir={to.parent}", "--quiet"]
    subprocess.run([tool, dataset.form, *options], check=True)


def tenfold(dataset: Dataset, setup: Setup, to: Path) -> None:
    for copy in range(10):
        (to / f"copy-{copy}.parquet").hardlink_to(original(dataset, setup))


def shuffled(dataset: Dataset, setup: Setup, to: Path) -> None:
    """The columns that the join and the grouping read, in 8 files and in no order; TPC-H comes sorted on the key."""
    key, others = {
        "lineitem": ("l_orderkey", "l_quantity, l_extendedprice"),
        "orders": ("o_orderkey", "o_orderpriority"),
    }[dataset.table]
    value = f"printf('order-%010d', {key})" if dataset.form == "text-keys" else key
    rows = duckdb.read_parquet(str(original(dataset, setup)), file_row_number=True).order("hash(file_row_number)")
    split(rows.select(f"{value} AS {key}, {others}").to_arrow_table(), 8, to)


def small_files(dataset: Dataset, setup: Setup, to: Path) -> None:
    """The first 4 million rows in 4,000 files."""
    split(pq.read_table(original(dataset, setup)).slice(0, 4_000_000), 4_000, to)


def reshaped(dataset: Dataset, setup: Setup, to: Path) -> None:
    tpch = str(ensure(replace(dataset, shape=None), setup))
    with duckdb.connect(config={"temp_directory": str(setup.scratch / "spill")}) as connection:
        numbered = connection.read_parquet(tpch, file_row_number=True)
        numbered.select("* RENAME (file_row_number AS place)").create_view("original")
        rows = connection.sql(shapes.select(dataset.table, shapes.SHAPES[str(dataset.shape)], setup.scale))
        rows.write_parquet(str(to), compression=dataset.codec)


def reshaped_csv(dataset: Dataset, setup: Setup, to: Path) -> None:
    duckdb.read_parquet(str(original(dataset, setup))).write_csv(str(to))


def reshaped_small_files(dataset: Dataset, setup: Setup, to: Path) -> None:
    rows = pq.read_table(original(dataset, setup))
    split(rows, max(100, len(rows) // 2_000), to, dataset.codec)


def split(rows: pa.Table, files: int, to: Path, codec: str = "snappy") -> None:
    job = uuid.UUID(int=0)
    for part in range(files):
        start, end = len(rows) * part // files, len(rows) * (part + 1) // files
        pq.write_table(
            rows.slice(start, end - start), to / f"part-{part:05}-{job}-c000.{codec}.parquet", compression=codec
        )


def events(dataset: Dataset, _setup: Setup, to: Path) -> None:
    """What Spark leaves after two appends a day to a table that is partitioned by day and bucketed on `account`."""
    accounts = defaultdict(list)
    for account in range(5_000):
        accounts[spark_hash(account) % EVENT_BUCKETS].append(account)
    contents = {}
    for bucket, keys in accounts.items():
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table({"account": pa.array(keys, pa.int32()), "amount": keys}), sink)
        contents[bucket] = sink.getvalue().to_pybytes()
    files = {"50k-files": 50_000, "100k-files": 100_000}[dataset.form]
    for append in range(files // EVENT_BUCKETS):
        folder, job = to / f"day={append // 2}", uuid.UUID(int=append)
        folder.mkdir(exist_ok=True)
        for bucket, content in contents.items():
            (folder / f"part-00000-{job}_{bucket:05}.c000.snappy.parquet").write_bytes(content)


def spark_hash(key: int) -> int:
    """Murmur3 of a 4-byte integer with seed 42, signed."""
    word = 1 << 32

    def rotate(value: int, bits: int) -> int:
        return (value << bits | value >> (32 - bits)) % word

    state = 42 ^ rotate(key * 0xCC9E2D51 % word, 15) * 0x1B873593 % word
    state = (rotate(state, 13) * 5 + 0xE6546B64) % word ^ 4
    state = (state ^ state >> 16) * 0x85EBCA6B % word
    state = (state ^ state >> 13) * 0xC2B2AE35 % word
    state ^= state >> 16
    return state - word if state >> 31 else state


MAKERS: dict[str, Callable[[Dataset, Setup, Path], None]] = {
    "parquet": generate,
    "csv": generate,
    "tenfold": tenfold,
    "shuffled": shuffled,
    "text-keys": shuffled,
    "small-files": small_files,
    "50k-files": events,
    "100k-files": events,
}
SHAPED_MAKERS = {"parquet": reshaped, "csv": reshaped_csv, "small-files": reshaped_small_files}
