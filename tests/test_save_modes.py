"""Each save mode changes what it says and nothing else."""

import re

import pyarrow as pa
import pytest
from support.data import by_path, contents, leftovers, listed_ids, numbered, queried_ids, save
from support.lake import bucket_of

LAYOUT = ("--partition-by", "p", "--bucket-by", "k", "--buckets", 4, "--sort-by", "k")
OLD = list(range(300))


@pytest.fixture(params=["t", "lake/t"], ids=["table", "path"])
def target(lake, request):
    lake.write(numbered(0, 300), request.param, *LAYOUT)
    return request.param


def refusal(lake, rows: pa.Table, target, *flags) -> str:
    """The message of a write that must fail and leave the folder as it was."""
    source = lake.source(rows)
    before = contents(lake.folder(target))
    message = lake.fails("write", source, "--to", target, *flags)
    assert contents(lake.folder(target)) == before
    assert leftovers(lake) == []
    return message


def test_the_default_mode_refuses_an_existing_table(lake, target):
    assert "--mode" in refusal(lake, numbered(0, 5), target)


def test_ignore_leaves_an_existing_table(lake, target):
    before = contents(lake.folder(target))
    lake.run("write", lake.source(numbered(0, 5)), "--to", target, "--mode", "ignore")
    assert contents(lake.folder(target)) == before


@pytest.mark.parametrize("mode", ["append", "overwrite", "overwrite-partitions", "ignore"])
def test_every_mode_creates_a_missing_table(lake, mode):
    lake.write(numbered(0, 300), "t", "--mode", mode, *LAYOUT)
    assert queried_ids(lake, "t") == OLD


@pytest.mark.parametrize(
    ("mode", "kept"), [("append", OLD), ("overwrite", []), ("overwrite-partitions", [n for n in OLD if n % 3])]
)
def test_a_mode_keeps_the_layout_and_the_rows_that_it_should(lake, target, mode, kept):
    old = set(lake.files(target))
    lake.write(numbered(300, 600, 3), target, "--mode", mode)
    assert listed_ids(lake.folder(target)) == [*kept, *range(300, 600, 3)]
    new = set(lake.files(target)) - old
    assert sorted((file.parent.name, bucket_of(file)) for file in new) == [("p=0", bucket) for bucket in range(4)]
    assert leftovers(lake) == []


def test_an_append_matches_columns_by_name_and_hashes_the_tables_type(lake, target):
    rows = numbered(300, 600)
    lake.write(pa.table({"P": rows["p"], "K": rows["k"].cast("int32"), "id": rows["id"]}), target, "--mode", "append")
    assert queried_ids(lake, f"{by_path(lake.folder(target))} WHERE k = 7") == list(range(7, 600, 50))


@pytest.mark.parametrize(
    "flags", [("--buckets", 8), ("--bucket-by", "id"), ("--partition-by", "id"), ("--sort-by", "id")], ids=str
)
def test_an_append_refuses_another_layout(lake, target, flags):
    assert "cannot append" in refusal(lake, numbered(0, 5), target, "--mode", "append", *flags)


@pytest.mark.parametrize(
    ("change", "named"),
    [({"k": [1.5]}, "'k'"), ({"p": [2**40]}, "'p'"), ({"id": ["x"]}, "'id'"), ({"extra": [1]}, "extra")],
    ids=["fraction", "too large", "text", "extra column"],
)
def test_an_append_refuses_to_lose_a_value(lake, target, change, named):
    assert named in refusal(
        lake, pa.table({"id": [1], "k": [1], "p": pa.array([1], pa.int32())} | change), target, "--mode", "append"
    )


def test_a_table_can_be_overwritten_from_itself(lake):
    lake.write(numbered(0, 300), "t", *LAYOUT)
    lake.write("t", "t", "--mode", "overwrite", "--buckets", 2)
    assert set(map(bucket_of, lake.files("t"))) == {0, 1}
    lake.fails("sql", "INSERT OVERWRITE t SELECT id, CAST(IF(id = 299, 'x', '1') AS BIGINT), p FROM t")
    assert queried_ids(lake, "t") == OLD
    lake.sql("INSERT OVERWRITE t SELECT * FROM t WHERE id < 100")
    assert queried_ids(lake, "t") == OLD[:100]


@pytest.mark.parametrize("stranger", ["notes.txt", "photos/cat.jpg", "sales/part-0.parquet"])
def test_an_overwrite_refuses_a_folder_of_unrelated_files(lake, stranger):
    path = lake.root / "home" / stranger
    path.parent.mkdir(parents=True)
    path.write_text("precious")
    assert stranger in refusal(lake, numbered(0, 5), lake.root / "home", "--mode", "overwrite")


def test_an_overwrite_refuses_a_parent_of_other_tables(lake, target):
    parent = lake.folder(target).parent
    assert parent.name in refusal(lake, numbered(0, 5), parent, "--mode", "overwrite")


def test_a_target_inside_another_table_is_refused(lake, target):
    assert "inside" in refusal(lake, numbered(0, 5), lake.folder(target) / "p=0", "--mode", "overwrite")


@pytest.mark.parametrize("mode", ["overwrite", "overwrite-partitions"])
def test_sparks_work_in_progress_is_never_touched(lake, target, mode):
    names = ("_temporary/0/a.parquet", ".spark-staging-1/p=0/a.parquet", "p=0/_temporary/a.parquet")
    theirs = [save(lake.folder(target) / name, {"id": [-1]}) for name in names]
    lake.write(numbered(300, 309), target, "--mode", mode)
    lake.run("vacuum", target)
    assert all(file.exists() for file in theirs)
    assert listed_ids(lake.folder(target)) == list(range(300, 309))


@pytest.mark.parametrize("name", ["lake/t", "external"])
@pytest.mark.parametrize("change", [("--buckets", 8), ("--partition-by", "id")], ids=str)
def test_a_layout_that_another_catalog_may_hold_changes_only_in_place(lake, name, change):
    lake.write(numbered(0, 30), "lake/t", *LAYOUT)
    lake.run("adopt", "lake/t", "--as", "external")
    command = ("write", lake.source(numbered(30, 40)), "--to", name, "--mode", "overwrite", *change)
    assert "--in-place" in lake.fails(*command)
    assert listed_ids(lake.folder("lake/t")) == list(range(30))
    done = lake.run(*command, "--in-place")
    assert re.search(r"CREATE (EXTERNAL )?TABLE", done.stdout + done.stderr)
    assert queried_ids(lake, f"{by_path(lake.folder('lake/t'))} WHERE k = 35") == [35]


def test_files_that_a_stale_catalog_entry_leaves_unread_are_reported(lake):
    lake.write(numbered(0, 30), "lake/t", *LAYOUT)
    lake.run("adopt", "lake/t", "--as", "external")
    lake.write(numbered(30, 31), "lake/t", "--mode", "overwrite", "--partition-by", "id", "--in-place")
    assert "id=30" in lake.run("sql", "SELECT * FROM external", check=False).stderr


def test_changing_a_managed_tables_buckets_prints_the_new_ddl(lake):
    lake.write(numbered(0, 30), "t", *LAYOUT)
    done = lake.run("write", "t", "--to", "t", "--mode", "overwrite", "--buckets", 8)
    assert "INTO 8 BUCKETS" in done.stdout + done.stderr
