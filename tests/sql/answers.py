"""An engine's answer to a query, in one form for Spark and Bucketry so that `==` compares them."""

import datetime
import json
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from support.lake import Lake


@dataclass
class Table:
    """JSON shows no names for an empty result, so `names` is empty when `rows` is."""

    names: list[str]
    rows: list[tuple]
    types: list[str] | None = None

    def unordered(self) -> "Table":
        return Table(self.names, sorted(self.rows, key=repr), self.types)


@dataclass
class Refusal:
    message: str


def plain(value):
    """Equal values get one spelling, whether they come from PySpark or from JSON."""
    match value:
        case None | bool() | str():
            return value
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case int() | float() | Decimal():
            digits = format(Decimal(str(value)), "f")
            return Number(digits.rstrip("0").removesuffix(".") if "." in digits else digits)
        case datetime.date():
            return str(value)
        case dict():
            return tuple(plain(member) for member in value.values())
        case _:
            return tuple(plain(member) for member in value)


@dataclass(frozen=True, repr=False)
class Number:
    digits: str

    def __repr__(self) -> str:
        return self.digits


class Members(list):
    """A JSON object's values. A dict would lose one of two columns with the same name."""

    def __init__(self, pairs) -> None:
        super().__init__(value for _, value in pairs)
        self.names = [name for name, _ in pairs]


def ask_spark(spark, query: str) -> Table | Refusal:
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        frame = spark.sql(query)
        rows = [plain(row) for row in frame.collect()]
    except PySparkException as error:
        return Refusal(str(error).strip().partition("\n")[0])
    except Py4JJavaError as error:
        # Without an SQLSTATE the JVM has broken down, which must not pass for a refusal.
        if "SQLSTATE" not in str(error):
            raise
        return Refusal(str(error.java_exception))
    if not rows:
        return Table([], [])
    return Table(frame.columns, rows, [type_name for _, type_name in frame.dtypes])


def ask_bucketry(lake: Lake, queries: list[str], setup: str = "", zone: str = "UTC") -> list[Table | Refusal]:
    """One process answers queries until one fails; the next process takes over after that one."""
    decoder = json.JSONDecoder(object_pairs_hook=Members, parse_float=Decimal)
    answers: list[Table | Refusal] = []
    while rest := queries[len(answers) :][:40]:
        done = lake.run("sql", "--format", "json", "--time-zone", zone, "--", setup + ";\n".join(rest), check=False)
        output, answered = done.stdout.strip(), 0
        while output:
            try:
                rows, end = decoder.raw_decode(output)
            except json.JSONDecodeError:
                break  # the statement failed part of the way through its rows
            answers.append(Table(rows[0].names if rows else [], [plain(row) for row in rows]))
            output, answered = output[end:].lstrip(), answered + 1
        if done.returncode == 0:
            assert answered == len(rest), done.stdout
        elif answered == 0 and len(rest) > 1:
            # A syntax error anywhere may stop a script before its first statement.
            for half in (rest[:1], rest[1 : len(rest) // 2 + 1], rest[len(rest) // 2 + 1 :]):
                answers += ask_bucketry(lake, half, setup, zone)
        else:
            assert done.returncode == 1, f"{rest[answered]} exited with {done.returncode}:\n{done.stderr}"
            answers.append(Refusal(done.stderr.strip()))
    return answers


def with_types(ask, queries: list[str]) -> list[Table | Refusal]:
    """Bucketry's answers, with the types that `typeof` reports for their columns."""

    def types_query(query: str, width: int) -> str:
        columns = [f"c{n}" for n in range(width)]
        types = ", ".join(f"typeof({column}) AS {column}" for column in columns)
        return f"SELECT {types} FROM (\n{query}\n) AS typed ({', '.join(columns)}) LIMIT 1"

    def ask_part(part: list[str]) -> list[Table | Refusal]:
        answers = ask(part)
        filled = [n for n, answer in enumerate(answers) if isinstance(answer, Table) and answer.rows]
        typed = ask([types_query(part[n], len(answers[n].names)) for n in filled])
        for n, types in zip(filled, typed, strict=True):
            answers[n].types = list(types.rows[0]) if isinstance(types, Table) else [types.message]
        return answers

    middle = len(queries) // 2
    first, second = in_parallel(ask_part, [queries[:middle], queries[middle:]])
    return first + second


def is_ordered(query: str) -> bool:
    """Whether the query ends in an ORDER BY of its own, rather than a window's or a subquery's."""
    _, found, tail = query.rpartition("ORDER BY")
    return bool(found) and tail.count("(") == tail.count(")")


def same_result(query: str, expected: Table | Refusal, got: Table | Refusal) -> bool:
    if isinstance(expected, Refusal) or isinstance(got, Refusal):
        return False
    return expected == got if is_ordered(query) else expected.unordered() == got.unordered()


def in_parallel(work, items) -> list:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, items))


@contextmanager
def spark_database(spark, name: str):
    """A session whose settings and tables no other test sees."""
    session = spark.newSession()
    session.sql(f"CREATE DATABASE {name}")
    session.sql(f"USE {name}")
    try:
        yield session
    finally:
        spark.sql(f"DROP DATABASE {name} CASCADE")


def location(spark, table: str) -> Path:
    rows = spark.sql(f"DESCRIBE EXTENDED {table}").collect()
    return Path(next(row.data_type for row in rows if row.col_name == "Location").removeprefix("file:"))
