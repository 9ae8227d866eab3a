"""Past a limit the answer is a refusal that states it, never a crash."""

import pytest
from support.data import numbered
from support.lake import bucket_of


@pytest.mark.parametrize("count", [0, 100_001, 2**64])
def test_a_bucket_count_outside_sparks_range_is_refused(lake, count):
    source = lake.source(numbered(0, 3))
    assert "100000" in lake.fails("write", source, "--to", "t", "--bucket-by", "k", "--buckets", count)


def test_sparks_largest_bucket_count_works(lake):
    lake.write(numbered(0, 3), "t", "--bucket-by", "k", "--buckets", 100_000)
    assert len(set(map(bucket_of, lake.files("t")))) == 3
    assert lake.value("SELECT id FROM t WHERE k = 2") == 2


OVERSIZED = {
    "columns.csv": (lambda: ",".join(f"c{n}" for n in range(20_001)) + "\n", "20000"),
    "line.csv": (lambda: "id,text\n1," + "x" * (80 << 20) + "\n", "64"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_an_oversized_text_file_is_refused_with_the_limit(lake, name):
    content, limit = OVERSIZED[name]
    (lake.root / name).write_text(content())
    message = lake.fails("write", name, "--to", "t")
    assert name in message and limit in message.replace(",", ""), message[:500]


def test_json_nested_too_deeply_for_a_type_is_kept_as_text(lake):
    value = '{"a":' * 5000 + "1" + "}" * 5000
    (lake.root / "deep.jsonl").write_text(f'{{"deep":{value}}}\n')
    lake.write("deep.jsonl", "t")
    assert lake.column("SELECT deep FROM t") == [value]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT " + "(" * 5000 + "1" + ")" * 5000,
        "SELECT * FROM (" * 2000 + "SELECT 1" + ")" * 2000,
        "SELECT " + " + ".join(["1"] * 100_000),
        " UNION ALL ".join(["SELECT 1"] * 50_000),
    ],
    ids=["parentheses", "subqueries", "operators", "unions"],
)
def test_sql_nested_too_deeply_is_refused(lake, query):
    (lake.root / "deep.sql").write_text(query)
    assert "limit" in lake.fails("sql", "-f", "deep.sql").lower()


@pytest.mark.parametrize("name", ["a.b.c.d", "a..b", "bad name", "", "x" * 300], ids=lambda name: name[:10])
def test_a_name_that_is_no_table_name_is_refused(lake, name):
    source = lake.source(numbered(0, 3))
    lake.fails("write", source, "--to", name)
    assert list(lake.root.rglob("*.parquet")) == [source]
