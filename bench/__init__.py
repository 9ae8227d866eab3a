"""Times Bucketry beside DuckDB, Polars, DataFusion and Spark. `bench/run` is the entry."""
