"""NBDFM: a negative binomial number of conversions for each click, each after its own delay."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pmta_spark.errors import chosen
from pmta_spark.forecasting.training import ClickTraining, CountModel
from pmta_spark.likelihood.counts import negative_binomial
from pmta_spark.likelihood.layout import Parameters
from pmta_spark.models.base import Model
from pmta_spark.paths.features import Features

if TYPE_CHECKING:
    from pmta_spark.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Nbdfm(Model):
    name: ClassVar[str] = "nbdfm"
    features: Features
    parameters: Parameters
    dead_hours: float
    deviations: list[list[float]]
    """See `Fit.deviations`."""

    @classmethod
    def count_model(cls, settings: "Settings") -> CountModel:
        return CountModel(negative_binomial, settings.fit.delay, free_dispersion=True)

    @classmethod
    def fit(cls, paths: ClickTraining, settings: "Settings") -> "Nbdfm":
        fit = paths.fit(cls.count_model(settings))
        return cls(
            features=paths.features,
            parameters=fit.parameters,
            dead_hours=paths.dead_hours,
            deviations=fit.deviations().tolist(),
            report=fit.report,
        )


class NbdfmPaper(Nbdfm):
    """The slides' case: a geometric count, and exponential delays."""

    name = "nbdfm_paper"

    @classmethod
    def count_model(cls, settings: "Settings") -> CountModel:
        return CountModel(negative_binomial, "exponential")


FORECASTERS: dict[str, type[Nbdfm]] = {model.name: model for model in (Nbdfm, NbdfmPaper)}


def forecaster_named(name: str) -> type[Nbdfm]:
    return chosen(name, FORECASTERS, "forecasting model")
