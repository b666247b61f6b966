"""Collapse rows that differ only slightly in time into one weighted row."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

# Hazards are smooth in log time, so the error of using a bin's mean falls with the square of this.
BINS_PER_FACTOR_OF_E = 5


def fold(rows: DataFrame, keys: Sequence[str]) -> DataFrame:
    """Group rows by `keys` and log `hours`. Each group has its total `weight`.

    Rows of unequal weight stay apart: weights of opposite sign must not share a mean time.
    """
    log_hours = F.log("hours")  # Null at zero, which so gets a bin of its own.
    time_bin = F.floor(log_hours * BINS_PER_FACTOR_OF_E).alias("time_bin")
    groups = rows.groupBy(*keys, "weight", time_bin).agg(
        F.count("*").alias("rows"), F.avg(log_hours).alias("log_hours")
    )
    return groups.select(
        *keys,
        F.coalesce(F.exp("log_hours"), F.lit(0.0)).alias("hours"),
        (F.col("weight") * F.col("rows")).alias("weight"),
    )
