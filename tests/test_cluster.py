"""A scheduler and three executors give the same files and answers as one process."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import test_sql_join_order as join_order
import test_sql_random_layouts as random_layouts
import test_sql_tpch as tpch
from sql.answers import Table, ask_bucketry
from support.cluster import Cluster
from support.data import leftovers, listed_ids, numbered, read_files
from support.lake import NO_BROADCAST, NO_BUCKET_PLANNING, Lake, bucket_of
from support.samples import differing_columns, every_type
from support.server import LOOPBACK, Server, free_port

BUCKETS = ("--bucket-by", "k", "--buckets", 6, "--sort-by", "id")
LAYOUT = ("--partition-by", "p", *BUCKETS)


@pytest.fixture(scope="module")
def cluster(module_lake):
    with Cluster(module_lake.binary, module_lake.root / "cluster", module_lake.env) as started:
        yield started


@pytest.fixture
def remote(lake, cluster):
    """The warehouse of `lake`, with every command sent to the cluster."""
    remote = Lake(lake.binary, lake.root)
    remote.source = lake.source
    remote.env["BUCKETRY_CLUSTER"] = cluster.address
    return remote


def stored(lake, table: str) -> list[tuple]:
    """The folder, the bucket and the rows in order of each file."""
    top = lake.folder(table)
    files = [(str(file.parent.relative_to(top)), bucket_of(file), read_files([file])) for file in lake.files(table)]
    return sorted(((folder, bucket, rows.to_pydict()) for folder, bucket, rows in files), key=repr)


def shuffled_rows(lake, query: str) -> list[int]:
    """The rows of each stage that ends in a shuffle."""
    stages = re.findall(r"Stage \d+: \d+ tasks?, (\d+) rows? \(\d+ bytes\) (\w+)", str(lake.sql(query)))
    assert stages
    return [int(rows) for rows, fate in stages if fate == "shuffled"]


@pytest.mark.parametrize(
    "layout",
    [
        LAYOUT,
        ("--bucket-by", "k,p", "--buckets", 1, "--sort-by", "id"),
        ("--bucket-by", "k", "--buckets", 100, "--sort-by", "id"),
        ("--partition-by", "p,k", "--sort-by", "id"),
        ("--sort-by", "k,id"),
        (*BUCKETS, "--max-records-per-file", 200),
    ],
    ids=lambda layout: " ".join(map(str, layout)),
)
def test_a_write_gives_the_same_files_as_one_process(lake, remote, layout):
    for start in range(5):
        lake.source(numbered(start, 3000, 5))
    here, there = lake.write("source*.parquet", "here", *layout), remote.write("source*.parquet", "there", *layout)
    assert stored(lake, "there") == stored(lake, "here")
    assert (there["rows"], there["files"]) == (3000, here["files"])
    assert lake.report("doctor", "there", "--verify")["healthy"] == lake.report("doctor", "here", "--verify")["healthy"]
    assert leftovers(lake) == []


def test_every_type_survives_the_shuffle(lake, remote):
    rows = every_type()
    remote.write(rows, "t", "--bucket-by", "word_n", "--buckets", 3)
    assert differing_columns(read_files(lake.files("t")), rows) == []


def test_text_sources_and_save_modes(lake, remote):
    (lake.root / "a.csv").write_text("id,k,p\n" + "".join(f"{n},{n % 50},{n % 3}\n" for n in range(9)))
    remote.write("a.csv", "t", *LAYOUT, "--schema", "id BIGINT, k BIGINT, p INT")
    remote.write(numbered(9, 12), "t", "--mode", "append")
    remote.write(numbered(12, 13), "t", "--mode", "overwrite-partitions")
    assert listed_ids(lake.folder("t")) == [1, 2, 4, 5, 7, 8, 10, 11, 12]
    remote.write(numbered(0, 0), "t", "--mode", "overwrite")
    assert remote.value("SELECT count(*) FROM t") == 0


def test_sql_writes_give_the_same_files_as_one_process(lake, remote):
    lake.write(numbered(0, 900), "source", *LAYOUT)
    script = """
        CREATE TABLE {0} USING parquet CLUSTERED BY (h) SORTED BY (id) INTO 5 BUCKETS
            AS SELECT id, hash(k) h FROM source;
        INSERT INTO {0} SELECT -id - 1, 7 FROM range(100);
        INSERT INTO {0} VALUES (1000, NULL);
    """
    lake.run("sql", script.format("here"))
    remote.run("sql", script.format("there"))
    assert stored(lake, "there") == stored(lake, "here")


@pytest.mark.parametrize(
    "command",
    [
        ("compact",),
        ("rewrite", "--buckets", 12),
        ("rewrite", "--bucket-by", "id", "--buckets", 5, "--partition-by", ""),
    ],
    ids=["compact", "split buckets", "another key"],
)
def test_a_repair_gives_the_same_files_as_one_process(lake, remote, command):
    for table, runner in (("here", lake), ("there", remote)):
        for start in range(3):
            lake.write(numbered(start * 500, start * 500 + 500), table, "--mode", "append", *LAYOUT)
        runner.run(command[0], table, *command[1:])
    assert stored(lake, "there") == stored(lake, "here")
    assert listed_ids(lake.folder("there")) == list(range(1500))
    assert leftovers(lake) == []


def test_verify_finds_what_one_process_finds(lake, remote):
    lake.write(numbered(0, 500), "t", *BUCKETS)
    assert remote.report("doctor", "t", "--verify")["healthy"]
    first, second = lake.files("t")[:2]
    swapped = {first: second.read_bytes(), second: first.read_bytes()}
    for file, content in swapped.items():
        file.write_bytes(content)
    findings = remote.report("doctor", "t", "--verify")["findings"]
    assert "misplaced-rows" in [finding["kind"] for finding in findings]
    assert findings == lake.report("doctor", "t", "--verify")["findings"]


def test_a_join_of_like_bucketed_tables_shuffles_none_of_their_rows(lake, remote):
    lake.write(numbered(0, 3000), "l", *LAYOUT)
    lake.write(numbered(0, 50), "r", *BUCKETS)
    join = "SELECT l.id, r.p FROM l JOIN r USING (k)"
    assert shuffled_rows(remote, f"{NO_BROADCAST} EXPLAIN ANALYZE {join}") == []
    assert sorted(shuffled_rows(remote, f"{NO_BROADCAST} {NO_BUCKET_PLANNING} EXPLAIN ANALYZE {join}")) == [50, 3000]
    assert sorted(remote.column(NO_BROADCAST + join)) == list(range(3000))


def test_a_join_to_a_plain_table_shuffles_only_that(lake, remote):
    lake.write(numbered(0, 3000), "l", *LAYOUT)
    lake.write(numbered(0, 50), "r")
    assert shuffled_rows(remote, f"{NO_BROADCAST} EXPLAIN ANALYZE SELECT l.id FROM l JOIN r USING (k)") == [50]


def test_every_task_agrees_on_the_columns_of_computed_join_keys(lake, remote):
    lake.write(numbered(0, 900), "t", "--max-records-per-file", 300)
    on = " AND ".join(f"l.id * {times} + 1 = r.id * {times} + 1" for times in range(2, 7))
    for kind in ("INNER", "FULL", "LEFT SEMI"):
        assert remote.value(f"{NO_BROADCAST} SELECT sum(l.id) FROM t l {kind} JOIN t r ON {on}") == sum(range(900))


def test_scalar_subqueries_mean_what_they_do_in_one_process(lake, remote):
    lake.write(numbered(0, 100), "t")
    assert "more than one row" in remote.fails("sql", "SELECT id FROM t WHERE id > (SELECT id FROM t)")
    assert remote.value("SELECT sum(if(id > (SELECT avg(id) FROM t), 1, 0)) FROM t") == 50
    assert "Stage 1" in str(remote.sql("EXPLAIN ANALYZE SELECT id FROM t WHERE id > (SELECT avg(id) FROM t)"))


@pytest.mark.parametrize("seed", range(len(random_layouts.KEYS)))
def test_bucket_planning_never_changes_the_rows(remote, seed):
    random_layouts.test_bucket_planning_never_changes_the_rows(remote, seed)


@pytest.mark.parametrize("seed", range(2))
def test_the_order_of_joins_never_changes_the_rows(remote, seed):
    join_order.test_the_order_of_joins_never_changes_the_rows(remote, seed)


@pytest.fixture(scope="module")
def tpch_lake(module_lake):
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([generator, "parquet", "--scale-factor", "0.01", "--output-dir", module_lake.root], check=True)
    for table, buckets in tpch.BUCKETS.items():
        layout = ("--bucket-by", buckets[0], "--sort-by", buckets[0], "--buckets", buckets[1]) if buckets else ()
        module_lake.write(f"{table}.parquet", table, *layout)
    return module_lake


@pytest.mark.parametrize("path", tpch.QUERIES, ids=lambda path: path.stem)
def test_tpch_gives_the_answers_of_one_process(tpch_lake, cluster, path):
    remote = Lake(tpch_lake.binary, tpch_lake.root)
    remote.env["BUCKETRY_CLUSTER"] = cluster.address
    (expected,) = ask_bucketry(tpch_lake, [path.read_text()])
    assert isinstance(expected, Table) and expected.rows
    for setup in ("", NO_BROADCAST):
        assert ask_bucketry(remote, [path.read_text()], setup) == [expected]


def test_the_session_time_zone_reaches_the_executors(lake, remote):
    lake.write(numbered(0, 3), "t", *BUCKETS)
    query = "SELECT DISTINCT CAST(CAST(id * 0 AS TIMESTAMP) AS STRING) FROM t"
    assert remote.value(query, "--time-zone", "Asia/Kolkata") == "1970-01-01 05:30:00"
    assert remote.value(query) == "1970-01-01 00:00:00"


def test_an_error_in_a_task_reaches_the_user_and_changes_nothing(lake, remote):
    lake.write(numbered(0, 500), "t", *BUCKETS)
    assert "zero" in remote.fails("sql", "INSERT OVERWRITE t SELECT id, 1 DIV (id - 400), p FROM t")
    assert listed_ids(lake.folder("t")) == list(range(500))
    assert leftovers(lake) == []


def test_python_reaches_the_cluster(lake, cluster):
    script = f"""
        import bucketry, pyarrow
        lake = bucketry.connect(warehouse="warehouse", cluster="{cluster.address}")
        lake.write(pyarrow.table({{"id": range(100)}}), "t", bucket_by="id", buckets=4)
        print(lake.sql("EXPLAIN ANALYZE SELECT id FROM t").to_arrow().to_pylist())
    """
    assert "Stage" in lake.python(script)
    assert Counter(map(bucket_of, lake.files("t"))) == Counter(range(4))
    assert listed_ids(lake.folder("t")) == list(range(100))


def test_an_unreachable_scheduler_is_named(lake):
    address = f"{LOOPBACK}:{free_port()}"
    assert address in lake.fails("write", lake.source(numbered(0, 9)), "--to", "t", "--cluster", address)
    assert lake.files("t") == []


def test_servers_listen_only_on_loopback_unless_told_otherwise(lake, cluster):
    with Server([lake.binary.with_name("bucketry-cluster"), "scheduler"], lake.root / "log", lake.env) as scheduler:
        scheduler.announced_address()
        for server in (scheduler, *cluster.executors):
            assert server.listening_hosts() == {LOOPBACK}
