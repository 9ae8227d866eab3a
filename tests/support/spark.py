"""A real, local Spark."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path


def missing_requirement() -> str | None:
    """What Spark needs and this machine lacks."""
    if importlib.util.find_spec("pyspark") is None:
        return "pyspark"
    if shutil.which("java") is None and "JAVA_HOME" not in os.environ:
        return "Java 17 or later"
    return None


def start_spark(scratch: Path):
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["LC_ALL"] = "C.UTF-8"  # the JVM takes its file name encoding from this
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        # The queries are too short to repay the optimising compiler.
        "spark.driver.extraJavaOptions": "-Duser.timezone=UTC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
        # Spark would broadcast tables this small, and never look at their buckets.
        "spark.sql.autoBroadcastJoinThreshold": "-1",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark


def drop_tables(spark) -> None:
    """Drops the tables of the current database, and every temporary view."""
    for _, name, is_view in spark.sql("SHOW TABLES").collect():
        spark.sql(f"DROP {'VIEW' if is_view else 'TABLE'} `{name}`")


def hive_session(spark, metastore_uri: str):
    """A session with a catalog of its own, the metastore, in the JVM that `spark` has already paid for."""
    from pyspark.sql import SparkSession

    builder = spark._jvm.org.apache.spark.sql.classic.SparkSession.builder().enableHiveSupport()
    settings = {
        "hive.metastore.uris": metastore_uri,
        "hive.exec.scratchdir": spark.conf.get("spark.sql.warehouse.dir") + "-scratch",
        # Another program changes the tables, and these spare each test a REFRESH TABLE.
        "spark.sql.filesourceTableRelationCacheSize": "0",
        "spark.sql.hive.filesourcePartitionFileCacheSize": "0",
    }
    for name, value in settings.items():
        builder = builder.config(name, value)
    session = SparkSession(spark.sparkContext, builder.create())
    # Creating a session makes it the default one, which other tests' functions would then use.
    SparkSession(spark.sparkContext, spark._jsparkSession)
    return session
