"""Models in which touches, and perhaps a baseline, compete as hazards to cause a conversion."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.fitting.engines import packed
from pmta_spark.fitting.estimate import estimate
from pmta_spark.likelihood import hazards
from pmta_spark.likelihood.hazards import Hazard
from pmta_spark.likelihood.layout import Effect, Layout, Link, Parameters, Predictor
from pmta_spark.models.base import Model, PredictingModel, Weights
from pmta_spark.models.effects import summarise_channels
from pmta_spark.models.hazard_rows import HazardRows
from pmta_spark.models.prediction import predict_from_sums
from pmta_spark.models.priors import Family, delay_predictors, rate_predictor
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


@dataclass(frozen=True)
class Structure:
    family: Family
    has_baseline: bool
    rate: Sequence[str] = ()
    """The features of the rate, besides the channel."""
    delay: Sequence[str] = ()
    by_channel: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(["channel", *self.rate, *self.delay]))


@dataclass(frozen=True, kw_only=True)
class HazardModel(PredictingModel):
    touch_hazard: ClassVar[Hazard] = hazards.trigger
    rate_link: ClassVar[Link] = "logit"

    features: Features
    parameters: Parameters
    channels: dict[str, list[Any]]
    """The columns of `channel_effects`."""

    @classmethod
    @abstractmethod
    def structure(cls, paths: Paths, settings: "Settings") -> Structure: ...

    @classmethod
    def fit(cls, paths: Paths, settings: "Settings") -> Model:
        structure = cls.structure(paths, settings)
        has_baseline = structure.has_baseline
        with training_rows(cls.name, paths, structure.columns, has_baseline, settings) as training:
            features, start = training.features, training.last_delays
            predictors = {"rate": touch_rate_predictor(training, structure, cls.rate_link)}
            predictors |= delay_predictors(
                structure.family, start, features, structure.delay, structure.by_channel
            )
            rows = HazardRows(cls.touch_hazard, features, has_baseline, paths.timeline)
            sources = [
                packed(training.touches, rows.waiting_touches),
                packed(training.conversions, rows.converting),
            ]
            if has_baseline:
                predictors |= _baseline_predictors(training, start.count)
                sources.append(packed(training.gaps, rows.waiting_gaps))
            fit = estimate(sources, Layout(predictors), settings.fit)
            channels = summarise_channels(training.combinations, rows, fit.parameters)
        return cls(
            features=features, parameters=fit.parameters, channels=channels, report=fit.report
        )

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        _, parts = self._rows(timeline).converting(conversions.rows).hazards(self.parameters)
        return Weights(*(hazard for hazard, _ in parts))

    def predict(self, paths: Paths, horizon_days: Sequence[int]) -> DataFrame:
        ahead = partial(self._rows(paths.timeline).ahead, self.parameters)
        return predict_from_sums(paths, list(self.features.columns), horizon_days, ahead)

    def tables(self) -> dict[str, pd.DataFrame]:
        effects = pd.DataFrame(self.channels)
        is_thin = ~effects["channel"].isin(self.features.timed_channels)
        return {"channel_effects": effects.assign(too_little_data=is_thin)}

    def _rows(self, timeline: Timeline) -> HazardRows:
        has_baseline = "baseline" in self.parameters.layout.predictors
        return HazardRows(type(self).touch_hazard, self.features, has_baseline, timeline)


def touch_rate_predictor(training: Training, structure: Structure, link: Link) -> Predictor:
    touches = training.combinations.agg(F.sum("weight")).collect()[0][0]
    rate = (1 - _USUAL_ORGANIC_SHARE) * training.last_delays.count / touches
    return rate_predictor(rate, link, training.features, structure.rate)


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
