"""Write, query and repair Spark-compatible bucketed Parquet tables.

`connect` opens a warehouse and offers what the `bucketry` command does. `bucketry.spark` has PySpark's shape.
"""

from bucketry._native import (
    BucketryError,
    BucketryWarning,
    ConflictError,
    InvalidError,
    NotFoundError,
    StorageError,
    __version__,
)
from bucketry.lake import Lake, connect
from bucketry.report import Report
from bucketry.result import Result

__all__ = [
    "BucketryError",
    "BucketryWarning",
    "ConflictError",
    "InvalidError",
    "Lake",
    "NotFoundError",
    "Report",
    "Result",
    "StorageError",
    "__version__",
    "connect",
]
