"""One suite of scripts gives the same rows, schemas, buckets and printed text on PySpark and on bucketry.spark."""

import re
from pathlib import Path

import pytest

from bucketry.spark import SparkSession

from .engines import Engine
from .scripts import SCRIPTS

EXAMPLE = Path(__file__).parents[2] / "examples" / "bank.py"

pytestmark = pytest.mark.filterwarnings(
    "ignore::bucketry.BucketryWarning", "ignore::FutureWarning", "ignore:The copy keyword is deprecated"
)


@pytest.fixture(scope="module")
def engines(spark, tmp_path_factory: pytest.TempPathFactory):
    root = tmp_path_factory.mktemp("ours")
    settings = {"spark.sql.warehouse.dir": root / "warehouse", "spark.sql.session.timeZone": "UTC"}
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as ours:
        yield Engine("pyspark.sql", spark, tmp_path_factory.mktemp("theirs")), Engine("bucketry.spark", ours, root)


def comparable(value):
    if type(value).__name__ != "DataFrame":
        return repr(value) if isinstance(value, list) else value
    columns = [(field.name, field.dataType.simpleString(), field.nullable) for field in value.schema]
    return columns, sorted(map(repr, value.collect()))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.__name__)
def test_a_script_gives_what_it_does_on_pyspark(script, engines, capsys):
    expected, got = ([*map(comparable, script(engine)), capsys.readouterr().out] for engine in engines)
    differences = [
        f"result {at}:\n  ours    {ours}\n  PySpark {theirs}"
        for at, (ours, theirs) in enumerate(zip(got, expected, strict=True))
        if ours != theirs
    ]
    assert not differences, "\n".join(differences)


def test_the_bank_example_runs_on_both_with_only_its_imports_changed(engines, capsys):
    seen = []
    for package, engine in zip(("pyspark.sql", "bucketry.spark"), engines, strict=True):
        names = {"__name__": "bank"}
        exec(EXAMPLE.read_text().replace("from bucketry.spark", f"from {package}"), names)
        engine.spark.sql("DROP DATABASE IF EXISTS bank CASCADE")
        # Spark cuts a scan's description short of its bucket count.
        engine.spark.conf.set("spark.sql.maxMetadataStringLength", 1000)
        try:
            names["walk_through"](engine.spark)
            placements = [engine.placement(f"bank.{table}") for table in ("txn", "accounts", "txn_by_branch")]
        finally:
            engine.spark.conf.unset("spark.sql.sources.bucketing.autoBucketedScan.enabled")
            engine.spark.conf.unset("spark.sql.maxMetadataStringLength")
            engine.spark.sql("DROP DATABASE IF EXISTS bank CASCADE")
        described, joined, lookup, by_branch = re.split(r"^[234]\. .*", capsys.readouterr().out, flags=re.MULTILINE)
        assert re.search(r"Num Buckets +\|4 .*\n\|Bucket Columns +\|\[`account_id`\]", described)
        assert "Join" in joined and "Exchange" not in joined
        assert "SelectedBucketsCount: 1 out of 4" in lookup
        assert "SelectedBucketsCount: 1 out of 64" in by_branch
        seen.append((placements, re.findall(r"^\|.*", joined + lookup + by_branch, flags=re.MULTILINE)))
    assert seen[1] == seen[0]
