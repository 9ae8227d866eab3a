"""Scripts that must give the same on PySpark and on bucketry.spark. Each yields what is to be compared.

A DataFrame stands for its columns, their types and nullability, and its rows in any order.
"""

import datetime as dt
import functools
import operator
from decimal import Decimal

import pandas as pd

from .engines import Engine

SCRIPTS = []
JOIN_TYPES = ("inner", "left", "right", "full_outer", "leftsemi", "anti")


def script(function):
    SCRIPTS.append(function)
    return function


def loosely(frame):
    """Without nullability, which SQL text hides from bucketry.spark."""
    return frame.dtypes, sorted(map(repr, frame.collect()))


def fails(action) -> bool:
    try:
        action()
    except Exception as error:
        return any(kind.__name__ in ("PySparkException", "BucketryError") for kind in type(error).__mro__)
    return False


@script
def frames_from_python_values(e: Engine):
    row = (1, "a", 2.5, True, b"\x00", Decimal("1.5"), dt.date(1, 1, 1), dt.datetime(2024, 3, 4, 5, 6, 7, 8))
    yield e.spark.createDataFrame([row, (None,) * len(row)], ["i", "s"])
    yield e.spark.createDataFrame([e.Row(b=[1, None], a={"k": 1.5}, c=e.Row(x=1, y="z"))])
    yield e.spark.createDataFrame([{"b": 1, "a": "x"}, {"a": "y", "c": 2.0}])
    yield e.spark.createDataFrame(
        [(1, Decimal("2.345"), ["x"])], "id INT NOT NULL, `a b` decimal(5,2), t: array<string>"
    )
    yield e.spark.createDataFrame([], e.T.StructType().add("id", e.T.ShortType(), False).add("at", "timestamp"))
    yield e.spark.createDataFrame([1, 2], "int")
    yield e.spark.createDataFrame([(1, "x")], ["a", "A"])


@script
def frames_from_and_to_pandas(e: Engine):
    given = pd.DataFrame({"id": [1, 2, 3], "s": ["a", "b", "c"], "at": pd.to_datetime(["2024-01-02 03:04:05"] * 3)})
    yield e.spark.createDataFrame(given[given.id > 1])
    yield e.spark.createDataFrame(given[["id", "s"]], "number int, text string")
    for frame in (e.txn.orderBy("txn"), e.nested.select("at", "ok", "place", "raw")):
        taken = frame.toPandas()
        yield taken.dtypes.astype(str).to_dict(), taken.to_csv()


@script
def ranges(e: Engine):
    yield from (e.spark.range(3), e.spark.range(10, 0, -4), e.spark.range(2, 2))
    yield e.spark.range(0, 100, 1, 4).rdd.getNumPartitions()


@script
def projections(e: Engine):
    F, txn = e.F, e.txn
    yield txn.select("TXN", txn.id, txn["rate"].alias("r"), txn[4], "*")
    yield loosely(txn.selectExpr("txn + 1", "id AS `the id`", "upper(branch) b", "cast(day AS string)", "day", "*"))
    yield loosely(txn.selectExpr("day + INTERVAL 1 day AS next", "CASE WHEN id = 1 THEN 'x; y' END AS c -- remark"))
    yield txn.withColumn("ID", txn.id * 2).withColumn("one", F.lit(1)).withColumnRenamed("day", "Day")
    yield txn.withColumns({"id": F.col("txn"), "txn": F.col("id")}).drop("rate", "absent").drop(txn.day)
    yield txn.select("id", "txn").toDF("a.b", "@c`d").select("`a.b`", F.col("`@c``d`") + 1)
    yield e.nested.select("place.x", e.nested.place["y z"].alias("y"), F.col("place").x, "place.*", F.col("marks")["k"])
    yield txn.select().count(), txn.columns, repr(txn), txn.limit(0).isEmpty()


