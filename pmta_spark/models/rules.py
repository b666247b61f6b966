"""Rules: credit by a touch's place on its path, with nothing to learn."""

from typing import TYPE_CHECKING

from pmta_spark.models.base import Model, Weights
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline

if TYPE_CHECKING:
    from pmta_spark.settings import Settings


class LastTouch(Model):
    name = "last_touch"

    @classmethod
    def fit(cls, paths: Paths, settings: "Settings") -> Model:
        return cls()

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        return Weights((conversions.touches_after == 0).astype(float))
