"""Rewrite changes what it is told to, keeps the rest, and does so in one commit."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.care import cells, has_pending_record, kinds, rewrite
from support.data import contents, leftovers, listed_ids, numbered, queried_ids, save, values_in
from support.interrupt import OLD, is_staging, paused, write_old
from support.lake import bucket_of

LAYOUT = {"partition-by": "p", "bucket-by": "k", "buckets": 4, "sort-by": "id", "compression": "zstd"}
ROWS = numbered(0, 600).append_column("q", pa.array([n % 2 for n in range(600)])).sort_by([("id", "descending")])


def flags(layout: dict) -> list[str]:
    return [f"--{name}={value}" for name, value in layout.items()]


def on_disk(files) -> dict:
    """Each file's rows in order and its codec, by its folder and bucket."""
    return {
        (file.parent.name if "=" in file.parent.name else "", bucket_of(file)): (
            values_in(file),
            pq.read_metadata(file).row_group(0).column(0).compression,
        )
        for file in files
    }


@pytest.mark.parametrize(
    "change",
    [
        {"partition-by": "q"},
        {"partition-by": ""},
        {"bucket-by": "id"},
        {"bucket-by": "k,q"},
        {"buckets": 7},
        {"buckets": 8},
        {"buckets": 2},
        {"sort-by": "k,id"},
        {"compression": "gzip"},
    ],
    ids=str,
)
def test_the_result_is_what_a_write_of_the_changed_layout_gives(lake, change):
    lake.write(ROWS, "t", *flags(LAYOUT))
    lake.write(ROWS, "expected", *flags(LAYOUT | change))
    summary = rewrite(lake, "t", *flags(change))
    assert on_disk(lake.files("t")) == on_disk(lake.files("expected"))
    assert (summary["rows"], summary["files"]) == (600, len(lake.files("expected")))
    everything = "SELECT id, k, p, q FROM {} ORDER BY id"
    assert lake.sql(everything.format("t")) == ROWS.sort_by("id").to_pylist()
    assert kinds(lake, "t", "--verify") == []
    lake.write(ROWS, "t", "--mode", "append")
    assert set(on_disk(lake.files("t"))) == set(on_disk(lake.files("expected"))), "the catalog has the old layout"


def test_buckets_can_be_removed(lake):
    lake.write(ROWS, "t", *flags(LAYOUT))
    rewrite(lake, "t", "--bucket-by", "")
    assert on_disk(lake.files("t")) == {(f"p={p}", None): (list(range(p, 600, 3)), "ZSTD") for p in range(3)}


def test_doubling_or_halving_the_buckets_needs_no_shuffle(lake):
    layout = {"bucket-by": "id", "sort-by": "id"}
    lake.write(ROWS, "t", *flags(layout), "--buckets", 32)
    for count, shuffled in ((64, False), (32, False), (33, True)):
        assert rewrite(lake, "t", "--buckets", count)["shuffled"] is shuffled
        lake.write(ROWS, "expected", "--mode", "overwrite", *flags(layout), "--buckets", count)
        assert on_disk(lake.files("t")) == on_disk(lake.files("expected"))


def test_doubling_the_buckets_does_not_believe_a_misplaced_file(lake):
    lake.write(ROWS[:500], "t", "--bucket-by", "id", "--buckets", 4, "--sort-by", "id")
    save(lake.folder("t") / "theirs_00001.parquet", ROWS[500:])
    lake.write(ROWS, "expected", "--bucket-by", "id", "--buckets", 8, "--sort-by", "id")
    rewrite(lake, "t", "--buckets", 8)
    assert on_disk(lake.files("t")) == on_disk(lake.files("expected"))


@pytest.mark.parametrize("target", ["./theirs", "external"])
def test_an_external_table_or_a_path_needs_to_or_in_place(lake, target):
    lake.write(ROWS, "./theirs", *flags(LAYOUT))
    lake.run("adopt", "./theirs", "--as", "external")
    before = contents(lake.root / "theirs")
    message = lake.fails("rewrite", target, "--buckets", 2)
    assert "--to" in message and "--in-place" in message

    rewrite(lake, target, "--buckets", 2, "--to", "./copy")
    assert contents(lake.root / "theirs") == before
    lake.write(ROWS, "expected", *flags(LAYOUT | {"buckets": 2}))
    assert on_disk(lake.files("./copy")) == on_disk(lake.files("expected"))


