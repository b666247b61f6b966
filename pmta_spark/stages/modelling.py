"""The stages that fit the models, and predict with them."""

from dataclasses import asdict
from datetime import timedelta
from math import inf

from pmta_spark.cluster import UNMEASURED_BATCHES, configured
from pmta_spark.errors import PmtaError
from pmta_spark.evaluation.ongoing import recalibrations, with_ongoing
from pmta_spark.lake.manifest import Attempt
from pmta_spark.lake.runs import MODEL_FILE
from pmta_spark.models.base import PredictingModel
from pmta_spark.models.registry import model_named
from pmta_spark.models.saved import SavedModels
from pmta_spark.paths.source import PathSource
from pmta_spark.paths.table import Paths
from pmta_spark.stages.context import Context, Stage

_SHARED_WITH_SCORING = {
    "timezone",
    "lookback_days",
    "max_touches",
    "features",
    "channels",
    "models",
}


def _fit(context: Context, attempt: Attempt) -> None:
    settings, paths = context.settings, context.fitting_paths
    saved = context.given_model
    require_columns(paths, saved.columns if saved else settings.features.named)
    if saved is None:
        models = {}
        for name in settings.models:
            with attempt.step(name):
                models[name] = model_named(name).fit(paths, settings)
        shared = settings.model_dump(mode="json", include=_SHARED_WITH_SCORING)
        saved = SavedModels(models, paths.timeline, shared)
    attempt.write_file(MODEL_FILE, saved.dumps())
    attempt.manifest.details["fitted_as_of"] = saved.timeline.as_of.isoformat()
    attempt.manifest.details["models"] = {name: m.report for name, m in saved.models.items()}

    for model in saved.chosen(settings.models):
        for name, table in model.tables().items():
            if name not in attempt.manifest.tables:  # The first model's, so a channel has one row.
                attempt.write_small_table(name, table.assign(model=model.name))


def _predict(context: Context, attempt: Attempt) -> None:
    """With the first model that predicts, so that each user has one row for each horizon."""
    paths, horizons = context.paths, context.settings.horizon_days
    model = next((model for model in context.models if isinstance(model, PredictingModel)), None)
    if model is None or not isinstance(paths, Paths):
        return
    with configured(context.spark, UNMEASURED_BATCHES):
        with attempt.step("recalibrate"):
            lines = recalibrations(model, paths, _with_history(context, horizons))
        attempt.write_table("predictions", with_ongoing(model.predict(paths, horizons), lines))
    recalibrated = {days: asdict(line) for days, line in lines.items()}
    attempt.manifest.details = {"model": model.name, "recalibration": recalibrated}


def _with_history(context: Context, horizons: list[int]) -> list[int]:
    """Where old exposures were not read, those that leave half a lookback to predict from."""
    start, timeline = context.settings.exposures_from, context.paths.timeline
    days_read = (timeline.as_of - start) / timedelta(days=1) if start else inf
    return [days for days in horizons if days + timeline.lookback_days / 2 <= days_read]


def require_columns(paths: PathSource, names: list[str]) -> None:
    for name in names:
        if name not in paths.touch_columns:
            raise PmtaError(
                f"The paths lack the column '{name}'. Name or map it, and sessionize again."
            )


FIT = Stage(
    "fit",
    _fit,
    ("sessionize",),
    (
        "model",
        "features",
        "fit",
        "channels",
        "time_decay",
        "position_based",
        "markov",
        "shapley",
        "logistic_regression",
    ),
    shaped_by=("models",),
    reads=("model",),
)
PREDICT = Stage(
    "predict", _predict, ("sessionize", "fit"), ("horizon_days",), shaped_by=("models",)
)
