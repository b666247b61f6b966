"""The passes over `paths` that the decisions and the report draw on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions as F

from pmta_spark.arrays import Floats
from pmta_spark.decisions.outlook import Outlook
from pmta_spark.decisions.sums import Credit, Selection, Summing
from pmta_spark.models.channel_sums import ChannelSums, sum_by_channel
from pmta_spark.models.hazard_model import HazardModel
from pmta_spark.paths.period import Period
from pmta_spark.paths.table import Paths

_CHECKED_CHANNELS, _CHECKED_DELAYS, _SHORTEST_CHECKED_HOURS = 6, 14, 0.1


@dataclass(frozen=True)
class Survey:
    model: HazardModel
    paths: Paths
    periods: list[Period]
    """Each is surveyed twice: for its conversions, and for its touches."""

    def outlook(self, touched: Period, more_channels: Sequence[str] = ()) -> Outlook:
        """`more_channels` get a row although they may have no touch."""
        sums = self._of_conversions + self._of_waiting
        sums = sums.of(sums.channels.union(pd.Index(more_channels, dtype=object)))
        return Outlook(
            sums, self._selections, Selection(touched=touched), len(self.model.deviations)
        )

    def delay_fit(self) -> pd.DataFrame:
        """For the largest channels, the share of conversions that came, and were due, by a delay.

        Both allow for touches whose time at risk was cut short.
        """
        credited = self._of_conversions
        table = pd.DataFrame({"channel": pd.Series(dtype="string")}).assign(
            delay_hours=0.0, observed=0.0, fitted=0.0
        )
        observed = credited.sums.get("credit by delay", np.zeros((0, 1)))
        largest = [row for row in np.argsort(-observed[:, -1]) if observed[row, -1] >= 1]
        if not (largest := largest[:_CHECKED_CHANNELS]):
            return table
        channels = credited.channels[largest]
        touches = self.paths.sample.where(
            F.col("channel").isin(*channels) & self._observed.holds("timestamp")
        ).select(*self.model.features.columns, F.col("at_risk_hours").alias("hours"), "weight")
        due = sum_by_channel(touches, partial(self._summing.expected_by_delay, self._edges))
        curves = {"observed": observed[largest], "fitted": due.of(channels)["expected by delay"]}
        return pd.DataFrame(
            {
                "channel": channels.repeat(len(self._edges)),
                "delay_hours": np.tile(self._edges, len(channels)),
                **{n: (c / np.maximum(c[:, -1:], 1e-300)).ravel() for n, c in curves.items()},
            }
        )

    @cached_property
    def _of_conversions(self) -> ChannelSums:
        summing, selections = self._summing, self._selections
        edges, observed = self._edges, self._observed

        def summarise(batch: pa.RecordBatch) -> ChannelSums:
            credit = Credit(summing, batch)
            return credit.sums(selections) + credit.by_delay(edges, observed)

        return sum_by_channel(self.paths.conversions, summarise)

    @cached_property
    def _of_waiting(self) -> ChannelSums:
        return sum_by_channel(self.paths.waiting, partial(self._summing.arrivals, self._selections))

    @cached_property
    def _summing(self) -> Summing:
        model = self.model
        return Summing(
            model.rows(self.paths.timeline), model.parameters, np.array(model.deviations)
        )

    @property
    def _selections(self) -> list[Selection]:
        both = (s for p in self.periods for s in (Selection(converted=p), Selection(touched=p)))
        return list(dict.fromkeys(both))

    @property
    def _observed(self) -> Period:
        return Period(self.paths.timeline.observed_from)

    @cached_property
    def _edges(self) -> Floats:
        """Each ends a tick of delay."""
        tick, lookback = self.paths.timeline.clock.tick_hours, self.paths.timeline.lookback_hours
        hours = np.geomspace(_SHORTEST_CHECKED_HOURS, lookback, _CHECKED_DELAYS)
        return np.unique(np.minimum((hours // tick + 0.5) * tick, lookback))
