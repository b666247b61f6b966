"""Rules: credit by a touch's place on its path, with nothing to learn."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmta_spark.batches import numbers
from pmta_spark.errors import PmtaError
from pmta_spark.models.base import Model, PathModel, Weights
from pmta_spark.names import DAY_HOURS
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.source import PathSource
from pmta_spark.paths.timeline import Timeline

if TYPE_CHECKING:
    from pmta_spark.settings import Settings


class Rule(PathModel):
    needs_times: ClassVar[bool] = False

    @classmethod
    def fit(cls, paths: PathSource, settings: "Settings") -> Model:
        return cls()


class LastTouch(Rule):
    name = "last_touch"

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        return Weights((conversions.touches_after == 0).astype(float))


class FirstTouch(Rule):
    name = "first_touch"

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        return Weights((conversions.touches_before == 0).astype(float))


class Linear(Rule):
    name = "linear"

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        return Weights(np.ones(conversions.touches.num_rows))


@dataclass(frozen=True, kw_only=True)
class TimeDecay(Rule):
    name = "time_decay"
    needs_times = True
    half_life_days: float

    @classmethod
    def fit(cls, paths: PathSource, settings: "Settings") -> Model:
        return cls(half_life_days=settings.time_decay.half_life_days)

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        # From the last touch, so that a short half-life cannot make every weight underflow.
        delay = conversions.delay_hours
        older = delay - delay[np.arange(len(delay)) + conversions.touches_after]
        return Weights(np.exp2(-older / (self.half_life_days * DAY_HOURS)))


@dataclass(frozen=True, kw_only=True)
class PositionBased(Rule):
    name = "position_based"
    weights: list[float]
    """Of the first touch, of all those between, and of the last."""

    @classmethod
    def fit(cls, paths: PathSource, settings: "Settings") -> Model:
        return cls(weights=list(settings.position_based.weights))

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        first, middle, last = self.weights
        before, after = conversions.touches_before, conversions.touches_after
        between = middle / np.maximum(before + after - 1, 1)
        return Weights(np.select([before == 0, after == 0], [first, last], between))


@dataclass(frozen=True, kw_only=True)
class LastNonDirect(Rule):
    name: ClassVar[str] = "last_non_direct"
    direct: list[str]

    @classmethod
    def fit(cls, paths: PathSource, settings: "Settings") -> Model:
        return cls(direct=_required(cls.name, "direct", settings.channels.direct))

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        preference = self._preference(conversions)
        best = np.zeros(len(conversions), np.int64)
        rank = preference * len(preference) + np.arange(len(preference))
        np.maximum.at(best, conversions.row_of_touch, rank)
        return Weights((rank == best[conversions.row_of_touch]).astype(float))

    def _preference(self, conversions: Journeys) -> np.ndarray:
        """All credit goes to the last of the touches that are preferred most."""
        return (~_is_on(conversions, self.direct)).astype(np.int64)


@dataclass(frozen=True, kw_only=True)
class LastPaidSearch(LastNonDirect):
    name = "last_paid_search"
    search: list[str]

    @classmethod
    def fit(cls, paths: PathSource, settings: "Settings") -> Model:
        search = _required(cls.name, "search", settings.channels.search)
        return cls(direct=settings.channels.direct, search=search)

    def _preference(self, conversions: Journeys) -> np.ndarray:
        is_search_click = _is_on(conversions, self.search)
        if "kind" in conversions.touches.schema.names:
            is_search_click &= numbers(pc.equal(conversions.touches["kind"], "click"))
        return np.where(is_search_click, 2, super()._preference(conversions))


def _is_on(conversions: Journeys, channels: list[str]) -> np.ndarray:
    return numbers(pc.is_in(conversions.touches["channel"], pa.array(channels, pa.string())))


def _required(model: str, setting: str, channels: list[str]) -> list[str]:
    if not channels:
        raise PmtaError(f"{model} needs to know the {setting} channels. Set channels.{setting}.")
    return channels
