"""Tables that other tools wrote read as Spark reads them, and a name that lies never costs a row."""

import pyarrow.parquet as pq
import pytest
from support import golden
from support.data import by_path, column_types, contents, listed_ids, numbered, queried_ids, save
from support.lake import NO_BROADCAST, bucket_of

JOIN = f"{NO_BROADCAST} SELECT count(*) FROM t l JOIN other r ON l.k = r.k"


def rows_like_sparks(lake, relation: str, spec: dict) -> list[dict]:
    """The golden rows hold fractions as strings, so that nothing is rounded."""

    def column(name, type):
        is_fraction = type.startswith(("decimal", "double", "float"))
        return f"{f'CAST({name} AS STRING)' if is_fraction else name} AS `{name}`"

    return lake.sql(f"SELECT {', '.join(column(**field) for field in spec['schema'])} FROM {relation} ORDER BY id")


@pytest.mark.parametrize("table", golden.TABLES)
def test_a_golden_table_reads_as_in_spark(lake, table):
    folder, spec = golden.copy_table(table, lake.root), golden.expected(table)
    before = contents(folder)
    assert rows_like_sparks(lake, by_path(folder), spec) == spec["rows"]
    lake.run("adopt", folder, "--as", "t")
    assert rows_like_sparks(lake, "t", spec) == spec["rows"]
    types = {name.lower(): kind for name, kind in column_types(lake, "t").items()}
    assert types == {field["name"].lower(): field["type"] for field in spec["schema"]}
    lake.write(folder, "rewritten", "--bucket-by", "id", "--buckets", 2)
    assert rows_like_sparks(lake, "rewritten", spec) == spec["rows"]
    assert contents(folder) == before


@pytest.mark.parametrize("table", ["bucketed_sorted", "bucketed_many_files", "partitioned_bucketed", "legacy_rebase"])
def test_adopt_finds_the_layout(lake, table):
    spec = golden.expected(table)
    lake.run("adopt", golden.copy_table(table, lake.root), "--as", "t")
    ddl = " ".join(lake.run("describe", "t", "--ddl", "spark").stdout.replace("`", "").split())
    assert f"CLUSTERED BY ({spec['bucket_by'][0]})" in ddl
    assert f"INTO {spec['buckets']} BUCKETS" in ddl
    assert not spec["sort_by"] or f"SORTED BY ({spec['sort_by'][0]}" in ddl
    assert "Exchange" not in lake.explain(f"SELECT count(*) FROM t GROUP BY {spec['bucket_by'][0]}")


@pytest.mark.parametrize("table", ["int96_timestamps", "legacy_rebase", "legacy_rebase_micros"])
def test_filters_see_old_dates_as_spark_shows_them(lake, table):
    relation = by_path(golden.copy_table(table, lake.root))
    assert queried_ids(lake, f"{relation} WHERE d = DATE '0001-01-01'") == [0]
    assert queried_ids(lake, f"{relation} WHERE ts = TIMESTAMP '1500-03-01 12:34:56.789012'") == [2]
    assert queried_ids(lake, f"{relation} WHERE ts > TIMESTAMP '9999-01-01 00:00:00'") == [10]
    assert lake.value(f"SELECT min(d) FROM {relation}") == "0001-01-01"


def test_names_that_spark_skips_are_skipped(lake):
    folder = lake.root / "t"
    for name in ("_x.parquet", ".x.parquet", "x.parquet._COPYING_", "_temporary/0/x.parquet", ".hidden/x.parquet"):
        save(folder / name, {"id": [-1]})
    (folder / "empty.parquet").touch()
    save(folder / "a.parquet", {"id": [1]})
    save(folder / "b.txt", {"id": [2]})
    assert queried_ids(lake, by_path(folder)) == [1, 2]


def test_drifted_files_are_one_table(lake):
    save(lake.root / "t/a.parquet", numbered(1, 2).select(["p"]).rename_columns(["id"]))
    save(lake.root / "t/b.parquet", {"id": [2**40], "x": ["kept"]})
    save(lake.root / "t/c.parquet", {"ID": [3]})
    rows = lake.sql(f"SELECT id, x FROM {by_path(lake.root / 't')} ORDER BY id")
    assert rows == [{"id": 1, "x": None}, {"id": 3, "x": None}, {"id": 2**40, "x": "kept"}]


@pytest.fixture
def foreign(lake):
    """The files of `t`, 500 rows bucketed and sorted on `k` but saved by pyarrow; `other` has each key once."""
    layout = ("--bucket-by", "k", "--buckets", 4, "--sort-by", "k")
    lake.write(numbered(0, 50), "other", *layout)
    lake.write(numbered(0, 500), "ours", *layout)
    files = [
        save(lake.root / "t" / f"theirs_{bucket_of(file):05}.parquet", pq.read_table(file).replace_schema_metadata())
        for file in lake.files("ours")
    ]
    lake.run("adopt", lake.root / "t", "--as", "t", *layout)
    assert "Exchange" not in lake.explain(JOIN)
    return sorted(files)


