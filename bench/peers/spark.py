"""Spark in local mode, which queries tables that it bucketed itself."""

import os
from pathlib import Path

from pyspark.sql import SparkSession

from bench.peers import Peer, is_bucketed, spark_folder
from bench.tasks import Dataset, Rows, Setup, Table


class Engine(Peer):
    # The JVM compiles the planner only after dozens of queries.
    warm_up_seconds = 15

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self.spark = SparkSession.builder.config(
            map={
                "spark.master": f"local[{setup.threads}]",
                "spark.driver.host": "127.0.0.1",
                "spark.driver.bindAddress": "127.0.0.1",
                "spark.driver.memory": f"{memory // 3 >> 20}m",
                "spark.local.dir": str(setup.scratch),
                "spark.ui.enabled": False,
                "spark.ui.showConsoleProgress": False,
                "spark.sql.shuffle.partitions": setup.threads,
                # Lets a join trust the order of the files, which it otherwise sorts again.
                "spark.sql.legacy.bucketedTableScan.outputOrdering": True,
            }
        ).getOrCreate()

    def register(self, table: Table) -> None:
        name, key = table.source.table, table.key
        folder = spark_folder(table, self.setup)
        if not is_bucketed(table, self.setup):
            self.save(table, folder)
        columns = self.spark.read.parquet(str(folder)).schema.toDDL()
        self.spark.sql(
            f"CREATE TABLE {name} ({columns}) USING parquet "
            f'CLUSTERED BY ({key}) SORTED BY ({key}) INTO {table.buckets} BUCKETS LOCATION "{folder}"'
        )

    def query(self, statement: str) -> Rows:
        return [list(row) for row in self.spark.sql(statement).collect()]

    def compact(self, source: Dataset) -> None:
        self.spark.read.parquet(str(source.path(self.setup))).coalesce(self.setup.threads).write.parquet(
            str(self.setup.output)
        )

    def write(self, table: Table) -> None:
        self.save(table, self.setup.output)

    def save(self, table: Table, folder: Path) -> None:
        # Without `repartition`, every task writes a file into every bucket or folder.
        rows = self.spark.read.parquet(str(table.source.path(self.setup)))
        if key := table.key:
            writer = rows.repartition(table.buckets, key).write.bucketBy(table.buckets, key).sortBy(key)
            writer.saveAsTable("written", mode="overwrite", path=str(folder))
            self.spark.sql("DROP TABLE written")
        elif column := table.partition_by:
            rows.repartition(column).write.parquet(str(folder), partitionBy=column)

    def close(self) -> None:
        # The JVM's memory counts toward this process's peak only once it has been waited for.
        jvm = self.spark.sparkContext._gateway.proc  # type: ignore[union-attr]
        self.spark.stop()
        jvm.stdin.close()
        jvm.wait()
