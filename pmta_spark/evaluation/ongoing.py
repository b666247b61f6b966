"""The chance of converting if the campaign goes on.

A model's own probability assumes no further ads. To allow for them, look back one horizon: see what
the model would have said then, and what followed, and correct today's figures in the same way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import stacked
from pmta_spark.evaluation.outcomes import logit_of, next_conversions, tally
from pmta_spark.likelihood.calibration import LOGIT_LIMIT, Recalibration
from pmta_spark.models.base import PredictingModel
from pmta_spark.paths.table import Paths

_FEWEST_CONVERSIONS = 20


def recalibrations(
    model: PredictingModel, paths: Paths, horizon_days: Sequence[int]
) -> dict[int, Recalibration]:
    """For each horizon whose latest completed window has enough conversions to learn from."""
    timeline, windows = paths.timeline, {}
    sample = replace(paths, events=paths.sample)
    for days in horizon_days:
        start = timeline.clock.days_before(timeline.as_of, days)
        if timeline.observed_from is None or start >= timeline.observed_from:
            windows[days] = sample.as_it_was(start)
    if not windows:
        return {}

    def facts(days: int, then: Paths) -> Iterator[DataFrame]:
        weights = then.events.where("is_latest").select("user_id", "weight")
        following = next_conversions(paths.conversions, timeline, then.timeline.as_of)
        yield model.predict(then, [days])
        yield from (rows.withColumn("horizon_days", F.lit(days)) for rows in (weights, following))

    # One shuffle, where joins would take two for each horizon.
    parts = (part for window in windows.items() for part in facts(*window))
    users = (
        stacked(parts)
        .groupBy("user_id", "horizon_days")
        .agg(*(F.max(name).alias(name) for name in ("probability", "weight", "days")))
    )
    groups = tally(users.dropna(subset=["probability", "weight"]))
    return {
        int(days): Recalibration.fit(*group[["logit", "converted", "users"]].to_numpy().T)
        for days, group in groups.groupby("horizon_days")
        if _FEWEST_CONVERSIONS <= group["converted"].sum() < group["users"].sum()
    }


def with_ongoing(predictions: DataFrame, by_horizon: dict[int, Recalibration]) -> DataFrame:
    """Adds `probability_ongoing`, which is null where a horizon has no recalibration."""
    logit = logit_of(F.col("probability"))

    def chance(line: Recalibration) -> Column:
        corrected = F.when(logit > -LOGIT_LIMIT, line.intercept + line.slope * logit)
        return 1 / (1 + F.exp(-corrected.otherwise(line.of_zero)))

    choices = [
        F.when(F.col("horizon_days") == days, chance(line)) for days, line in by_horizon.items()
    ]
    return predictions.withColumn(
        "probability_ongoing", F.coalesce(*choices, F.lit(None).cast("double"))
    )
