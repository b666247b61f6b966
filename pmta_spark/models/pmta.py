"""PMTA with its exact likelihood. `docs/model.md` has the maths."""

from typing import TYPE_CHECKING

from pmta_spark.models.hazard_model import HazardModel, Structure
from pmta_spark.paths.table import Paths

if TYPE_CHECKING:
    from pmta_spark.settings import Settings


class Pmta(HazardModel):
    name = "pmta"
    has_intervals = True

    @classmethod
    def structure(cls, paths: Paths, settings: "Settings") -> Structure:
        rate, delay = settings.features.used_in(paths.touch_columns)
        by_channel = settings.features.delay_by_channel
        return Structure(settings.fit.delay, settings.fit.baseline, rate, delay, by_channel)
