"""Spark, DuckDB, Polars and pyarrow read every type, encoding and codec that we write, and can trust its statistics."""

import functools
import math
import operator

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.data import by_path, numbered, read_files
from support.samples import differing_columns, every_type

CODECS = {"snappy": "SNAPPY", "zstd": "ZSTD", "gzip": "GZIP", "none": "UNCOMPRESSED"}

READERS = {
    "pyarrow": pq.read_table,
    "polars": lambda folder: pl.scan_parquet(folder).collect().to_arrow(),
    "duckdb": lambda folder: duckdb.sql(f"FROM '{folder}/**/*.parquet'").to_arrow_table(),
}

FILTERED = [
    "int32_rising",
    "int64_wrapping",
    "int8_few",
    "float64_one_nan",
    "float32_few",
    "word",
    "text",
    "long_prefix",
]
OPERATORS = {"=": operator.eq, "<": operator.lt, ">": operator.gt}


@pytest.fixture(scope="module")
def rows():
    return every_type()


@pytest.fixture(scope="module")
def written(module_lake, rows):
    """The folder that holds `rows` in a codec."""
    source = module_lake.source(rows, compression="none")

    @functools.cache
    def folder(codec: str):
        module_lake.write(source, codec, "--compression", codec)
        return module_lake.folder(codec)

    return folder


@pytest.fixture(scope="module")
def filters(rows):
    """Conditions in SQL, each with the number of rows that it holds for. NaN is the greatest number, as in Spark."""
    counts = {}
    for name in (*FILTERED, *(f"{name}_n" for name in FILTERED)):
        values = [value for value in rows[name].to_pylist() if value is not None]
        counts[f"{name} IS NULL"] = len(rows) - len(values)
        is_float = isinstance(values[0], float)
        keys = [(math.isnan(value), value) if is_float else (False, value) for value in values]
        finite = sorted(value for value in values if not is_float or math.isfinite(value))
        for sign, pivot in (("=", finite[0]), ("=", finite[-1]), ("<", finite[len(finite) // 2]), (">", finite[-1])):
            literal = f"CAST('{pivot!r}' AS DOUBLE)" if is_float else f"'{pivot}'" if isinstance(pivot, str) else pivot
            if "\\" not in str(literal):  # Spark and DuckDB disagree on what a backslash means
                counts[f"{name} {sign} {literal}"] = sum(OPERATORS[sign](key, (False, pivot)) for key in keys)
    return counts


def counting(conditions, relation: str) -> str:
    """One query that counts each condition's rows with a scan of its own."""
    scans = (f"SELECT {at} n, count(*) found FROM {relation} WHERE {text}" for at, text in enumerate(conditions))
    return " UNION ALL ".join(scans)


def by_condition(conditions, results) -> dict[str, int]:
    return dict(zip(conditions, (found for _, found in sorted(results)), strict=True))


@pytest.mark.parametrize("codec", CODECS)
def test_the_sample_covers_each_encoding_in_the_codec_asked_for(module_lake, written, codec):
    (file,) = module_lake.files(written(codec))
    chunks = pq.read_metadata(file).row_group(0).to_dict()["columns"]
    assert {chunk["compression"] for chunk in chunks} == {CODECS[codec]}
    assert {"PLAIN", "RLE_DICTIONARY", "DELTA_BINARY_PACKED"} <= {name for c in chunks for name in c["encodings"]}


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("reader", READERS)
def test_a_reader_gets_every_value(rows, written, reader, codec):
    assert differing_columns(READERS[reader](written(codec)), rows) == []


@pytest.mark.parametrize("codec", CODECS)
def test_spark_gets_every_value(spark, rows, written, codec, tmp_path):
    # Spark's copy carries what it read to pyarrow; INT96 would not hold the oldest timestamps there.
    spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
    spark.read.parquet(str(written(codec))).write.parquet(str(tmp_path / "copy"))
    spark.conf.unset("spark.sql.parquet.outputTimestampType")
    assert differing_columns(pq.read_table(tmp_path / "copy"), rows) == []


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("legacy", ["true", "false"])
def test_we_get_every_value_that_spark_wrote(spark, lake, rows, written, version, legacy):
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", legacy)
    theirs = spark.read.parquet(str(written("snappy"))).repartition(3).write
    theirs.option("parquet.writer.version", version).parquet(str(lake.root / "theirs"))
    spark.conf.unset("spark.sql.parquet.writeLegacyFormat")
    lake.write(lake.root / "theirs", "ours")
    assert differing_columns(read_files(lake.files("ours")), rows) == []


def test_every_value_survives_our_own_reader_buckets_and_a_sort(module_lake, rows, written):
    module_lake.write(
        written("snappy"), "again", "--bucket-by", "word_n", "--buckets", 3, "--sort-by", "float64_few_n,text"
    )
    assert differing_columns(read_files(module_lake.files("again")), rows) == []


def test_statistics_bound_the_values_and_count_the_nulls(module_lake, rows, written):
    (file,) = module_lake.files(written("snappy"))
    group = pq.read_metadata(file).row_group(0)
    chunks = [group.column(at) for at in range(group.num_columns)]
    for chunk in (chunk for chunk in chunks if chunk.path_in_schema in rows.column_names):
        values, statistics = rows[chunk.path_in_schema], chunk.statistics
        assert statistics.null_count == values.null_count, chunk.path_in_schema
        if values.null_count < len(values) and not pa.types.is_floating(values.type):
            assert statistics.min <= pc.min(values).as_py() <= pc.max(values).as_py() <= statistics.max


def test_filters_pushed_down_by_spark_give_the_right_rows(spark, written, filters):
    spark.read.parquet(str(written("snappy"))).createOrReplaceTempView("every_type")
    assert by_condition(filters, spark.sql(counting(filters, "every_type")).collect()) == filters


def test_filters_on_a_struct_s_members_give_the_right_rows(spark, rows, written):
    values = [row and row["int32_rising"] for row in rows["all"].to_pylist()]
    pivot, member = max(filter(None, values)) - 50, "t.all.int32_rising"
    expected = {
        f"{member} IS NULL": values.count(None),
        f"{member} > {pivot}": sum(value is not None and value > pivot for value in values),
    }
    spark.read.parquet(str(written("snappy"))).createOrReplaceTempView("t")
    assert by_condition(expected, spark.sql(counting(expected, "t")).collect()) == expected
    found = duckdb.sql(counting(expected, f"'{written('snappy')}/*.parquet' t")).fetchall()
    assert by_condition(expected, found) == expected


def test_filters_pushed_down_by_duckdb_give_the_right_rows(written, filters):
    assert (
        by_condition(filters, duckdb.sql(counting(filters, f"'{written('snappy')}/*.parquet'")).fetchall()) == filters
    )


def test_filters_pushed_down_by_polars_give_the_right_rows(written, filters):
    scan = pl.scan_parquet(written("snappy"))
    assert {text: scan.filter(pl.sql_expr(text)).select(pl.len()).collect().item() for text in filters} == filters


def test_our_own_pruning_gives_the_right_rows(module_lake, written, filters):
    results = module_lake.sql(counting(filters, by_path(written("snappy"))))
    assert by_condition(filters, [(row["n"], row["found"]) for row in results]) == filters


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_takes_a_partitioned_bucketed_folder_as_it_is(lake, reader):
    lake.write(numbered(0, 100), "t", "--partition-by", "p", "--bucket-by", "k", "--buckets", 4)
    lake.write(numbered(100, 200), "t", "--mode", "append")
    assert differing_columns(READERS[reader](lake.folder("t")), numbered(0, 200)) == []
