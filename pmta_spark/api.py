"""The Python API. Each call leaves the SparkSession's settings as it found them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pyspark.sql import DataFrame, SparkSession

from pmta_spark.errors import ConvergenceError, PmtaError
from pmta_spark.lake.runs import PUBLISH, Results, open_results
from pmta_spark.session import start_session
from pmta_spark.settings import Settings, load_settings
from pmta_spark.settings.loading import read_config
from pmta_spark.simulation import logs
from pmta_spark.stages.forecast import BACKTEST, FORECAST, execute_forecast
from pmta_spark.stages.planning import STAGES, WHOLE_RUN
from pmta_spark.stages.runner import execute
from pmta_spark.stages.simulate import campaign_of

__all__ = ["ConvergenceError", "PmtaError", "Results", "Settings", "open_results", "start_session"]

Path: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = DataFrame | Path
"""A DataFrame, or a file, folder, glob or catalog table."""
Options: TypeAlias = Settings | Mapping[str, Any] | Path
"""Settings, a mapping with nested or dotted keys, or a YAML file."""


def run(
    spark: SparkSession,
    exposures: Table | None = None,
    conversions: Table | None = None,
    *,
    views: Table | None = None,
    clicks: Table | None = None,
    path_table: Table | None = None,
    spend: Table | None = None,
    output: Path | None = None,
    settings: Options | None = None,
    stages: Sequence[str] = WHOLE_RUN,
) -> Results:
    """Run the attribution job, or some of its stages, and publish the results under `output`."""
    if not stages or not set(stages) <= {*STAGES, PUBLISH}:
        raise PmtaError(f"`stages` takes a list of: {', '.join(STAGES)}, {PUBLISH}.")
    resolved, frames = _resolve(
        settings,
        exposures=exposures,
        views=views,
        clicks=clicks,
        path_table=path_table,
        spend=spend,
        conversions=conversions,
        output=output,
    )
    return execute(lambda plan: spark, resolved, stages, frames)


def forecast(
    spark: SparkSession,
    clicks: Table | None = None,
    conversions: Table | None = None,
    *,
    output: Path | None = None,
    settings: Options | None = None,
) -> Results:
    """Forecast each click's conversions. With a saved `model`, fresh clicks need no conversions."""
    resolved, frames = _resolve(settings, clicks=clicks, conversions=conversions, output=output)
    return execute_forecast(lambda: spark, resolved, FORECAST, frames)


def backtest(
    spark: SparkSession,
    clicks: Table | None = None,
    conversions: Table | None = None,
    *,
    output: Path | None = None,
    settings: Options | None = None,
) -> Results:
    """Compare the forecast models and their competitors on days whose answer is known."""
    resolved, frames = _resolve(settings, clicks=clicks, conversions=conversions, output=output)
    return execute_forecast(lambda: spark, resolved, BACKTEST, frames)


def simulate(
    spark: SparkSession,
    preset: str = "demo",
    *,
    variant: str = "B",
    rows: int | None = None,
    seed: int = 0,
    **campaign: Any,
) -> tuple[DataFrame, DataFrame]:
    """A simulated campaign's exposures, and its conversions with their `true_channel`."""
    chosen = {
        "preset": preset,
        "variant": variant,
        "rows": rows,
        "seed": seed,
        "campaign": campaign,
    }
    return logs.simulate(spark, campaign_of(load_settings({"simulation": chosen})), seed)


def _resolve(
    options: Options | None, **given: Table | None
) -> tuple[Settings, dict[str, DataFrame]]:
    if isinstance(options, Settings):
        options = options.explicit()
    elif isinstance(options, str | os.PathLike):
        options = read_config(os.fspath(options))
    located: dict[str, str | None] = {}
    frames = {}
    for name, table in given.items():
        if isinstance(table, str | os.PathLike):
            located[name] = os.fspath(table)
        elif table is not None:
            located[f"{name}.path"], frames[name] = None, table
    return load_settings(options or {}, located), frames
