"""On S3 a write that is killed, throttled, refused or left without a reply gives the old table or the new one."""

import itertools
import signal

import pytest
from support.data import listed_ids, numbered, queried_ids
from support.proxy import Fault, Rule
from support.s3_lake import is_change, is_commit_record, is_data_read, of_kind
from support.server import wait_for

LAYOUT = ("--bucket-by", "id", "--buckets", 2)
OLD, NEW = list(range(20)), list(range(20, 40))

STEPS = {
    "list": of_kind("list"),
    "get": of_kind("get", "head"),
    "put": of_kind("put"),
    "create upload": of_kind("create-upload"),
    "upload part": of_kind("upload-part"),
    "commit record": is_commit_record,
    "complete upload": of_kind("complete-upload"),
    "delete": of_kind("delete"),
}


def write_old(s3) -> None:
    s3.write(numbered(0, 20), "t", "--mode", "overwrite", *LAYOUT)


def write_new(s3, mode: str) -> tuple[object, ...]:
    return ("write", s3.source(numbered(20, 40)), "--to", "t", "--mode", mode)


def assert_settled(s3, expected: list[int]) -> None:
    """Every tool sees these rows, and no upload holds data.

    One that is still empty may remain: its id is lost with the reply that carried it.
    """
    assert listed_ids(s3.folder("t")) == queried_ids(s3, "t") == expected
    assert not any(s3.bucket.open_uploads().values())


def each_kill(s3, prepare, command):
    """Kills the command after its first change to the store, then after its second, until it gets to finish."""
    for step in itertools.count():
        prepare()
        if not s3.kill_after(is_change, *command, skip=step):
            assert step > 3
            return
        yield step


@pytest.mark.parametrize(("mode", "result"), [("append", OLD + NEW), ("overwrite", NEW)])
def test_a_write_killed_at_any_step_is_all_or_nothing_and_vacuum_agrees(s3, mode, result):
    outcomes = []
    for _ in each_kill(s3, lambda: write_old(s3), write_new(s3, mode)):
        outcomes.append(queried_ids(s3, "t"))
        assert outcomes[-1] in (OLD, result)
        s3.run("vacuum", "t")
        assert_settled(s3, outcomes[-1])
    assert (outcomes[0], outcomes[-1]) == (OLD, result)


def test_a_compaction_killed_at_any_step_keeps_each_row_once_and_the_next_writer_tidies_up(s3):
    def fragment():
        write_old(s3)
        s3.run(*write_new(s3, "append"))

    for _ in each_kill(s3, fragment, ("compact", "t")):
        assert queried_ids(s3, "t") == OLD + NEW
        s3.write(numbered(40, 41), "t", "--mode", "append")
        assert_settled(s3, [*OLD, *NEW, 40])


def test_a_rewrite_killed_at_any_step_never_pairs_files_with_another_bucket_count(s3):
    lookups = f"({' UNION ALL '.join(f'SELECT id FROM t WHERE id = {key}' for key in OLD[:8])})"
    for _ in each_kill(s3, lambda: write_old(s3), ("rewrite", "t", "--buckets", 3)):
        assert queried_ids(s3, lookups) == OLD[:8]
        s3.run("vacuum", "t")
        assert s3.report("describe", "t")["buckets"] == len(s3.files("t"))
        assert_settled(s3, OLD)


@pytest.mark.parametrize("step", ["upload part", "commit record", "complete upload"])
def test_a_killed_first_write_can_be_run_again(s3, step):
    command = (*write_new(s3, "ignore"), *LAYOUT)
    assert s3.kill_after(STEPS[step], *command)
    s3.run(*command)
    assert_settled(s3, NEW)


def test_a_vacuum_killed_at_any_step_can_be_run_again(s3):
    def cut_off_a_commit():
        write_old(s3)
        completions = STEPS["complete upload"]
        s3.proxy.rules[:] = [Rule(completions, Fault.DROP_REQUEST, skip=1, times=None)]
        assert s3.kill_after(completions, *write_new(s3, "overwrite"))
        s3.proxy.rules.clear()

    for _ in each_kill(s3, cut_off_a_commit, ("vacuum", "t")):
        assert queried_ids(s3, "t") == OLD
        s3.run("vacuum", "t")
        assert_settled(s3, OLD)


