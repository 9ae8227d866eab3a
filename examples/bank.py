"""A bank buckets its transactions and accounts alike, so that they join with no shuffle.

Run it with `python examples/bank.py`. With `pyspark.sql` in place of `bucketry.spark` in the imports, it runs on Spark.
It leaves its tables in ./spark-warehouse.
"""

import datetime

from bucketry.spark import SparkSession
from bucketry.spark import functions as F

BRANCHES = ["east", "north", "south"]
NEW_YEAR = datetime.date(2024, 1, 1)


def walk_through(spark: SparkSession) -> None:
    # Tables this small would be broadcast, and Spark would not show the buckets that a lookup reads.
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", -1)
    spark.conf.set("spark.sql.sources.bucketing.autoBucketedScan.enabled", False)
    spark.sql("CREATE DATABASE IF NOT EXISTS bank")

    accounts = spark.createDataFrame(
        [(number, f"customer {number}", "savings" if number % 3 else "current") for number in range(1001, 1101)],
        ["account_id", "customer", "kind"],
    )
    transactions = spark.range(10_000).select(
        F.col("id").alias("txn_id"),
        (1001 + F.pmod(F.hash("id"), F.lit(100)).cast("bigint")).alias("account_id"),
        F.date_add(F.lit(NEW_YEAR), (F.col("id") % 366).cast("int")).alias("txn_date"),
        (F.col("id") % 997 / 4).cast("decimal(12,2)").alias("amount"),
        F.element_at(F.lit(BRANCHES), (F.col("id") % 3 + 1).cast("int")).alias("branch"),
    )

    print("1. Bucket the transactions by account and sort them by date. Bucket the accounts alike.")
    transactions.write.mode("overwrite").bucketBy(4, "account_id").sortBy("txn_date").saveAsTable("bank.txn")
    accounts.write.mode("overwrite").bucketBy(4, "account_id").sortBy("account_id").saveAsTable("bank.accounts")
    spark.sql("DESCRIBE EXTENDED bank.txn").show(50, False)

    print("2. Each bucket joins its counterpart, so the plan has no shuffle.")
    joined = spark.table("bank.txn").join(spark.table("bank.accounts"), "account_id")
    joined.explain()
    joined.groupBy("kind").agg(F.count("*").alias("transactions"), F.sum("amount").alias("total")).orderBy(
        "kind"
    ).show()

    print("3. A lookup reads one bucket.")
    lookup = spark.table("bank.txn").filter(F.col("account_id") == 1042)
    lookup.explain()
    lookup.orderBy("txn_date", "txn_id").show(5)

    print("4. With a folder for each branch and 64 buckets in each, a lookup prunes both.")
    by_branch = transactions.write.mode("overwrite").partitionBy("branch").bucketBy(64, "account_id")
    by_branch.sortBy("txn_date").saveAsTable("bank.txn_by_branch")
    spark.sql("SHOW PARTITIONS bank.txn_by_branch").show()
    lookup = spark.table("bank.txn_by_branch").filter("branch = 'north' AND account_id = 1042")
    lookup.explain()
    lookup.agg(F.count("*").alias("transactions"), F.max("txn_date").alias("latest")).show()


if __name__ == "__main__":
    with SparkSession.builder.appName("bank").getOrCreate() as session:
        walk_through(session)
