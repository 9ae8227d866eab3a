"""A cluster over S3. Each executor has a proxy of its own, which shows what it read and wrote."""

from contextlib import ExitStack
from pathlib import Path

import pytest
from support.cluster import Cluster
from support.data import listed_ids, numbered, queried_ids
from support.lake import NO_BROADCAST, bucket_of
from support.proxy import Proxy, Rule
from support.s3 import SECRET_KEY, aws_variables
from support.s3_lake import is_commit_record, is_data_read, of_kind

BUCKETS = ("--bucket-by", "id", "--buckets", 12, "--sort-by", "id")


@pytest.fixture
def proxies(s3):
    with ExitStack() as stack:
        # With some latency, no executor gets through all the tasks before the others have begun.
        yield [stack.enter_context(Proxy(s3.server.port, latency=0.02)) for _ in range(3)]


@pytest.fixture
def cluster(s3, proxies):
    flags = ("--executor-timeout", 4)
    with Cluster(s3.binary, s3.root / "cluster", s3.env, executors=0, scheduler_flags=flags) as started:
        for proxy in proxies:
            # As on another machine, which shares no temporary folder with the client.
            started.add_executor(s3.env | aws_variables(proxy.endpoint) | {"TMPDIR": str(s3.root / "cluster")})
        yield started


def buckets_in(requests) -> set[int | None]:
    return {bucket_of(Path(request.key)) for request in requests}


def write_plain(s3) -> None:
    s3.write(numbered(0, 3000), "plain", "--max-records-per-file", 500)
    s3.proxy.requests.clear()


def test_executors_share_the_buckets_evenly_and_the_client_commits(s3, proxies, cluster):
    write_plain(s3)
    s3.write("default.plain", "t", *BUCKETS, "--cluster", cluster.address)
    assert [len(proxy.seen("upload-part")) for proxy in proxies] == [4, 4, 4]
    assert s3.proxy.seen("upload-part") == []
    assert len(s3.proxy.seen("complete-upload")) == 12
    assert not any(is_commit_record(request) for proxy in proxies for request in proxy.requests)
    assert sorted(map(bucket_of, s3.files("t"))) == list(range(12))
    assert listed_ids(s3.folder("t")) == list(range(3000))
    assert s3.bucket.open_uploads() == {}

    join = f"{NO_BROADCAST} SELECT count(*) FROM t JOIN plain USING (id)"
    assert s3.value(join, "--cluster", cluster.address) == 3000
    assert not any(SECRET_KEY in server.log.read_text() for server in (cluster.scheduler, *cluster.executors))


def test_in_a_compaction_each_executor_reads_just_the_buckets_that_it_writes(s3, proxies, cluster):
    for start in (0, 500):
        s3.write(numbered(start, start + 500), "t", "--mode", "append", *BUCKETS)
    s3.run("compact", "t", "--cluster", cluster.address)
    written = [buckets_in(proxy.seen("upload-part")) for proxy in proxies]
    assert [buckets_in(filter(is_data_read, proxy.requests)) for proxy in proxies] == written
    assert all(written) and sum(map(len, written)) == len(s3.files("t")) == 12
    assert listed_ids(s3.folder("t")) == list(range(1000))


def test_verify_reads_the_rows_on_the_executors(s3, proxies, cluster):
    s3.write(numbered(0, 500), "t", *BUCKETS)
    assert s3.report("doctor", "t", "--verify", "--cluster", cluster.address)["healthy"]
    assert buckets_in(request for proxy in proxies for request in proxy.requests if is_data_read(request)) == {
        *range(12)
    }


def test_the_uploads_of_a_killed_executor_are_aborted_and_never_committed(s3, proxies, cluster):
    write_plain(s3)
    kill = proxies[0].add(Rule(of_kind("upload-part"), after=cluster.executors[0].kill))
    s3.write("default.plain", "t", *BUCKETS, "--cluster", cluster.address)
    assert kill.hits
    assert sorted(map(bucket_of, s3.files("t"))) == list(range(12))
    assert listed_ids(s3.folder("t")) == queried_ids(s3, "t") == list(range(3000))
    assert not any(s3.bucket.open_uploads().values())


def test_vacuum_aborts_what_executors_uploaded_for_a_killed_client(s3, cluster):
    write_plain(s3)
    s3.write(numbered(-5, 0), "t", *BUCKETS)
    command = ("write", "default.plain", "--to", "t", "--mode", "append", "--cluster", cluster.address)
    assert s3.kill_after(is_commit_record, *command)
    assert s3.bucket.open_uploads()
    s3.run("vacuum", "t")
    assert listed_ids(s3.folder("t")) == list(range(-5, 0))
    assert s3.bucket.open_uploads() == {}
