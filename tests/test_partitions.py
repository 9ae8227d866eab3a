"""Partition values get Spark's folder names, and come back unchanged."""

import itertools
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from support import golden
from support.data import by_path, column_types, listed_ids, queried_ids, save, values_in

GROUPS = {
    name: list(rows)
    for name, rows in itertools.groupby(golden.records("partition_paths.jsonl"), lambda row: row["group"])
}
WRITTEN = [name for name, rows in GROUPS.items() if "directory" in rows[0]]

ARROW_TYPES = {
    "tinyint": "int8",
    "int": "int32",
    "bigint": "int64",
    "date": "date32",
    "timestamp_ntz": "timestamp[us]",
}

# Java 17 prints one digit too many for this double; Java 19 and later do not.
NEWER_JAVA = {"1.9999999999999998E23": "2.0E23"}


def typed_rows(group: str) -> pa.Table:
    kind, texts = GROUPS[group][0]["type"], pa.array([row["value"] for row in GROUPS[group]], pa.string())
    if kind.startswith("decimal"):
        precision, scale = map(int, kind.removeprefix("decimal(").removesuffix(")").split(","))
        values = pa.array(map(Decimal, texts.to_pylist()), pa.decimal128(precision, scale))
    elif kind == "timestamp":
        values = texts.cast("timestamp[us]").cast(pa.timestamp("us", "UTC"))
    else:
        values = texts.cast(ARROW_TYPES.get(kind, kind))
    return pa.table({"id": range(len(values)), "p": values})


def folders(lake, table: str) -> list[str]:
    """The folder of each row, in `id` order."""
    found = {row: file.parent.name for file in lake.files(table) for row in values_in(file)}
    return [found[row] for row in sorted(found)]


@pytest.mark.parametrize("group", WRITTEN)
def test_values_get_sparks_folders_and_read_back(lake, group):
    lake.write(typed_rows(group), "t", "--partition-by", "p")
    names = [row["directory"].removeprefix("p=") for row in GROUPS[group]]
    assert folders(lake, "t") == [f"p={NEWER_JAVA.get(name, name)}" for name in names]
    # Spark's Derby catalog refuses one group that Spark reads well by path.
    values = [row["read_by_catalog"].get("value", row["read_by_path"]["value"]) for row in GROUPS[group]]
    assert lake.column("SELECT CAST(p AS STRING) FROM t ORDER BY id") == [NEWER_JAVA.get(v, v) for v in values]
    assert column_types(lake, "t")["p"] == GROUPS[group][0]["type"]


@pytest.mark.parametrize("group", [name for name in WRITTEN if GROUPS[name][0]["type"] == "string"])
def test_an_inferred_type_never_changes_a_value(lake, group):
    for number, row in enumerate(GROUPS[group]):
        save(lake.root / "theirs" / row["directory"] / f"part-{number}.parquet", {"id": [number]})
    nulls = ("", "__HIVE_DEFAULT_PARTITION__")
    expected = [None if row["value"] in nulls else row["value"] for row in GROUPS[group]]
    assert lake.column(f"SELECT CAST(p AS STRING) FROM {by_path(lake.root / 'theirs')} ORDER BY id") == expected


@pytest.mark.parametrize("group", ["ascii_nul", "too_long"])
def test_a_value_that_cannot_name_a_folder_is_refused(lake, group):
    assert "'p'" in lake.fails("write", lake.source(typed_rows(group)), "--to", "t", "--partition-by", "p")
    assert lake.files("t") == []


def test_awkward_values_can_be_filtered_on_and_stay_inside_the_table(lake):
    values = ["a/b", "a=b", "50%", "a%2Fb", "..", "../../x"]
    lake.write(pa.table({"id": range(len(values)), "p": values}), "t", "--partition-by", "p")
    for number, value in enumerate(values):
        assert lake.column(f"SELECT id FROM t WHERE p = '{value}'") == [number]
    assert {file.parent.parent for file in lake.root.rglob("part-*.parquet")} == {lake.folder("t")}


def test_duckdbs_spelling_of_a_timestamp_reads_like_sparks(lake):
    save(lake.root / "t/at=2024-10-24 10%3A02%3A04/a.parquet", {"id": [1]})
    save(lake.root / "t/at=2024-10-24%2010%3A02%3A04/a.parquet", {"id": [2]})
    assert queried_ids(lake, f"{by_path(lake.root / 't')} WHERE `at` = TIMESTAMP '2024-10-24 10:02:04'") == [1, 2]


def test_two_spellings_of_a_value_are_one_partition(lake):
    def month(row, value):
        return pa.table({"id": [row], "month": pa.array([value], pa.int32())})

    lake.write(pa.concat_tables([month(1, 7), month(2, 8)]), "t", "--partition-by", "month")
    save(lake.folder("t") / "month=07" / "theirs.parquet", {"id": [3]})
    assert queried_ids(lake, "t WHERE month = 7") == [1, 3]
    lake.write(month(4, 7), "t", "--mode", "overwrite-partitions")
    assert listed_ids(lake.folder("t")) == [2, 4]


@pytest.mark.parametrize(
    ("zone", "instants", "local_times"),
    [
        ("Asia/Kolkata", ["2024-02-28 18:29", "2024-02-28 18:30"], ["2024-02-28 23:59", "2024-02-29 00:00"]),
        ("America/New_York", ["2024-03-10 06:59", "2024-03-10 07:00"], ["2024-03-10 01:59", "2024-03-10 03:00"]),
    ],
)
def test_timestamps_are_named_in_the_session_zone(lake, zone, instants, local_times):
    moments = [datetime.fromisoformat(text).replace(tzinfo=UTC) for text in instants]
    lake.write(pa.table({"id": [0, 1], "ts": moments}), "t", "--partition-by", "ts", "--time-zone", zone)
    assert folders(lake, "t") == [f"ts={text}:00".replace(":", "%3A") for text in local_times]
    query = "SELECT CAST(ts AS DATE) day, CAST(ts AS BIGINT) seconds FROM t ORDER BY id"
    expected = [{"day": text[:10], "seconds": at.timestamp()} for text, at in zip(local_times, moments, strict=True)]
    assert lake.sql(query, "--time-zone", zone) == expected


def test_a_null_partition_is_found_and_the_column_stays_an_integer(lake):
    rows = pa.table({"id": [0, 1], "p": pa.array([1, None], pa.int32())})
    lake.write(rows, lake.root / "t", "--partition-by", "p")
    lake.run("adopt", lake.root / "t", "--as", "t")
    assert queried_ids(lake, f"{by_path(lake.root / 't')} WHERE p IS NULL") == [1]
    assert column_types(lake, "t")["p"] == "int"


def test_the_folder_wins_over_a_column_inside_the_file(lake):
    save(lake.root / "t/p=1/a.parquet", {"id": [0], "p": [9]})
    assert lake.sql(f"SELECT * FROM {by_path(lake.root / 't')}") == [{"id": 0, "p": 1}]
