"""Each way in which real Spark, or an accident beside it, spoils a table."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from support.data import save
from support.lake import data_files

HOT_KEY = 424242


@dataclass(frozen=True)
class Mess:
    """`write` gets Spark and a folder, and returns a frame of the rows that belong there. `spoil` gets the files.

    A table with `buckets` is bucketed and sorted on `k`. `names` must appear in the finding's evidence.
    """

    kind: str
    write: Callable[[Any, str], Any]
    cause: str | None = None
    target_size: str | None = None
    buckets: int | None = None
    spoil: Callable[[list[Path]], object] | None = None
    names: tuple[str, ...] = ()

    def damage(self, folder: Path) -> None:
        if self.spoil:
            self.spoil(data_files(folder))


def rows(spark, count: int, tasks: int = 1, start: int = 0, k: str = "id % 1000", p: str = "id % 2"):
    """About 75 bytes a row on disk."""
    columns = ("id", f"bigint({k}) k", "sha2(string(id), 256) text", f"int({p}) p")
    return spark.range(start, start + count, 1, tasks).selectExpr(*columns)


def plain(count: int, tasks: int = 1, partition_by: str | None = None, options: dict | None = None, **columns: str):
    def write(spark, folder: str):
        frame = rows(spark, count, tasks, **columns)
        frame.write.options(**options or {}).parquet(folder, partitionBy=partition_by)
        return frame

    return write


def bucketed(count: int, buckets: int, tasks: int = 1, **columns: str) -> dict:
    def write(spark, folder: str):
        frame = rows(spark, count, tasks, **columns)
        frame.write.bucketBy(buckets, "k").sortBy("k").saveAsTable("mess", path=folder)
        spark.sql("DROP TABLE mess")
        return frame

    return {"write": write, "buckets": buckets}


def shuffle_then_partition(spark, folder: str):
    frame = rows(spark, 2000)
    frame.repartition(200).write.partitionBy("p").parquet(folder)
    return frame


def append_often(spark, folder: str):
    for batch in range(12):
        rows(spark, 50, start=batch * 50).write.mode("append").parquet(folder)
    return rows(spark, 600)


def coalesce_to_one(spark, folder: str):
    frame = rows(spark, 15_000, tasks=4)
    frame.coalesce(1).write.parquet(folder)
    return frame


def change_the_columns(spark, folder: str):
    for columns in ("int(1) id", "2147483648 id, 'kept' x", "bigint(3) ID"):
        spark.sql(f"SELECT {columns}").write.mode("append").parquet(folder)
    return spark.sql("SELECT * FROM VALUES (1L, NULL), (2147483648L, 'kept'), (3L, NULL) AS t(id, x)")


def swap_names(files: list[Path]) -> None:
    """Each file takes its checksum along, as when Hadoop renames it."""
    for pattern in ("{}", ".{}.crc"):
        first, second = (file.with_name(pattern.format(file.name)) for file in files[:2])
        spare = first.rename(first.with_name("spare"))
        second.rename(first)
        spare.rename(second)


def reverse_a_file(files: list[Path]) -> None:
    save(files[0], pq.read_table(files[0]).sort_by([("k", "descending")]))


def beside(name: str, content: Callable[[bytes], bytes]) -> Callable[[list[Path]], object]:
    return lambda files: files[0].with_name(name).write_bytes(content(files[0].read_bytes()))


MESSES = {
    "shuffle partitions times folders": Mess(
        "small-files", shuffle_then_partition, "shuffle-partitions", names=("400",)
    ),
    "tasks times buckets": Mess(
        "small-files", **bucketed(1200, 4, tasks=6), cause="tasks-times-buckets", names=("24",)
    ),
    "many appends": Mess("small-files", append_often, "many-appends", names=("12",)),
    "a record limit": Mess(
        "small-files", plain(1000, options={"maxRecordsPerFile": 50}), "record-limit", names=("20",)
    ),
    "a folder for each customer": Mess(
        "small-files", plain(600, partition_by="p", p="id % 120"), "high-cardinality-partition", names=("120",)
    ),
    "coalesce(1)": Mess("oversized-files", coalesce_to_one, target_size="256KB"),
    "tiny row groups": Mess("tiny-row-groups", plain(3000, options={"parquet.block.size": 4096})),
    "too many buckets": Mess("too-many-buckets", **bucketed(3200, 128), target_size="256KB", names=("128",)),
    "too few buckets": Mess("too-few-buckets", **bucketed(20_000, 2), target_size="128KB"),
    "one large partition": Mess(
        "skewed-partitions",
        plain(6000, partition_by="p", p=f"if(id % 25 < 20, {HOT_KEY}, id % 25)"),
        target_size="320KB",
        names=(str(HOT_KEY),),
    ),
    "one hot key": Mess(
        "skewed-buckets",
        **bucketed(6000, 8, k=f"if(id % 10 < 7, {HOT_KEY}, id)"),
        target_size="256KB",
        names=(str(HOT_KEY),),
    ),
    "drifted columns": Mess("schema-drift", change_the_columns, names=("x",)),
    "a stray file": Mess(
        "stray-files", plain(100), spoil=beside("notes.txt", lambda _: b"ask Ada"), names=("notes.txt",)
    ),
    "an empty file": Mess(
        "empty-files", plain(100), spoil=beside("zero.parquet", lambda _: b""), names=("zero.parquet",)
    ),
    "a cut-off upload": Mess(
        "damaged-files", plain(100), spoil=beside("cut.parquet", lambda whole: whole[:-100]), names=("cut.parquet",)
    ),
    "swapped names": Mess("misplaced-rows", **bucketed(1200, 4), spoil=swap_names),
    "a file out of order": Mess("broken-order", **bucketed(1200, 4), spoil=reverse_a_file),
}
