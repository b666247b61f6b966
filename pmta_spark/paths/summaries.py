"""What converting paths look like, before any model."""

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

_COMMON_PATHS, _LAST_STEPS = 20, 4


def common_paths(conversions: DataFrame) -> pd.DataFrame:
    """The commonest endings of converting paths, with repeats of a channel merged."""
    channels = F.col("touches.channel")
    steps = F.filter(channels, lambda channel, i: ~channel.eqNullSafe(F.get(channels, i - 1)))
    paths = conversions.where(F.size("touches") > 0).withColumn("_steps", steps)
    last = F.array_join(
        F.slice("_steps", -F.least(F.size("_steps"), F.lit(_LAST_STEPS)), _LAST_STEPS), " > "
    )
    path = F.when(F.size("_steps") > _LAST_STEPS, F.concat(F.lit("… > "), last)).otherwise(last)
    totals = paths.groupBy(path.alias("path")).agg(
        F.sum("conversions").alias("conversions"), F.sum("value").alias("value")
    )
    return totals.orderBy(F.desc("conversions"), "path").limit(_COMMON_PATHS).toPandas()


def same_tick_share(conversions: DataFrame) -> float:
    """Of the conversions that have a touch, those that share its timestamp."""
    is_same = F.element_at("touches", -1)["delay_hours"] == 0
    touched = conversions.where(F.size("touches") > 0)
    return touched.agg(F.avg(is_same.cast("double"))).collect()[0][0] or 0.0