@script
def runs_of_new_columns(e: Engine):
    F, txn = e.F, e.txn
    first = txn.withColumn("id", txn.id + 1)
    second = first.withColumn("txn", txn.txn * 2)
    yield second.withColumn("sum", F.col("id") + F.col("txn")).filter(txn.id == 1)
    yield second.withColumnRenamed("id", "k").withColumnRenamed("txn", "id").drop("k").filter(first.id == 2)
    yield txn.withColumn("c", txn.id).withColumn("id", txn.txn).withColumn("txn", F.col("c")).drop("c")
    yield txn.withColumn("r", F.rand()).withColumnRenamed("r", "q").filter("r <> q").count()
    yield txn.select(F.sum("id").alias("s")).withColumn("one", F.lit(1)).drop("s")
    yield e.nested.withColumn("tag", F.explode("tags")).drop("tag").select("ok")


@script
def missing_values(e: Engine):
    rows = [(1.0, None, "a", None), (float("nan"), 2, None, True), (None, None, None, None), (2.0, 3, "b", False)]
    frame = e.spark.createDataFrame(rows, "d DOUBLE, i INT, s STRING, b BOOLEAN")
    filled = (frame.fillna(1.7), frame.fillna("x", ["s", "i"]), frame.na.fill(False), frame.fillna({"D": 2, "s": 3}))
    yield from map(loosely, filled)
    yield from (frame.dropna(), frame.dropna("all"), frame.na.drop(thresh=3), frame.dropna(subset="d"))
    yield fails(lambda: frame.fillna({"absent": 1}))


@script
def operators(e: Engine):
    F, n, rate, branch = e.F, e.txn.txn, e.txn.rate, e.txn.branch
    yield e.txn.select(n + 1, 1 - n, n * -2, n / 4, n % 5, -n, n**2, 2**n, n - -1, n - (n - 1), (n + 1) * 2, n * 2 + 1)
    yield e.txn.select(n > 1, n <= 3, n == 2, n != 2, (n > 1) & (n < 4) | (rate > 3), ~(n > 1), n.bitwiseAND(6))
    yield e.txn.select(rate.isNull(), rate.isNotNull(), rate.isNaN(), rate.eqNullSafe(None), n.between(2, 4))
    yield e.txn.select(n.isin(1, 2), branch.isin(["north", "it's"]), n.isin([]).alias("none"), branch.substr(2, 3))
    yield e.txn.select(branch.like("%th"), branch.rlike(r"^\w+$"), branch.contains("/"), branch.startswith("n"))
    yield e.txn.select(n.cast("string"), (n + 1).cast(e.T.LongType()), branch.try_cast("int"), F.sqrt(n.cast("long")))
    yield e.txn.select(F.when(n < 2, "low").when(n < 5, branch).otherwise("high"), F.when(n > 3, 1))


@script
def literals_stay_values(e: Engine):
    texts = ["it's", 'a "b"', "\\", "\\'; DROP TABLE t; --", "50\\%", "/* x", "`", "{} {0}", "a\nb\0", "\\u0041", ""]
    numbers = [-(2**31), 2**31, -(2**63), 1e-7, -0.0, float("inf"), float("nan"), Decimal("-1.50"), Decimal("1E+3")]
    others = [None, True, b"\xff", dt.date(2024, 2, 29), dt.datetime(2024, 1, 2, 3, 4, 5, 6), ["a", "b"]]
    for values in (texts, numbers, others):
        yield loosely(e.spark.range(1).select([e.F.lit(value).alias(f"c{at}") for at, value in enumerate(values)]))
    yield loosely(e.spark.sql("SELECT :text AS a, ':text' AS b, :n + 1 AS c", args={"text": texts[3], "n": -2}))
    yield loosely(e.spark.sql("SELECT ? AS a, '?' AS b", args=[texts[0]]))