@pytest.mark.parametrize("target", ["./theirs", "external"])
def test_in_place_prints_the_ddl_that_other_catalogs_need(lake, target):
    lake.write(ROWS, "./theirs", *flags(LAYOUT))
    lake.run("adopt", "./theirs", "--as", "external")
    assert "INTO 2 BUCKETS" in rewrite(lake, target, "--buckets", 2, "--in-place")["ddl"]
    assert cells(lake.files("./theirs")) == [(f"p={p}", bucket) for p in range(3) for bucket in range(2)]


def test_to_never_replaces_what_is_there(lake):
    lake.write(ROWS, "./t")
    lake.write(numbered(0, 3), "./taken")
    before = contents(lake.root / "taken"), contents(lake.root / "t")
    for destination in ("./taken", "./t", "./t/inside"):
        lake.fails("rewrite", "./t", "--sort-by", "id", "--to", destination)
    assert (contents(lake.root / "taken"), contents(lake.root / "t")) == before


def test_a_dry_run_predicts_the_files_and_changes_nothing(lake):
    lake.write(ROWS, "t", *flags(LAYOUT))
    before = contents(lake.folder("t"))
    planned = rewrite(lake, "t", "--buckets", 2, "--dry-run")
    assert (planned["dry_run"], planned["files"]) == (True, 3 * 2)
    assert contents(lake.folder("t")) == before


@pytest.mark.parametrize(
    ("wrong", "word"),
    [
        (("--bucket-by", "nope"), "nope"),
        (("--bucket-by", "p"), "partition"),
        (("--buckets", 0), "0"),
        (("--to", "./u", "--in-place", "--buckets", 2), "--in-place"),
    ],
)
def test_a_layout_that_cannot_be_is_refused(lake, wrong, word):
    lake.write(ROWS, "t", *flags(LAYOUT))
    before = contents(lake.folder("t"))
    assert word in lake.fails("rewrite", "t", *wrong)
    assert contents(lake.folder("t")) == before


def test_a_column_that_the_catalog_lacks_is_not_lost(lake):
    lake.write(numbered(0, 10), "t")
    save(lake.folder("t") / "theirs.parquet", numbered(10, 11).append_column("extra", pa.array(["kept"])))
    lake.run("rewrite", "t", "--sort-by", "id", check=False)
    assert "kept" in [row.get("extra") for file in lake.files("t") for row in pq.read_table(file).to_pylist()]


@pytest.mark.parametrize(("when", "buckets"), [(is_staging, 128), (has_pending_record, 64)])
def test_a_killed_rewrite_leaves_files_and_catalog_both_old_or_both_new(lake, when, buckets):
    write_old(lake)
    with paused(lake, ("rewrite", "t", "--buckets", 64), when) as process:
        process.kill()
    lake.finish(process, check=False)
    assert queried_ids(lake, "t WHERE id IN (1, 2, 3, 4, 5)") == [1, 2, 3, 4, 5]
    lake.run("vacuum", "t")
    assert json.loads(lake.run("describe", "t", "--format", "json").stdout)["buckets"] == buckets
    assert set(map(bucket_of, lake.files("t"))) == set(range(buckets))
    assert (listed_ids(lake.folder("t")), leftovers(lake)) == (OLD, [])


@pytest.mark.parametrize("appender", ["bucketry", "another tool"])
def test_rows_that_are_appended_meanwhile_are_never_lost_or_left_in_the_old_layout(lake, appender):
    write_old(lake)
    with paused(lake, ("rewrite", "t", "--buckets", 64), is_staging) as process:
        if appender == "bucketry":
            lake.write(numbered(2000, 2001), "t", "--mode", "append")
        else:
            save(lake.folder("t") / "p=2" / "theirs_00127.parquet", {"id": [2000], "k": [0]})
    assert "retry" in lake.finish(process, check=False).stderr.lower()
    assert listed_ids(lake.folder("t")) == [*OLD, 2000]


def test_messages_about_a_layout_point_to_the_command_that_changes_it(lake):
    lake.write(ROWS, "t", *flags(LAYOUT))
    assert "bucketry rewrite" in lake.fails("write", lake.source(ROWS), "--to", "t", "--mode", "append", "--buckets", 2)
    save(lake.folder("t") / "p=0" / "unnumbered.parquet", ROWS.drop(["p"]))
    assert "bucketry compact" in lake.run("sql", "SELECT count(*) FROM t GROUP BY k").stderr
