"""How many files a write makes, how large, and in what order; and what it says about a poor layout."""

import itertools
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.data import listed_ids, numbered, random_strings, values_in
from support.lake import bucket_of

MB = 1 << 20


def shuffled(count: int) -> pa.Table:
    return numbered(0, count).take(np.random.default_rng(0).permutation(count))


def bulky(count: int) -> pa.Table:
    """About 100 bytes a row, on disk too."""
    return shuffled(count).append_column("text", random_strings(count, 96))


def test_the_folder_holds_data_files_and_an_empty_success_marker(lake):
    lake.write(numbered(0, 300), "t", "--partition-by", "p", "--bucket-by", "k", "--buckets", 2)
    folder = lake.folder("t")
    assert {path for path in folder.rglob("*") if path.is_file()} == {*lake.files("t"), folder / "_SUCCESS"}
    assert (folder / "_SUCCESS").read_bytes() == b""
    cells = sorted((file.parent.name, bucket_of(file)) for file in lake.files("t"))
    assert cells == [(f"p={p}", bucket) for p in range(3) for bucket in range(2)]


def test_the_summary_counts_rows_files_and_bytes(lake):
    summary = lake.write(numbered(0, 300), "t", "--partition-by", "p")
    size = sum(file.stat().st_size for file in lake.files("t"))
    assert (summary["rows"], summary["files"], summary["bytes"]) == (300, 3, size)
    done = lake.run("write", "t", "--to", "u", "--partition-by", "p")
    assert "300 rows" in done.stdout and "3 files" in done.stdout
    assert done.stderr == "", "progress is for terminals only"


def test_files_are_sorted_on_several_columns_with_nulls_first(lake):
    pairs = list(itertools.product([None, "", "Z", "a", "é", "😀"], [None, -(2**63), -1, 0, 2**63 - 1]))
    lake.write(pa.Table.from_pylist([{"s": s, "n": n} for s, n in reversed(pairs)]), "t", "--sort-by", "s,n")
    (file,) = lake.files("t")
    assert list(zip(values_in(file, "s"), values_in(file, "n"), strict=True)) == pairs


@pytest.mark.parametrize("limit", [("--max-records-per-file", 3000), ("--target-size", "256KB")])
def test_sorting_without_buckets_gives_a_folders_files_disjoint_ranges(lake, limit):
    lake.write(bulky(30_000), "t", "--partition-by", "p", "--sort-by", "id", *limit)
    for p in range(3):
        runs = sorted(values_in(file) for file in lake.files(lake.folder("t") / f"p={p}"))
        assert len(runs) >= 4
        assert list(itertools.chain(*runs)) == list(range(p, 30_000, 3))


def test_a_bucket_splits_in_sort_order_at_the_users_limit(lake):
    lake.write(shuffled(100), "t", "--bucket-by", "k", "--buckets", 1, "--sort-by", "id", "--max-records-per-file", 30)
    files = lake.files("t")
    assert [file.name.split(".")[1] for file in files] == ["c000", "c001", "c002", "c003"]
    assert [values_in(file) for file in files] == [list(range(at, min(at + 30, 100))) for at in range(0, 100, 30)]


@pytest.mark.parametrize("flags", [(), ("--sort-by", "id"), ("--partition-by", "p")], ids=str)
def test_files_come_within_a_tenth_of_the_target_but_for_one_remainder(lake, flags):
    rows = bulky(125_000)
    sources = [lake.source(rows.slice(start, 25_000)) for start in range(0, len(rows), 25_000)]
    lake.run("write", *sources, "--to", "t", "--target-size", "2MB", "--threads", 4, *flags)
    for _, files in itertools.groupby(lake.files("t"), lambda file: file.parent):
        remainder, *full = sorted(file.stat().st_size for file in files)
        assert full and all(1.8 * MB <= size <= 2.2 * MB for size in full), (remainder, full)
    assert all(pq.read_metadata(file).num_rows for file in lake.files("t"))
    assert listed_ids(lake.folder("t")) == list(range(len(rows)))


