"""When doctor finds something, what it says, and that it only looks."""

import os
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import golden
from support.care import (
    KB,
    appended,
    bulky,
    diagnose,
    evidence,
    finding,
    follow,
    has_pending_record,
    kinds,
    scatter,
    sizes,
)
from support.data import contents, listed_ids, numbered, queried_ids, save
from support.interrupt import NEW, paused, write_new, write_old
from support.lake import bucket_of

BUCKETS = ("--bucket-by", "k", "--buckets", 4, "--sort-by", "k")


@pytest.mark.parametrize(
    "layout", [(), BUCKETS, ("--partition-by", "p", *BUCKETS), ("--bucket-by", "id", "--buckets", 200)], ids=str
)
def test_a_table_under_one_target_with_one_file_a_bucket_is_healthy(lake, layout):
    lake.write(numbered(0, 600), "t", *layout)
    assert kinds(lake, "t", "--verify") == []


def test_findings_set_the_exit_status_even_if_nobody_reads_them(lake):
    appended(lake, "t")
    reader, writer = os.pipe()
    os.close(reader)
    assert lake.run("doctor", "t", stdout=writer, check=False).returncode == 3
    os.close(writer)


def test_a_table_with_no_rows_is_healthy(lake):
    for name, layout in (("plain", ()), ("bucketed", BUCKETS)):
        lake.write(numbered(0, 0), name, *layout)
        assert kinds(lake, name, "--verify") == []


@pytest.mark.parametrize("layout", [(), ("--partition-by", "p"), ("--sort-by", "id"), ("--bucket-by", "id")], ids=str)
def test_what_write_makes_is_healthy_at_the_tables_own_target(lake, layout):
    lake.write(bulky(0, 20_000), "t", "--target-size", "256KB", *layout)
    assert len(lake.files("t")) > 4
    assert kinds(lake, "t") == []


def test_a_table_that_asks_for_few_rows_a_file_is_not_told_to_merge_them(lake):
    lake.write(numbered(0, 600), "t", "--max-records-per-file", 100)
    assert kinds(lake, "t") == []


@pytest.mark.parametrize(
    ("share", "expected"), [(0.73, ["small-files"]), (0.77, []), (1.48, []), (1.52, ["oversized-files"])]
)
def test_a_file_is_small_under_three_quarters_of_the_target_and_oversized_above_one_and_a_half(lake, share, expected):
    files = scatter(lake.root / "t", bulky(0, 8000), 4)
    target = round(sizes(files)[0] / share)
    assert kinds(lake, "./t", "--target-size", target) == expected


def test_a_small_file_with_none_to_merge_with_is_no_finding(lake):
    for p in range(3):
        scatter(lake.root / f"t/p={p}", bulky(0, 2000).drop(["p"]), 1)
        scatter(lake.root / f"t/p={p}", bulky(0, 10).drop(["p"]), 1)
    assert kinds(lake, "./t", "--target-size", "200KB") == []


def test_a_buckets_file_may_be_well_above_the_target(lake):
    lake.write(bulky(0, 12_000), "t", "--bucket-by", "id", "--buckets", 2)
    assert min(sizes(lake.files("t"))) > 2 * 256 * KB
    assert kinds(lake, "t", "--target-size", "256KB") == []


def test_files_of_an_unknown_writer_get_no_invented_cause(lake):
    for name in "abcdef":
        save(lake.root / f"t/{name}.parquet", {"id": [1]})
    assert finding(lake, "./t", "small-files")["cause"] == "unknown"


def test_the_report_counts_what_is_on_disk(lake):
    appended(lake, "t", "--partition-by", "p", *BUCKETS)
    (table,) = diagnose(lake, "t")["tables"]
    files = lake.files("t")
    assert [table[name] for name in ("files", "rows", "bytes", "partitions", "buckets")] == [
        len(files),
        600,
        sum(sizes(files)),
        3,
        4,
    ]


