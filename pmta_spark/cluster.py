"""Cores, partitions, caching and settings, in ways that work on classic Spark and on Connect."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import ceil

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"
# Spark 4 measures a batch after every row, which doubles the cost of sending it to Python.
# Flat rows need no limit but their count.
UNMEASURED_BATCHES = {"spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1)}
# At about 200 bytes a row, a task's sort then fits in the memory that a core usually has.
_ROWS_PER_PARTITION = 1_250_000


def cores(spark: SparkSession) -> int:
    # Connect has no SparkContext, but an unsized range gets one partition per core.
    partitions = spark.range(100_000).select(F.spark_partition_id().alias("id"))
    return int(partitions.agg(F.max("id")).collect()[0][0]) + 1


def shuffle_partitions(rows: int, cores: int) -> int:
    """Whole waves of tasks, so that no core idles through the last one."""
    return cores * max(ceil(rows / _ROWS_PER_PARTITION / cores), 1)


@contextmanager
def cached(rows: DataFrame) -> Iterator[DataFrame]:
    rows.persist()
    try:
        yield rows
    finally:
        rows.unpersist()


@contextmanager
def configured(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Change SQL settings for the length of a `with`."""
    before = {key: spark.conf.get(key, None) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, original in before.items():
            if original is None:
                spark.conf.unset(key)
            else:
                spark.conf.set(key, original)
