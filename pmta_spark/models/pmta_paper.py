"""The PMTA paper's two-stage estimator, as published. `docs/model.md` says where it goes wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from pmta_spark.arrays import Floats
from pmta_spark.batches import numbers
from pmta_spark.fitting.engines import packed
from pmta_spark.fitting.estimate import estimate
from pmta_spark.fitting.optimiser import Fit
from pmta_spark.likelihood import delay, hazards
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.delays_seen import Delays, GammaPriorOnShape
from pmta_spark.likelihood.design import Design
from pmta_spark.likelihood.layout import Effect, Layout, Parameters, Predictor
from pmta_spark.likelihood.survival import Causes, Converting, Exposure, Waiting
from pmta_spark.models.base import Model, Weights
from pmta_spark.models.effects import summarise_channels
from pmta_spark.models.hazard_model import HazardModel, Structure, touch_rate_predictor
from pmta_spark.models.hazard_rows import HazardRows, waiting
from pmta_spark.models.prediction import predict_from_sums
from pmta_spark.models.priors import delay_predictors
from pmta_spark.models.training import Training, training_rows
from pmta_spark.paths.features import Features
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

TABLE_1_HOURS = (0.01, 0.1, 24, 240)
# The paper gives no figures for its Gamma prior. These put the mode at an exponential delay.
_GAMMA_A, _GAMMA_B = 2.0, 1.0
_FLAT_SD = 100.0


class PmtaPaper(HazardModel):
    name = "pmta_paper"

    @classmethod
    def structure(cls, paths: Paths, settings: "Settings") -> Structure:
        rate, delay = settings.features.used_in(paths.touch_columns)
        return Structure("weibull", False, rate, delay, by_channel=delay)

    @classmethod
    def fit(cls, paths: Paths, settings: "Settings") -> Model:
        structure = cls.structure(paths, settings)
        tick = paths.timeline.clock.tick_hours
        with training_rows(cls.name, paths, structure.columns, False, settings, True) as training:
            delays = _fit_delays(training, structure, tick, settings)
            fixed = _FixedDelays(training.features, delays.parameters, tick)
            rates = estimate(
                [
                    packed(training.touches, fixed.waiting),
                    packed(training.conversions, fixed.converting),
                ],
                Layout(
                    {
                        "rate": touch_rate_predictor(
                            training.features, training.glance, structure, cls.rate_link
                        )
                    }
                ),
                settings.fit,
            )
            parameters = rates.parameters | delays.parameters
            rows = HazardRows(hazards.trigger, training.features, False, paths.timeline)
            channels = summarise_channels(training.combinations, rows, parameters)
        report = rates.report | {"delay_stage": delays.report}
        return cls(
            features=training.features, parameters=parameters, channels=channels, report=report
        )

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        """Eq. 15."""
        values = self.parameters.at(self.features.design(conversions.touches))
        hours = _positive_delays(conversions, timeline.clock.tick_hours)
        return Weights(delay.weibull_hazard(hours, values["shape"], values["scale"]))

    def predict(self, paths: Paths, horizon_days: Sequence[int]) -> DataFrame:
        """Eq. 17, which counts the time that has already passed as if it were still to come."""

        def hazard(rows: pa.RecordBatch, horizons: Floats) -> Floats:
            elapsed = np.nan_to_num(numbers(rows["at_risk_hours"]) + horizons[:, None])
            values = self.parameters.at(self.features.design(rows))
            return hazards.trigger(values, Interval(None, elapsed))[0]

        return predict_from_sums(paths, list(self.features.columns), horizon_days, hazard)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Adds the paper's Table 1, for every channel."""
        view = pd.DataFrame(self.channels)[["channel", "touches", "shape", "scale_hours"]]
        for hours in TABLE_1_HOURS:
            name = f"hazard_at_{hours:g}_hours".replace(".", "_")
            view[name] = delay.weibull_hazard(
                np.full(len(view), hours), view["shape"], view["scale_hours"]
            )
        return super().tables() | {"channel_hazards": view.sort_values("shape", ascending=False)}


def _positive_delays(journeys: Journeys, tick_hours: float) -> Floats:
    return np.maximum(journeys.delay_hours, tick_hours / 2)


def _fit_delays(training: Training, structure: Structure, tick: float, settings: "Settings") -> Fit:
    """Stage one, Eq. 14: every touch of a converter is taken for the cause."""
    features = training.features

    def pack(rows: pa.RecordBatch) -> Delays:
        journeys = Journeys(rows)
        return Delays(
            features.design(journeys.touches), Interval.at(_positive_delays(journeys, tick))
        )

    scale = delay_predictors(
        "exponential", training.glance.last_delays, features, structure.delay, structure.by_channel
    )
    channel = features.levels("channel")
    shape = Predictor("log", (Effect(channel, _FLAT_SD),))
    each_channel = Design.of({"channel": np.arange(channel["channel"])}, channel["channel"])
    prior = GammaPriorOnShape(each_channel, _GAMMA_A, _GAMMA_B)
    return estimate(
        [packed(training.conversions, pack)],
        Layout(scale | {"shape": shape}),
        settings.fit,
        [prior],
    )


@dataclass(frozen=True)
class _FixedDelays:
    """Stage two, Eq. 13: the blocks in which only p is free."""

    features: Features
    delays: Parameters
    tick_hours: float

    def waiting(self, rows: pa.RecordBatch) -> Waiting:
        """Eq. 4 and 12."""
        design, elapsed = self.features.design(rows), numbers(rows["hours"])
        chance = hazards.FixedChance(delay.cdf(self.delays.at(design), elapsed))
        return waiting(chance, design, rows)

    def converting(self, rows: pa.RecordBatch) -> Converting:
        """Eq. 3 and 5. The density stands for a probability there, so it is capped at 1."""
        journeys = Journeys(rows)
        design = self.features.design(journeys.touches)
        hours = _positive_delays(journeys, self.tick_hours)
        chance = hazards.FixedChance(np.minimum(delay.density(self.delays.at(design), hours), 1))
        touches = Causes(Exposure(chance, design, Interval.at(hours)), journeys.row_of_touch)
        return Converting((touches,), len(journeys))
