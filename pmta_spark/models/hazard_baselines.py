"""The paper's two baselines that are survival models too."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.likelihood import hazards
from pmta_spark.models.base import Model, Weights
from pmta_spark.models.hazard_model import HazardModel, Structure
from pmta_spark.models.rules import LastTouch
from pmta_spark.names import HOUR_SECONDS
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline

if TYPE_CHECKING:
    from pmta_spark.settings import Settings


class AdditiveHazard(HazardModel):
    """Zhang, Wei and Ren: H(d) = β (1 − exp(−ω d)) by channel. The scale is 1 / ω."""

    name = "additive_hazard"
    touch_hazard = hazards.additive
    rate_link = "log"

    @classmethod
    def structure(cls, paths: Paths, settings: "Settings") -> Structure:
        return Structure("exponential", has_baseline=False)


class TimeAware(HazardModel):
    """Chapelle's delayed feedback model on each path's last touch, which gets all the credit."""

    name = "time_aware"

    @classmethod
    def structure(cls, paths: Paths, settings: "Settings") -> Structure:
        return Structure("exponential", False, *settings.features.used_in(paths.touch_columns))

    @classmethod
    def fit(cls, paths: Paths, settings: "Settings") -> Model:
        return super().fit(_LastTouches.of(paths), settings)

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        return LastTouch().weigh(conversions, timeline)

    def predict(self, paths: Paths, horizon_days: Sequence[int]) -> DataFrame:
        return super().predict(_LastTouches.of(paths), horizon_days)


@dataclass(frozen=True, kw_only=True)
class _LastTouches(Paths):
    """The same paths, as if each had only its last touch."""

    whole: Paths

    @classmethod
    def of(cls, paths: Paths) -> "_LastTouches":
        return cls(paths.events, paths.timeline, whole=paths)

    @cached_property
    def conversions(self) -> DataFrame:
        return self.whole.conversions.withColumn("touches", F.slice("touches", -1, 1))

    @property
    def touches(self) -> DataFrame:
        waited = self.timeline.waited_hours(F.col("delay_hours") * HOUR_SECONDS)
        converted = self.conversions.select("user_id", F.inline("touches")).withColumns(
            {"timestamp": F.col("touch_time"), "at_risk_hours": waited, "converted": F.lit(True)}
        )
        columns = ["user_id", "timestamp", "at_risk_hours", "converted", *self.touch_columns]
        return (
            self.whole.touches.where("is_latest").select(columns).union(converted.select(columns))
        )

    @property
    def recent(self) -> DataFrame:
        return self.whole.recent.where("is_latest")
