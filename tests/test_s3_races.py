"""Several writers and readers on one table in S3, where only conditional writes keep them apart."""

import pytest
from support.data import listed_ids, numbered, queried_ids, save
from support.proxy import Rule
from support.s3_lake import is_change, is_commit_record, is_data_read, of_kind
from test_concurrency import LAYOUT, batch, race

WRITERS = 4


def put_rows(s3, name: str, ids: list[int]) -> None:
    """Adds a file to `t`, as another tool would."""
    file = save(s3.root / "theirs.parquet", {"id": ids, "k": [0] * len(ids)})
    s3.bucket.put(f"{s3.prefix('t')}/{name}", file.read_bytes())


@pytest.mark.parametrize("exists", [True, False], ids=["existing table", "new table"])
def test_racing_appends_all_land(s3, exists):
    if exists:
        s3.write(numbered(0, 0), "t", *LAYOUT)
    assert [done.stderr for done in race(s3, "append", ["t"] * WRITERS) if done.returncode] == []
    assert listed_ids(s3.folder("t")) == queried_ids(s3, "t") == list(range(300 * WRITERS))
    assert s3.bucket.open_uploads() == {}


def test_one_of_several_creators_wins(s3):
    results = race(s3, "error", ["t"] * WRITERS)
    (winner,) = (number for number, done in enumerate(results) if done.returncode == 0)
    assert listed_ids(s3.folder("t")) == batch(winner)
    assert s3.bucket.open_uploads() == {}


@pytest.mark.parametrize("mode", ["overwrite", "overwrite-partitions"])
def test_racing_replacements_by_any_route_leave_one_writers_rows(s3, mode):
    s3.write(numbered(-30, 0), "t", *LAYOUT)
    results = race(s3, mode, ["t", *(f"{scheme}://{s3.bucket.name}/{s3.prefix('t')}" for scheme in ("s3", "s3a"))])
    assert all("retry" in done.stderr.lower() for done in results if done.returncode), results
    assert listed_ids(s3.folder("t")) in [batch(n) for n, done in enumerate(results) if done.returncode == 0]
    assert s3.bucket.open_uploads() == {}


@pytest.mark.parametrize("rivals", [1, 4])
def test_an_append_that_loses_its_commit_number_takes_the_next_without_uploading_again(s3, rivals):
    def append_meanwhile():
        for number in range(rivals):
            s3.unproxied().write(numbered(20 + number, 21 + number), "t", "--mode", "append")

    s3.write(numbered(0, 10), "t")
    s3.proxy.requests.clear()
    s3.proxy.add(Rule(is_commit_record, before=append_meanwhile))
    s3.write(numbered(10, 20), "t", "--mode", "append")
    assert listed_ids(s3.folder("t")) == queried_ids(s3, "t") == list(range(20 + rivals))
    assert next(filter(is_commit_record, s3.proxy.requests)).headers["if-none-match"] == "*"
    assert len(s3.proxy.seen("upload-part")) == 1


@pytest.mark.parametrize("rivals", [1, 4])
def test_an_overwrite_that_loses_its_commit_number_drops_no_append(s3, rivals):
    def append_meanwhile():
        for number in range(rivals):
            s3.unproxied().write(numbered(10 + number, 11 + number), "t", "--mode", "append")

    s3.write(numbered(0, 10), "t")
    s3.proxy.add(Rule(is_commit_record, before=append_meanwhile))
    assert "retry" in s3.fails("write", "t", "--to", "t", "--mode", "overwrite").lower()
    assert listed_ids(s3.folder("t")) == list(range(10 + rivals))
    assert s3.bucket.open_uploads() == {}


def test_an_append_fails_if_the_buckets_changed_meanwhile(s3):
    s3.write(numbered(0, 10), "t", *LAYOUT)
    s3.proxy.add(Rule(is_commit_record, before=lambda: s3.unproxied().run("rewrite", "t", "--buckets", 3)))
    assert "retry" in s3.fails("write", s3.source(numbered(10, 20)), "--to", "t", "--mode", "append").lower()
    assert listed_ids(s3.folder("t")) == list(range(10))


def test_a_query_at_any_step_of_a_commit_sees_one_version(s3):
    def look():
        done = reader.run("sql", "--format", "csv", "SELECT min(id), count(*) FROM t", check=False)
        seen.append("retry" if "retry" in done.stderr.lower() else done.stdout.splitlines()[-1])

    reader, seen = s3.unproxied(), []
    s3.write(numbered(0, 10), "t", "--partition-by", "p")
    s3.proxy.add(Rule(is_change, after=look, times=None))
    s3.write(numbered(10, 30), "t", "--mode", "overwrite")
    assert set(seen) - {"retry"} == {"0,10", "10,20"}


