"""A lost executor costs a retry. A lost scheduler or client leaves the table as it was."""

import signal
import time
from contextlib import contextmanager

import pytest
from support.cluster import Cluster
from support.data import leftovers, listed_ids, queried_ids
from support.interrupt import NEW, OLD, is_staging, write_new, write_old
from support.lake import bucket_of


@pytest.fixture
def cluster(lake):
    """It starts with one executor, so that it is known who is at work."""
    flags = ("--executor-timeout", 4)
    with Cluster(lake.binary, lake.root / "cluster", lake.env, executors=1, scheduler_flags=flags) as started:
        yield started


@contextmanager
def in_mid_write(lake, cluster, *command):
    """Runs the command, and keeps the executor stopped for the block once it has staged a file."""
    executor, client = cluster.executors[0].process, lake.start(*command, "--cluster", cluster.address)
    try:
        while not is_staging(lake):
            assert client.poll() is None, f"the command ended before it was caught: {client.communicate()}"
            executor.send_signal(signal.SIGCONT)
            time.sleep(0.001)
            executor.send_signal(signal.SIGSTOP)
        yield client
    except BaseException:
        client.kill()
        raise
    finally:
        executor.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("work", ["write", "compact"])
def test_an_executor_killed_in_mid_write_costs_a_retry(lake, cluster, work):
    write_old(lake)
    if work == "write":
        command, expected = write_new(lake, "overwrite"), NEW
    else:
        lake.run(*write_new(lake, "append"))
        command, expected = ("compact", "t"), OLD + NEW
    with in_mid_write(lake, cluster, *command) as client:
        cluster.add_executor()
        cluster.add_executor()
        cluster.executors[0].kill()
    lake.finish(client)
    assert listed_ids(lake.folder("t")) == queried_ids(lake, "t") == expected
    assert len({(file.parent, bucket_of(file)) for file in lake.files("t")}) == len(lake.files("t"))
    assert leftovers(lake) == []


def test_what_other_executors_finished_does_not_count_twice(lake, cluster):
    """The table is read by all three, so the stage that writes loses part of its input with the executor."""
    write_old(lake)
    cluster.add_executor()
    cluster.add_executor()
    command = ("sql", "INSERT OVERWRITE t SELECT id + 2000, k, p FROM t")
    with in_mid_write(lake, cluster, *command) as client:
        time.sleep(2)
        cluster.executors[0].kill()
    lake.finish(client)
    assert listed_ids(lake.folder("t")) == queried_ids(lake, "t") == NEW
    assert leftovers(lake) == []


@pytest.mark.parametrize("lost", ["scheduler", "client", "client by Ctrl-C"])
def test_a_lost_scheduler_or_client_leaves_the_table_as_it_was(lake, cluster, lost):
    write_old(lake)
    command = write_new(lake, "append")
    with in_mid_write(lake, cluster, *command) as client:
        if lost == "scheduler":
            cluster.scheduler.kill()
        else:
            client.send_signal(signal.SIGKILL if lost == "client" else signal.SIGINT)
    done = lake.finish(client, check=False)
    assert done.returncode == (-signal.SIGKILL if lost == "client" else 1)
    assert lost != "scheduler" or cluster.address in done.stderr
    assert listed_ids(lake.folder("t")) == queried_ids(lake, "t") == OLD

    # The executor may still be at work for the lost client.
    lake.run(*command)
    cluster.close()
    lake.run("vacuum", "t")
    assert listed_ids(lake.folder("t")) == OLD + NEW
    assert leftovers(lake) == []
