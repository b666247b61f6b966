"""Cut the log at a date, fit on what came before, and score held-out users on what came after."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import stacked
from pmta_spark.errors import PmtaError
from pmta_spark.evaluation import scores
from pmta_spark.evaluation.delay_curves import held_out_likelihoods
from pmta_spark.evaluation.ongoing import recalibrations, with_ongoing
from pmta_spark.evaluation.outcomes import next_conversions, tally
from pmta_spark.lake.manifest import Attempt
from pmta_spark.models.base import PredictingModel
from pmta_spark.models.registry import MODELS, model_named
from pmta_spark.models.saved import SavedModels
from pmta_spark.paths.table import Paths
from pmta_spark.settings import Settings
from pmta_spark.stages.context import Context, Stage, Workspace
from pmta_spark.stages.log import read_log
from pmta_spark.stages.sessionize import write_paths

log = logging.getLogger(__name__)


def _work(context: Context, attempt: Attempt) -> None:
    settings, whole = context.settings, context.timed_paths("evaluate")
    if settings.since and settings.model:
        raise PmtaError(
            "This run read only a few days, to score them. Give evaluate the whole log."
        )
    names = _predicting_models(settings)
    cutoff, horizons = _cutoff_and_horizons(whole, settings)

    # Read afresh, so that not even the tick, or who counts as a bot, can know of later rows.
    before = settings.model_copy(update={"as_of": cutoff})
    with attempt.step("cut the log"):
        earlier = read_log(Workspace(context.spark, before, context.frames, context.cleanup))
    scored, fitted_on = write_paths(attempt, earlier, "_at_cutoff")
    attempt.manifest.details["timeline"] = earlier.timeline.to_json()

    fold = F.pmod(F.xxhash64("user_id", F.lit("fold")), settings.evaluate.folds)
    predictions, delay_scores = [], []
    for number in range(settings.evaluate.folds):
        with (
            replace(fitted_on, events=fitted_on.events.where(fold != number)) as train,
            replace(scored, events=scored.events.where(fold != number)) as past,
            replace(scored, events=scored.events.where(fold == number)) as test,
        ):
            models = {}
            for name in names:
                with attempt.step(f"fold {number + 1}, {name}"):
                    models[name] = model_named(name).fit(train, settings)
            attempt.write_file(
                f"fold-{number + 1}.json", SavedModels(models, train.timeline, {}).dumps()
            )
            predictions.append(_predict(list(models.values()), past, test, horizons, number + 1))
            if settings.evaluate.delay_curves:
                with attempt.step(f"fold {number + 1}, delay curves"):
                    curves = held_out_likelihoods(train, test, settings)
                    delay_scores += [{"model": curve, "value": value} for curve, value in curves]

    stored = attempt.write_table("held_out_predictions", stacked(predictions))
    following = next_conversions(whole.conversions, whole.timeline, earlier.timeline.as_of)
    outcomes = stored.join(following, "user_id", "left").withColumn("weight", F.lit(1.0))
    figures = _figures(outcomes, settings.evaluate.top_n)
    figures += [{"metric": "delay_log_likelihood", **score} for score in delay_scores]
    table = scores.over_folds(pd.DataFrame(figures), "model", "horizon_days")
    attempt.write_small_table("evaluation", table.astype({"horizon_days": "Int32"}))


def _predicting_models(settings: Settings) -> list[str]:
    predicting = [name for name, model in MODELS.items() if issubclass(model, PredictingModel)]
    names = [
        name
        for name in settings.evaluate.models or predicting
        if model_named(name).name in predicting
    ]
    if not names:
        raise PmtaError(
            f"None of those models predicts. Those that do are: {', '.join(predicting)}."
        )
    return names


def _cutoff_and_horizons(whole: Paths, settings: Settings) -> tuple[datetime, list[int]]:
    """A horizon that runs past the log's end is never scored as if it had finished."""
    as_of, clock = whole.timeline.as_of, whole.timeline.clock
    given = settings.moment(settings.evaluate.cutoff)
    cutoff = clock.floor(given) if given else clock.days_before(as_of, max(settings.horizon_days))
    horizons = [days for days in settings.horizon_days if cutoff <= clock.days_before(as_of, days)]
    first = whole.events.agg(F.min(F.unix_seconds("timestamp"))).collect()[0][0]
    if not horizons or cutoff.timestamp() <= first:
        raise PmtaError(
            f"The cut-off, {cutoff:%Y-%m-%d %H:%M} UTC, must leave events before it and a whole "
            f"horizon after it. The log ends at {as_of:%Y-%m-%d %H:%M}. Set evaluate.cutoff, or "
            "shorter horizon_days."
        )
    if len(horizons) < len(settings.horizon_days):
        log.info("evaluate: only horizons of %s days end within the log", horizons)
    return cutoff, horizons


def _predict(
    models: Sequence[Any], past: Paths, test: Paths, horizons: list[int], fold: int
) -> DataFrame:
    """As in a run, only the first model is recalibrated for a campaign that goes on."""
    tables = [
        with_ongoing(
            model.predict(test, horizons),
            recalibrations(model, past, horizons) if model is models[0] else {},
        ).withColumns({"model": F.lit(model.name), "fold": F.lit(fold)})
        for model in models
    ]
    return stacked(tables)


def _figures(outcomes: DataFrame, top_n: Sequence[int]) -> list[dict[str, Any]]:
    figures = [
        {"model": model, "horizon_days": days, **score}
        for (model, days), groups in tally(outcomes, "model", "fold").groupby(
            ["model", "horizon_days"]
        )
        for score in scores.fold_scores(groups, top_n)
    ]
    if not figures:
        raise PmtaError(
            "Too few of the users known at the cut-off converted after it to score any fold. "
            "Set another evaluate.cutoff, or fewer evaluate.folds."
        )
    ongoing = outcomes.withColumn("probability", F.col("probability_ongoing")).dropna(
        subset="probability"
    )
    for (model, days, _), groups in tally(ongoing, "model", "fold").groupby(
        ["model", "horizon_days", "fold"]
    ):
        value = scores.calibration(groups)
        figures.append(
            {"model": model, "horizon_days": days, "metric": "calibration_ongoing", "value": value}
        )
    return figures


EVALUATE = Stage(
    "evaluate", _work, ("sessionize",), ("evaluate", "horizon_days", "features", "fit")
)
