"""An untidy CSV or JSON file gives the table that the clean one gives, or a message that says what settles it."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from support.data import read_files

CLEAN = "id,name,amount,day\n1,Zoë,1234.5,2024-01-31\n2,Bo,,2024-02-01\n3,Cy,-0.25,2023-12-25\n"
TABLE = pa.table(
    {
        "id": [1, 2, 3],
        "name": ["Zoë", "Bo", "Cy"],
        "amount": [1234.5, None, -0.25],
        "day": [date(2024, 1, 31), date(2024, 2, 1), date(2023, 12, 25)],
    }
)
RECORDS = [row | {"day": str(row["day"])} for row in TABLE.to_pylist()]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def with_dates(spelling: str) -> str:
    text = CLEAN
    for day in TABLE["day"].to_pylist():
        text = text.replace(str(day), day.strftime(spelling))
    return text


UNTIDY = {
    "clean.csv": CLEAN,
    "byte-order-mark.csv": "\ufeff" + CLEAN,
    "utf-16.csv": CLEAN.encode("utf-16"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "no-last-newline.csv": CLEAN.rstrip(),
    "semicolons.csv": CLEAN.replace(",", ";"),
    "decimal-commas.csv": CLEAN.replace(",", ";").replace(".", ","),
    "pipes.csv": CLEAN.replace(",", "|"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "all-quoted.csv": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "blank-rows.csv": "\n" + CLEAN.replace("\n", "\n\n") + ",,,\n",
    "padded-header.csv": CLEAN.replace("id,name,amount,day", " id , name,amount ,day  "),
    "title.csv": "Payments for January\n\n" + CLEAN,
    "title-from-a-spreadsheet.csv": "Payments,,,\n,,,\n" + CLEAN,
    "na.csv": CLEAN.replace(",,", ",NA,"),
    "null.csv": CLEAN.replace(",,", ",NULL,"),
    "thousands.csv": CLEAN.replace("1234.5", '"1,234.5"'),
    "day-first.csv": with_dates("%d/%m/%Y"),
    "month-first.csv": with_dates("%m/%d/%Y"),
    "dotted-dates.csv": with_dates("%d.%m.%Y"),
    "named-months.csv": with_dates("%d %b %Y"),
    "gzip.csv.gz": gzip.compress(CLEAN.encode()),
    "zstd.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "lines.jsonl": JSON_LINES,
    "lines.json": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "missing-keys.jsonl": JSON_LINES.replace('"amount": null, ', ""),
    "gzip.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "array.json": json.dumps(RECORDS),
    "indented-array.json": json.dumps(RECORDS, indent=2, ensure_ascii=False),
}


def put(lake, name: str, content: str | bytes):
    path = lake.root / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(lake, name: str, content: str | bytes, *flags) -> pa.Table:
    lake.write(put(lake, name, content), "t", *flags)
    return read_files(lake.files("t"))


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_gives_the_clean_table(lake, name):
    assert load(lake, name, UNTIDY[name]).equals(TABLE)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CLEAN.replace(",", "^"), ("--delimiter", "^")),
        (CLEAN.replace(",,", ",?,"), ("--null-value", "?")),
        (CLEAN.encode("latin-1"), ("--encoding", "latin1")),
        ("a,b,c,d\n" + CLEAN, ("--skip-rows", 1)),
        (CLEAN.partition("\n")[2], ("--header", "no", "--schema", "id BIGINT, name STRING, amount DOUBLE, day DATE")),
    ],
    ids=["delimiter", "null value", "encoding", "skip rows", "no header"],
)
def test_an_option_settles_what_cannot_be_guessed(lake, content, flags):
    assert load(lake, "a.csv", content, *flags).equals(TABLE)


def test_quotes_hold_line_breaks_delimiters_and_quotes(lake):
    notes = load(lake, "a.csv", 'id,note\n1,"two\nlines"\n2,"a,b"\n3,"say ""hi"""\n4,NA\n')["note"]
    assert notes.to_pylist() == ["two\nlines", "a,b", 'say "hi"', "NA"]


def test_a_space_after_every_delimiter_is_layout_even_before_a_quote(lake):
    rows = load(lake, "a.csv", 'id, name, zip\n1, Al, 00501\n2, "Bo,Jr", 10001\n')
    assert rows.to_pydict() == {"id": [1, 2], "name": ["Al", "Bo,Jr"], "zip": ["00501", "10001"]}


def test_leading_zeros_and_long_ids_survive(lake):
    columns = {"zip": ["00501", "10001"], "card": ["123456789012345678901234", "1"], "exact": [2**53 + 1, 2**63 - 1]}
    lines = [columns, *zip(*columns.values(), strict=True)]
    assert load(lake, "a.csv", "".join(",".join(map(str, line)) + "\n" for line in lines)).to_pydict() == columns


def test_a_schema_may_name_only_some_columns(lake):
    rows = load(lake, "a.csv", CLEAN, "--schema", "amount DECIMAL(9,2), id STRING")
    assert rows["id"].to_pylist() == ["1", "2", "3"]
    assert rows["amount"].to_pylist() == [Decimal("1234.50"), None, Decimal("-0.25")]
    assert rows["day"].equals(TABLE["day"])


