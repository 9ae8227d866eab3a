"""Polars, on the plain files."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import polars as pl

from bench.peers import Peer, level
from bench.tasks import Dataset, Rows, Setup, Table

# Naming the dates is faster than `try_parse_dates`.
CSV_DATES = dict.fromkeys(("l_shipdate", "l_commitdate", "l_receiptdate"), pl.Date)


class Engine(Peer):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.tables: list[Dataset] = []
        self.context = pl.SQLContext()
        # Given outright, so that Polars looks for no other credentials.
        aws = (
            {name.lower(): value for name, value in setup.store.variables if name != "AWS_EC2_METADATA_DISABLED"}
            if setup.store
            else {}
        )
        self.store: dict[str, Any] = (
            {"storage_options": aws | {"aws_allow_http": "true"}, "credential_provider": None} if aws else {}
        )

    def register(self, table: Table) -> None:
        self.tables.append(table.source)
        self.context.register(table.source.table, self.scan(table.source))

    def query(self, statement: str) -> Rows:
        if self.store:
            # A scan remembers its footer, and on S3 every engine is to fetch what it needs.
            self.context.register_many({source.table: self.scan(source) for source in self.tables})
        return [list(row) for row in self.context.execute(statement).collect(engine="streaming").rows()]

    def compact(self, source: Dataset) -> None:
        target = self.setup.address(self.setup.output / "0.parquet")
        self.scan(source).sink_parquet(target, maintain_order=False, mkdir=True, **codec(source), **self.store)

    def write(self, table: Table) -> None:
        if table.key:
            self.write_buckets(table.source, table.key, table.buckets)
        elif column := table.partition_by:
            target = pl.PartitionBy(self.setup.output, key=column, include_key=False, approximate_bytes_per_file=None)
            rows = self.scan(table.source)
            # For the thousands of folders of a date, sorting first is nearly three times as fast.
            rows = rows.sort(column) if rows.collect_schema()[column] == pl.Date else rows
            rows.sink_parquet(target, **codec(table.source))

    def write_buckets(self, source: Dataset, key: str, buckets: int) -> None:
        """Sorts each bucket alone, which takes about a quarter less time than one sort and a partitioned sink."""
        frame = (
            self.scan(source).collect().rechunk().with_columns(bucket=(pl.col(key).hash() % buckets).cast(pl.UInt16))
        )
        parts = frame.partition_by("bucket", include_key=False, maintain_order=False)

        def write(number: int) -> None:
            parts[number].sort(key).write_parquet(self.setup.output / f"{number}.parquet", mkdir=True, **codec(source))

        with ThreadPoolExecutor(self.setup.threads) as pool:
            list(pool.map(write, range(len(parts))))

    def scan(self, source: Dataset) -> pl.LazyFrame:
        if source.form == "csv":
            return pl.scan_csv(self.address(source), schema_overrides=CSV_DATES)
        return pl.scan_parquet(self.address(source) + "/" * (source.form == "small-files"), **self.store)


def codec(source: Dataset) -> dict[str, Any]:
    return {"compression": source.codec, "compression_level": level(source)}