def test_auto_gives_little_data_one_bucket(lake):
    lake.write(numbered(0, 1000), "t", "--bucket-by", "k")
    assert list(map(bucket_of, lake.files("t"))) == [0]


def test_auto_takes_a_power_of_two_that_fits_the_target(lake):
    lake.write(bulky(60_000), "t", "--bucket-by", "id", "--buckets", "auto", "--target-size", "1MB")
    assert len(set(map(bucket_of, lake.files("t")))) in (4, 8)


def test_like_copies_another_tables_buckets(lake):
    lake.write(numbered(0, 500), "first", "--bucket-by", "k", "--buckets", 7)
    lake.write(numbered(0, 50), "second", "--like", "first")

    def keys(table):
        return {bucket_of(file): set(values_in(file, "k")) for file in lake.files(table)}

    assert keys("second") == keys("first")


def test_a_count_that_differs_from_a_table_with_the_same_key_draws_a_warning(lake):
    lake.write(numbered(0, 50), "accounts", "--bucket-by", "k", "--buckets", 7)
    assert "accounts" in lake.run("write", "accounts", "--to", "t", "--bucket-by", "k", "--buckets", 4).stderr


def test_partitioning_by_an_id_is_refused_with_the_bucketing_to_use(lake):
    source = lake.source(numbered(0, 10_001))
    assert "--bucket-by id" in lake.fails("write", source, "--to", "t", "--partition-by", "id")
    assert "--max-partitions" in lake.fails("write", source, "--to", "t", "--partition-by", "k", "--max-partitions", 49)
    assert not lake.folder("t").exists()
    assert lake.write(source, "t", "--partition-by", "k", "--max-partitions", 50)["files"] == 50


def test_thousands_of_tiny_files_draw_a_warning_with_a_better_count(lake):
    flags = ("--partition-by", "p", "--bucket-by", "id", "--buckets", 1000)
    warning = lake.run("write", lake.source(numbered(0, 9000)), "--to", "t", *flags).stderr
    better = re.search(r"--buckets (\d+)", warning)
    assert better and int(better[1]) < 1000, warning


def test_a_dry_run_predicts_files_and_sizes_and_writes_nothing(lake):
    source, flags = lake.source(bulky(20_000)), ("--partition-by", "p", "--bucket-by", "k", "--buckets", 4)
    forecast = json.loads(lake.run("write", source, "--to", "t", *flags, "--dry-run", "--format", "json").stdout)
    assert not lake.warehouse.exists()
    lake.write(source, "t", *flags)
    assert (forecast["rows"], forecast["files"]) == (20_000, len(lake.files("t")))
    assert forecast["bytes"] == pytest.approx(sum(file.stat().st_size for file in lake.files("t")), rel=0.1)


@pytest.mark.parametrize("flags", [(), ("--partition-by", "p"), ("--bucket-by", "k", "--buckets", 4)], ids=str)
def test_no_rows_make_an_empty_table_that_takes_an_append(lake, flags):
    lake.write(numbered(0, 0), "t", *flags)
    assert len(lake.files("t")) == (0 if flags else 1)
    assert lake.sql("SELECT id, k, p FROM t") == []
    lake.write(numbered(0, 5), "t", "--mode", "append")
    assert listed_ids(lake.folder("t")) == list(range(5))


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--bucket-by nope", "nope"),
        ("--sort-by nope", "nope"),
        ("--partition-by nope", "nope"),
        ("--bucket-by k,K", "twice"),
        ("--partition-by p --bucket-by p", "partition column"),
        ("--partition-by p --sort-by p", "partition column"),
        ("--partition-by id,k,p", "partition column"),
        ("--buckets 4", "--bucket-by"),
        ("--like nope", "nope"),
        ("--target-size big", "big"),
        ("--compression lzo", "zstd"),
        ("--max-records-per-file 0", "--max-records-per-file"),
    ],
)
def test_an_impossible_layout_is_refused(lake, flags, named):
    assert named in lake.fails("write", lake.source(numbered(0, 9)), "--to", "t", *flags.split())
    assert not lake.folder("t").exists()
