"""The stages that read `paths`: fit, predict and attribute."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import configured
from pmta_spark.errors import PmtaError
from pmta_spark.lake.manifest import Attempt
from pmta_spark.models.credit import roll_up, touch_credit
from pmta_spark.models.registry import model_named
from pmta_spark.models.saved import MODEL_FILE, SavedModels
from pmta_spark.paths.timeline import instant
from pmta_spark.stages.context import Context, Stage

# Spark 4 measures a batch after every row, which doubles the cost of sending it to Python.
# Flat rows need no limit but their count.
_UNMEASURED_BATCHES = {"spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1)}
_SHARED_WITH_SCORING = {"timezone", "lookback_days", "max_touches", "features", "models"}


def _fit(context: Context, attempt: Attempt) -> None:
    settings, paths = context.settings, context.paths
    for name in settings.features.named:
        if name not in paths.touch_columns:
            raise PmtaError(f"The paths lack the feature '{name}'. Sessionize again with it named.")
    saved = context.given_model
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

    # The first model that has them, so that each channel has one row.
    for model in saved.chosen(settings.models):
        if (effects := model.channel_effects()) is not None:
            table = context.spark.createDataFrame(effects.assign(model=model.name))
            attempt.write_table("channel_effects", table.coalesce(1))
            break


def _predict(context: Context, attempt: Attempt) -> None:
    # The first model that predicts, so that each user has one row for each horizon.
    for model in context.fitted.chosen(context.settings.models):
        predictions = model.predict(context.paths, context.settings.horizon_days)
        if predictions is not None:
            with configured(context.spark, _UNMEASURED_BATCHES):
                attempt.write_table("predictions", predictions)
            attempt.manifest.details["model"] = model.name
            break


def _attribute(context: Context, attempt: Attempt) -> None:
    settings, paths = context.settings, context.paths
    reported = paths.conversions
    if start := settings.moment(settings.report_from):
        reported = reported.where(F.col("conversion_time") >= instant(start))
    if end := settings.moment(settings.report_to):
        reported = reported.where(F.col("conversion_time") < instant(end))
    models = context.fitted.chosen(settings.models)
    credit = attempt.write_table("touch_credit", touch_credit(reported, paths, models))
    attempt.write_table("channel_credit", _for_reading(roll_up(credit, "channel")))


def _for_reading(totals: DataFrame) -> DataFrame:
    return totals.coalesce(1).sortWithinPartitions("model", F.desc("conversions"), "channel")


FIT = Stage("fit", _fit, ("sessionize",), ("model", "features", "fit"))
PREDICT = Stage("predict", _predict, ("sessionize", "fit"), ("horizon_days",))
ATTRIBUTE = Stage("attribute", _attribute, ("sessionize", "fit"), ("from", "to"))
