"""What the end-to-end tests share: the command line, servers, real Spark, and Spark's golden data."""