def test_a_time_without_an_offset_is_in_the_session_zone(lake):
    rows = load(
        lake, "a.csv", "id,ts\n1,2024-01-01 05:30:00\n2,2024-01-01T01:00:00+01:00\n", "--time-zone", "Asia/Kolkata"
    )
    assert rows["ts"].to_pylist() == [datetime(2024, 1, 1, tzinfo=UTC)] * 2


def test_a_value_first_seen_in_the_millionth_row_is_kept(lake):
    rows = load(lake, "a.csv", "code,n\n" + "1,1\n" * 999_999 + "A7,2.5\n", "--compression", "none")
    assert len(rows) == 1_000_000
    assert rows.group_by(["code", "n"]).aggregate([]).sort_by("n").to_pydict() == {"code": ["1", "A7"], "n": [1, 2.5]}


def test_a_json_key_first_seen_late_is_kept(lake):
    rows = load(lake, "a.jsonl", '{"id": 1}\n' * 100_000 + '{"id": 2, "tags": [{"a": "x"}]}\n')
    assert rows["tags"].drop_null().to_pylist() == [[{"a": "x"}]]


@pytest.mark.parametrize("source", ["in", "in/*.csv"])
def test_the_files_of_a_folder_or_glob_are_matched_by_column_name(lake, source):
    (lake.root / "in").mkdir()
    put(lake, "in/a.csv", "id,name\n1,a\n")
    put(lake, "in/b.csv", "NAME;id;extra\nb;2;x\n")
    lake.write(source, "t", "--sort-by", "id")
    assert read_files(lake.files("t")).to_pydict() == {"id": [1, 2], "name": ["a", "b"], "extra": [None, "x"]}


def test_text_appended_to_a_table_is_read_as_the_tables_types(lake):
    lake.write(pa.table({"zip": ["00501"], "price": [Decimal("10.10")]}), "t")
    rows = load(lake, "a.csv", "price,zip\n0.1,10001\n", "--mode", "append").sort_by("zip")
    assert rows.to_pydict() == {"zip": ["00501", "10001"], "price": [Decimal("10.10"), Decimal("0.10")]}


REFUSED = {
    "dates.csv": ("id,day\n1,01/02/2024\n", (), ["line 2", "'day'", "--date-order"]),
    "thousands.csv": ("id;sum\n1;1,234\n", (), ["line 2", "'sum'", "--decimal-separator"]),
    "headless.csv": ("1,2\n3,4\n", (), ["line 1", "--header"]),
    "latin.csv": (CLEAN.encode("latin-1"), (), ["line 2", "--encoding"]),
    "declared.csv": ("id,n\n1,2\n2,x\n", ("--schema", "n INT"), ["line 3", "'n'"]),
    "too-large.csv": ("id,n\n1,3000000000\n", ("--schema", "n INT"), ["line 2", "'n'"]),
    "too-fine.csv": ("id,n\n1,0.125\n", ("--schema", "n DECIMAL(9,2)"), ["line 2", "'n'"]),
    "too-fine.jsonl": ('{"n": [0.5]}\n{"n": [0.125]}\n', ("--schema", "n ARRAY<DECIMAL(9,2)>"), ["line 2", "'n'"]),
    "fraction.jsonl": ('{"n": {"a": 1}}\n{"n": {"a": "1.5"}}\n', ("--schema", "n STRUCT<a: INT>"), ["line 2", "'n'"]),
    "extra-cell.csv": (CLEAN + "4,Di,1,2024-01-01,stray\n", (), ["line 5"]),
    "open-quote.csv": (CLEAN + '4,"Di,1,2024-01-01\n', (), ["line 5"]),
    "same-name.csv": ("id,ID\n1,2\n", (), ["ID"]),
    "cut-off.csv.gz": (gzip.compress(CLEAN.encode() * 50)[:-20], (), []),
    "cut-off.jsonl": (JSON_LINES[:-10], (), ["line 3"]),
    "cut-off.json": (json.dumps(RECORDS)[:-1], (), []),
    "not-a-record.jsonl": (JSON_LINES + "42\n", (), ["line 4"]),
    "empty.csv": ("", (), []),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_ambiguous_or_damaged_file_is_named_and_nothing_is_committed(lake, name):
    content, flags, words = REFUSED[name]
    message = lake.fails("write", put(lake, name, content), "--to", "t", *flags)
    assert all(word in message for word in (name, *words)), message
    assert not lake.folder("t").exists()


@pytest.mark.parametrize(("order", "day"), [("dmy", date(2024, 2, 1)), ("mdy", date(2024, 1, 2))])
def test_date_order_settles_an_ambiguous_date(lake, order, day):
    assert load(lake, "a.csv", REFUSED["dates.csv"][0], "--date-order", order)["day"].to_pylist() == [day]


@pytest.mark.parametrize("rows_before", [1, 2048, 4096, 16384])
def test_json_columns_stand_in_the_order_of_their_first_appearance(lake, rows_before):
    source = lake.root / "late.jsonl"
    source.write_text('{"a": 1, "b": 2, "c": 3}\n' * rows_before + '{"late": 4, "a": 1}\n')
    lake.write(source, "t")
    assert list(lake.sql("SELECT * FROM t LIMIT 1")[0]) == ["a", "b", "c", "late"]
