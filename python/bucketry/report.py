"""What a command has to say."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from bucketry import _native


class Report:
    """Prints as the command does. The fields of its `--format json` are items and attributes, and all are in `data`."""

    def __init__(self, report: _native.Report) -> None:
        self.text = report.text
        self.html = report.html
        self.data: Any = json.loads(report.json)

    def __getitem__(self, key: str | int) -> Any:
        return self.data[key]

    def __iter__(self) -> Iterator[Any]:
        yield from self.data

    def __len__(self) -> int:
        return len(self.data)

    def __getattr__(self, name: str) -> Any:
        # Through `vars`, because copying and unpickling ask for attributes before there is any data.
        fields = vars(self).get("data")
        if isinstance(fields, dict) and name in fields:
            return fields[name]
        known = f"It has {', '.join(fields)}." if isinstance(fields, dict) else "It is a list: take an item first."
        raise AttributeError(f"the report has no field '{name}'. {known}")

    def __repr__(self) -> str:
        return self.text.rstrip("\n")

    def _repr_html_(self) -> str | None:
        from html import escape

        if self.html is None:
            return None
        # The report is a whole page, whose styles must not leak into the notebook.
        style = "width: 100%; height: 600px; border: 0; resize: vertical"
        return f'<iframe sandbox="" style="{style}" srcdoc="{escape(self.html)}"></iframe>'
