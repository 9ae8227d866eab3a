"""A compaction that meets another writer, a kill, a bad disk or a bad file loses no row and doubles none."""

import resource
import shutil
import signal

import pytest
from support.care import bulky, compact, has_pending_record, kinds, scatter, two_files_a_bucket
from support.data import contents, leftovers, listed_ids, numbered, queried_ids, save
from support.interrupt import NEW, OLD, is_staging, paused

COMPACT = ("compact", "t")
BUCKETS = 128


@pytest.fixture
def messy(lake):
    two_files_a_bucket(lake)
    return lake


def finished_partitions(lake) -> int:
    return sum(len(lake.files(lake.folder("t") / f"p={p}")) == BUCKETS for p in range(3))


def test_appends_go_on_meanwhile(messy):
    with paused(messy, COMPACT, is_staging) as process:
        messy.write(numbered(4000, 4003), "t", "--mode", "append")
    messy.finish(process)
    assert listed_ids(messy.folder("t")) == list(range(4003))


def test_a_file_that_another_tool_appends_meanwhile_is_kept_once(messy):
    with paused(messy, COMPACT, is_staging) as process:
        for p in range(3):
            save(messy.folder("t") / f"p={p}" / "theirs_00000.parquet", {"id": [p - 3], "k": [0]})
    messy.finish(process)
    assert listed_ids(messy.folder("t")) == list(range(-3, 4000))


@pytest.mark.parametrize("p", [0, 2])
def test_it_fails_if_another_tool_overwrites_a_partition_and_no_old_row_returns(messy, p):
    def is_at_its_start(lake) -> bool:
        return is_staging(lake) and not has_pending_record(lake)

    with paused(messy, COMPACT, is_at_its_start) as process:
        shutil.rmtree(messy.folder("t") / f"p={p}")
        save(messy.folder("t") / f"p={p}" / "theirs_00000.parquet", {"id": [-1], "k": [0]})
    assert messy.finish(process, check=False).returncode == 1
    assert listed_ids(messy.folder("t")) == [-1, *(n for n in OLD + NEW if n % 3 != p)]
    assert leftovers(messy) == []


@pytest.mark.parametrize(
    ("change", "ids"),
    [(("rewrite", "t", "--buckets", 3), OLD + NEW), (COMPACT, OLD + NEW), (("sql", "DROP TABLE t"), [])],
    ids=["rewrite", "compact", "drop"],
)
def test_files_that_another_command_has_replaced_are_not_brought_back(messy, change, ids):
    with paused(messy, COMPACT, is_staging) as process:
        messy.run(*change)
        files = messy.files("t")
    messy.finish(process, check=False)
    assert messy.files("t") == files
    assert listed_ids(messy.folder("t")) == ids


@pytest.mark.parametrize("when", [is_staging, has_pending_record])
def test_a_killed_run_doubles_no_row_and_the_next_one_finishes(messy, when):
    with paused(messy, COMPACT, when) as process:
        process.kill()
    messy.finish(process, check=False)
    assert queried_ids(messy, "t") == OLD + NEW
    compact(messy, "t")
    assert listed_ids(messy.folder("t")) == OLD + NEW
    assert (kinds(messy, "t"), leftovers(messy)) == ([], [])


def test_a_stopped_run_keeps_its_progress(messy):
    with paused(messy, COMPACT, lambda lake: not has_pending_record(lake) and finished_partitions(lake) > 0) as process:
        process.kill()
    messy.finish(process, check=False)
    done = finished_partitions(messy)
    assert 0 < done < 3
    assert compact(messy, "t")["partitions"] == 3 - done
    assert listed_ids(messy.folder("t")) == OLD + NEW


def test_ctrl_c_cleans_up(messy):
    with paused(messy, COMPACT, is_staging) as process:
        process.send_signal(signal.SIGINT)
    assert messy.finish(process, check=False).returncode != 0
    assert leftovers(messy) == []
    assert listed_ids(messy.folder("t")) == OLD + NEW


def test_a_full_disk_leaves_the_old_files(lake):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    scatter(lake.root / "t", bulky(0, 2000), 10)
    before = contents(lake.root / "t")
    assert "too large" in lake.fails("compact", "./t", preexec_fn=limit_file_size)
    assert contents(lake.root / "t") == before
    assert leftovers(lake) == []


def test_old_files_stay_if_a_new_one_does_not_read_back_as_it_was_written(lake):
    """One letter changes on the disk. The file still decodes and has its rows, so only a checksum can tell."""
    rows = bulky(0, 80_000)
    scatter(lake.root / "t", rows, 200)
    before, texts = contents(lake.root / "t"), [text.encode() for text in rows["text"][::400].to_pylist()]

    def spoil_an_unfinished_file(_) -> bool:
        for file in lake.root.glob("_bucketry/t/staging/*/*.staged"):
            content = file.read_bytes()
            if not content.endswith(b"PAR1") and (at := max(map(content.find, texts))) >= 0:
                with file.open("r+b") as opened:
                    opened.seek(at)
                    opened.write(b"!")
                return True
        return False

    with paused(lake, ("compact", "./t", "--target-size", "4MB"), spoil_an_unfinished_file) as process:
        pass
    assert lake.finish(process, check=False).returncode == 1
    assert contents(lake.root / "t") == before


@pytest.mark.parametrize("part", ["footer", "pages"])
def test_a_damaged_file_is_named_and_never_deleted(lake, part):
    damaged, *sound = scatter(lake.root / "t", bulky(0, 300), 3)
    whole = damaged.read_bytes()
    spoiled = whole[:-20] if part == "footer" else whole[:4] + bytes(500) + whole[504:]
    damaged.write_bytes(spoiled)
    assert damaged.name in lake.run("compact", "./t", check=False).stderr
    assert damaged.read_bytes() == spoiled
    damaged.unlink()
    assert listed_ids(lake.root / "t") == list(range(100, 300))
