"""Small tables to write, and ways to look at a folder that do not go through Bucketry."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from support.lake import Lake, data_files


def numbered(start: int, stop: int, step: int = 1) -> pa.Table:
    """Rows with a unique `id`, a key `k = id % 50` and a partition value `p = id % 3`."""
    ids = np.arange(start, stop, step, dtype=np.int64)
    return pa.table({"id": ids, "k": ids % 50, "p": (ids % 3).astype(np.int32)})


def random_strings(count: int, width: int, seed: int = 0) -> pa.Array:
    """Strings that no codec shrinks by much."""
    letters = np.random.default_rng(seed).integers(48, 123, count * width, dtype=np.uint8)
    offsets = np.arange(count + 1, dtype=np.int32) * width
    return pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(letters))


def save(path: Path, rows: pa.Table | dict, **options) -> Path:
    """Write one file as another tool would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(rows), path, **options)
    return path


def read_files(files: list[Path], columns: list[str] | None = None) -> pa.Table:
    """What the files store, without the values in their folders' names."""
    return pa.concat_tables(pq.ParquetFile(file).read(columns) for file in files)


def values_in(file: Path, column: str = "id") -> list:
    return read_files([file], [column])[column].to_pylist()


def listed_ids(folder: Path) -> list[int]:
    """The ids that a tool sees if it only lists the folder."""
    return sorted(value for file in data_files(folder) for value in values_in(file))


def queried_ids(lake: Lake, relation: str) -> list[int]:
    return sorted(lake.column(f"SELECT id FROM {relation}"))


def contents(folder: Path) -> dict[Path, bytes]:
    """Every file under the folder, hidden ones too."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def leftovers(lake: Lake) -> list[Path]:
    """What writers staged and nobody has cleared."""
    return list(lake.root.glob("**/_bucketry/*/staging/*"))


def by_path(folder: Path) -> str:
    """Spark's SQL for a folder that is in no catalog."""
    return f"parquet.`{folder}`"


def column_types(lake: Lake, relation: str, *flags: object) -> dict[str, str]:
    """Spark's name for each column's type."""
    types = {}
    for row in lake.sql(f"DESCRIBE {relation}", *flags):
        if not row["col_name"] or row["col_name"].startswith("#"):
            break
        types[row["col_name"]] = row["data_type"]
    return types
