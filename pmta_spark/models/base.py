"""The interface of a model. Instances travel to the workers, so they hold plain data only."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from pyspark.sql import DataFrame

from pmta_spark.arrays import Floats
from pmta_spark.likelihood.layout import Parameters
from pmta_spark.paths.features import Features
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

_RICH_FIELDS = (Features, Parameters)


@dataclass(frozen=True)
class Weights:
    """Claims on conversions, in any unit. Each conversion is shared in proportion to them."""

    touches: Floats
    baseline: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A model's fields are what is saved of it."""

    name: ClassVar[str]
    needs_times: ClassVar[bool] = True
    """If so, `fit` is given `Paths`. If not, it may be given any `PathSource`."""
    report: dict[str, Any] = field(default_factory=dict)
    """How the fit went."""

    @classmethod
    @abstractmethod
    def fit(cls, paths: Any, settings: "Settings") -> "Model": ...

    def tables(self) -> dict[str, pd.DataFrame]:
        """Small tables of what the model learned, by name."""
        return {}

    def to_json(self) -> dict[str, Any]:
        values = {part.name: getattr(self, part.name) for part in fields(self)}
        return {k: v.to_json() if isinstance(v, _RICH_FIELDS) else v for k, v in values.items()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Model":
        rich = {
            part.name: kind for part in fields(cls) for kind in _RICH_FIELDS if part.type is kind
        }
        values: dict[str, Any] = {
            k: rich[k].from_json(v) if k in rich else v for k, v in saved.items()
        }
        return cls(**values)


class PathModel(Model):
    """Credits each conversion to the touches on its path."""

    @abstractmethod
    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        """Weigh the causes of some rows of `PathSource.conversions`."""


class PredictingModel(PathModel):
    @abstractmethod
    def predict(self, paths: Paths, horizon_days: Sequence[int]) -> DataFrame:
        """user_id, horizon_days and probability, for each user with an event in the lookback."""


class ChannelModel(Model):
    """Credits channels as a whole, and no particular touch."""

    @abstractmethod
    def channel_shares(self) -> pd.DataFrame:
        """`channel`, with its share of `conversions` and of `value`."""
