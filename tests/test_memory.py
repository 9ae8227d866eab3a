"""Input larger than `--memory`, and more partitions than open files."""

import resource
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.data import listed_ids, numbered, random_strings, read_files, save

MB = 1 << 20
ROWS = 300_000
LIMIT = 128 * MB

# A child's peak starts from its parent's size, so a small process has to stand between pytest and the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def peak_memory(lake, *args) -> int:
    command = [sys.executable, "-c", MEASURE, lake.binary, *map(str, args)]
    return int(subprocess.run(command, cwd=lake.root, env=lake.env, stdout=subprocess.PIPE, check=True).stdout)


def write_within_the_limit(lake, source, *layout) -> None:
    """The limit is on data; the program's own size is measured on a tiny write. Allocators get a third more."""
    program = peak_memory(lake, "write", lake.source(numbered(0, 9)), "--to", "tiny")
    limits = ("--memory", f"{LIMIT // MB}MB", "--temp-dir", lake.root / "spill", "--compression", "none")
    (lake.root / "spill").mkdir()
    assert peak_memory(lake, "write", source, "--to", "t", *layout, *limits) < program + LIMIT * 4 / 3
    assert list((lake.root / "spill").iterdir()) == []


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """About twice the limit, with 60% of the rows on one key in `hot` and on null in `sparse`."""
    ids = np.arange(ROWS)
    is_common = ids % 5 < 3
    columns = {
        "id": ids,
        "hot": np.where(is_common, 7, ids),
        "sparse": pa.array(ids, mask=is_common),
        "word": random_strings(ROWS, 12, seed=1),
        "padding": random_strings(ROWS, 800),
    }
    path = tmp_path_factory.mktemp("large") / "large.parquet"
    yield save(path, columns, compression="none", use_dictionary=False, row_group_size=10_000)
    path.unlink()


@pytest.mark.parametrize("key", ["hot", "sparse", None])
def test_a_spilled_sort_keeps_the_limit_and_orders_each_file_across_row_groups(lake, large, key):
    write_within_the_limit(lake, large, "--sort-by", "word", *(("--bucket-by", key, "--buckets", 4) if key else ()))
    files = lake.files("t")
    assert key is None or len(files) == 4
    assert max(pq.read_metadata(file).num_row_groups for file in files) > 1
    for file in files:
        words = read_files([file], ["word"])["word"]
        assert pc.all(pc.less_equal(words[:-1], words[1:])).as_py()
    assert read_files(files).sort_by("id").equals(pq.read_table(large))


def test_thousands_of_tiny_files_keep_the_limit(lake):
    rows = pa.table({"id": np.arange(20_000), "day": np.arange(20_000) % 30})
    write_within_the_limit(lake, lake.source(rows), "--partition-by", "day", "--bucket-by", "id", "--buckets", 100)
    assert lake.value("SELECT count(DISTINCT id) FROM t") == 20_000


def test_partitions_met_twice_get_one_file_each_with_few_files_open(lake):
    def allow_few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    sources = [lake.source(pa.table({"id": range(start, start + 200), "p": range(200)})) for start in (0, 200)]
    lake.run("write", *sources, "--to", "t", "--partition-by", "p", "--threads", 2, preexec_fn=allow_few_files)
    assert len(lake.files("t")) == 200
    assert listed_ids(lake.folder("t")) == list(range(400))
