"""The SQL corpus, and the means to put the same question to Spark and to Bucketry."""
