"""The paper's section 4.3: which delay curve fits converters' delays, judged on held-out users."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark.sql import functions as F

from pmta_spark.fitting.engines import open_engine, packed
from pmta_spark.fitting.estimate import estimate_on
from pmta_spark.likelihood.block import log_likelihood
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.delays_seen import Delays
from pmta_spark.likelihood.layout import Layout
from pmta_spark.models.priors import DelayStart, delay_predictors
from pmta_spark.names import Family
from pmta_spark.paths.features import learn_bins, learn_features
from pmta_spark.paths.table import Paths

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

_FAMILIES: tuple[Family, ...] = ("exponential", "weibull", "two_speeds")


def held_out_likelihoods(
    train: Paths, test: Paths, settings: "Settings"
) -> Iterator[tuple[str, float]]:
    """Eq. 18 for each curve, per delay, with the tick's probability in place of the density.

    The curves with context are left out where the run has no delay features.
    """
    _, context = settings.features.used_in(train.touch_columns)
    seen, unseen = (paths.conversions.select(F.inline("touches")) for paths in (train, test))
    if not (delays := unseen.count()) or seen.isEmpty():
        return
    tick = train.timeline.clock.tick_hours
    bins = learn_bins(seen, context, settings.features.numeric, settings.features.bins)
    last = train.conversions.select(F.inline(F.slice("touches", -1, 1)))
    features = learn_features(seen, last, ["channel", *context], bins)
    start = DelayStart.of(seen, tick)

    def pack(rows: pa.RecordBatch) -> Delays:
        return Delays(features.design(rows), Interval.around(rows["delay_hours"].to_numpy(), tick))

    with (
        open_engine([packed(seen, pack)], settings.fit) as training,
        open_engine([packed(unseen, pack)], settings.fit) as held_out,
    ):
        for family in _FAMILIES:
            for names in ([], context) if context else ([],):
                layout = Layout(delay_predictors(family, start, features, names))
                fit = estimate_on(training, layout, settings.fit)
                total = held_out.total(partial(log_likelihood, fit.parameters))[0]
                yield family + "_with_context" * bool(names), total / delays