@script
def functions(e: Engine):
    F, txn = e.F, e.txn
    yield txn.select(
        F.hash("id", "branch"), F.hash("*"), F.xxhash64("id"), F.pmod(F.hash("id"), F.lit(4)), F.md5("branch")
    )
    yield txn.select(F.abs("amount"), F.round("amount", 1), F.round("rate"), F.ceil("rate"), F.floor("amount"))
    yield txn.select(
        F.coalesce("id", F.lit(0)), F.greatest("id", "txn"), F.isnull("id"), F.pow("txn", 2), F.log2("rate")
    )
    yield txn.select(
        F.upper("branch"), F.length("branch"), F.concat("branch", F.lit("!")), F.concat_ws("-", "id", "day")
    )
    yield txn.select(F.substring("branch", 2, 2), F.lpad("branch", 7, "*"), F.trim("branch"), F.instr("branch", "t"))
    yield txn.select(
        F.regexp_replace("branch", "[ot]", "_"), F.regexp_extract("branch", "(.)h", 1), F.locate("o", "branch")
    )
    yield txn.select(F.year("day"), F.dayofweek("day"), F.date_add("day", 3), F.add_months("day", 1), F.last_day("day"))
    yield txn.select(F.date_format("day", "yyyy/MM"), F.trunc("day", "month"), F.datediff("day", F.lit("2024-01-01")))
    yield txn.select(
        F.to_date(F.date_format("day", "d/M/y"), "d/M/y"), F.unix_timestamp("day"), F.date_trunc("year", "day")
    )
    yield loosely(txn.select(F.split("branch", "o"), F.array("id", "txn"), F.struct("id", (txn.txn + 1).alias("n"))))
    yield e.nested.select(F.size("tags"), F.sort_array("tags"), F.array_contains("tags", "a"), F.element_at("tags", 1))
    yield e.nested.select("ok", F.explode("tags"))
    yield e.nested.select("ok", F.explode_outer("tags"))
    yield txn.select(F.approx_count_distinct("id"))


@script
def filters_and_sorts_reach_dropped_columns(e: Engine):
    F, txn = e.F, e.txn
    yield txn.filter(txn.rate > 1).where("branch <> 'north' OR id IS NULL")[F.col("txn") < 11]
    yield txn.select("txn").filter(F.col("id") == 1).filter("rate < 1")
    yield txn.withColumn("id", F.lit(0)).filter(txn.id == 2)
    yield txn.select("txn").orderBy(F.desc("day")).collect()
    yield fails(lambda: txn.select("txn").select("id")), fails(lambda: txn.select(e.accounts.boss))


@script
def order_survives_later_steps(e: Engine):
    F, txn = e.F, e.txn.repartition(3)
    yield txn.orderBy("id", txn.txn.desc()).collect()
    yield txn.sort(["branch", "txn"], ascending=[False, True]).select("txn").filter("txn > 1").collect()
    yield txn.orderBy(F.asc_nulls_last("rate")).withColumn("x", F.lit(1)).limit(4).drop("rate").collect()
    yield txn.orderBy(txn.txn % 3, -1).coalesce(1).take(5), txn.orderBy("day").first().asDict()
    yield txn.orderBy("day").offset(3).limit(2).collect()
    numbers = e.spark.range(50_000).repartition(4).orderBy(F.hash("id"))
    yield numbers.select(F.col("id") + 1).head(3), [row.id for row in numbers.filter("id % 5000 = 0").collect()]
    yield e.spark.sql("SELECT id FROM range(50000) ORDER BY hash(id)").filter("id > 9").limit(3).collect()


