"""The manual's examples run."""

import re
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "python.md").read_text()


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", MANUAL, re.DOTALL))
def test_an_example_prints_what_follows_it(example, capsys):
    code, printed = example
    exec(code, {})
    assert capsys.readouterr().out.strip() == printed.strip()


def test_every_example_is_followed_by_what_it_prints():
    assert MANUAL.count("```python") == MANUAL.count("```text") > 0