def swap_names(files):
    first, second = files[0].read_bytes(), files[1].read_bytes()
    files[0].write_bytes(second)
    files[1].write_bytes(first)
    return files[:2]


def drop_the_number(files):
    return [files[0].rename(files[0].with_name("unnumbered.parquet"))]


def number_past_the_count(files):
    return [files[0].rename(files[0].with_name("theirs_00009.parquet"))]


def use_hives_hash(files):
    rows = numbered(0, 500).sort_by("k")
    for bucket, file in enumerate(files):
        file.unlink()
        mine = rows.filter([k % 4 == bucket for k in rows["k"].to_pylist()])
        save(file.with_name(f"{bucket:05}_0_part-0_{bucket:05}.c000.parquet"), mine)
    return list(files[0].parent.iterdir())


def store_the_key_as_int(files):
    """The right bucket for a BIGINT is the wrong one for an INT, but the table's type decides."""
    rows = pq.read_table(files[0])
    save(files[0], rows.set_column(1, "k", rows["k"].cast("int32")))


def reverse_the_order(files):
    for file in files:
        save(file, pq.read_table(file).sort_by([("k", "descending")]))


@pytest.mark.parametrize("damage", [swap_names, drop_the_number, number_past_the_count, use_hives_hash])
def test_a_misplaced_file_is_named_and_answers_stay_right(lake, foreign, damage):
    culprits = damage(foreign)
    warning = lake.run("sql", JOIN).stderr
    assert any(file.name in warning for file in culprits), warning
    assert "Exchange" in lake.explain(JOIN)
    assert lake.value(JOIN) == 500
    lookups = " UNION ALL ".join(f"SELECT count(*) FROM t WHERE k = {key}" for key in range(8))
    assert lake.column(lookups) == [10] * 8


@pytest.mark.parametrize("change", [store_the_key_as_int, reverse_the_order])
def test_a_file_of_another_type_or_order_costs_no_match(lake, foreign, change):
    change(foreign)
    assert lake.value(JOIN) == 500
    assert lake.column("SELECT k FROM t ORDER BY k LIMIT 11") == [0] * 10 + [1]


def test_trust_layout_skips_the_check(lake, foreign):
    swap_names(foreign)
    assert "Exchange" not in lake.explain(JOIN, "--trust-layout")


def test_adopt_remembers_each_file_that_it_checked(lake, foreign):
    remembered = (lake.root / "_bucketry" / "t" / "facts.json").read_text()
    assert all(file.name in remembered for file in foreign)


def test_reading_writes_nothing_to_the_lake(lake):
    folder = golden.copy_table("bucketed_sorted", lake.root / "lake")
    assert queried_ids(lake, by_path(folder)) == list(range(40))
    assert list(folder.parent.iterdir()) == [folder]


def test_our_own_footer_is_not_believed_in_a_renamed_or_rewritten_file(lake):
    for table, rows in (("t", 500), ("other", 50)):
        lake.write(numbered(0, rows), table, "--bucket-by", "k", "--buckets", 4, "--sort-by", "k")
    files = lake.files("t")
    swap_names(files)
    assert lake.value(JOIN) == 500
    swap_names(files)
    footer = pq.read_metadata(files[0]).metadata
    save(files[0], numbered(0, pq.read_metadata(files[0]).num_rows).replace_schema_metadata(footer))
    assert lake.value(JOIN) == 500


def test_an_append_to_numbered_files_with_no_known_key_points_to_adopt(lake):
    folder = golden.copy_table("bucketed_sorted", lake.root)
    before, source = contents(folder), lake.source(pq.read_table(folder))
    assert "adopt" in lake.fails("write", source, "--to", folder, "--mode", "append")
    assert contents(folder) == before
    lake.run("adopt", folder, "--as", "t")
    lake.write(source, "t", "--mode", "append")
    assert listed_ids(folder) == sorted([*range(40)] * 2)
    assert sorted(map(bucket_of, lake.files(folder))) == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("marker", "owner"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("delta_0000001_0000001_0000/bucket_00000", "Hive ACID"),
        ("_spark_metadata/0", "Spark streaming"),
    ],
)
def test_a_folder_with_a_log_of_its_own_is_refused_by_name(lake, marker, owner):
    folder = lake.root / "t"
    inner = save(folder / ("delta_0000002_0000002_0000" if owner == "Hive ACID" else "p=1") / "a.parquet", {"id": [1]})
    (folder / marker).parent.mkdir()
    (folder / marker).write_text("{}")
    before, source = contents(folder), lake.source(numbered(0, 3))
    for path in (folder, inner.parent):
        assert owner in lake.fails("sql", f"SELECT * FROM {by_path(path)}")
        assert owner in lake.fails("adopt", path, "--as", "t")
        assert owner in lake.fails("write", path, "--to", "copy")
        assert owner in lake.fails("write", source, "--to", path, "--mode", "overwrite")
    assert contents(folder) == before
