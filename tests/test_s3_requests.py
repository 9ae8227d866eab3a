"""What Bucketry asks of S3: few requests, many at once, each byte once, in bounded memory."""

import numpy as np
import pyarrow as pa
import pytest
from support.data import numbered, random_strings, read_files, save
from support.proxy import Fault, Rule
from support.s3_lake import is_change, is_data_read
from test_memory import MB, peak_memory


def wide(rows: int, width: int, partitions: int = 1) -> pa.Table:
    ids = np.arange(rows)
    return pa.table({"id": ids, "text": random_strings(rows, width), "p": ids % partitions})


def upload_small_files(s3, folders: list[str]) -> str:
    """Ten rows in each of the folders, as another tool would write them."""
    for number, folder in enumerate(folders):
        save(s3.root / "small" / folder / f"part-{number}.parquet", {"id": range(number * 10, number * 10 + 10)})
    s3.bucket.upload(s3.root / "small", "small")
    return f"{s3.url}/small"


def test_a_filter_lists_only_the_partitions_that_it_leaves(s3):
    rows = pa.table({"id": range(24), "day": [n // 3 for n in range(24)], "shop": [n % 3 for n in range(24)]})
    s3.write(rows, "t", "--partition-by", "day,shop")
    s3.proxy.requests.clear()
    assert s3.column("SELECT id FROM t WHERE day > 5 AND shop = 1 ORDER BY id") == [19, 22]

    table = s3.prefix("t") + "/"
    wanted = (f"{table}day=6/shop=1/", f"{table}day=7/shop=1/")
    listings = [request.query for request in s3.proxy.seen("list") if request.query["prefix"].startswith(table)]
    assert listings
    for listing in listings:
        is_one_level_above = "delimiter" in listing and any(folder.startswith(listing["prefix"]) for folder in wanted)
        assert listing["prefix"] in wanted or is_one_level_above, listing
    assert all(request.key.startswith(wanted) for request in filter(is_data_read, s3.proxy.requests))


def test_a_key_lookup_makes_a_handful_of_requests(s3):
    s3.write(wide(64_000, 100), "t", "--bucket-by", "id", "--buckets", 32, "--sort-by", "id")
    s3.proxy.requests.clear()
    assert s3.column("SELECT id FROM t WHERE id = 4242") == [4242]
    assert len(s3.proxy.requests) <= 8, [(request.kind, request.key) for request in s3.proxy.requests]
    assert len({request.key for request in filter(is_data_read, s3.proxy.requests)}) == 1


def test_a_scan_fetches_only_its_columns(s3):
    written = s3.write(wide(20_000, 400), "t")
    s3.proxy.requests.clear()
    assert s3.value("SELECT sum(id) FROM t") == sum(range(20_000))
    assert sum(request.bytes_received for request in s3.proxy.requests) < written["bytes"] / 4


def test_reading_changes_nothing_and_needs_no_write_access(s3):
    url = upload_small_files(s3, [""] * 70)
    s3.proxy.add(Rule(is_change, Fault.DENY, times=None))
    assert s3.value(f"SELECT sum(id) FROM parquet.`{url}`") == sum(range(700))
    assert s3.report("doctor", url)["tables"][0]["files"] == 70


def test_partitions_are_listed_and_files_read_many_at_once(s3):
    url = upload_small_files(s3, [f"day={day}/shop={shop}" for day in range(20) for shop in range(2)])
    s3.proxy.latency = 0.1
    assert s3.value(f"SELECT count(DISTINCT id) FROM parquet.`{url}` WHERE shop = 0", "--threads", 1) == 200
    listings = s3.proxy.seen("list")
    assert len(listings) < 10 or max(request.at_once for request in listings) >= 8
    assert max(request.at_once for request in filter(is_data_read, s3.proxy.requests)) >= 8


def test_compaction_fetches_each_small_file_once_and_deletes_in_bulk(s3):
    url = upload_small_files(s3, [""] * 100)
    s3.proxy.latency = 0.02
    assert s3.report("compact", url)["files_removed"] == 100
    reads = list(filter(is_data_read, s3.proxy.requests))
    assert max(request.at_once for request in reads) >= 8
    assert len(reads) <= 110
    assert len(s3.proxy.requests) - len(reads) < 40


@pytest.mark.parametrize(
    "command", [("write", "t", "--to", "t", "--mode", "overwrite"), ("compact", "t")], ids=" ".join
)
def test_data_is_uploaded_once_to_its_final_key_and_never_copied(s3, command):
    for _ in range(2):
        s3.write(wide(6000, 1000), "t", "--mode", "append")
    s3.proxy.requests.clear()
    s3.run(*command)
    stored = {key: size for key, size in s3.bucket.sizes(s3.prefix("t") + "/").items() if size}
    uploads = [request for request in s3.proxy.requests if request.bytes_sent > 20_000]
    assert s3.proxy.seen("copy") == []
    assert {request.key for request in uploads} == set(stored)
    assert sum(request.bytes_sent for request in uploads) <= sum(stored.values())
    assert s3.value("SELECT count(*) FROM t") == 12_000


@pytest.mark.parametrize(("rows", "width"), [(30_000, 10), (150_000, 2000)], ids=["small", "larger than the limit"])
def test_upload_buffers_count_toward_the_memory_limit(s3, rows, width):
    limit, data = 256 * MB, wide(rows, width, partitions=30)
    source = s3.source(data, compression="none", use_dictionary=False, row_group_size=5000)
    program = peak_memory(s3, "write", s3.source(numbered(0, 9)), "--to", "tiny")
    # A slow store lets finished parts queue up.
    s3.proxy.latency = 0.05
    flags = ("--partition-by", "p", "--memory", "256MB", "--compression", "none")
    assert peak_memory(s3, "write", source, "--to", "t", *flags) < program + limit * 4 / 3
    files = s3.files("t")
    assert len(files) == 30
    assert read_files(files).sort_by("id").equals(data.drop_columns("p"))
