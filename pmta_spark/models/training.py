"""The rows of `paths` that a survival likelihood sums over, and what they say at a glance."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import cached
from pmta_spark.errors import PmtaError
from pmta_spark.fitting.folding import fold
from pmta_spark.models.delay_prior import DelayStart
from pmta_spark.paths.features import Features, coarsened, learn_bins, learn_features
from pmta_spark.paths.table import USER_STATE, Paths, user_state
from pmta_spark.paths.timeline import instant

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

_HASH_RANGE = 1_000_000


@dataclass(frozen=True)
class Training:
    features: Features
    touches: DataFrame
    """Feature columns, `hours` at risk and `weight`."""
    combinations: DataFrame
    """Feature columns, and as `weight` the number of touches that have them."""
    gaps: DataFrame
    """The user's state, `hours` and `weight`."""
    conversions: DataFrame
    """The rows of `Paths.conversions` that the likelihood can explain."""
    last_delays: DelayStart


@contextmanager
def training_rows(
    model: str, paths: Paths, columns: Sequence[str], has_baseline: bool, settings: "Settings"
) -> Iterator[Training]:
    has_touch = F.size("touches") > 0
    conversions = paths.conversions.where(
        F.col("gap_hours").isNotNull() if has_baseline else has_touch
    )
    if paths.timeline.observed_from:
        conversions = conversions.where(
            F.col("conversion_time") >= instant(paths.timeline.observed_from)
        )
    require_both_outcomes(model, paths, conversions)

    named = [name for name in columns if name not in ("channel", "kind")]
    bins = learn_bins(paths.touches, named, settings.features.numeric, settings.features.bins)
    events = sampled(paths.events, settings.fit.sample)

    def waits(rows: DataFrame, keys: Sequence[str], hours: str) -> DataFrame:
        observed = _observed_waits(rows, keys, F.col(hours), paths)
        # Blocks that hold few combinations of features have few predictors to compute.
        return (fold(observed, keys) if settings.fit.fold else observed).sortWithinPartitions(*keys)

    touches = events.where(~F.col("is_conversion")).select(
        *coarsened(columns, bins), "timestamp", "at_risk_hours", "weight"
    )
    gaps = events.where(F.col("gap_hours").isNotNull()).withColumns(user_state())
    with (
        cached(waits(touches, columns, "at_risk_hours")) as touches,
        cached(waits(gaps, USER_STATE, "gap_hours")) as gaps,
        cached(_combinations(touches, columns)) as combinations,
    ):
        last_touches = conversions.where(has_touch).select(F.inline(F.slice("touches", -1, 1)))
        features = learn_features(combinations, last_touches, columns, bins)
        start = DelayStart.of(last_touches, paths.timeline.clock.tick_hours)
        yield Training(features, touches, combinations, gaps, conversions, start)


def require_both_outcomes(model: str, paths: Paths, conversions: DataFrame) -> None:
    if conversions.where(F.size("touches") > 0).isEmpty():
        raise PmtaError(
            f"{model} needs conversions that follow a touch, and this log has none. Check that "
            "both tables use the same user ids, and that lookback_days is long enough."
        )
    if paths.touches.where(~F.col("converted")).isEmpty():
        raise PmtaError(
            f"{model} needs touches that led to no conversion, and this log has none. Export the "
            "users who did not convert too, or use a rule, such as --models last_touch."
        )


def sampled(events: DataFrame, share: float) -> DataFrame:
    """Converting paths, and a share of the others, each with the `weight` that it stands for."""
    if share == 1:
        return events.withColumn("weight", F.lit(1.0))
    # Spark's own sampling changes with partitioning; a hash of the user does not.
    chosen = F.pmod(F.xxhash64("user_id", F.lit("sample")), _HASH_RANGE) < share * _HASH_RANGE
    weight = F.when(F.col("converted"), 1.0).otherwise(1 / share)
    return events.where(F.col("converted") | chosen).withColumn("weight", weight)


def _observed_waits(rows: DataFrame, keys: Sequence[str], hours: Column, paths: Paths) -> DataFrame:
    """Each wait, and with a negative weight its part from before conversions were logged."""
    if paths.timeline.observed_from is None:
        return rows.select(*keys, hours.alias("hours"), "weight")
    unseen = paths.timeline.hours_before(paths.timeline.observed_from, F.col("timestamp"))
    is_seen = hours > unseen
    whole = rows.select(*keys, F.when(is_seen, hours).otherwise(0.0).alias("hours"), "weight")
    taken_back = rows.where(is_seen & (unseen > 0)).select(*keys, unseen, -F.col("weight"))
    return whole.union(taken_back)


def _combinations(touches: DataFrame, columns: Sequence[str]) -> DataFrame:
    counted = touches.where(F.col("weight") > 0)
    return counted.groupBy(*columns).agg(F.sum("weight").alias("weight"))
