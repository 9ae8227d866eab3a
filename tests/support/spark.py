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
