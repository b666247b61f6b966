"""Cores, partitions, caching and settings, in ways that work on classic Spark and on Connect."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from math import ceil

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"
# Spark 4 measures a batch after every row, which doubles the cost of sending it to Python.
# Flat rows need no limit but their count.
UNMEASURED_BATCHES = {"spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1)}
# At about 200 bytes a row, a task's sort then fits in the memory that a core usually has.
_ROWS_PER_PARTITION = 1_250_000

# Spark 4.1 and later can delete a shuffle when its query ends, not at some later collection.
FREED_SHUFFLES = {"spark.sql.classic.shuffleDependency.fileCleanup.enabled": "true"}
# Short ids and five features take 36 bytes. The rest of the disk is for the paths.
_SHUFFLED_BYTES_A_ROW, _SHARE_OF_FREE_DISK, _MOST_SLICES = 60, 0.35, 16


def cores(spark: SparkSession) -> int:
    # Connect has no SparkContext, but an unsized range gets one partition per core.
    partitions = spark.range(100_000).select(F.spark_partition_id().alias("id"))
    return int(partitions.agg(F.max("id")).collect()[0][0]) + 1


def shuffle_partitions(rows: int, cores: int) -> int:
    """Whole waves of tasks, so that no core idles through the last one."""
    return cores * max(ceil(rows / _ROWS_PER_PARTITION / cores), 1)


def slices_that_fit(spark: SparkSession, rows: int) -> int:
    """How many shuffles in turn a local disk needs for these rows. A cluster is sized for one."""
    is_remote = "connect" in type(spark).__module__
    if is_remote or not str(spark.conf.get("spark.master")).startswith("local"):
        return 1
    folders = os.environ.get("SPARK_LOCAL_DIRS") or spark.conf.get("spark.local.dir", None)
    free = shutil.disk_usage((folders or tempfile.gettempdir()).split(",")[0]).free
    return min(
        ceil(rows * _SHUFFLED_BYTES_A_ROW / max(free * _SHARE_OF_FREE_DISK, 1)), _MOST_SLICES
    )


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


def stacked(tables: Iterable[DataFrame]) -> DataFrame:
    """The rows of all, by column name. A column that a table lacks is null."""
    return reduce(lambda above, below: above.unionByName(below, allowMissingColumns=True), tables)