def test_the_terminal_shows_sizes_partitions_buckets_and_each_command(lake):
    appended(lake, "t", "--partition-by", "p", *BUCKETS)
    done = lake.run("doctor", "t", check=False)
    assert done.returncode == 3
    assert all(word in done.stdout.lower() for word in ("size", "partition", "bucket", "p=0")), done.stdout
    assert re.search("[▁-▏]", done.stdout), "nothing is drawn"
    assert "\x1b" not in done.stdout, "colour is for terminals only"
    assert finding(lake, "t", "small-files")["command"] in done.stdout


def test_a_database_is_checked_table_by_table_with_the_costliest_finding_first(lake):
    lake.write(numbered(0, 600), "bank.fine")
    for name, files in (("a_few", 3), ("many", 90), ("some", 20)):
        scatter(lake.root / name, numbered(0, 600), files)
        lake.run("adopt", lake.root / name, "--as", f"bank.{name}")
    lake.run("sql", "CREATE VIEW bank.seen AS SELECT * FROM bank.fine")
    report = diagnose(lake, "bank")
    assert sorted(table["target"] for table in report["tables"]) == [
        "bank.a_few",
        "bank.fine",
        "bank.many",
        "bank.some",
    ]
    assert [found["target"] for found in report["findings"]] == ["bank.many", "bank.some", "bank.a_few"]
    for found in report["findings"]:
        follow(lake, found["command"])
    assert kinds(lake, "bank") == []


def test_one_table_that_cannot_be_opened_does_not_hide_the_rest_of_its_database(lake):
    appended(lake, "bank.txn")
    save(lake.root / "taken/a.parquet", {"id": [1]})
    lake.run("adopt", lake.root / "taken", "--as", "bank.taken")
    (lake.root / "taken/_delta_log").mkdir()
    (lake.root / "taken/_delta_log/00000000000000000000.json").write_text("{}")
    done = lake.run("doctor", "bank", check=False)
    assert done.returncode != 0
    assert "compact bank.txn" in done.stdout
    assert "Delta" in done.stdout + done.stderr


def test_the_command_repeats_the_options_that_it_needs(lake):
    home = ("--warehouse", lake.root / "other lake")
    lake.write(bulky(0, 10_000), "t", *home)
    follow(lake, finding(lake, "t", "oversized-files", *home, "--target-size", "256KB")["command"])
    assert kinds(lake, "t", *home, "--target-size", "256KB") == []


def test_doctor_changes_nothing_in_the_table(lake):
    folder = golden.copy_table("bucketed_many_files", lake.root)
    (folder / "notes.txt").write_text("ask Ada")
    before = contents(folder)
    assert {"small-files", "stray-files"} <= set(kinds(lake, folder, "--verify"))
    assert contents(folder) == before


def test_without_verify_only_footers_are_read(lake):
    files = scatter(lake.root / "t", bulky(0, 3000), 3)
    for file in files:
        with file.open("r+b") as opened:
            opened.write(b"PAR1" + bytes(50 * KB))
    assert kinds(lake, "./t") == ["small-files"]


def test_a_missing_target_is_an_error_and_not_a_finding(lake):
    for target in ("nowhere", "./nowhere"):
        assert "nowhere" in lake.fails("doctor", target)


def test_verify_names_both_swapped_files_and_counts_their_rows(lake):
    lake.write(numbered(0, 2345), "t", *BUCKETS)
    first, second, *others = lake.files("t")
    keys = {bucket_of(file): set(pq.read_table(file)["k"].to_pylist()) for file in lake.files("t")}
    misplaced = sum(pq.read_metadata(file).num_rows for file in (first, second))
    held = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(held)

    found = finding(lake, "t", "misplaced-rows", "--verify")
    assert [file.name in evidence(found) for file in (first, second, *others)] == [True, True, False, False]
    assert f"{misplaced:,}" in evidence(found)
    follow(lake, found["command"])
    assert {bucket_of(file): set(pq.read_table(file)["k"].to_pylist()) for file in lake.files("t")} == keys
    assert all(file.exists() for file in others), "the sound buckets were rewritten too"
    assert listed_ids(lake.folder("t")) == list(range(2345))


