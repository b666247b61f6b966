"""What a hazard model says of each channel, in terms that users can read."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from pmta_spark.arrays import Floats
from pmta_spark.batches import numbers
from pmta_spark.likelihood import delay
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.estimates import Estimates, margin
from pmta_spark.likelihood.layout import Parameters, Slopes
from pmta_spark.models.channel_sums import ChannelSums, numbered, sum_by_channel
from pmta_spark.models.hazard_rows import HazardRows
from pmta_spark.names import CURVE_COLUMNS

# Keeps an interval finite where the data say nothing.
_WIDEST_LOG_MARGIN = 20


def summarise_channels(
    combinations: DataFrame,
    rows: HazardRows,
    parameters: Parameters,
    deviations: Floats | None = None,
) -> dict[str, list[Any]]:
    """The columns of `channel_effects`, with intervals if there are `deviations`."""
    sums = sum_by_channel(combinations, partial(effect_sums, rows, parameters, deviations))
    return channel_effects(sums, rows.timeline.lookback_hours).to_dict("list")


def effect_sums(
    rows: HazardRows, parameters: Parameters, deviations: Floats | None, batch: pa.RecordBatch
) -> ChannelSums:
    """Sums over each channel's touches, since features make those differ.

    The rate is the chance of triggering a conversion within the lookback. Raw p would extrapolate.
    """
    design, touches = rows.features.design(batch), numbers(batch["weight"])
    number, channels = numbered(batch["channel"])
    values = parameters.at(design)
    lookback = Interval(None, np.full(len(touches), rows.timeline.lookback_hours))
    hazard, pull = rows.touch_hazard(values, lookback)
    terms = {"rate": (-np.expm1(-hazard), pull(touches * np.exp(-hazard)))}
    for name in CURVE_COLUMNS.keys() & values.keys():
        is_logit = parameters.layout.predictors[name].link == "logit"
        terms[name] = np.log(values[name]), {name: touches * (1 - is_logit * values[name])}

    sums: dict[str, Any] = {"touches": np.bincount(number, touches)}
    for name, (term, slopes) in terms.items():
        sums[name] = np.bincount(number, term * touches)
        if deviations is not None:
            jacobian = parameters.layout.jacobian(design, slopes, number, len(channels))
            sums[f"{name} shifts"] = jacobian @ deviations.T
    return ChannelSums(channels, sums)


def channel_effects(sums: ChannelSums, lookback_hours: float) -> pd.DataFrame:
    touches = sums["touches"]
    rate, limit = sums["rate"] / touches, np.full(len(touches), lookback_hours)
    curve = {name: np.exp(sums[name] / touches) for name in CURVE_COLUMNS if name in sums.sums}
    median = delay.median(curve, limit)
    columns = {"channel": sums.channels, "touches": touches.round().astype(int), "rate": rate}
    columns |= {CURVE_COLUMNS[name]: values for name, values in curve.items()}
    columns["median_delay_hours"] = median
    if "rate shifts" in sums.sums:
        shifts = {name: sums[f"{name} shifts"] / touches[:, None] for name in ("rate", *curve)}
        columns |= Estimates(rate, shifts["rate"], np.zeros(len(rate))).columns("rate")
        of_logs = {CURVE_COLUMNS[name]: shifts[name] for name in curve}
        of_logs["median_delay_hours"] = _median_shifts(curve, shifts, median, limit)
        for name, log_shifts in of_logs.items():
            factor = np.exp(np.minimum(margin(log_shifts), _WIDEST_LOG_MARGIN))
            columns[f"{name}_low"] = columns[name] / factor
            columns[f"{name}_high"] = np.minimum(columns[name] * factor, _ceiling(name, limit))
    return pd.DataFrame(columns).sort_values(["touches", "channel"], ascending=[False, True])


def _ceiling(name: str, lookback: Floats) -> Floats | float:
    return 1.0 if name == "quick_share" else lookback if name == "median_delay_hours" else np.inf


def _median_shifts(
    curve: Mapping[str, Floats], shifts: Mapping[str, Floats], median: Floats, limit: Floats
) -> Floats:
    """Of the log of the median, by differentiating F(median) = F(limit) / 2."""
    by_log_delay = np.maximum(delay.density(curve, median) * median, 1e-12)

    def slopes(hours: Floats) -> Slopes:
        return delay.mass(curve, Interval(None, hours))[1](1 / by_log_delay)

    at_median, at_limit = slopes(median), slopes(limit)
    by_log = {name: at_limit[name] / 2 - at_median[name] for name in curve}
    if "quick_share" in curve:  # Its slope is by its logit.
        by_log["quick_share"] /= np.maximum(1 - curve["quick_share"], 1e-12)
    return np.sum([slope[:, None] * shifts[name] for name, slope in by_log.items()], axis=0)
