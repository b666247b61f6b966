"""Models in which touches, and perhaps a baseline, compete as hazards to cause a conversion."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from pyspark.sql import DataFrame

from pmta_spark.fitting.engines import packed
from pmta_spark.fitting.estimate import estimate
from pmta_spark.likelihood import hazards
from pmta_spark.likelihood.hazards import Hazard
from pmta_spark.likelihood.layout import Effect, Layout, Link, Parameters, Predictor
from pmta_spark.models.base import Model, PredictingModel, Weights
from pmta_spark.models.effects import summarise_channels
from pmta_spark.models.hazard_rows import HazardRows
from pmta_spark.models.prediction import predict_from_sums
from pmta_spark.models.priors import delay_predictors, rate_predictor
from pmta_spark.models.training import Glance, training_rows
from pmta_spark.names import DAY_HOURS, Family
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
    has_intervals: ClassVar[bool] = False

    features: Features
    parameters: Parameters
    deviations: list[list[float]] = field(default_factory=list)
    """See `Fit.deviations`. A model with no intervals has none."""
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
            features = training.features
            rows = HazardRows(cls.touch_hazard, features, has_baseline, paths.timeline)
            sources = [
                packed(training.touches, rows.waiting_touches),
                packed(training.conversions, rows.converting),
                *[packed(training.gaps, rows.waiting_gaps)] * has_baseline,
            ]
            layout = cls.layout(structure, features, training.glance)
            fit = estimate(sources, layout, settings.fit, for_intervals=cls.has_intervals)
            deviations = fit.deviations() if cls.has_intervals else None
            channels = summarise_channels(training.combinations, rows, fit.parameters, deviations)
        return cls(
            features=features,
            parameters=fit.parameters,
            deviations=[] if deviations is None else deviations.tolist(),
            channels=channels,
            report=fit.report,
        )

    @classmethod
    def layout(cls, structure: Structure, features: Features, glance: Glance) -> Layout:
        predictors = {"rate": touch_rate_predictor(features, glance, structure, cls.rate_link)}
        predictors |= delay_predictors(
            structure.family, glance.last_delays, features, structure.delay, structure.by_channel
        )
        return Layout(predictors | (_baseline_predictors(glance) if structure.has_baseline else {}))

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        _, parts = self.rows(timeline).crediting(conversions.rows).hazards(self.parameters)
        return Weights(*(hazard for hazard, _ in parts))

    def predict(self, paths: Paths, horizon_days: Sequence[int]) -> DataFrame:
        ahead = partial(self.rows(paths.timeline).ahead, self.parameters)
        return predict_from_sums(paths, list(self.features.columns), horizon_days, ahead)

    def tables(self) -> dict[str, pd.DataFrame]:
        effects = pd.DataFrame(self.channels)
        is_thin = ~effects["channel"].isin(self.features.timed_channels)
        return {"channel_effects": effects.assign(too_little_data=is_thin)}

    def rows(self, timeline: Timeline) -> HazardRows:
        has_baseline = "baseline" in self.parameters.layout.predictors
        return HazardRows(type(self).touch_hazard, self.features, has_baseline, timeline)


def touch_rate_predictor(
    features: Features, glance: Glance, structure: Structure, link: Link
) -> Predictor:
    rate = (1 - _USUAL_ORGANIC_SHARE) * glance.last_delays.count / glance.touches
    return rate_predictor(rate, link, features, structure.rate)


def _baseline_predictors(glance: Glance) -> dict[str, Predictor]:
    """Buyers and other users each have their own.

    The fade's prior is wide, or a baseline that does not fade is made to, and predictions fall
    short. An id seen only once may fade faster. Where id lives are uneven, ads would otherwise
    be credited for the mere fact that an id with several touches is still alive.
    """
    rate = _USUAL_ORGANIC_SHARE * glance.last_delays.count / max(glance.gap_hours, 1)
    buyer, new = {"is_buyer": 2}, {"is_new": 2}
    return {
        "baseline": Predictor.around(rate, "log", 2.1, Effect(buyer, 2.1)),
        "fade": Predictor.around(
            _USUAL_FADE_HOURS, "log", 2.5, Effect(buyer, 0.7), Effect(new, 0.5)
        ),
    }
