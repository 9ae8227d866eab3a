"""Polars, on the plain files."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from bench.peers import Peer
from bench.tasks import Rows, Setup, Table

# Naming the dates is faster than `try_parse_dates`.
CSV_DATES = dict.fromkeys(("l_shipdate", "l_commitdate", "l_receiptdate"), pl.Date)


class Engine(Peer):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.context = pl.SQLContext()

    def register(self, table: Table) -> None:
        self.context.register(table.source.table, self.scan(table))

    def query(self, statement: str) -> Rows:
        return [list(row) for row in self.context.execute(statement).collect(engine="streaming").rows()]

    def compact(self, source: Path) -> None:
        target = self.setup.output / "0.parquet"
        pl.scan_parquet(source).sink_parquet(target, compression="snappy", maintain_order=False, mkdir=True)

    def write(self, table: Table) -> None:
        if table.key:
            self.write_buckets(self.scan(table), table.key, table.buckets)
        elif column := table.partition_by:
            # Sorting first is nearly three times as fast as `write_parquet(partition_by=...)`.
            target = pl.PartitionBy(self.setup.output, key=column, include_key=False, approximate_bytes_per_file=None)
            self.scan(table).sort(column).sink_parquet(target, compression="snappy")

    def write_buckets(self, rows: pl.LazyFrame, key: str, buckets: int) -> None:
        """Sorts each bucket alone, which takes about a quarter less time than one sort and a partitioned sink."""
        frame = rows.collect().rechunk().with_columns(bucket=(pl.col(key).hash() % buckets).cast(pl.UInt16))
        parts = frame.partition_by("bucket", include_key=False, maintain_order=False)

        def write(number: int) -> None:
            target = self.setup.output / f"{number}.parquet"
            parts[number].sort(key).write_parquet(target, compression="snappy", mkdir=True)

        with ThreadPoolExecutor(self.setup.threads) as pool:
            list(pool.map(write, range(len(parts))))

    def scan(self, table: Table) -> pl.LazyFrame:
        path = table.source.path(self.setup)
        return pl.scan_csv(path, schema_overrides=CSV_DATES) if path.suffix == ".csv" else pl.scan_parquet(path)
