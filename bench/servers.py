"""Runs a task on S3 or on a cluster, with the servers that the tests use. All of them listen on loopback only."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from support.cluster import Cluster
from support.proxy import Proxy
from support.s3 import Bucket, S3Server, aws_variables, find_minio

from bench import measure, ours, peers, recipes
from bench.calls import Call
from bench.peers.duckdb import connect, load_httpfs
from bench.tasks import Compact, Failure, Missing, Result, Run, Setup, Store, sources

LATENCY_SECONDS = 0.02
STAGE = re.compile(r"Stage \d+: \d+ tasks?, \d+ rows? \((\d+) bytes\) (\w+)")


def on_s3(work: Run, setup: Setup) -> Result:
    """Only the engine's requests pass the proxy that delays and counts them."""
    if not find_minio():
        raise Missing("MinIO is not on the PATH; tests/support/minio.sh shows how to install it")
    if work.engine == "duckdb":
        load_httpfs(connect(setup))
    folder = setup.scratch / "s3"
    measure.remove(folder)
    with S3Server(folder) as server, Proxy(server.port, LATENCY_SECONDS) as proxy:
        bucket = server.new_bucket()
        setup = replace(setup, store=Store(bucket.url, tuple(aws_variables(proxy.endpoint).items())))
        if work.engine != "bucketry":
            for source in sources(work.task):
                upload(source.path(setup), source.path(setup), bucket, setup)
            result = peers.run(work.engine, work.task, setup)
        elif isinstance(work.task, Compact):
            result = compact(work.task, bucket, setup)
        else:
            calls = recipes.prepare(work.task, setup).calls
            proxy.requests.clear()
            result = ours.on_command_line(calls, setup, measure.nothing, answers=True)
        result.counts["requests"] = round(len(proxy.requests) / len(result.times[0]))
        if isinstance(work.task, Compact):
            bucket.download(key(setup.output, setup), setup.output)
    return result


def compact(task: Compact, bucket: Bucket, setup: Setup) -> Result:
    def restore_the_small_files() -> None:
        measure.reset_output(setup)
        for found in bucket.sizes():
            bucket.delete(found)
        upload(task.source.path(setup), setup.output, bucket, setup)

    call = Call("compact", (setup.address(setup.output),))
    return ours.on_command_line([call], setup, restore_the_small_files, answers=False)


def key(path: Path, setup: Setup) -> str:
    return str(path.relative_to(setup.work))


def upload(source: Path, to: Path, bucket: Bucket, setup: Setup) -> None:
    def put(file: Path) -> None:
        bucket.put(key(to / file.relative_to(source), setup), file.read_bytes())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, source.iterdir() if source.is_dir() else [source]))


def on_cluster(work: Run, setup: Setup) -> Result:
    """There is an executor of one thread for each of the benchmark's threads. Peak memory is the client's."""
    if not setup.binary.with_name("bucketry-cluster").is_file():
        raise Missing("bucketry-cluster does not lie beside the binary")
    [call] = recipes.prepare(work.task, setup).calls
    with Cluster(setup.binary, setup.scratch / "cluster", measure.environment(setup), setup.threads) as cluster:
        setup = replace(setup, cluster=cluster.address)
        result = ours.on_command_line([call], setup, measure.nothing, answers=True)
        [row] = recipes.execute(replace(call, subjects=(f"EXPLAIN ANALYZE {call.subjects[0]}",)), setup)
    if not (stages := STAGE.findall(row["plan"])):
        raise Failure(f"the plan names no stage\n{row['plan']}")
    result.counts["bytes shuffled"] = sum(int(size) for size, how in stages if how == "shuffled")
    result.counts["other bytes sent"] = sum(int(size) for size, how in stages if how != "shuffled")
    return result
