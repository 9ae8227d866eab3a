"""The rows of a statement."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from bucketry import _native, grid

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

PREVIEW_ROWS = 20


class Result:
    """A query runs each time that its rows are read. A statement such as `SET` has no rows and no columns."""

    def __init__(self, frame: _native.Frame | None) -> None:
        self._frame = frame

    @property
    def frame(self) -> _native.Frame:
        if self._frame is None:
            raise _native.InvalidError("the statement has no rows to read")
        return self._frame

    @property
    def columns(self) -> list[str]:
        return [field["name"] for field in json.loads(self._frame.schema_json())["fields"]] if self._frame else []

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)

    def to_reader(self) -> pyarrow.RecordBatchReader:
        """The rows in batches, computed as they are read, so that they need not fit in memory."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self.frame)

    def to_arrow(self) -> pyarrow.Table:
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self.frame.collect()).read_all()

    def to_pandas(self) -> pandas.DataFrame:
        frame: pandas.DataFrame = self.to_arrow().to_pandas()
        return frame

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self.frame.collect())

    def explain(self, analyze: bool = False) -> str:
        """The plan. `analyze` runs the query, and adds the files and bytes read, the rows shuffled and the time."""
        return self.frame.explain(analyze)

    def show(self, rows: int = PREVIEW_ROWS) -> None:
        print(self._drawn(rows)[0])

    def _drawn(self, limit: int) -> tuple[str, str | None]:
        """The first rows as text and as HTML."""
        if self._frame is None:
            return "", None
        names, rows = self.columns, self._frame.strings(limit + 1)
        # The one cell of EXPLAIN and of SHOW CREATE TABLE has many lines.
        is_prose = names in (["plan"], ["createtab_stmt"]) and len(rows) == 1
        return str(rows[0][0]).rstrip() if is_prose else grid.text(names, rows, limit), grid.html(names, rows, limit)

    def __repr__(self) -> str:
        return self._drawn(PREVIEW_ROWS)[0]

    def _repr_html_(self) -> str | None:
        return self._drawn(PREVIEW_ROWS)[1]

    def _repr_mimebundle_(self, **wanted: object) -> dict[str, str]:
        """Without this, Jupyter would run the query once for each form."""
        text, html = self._drawn(PREVIEW_ROWS)
        return {"text/plain": text} if html is None else {"text/plain": text, "text/html": html}
