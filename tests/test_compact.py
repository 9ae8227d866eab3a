"""What compact merges, splits, copies and leaves alone, and what it keeps while it does."""

import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import golden
from support.care import KB, MB, appended, bulky, cells, compact, kinds, scatter, sizes
from support.data import by_path, column_types, contents, listed_ids, numbered, queried_ids, read_files, save, values_in
from support.lake import NO_BROADCAST, bucket_of
from support.samples import differing_columns, every_type

LAYOUT = ("--partition-by", "p", "--bucket-by", "k", "--buckets", 4, "--sort-by", "id")
ONE_FILE_A_BUCKET = [(f"p={p}", bucket) for p in range(3) for bucket in range(4)]


def ids_by_cell(files) -> dict:
    found = {}
    for file in files:
        found.setdefault((file.parent.name, bucket_of(file)), []).extend(values_in(file))
    return found


def test_each_bucket_of_each_partition_becomes_one_sorted_file(lake):
    appended(lake, "t", *LAYOUT)
    before, ddl = lake.files("t"), lake.run("describe", "t", "--ddl", "spark").stdout
    expected, removed = {cell: sorted(ids) for cell, ids in ids_by_cell(before).items()}, sum(sizes(before))
    summary = compact(lake, "t")
    assert cells(lake.files("t")) == ONE_FILE_A_BUCKET
    assert ids_by_cell(lake.files("t")) == expected
    assert lake.run("describe", "t", "--ddl", "spark").stdout == ddl
    assert "Exchange" not in lake.explain(f"{NO_BROADCAST} SELECT 1 FROM t l JOIN t r USING (k)")
    counts = {"files_removed": len(before), "files_written": 12, "rows": 600, "partitions": 3}
    counts |= {"bytes_removed": removed, "bytes_written": sum(sizes(lake.files("t")))}
    assert {name: summary[name] for name in counts} == counts


@pytest.mark.parametrize("files", [1, 7, 150], ids=["one huge file", "middling files", "tiny files"])
def test_files_come_within_a_tenth_of_the_target_and_a_second_run_writes_nothing(lake, files):
    folder = lake.root / "t"
    scatter(folder, bulky(0, 45_000), files)
    compact(lake, folder, "--target-size", "1MB", "--threads", 4)
    remainder, *full = sizes(lake.files(folder))
    assert full and all(0.9 * MB <= size <= 1.1 * MB for size in full), (remainder, full)
    assert listed_ids(folder) == list(range(45_000))
    before = contents(folder)
    assert compact(lake, folder, "--target-size", "1MB")["files_written"] == 0
    assert contents(folder) == before
    assert kinds(lake, folder, "--target-size", "1MB") == []


def test_the_tables_own_target_and_record_limit_hold(lake):
    for start in range(0, 9000, 1500):
        lake.write(bulky(start, start + 1500), "sized", "--mode", "append", "--target-size", "400KB")
    compact(lake, "sized")
    assert all(360 * KB <= size <= 440 * KB for size in sizes(lake.files("sized"))[1:])
    assert len(lake.files("sized")) == 3
    appended(lake, "limited", "--max-records-per-file", 250, times=10)
    compact(lake, "limited")
    assert sorted(len(values_in(file)) for file in lake.files("limited")) == [100, 250, 250]
    assert compact(lake, "limited")["files_written"] == 0


def test_only_what_needs_it_is_touched(lake):
    folder = lake.root / "t"
    good = scatter(folder / "p=0", bulky(0, 2500).drop(["p"]), 1) + scatter(
        folder / "p=1", bulky(2500, 2510).drop(["p"]), 1
    )
    scatter(folder / "p=0", bulky(2510, 2600).drop(["p"]), 3)
    before = [(file.stat().st_mtime_ns, file.read_bytes()) for file in good]
    summary = compact(lake, folder, "--target-size", "256KB")
    assert (summary["files_removed"], summary["files_written"], summary["rows"]) == (3, 1, 90)
    assert [(file.stat().st_mtime_ns, file.read_bytes()) for file in good] == before
    assert listed_ids(folder) == list(range(2600))


def test_a_dry_run_predicts_the_files_and_changes_nothing(lake):
    appended(lake, "t", *LAYOUT)
    before = contents(lake.folder("t"))
    planned = compact(lake, "t", "--dry-run")
    assert contents(lake.folder("t")) == before
    assert (planned["dry_run"], planned["files_removed"], planned["files_written"]) == (True, len(lake.files("t")), 12)


@pytest.mark.parametrize(
    ("condition", "chosen"), [("p = 1", {1}), ("p > 0", {1, 2}), ("p IN (0, 2)", {0, 2}), ("p = 9", set())]
)
def test_where_chooses_partitions(lake, condition, chosen):
    ids = appended(lake, "t", "--partition-by", "p")
    assert compact(lake, "t", "--where", condition)["partitions"] == len(chosen)
    assert [len(lake.files(lake.folder("t") / f"p={p}")) for p in range(3)] == [
        1 if p in chosen else 3 for p in range(3)
    ]
    assert listed_ids(lake.folder("t")) == ids


