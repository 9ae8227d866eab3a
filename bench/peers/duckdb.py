"""DuckDB, on the plain files."""

import duckdb

from bench.peers import Peer, level
from bench.tasks import Dataset, Missing, Rows, Setup, Store, Table


class Engine(Peer):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.connection = connect(setup)
        if setup.store:
            self.use_store(setup.store)
        else:
            self.connection.execute("SET parquet_metadata_cache = true")

    def use_store(self, store: Store) -> None:
        load_httpfs(self.connection)
        aws = dict(store.variables)
        # Or every run but the first would read from memory.
        self.connection.execute("SET enable_external_file_cache = false")
        self.connection.execute(
            f"CREATE SECRET (TYPE s3, KEY_ID {quote(aws['AWS_ACCESS_KEY_ID'])}, "
            f"SECRET {quote(aws['AWS_SECRET_ACCESS_KEY'])}, REGION {quote(aws['AWS_REGION'])}, "
            f"ENDPOINT {quote(aws['AWS_ENDPOINT_URL'].removeprefix('http://'))}, URL_STYLE 'path', USE_SSL false)"
        )

    def register(self, table: Table) -> None:
        self.connection.read_parquet(self.address(table.source)).create_view(table.source.table)

    def query(self, statement: str) -> Rows:
        return [list(row) for row in self.connection.execute(statement).fetchall()]

    def compact(self, source: Dataset) -> None:
        self.copy("*", source, "PER_THREAD_OUTPUT, OVERWRITE_OR_IGNORE")

    def write(self, table: Table) -> None:
        if table.key:
            # An ORDER BY in the query is faster, but leaves the files unsorted. One COPY a bucket is slower.
            columns = f"*, (hash({table.key}) % {table.buckets})::USMALLINT AS bucket"
            self.copy(columns, table.source, f"PARTITION_BY bucket, ORDER_BY ({table.key})")
        else:
            self.copy("*", table.source, f"PARTITION_BY {table.partition_by}")

    def copy(self, columns: str, source: Dataset, options: str) -> None:
        files = self.address(source) + ("/*.parquet" if source.form == "small-files" else "")
        codec = f"{source.codec}, COMPRESSION_LEVEL {level(source)}" if level(source) else source.codec
        self.connection.execute(
            f"COPY (SELECT {columns} FROM {quote(files)}) TO {quote(self.setup.address(self.setup.output))} "
            f"(FORMAT parquet, COMPRESSION {codec}, {options})"
        )


def connect(setup: Setup) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(
        config={"threads": setup.threads, "preserve_insertion_order": False, "autoinstall_known_extensions": False}
    )


def load_httpfs(connection: duckdb.DuckDBPyConnection) -> None:
    try:
        connection.execute("LOAD httpfs")
    except duckdb.Error as error:
        raise Missing("DuckDB's package lacks httpfs, and the benchmark downloads no extension") from error


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
