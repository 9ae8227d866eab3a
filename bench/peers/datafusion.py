"""Stock DataFusion, on the plain files."""

from pathlib import Path

from datafusion import SessionConfig, SessionContext

from bench.peers import Peer, level
from bench.tasks import Dataset, Rows, Setup, Table


class Engine(Peer):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.config = SessionConfig().with_target_partitions(setup.threads)
        self.context = SessionContext(self.config)
        self.tables: dict[str, Path] = {}

    def register(self, table: Table) -> None:
        self.tables[table.source.table] = table.source.path(self.setup)
        # Filtering inside the scan makes a lookup five times as fast, and a join half as slow again.
        pushdown = str(len(self.tables) == 1).lower()
        self.context = SessionContext(self.config.set("datafusion.execution.parquet.pushdown_filters", pushdown))
        for name, path in self.tables.items():
            self.context.register_parquet(name, path)

    def query(self, statement: str) -> Rows:
        return [list(row.values()) for row in self.context.sql(statement).to_pylist()]

    def compact(self, source: Dataset) -> None:
        # A new context, since the last one remembers the listing and the footers.
        rows = SessionContext(self.config).read_parquet(f"{source.path(self.setup)}/")
        rows.write_parquet(f"{self.setup.output}/", compression=source.codec, compression_level=level(source))
