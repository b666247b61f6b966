"""Every model, by the name that users give it."""

from pmta_spark.errors import PmtaError, suggestion
from pmta_spark.models import pmta, rules
from pmta_spark.models.base import Model

MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (
        pmta.Pmta,
        rules.LastTouch,
    )
}


def model_named(name: str) -> type[Model]:
    if name not in MODELS:
        raise PmtaError(
            f"There is no model '{name}'.{suggestion(name, MODELS)} "
            f"The models are: {', '.join(MODELS)}."
        )
    return MODELS[name]