@script
def aggregates(e: Engine):
    F, txn = e.F, e.txn
    yield txn.groupBy("id").agg(F.sum("amount"), F.avg("amount").alias("mean"), F.count("*"), F.countDistinct("branch"))
    yield txn.groupBy(F.month("day"), (txn.txn % 2).alias("odd")).count().filter("count > 1")
    yield txn.groupBy(F.lit("all"), "branch").agg({"rate": "max"})
    yield txn.select("id", "txn", "branch").groupBy("id").sum()
    yield txn.groupBy("id").agg(F.max("txn").alias("id"), F.sort_array(F.collect_set("branch")))
    yield txn.agg(F.min("day"), F.max_by("txn", "day"), F.sum_distinct("id"), F.round(F.stddev("txn"), 6))
    yield txn.select(F.count("rate"), F.sum(txn.txn * 2) / 2)
    yield txn.rollup("id", "branch").count()
    yield loosely(txn.groupBy("id").agg(F.expr("sum(txn)"), F.expr("count(*) AS n")))
    yield txn.groupBy("id").agg(F.sum("txn").alias("total")).orderBy(F.sum("txn").desc(), "id").collect()


@script
def windows(e: Engine):
    F, window = e.F, e.Window.partitionBy("id").orderBy(e.F.desc("day"))
    yield e.txn.select(
        "txn", F.row_number().over(window), F.rank().over(e.Window.orderBy("id")), F.sum("txn").over(window)
    )
    yield e.txn.select(
        "txn",
        F.lag("txn").over(window).alias("a"),
        F.lead("txn", 2, -1).over(window).alias("b"),
        F.sum("amount").over(window.rowsBetween(-1, e.Window.currentRow)).alias("c"),
        F.count("*").over(e.Window.orderBy("txn").rangeBetween(e.Window.unboundedPreceding, 2)).alias("d"),
        F.last("rate", ignorenulls=True).over(window).alias("e"),
        (F.col("txn") - F.max("txn").over(e.Window.partitionBy(["branch"]))).alias("f"),
    )
    yield e.txn.withColumn("n", F.row_number().over(window)).filter("n = 1").drop("n")


@script
def sets(e: Engine):
    left, right = e.txn.select("id", "txn"), e.accounts.select("boss", "id")
    yield left.union(right).distinct()
    yield left.unionByName(right, allowMissingColumns=True)
    yield left.select("id").subtract(right.select("id")).union(left.select("id").intersect(right.select("id")))
    yield e.txn.dropDuplicates(["id"]).select("id")
    yield fails(lambda: left.union(e.txn)), fails(lambda: left.unionByName(right))


@script
def joins_by_name(e: Engine):
    txn = e.txn.select("txn", "id")
    for how in JOIN_TYPES:
        yield txn.join(e.accounts, "ID", how)
    yield txn.join(txn.withColumn("x", txn.txn + 1), ["id", "txn"], "outer")
    yield txn.join(e.accounts, "id", "full").select(txn.id, e.accounts.id, "id")
    yield txn.alias("t").join(e.accounts.alias("a"), "id", "left").filter("a.id IS NULL").select("t.*", "a.*")
    yield txn.join(e.accounts, "id", "left").join(e.txn.select(e.txn.id.alias("k")), e.accounts.id == e.F.col("k"))


@script
def joins_on_conditions(e: Engine):
    txn, accounts = e.txn.select("txn", "id"), e.accounts
    for how in JOIN_TYPES:
        yield txn.join(accounts, txn.id == accounts.id, how)
    both = txn.join(accounts, [txn.id.eqNullSafe(accounts.id), txn.txn > accounts.boss])
    yield from (both.drop(accounts.id), both.drop("id"), both.select(accounts["*"], txn.id), both.distinct())
    yield both.groupBy(accounts.id).agg(e.F.max(txn.id))
    yield from (
        txn.crossJoin(accounts),
        txn.join(accounts, how="cross").limit(0),
        txn.join(e.F.broadcast(accounts), "id"),
    )
    yield fails(lambda: both.select("id")), fails(lambda: txn.join(accounts, "txn"))


