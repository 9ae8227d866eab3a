"""The HTML page stands alone, and names from the lake stay text in it, in the terminal and in printed commands."""

import json
import re
from html.parser import HTMLParser

import pyarrow as pa
import pytest
from support.care import appended, bulky, diagnose, finding, follow, scatter
from support.data import listed_ids, numbered

MARKUP = "\"'><img src=x onerror=alert(1)><script>alert(2)<!--&amp;"
SHELL = ["it's here", "$(touch ran)", "`touch ran`", "a; touch ran", 'say "hi" \\ *', "two\nlines", "-t", "é😀"]


class Page(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.source, self.text = text, ""
        self.tags: set[str] = set()
        self.attributes: list[tuple[str, str | None]] = []
        self.feed(text)

    def handle_starttag(self, tag, attrs) -> None:
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data) -> None:
        self.text += data


def page(lake, target) -> Page:
    done = lake.run("doctor", target, "--html", "report.html", check=False)
    assert done.returncode in (0, 3), done.stderr
    return Page((lake.root / "report.html").read_text())


def test_the_page_has_its_three_charts_and_findings_and_loads_nothing(lake):
    appended(lake, "t", "--partition-by", "p", "--bucket-by", "k", "--buckets", 4)
    shown = page(lake, "t")
    assert all(word in shown.text.lower() for word in ("size", "partition", "bucket", "p=2"))
    assert any(name == "title" and "bucket 3" in value for name, value in shown.attributes)
    assert finding(lake, "t", "small-files")["command"] in shown.text
    links = [value for name, value in shown.attributes if name in ("src", "href", "xlink:href")]
    assert all(link.startswith(("#", "data:")) for link in links), links
    assert not re.search(r"@import|url\((?!#)", shown.source)


@pytest.mark.parametrize("rows", [0, 1])
def test_a_table_with_next_to_nothing_gets_a_page_with_real_numbers(lake, rows):
    lake.write(numbered(0, rows), "t", "--partition-by", "p", "--bucket-by", "k", "--buckets", 4)
    assert not re.search(r"\b(NaN|inf)\b", page(lake, "t").source)


def test_markup_in_folders_files_columns_and_values_stays_text(lake):
    folder = lake.root / MARKUP
    rows = numbered(0, 30).append_column(f"c{MARKUP}", pa.array([MARKUP] * 30))
    for _ in range(2):
        lake.write(rows, folder, "--mode", "append", "--partition-by", f"c{MARKUP}", "--bucket-by", "k", "--buckets", 2)
    (lake.files(folder)[0].parent / f"{MARKUP}.txt").write_text("stray")
    shown = page(lake, folder)
    assert f"{MARKUP}.txt" in shown.text
    assert not shown.tags & {"img", "script"}
    assert not [name for name, _ in shown.attributes if name.startswith("on")]


def test_a_file_name_cannot_send_escape_codes_to_the_terminal(lake):
    scatter(lake.root / "t/p=\x1b[2J", numbered(0, 30).drop(["p"]), 3)
    (lake.root / "t/p=\x1b[2J/\x1b[31mred.txt").write_text("stray")
    done = lake.run("doctor", "./t", check=False)
    assert "red.txt" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize("name", SHELL)
def test_a_folders_name_stays_one_word_in_the_printed_command(lake, name):
    scatter(lake.root / name, numbered(0, 30), 3)
    follow(lake, finding(lake, f"./{name}", "small-files")["command"])
    assert len(lake.files(lake.root / name)) == 1
    assert not (lake.root / "ran").exists()


@pytest.mark.parametrize("name", SHELL)
def test_a_columns_name_stays_one_word_in_the_printed_command(lake, name):
    lake.write(numbered(0, 110).rename_columns([name, "id", "p"]), "t", f"--partition-by={name}")
    follow(lake, finding(lake, "t", "small-files")["command"])
    assert diagnose(lake, "t")["healthy"]
    assert len(listed_ids(lake.folder("t"))) == 110
    assert not (lake.root / "ran").exists()


def test_names_stay_words_in_the_command_that_advise_prints(lake):
    key = "it's $(touch ran)"
    scatter(lake.root / "a; touch ran" / "txn", bulky(0, 20_000).rename_columns([key, "k", "p", "text"]), 2)
    (lake.root / "queries.sql").write_text(f"SELECT `{key}`, count(*) FROM txn GROUP BY `{key}`")
    flags = ("--queries", "queries.sql", "--target-size", "256KB", "--format", "json")
    (advice,) = json.loads(lake.run("advise", "a; touch ran/txn", *flags).stdout)
    assert advice["bucket_by"] == [key]
    follow(lake, advice["command"])
    assert lake.value(f"SELECT count(*) FROM {advice['table']}") == 20_000
    assert not (lake.root / "ran").exists()
