"""The slides' comparison: train on some days, forecast the next day's fresh clicks, and repeat."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions as F

from pmta_spark.arrays import Floats
from pmta_spark.batches import map_pieces, numbers
from pmta_spark.errors import PmtaError
from pmta_spark.forecasting.nbdfm import FORECASTERS
from pmta_spark.forecasting.training import CountModel, click_training
from pmta_spark.likelihood.counts import arrived, bernoulli, negative_binomial, poisson
from pmta_spark.paths.clicks import ClickLog
from pmta_spark.paths.clock import Clock

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

_REPEATS = "dfm_poisson"
_COMPETITORS = {
    "dfm": CountModel(bernoulli, "exponential"),
    "logistic": CountModel(bernoulli),
    "poisson": CountModel(poisson),
    "negative_binomial": CountModel(negative_binomial, free_dispersion=True),
    # The slides call it a heuristic. Here: DFM's chance of a conversion, times 1 plus a Poisson
    # regression of the further conversions seen so far on clicks that have had one.
    _REPEATS: CountModel(poisson, target="repeats"),
    "oracle_logistic": CountModel(bernoulli, target="final"),
    "oracle_poisson": CountModel(poisson, target="final"),
    "oracle_negative_binomial": CountModel(negative_binomial, free_dispersion=True, target="final"),
}


@dataclass(frozen=True)
class Round:
    train_from: datetime
    test_from: datetime
    test_to: datetime


def rounds(
    log: ClickLog, first_click: datetime, last_click: datetime, settings: "Settings"
) -> list[Round]:
    """The latest test days whose window has closed, and that have a whole training period."""
    timeline, plan = log.timeline, settings.backtest
    days = Clock("day", timeline.clock.zone)
    closed = days.days_before(days.floor(timeline.as_of), ceil(timeline.lookback_days))
    start, end = days.floor(first_click), min(closed, days.end_of_tick(last_click))
    planned = [
        Round(*(days.days_before(end, back + offset) for offset in (plan.train_days + 1, 1, 0)))
        for back in reversed(range(plan.test_days))
    ]
    possible = [round_ for round_ in planned if round_.train_from >= start]
    if not possible:
        needed = plan.train_days + 1 + ceil(timeline.lookback_days)
        raise PmtaError(
            f"A backtest needs {needed} days: {plan.train_days} to train on, one to test, and its "
            f"window of {timeline.lookback_days:g}. This log has {(timeline.as_of - start).days}. "
            "Shorten backtest.train_days or forecast.window_days."
        )
    return possible


def play(log: ClickLog, round_: Round, settings: "Settings") -> pd.DataFrame:
    """A row per model: the test day's `clicks`, `actual`, `forecast` and `squared_error`."""
    models = {
        name: model.count_model(settings) for name, model in FORECASTERS.items()
    } | _COMPETITORS
    past = log.between(round_.train_from, round_.test_from)
    with click_training(past, round_.test_from, settings, with_final=True) as training:
        features = training.features
        fitted = {name: training.fit(model).parameters for name, model in models.items()}
    window = replace(log, dead_hours=training.dead_hours).window_hours

    def expectations(rows: pa.RecordBatch) -> Iterator[Floats]:
        design, means = features.design(rows), {}
        for name, parameters in fitted.items():
            values = parameters.at(design)
            means[name] = values["rate"] * arrived(values, np.full(rows.num_rows, window))[0]
            yield means["dfm"] * (1 + means[name]) if name == _REPEATS else means[name]

    def score(rows: pa.RecordBatch) -> pa.RecordBatch:
        actual, forecast = numbers(rows["final"]), np.array(list(expectations(rows)))
        sums = {
            "clicks": np.full(len(fitted), float(len(actual))),
            "actual": np.full(len(fitted), float(actual.sum())),
            "forecast": forecast.sum(axis=1),
            "squared_error": ((actual - forecast) ** 2).sum(axis=1),
        }
        return pa.RecordBatch.from_pydict({"model": list(fitted)} | sums)

    amounts = ("clicks", "actual", "forecast", "squared_error")
    test = log.between(round_.test_from, round_.test_to).counted(log.timeline.as_of)
    schema = ", ".join(["model string", *(f"{name} double" for name in amounts)])
    sums = map_pieces(test.select(*features.columns, "final"), score, schema).groupBy("model")
    return sums.agg(*(F.sum(name).alias(name) for name in amounts)).toPandas()


def scoreboard(played: pd.DataFrame) -> pd.DataFrame:
    """Over all test days, best first. `gap_closed` is from DFM's error to the best oracle's."""
    sums = played.groupby("model")[["clicks", "actual", "forecast", "squared_error"]].sum()
    mse = sums["squared_error"] / sums["clicks"]
    best_oracle = mse[mse.index.str.startswith("oracle")].min()
    board = {
        "mse": mse,
        "calibration": sums["actual"] / sums["forecast"],
        "gap_closed": (mse["dfm"] - mse) / (mse["dfm"] - best_oracle)
        if mse["dfm"] > best_oracle
        else np.nan,
        "test_days": played.groupby("model").size(),
        "clicks": sums["clicks"].astype(int),
        "conversions": sums["actual"].astype(int),
    }
    return pd.DataFrame(board).sort_values("mse").reset_index()