@script
def self_joins(e: Engine):
    F, accounts = e.F, e.accounts
    staff, bosses = accounts.alias("staff"), accounts.alias("bosses")
    yield staff.join(bosses, F.col("staff.boss") == F.col("bosses.id"), "left").select("staff.name", "bosses.*")
    yield loosely(staff.join(bosses, F.expr("staff.boss = bosses.id")).selectExpr("staff.id + bosses.id AS total"))
    yield accounts.join(accounts, accounts.id == accounts.id)
    yield accounts.join(accounts, "boss")
    some = accounts.filter("id > 1")
    yield accounts.join(some, accounts.id == some.id)
    sizes = accounts.groupBy("boss").count()
    yield accounts.join(sizes, accounts.boss == sizes.boss)


@script
def long_chains(e: Engine):
    F, frame = e.F, e.spark.range(3)
    for at in range(300):
        frame = frame.withColumn(f"c{at % 10}", F.col("id" if at == 0 else f"c{(at - 1) % 10}") + 1)
    yield frame
    yield e.txn.filter(functools.reduce(operator.or_, [F.col("txn") == at * 3 for at in range(150)]))
    yield functools.reduce(
        lambda left, right: left.union(right), [e.spark.range(at, at + 1) for at in range(110)]
    ).count()


@script
def partitions(e: Engine):
    F, txn = e.F, e.txn
    yield txn.repartition(5, "id", "branch").withColumn("p", F.spark_partition_id())
    yield txn.select("txn", F.col("id").alias("*/ k")).repartition(3, "`*/ k`").select("txn", F.spark_partition_id())
    yield txn.repartition(4, F.month("day")).groupBy(F.spark_partition_id()).count()
    frames = (txn.repartition(7), txn.repartition(7).coalesce(2), txn.repartition(2).coalesce(9).filter("txn > 1"))
    yield [frame.rdd.getNumPartitions() for frame in (*frames, txn.repartitionByRange(3, "txn"))]
    txn.repartition(3, "id").sortWithinPartitions(F.desc("day")).drop("day").write.parquet(e.path("by_id"))
    yield e.files(e.path("by_id"), "txn")
    txn.orderBy("day").coalesce(1).write.option("maxRecordsPerFile", 5).parquet(e.path("by_day"))
    yield e.files(e.path("by_day"), "txn")


@script
def temporary_views(e: Engine):
    e.txn.createOrReplaceTempView("parity")
    before = e.spark.sql("SELECT id, Txn FROM parity WHERE id < 3;")
    before.filter("txn > 1").createOrReplaceTempView("parity")
    e.spark.table("parity").withColumn("x", e.F.lit(1)).createOrReplaceTempView("parity")
    yield from map(
        loosely, (before, e.spark.sql("WITH w AS (SELECT * FROM parity) SELECT * FROM w JOIN parity ON true"))
    )
    yield e.spark.table("parity").select("parity.x").count(), fails(lambda: e.txn.createTempView("parity"))
    yield e.spark.catalog.dropTempView("parity"), e.spark.catalog.dropTempView("parity"), before.count()


@script
def text_files(e: Engine):
    read = lambda: e.spark.read  # noqa: E731
    csv = e.file("a.csv", 'id,big,rate,day,note\n1,3000000000,1.5,2024-01-31,"a, \\"b\\""\n-2,4,,2024-02-01,C:\\dir\n')
    yield from (read().csv(csv), read().csv(csv, header=True), read().options(header=True, inferSchema=True).csv(csv))
    yield read().format("csv").option("header", "true").schema("a INT, b LONG, c FLOAT, d DATE, e STRING").load(csv)
    yield read().csv([e.file("b.csv", "x;NA\n"), e.file("c.csv", "y;2\n")], sep=";", nullValue="NA")
    json = e.file("a.json", '{"b": 1, "a": "2024-01-31", "c": {"z": 1.5, "y": [1]}}\n{"b": 2}\n')
    yield from (read().json(json), read().schema("b INT, a DATE").json(json))
    read().csv(csv, header=True, inferSchema=True).write.bucketBy(4, "id").saveAsTable("parity_inferred")
    read().csv(csv, header=True).write.bucketBy(4, "id").saveAsTable("parity_text")
    yield e.placement("parity_inferred"), e.placement("parity_text")


