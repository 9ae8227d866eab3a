"""Several processes at once: appends all land, replacements never mix, and a query sees one version."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.data import leftovers, listed_ids, numbered, queried_ids, save
from support.interrupt import NEW, OLD, is_staging, paused, write_new, write_old

LAYOUT = ("--partition-by", "p", "--bucket-by", "k", "--buckets", 4)
WRITERS = 6


def batch(number: int) -> list[int]:
    return list(range(number * 300, (number + 1) * 300))


def race(lake, mode: str, targets: list[str]) -> list:
    """Starts one writer for each target, the nth with the nth batch of rows."""
    sources = [lake.source(numbered(0, 300 * len(targets)).take(batch(n))) for n in range(len(targets))]
    started = [
        lake.start("write", source, "--to", target, "--mode", mode, *LAYOUT)
        for source, target in zip(sources, targets, strict=True)
    ]
    return [lake.finish(process, check=False) for process in started]


@pytest.mark.parametrize("exists", [True, False], ids=["existing table", "new table"])
def test_racing_appends_all_land(lake, exists):
    if exists:
        lake.write(numbered(0, 0), "t", *LAYOUT)
    assert [done.stderr for done in race(lake, "append", ["t"] * WRITERS) if done.returncode] == []
    assert queried_ids(lake, "t") == list(range(300 * WRITERS))
    assert leftovers(lake) == []


@pytest.mark.parametrize("target", ["t", "lake/t"])
def test_one_of_several_creators_wins(lake, target):
    results = race(lake, "error", [target] * WRITERS)
    (winner,) = (number for number, done in enumerate(results) if done.returncode == 0)
    assert listed_ids(lake.folder(target)) == batch(winner)
    assert leftovers(lake) == []


@pytest.mark.parametrize("mode", ["overwrite", "overwrite-partitions"])
def test_racing_replacements_by_any_route_leave_one_writers_rows(lake, mode):
    lake.write(numbered(-30, 0), "t", *LAYOUT)
    (lake.root / "link").symlink_to(lake.folder("t"))
    results = race(lake, mode, ["t", "warehouse/default.db/t", "./link"] * 2)
    assert all("retry" in done.stderr.lower() for done in results if done.returncode), results
    assert listed_ids(lake.folder("t")) in [batch(n) for n, done in enumerate(results) if done.returncode == 0]
    assert leftovers(lake) == []


def test_tables_created_at_once_all_reach_the_catalog(lake):
    names = [f"bank.t{number}" for number in range(WRITERS)]
    assert [done.stderr for done in race(lake, "error", names) if done.returncode] == []
    assert queried_ids(lake, f"({' UNION ALL '.join(f'SELECT id FROM {name}' for name in names)})") == list(
        range(300 * WRITERS)
    )


def test_a_query_sees_one_version_or_says_to_retry(lake):
    versions = [lake.source(numbered(0, 600).take(batch(number))) for number in range(2)]
    lake.write(versions[0], "t", *LAYOUT)
    with ThreadPoolExecutor(1) as pool:
        writes = [pool.submit(lake.write, versions[n % 2], "t", "--mode", "overwrite") for n in range(1, 16)]
        while not writes[-1].done():
            done = lake.run("sql", "--format", "json", "SELECT id FROM t", check=False)
            if done.returncode:
                assert "retry" in done.stderr.lower()
            else:
                assert sorted(row["id"] for row in json.loads(done.stdout)) in (batch(0), batch(1))
    assert [write.result()["rows"] for write in writes] == [300] * 15


def test_vacuum_leaves_a_live_writers_files(lake):
    write_old(lake)
    with paused(lake, write_new(lake, "append"), is_staging) as process:
        lake.run("vacuum", "t")
        assert queried_ids(lake, "t") == OLD
    lake.finish(process)
    assert queried_ids(lake, "t") == OLD + NEW


def test_a_file_that_another_tool_adds_during_an_append_is_kept(lake):
    write_old(lake)
    with paused(lake, write_new(lake, "append"), is_staging) as process:
        save(lake.folder("t") / "p=0" / "theirs.parquet", {"id": [-1], "k": [0]})
    lake.finish(process)
    assert queried_ids(lake, "t") == [-1, *OLD, *NEW]


def test_an_append_fails_if_the_buckets_changed_meanwhile(lake):
    write_old(lake)
    with paused(lake, write_new(lake, "append"), is_staging) as process:
        lake.write("t", "t", "--mode", "overwrite", "--buckets", 3)
    assert "retry" in lake.finish(process, check=False).stderr.lower()
    assert listed_ids(lake.folder("t")) == OLD


def test_rewriting_a_table_from_itself_never_drops_an_append_that_landed_meanwhile(lake):
    write_old(lake)
    with paused(lake, ("write", "t", "--to", "t", "--mode", "overwrite"), is_staging) as process:
        lake.write(numbered(2000, 2001), "t", "--mode", "append")
    lake.finish(process, check=False)
    assert queried_ids(lake, "t") == [*OLD, 2000]
