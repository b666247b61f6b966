"""Set predictions against what followed, in groups few enough to bring to the driver."""

from datetime import datetime

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.likelihood.calibration import LOGIT_LIMIT
from pmta_spark.names import DAY_SECONDS
from pmta_spark.paths.timeline import Timeline, instant

# Users whose odds differ by under 0.2% count as tied, which moves an AUC by less than 1e-5.
_BINS_PER_LOGIT = 500


def logit_of(probability: Column) -> Column:
    bounded = F.least(F.greatest(probability, F.lit(1e-300)), F.lit(1 - 1e-15))
    unbounded = F.log(bounded) - F.log1p(-bounded)
    return F.least(F.greatest(unbounded, F.lit(-LOGIT_LIMIT)), F.lit(LOGIT_LIMIT))


def next_conversions(conversions: DataFrame, timeline: Timeline, since: datetime) -> DataFrame:
    """For each user who converts at or after a moment, the `days` until the first time."""
    clock, time = timeline.clock, F.col("conversion_time")
    seconds = clock.seconds(time) - clock.seconds(instant(since))
    later = conversions.where(time >= instant(since))
    return later.groupBy("user_id").agg((F.min(seconds) / DAY_SECONDS).alias("days"))


def tally(predictions: DataFrame, *keys: str) -> pd.DataFrame:
    """By `keys`, horizon and `logit`: the `users`, those who `converted`, and those `expected` to.

    Each prediction has a `weight`, and the `days` of `next_conversions`.
    """
    converted = F.coalesce(F.col("days") < F.col("horizon_days"), F.lit(False)).cast("double")
    binned = F.round(logit_of(F.col("probability")) * _BINS_PER_LOGIT) / _BINS_PER_LOGIT
    groups: pd.DataFrame = (
        predictions.groupBy(*keys, "horizon_days", binned.alias("logit"))
        .agg(
            F.sum("weight").alias("users"),
            F.sum(converted * F.col("weight")).alias("converted"),
            F.sum(F.col("probability") * F.col("weight")).alias("expected"),
        )
        .toPandas()
    )
    return groups.sort_values([*keys, "horizon_days", "logit"], ignore_index=True)
