"""What each click has brought and should yet bring, and totals with intervals."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType
from scipy.stats import nbinom, norm

from pmta_spark.arrays import Floats
from pmta_spark.batches import map_pieces, numbers
from pmta_spark.forecasting.nbdfm import Nbdfm
from pmta_spark.forecasting.training import folded_clicks
from pmta_spark.likelihood.counts import still_to_come
from pmta_spark.likelihood.estimates import COVERAGE
from pmta_spark.likelihood.layout import Parameters
from pmta_spark.paths.clicks import ClickLog
from pmta_spark.paths.features import Bins

_NEGLIGIBLE = 1e-9


def forecasts(log: ClickLog, model: Nbdfm) -> DataFrame:
    """A row per click."""
    window, features, parameters = log.window_hours, model.features, model.parameters
    clicks = log.counted(log.timeline.as_of).withColumnRenamed("timestamp", "click_time")
    clicks = clicks.withColumn("observed", F.col("observed").cast("long"))
    kept = ["click_id", "click_time", "channel", "observed"]

    def score(rows: pa.RecordBatch) -> pa.RecordBatch:
        values = parameters.at(features.design(rows))
        remaining, _ = still_to_come(
            values, numbers(rows["observed"]), numbers(rows["hours"]), window
        )
        return _with_columns(rows, kept, expected_remaining=remaining)

    # A click whose window has closed need not go through Python.
    is_open = F.col("hours") < window
    needed = clicks.where(is_open).select(*dict.fromkeys([*kept, *features.columns, "hours"]))
    scored = map_pieces(needed, score, _schema(clicks, kept).add("expected_remaining", "double"))
    rows = scored.union(clicks.where(~is_open).select(*kept, F.lit(0.0)))
    return rows.withColumn("expected_total", F.col("observed") + F.col("expected_remaining"))


def daily_sums(stored: DataFrame, log: ClickLog, model: Nbdfm) -> DataFrame:
    """By channel and click date, the sums from which `totals` are made.

    The forecasts' own sums are exact. Their variance, and how far each draw of the parameters
    would shift them, come from folded rows.
    """
    window, features, names = log.window_hours, model.features, list(model.features.columns)
    parameters, deviations = model.parameters, np.array(model.deviations)
    bins = {
        name: feature for name, feature in features.columns.items() if isinstance(feature, Bins)
    }
    open_clicks = log.to_fold(log.timeline.as_of).where(F.col("hours") < window)
    rows = open_clicks.withColumn("date", F.to_date("timestamp"))
    draws = [f"shift_{number}" for number in range(len(deviations))]
    keys = ["channel", "date"]

    def spread(batch: pa.RecordBatch) -> pa.RecordBatch:
        design, weight = features.design(batch), numbers(batch["weight"])
        state = numbers(batch["observed"]), numbers(batch["hours"]), window
        mean, variance = still_to_come(parameters.at(design), *state)
        sums = {"variance": variance * weight}
        for name, deviation in zip(draws, deviations, strict=True):
            drawn = Parameters(parameters.layout, parameters.vector + deviation)
            sums[name] = (still_to_come(drawn.at(design), *state)[0] - mean) * weight
        table = pa.Table.from_batches([_with_columns(batch, keys, **sums)])
        summed = table.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in sums])
        return (
            summed.select([*keys, *(f"{name}_sum" for name in sums)])
            .combine_chunks()
            .to_batches()[0]
        )

    schema = _schema(rows, keys)
    for name in ("variance", *draws):
        schema.add(f"{name}_sum", "double")
    folded = folded_clicks(rows, names, bins, ["date", "observed"]).sortWithinPartitions(*names)
    exact = stored.groupBy("channel", F.to_date("click_time").alias("date")).agg(
        F.count("*").alias("clicks"),
        *(F.sum(name).alias(name) for name in ("observed", "expected_remaining")),
    )
    both = exact.unionByName(map_pieces(folded, spread, schema), allowMissingColumns=True)
    return _summed(both, keys)


def totals(sums: DataFrame, keys: Sequence[str]) -> DataFrame:
    """With an interval for the final count, which allows for chance and the parameters' error."""
    shifts = [name for name in sums.columns if name.startswith("shift_")]
    kept = [*keys, "clicks", "observed", "expected_remaining"]
    groups = _summed(sums, keys)

    def with_interval(rows: pa.RecordBatch) -> pa.RecordBatch:
        observed, remaining = numbers(rows["observed"]), numbers(rows["expected_remaining"])
        drawn = remaining + np.array([numbers(rows[name]) for name in shifts])
        low, high = observed + interval(remaining, numbers(rows["variance_sum"]), drawn)
        return _with_columns(
            rows, kept, expected_total=observed + remaining, total_low=low, total_high=high
        )

    schema = _schema(groups, kept)
    for name in ("expected_total", "total_low", "total_high"):
        schema.add(name, "double")
    return map_pieces(groups, with_interval, schema)


def interval(mean: Floats, variance: Floats, drawn_means: Floats) -> Floats:
    """The central `COVERAGE` of a count: 2 × rows.

    Chance makes it negative binomial with this mean and variance, and the parameters' error makes
    its mean log-normal. On each side, the two margins add in quadrature.
    """
    tails = np.array([[1 - COVERAGE], [1 + COVERAGE]]) / 2
    positive = np.maximum(mean, _NEGLIGIBLE)
    success = positive / np.maximum(variance, positive * 1.0001)
    by_chance = nbinom.ppf(tails, positive * success / (1 - success), success) - mean
    spread = np.sqrt(np.mean(np.log(np.maximum(drawn_means, _NEGLIGIBLE) / positive) ** 2, axis=0))
    by_error = mean * np.expm1(norm.ppf(tails) * spread)
    return np.maximum(mean + np.sign(tails - 0.5) * np.hypot(by_chance, by_error), 0)


def _summed(rows: DataFrame, keys: Sequence[str]) -> DataFrame:
    amounts = [name for name in rows.columns if name not in ("channel", "date")]
    return rows.groupBy(*keys).agg(
        *(F.coalesce(F.sum(name), F.lit(0)).alias(name) for name in amounts)
    )


def _schema(rows: DataFrame, names: Sequence[str]) -> StructType:
    schema = StructType()
    for name in names:
        schema.add(name, rows.schema[name].dataType)
    return schema


def _with_columns(rows: pa.RecordBatch, kept: Sequence[str], **added: Floats) -> pa.RecordBatch:
    return pa.RecordBatch.from_pydict({name: rows[name] for name in kept} | added)
