"""The interface of a model. Instances travel to the workers, so they hold plain data only."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from pyspark.sql import DataFrame

from pmta_spark.arrays import Floats
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline

if TYPE_CHECKING:
    from pmta_spark.settings import Settings


@dataclass(frozen=True)
class Weights:
    """Claims on conversions, in any unit. Each conversion is shared in proportion to them."""

    touches: Floats
    baseline: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    name: ClassVar[str]
    report: dict[str, Any] = field(default_factory=dict)
    """How the fit went."""

    @classmethod
    @abstractmethod
    def fit(cls, paths: Paths, settings: "Settings") -> "Model": ...

    @abstractmethod
    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        """Weigh the causes of some rows of `Paths.conversions`."""

    def predict(self, paths: Paths, horizon_days: Sequence[int]) -> DataFrame | None:
        """user_id, horizon_days and probability, if this model predicts."""
        return None

    def channel_effects(self) -> pd.DataFrame | None:
        """What the model says of each channel, if it has a rate and a delay for each."""
        return None

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Model":
        return cls(**saved)