@script
def bucketed_tables(e: Engine):
    e.spark.sql("CREATE DATABASE IF NOT EXISTS parity")
    e.txn.write.partitionBy("branch").bucketBy(4, "id").sortBy("day").saveAsTable("parity.txn")
    e.txn.limit(3).write.mode("append").partitionBy("branch").bucketBy(4, "id").sortBy("day").saveAsTable("parity.txn")
    e.accounts.write.format("parquet").bucketBy(3, ["id", "Name"]).saveAsTable("parity.accounts")
    for table in ("parity.txn", "parity.accounts"):
        yield from (e.spark.table(table), e.placement(table))
        yield [e.described(table)[key] for key in ("Type", "Num Buckets", "Bucket Columns", "Sort Columns")]
        yield [(one.name, one.dataType, one.isPartition, one.isBucket) for one in e.spark.catalog.listColumns(table)]
    yield [
        (one.name, one.database, one.tableType) for one in e.spark.catalog.listTables("parity") if not one.isTemporary
    ]
    yield e.spark.catalog.tableExists("parity.txn"), e.spark.catalog.tableExists("absent.txn")
    yield e.spark.table("parity.txn").filter("parity.txn.id = 1").select("txn.day")


@script
def save_modes(e: Engine):
    txn, table = e.txn.select("txn", "id", "branch"), "parity_modes"
    txn.write.partitionBy("branch").bucketBy(2, "id").saveAsTable(table)
    yield fails(lambda: txn.write.saveAsTable(table))
    txn.limit(1).write.saveAsTable(table, mode="ignore")
    txn.filter("txn < 2").toDF("a", "b", "c").write.insertInto(table)
    yield e.placement(table)
    e.spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
    txn.filter("txn = 4").write.insertInto(table, overwrite=True)
    e.spark.conf.unset("spark.sql.sources.partitionOverwriteMode")
    yield e.placement(table)
    txn.write.mode("overwrite").saveAsTable(table)
    yield e.placement(table)


@script
def paths_and_external_tables(e: Engine):
    path = e.path("out")
    e.txn.write.partitionBy("branch").parquet(path)
    yield fails(lambda: e.txn.write.parquet(path))
    overwrite = e.txn.filter("txn = 1").write.mode("overwrite").partitionBy("branch")
    overwrite.option("partitionOverwriteMode", "dynamic").save(path)
    yield from (e.spark.read.load(path), e.placement(path))
    folders = [f"{path}/branch={value}" for value in ("a%2Fb", "south/", "__HIVE_DEFAULT_PARTITION__")]
    yield e.spark.read.option("basePath", path).parquet(*folders)
    e.accounts.write.parquet(path, mode="overwrite", compression="zstd")
    yield e.spark.read.parquet(path, e.path("accounts.parquet"))
    for mode in ("error", "append"):
        e.txn.write.option("path", e.path("external")).bucketBy(4, "id").saveAsTable("parity_external", mode=mode)
    yield e.described("parity_external")["Type"], e.placement("parity_external")


@script
def printing(e: Engine):
    for frame in (e.accounts, e.nested):
        frame.show()
        frame.printSchema()
    e.txn.show(3, False)
    e.txn.show(1, truncate=3)
    e.accounts.show(2, vertical=True)
    e.accounts.limit(0).show(truncate=False)
    e.spark.range(2).groupBy("id").count().printSchema()
    e.nested.printSchema(1)
    e.spark.sql("CREATE DATABASE IF NOT EXISTS parity").show()
    yield e.nested.schema.json(), repr(e.nested.schema), repr(e.txn.txn.alias("n")), e.nested.first().asDict(True)
