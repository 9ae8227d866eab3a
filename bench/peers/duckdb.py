"""DuckDB, on the plain files."""

from pathlib import Path

import duckdb

from bench.peers import Peer
from bench.tasks import Rows, Setup, Table


class Engine(Peer):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.connection = duckdb.connect(config={"threads": setup.threads, "preserve_insertion_order": False})
        self.connection.execute("SET parquet_metadata_cache = true")

    def register(self, table: Table) -> None:
        self.connection.read_parquet(str(table.source.path(self.setup))).create_view(table.source.table)

    def query(self, statement: str) -> Rows:
        return [list(row) for row in self.connection.execute(statement).fetchall()]

    def compact(self, source: Path) -> None:
        self.copy("*", f"{source}/*.parquet", "PER_THREAD_OUTPUT")

    def write(self, table: Table) -> None:
        source = str(table.source.path(self.setup))
        if table.key:
            # An ORDER BY in the query is faster, but leaves the files unsorted. One COPY a bucket is slower.
            columns = f"*, (hash({table.key}) % {table.buckets})::USMALLINT AS bucket"
            self.copy(columns, source, f"PARTITION_BY bucket, ORDER_BY ({table.key})")
        else:
            self.copy("*", source, f"PARTITION_BY {table.partition_by}")

    def copy(self, columns: str, source: str, options: str) -> None:
        self.connection.execute(
            f"COPY (SELECT {columns} FROM {quote(source)}) TO {quote(str(self.setup.output))} "
            f"(FORMAT parquet, COMPRESSION snappy, {options})"
        )


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
