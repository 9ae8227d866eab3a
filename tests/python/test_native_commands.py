"""Each method does what its command does, and reports it."""

import html
import pickle
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bucketry

ROWS = pa.table({"id": range(100), "p": [0, 1] * 50})


def append_often(native: bucketry.Lake) -> None:
    for _ in range(12):
        native.write(ROWS, "t", mode="append", partition_by="p")


def test_a_report_has_the_command_s_text_and_json(native, lake):
    native.write(ROWS, "t", partition_by="p", bucket_by=["id"], buckets=2, sort_by="id")
    report = native.describe("t")
    assert (report.rows, report["files"], report.partitions, report.buckets) == (100, 4, 2, 2)
    assert report.columns == [{"name": "id", "type": "bigint"}, {"name": "p", "type": "bigint"}]
    assert report.data == pickle.loads(pickle.dumps(report)).data
    assert str(report) == lake.run("describe", "t").stdout.rstrip("\n")
    assert "INTO 2 BUCKETS" in native.describe("t", ddl="spark").text
    with pytest.raises(AttributeError, match="no field 'row'.*rows"):
        _ = report.row


def test_a_dry_run_writes_nothing(native, lake):
    assert native.write(ROWS, "t", partition_by="p", dry_run=True).files == 2
    assert lake.files("t") == []


def test_doctor_finds_small_files_and_compact_merges_them(native, lake):
    append_often(native)
    report = native.doctor("t", verify=True)
    assert not report.healthy and report.findings[0]["kind"] == "small-files"
    assert report.data == lake.report("doctor", "t", "--verify", "--warehouse", lake.warehouse)
    assert native.compact("t", where="p = 0", dry_run=True).files_removed == 12
    assert native.compact("t").files_written == len(lake.files("t")) == 2
    assert native.doctor("t").healthy


def test_rewrite_adopt_and_vacuum(native, lake):
    native.write(ROWS, "t", bucket_by="id", buckets=2)
    assert native.rewrite("t", to=Path("copy"), buckets=4).files == 4
    assert native.adopt(Path("copy"), "other.copy").buckets == 4
    (lake.root / "copy" / "notes.txt").write_text("not Parquet")
    native.vacuum("other.copy", quarantine=True)
    assert len(lake.files(Path("copy"))) == 4


def test_advise_takes_queries_as_text_or_from_a_file(native):
    native.write(ROWS, "t")
    Path("queries.sql").write_text(query := "SELECT * FROM t WHERE id = 5")
    (advice,) = native.advise("t", queries=query)
    assert advice["leave_alone"]
    for file in (Path("queries.sql"), "queries.sql"):
        assert native.advise(["t"], queries=file)[0] == advice


def test_a_notebook_draws_results_and_reports_with_text_escaped(native):
    result = native.sql("SELECT id, '<script>' AS `<b>`, NULL AS nothing FROM range(30) ORDER BY id")
    drawn = result._repr_html_()
    assert drawn.count("<tr>") == 21 and "only showing top 20 rows" in drawn
    assert "&lt;script&gt;" in drawn and "<script>" not in drawn and "<b>" not in drawn
    assert "|19 |<script>|NULL   |" in repr(result)
    assert result._repr_mimebundle_(include=None, exclude=None) == {"text/plain": repr(result), "text/html": drawn}
    append_often(native)
    report = native.doctor("t", html=Path("report.html"))
    assert Path("report.html").read_text() == report.html
    assert html.unescape(re.search('srcdoc="([^"]*)"', report._repr_html_())[1]) == report.html


def test_a_plan_prints_as_lines(native):
    query = "SELECT sum(id) FROM range(9)"
    assert repr(native.sql(f"EXPLAIN {query}")) == native.sql(query).explain().rstrip()


def test_rewrite_widens_a_column(native):
    native.write(pa.table({"id": pa.array([1], pa.int32())}), "t")
    native.rewrite("t", schema="id BIGINT")
    assert native.describe("t").columns == [{"name": "id", "type": "bigint"}]


def test_a_statement_without_rows_says_so(native):
    result = native.sql("CREATE DATABASE bank")
    assert (result.columns, repr(result)) == ([], "")
    with pytest.raises(bucketry.InvalidError, match="no rows"):
        result.to_arrow()


def test_trust_layout_false_wins_over_the_environment(native, lake, monkeypatch):
    native.write(ROWS, "t", bucket_by="id", buckets=2)
    first, second = lake.files("t")
    rows = [pq.read_table(file).replace_schema_metadata() for file in (first, second)]
    pq.write_table(rows[0], second)
    pq.write_table(rows[1], first)
    monkeypatch.setenv("BUCKETRY_TRUST_LAYOUT", "true")
    lookup = "SELECT id FROM t WHERE id = 7"
    assert pa.table(bucketry.connect(lake.warehouse).sql(lookup)).num_rows == 0
    with pytest.warns(bucketry.BucketryWarning):
        assert pa.table(bucketry.connect(lake.warehouse, trust_layout=False).sql(lookup)).num_rows == 1


def test_options_of_connect_reach_the_session(tmp_path):
    native = bucketry.connect(tmp_path, time_zone="Asia/Kolkata", memory=64 << 20, threads=1, progress=False)
    assert "1970-01-01 05:30:00" in repr(native.sql("SELECT timestamp_seconds(0)"))
    assert "Exchange" in native.sql("SELECT /*+ REPARTITION(2) */ * FROM range(9)").explain(analyze=True)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda lake: lake.sql("SELEC 1"), bucketry.InvalidError, "SELEC"),
        (lambda lake: lake.sql("SELECT 1 / id FROM range(2)").to_pandas(), bucketry.InvalidError, "zero"),
        (lambda lake: lake.describe("absent"), bucketry.NotFoundError, "absent"),
        (lambda lake: lake.write(ROWS, "t", bucket_by="nope"), bucketry.InvalidError, "nope"),
        (lambda lake: lake.write(ROWS, "t", bucket_by="id", buckets=0), bucketry.InvalidError, "bucket"),
        (lambda lake: lake.write(ROWS, "t", mode="upsert"), bucketry.InvalidError, "upsert"),
        (lambda lake: lake.write(ROWS, "t", bucketby="id"), TypeError, "bucketby"),
        (lambda lake: lake.write(ROWS, "t", sort_by=object()), TypeError, "an option takes"),
        (lambda lake: lake.write(ROWS, "/dev/null/t"), bucketry.StorageError, "/dev/null"),
        (lambda lake: bucketry.connect(memory="lots"), bucketry.InvalidError, "lots"),
    ],
)
def test_a_failure_raises_its_kind_of_error(native, action, error, message):
    with pytest.raises(error, match=message):
        action(native)


def test_the_engine_s_warnings_are_python_s(native):
    with pytest.warns(bucketry.BucketryWarning, match="no effect"):
        native.sql("SET spark.sql.adaptive.enabled = true")
