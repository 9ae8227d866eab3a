"""What the end-to-end tests share: the command line, real Spark, and Spark's golden data."""
