"""Every model, by the name that users give it."""

from pmta_spark.errors import chosen
from pmta_spark.models import (
    hazard_baselines,
    logistic_regression,
    markov,
    pmta,
    pmta_paper,
    rules,
    shapley,
    simple_probability,
)
from pmta_spark.models.base import Model

_ALL: tuple[type[Model], ...] = (
    pmta.Pmta,
    pmta_paper.PmtaPaper,
    hazard_baselines.AdditiveHazard,
    hazard_baselines.TimeAware,
    simple_probability.SimpleProbability,
    logistic_regression.LogisticRegression,
    markov.Markov,
    shapley.Shapley,
    rules.LastTouch,
    rules.FirstTouch,
    rules.Linear,
    rules.TimeDecay,
    rules.PositionBased,
    rules.LastNonDirect,
    rules.LastPaidSearch,
)
MODELS = {model.name: model for model in _ALL}


def model_named(name: str) -> type[Model]:
    return chosen(name, MODELS, "attribution model")
