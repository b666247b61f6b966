"""The forecast job, and its backtest. Each is one stage."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from zoneinfo import ZoneInfo

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pmta_spark.cluster import UNMEASURED_BATCHES, configured
from pmta_spark.errors import PmtaError
from pmta_spark.forecasting import backtest
from pmta_spark.forecasting.forecasts import daily_sums, forecasts, totals
from pmta_spark.forecasting.nbdfm import Nbdfm, forecaster_named
from pmta_spark.forecasting.training import click_training
from pmta_spark.lake.manifest import Attempt, fresh_name
from pmta_spark.lake.reading import bad_files_explained
from pmta_spark.lake.runs import MODEL_FILE, Results
from pmta_spark.models.base import Model
from pmta_spark.models.saved import SavedModels
from pmta_spark.names import NOT_SET
from pmta_spark.paths.clicks import ClickLog
from pmta_spark.paths.features import Category
from pmta_spark.session import borrowed
from pmta_spark.settings import Settings, load_settings
from pmta_spark.stages.accounting import account, nothing_usable
from pmta_spark.stages.click_log import ClickInputs, read_clicks
from pmta_spark.stages.context import Context, Stage
from pmta_spark.stages.given_model import adopt_model
from pmta_spark.stages.planning import output_of
from pmta_spark.stages.runner import publish, run_stage

log = logging.getLogger(__name__)

_SHARED_WITH_SCORING = {"timezone", "features", "forecast", "models"}


def execute_forecast(
    session: Callable[[], SparkSession],
    settings: Settings,
    stage: Stage,
    frames: Mapping[str, DataFrame] | None = None,
) -> Results:
    output, run_id = output_of(settings), settings.run_id or fresh_name()
    if settings.since or settings.hold or settings.catalog:
        raise PmtaError("since, hold and catalog are settings of attribution, not of forecasts.")
    settings, given_model = adopt_model(settings, "forecast", forecaster_named)
    settings = load_settings({"models": [Nbdfm.name]}, settings.explicit())
    for name in settings.models:
        forecaster_named(name)
    spark = session()
    with borrowed(spark, settings.timezone), ExitStack() as cleanup, bad_files_explained():
        cleanup.enter_context(configured(spark, UNMEASURED_BATCHES))
        context = Context(spark, settings, frames or {}, cleanup, output, given_model)
        manifest = run_stage(context, run_id, stage)
    return publish(output, [manifest], settings, stage.name, is_whole=True)


def _read(
    context: Context, attempt: Attempt, needs_conversions: bool
) -> tuple[ClickInputs, ClickLog]:
    with attempt.step("read and join"):
        inputs = read_clicks(context, needs_conversions, _stand_ins(context.given_model))
    account(context, attempt, inputs.intakes)
    if inputs.log is None:
        raise nothing_usable("clicks", inputs.intakes[:1])
    attempt.manifest.as_of = inputs.log.timeline.as_of.isoformat()
    attempt.manifest.details["timeline"] = inputs.log.timeline.to_json()
    return inputs, inputs.log


def _stand_ins(saved: SavedModels | None) -> dict[str, str]:
    """For columns that the clicks may lack. A model that knows channels must be told them."""
    if saved is None:
        return {"channel": NOT_SET}
    channels = [
        m.features.columns["channel"] for m in saved.models.values() if isinstance(m, Nbdfm)
    ]
    is_blind = all(isinstance(c, Category) and c.levels == [NOT_SET] for c in channels)
    return ({"channel": NOT_SET} if is_blind else {}) | (
        {"kind": "click"} if "kind" in saved.columns else {}
    )


def _forecast(context: Context, attempt: Attempt) -> None:
    settings, saved = context.settings, context.given_model
    _, clicks = _read(context, attempt, needs_conversions=saved is None)
    if saved is None:
        timeline = clicks.timeline
        with attempt.step("fit"), click_training(clicks, timeline.as_of, settings) as training:
            models: dict[str, Model] = {
                n: forecaster_named(n).fit(training, settings) for n in settings.models
            }
        saved = SavedModels(
            models, timeline, settings.model_dump(mode="json", include=_SHARED_WITH_SCORING)
        )
    attempt.write_file(MODEL_FILE, saved.dumps())
    attempt.manifest.details["models"] = {name: m.report for name, m in saved.models.items()}

    model = saved.chosen(settings.models)[0]
    assert isinstance(model, Nbdfm)
    clicks = replace(clicks, dead_hours=model.dead_hours)
    stored = attempt.write_table("forecasts", forecasts(clicks, model))
    sums = context.cache(daily_sums(stored, clicks, model))
    by_date = totals(sums, ["date", "channel"]).coalesce(1).sortWithinPartitions("date", "channel")
    attempt.write_table("forecast_by_date", by_date)
    by_channel = totals(sums, ["channel"]).coalesce(1)
    attempt.write_table(
        "forecast_by_channel", by_channel.sortWithinPartitions(F.desc("expected_total"), "channel")
    )
    attempt.write_table("forecast_total", totals(sums, []))


def _backtest(context: Context, attempt: Attempt) -> None:
    inputs, clicks = _read(context, attempt, needs_conversions=True)
    days = inputs.intakes[0].profile.days
    rounds = backtest.rounds(clicks, days[0].first, days[-1].last, context.settings)
    if len(rounds) < context.settings.backtest.test_days:
        log.info(
            "backtest: only %d test days have a closed window and a training period", len(rounds)
        )
    # Every round reads them twice, and they may have come from slow text.
    period = clicks.between(rounds[0].train_from, rounds[-1].test_to)
    period = replace(period, clicks=context.cache(period.clicks))
    played = []
    for round_ in rounds:
        date = round_.test_from.astimezone(ZoneInfo(clicks.timeline.clock.zone)).date()
        with attempt.step(f"test day {date}"):
            played.append(backtest.play(period, round_, context.settings).assign(date=date))
    by_date = pd.concat([day for day in played if len(day)] or played, ignore_index=True)
    if by_date.empty:
        raise PmtaError("The test days have no clicks. Set --as-of to a busier time.")
    for name, table in (("backtest_by_date", by_date), ("backtest", backtest.scoreboard(by_date))):
        attempt.write_small_table(name, table)


FORECAST = Stage("forecast", _forecast, (), (), reads=("clicks", "conversions", "model"))
BACKTEST = Stage("backtest", _backtest, (), (), reads=("clicks", "conversions"))
