"""Advise weighs the data and the queries, and its predictions come true."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest
from support.care import MB, follow, kinds, sizes
from support.data import contents, numbered, random_strings, save
from support.lake import NO_BROADCAST, Lake

ROWS, ACCOUNTS = 40_000, 10_000
# So that a few megabytes count as a large table.
TARGET = ("--target-size", "256KB")
JOIN = "SELECT count(*) FROM txn t JOIN {} a ON t.account = a.account"


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("raw"), np.random.default_rng(0)
    txn = {
        "id": np.arange(ROWS),
        "account": rng.integers(0, ACCOUNTS, ROWS),
        "region": rng.choice(["east", "north", "south", "west"], ROWS),
        "merchant": np.where(rng.random(ROWS) < 0.7, 0, rng.integers(1, 5000, ROWS)),
        "amount": rng.integers(0, 10**6, ROWS),
        "note": random_strings(ROWS, 80),
    }
    save(folder / "txn.parquet", txn, row_group_size=5000)
    for name, kind in (("accounts", np.int64), ("narrow", np.int32)):
        save(
            folder / f"{name}.parquet",
            {"account": np.arange(ACCOUNTS, dtype=kind), "owner": random_strings(ACCOUNTS, 100)},
        )
    return folder


def advise(lake: Lake, sources: list, queries: list[str], *flags: object) -> dict[str, dict]:
    if queries:
        (lake.root / "queries.sql").write_text("".join(f"{query};\n" for query in queries))
        flags += ("--queries", "queries.sql")
    advice = json.loads(lake.run("advise", *sources, "--format", "json", *flags).stdout)
    assert all(each["reasons"] for each in advice)
    return {each["table"]: each for each in advice}


def for_txn(lake, raw, *queries: str) -> dict:
    return advise(lake, [raw / "txn.parquet"], list(queries), *TARGET)["txn"]


GROUPED = "SELECT account, sum(amount) FROM txn GROUP BY account"
BY_REGION = "SELECT sum(amount) FROM txn WHERE region = 'east'"
BY_AMOUNT = "SELECT * FROM txn WHERE amount BETWEEN 10 AND 20"


def test_a_column_that_is_grouped_on_becomes_the_key_and_the_write_is_said_to_repay(lake, raw):
    advice = for_txn(lake, raw, GROUPED)
    assert (advice["leave_alone"], advice["bucket_by"], advice["sort_by"][0]) == (False, ["account"], "account")
    assert advice["repays_after_runs"] >= 1
    assert "account" in " ".join(advice["reasons"])


def test_the_key_that_more_queries_use_wins(lake, raw):
    by_id = "SELECT id, count(*) FROM txn GROUP BY id"
    assert for_txn(lake, raw, GROUPED, by_id, GROUPED)["bucket_by"] == ["account"]
    assert for_txn(lake, raw, by_id, GROUPED, by_id)["bucket_by"] == ["id"]


def test_a_filtered_column_with_few_values_becomes_the_partition(lake, raw):
    assert for_txn(lake, raw, BY_REGION)["partition_by"] == ["region"]


def test_a_filtered_column_with_many_values_orders_the_rows_and_makes_no_folders(lake, raw):
    advice = for_txn(lake, raw, BY_AMOUNT)
    assert (advice["partition_by"], advice["sort_by"]) == ([], ["amount"])


def test_ranges_on_two_columns_get_clustering(lake, raw):
    advice = for_txn(lake, raw, BY_AMOUNT, "SELECT * FROM txn WHERE account BETWEEN 10 AND 20")
    assert sorted(advice["cluster_by"]) == ["account", "amount"]


@pytest.mark.parametrize("column", ["merchant", "region"], ids=["skewed", "few values"])
def test_a_column_that_would_fill_buckets_unevenly_is_no_key(lake, raw, column):
    advice = for_txn(lake, raw, f"SELECT {column}, sum(amount) FROM txn GROUP BY {column}")
    assert advice["bucket_by"] == []
    assert column in " ".join(advice["reasons"])


@pytest.mark.parametrize("queries", [[], [GROUPED], [BY_REGION], [BY_AMOUNT], [GROUPED, BY_REGION]], ids=str)
def test_the_predicted_files_and_bytes_are_within_a_fifth_of_the_real_write(lake, raw, queries):
    advice = for_txn(lake, raw, *queries)
    follow(lake, advice["command"])
    files = lake.files("txn")
    assert advice["files"] == pytest.approx(len(files), rel=0.2)
    assert advice["bytes"] == pytest.approx(sum(sizes(files)), rel=0.2)
    assert kinds(lake, "txn", *TARGET) == []
    assert lake.write(raw / "txn.parquet", "again", *advice["arguments"])["files"] == len(files)


def test_the_prediction_holds_for_text_that_shrinks_a_lot(lake):
    rng = np.random.default_rng(0)
    lines = (
        f"{account},a long and much repeated description,{rng.integers(10**9)}\n"
        for account in rng.integers(0, 5000, 120_000)
    )
    (lake.root / "txn.csv").write_text("account,what,amount\n" + "".join(lines))
    advice = advise(lake, ["txn.csv"], [GROUPED], "--target-size", "128KB")["txn"]
    follow(lake, advice["command"])
    assert advice["files"] == pytest.approx(len(lake.files("txn")), rel=0.2)
    assert advice["bytes"] == pytest.approx(sum(sizes(lake.files("txn"))), rel=0.2)


@pytest.mark.parametrize("other", ["accounts", "narrow"], ids=["equal types", "INT against BIGINT"])
def test_tables_that_join_get_one_count_and_one_key_type(lake, raw, other):
    query = JOIN.format(other)
    advice = advise(lake, [raw / "txn.parquet", raw / f"{other}.parquet"], [query], *TARGET)
    assert advice["txn"]["bucket_by"] == advice[other]["bucket_by"] == ["account"]
    assert advice["txn"]["buckets"] == advice[other]["buckets"]
    for each in advice.values():
        follow(lake, each["command"])
    assert "Exchange" not in lake.explain(f"{NO_BROADCAST} {query}")
    assert lake.value(query) == ROWS


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM txn JOIN accounts USING (account)",
        "select count(*) from TXN, Accounts where TXN.Account = accounts.ACCOUNT",
        "-- one; two\nWITH big AS (SELECT * FROM txn) SELECT owner FROM big JOIN accounts USING (account)",
        "SELECT owner FROM accounts WHERE account IN (SELECT account FROM txn)",
    ],
    ids=["using", "comma", "with", "in"],
)
def test_a_join_is_seen_however_it_is_written(lake, raw, query):
    advice = advise(lake, [raw / "txn.parquet", raw / "accounts.parquet"], [query], *TARGET)
    assert advice["txn"]["bucket_by"] == advice["accounts"]["bucket_by"] == ["account"]


def test_the_count_is_the_one_that_auto_picks(lake, raw):
    written = lake.write(raw / "txn.parquet", "t", "--bucket-by", "account", "--sort-by", "account", *TARGET)
    assert for_txn(lake, raw, GROUPED)["buckets"] == written["buckets"]


def test_a_hundred_gigabytes_at_the_default_target_are_about_400_buckets_rounded_to_512(lake):
    keys = np.random.default_rng(0).integers(0, 2**62, 20_000)
    one = save(
        lake.root / "one.parquet",
        {"account": keys, "amount": keys % 9, "note": random_strings(20_000, 2000)},
        row_group_size=500,
    )
    (lake.root / "txn").mkdir()
    for number in range(100 * 1024 * MB // one.stat().st_size):
        (lake.root / "txn" / f"{number}.parquet").hardlink_to(one)
    advice = advise(lake, ["./txn"], [GROUPED])["txn"]
    assert advice["buckets"] == 512
    assert re.search(r"GB.*256(\.0)? ?MB.*\b(39|40)\d\b.*512", " ".join(advice["reasons"])), advice["reasons"]


def test_a_small_table_is_left_alone(lake, raw):
    advice = advise(
        lake, [raw / "narrow.parquet", raw / "accounts.parquet"], ["SELECT 1 FROM narrow JOIN accounts USING (account)"]
    )
    assert [each["leave_alone"] for each in advice.values()] == [True, True]
    assert "leave it alone" in lake.run("advise", raw / "accounts.parquet").stdout.lower()


def test_a_table_that_has_the_advised_layout_is_left_alone(lake, raw):
    follow(lake, for_txn(lake, raw, GROUPED)["command"])
    assert advise(lake, ["txn"], [GROUPED], *TARGET)["txn"]["leave_alone"]


def test_the_command_for_a_table_changes_that_table(lake, raw):
    lake.write(raw / "txn.parquet", "bank.txn")
    before = contents(lake.folder("bank.txn"))
    (advice,) = advise(lake, ["bank.txn"], [GROUPED.replace("txn", "bank.txn")], *TARGET).values()
    assert contents(lake.folder("bank.txn")) == before
    follow(lake, advice["command"])
    assert len(lake.files("bank.txn")) == advice["buckets"]


def test_the_text_gives_the_reasons_and_the_command(lake, raw):
    advice = for_txn(lake, raw, GROUPED)
    text = " ".join(lake.run("advise", raw / "txn.parquet", "--queries", "queries.sql", *TARGET).stdout.split())
    assert all(part in text for part in (*advice["reasons"], advice["command"])), text


def test_a_query_that_cannot_be_used_is_named(lake, raw):
    (lake.root / "queries.sql").write_text(f"{GROUPED}; SELECT * FROM elsewhere")
    assert "elsewhere" in lake.run("advise", raw / "txn.parquet", "--queries", "queries.sql", check=False).stderr


def test_a_source_with_no_rows_or_only_nested_columns_is_left_alone(lake):
    save(lake.root / "empty.parquet", numbered(0, 0))
    save(lake.root / "lists.parquet", {"values": pa.array([[1], [], None])})
    advice = advise(lake, ["empty.parquet", "lists.parquet"], ["SELECT k FROM empty GROUP BY k"])
    assert [each["leave_alone"] for each in advice.values()] == [True, True]
