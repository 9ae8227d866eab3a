"""PySpark's shape, for scripts that read, lay out, join and check tables. It stands where `pyspark.sql` did.

A DataFrame only composes Spark SQL, which the Rust engine plans and runs.
"""

from bucketry.spark import functions, types
from bucketry.spark.catalog import Catalog
from bucketry.spark.column import Column
from bucketry.spark.dataframe import DataFrame
from bucketry.spark.group import GroupedData
from bucketry.spark.reader import DataFrameReader
from bucketry.spark.row import Row
from bucketry.spark.session import SparkSession
from bucketry.spark.window import Window, WindowSpec
from bucketry.spark.writer import DataFrameWriter

__all__ = [
    "Catalog",
    "Column",
    "DataFrame",
    "DataFrameReader",
    "DataFrameWriter",
    "GroupedData",
    "Row",
    "SparkSession",
    "Window",
    "WindowSpec",
    "functions",
    "types",
]
