"""The rows of `paths` that a survival likelihood sums over, and what they say at a glance."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import cached
from pmta_spark.fitting.folding import fold
from pmta_spark.models.priors import DelayStart
from pmta_spark.models.sequence_sums import require_outcomes
from pmta_spark.paths.features import Features, coarsened, learn_bins, learn_features
from pmta_spark.paths.table import USER_STATE, Paths, sampled, user_state
from pmta_spark.paths.timeline import instant

if TYPE_CHECKING:
    from pmta_spark.settings import Settings


@dataclass(frozen=True)
class Glance:
    """The totals from which a fit starts."""

    touches: float
    gap_hours: float
    last_delays: DelayStart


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
    glance: Glance


@contextmanager
def training_rows(
    model: str,
    paths: Paths,
    columns: Sequence[str],
    has_baseline: bool,
    settings: "Settings",
    open_paths_only: bool = False,
) -> Iterator[Training]:
    has_touch = F.size("touches") > 0
    conversions = paths.conversions.where(
        F.col("gap_hours").isNotNull() if has_baseline else has_touch
    )
    if paths.timeline.observed_from:
        conversions = conversions.where(
            F.col("conversion_time") >= instant(paths.timeline.observed_from)
        )
    is_open = ~F.col("converted")
    has_conversions = not conversions.where(has_touch).isEmpty()
    require_outcomes(model, has_conversions, not paths.touches.where(is_open).isEmpty())

    bins = learn_bins(paths.touches, columns, settings.features.numeric, settings.features.bins)

    def waits(rows: DataFrame, keys: Sequence[str], hours: str) -> DataFrame:
        observed = _observed_waits(rows, keys, F.col(hours), paths)
        # Blocks that hold few combinations of features have few predictors to compute.
        return (fold(observed, keys) if settings.fit.fold else observed).sortWithinPartitions(*keys)

    touches = sampled(paths.touches, settings.fit.sample).select(
        *coarsened(columns, bins),
        "timestamp",
        "weight",
        F.when(is_open | F.lit(not open_paths_only), F.col("at_risk_hours"))
        .otherwise(0.0)
        .alias("at_risk_hours"),
    )
    events = sampled(paths.events, settings.fit.sample)
    gaps = events.where(F.col("gap_hours").isNotNull()).withColumns(user_state())
    with (
        cached(waits(touches, columns, "at_risk_hours")) as touches,
        cached(waits(gaps, USER_STATE, "gap_hours")) as gaps,
        cached(_combinations(touches, columns)) as combinations,
    ):
        last_touches = conversions.where(has_touch).select(F.inline(F.slice("touches", -1, 1)))
        features = learn_features(combinations, last_touches, columns, bins)
        glance = Glance(
            _total(combinations, F.col("weight")),
            _total(gaps, F.col("hours") * F.col("weight")) if has_baseline else 0,
            DelayStart.of(last_touches, paths.timeline.clock.tick_hours),
        )
        yield Training(features, touches, combinations, gaps, conversions, glance)


def _total(rows: DataFrame, amount: Column) -> float:
    return float(rows.agg(F.sum(amount)).collect()[0][0])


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
