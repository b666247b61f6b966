"""The stages that read `paths`: fit, predict and attribute."""

from dataclasses import asdict
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import UNMEASURED_BATCHES, configured
from pmta_spark.errors import PmtaError
from pmta_spark.evaluation.ongoing import recalibrations, with_ongoing
from pmta_spark.lake.manifest import Attempt
from pmta_spark.models.base import ChannelModel, PathModel, PredictingModel
from pmta_spark.models.credit import channel_totals, roll_up, touch_credit
from pmta_spark.models.registry import model_named
from pmta_spark.models.saved import MODEL_FILE, SavedModels
from pmta_spark.paths.source import PathSource
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import instant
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
    _require_columns(paths, saved.columns if saved else settings.features.named)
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
                rows = context.spark.createDataFrame(table.assign(model=model.name))
                attempt.write_table(name, rows.coalesce(1))


def _predict(context: Context, attempt: Attempt) -> None:
    """With the first model that predicts, so that each user has one row for each horizon."""
    paths, horizons = context.paths, context.settings.horizon_days
    models = context.fitted.chosen(context.settings.models)
    model = next((model for model in models if isinstance(model, PredictingModel)), None)
    if model is None or not isinstance(paths, Paths):
        return
    with configured(context.spark, UNMEASURED_BATCHES):
        with attempt.step("recalibrate"):
            lines = recalibrations(model, paths, horizons)
        attempt.write_table("predictions", with_ongoing(model.predict(paths, horizons), lines))
    recalibrated = {days: asdict(line) for days, line in lines.items()}
    attempt.manifest.details = {"model": model.name, "recalibration": recalibrated}


def _attribute(context: Context, attempt: Attempt) -> None:
    settings, paths = context.settings, context.paths
    _require_columns(paths, settings.roll_up)
    reported = paths.conversions
    if start := settings.moment(settings.report_from):
        reported = reported.where(F.col("conversion_time") >= instant(start))
    if end := settings.moment(settings.report_to):
        reported = reported.where(F.col("conversion_time") < instant(end))

    models = context.fitted.chosen(settings.models)
    by_channel = [channel_totals(reported, m) for m in models if isinstance(m, ChannelModel)]
    if by_touch := [model for model in models if isinstance(model, PathModel)]:
        credit = attempt.write_table("touch_credit", touch_credit(reported, paths, by_touch))
        by_channel.append(credit.select("model", "channel", "credit", "value"))
        for name in settings.roll_up:
            # Credit that no touch earned keeps its label, whatever the column.
            labelled = credit.withColumn(name, F.coalesce(name, "channel"))
            _write_totals(attempt, f"credit_by_{name}", labelled, name)
        if isinstance(paths, Paths):
            dated = credit.withColumn("date", F.to_date("conversion_time"))
            _write_totals(attempt, "credit_by_date", dated, "date", "channel")
    _write_totals(attempt, "channel_credit", reduce(lambda a, b: a.union(b), by_channel), "channel")


def _write_totals(attempt: Attempt, table: str, credit: DataFrame, *keys: str) -> None:
    totals = roll_up(credit, *keys).coalesce(1)
    attempt.write_table(
        table, totals.sortWithinPartitions("model", *keys[:-1], F.desc("conversions"), keys[-1])
    )


def _require_columns(paths: PathSource, names: list[str]) -> None:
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
)
PREDICT = Stage("predict", _predict, ("sessionize", "fit"), ("horizon_days",))
ATTRIBUTE = Stage("attribute", _attribute, ("sessionize", "fit"), ("from", "to", "roll_up"))
