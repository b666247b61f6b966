"""Fold and pack a click log once, and fit any count model to it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.arrays import Floats
from pmta_spark.batches import numbers
from pmta_spark.cluster import cached
from pmta_spark.errors import PmtaError
from pmta_spark.fitting.engines import Engine, open_engine, packed
from pmta_spark.fitting.estimate import estimate_on
from pmta_spark.fitting.folding import fold
from pmta_spark.fitting.optimiser import Fit
from pmta_spark.likelihood import counts
from pmta_spark.likelihood.block import Block
from pmta_spark.likelihood.counts import Counts, Distribution
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.delays_seen import Delays
from pmta_spark.likelihood.design import Design
from pmta_spark.likelihood.layout import Layout, Predictor
from pmta_spark.models.priors import DelayStart, delay_predictors, rate_predictor
from pmta_spark.names import COPIES, Family
from pmta_spark.paths.clicks import ClickLog
from pmta_spark.paths.features import Bins, Features, coarsened, learn_bins, learn_features

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

_DISPERSION_PRIOR_SD = 2.5


@dataclass(frozen=True)
class CountModel:
    """A distribution for a click's conversions, and what it is shown of them."""

    distribution: Distribution
    delay: Family | None = None
    free_dispersion: bool = False
    target: Literal["observed", "final", "repeats"] = "observed"
    """`final` is an oracle's. `repeats` are those after the first, of clicks that have one."""

    @property
    def is_binary(self) -> bool:
        return self.distribution is counts.bernoulli


@dataclass(frozen=True)
class _Clicks:
    design: Design
    columns: dict[str, Floats]

    def block(self, model: CountModel) -> Block:
        count, weight = (
            self.columns["final" if model.target == "final" else "observed"],
            self.columns["weight"],
        )
        if model.target == "repeats":
            count, weight = np.maximum(count - 1, 0), weight * (count > 0)
        count = np.minimum(count, 1) if model.is_binary else count
        return Counts(model.distribution, self.design, count, self.columns["hours"], weight)


@dataclass(frozen=True)
class _Conversions:
    design: Design
    interval: Interval
    hours: Floats
    is_first: Floats

    def block(self, model: CountModel) -> Block | None:
        weight = self.is_first if model.is_binary else 1.0
        return Delays(self.design, self.interval, self.hours, weight) if model.delay else None


@dataclass(frozen=True)
class _AsSeenBy:
    """An engine over packed rows, which become one model's blocks as they are summed."""

    engine: Engine
    model: CountModel

    def total(self, summarise: Callable[[Iterable[Any]], Any]) -> Any:
        model = self.model

        def summarise_rows(stored: Iterable[Any]) -> Any:
            return summarise(block for rows in stored if (block := rows.block(model)))

        return self.engine.total(summarise_rows)

    def describe(self) -> dict[str, Any]:
        return self.engine.describe()


@dataclass(frozen=True)
class ClickTraining:
    features: Features
    engine: Engine
    start: DelayStart
    clicks: float
    dead_hours: float
    settings: "Settings"

    def fit(self, model: CountModel) -> Fit:
        rate, delay = self.settings.features.used_in(self.features.columns)
        mean = min(self.start.count / self.clicks, 0.9 if model.is_binary else np.inf)
        predictors = {
            "rate": rate_predictor(mean, "logit" if model.is_binary else "log", self.features, rate)
        }
        if model.delay:
            by_channel = self.settings.features.delay_by_channel
            predictors |= delay_predictors(
                model.delay, self.start, self.features, delay, by_channel
            )
        if model.free_dispersion:
            predictors["dispersion"] = Predictor.around(1.0, "log", _DISPERSION_PRIOR_SD)
        return estimate_on(_AsSeenBy(self.engine, model), Layout(predictors), self.settings.fit)


def folded_clicks(
    rows: DataFrame, names: Sequence[str], bins: dict[str, Bins], more_keys: Sequence[str]
) -> DataFrame:
    """Of rows of `ClickLog.to_fold`."""
    narrow = rows.select(*coarsened(names, bins), *more_keys, "hours", COPIES)
    return fold(narrow.withColumn("weight", F.lit(1.0)), [*names, *more_keys])


@contextmanager
def click_training(
    log: ClickLog, as_of: datetime, settings: "Settings", with_final: bool = False
) -> Iterator[ClickTraining]:
    """What was known at `as_of` and, only `with_final`, the counts that the oracles are shown."""
    log = log.with_dead_time(as_of)
    names, tick = log.described_by, log.timeline.clock.tick_hours
    window, counted = log.window_hours, ["observed", *["final"] * with_final]
    with cached(log.delays(as_of)) as delays:
        if delays.isEmpty():
            raise PmtaError(
                f"No conversion before {as_of:%Y-%m-%d %H:%M} UTC belongs to a click to fit on. "
                "Check that both tables use the same ids, and that the window is long enough."
            )
        bins = learn_bins(log.clicks, names, settings.features.numeric, settings.features.bins)
        if settings.fit.fold:
            clicks = folded_clicks(log.to_fold(as_of), names, bins, counted)
        else:
            clicks = log.counted(as_of).select(
                *coarsened(names, bins), *counted, "hours", F.lit(1.0).alias("weight")
            )
        with cached(clicks.sortWithinPartitions(*names)) as clicks:
            features = learn_features(clicks.select(*names).distinct(), delays, names, bins)

            def pack_clicks(rows: pa.RecordBatch) -> _Clicks:
                columns = {
                    name: numbers(rows[name]).astype(float)
                    for name in (*counted, "hours", "weight")
                }
                return _Clicks(features.design(rows), columns)

            def pack_conversions(rows: pa.RecordBatch) -> _Conversions:
                interval = Interval.around(numbers(rows["delay_hours"]), tick, window)
                is_first = numbers(rows["is_first"]).astype(float)
                return _Conversions(
                    features.design(rows), interval, numbers(rows["hours"]), is_first
                )

            total = clicks.agg(F.sum("weight")).collect()[0][0]
            with open_engine(
                [packed(clicks, pack_clicks), packed(delays, pack_conversions)], settings.fit
            ) as engine:
                yield ClickTraining(
                    features, engine, DelayStart.of(delays, tick), total, log.dead_hours, settings
                )
