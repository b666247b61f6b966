"""The predictors of a rate and of a delay curve, with priors centred on what the data suggest.

Fixed starting points give NaN and false optima on real logs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.arrays import Floats
from pmta_spark.likelihood.layout import Effect, Link, Predictor
from pmta_spark.names import DAY_HOURS, Family
from pmta_spark.paths.features import Features

_QUICK_HOURS = 1.0
_USUAL_SHAPE = 0.8
_SECOND_SPEED, _SECOND_SPEED_SHARE = 0.1, 0.05


@dataclass(frozen=True)
class DelayStart:
    count: int
    slow_hours: float
    quick_hours: float
    quick_share: float

    @classmethod
    def of(cls, delays: DataFrame, tick_hours: float) -> "DelayStart":
        """From a `delay_hours` column: the mean of the slow ones and the median of the quick."""
        hours = F.col("delay_hours")
        # An exact median from counts by the second, of which the first hour has few.
        groups = delays.groupBy(F.least(hours, F.lit(_QUICK_HOURS))).agg(F.count("*"), F.avg(hours))
        _, counts, means = np.array(sorted(groups.collect()), float).T
        return cls.of_groups(counts, means, tick_hours)

    @classmethod
    def of_groups(cls, counts: Floats, means: Floats, tick_hours: float) -> "DelayStart":
        """From groups of delays in order, with all the slow ones in the last."""
        is_quick = means < _QUICK_HOURS
        total, quick = int(counts.sum()), counts[is_quick].sum()
        if not quick:  # A second speed is of use only where there are delays for it to explain.
            return cls(total, means[-1], means[-1] * _SECOND_SPEED, _SECOND_SPEED_SHARE)
        median = means[np.searchsorted(np.cumsum(counts), quick / 2)]
        return cls(
            count=total,
            slow_hours=DAY_HOURS if is_quick.all() else means[-1],
            quick_hours=max(median, tick_hours / 4),
            quick_share=(quick + 1) / (total + 2),
        )


def rate_predictor(start: float, link: Link, features: Features, names: Sequence[str]) -> Predictor:
    sds = {"channel": 2.5} | dict.fromkeys(names, 1.0)
    effects = [Effect(features.levels(name), sd, learns_spread=True) for name, sd in sds.items()]
    return Predictor.around(start, link, 3.0, *effects)


def delay_predictors(
    family: Family,
    start: DelayStart,
    features: Features,
    shared: Sequence[str] = (),
    by_channel: Sequence[str] = (),
) -> dict[str, Predictor]:
    """Features in `shared` stretch every channel's delay alike, those in `by_channel` apart."""
    channel = features.timed_levels("channel")
    stretches = [Effect(features.timed_levels(name), 0.5) for name in shared]
    stretches += [Effect(features.timed_levels("channel", name), 0.25) for name in by_channel]
    predictors = {
        "scale": Predictor.around(start.slow_hours, "log", 1.5, Effect(channel, 1.0), *stretches)
    }
    if family != "exponential":
        predictors["shape"] = Predictor.around(_USUAL_SHAPE, "log", 1.0, Effect(channel, 0.3))
    if family == "two_speeds":
        predictors |= {
            "quick_share": Predictor.around(start.quick_share, "logit", 2.0, Effect(channel, 0.5)),
            "quick_scale": Predictor.around(start.quick_hours, "log", 1.0),
            "quick_shape": Predictor.around(1.0, "log", 1.0),
        }
    return predictors