def test_a_commit_at_any_step_of_a_query_shows_it_one_version(s3):
    writer, versions = s3.unproxied(), [s3.source(numbered(0, 10)), s3.source(numbered(10, 30))]
    writer.write(versions[0], "t", "--partition-by", "p")
    query = ("sql", "--format", "csv", "SELECT min(id), count(*) FROM t WHERE p < 5")
    s3.run(*query)
    for step in range(len(s3.proxy.requests)):

        def overwrite(source=versions[(step + 1) % 2]):
            writer.write(source, "t", "--mode", "overwrite")

        s3.proxy.rules[:] = [Rule(lambda _: True, before=overwrite, skip=step)]
        done = s3.run(*query, check=False)
        s3.proxy.settle()
        assert "retry" in done.stderr.lower() or done.stdout.splitlines()[1:] in (["0,10"], ["10,20"]), done


@pytest.mark.parametrize("elsewhere", [False, True], ids=["same machine", "another machine"])
def test_vacuum_leaves_a_live_writers_uploads(s3, elsewhere):
    other = s3.unproxied()
    if elsewhere:
        other.env["TMPDIR"] = str(other.root)
    s3.write(numbered(0, 10), "t")
    rule = s3.proxy.add(Rule(of_kind("upload-part"), after=lambda: other.run("vacuum", "t")))
    s3.write(numbered(10, 20), "t", "--mode", "append")
    assert rule.hits and listed_ids(s3.folder("t")) == list(range(20))


def fragmented(s3) -> None:
    for start in (0, 10):
        s3.write(numbered(start, start + 10), "t", "--mode", "append", "--partition-by", "p")


def test_a_file_that_another_tool_adds_during_a_compaction_is_kept(s3):
    fragmented(s3)
    s3.proxy.add(Rule(of_kind("upload-part"), after=lambda: put_rows(s3, "p=0/theirs.parquet", [-1])))
    s3.run("compact", "t")
    assert listed_ids(s3.folder("t")) == list(range(-1, 20))


def test_a_compaction_fails_if_another_tool_overwrites_its_partition(s3):
    def overwrite():
        for key in s3.bucket.sizes(f"{s3.prefix('t')}/p=0/"):
            s3.bucket.delete(key)
        put_rows(s3, "p=0/theirs.parquet", [-3])

    fragmented(s3)
    s3.proxy.add(Rule(of_kind("upload-part"), after=overwrite))
    s3.fails("compact", "t", "--where", "p = 0")
    assert listed_ids(s3.folder("t")) == [-3, *(n for n in range(20) if n % 3)]
    assert s3.bucket.open_uploads() == {}


def test_a_file_replaced_under_its_own_name_is_never_read_half_old(s3):
    s3.write(numbered(0, 0), "t", "--partition-by", "p")
    put_rows(s3, "p=0/theirs.parquet", list(range(200_000)))
    replacement = list(range(1, 200_001))
    s3.proxy.add(Rule(is_data_read, after=lambda: put_rows(s3, "p=0/theirs.parquet", replacement)))
    done = s3.run("sql", "--format", "csv", "SELECT sum(id) FROM t", check=False)
    assert "retry" in done.stderr.lower() or int(done.stdout.split()[-1]) in (sum(range(200_000)), sum(replacement))


def take_over(s3, *commands: tuple):
    """Ends every lease, as a minute's stall would, and runs the commands as another writer."""

    def act():
        for key in s3.bucket.sizes():
            if key.endswith("/owner"):
                s3.bucket.delete(key)
        for command in commands:
            s3.unproxied().run(*command)

    return act


def test_a_writer_that_stalls_after_its_commit_keeps_what_later_writers_left(s3):
    s3.sql("CREATE TABLE t (id INT, p INT) USING parquet PARTITIONED BY (p); INSERT INTO t VALUES (1, 1), (2, 2)")
    other = take_over(s3, ("sql", "INSERT OVERWRITE t PARTITION (p = 1) VALUES (100)"))
    s3.proxy.add(Rule(lambda request: request.kind == "put" and request.key.endswith(".outcome"), after=other))
    s3.sql("INSERT OVERWRITE t VALUES (10, 1), (20, 2)")
    assert listed_ids(s3.folder("t")) == queried_ids(s3, "t") == [20, 100]


def test_a_writer_that_stalls_does_not_put_back_its_layout(s3):
    s3.write(numbered(0, 50), "t", "--bucket-by", "id", "--buckets", 2)
    other = take_over(s3, ("rewrite", "t", "--buckets", 3))
    s3.proxy.add(Rule(lambda request: request.kind == "put" and request.key.endswith("_SUCCESS"), after=other))
    s3.run("rewrite", "t", "--buckets", 8)
    assert "INTO 3 BUCKETS" in s3.run("describe", "t", "--ddl", "spark").stdout
