"""Every line of `sql/*.txt` gives Spark's answer or a clear error, never another value."""

import re
from functools import partial
from pathlib import Path

import pytest
from sql import corpus
from sql.answers import Refusal, ask_bucketry, ask_spark, in_parallel, location, same_result, spark_database, with_types

ALLOW_LIST = Path(__file__).parents[1] / "crates/bucketry/src/dialect/functions.sql"
SETTINGS = {setting.topic: setting for setting in corpus.MAIN_SETTINGS}
TOPICS = [*SETTINGS, "queries"]
USE = "USE corpus;"

# Words that show a bug, or the engine's insides, where the user needs a reason.
UNCLEAR = re.compile(r"internal error|should not be called|bug in DataFusion|Span\(|Ident \{", re.IGNORECASE)


@pytest.fixture(scope="module")
def reference(spark, module_lake):
    """Spark, with the same sample tables as `module_lake`."""
    with spark_database(spark, "corpus") as session:
        for statement in (corpus.FOLDER / "samples.sql").read_text(encoding="utf-8").split(";"):
            session.sql(statement)
        for table in ("samples", "labels"):
            module_lake.write(location(session, table), f"corpus.{table}")
        yield session


def as_queries(topic: str, lines: list[str]) -> list[str]:
    return lines if topic == "queries" else [SETTINGS[topic].query([line]) for line in lines]


def ask_singly(lake, queries: list[str]) -> list:
    return in_parallel(lambda query: ask_bucketry(lake, [query], setup=USE)[0], queries)


def assert_clear_errors(lines: list[str], answers: list) -> None:
    faults = [
        f"{line}\n    gave {answer}"
        for line, answer in zip(lines, answers, strict=True)
        if not isinstance(answer, Refusal) or not answer.message or UNCLEAR.search(answer.message)
    ]
    assert not faults, "\n".join(faults)


def difference(line: str, expected, got) -> str:
    return f"{line}\n    Spark    {expected}\n    Bucketry {got}"


@pytest.mark.parametrize("setting", corpus.MAIN_SETTINGS + corpus.FURTHER_SETTINGS, ids=str)
def test_expressions_have_sparks_types_and_values(reference, module_lake, setting):
    session = reference.newSession()
    session.sql(USE)
    session.conf.set("spark.sql.session.timeZone", setting.zone)
    lines = corpus.answered(setting.topic)

    theirs = corpus.evaluate(lambda queries: [ask_spark(session, query) for query in queries], setting, lines)
    ours = corpus.evaluate(partial(ask_bucketry, module_lake, setup=USE, zone=setting.zone), setting, lines)

    faults = [
        difference(line, expected, got)
        for line, expected, got in zip(lines, theirs, ours, strict=True)
        if not corpus.agree(line, expected, got)
    ]
    assert not faults, "\n".join(faults)


def test_queries_have_sparks_rows_names_and_types(reference, module_lake):
    queries = corpus.answered("queries")
    theirs = in_parallel(partial(ask_spark, reference), queries)
    ours = with_types(partial(ask_bucketry, module_lake, setup=USE), queries)

    faults = [
        difference(query, expected, got)
        for query, expected, got in zip(queries, theirs, ours, strict=True)
        if not same_result(query, expected, got)
    ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("topic", TOPICS)
def test_what_spark_refuses_is_a_clear_error(reference, module_lake, topic):
    lines = corpus.refused_by_spark(topic)
    queries = as_queries(topic, lines)
    theirs = in_parallel(partial(ask_spark, reference), queries)
    assert [line for line, answer in zip(lines, theirs, strict=True) if not isinstance(answer, Refusal)] == []

    ours = dict(zip(lines, ask_singly(module_lake, queries), strict=True))
    assert [line for line in corpus.LENIENT & ours.keys() if isinstance(ours[line], Refusal)] == []
    strict = [line for line in ours if line not in corpus.LENIENT]
    assert_clear_errors(strict, [ours[line] for line in strict])


@pytest.mark.parametrize("topic", [topic for topic in TOPICS if corpus.unsupported(topic)])
@pytest.mark.usefixtures("reference")
def test_what_is_unsupported_is_a_clear_error(module_lake, topic):
    lines = corpus.unsupported(topic)
    assert_clear_errors(lines, ask_singly(module_lake, as_queries(topic, lines)))


def test_every_file_and_every_unsupported_line_is_run():
    assert {path.stem for path in corpus.FOLDER.glob("*.txt")} == {*TOPICS, "unsupported", "lenient"}
    assert {line for topic in TOPICS for line in corpus.unsupported(topic)} == corpus.UNSUPPORTED
    assert {line for topic in TOPICS for line in corpus.refused_by_spark(topic)} >= corpus.LENIENT


def test_every_admitted_function_is_compared_with_spark():
    definitions = re.findall(r"^(\w[\w ]*) = ", ALLOW_LIST.read_text(), re.MULTILINE)
    # Names that start with two underscores stand for operators.
    admitted = {name for names in definitions for name in names.split() if not name.startswith("__")}
    called = {name for topic in TOPICS for line in corpus.answered(topic) for name in re.findall(r"(\w+)\(", line)}
    assert len(admitted) > 100
    assert admitted - called == set()
