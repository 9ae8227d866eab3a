"""The catalog, the options that every command takes, exit statuses and the demo."""

import os

import pytest
from support.data import column_types, contents, numbered, queried_ids


def test_tables_live_in_their_databases_folder(lake):
    lake.write(numbered(0, 3), "Bank.Txn")
    lake.write(numbered(3, 6), "txn")
    assert (lake.warehouse / "bank.db" / "txn" / "_SUCCESS").exists()
    assert (lake.warehouse / "default.db" / "txn" / "_SUCCESS").exists()
    assert queried_ids(lake, "BANK.txn") == [0, 1, 2]
    assert queried_ids(lake, "default.txn") == [3, 4, 5]


@pytest.mark.parametrize("target", ["t", "lake/t"])
def test_describe_shows_columns_and_layout(lake, target):
    lake.write(numbered(0, 300), target, "--partition-by", "p", "--bucket-by", "k", "--buckets", 13)
    text = lake.run("describe", target).stdout
    assert all(word in text for word in ("bigint", "13", "300", str(lake.folder(target)))), text


def test_partition_columns_come_last_as_in_spark(lake):
    lake.write(numbered(0, 3), "t", "--partition-by", "id")
    assert list(column_types(lake, "t")) == list(lake.sql("SELECT * FROM t")[0]) == ["k", "p", "id"]


def test_dropping_a_managed_table_deletes_its_files(lake):
    lake.write(numbered(0, 30), "t", "--partition-by", "p")
    assert lake.run("sql", "DROP TABLE t").stdout == ""
    assert not lake.folder("t").exists()
    lake.fails("describe", "t")


def test_dropping_an_external_table_deletes_none(lake):
    lake.write(numbered(0, 30), "lake/t")
    before = contents(lake.folder("lake/t"))
    lake.run("adopt", "lake/t", "--as", "t")
    lake.sql("DROP TABLE t")
    assert contents(lake.folder("lake/t")) == before
    lake.fails("describe", "t")


def test_an_option_comes_before_or_after_the_command_or_from_the_environment(lake):
    lake.write(numbered(0, 3), "t", "--warehouse", "elsewhere")
    query, expected = "SELECT count(*) n FROM t", "n\n3\n"
    assert lake.run("--warehouse", "elsewhere", "--format", "csv", "sql", query).stdout == expected
    settings = {"BUCKETRY_WAREHOUSE": "elsewhere", "BUCKETRY_FORMAT": "csv"}
    assert lake.run("sql", query, env=lake.env | settings).stdout == expected


def test_a_warehouse_can_be_moved(lake):
    lake.write(numbered(0, 3), "t")
    assert lake.value("SELECT count(*) FROM t", "--warehouse", lake.warehouse.rename(lake.root / "moved")) == 3


def test_state_dir_keeps_state_away_from_the_table(lake):
    lake.write(numbered(0, 3), "lake/t", "--state-dir", "state")
    assert os.listdir(lake.root / "lake") == ["t"]


def test_csv_output_has_a_header_and_prints_null_as_nothing(lake):
    (lake.root / "query.sql").write_text("SELECT 1 a, CAST(NULL AS INT) b, 'x,\"y\"' c")
    assert lake.run("sql", "-f", "query.sql", "--format", "csv").stdout == 'a,b,c\n1,,"x,""y"""\n'


@pytest.mark.parametrize(
    ("args", "status"),
    [
        (["frobnicate"], 2),
        (["write", "a.csv"], 2),
        (["write", "a.csv", "--to", "t", "--mode", "upsert"], 2),
        (["write", "missing.csv", "--to", "t"], 1),
        (["sql", "SELECT * FROM missing"], 1),
        (["describe", "missing"], 1),
    ],
    ids=str,
)
def test_the_exit_status_tells_wrong_usage_from_failure(lake, args, status):
    done = lake.run(*args, check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert done.stderr


def test_the_demo_shows_files_both_plans_and_a_pruned_lookup(lake):
    story = lake.run("demo", "--rows", 20_000).stdout
    assert all(word in story for word in ("branch=", ".parquet", "Exchange", "SelectedBucketsCount: 1 out of")), story