@pytest.mark.parametrize("name", ["unnumbered.parquet", "theirs_00009.parquet"])
def test_rows_in_a_file_with_no_valid_bucket_id_are_put_right(lake, name):
    lake.write(numbered(0, 100), "t", *BUCKETS)
    save(lake.folder("t") / name, numbered(100, 200))
    found = finding(lake, "t", "misplaced-rows", "--verify")
    assert name in evidence(found)
    follow(lake, found["command"])
    assert sorted(map(bucket_of, lake.files("t"))) == [0, 1, 2, 3]
    assert queried_ids(
        lake,
        "t WHERE k = 7",
    ) == [7, 57, 107, 157]
    assert kinds(lake, "t", "--verify") == []


def test_a_broken_order_is_found_in_a_table_with_no_buckets(lake):
    lake.write(numbered(0, 100), "t", "--sort-by", "id")
    (file,) = lake.files("t")
    save(file, numbered(0, 100).sort_by([("id", "descending")]))
    follow(lake, finding(lake, "t", "broken-order", "--verify")["command"])
    (file,) = lake.files("t")
    assert pq.read_table(file)["id"].to_pylist() == list(range(100))


def test_a_null_key_is_named_as_the_hot_one(lake):
    rows = bulky(0, 6000)
    keys = pa.array([None if n % 10 < 7 else n for n in range(6000)], pa.int64())
    lake.write(rows.set_column(1, "k", keys), "t", "--bucket-by", "k", "--buckets", 8)
    assert "null" in evidence(finding(lake, "t", "skewed-buckets", "--target-size", "256KB")).lower()


def test_columns_that_cannot_be_one_type_are_reported_as_drift(lake):
    save(lake.root / "t/a.parquet", {"id": [1], "zip": [12345]})
    save(lake.root / "t/b.parquet", {"id": [2], "zip": ["N1 9GU"]})
    assert "zip" in evidence(finding(lake, "./t", "schema-drift"))


def test_bad_files_are_set_aside_and_not_deleted(lake):
    lake.write(numbered(0, 30), "t", "--partition-by", "p")
    whole = lake.files("t")[0].read_bytes()
    bad = {"p=0/cut.parquet": whole[:-9], "p=1/cut.parquet": whole[:-10], "p=1/zero.parquet": b"", "notes.txt": b"hi"}
    for name, content in bad.items():
        (lake.folder("t") / name).write_bytes(content)
    lake.run("vacuum", "t")
    assert sorted(kinds(lake, "t")) == ["damaged-files", "empty-files", "stray-files"]
    lake.run("vacuum", "t", "--quarantine")
    assert sorted(contents(lake.warehouse / "default.db/_bucketry/t/quarantine").values()) == sorted(bad.values())
    assert kinds(lake, "t") == []
    assert listed_ids(lake.folder("t")) == list(range(30))


def test_a_parquet_file_that_spark_would_silently_not_read_is_reported(lake):
    lake.write(numbered(0, 30), "t", "--partition-by", "p")
    save(lake.folder("t") / "lost.parquet", {"id": [-1], "k": [0]})
    assert "lost.parquet" in evidence(finding(lake, "t", "stray-files"))


def test_a_commit_that_was_cut_off_is_found_and_finished(lake):
    write_old(lake)
    with paused(lake, write_new(lake, "overwrite"), has_pending_record) as process:
        process.kill()
    lake.finish(process, check=False)
    follow(lake, finding(lake, "t", "unfinished-commit")["command"])
    assert kinds(lake, "t") == []
    assert listed_ids(lake.folder("t")) == NEW
