"""On a worker: by channel, all the sums that `pmta`'s intervals and what-ifs are made of.

A cause has hazard m, and credit c = m / M. Of a channel's credit C on one conversion:

    ∇C = Σ c ∇log m  −  C ∇log M  =  own − shared

`own` alone is the gradient of the conversions that the channel is expected to cause.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy import sparse

from pmta_spark.arrays import Floats, Ints
from pmta_spark.batches import numbers
from pmta_spark.likelihood.block import SMALLEST_CHANCE
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.layout import Parameters
from pmta_spark.likelihood.survival import Converting, Exposure
from pmta_spark.models.base import Weights
from pmta_spark.models.channel_sums import ChannelSums, numbered
from pmta_spark.models.credit import organic_label, shares
from pmta_spark.models.hazard_rows import HazardRows
from pmta_spark.names import ORGANIC_LABELS
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.period import ALWAYS, Period

MEASURES = ("conversions", "value")

# Shares of the lookback. Within each step, competing hazards are taken to keep their proportions.
_STEPS_AHEAD = (0, 0.03, 0.12, 0.4, 1)


@dataclass(frozen=True)
class Selection:
    """Credit whose conversion falls in one period, and whose touch in another."""

    converted: Period = ALWAYS
    touched: Period = ALWAYS


@dataclass(frozen=True)
class Summing:
    rows: HazardRows
    parameters: Parameters
    deviations: Floats

    def arrivals(self, selections: Sequence[Selection], batch: pa.RecordBatch) -> ChannelSums:
        """Of rows of `Paths.waiting`: conversions that a touch will cause before any other does."""
        journeys, lookback = Journeys(batch), self.rows.timeline.lookback_hours
        row, hours_left = journeys.row_of_touch, lookback - journeys.delay_hours
        weight = numbers(batch["weight"])[row]
        waiting, first, in_lookback = np.ones(len(journeys)), np.zeros(len(row)), np.zeros(len(row))
        for start, end in pairwise(np.multiply(_STEPS_AHEAD, lookback)):
            total, ((hazard, _), *_) = self.rows.later(batch, start, end).hazards(self.parameters)
            total = np.maximum(total, SMALLEST_CHANCE)
            first += weight * hazard * (waiting * -np.expm1(-total) / total)[row]
            in_lookback += total[row] * np.clip((hours_left - start) / (end - start), 0, 1)
            waiting *= np.exp(-total)

        touches = self.rows.later(batch, 0, lookback).causes[0].exposure
        hazard, pull = touches.evaluate(self.parameters)
        number, channels = numbered(journeys.touches["channel"])
        replaced = weight * _hazard_before(touches, self.parameters) * -np.expm1(-in_lookback)
        sums = {}
        for index, selection in enumerate(selections):
            chosen = selection.touched.mask(journeys.touches["touch_time"])
            slopes = pull(chosen * first / np.maximum(hazard, SMALLEST_CHANCE))
            jacobian = self.parameters.layout.jacobian(
                touches.design, slopes, number, len(channels)
            )
            sums[f"{index} later own"] = jacobian @ self.deviations.T
            sums[f"{index} later credit"] = np.bincount(number, chosen * first)
            sums[f"{index} later sampling"] = np.bincount(
                number, chosen * first**2 * (1 - 1 / weight)
            )
            sums[f"{index} later replaced"] = np.bincount(number, chosen * replaced)
        return ChannelSums(channels, sums)

    def expected_by_delay(self, edges: Floats, batch: pa.RecordBatch) -> ChannelSums:
        """Of touches with their `hours` at risk: the conversions due from them by each delay."""
        number, channels = numbered(batch["channel"])
        values = self.parameters.at(self.rows.features.design(batch))
        hours = np.minimum(numbers(batch["hours"]), edges[:, None])
        due = self.rows.touch_hazard(values, Interval(None, hours))[0] * numbers(batch["weight"])
        by_edge = [np.bincount(number, row) for row in due]
        return ChannelSums(channels, {"expected by delay": np.column_stack(by_edge)})


class Credit:
    """Of rows of `Paths.conversions`, every cause: the touches, and then each organic part."""

    def __init__(self, summing: Summing, batch: pa.RecordBatch) -> None:
        self._summing, self._journeys = summing, Journeys(batch)
        journeys = self._journeys
        self._competition: Converting = summing.rows.crediting(batch)
        total, self._parts = self._competition.hazards(summing.parameters)
        self._credit = np.concatenate(shares(journeys, Weights(*(h for h, _ in self._parts))))
        of_touch, self._channels = numbered(journeys.touches["channel"], ORGANIC_LABELS)
        self._number = np.r_[of_touch, organic_label(journeys)]
        self._row = np.r_[journeys.row_of_touch, np.arange(len(journeys))]
        self._by_total = (1 / np.maximum(total, SMALLEST_CHANCE))[self._row]
        self._log_total_shifts = self._shifts(self._by_total, self._row, len(journeys))
        before = _hazard_before(self._competition.causes[0].exposure, summing.parameters)
        self._before = np.r_[before, np.zeros(len(journeys))]

    def sums(self, selections: Sequence[Selection]) -> ChannelSums:
        """Each sum's name starts with its selection's number."""
        sums = {
            f"{index} {name}": total
            for index, selection in enumerate(selections)
            for name, total in self._sums_of(selection)
        }
        return ChannelSums(self._channels, sums)

    def by_delay(self, edges: Floats, touched: Period) -> ChannelSums:
        """The credit that came by each delay."""
        journeys, touches = self._journeys, slice(self._journeys.touches.num_rows)
        earned = self._credit[touches] * touched.mask(journeys.touches["touch_time"])
        number, size = self._number[touches], len(self._channels)
        by_edge = [np.bincount(number, earned * (journeys.delay_hours <= e), size) for e in edges]
        return ChannelSums(self._channels, {"credit by delay": np.column_stack(by_edge)})

    def _sums_of(self, selection: Selection) -> Iterator[tuple[str, Floats]]:
        journeys, rows = self._journeys, self._journeys.rows
        times = journeys.touches["touch_time"], rows["conversion_time"]
        is_touched = np.concatenate([selection.touched.mask(time) for time in times])
        chosen = is_touched * selection.converted.mask(rows["conversion_time"])[self._row]
        credit = self._by_channel(self._credit * chosen)
        # The chance that a channel caused a conversion sooner, which something else then replaced.
        sooner = self._by_channel(self._before * chosen)
        if_off = sooner.expm1() - sooner.expm1().multiply(credit)
        for measure in MEASURES:
            amount = numbers(rows[measure])
            own = self._by_total * chosen * amount[self._row]
            totals = {
                "credit": credit @ amount,
                "own": self._shifts(own, self._number, len(self._channels)),
                "shared": credit @ (amount[:, None] * self._log_total_shifts),
                "squares": credit @ amount**2,
                "credit squares": credit.power(2) @ amount**2,
                "replaced": sooner @ amount,
                "replaced if off": if_off @ amount,
                "bought again": credit @ (amount * numbers(rows["buys_again"])),
            }
            yield from ((f"{measure} {name}", total) for name, total in totals.items())

    def _by_channel(self, of_cause: Floats) -> sparse.csr_array:
        """Channels × conversions."""
        shape = len(self._channels), len(self._journeys)
        return sparse.csr_array((of_cause, (self._number, self._row)), shape=shape)

    def _shifts(self, weight: Floats, group: Ints, groups: int) -> Floats:
        """Groups × draws: the shifts in the weighted sum of the causes' hazards."""
        layout, touches = self._summing.parameters.layout, self._journeys.touches.num_rows
        spans = slice(touches), slice(touches, None)
        jacobian = sum(
            layout.jacobian(causes.exposure.design, pull(weight[span]), group[span], groups)
            for causes, (_, pull), span in zip(
                self._competition.causes, self._parts, spans, strict=False
            )
        )
        return jacobian @ self._summing.deviations.T


def _hazard_before(touches: Exposure, parameters: Parameters) -> Floats:
    """What the touches had built up when their interval began."""
    assert touches.interval.lo is not None
    return touches.hazard(parameters.at(touches.design), Interval(None, touches.interval.lo))[0]