@pytest.mark.parametrize("condition", ["id = 1", "p = 1 AND id = 1", "p = 1 OR id = 1", "nothing = 1", "p ="])
def test_where_takes_only_a_condition_on_partition_columns(lake, condition):
    appended(lake, "t", "--partition-by", "p")
    before = contents(lake.folder("t"))
    assert lake.fails("compact", "t", "--where", condition)
    assert contents(lake.folder("t")) == before


def test_large_row_groups_are_copied_and_small_ones_merged(lake):
    folder = lake.root / "t"
    large = scatter(folder, bulky(0, 60_000), 3, use_dictionary=False)
    scatter(folder, bulky(60_000, 60_300), 30)
    chunks = []
    for file in large:
        text = pq.read_metadata(file).row_group(0).column(3)
        chunks.append(file.read_bytes()[text.data_page_offset :][: text.total_compressed_size])
    assert compact(lake, folder, "--target-size", "8MB")["row_groups_copied"] == 3
    (merged,) = lake.files(folder)
    assert all(chunk in merged.read_bytes() for chunk in chunks)
    footer = pq.read_metadata(merged)
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    assert sorted(group.num_rows for group in groups) == [300, 20_000, 20_000, 20_000]
    assert sorted(group.column(0).statistics.min for group in groups) == [0, 20_000, 40_000, 60_000]
    assert read_files([merged]).sort_by("id") == pa.concat_tables([bulky(0, 60_000), bulky(60_000, 60_300)])


def test_large_row_groups_that_overlap_are_merged_in_order(lake):
    rows = bulky(0, 40_000)
    for first in range(2):
        lake.write(rows.take(list(range(first, 40_000, 2))), "t", "--mode", "append", "--sort-by", "id")
    assert compact(lake, "t", "--target-size", "8MB")["row_groups_copied"] == 0
    (merged,) = lake.files("t")
    assert values_in(merged) == list(range(40_000))


def test_a_sorted_table_that_needs_several_files_is_sorted_within_each(lake):
    rows = bulky(0, 12_000)
    for first in range(8):
        lake.write(rows.take(list(range(first, 12_000, 8))), "t", "--mode", "append", "--sort-by", "id")
    compact(lake, "t", "--target-size", "512KB")
    runs = [values_in(file) for file in lake.files("t")]
    assert len(runs) == 3
    assert all(run == sorted(run) for run in runs)
    assert sorted(itertools.chain(*runs)) == list(range(12_000))


def test_every_type_and_value_is_kept(lake):
    rows = every_type()
    scatter(lake.root / "t", rows, 20)
    types = column_types(lake, by_path(lake.root / "t"))
    assert compact(lake, "./t")["files_removed"] == 20
    assert column_types(lake, by_path(lake.root / "t")) == types
    assert differing_columns(read_files(lake.files("./t")), rows) == []


@pytest.mark.parametrize("codec", ["zstd", "gzip"])
def test_the_codec_of_another_tools_files_is_kept(lake, codec):
    scatter(lake.root / "t", numbered(0, 100), 4, compression=codec)
    compact(lake, "./t")
    (merged,) = lake.files("./t")
    assert pq.read_metadata(merged).row_group(0).column(0).compression == codec.upper()


@pytest.mark.parametrize("table", ["bucketed_many_files", "bucketed_split_files"])
def test_a_bare_path_is_never_merged_across_sparks_bucket_ids(lake, table):
    folder = golden.copy_table(table, lake.root)
    expected = {cell: sorted(ids) for cell, ids in ids_by_cell(lake.files(folder)).items()}
    compact(lake, folder)
    assert cells(lake.files(folder)) == sorted(expected)
    assert {cell: sorted(ids) for cell, ids in ids_by_cell(lake.files(folder)).items()} == expected
    assert "adopt" in lake.fails(
        "write", lake.source(read_files(lake.files(folder))), "--to", folder, "--mode", "append"
    )


def test_a_bare_path_with_bucket_ids_keeps_the_order_that_sparks_catalog_may_promise(lake):
    """With one file a bucket Spark can be told to trust that order, and loses join rows if it does not hold."""
    folder, spec = golden.copy_table("bucketed_many_files", lake.root), golden.expected("bucketed_many_files")
    (key,) = spec["bucket_by"]
    for file in lake.files(folder):
        save(file, pq.read_table(file).sort_by([(key, "ascending", "at_start")]))
    compact(lake, folder)
    for file in lake.files(folder):
        keys = read_files([file], [key])
        assert keys == keys.sort_by([(key, "ascending", "at_start")])


def test_drifted_files_become_one_that_keeps_every_column(lake):
    save(lake.root / "t/a.parquet", {"id": pa.array([1], pa.int32())})
    save(lake.root / "t/b.parquet", {"id": [2**40], "x": ["kept"]})
    save(lake.root / "t/c.parquet", {"ID": [3]})
    compact(lake, "./t")
    (merged,) = lake.files("./t")
    assert sorted(tuple(row.values()) for row in pq.read_table(merged).to_pylist()) == [
        (1, None),
        (3, None),
        (2**40, "kept"),
    ]


