"""Collapse rows that differ only slightly in time into one weighted row."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.names import COPIES

# Hazards are smooth in log time, so the error of using a bin's mean falls with the square of this.
BINS_PER_FACTOR_OF_E = 5


def fold(rows: DataFrame, keys: Sequence[str]) -> DataFrame:
    """Group rows by `keys` and log `hours`. Each group has its total `weight`.

    Rows of unequal weight stay apart: weights of opposite sign must not share a mean time.
    If the rows have `COPIES`, each counts that many times.
    """
    log_hours = F.log("hours")  # Null at zero, which so gets a bin of its own.
    time_bin = F.floor(log_hours * BINS_PER_FACTOR_OF_E).alias("time_bin")
    copies = F.col(COPIES) if COPIES in rows.columns else F.lit(1)
    groups = rows.groupBy(*keys, "weight", time_bin).agg(
        F.sum(copies).alias("rows"), F.sum(copies * log_hours).alias("log_hours")
    )
    return groups.where(F.col("rows") != 0).select(
        *keys,
        F.coalesce(F.exp(F.col("log_hours") / F.col("rows")), F.lit(0.0)).alias("hours"),
        (F.col("weight") * F.col("rows")).alias("weight"),
    )
