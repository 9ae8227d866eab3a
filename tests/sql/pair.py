"""Spark and Bucketry side by side, given the same statements."""

from contextlib import contextmanager
from functools import partial

from support.lake import Lake

from sql.answers import Refusal, ask_bucketry, ask_spark, same_result, spark_database, with_types

DATABASE = "shop"
USE = f"USE {DATABASE};"


class Pair:
    def __init__(self, spark, lake: Lake) -> None:
        self.spark = spark
        self.lake = lake

    def run(self, *statements: str) -> None:
        """Statements that change something and print nothing. Bucketry gets them in one process."""
        for statement in statements:
            self.spark.sql(statement)
        assert self.lake.run("sql", USE + ";".join(statements)).stdout == ""

    def agree(self, *queries: str, setup: tuple[str, ...] = ()) -> None:
        """The same rows, names and types. `setup` holds what a Bucketry process would not remember, such as SET."""
        for statement in setup:
            self.spark.sql(statement)
        ask = partial(ask_bucketry, self.lake, setup=USE + "".join(f"{statement};" for statement in setup))
        for query, got in zip(queries, with_types(ask, list(queries)), strict=True):
            expected = ask_spark(self.spark, query)
            assert same_result(query, expected, got), f"{query}\nSpark    {expected}\nBucketry {got}"

    def listings(self, statement: str) -> tuple[list[dict], list[dict]]:
        """What SHOW or DESCRIBE prints in Spark and in Bucketry."""
        return [row.asDict() for row in self.spark.sql(statement).collect()], self.lake.sql(USE + statement)

    def refuse(self, statement: str) -> str:
        """Both must fail. Returns Bucketry's message."""
        assert isinstance(ask_spark(self.spark, statement), Refusal), f"Spark accepts {statement}"
        return self.lake.fails("sql", USE + statement)


@contextmanager
def side_by_side(spark, lake: Lake):
    lake.run("sql", f"CREATE DATABASE {DATABASE}")
    with spark_database(spark, DATABASE) as session:
        yield Pair(session, lake)
