"""Each touch converts with its channel's observed chance, whatever the time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from pmta_spark.arrays import Floats
from pmta_spark.models.base import Model, PredictingModel, Weights
from pmta_spark.models.prediction import predict_from_touches
from pmta_spark.models.sequence_sums import TouchCounts
from pmta_spark.paths.features import Features
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.source import PathSource
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

_ALMOST_CERTAIN = 1 - 1e-12


@dataclass(frozen=True, kw_only=True)
class SimpleProbability(PredictingModel):
    name = "simple_probability"
    needs_times = False
    features: Features
    chances: list[float]
    """By channel code: the share of its touches that lie on converting paths."""

    @classmethod
    def fit(cls, paths: PathSource, settings: "Settings") -> Model:
        chances = TouchCounts.of(cls.name, paths).converting_share()
        return cls(features=Features({"channel": paths.channels}), chances=chances.tolist())

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        return Weights(self._chance(conversions.touches))

    def predict(self, paths: Paths, horizon_days: Sequence[int]) -> DataFrame:
        """1 − Π (1 − q)."""
        return predict_from_touches(
            paths, horizon_days, lambda rows: -np.log1p(-self._chance(rows) * _ALMOST_CERTAIN)
        )

    def _chance(self, touches: pa.RecordBatch) -> Floats:
        return np.take(self.chances, self.features.channel_codes(touches))