def test_ctrl_c_aborts_the_uploads(s3):
    write_old(s3)
    started = []

    def interrupt():
        wait_for(lambda: started, "the writer")[0].send_signal(signal.SIGINT)

    s3.proxy.add(Rule(STEPS["upload part"], after=interrupt))
    s3.proxy.latency = 0.05
    started.append(s3.start(*write_new(s3, "overwrite")))
    assert s3.finish(started[0], check=False).returncode == 1
    assert s3.bucket.open_uploads() == {}
    assert_settled(s3, OLD)


@pytest.mark.parametrize("fault", [Fault.SLOW_DOWN, Fault.DROP_REQUEST, Fault.DROP_REPLY], ids=lambda fault: fault.name)
@pytest.mark.parametrize("step", STEPS)
def test_a_passing_fault_costs_only_a_retry(s3, step, fault):
    write_old(s3)
    rule = s3.proxy.add(Rule(STEPS[step], fault, times=2))
    s3.run(*write_new(s3, "overwrite"))
    assert rule.hits
    assert_settled(s3, NEW)


def test_an_append_lands_once_when_the_first_reply_to_every_change_is_lost(s3):
    answered = set()

    def is_first_attempt(request):
        attempt = (request.kind, request.key, request.bytes_sent)
        return is_change(request) and attempt not in answered and not answered.add(attempt)

    s3.proxy.add(Rule(is_first_attempt, Fault.DROP_REPLY, times=None))
    s3.write(numbered(0, 20), "bank.t", *LAYOUT)
    s3.write(numbered(20, 40), "bank.t", "--mode", "append")
    assert listed_ids(s3.folder("bank.t")) == queried_ids(s3, "bank.t") == OLD + NEW


def test_commands_get_through_steady_throttling(s3):
    turns = itertools.count()
    s3.proxy.add(Rule(lambda _: next(turns) % 4 == 0, Fault.SLOW_DOWN, times=None))
    write_old(s3)
    s3.run(*write_new(s3, "append"))
    assert s3.report("compact", "t")["files_written"] == 2
    assert_settled(s3, OLD + NEW)


@pytest.mark.parametrize(
    ("step", "allowed"), [("create upload", 1), ("upload part", 1), ("commit record", 0), ("complete upload", 1)]
)
def test_a_refused_write_aborts_its_uploads_and_leaves_the_old_table(s3, step, allowed):
    write_old(s3)
    s3.proxy.add(Rule(STEPS[step], Fault.DENY, skip=allowed, times=None))
    assert s3.bucket.name in s3.fails(*write_new(s3, "overwrite"))
    s3.proxy.rules.clear()
    assert s3.bucket.open_uploads() == {}
    assert_settled(s3, OLD)


def test_a_commit_that_cannot_delete_the_old_files_says_that_it_counts(s3):
    write_old(s3)
    s3.proxy.add(Rule(STEPS["delete"], Fault.DENY, times=None))
    assert "committed" in s3.run(*write_new(s3, "overwrite"), check=False).stderr
    assert queried_ids(s3, "t") == NEW
    s3.proxy.rules.clear()
    assert s3.report("vacuum", "t")["finished_commit"]
    assert_settled(s3, NEW)


@pytest.mark.parametrize("refused", [is_data_read, of_kind("list")], ids=["read", "listing"])
def test_a_refused_read_is_an_error_and_never_fewer_rows(s3, refused):
    write_old(s3)
    s3.proxy.add(Rule(refused, Fault.DENY, times=None))
    assert s3.bucket.name in s3.fails("sql", "SELECT sum(id) FROM t")
    # A file that cannot be fetched is not a damaged one.
    s3.run("vacuum", "t", "--quarantine", check=False)
    s3.proxy.rules.clear()
    assert_settled(s3, OLD)
