"""A write that is killed, interrupted or out of space leaves the old table or the new one, whole."""

import resource
import signal

import pytest
from support.data import contents, leftovers, listed_ids, numbered, queried_ids, random_strings
from support.interrupt import NEW, OLD, is_staging, paused, write_new, write_old

RESULTS = {"append": OLD + NEW, "overwrite": NEW, "overwrite-partitions": NEW}


def kill(lake, command, when):
    with paused(lake, command, when) as process:
        process.kill()
    assert lake.finish(process, check=False).returncode == -signal.SIGKILL


def has_new_record(lake):
    """A test for a commit record that is not there yet."""

    def records():
        return set(lake.warehouse.glob("default.db/_bucketry/t/commits/[0-9]*"))

    known = records()
    return lambda _: bool(records() - known)


@pytest.mark.parametrize("mode", RESULTS)
def test_a_write_killed_while_staging_can_be_run_again(lake, mode):
    write_old(lake)
    command = write_new(lake, mode)
    kill(lake, command, is_staging)
    assert queried_ids(lake, "t") == listed_ids(lake.folder("t")) == OLD
    lake.run(*command)
    assert listed_ids(lake.folder("t")) == RESULTS[mode]
    assert leftovers(lake) == []


@pytest.mark.parametrize("mode", RESULTS)
def test_a_write_killed_after_its_commit_record_is_seen_whole_and_finished_by_vacuum(lake, mode):
    write_old(lake)
    kill(lake, write_new(lake, mode), has_new_record(lake))
    assert queried_ids(lake, "t") == RESULTS[mode]
    lake.run("vacuum", "t")
    assert listed_ids(lake.folder("t")) == RESULTS[mode]
    assert leftovers(lake) == []


def test_the_next_writer_finishes_a_commit_that_was_cut_off(lake):
    write_old(lake)
    kill(lake, write_new(lake, "overwrite"), has_new_record(lake))
    lake.write(numbered(4000, 4001), "t", "--mode", "append")
    assert listed_ids(lake.folder("t")) == [*NEW, 4000]
    assert leftovers(lake) == []


def test_a_killed_first_write_leaves_no_table(lake):
    command = write_new(lake, "error")
    kill(lake, command, is_staging)
    lake.fails("sql", "SELECT * FROM t")
    lake.run(*command)
    assert queried_ids(lake, "t") == NEW
    assert leftovers(lake) == []


def test_a_first_write_killed_after_its_commit_record_is_a_table_after_vacuum(lake):
    kill(lake, write_new(lake, "error"), has_new_record(lake))
    lake.run("vacuum", "t")
    assert queried_ids(lake, "t") == NEW


def test_vacuum_clears_what_a_killed_writer_staged(lake):
    write_old(lake)
    kill(lake, write_new(lake, "overwrite"), is_staging)
    assert leftovers(lake)
    lake.run("vacuum", "t")
    assert leftovers(lake) == []
    assert listed_ids(lake.folder("t")) == OLD


def test_ctrl_c_cleans_up(lake):
    write_old(lake)
    with paused(lake, write_new(lake, "overwrite"), is_staging) as process:
        process.send_signal(signal.SIGINT)
    assert lake.finish(process, check=False).returncode != 0
    assert leftovers(lake) == []
    assert listed_ids(lake.folder("t")) == OLD


@pytest.mark.parametrize("mode", RESULTS)
def test_a_write_that_runs_out_of_space_leaves_the_old_table(lake, mode):
    def rows(start, stop):
        return numbered(start, stop).append_column("text", random_strings(stop - start, 100))

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    lake.write(rows(0, 30), "t", "--partition-by", "p")
    before = contents(lake.folder("t"))
    message = lake.fails("write", lake.source(rows(30, 6000)), "--to", "t", "--mode", mode, preexec_fn=limit_file_size)
    assert "too large" in message
    assert contents(lake.folder("t")) == before
    assert leftovers(lake) == []