def test_a_column_that_the_catalog_lacks_is_not_lost(lake):
    lake.write(numbered(0, 10), "t")
    save(lake.folder("t") / "theirs.parquet", numbered(10, 11).append_column("extra", pa.array(["kept"])))
    lake.run("compact", "t", check=False)
    assert "kept" in [row.get("extra") for file in lake.files("t") for row in pq.read_table(file).to_pylist()]


def test_a_bucket_key_is_never_widened(lake):
    """INT and BIGINT hash differently, so a wider key under the old ids would hide rows from Spark."""
    for name, kind in (("a", pa.int32()), ("b", pa.int64())):
        save(lake.root / f"t/{name}_00001.c000.parquet", {"k": pa.array([1], kind)})
    before = contents(lake.root / "t")
    assert "schema-drift" in kinds(lake, "./t")
    lake.run("compact", "./t", check=False)
    assert contents(lake.root / "t") == before


def test_no_footer_key_that_described_an_old_file_is_carried_over(lake):
    stale = {
        "org.apache.spark.sql.parquet.row.metadata": '{"type":"struct","fields":[]}',
        "org.apache.spark.legacyDateTime": "",
        "pandas": '{"index_columns":[{"kind":"range","start":0,"stop":20000,"step":1}]}',
    }
    scatter(lake.root / "t", bulky(0, 40_000).replace_schema_metadata(stale), 2)
    compact(lake, "./t", "--target-size", "8MB")
    (merged,) = lake.files("./t")
    assert not {key.decode() for key in pq.read_metadata(merged).metadata} & set(stale)


def test_one_value_under_two_spellings_and_awkward_values_keep_their_rows(lake):
    folders = ["p=a%2Fb", "p=a%2fb", "p=50%25", "p=__HIVE_DEFAULT_PARTITION__", "p=.."]
    for number, name in enumerate(folders):
        scatter(lake.root / "t" / name, numbered(number * 4, number * 4 + 4).drop(["p"]), 2)
    compact(lake, "./t")
    rows = lake.sql(f"SELECT p FROM {by_path(lake.root / 't')} ORDER BY id")
    assert [row["p"] for row in rows] == [p for p in ("a/b", "a/b", "50%", None, "..") for _ in range(4)]
    assert len(lake.files("./t")) <= len(folders)
    assert kinds(lake, "./t") == []


def test_a_folder_with_a_log_of_its_own_is_refused(lake):
    scatter(lake.root / "t", numbered(0, 10), 2)
    (lake.root / "t/_delta_log").mkdir()
    (lake.root / "t/_delta_log/00000000000000000000.json").write_text("{}")
    before = contents(lake.root / "t")
    assert "Delta" in lake.fails("compact", "./t")
    assert "Delta" in lake.fails("rewrite", "./t", "--sort-by", "id", "--in-place")
    assert contents(lake.root / "t") == before


def test_optimize_compacts_the_partitions_that_it_is_given(lake):
    ids = appended(lake, "t", "--partition-by", "p")
    (row,) = lake.sql("OPTIMIZE t WHERE p = 1")
    assert (row["files_removed"], row["files_written"], row["rows"]) == (3, 1, 200)
    assert lake.sql("optimize default.T; SELECT count(*) AS n FROM t") == [{"n": 600}]
    assert len(lake.files("t")) == 3
    assert lake.sql("OPTIMIZE t")[0]["files_written"] == 0
    assert queried_ids(lake, "t") == ids


@pytest.mark.parametrize(
    ("statement", "word"),
    [
        ("OPTIMIZE missing", "missing"),
        ("OPTIMIZE t WHERE id = 1", "id"),
        ("OPTIMIZE t ZORDER BY (nope)", "nope"),
        ("OPTIMIZE t ZORDER BY (p)", "partition"),
        ("CREATE VIEW v AS SELECT * FROM t; OPTIMIZE v", "view"),
    ],
)
def test_optimize_says_what_is_wrong(lake, statement, word):
    appended(lake, "t", "--partition-by", "p", times=2)
    assert word in lake.fails("sql", statement)
    assert len(lake.files("t")) == 6


def test_the_demo_diagnoses_a_mess_repairs_it_and_times_a_query_before_and_after(lake):
    story = lake.run("demo", "--rows", 20_000).stdout
    chapter = story[story.index("bucketry doctor") :].lower()
    assert all(word in chapter for word in ("small", "bucketry compact", "before", "after")), story


@pytest.mark.parametrize("command", [("compact",), ("rewrite", "--in-place", "--sort-by", "id")])
def test_a_partition_column_in_the_files_is_dropped_only_if_it_repeats_the_folder(lake, command):
    same, other = lake.root / "same", lake.root / "other"
    for number in range(2):
        save(same / "p=07" / f"{number}.parquet", {"id": [number], "p": ["07"]})
        save(other / "p=7" / f"{number}.parquet", {"id": [number], "p": [7 + number]})
    lake.run(command[0], same, *command[1:])
    assert len(lake.files(same)) == 1
    before = contents(other)
    assert "1.parquet stores a column 'p'" in lake.fails(command[0], other, *command[1:])
    assert contents(other) == before
