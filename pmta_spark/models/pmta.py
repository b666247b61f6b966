"""PMTA with its exact likelihood. `docs/model.md` has the maths."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.fitting.engines import Source
from pmta_spark.fitting.estimate import estimate
from pmta_spark.likelihood import hazards
from pmta_spark.likelihood.hazards import Hazard
from pmta_spark.likelihood.layout import Effect, Layout, Parameters, Predictor
from pmta_spark.models.base import Model, Weights
from pmta_spark.models.delay_prior import delay_predictors
from pmta_spark.models.effects import summarise_channels
from pmta_spark.models.hazard_rows import HazardRows
from pmta_spark.models.prediction import predict_from_hazards
from pmta_spark.models.training import Training, training_rows
from pmta_spark.names import DAY_HOURS
from pmta_spark.paths.features import Features
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

_USUAL_ORGANIC_SHARE = 0.25
_USUAL_FADE_HOURS = 60 * DAY_HOURS


@dataclass(frozen=True, kw_only=True)
class Pmta(Model):
    name: ClassVar[str] = "pmta"
    touch_hazard: ClassVar[Hazard] = hazards.trigger

    features: Features
    parameters: Parameters
    channels: dict[str, list[Any]]
    """The columns of `channel_effects`."""

    @classmethod
    def fit(cls, paths: Paths, settings: "Settings") -> Model:
        rate, delay = settings.features.used_in(paths.touch_columns)
        columns = list(dict.fromkeys(["channel", *rate, *delay]))
        has_baseline, timeline = settings.fit.baseline, paths.timeline
        with training_rows(cls.name, paths, columns, has_baseline, settings) as training:
            features, start = training.features, training.last_delays
            predictors = {"rate": _rate_predictor(training, start.count, rate)} | delay_predictors(
                settings.fit.delay, start, features, delay, settings.features.delay_by_channel
            )
            rows = HazardRows(cls.touch_hazard, features, has_baseline, timeline)
            sources = [
                Source(training.touches, rows.waiting_touches),
                Source(training.conversions, rows.converting),
            ]
            if has_baseline:
                predictors |= _baseline_predictors(training, start.count)
                sources.append(Source(training.gaps, rows.waiting_gaps))
            fit = estimate(sources, Layout(predictors), settings.fit)
            channels = summarise_channels(training.combinations, rows, fit.parameters)
        return cls(
            features=features, parameters=fit.parameters, channels=channels, report=fit.report
        )

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        _, parts = self._rows(timeline).converting(conversions.rows).hazards(self.parameters)
        return Weights(*(hazard for hazard, _ in parts))

    def predict(self, paths: Paths, horizon_days: Sequence[int]) -> DataFrame:
        rows, parameters = self._rows(paths.timeline), self.parameters
        return predict_from_hazards(
            paths,
            list(self.features.columns),
            horizon_days,
            lambda recent, hours: rows.ahead(parameters, recent, hours),
        )

    def channel_effects(self) -> pd.DataFrame:
        return pd.DataFrame(self.channels)

    def to_json(self) -> dict[str, Any]:
        parts = {"features": self.features.to_json(), "parameters": self.parameters.to_json()}
        return super().to_json() | parts

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Model:
        features = Features.from_json(saved["features"])
        parameters = Parameters.from_json(saved["parameters"])
        return super().from_json(saved | {"features": features, "parameters": parameters})

    def _rows(self, timeline: Timeline) -> HazardRows:
        has_baseline = "baseline" in self.parameters.layout.predictors
        return HazardRows(type(self).touch_hazard, self.features, has_baseline, timeline)


def _rate_predictor(training: Training, conversions: int, names: Sequence[str]) -> Predictor:
    touches = training.combinations.agg(F.sum("weight")).collect()[0][0]
    levels = training.features.levels
    sds = {"channel": 2.5} | dict.fromkeys(names, 1.0)
    effects = [Effect(levels(name), sd, learns_spread=True) for name, sd in sds.items()]
    rate = (1 - _USUAL_ORGANIC_SHARE) * conversions / touches
    return Predictor.around(rate, "logit", 3.0, *effects)


def _baseline_predictors(training: Training, conversions: int) -> dict[str, Predictor]:
    """Buyers and other users each have their own.

    The fade's prior is wide, or a baseline that does not fade is made to, and predictions fall
    short. An id seen only once may fade faster. Where id lives are uneven, ads would otherwise
    be credited for the mere fact that an id with several touches is still alive.
    """
    hours = training.gaps.agg(F.sum(F.col("hours") * F.col("weight"))).collect()[0][0]
    rate = _USUAL_ORGANIC_SHARE * conversions / max(hours, 1)
    buyer, new = {"is_buyer": 2}, {"is_new": 2}
    return {
        "baseline": Predictor.around(rate, "log", 2.1, Effect(buyer, 2.1)),
        "fade": Predictor.around(
            _USUAL_FADE_HOURS, "log", 2.5, Effect(buyer, 0.7), Effect(new, 0.5)
        ),
    }
