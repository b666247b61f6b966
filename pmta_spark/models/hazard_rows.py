"""Rows of `paths` as the exposures of `likelihood.survival`, on a worker."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pmta_spark.arrays import Floats
from pmta_spark.batches import numbers
from pmta_spark.likelihood import hazards
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.design import Design
from pmta_spark.likelihood.hazards import Hazard
from pmta_spark.likelihood.layout import Parameters
from pmta_spark.likelihood.survival import Causes, Converting, Exposure, Waiting
from pmta_spark.paths.features import Features
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.table import USER_STATE
from pmta_spark.paths.timeline import Timeline


@dataclass(frozen=True)
class HazardRows:
    touch_hazard: Hazard
    features: Features
    has_baseline: bool
    timeline: Timeline

    def waiting_touches(self, rows: pa.RecordBatch) -> Waiting:
        return waiting(self.touch_hazard, self.features.design(rows), rows)

    def waiting_gaps(self, rows: pa.RecordBatch) -> Waiting:
        return waiting(hazards.baseline, _gap_design(rows), rows)

    def converting(self, rows: pa.RecordBatch) -> Converting:
        """Rows of `Paths.conversions`, each over the tick in which it happened."""
        return self._in_tick(rows, _gap_design(rows))

    def crediting(self, rows: pa.RecordBatch) -> Converting:
        """The same, but from the lookback alone, so that credit never needs older exposures."""
        return self._in_tick(rows, _gap_design(rows, is_new="seems_new"))

    def later(self, rows: pa.RecordBatch, start: float, end: float) -> Converting:
        """Rows of `Paths.waiting`, over some of the hours after `as_of`."""
        journeys, gaps = Journeys(rows), numbers(rows["gap_hours"])
        limit = self.timeline.lookback_hours
        delays = Interval(*(np.minimum(journeys.delay_hours + h, limit) for h in (start, end)))
        return self._competing(
            journeys, delays, _gap_design(rows), Interval(gaps + start, gaps + end)
        )

    def _in_tick(self, rows: pa.RecordBatch, users: Design) -> Converting:
        journeys, tick = Journeys(rows), self.timeline.clock.tick_hours
        delays = Interval.around(journeys.delay_hours, tick, self.timeline.lookback_hours)
        gaps = Interval.around(np.nan_to_num(numbers(rows["gap_hours"])), tick)
        return self._competing(journeys, delays, users, gaps)

    def _competing(
        self, journeys: Journeys, delays: Interval, users: Design, gaps: Interval
    ) -> Converting:
        touches = Exposure(self.touch_hazard, self.features.design(journeys.touches), delays)
        causes = [Causes(touches, journeys.row_of_touch)]
        if self.has_baseline:
            causes.append(Causes(Exposure(hazards.baseline, users, gaps), np.arange(len(journeys))))
        return Converting(tuple(causes), len(journeys))

    def ahead(self, parameters: Parameters, rows: pa.RecordBatch, horizons: Floats) -> Floats:
        """For rows of `Paths.recent`, the hazard that each adds: horizons × rows."""
        limit = self.timeline.lookback_hours
        # A conversion is given no time left at risk.
        age = np.nan_to_num(numbers(rows["at_risk_hours"]), nan=limit)
        ends = np.minimum(age + horizons[:, None], limit)
        values = parameters.at(self.features.design(rows))
        hazard = self.touch_hazard(values, Interval(age, ends))[0]
        if self.has_baseline:
            latest = numbers(rows["is_latest"])
            gap = numbers(rows["gap_hours"])[latest]
            values = parameters.at(_gap_design(rows.filter(latest)))
            hazard[:, latest] += hazards.baseline(values, Interval(gap, gap + horizons[:, None]))[0]
        return hazard


def _gap_design(rows: pa.RecordBatch, **stand_ins: str) -> Design:
    codes = {name: numbers(rows[stand_ins.get(name, name)]).astype(np.int64) for name in USER_STATE}
    return Design.of(codes, rows.num_rows)


def waiting(hazard: Hazard, design: Design, rows: pa.RecordBatch) -> Waiting:
    exposure = Exposure(hazard, design, Interval(None, numbers(rows["hours"])))
    # Unfolded rows weigh the same, and every byte of a block is sent to Python in every pass.
    weight = numbers(rows["weight"])
    return Waiting(exposure, weight if np.ptp(weight) else float(weight[0]))
