"""Where the marks of a chart go. The templates draw them, so that text is always escaped."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pmta_spark.arrays import Floats
from pmta_spark.likelihood import delay
from pmta_spark.names import CURVE_COLUMNS, DAY_HOURS
from pmta_spark.report.formats import duration

# The plotted area, in a view box of 340 × 190.
_LEFT, _RIGHT, _TOP, _BOTTOM = 40, 322, 10, 166
_TICK_HOURS = (0.1, 1, 6, DAY_HOURS, 7 * DAY_HOURS, 30 * DAY_HOURS, 365 * DAY_HOURS)
_CURVE_POINTS = 60


@dataclass(frozen=True)
class Line:
    label: str
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class DelayChart:
    """Shares against the time since a touch, on a log scale."""

    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]

    @classmethod
    def of(cls, hours: Floats, shares: dict[str, Floats]) -> "DelayChart":
        def across(at: Floats) -> Floats:
            return np.interp(np.log(at), np.log(hours[[0, -1]]), [_LEFT, _RIGHT]).round(1)

        def up(share: Floats) -> Floats:
            return np.interp(share, [0, 1], [_BOTTOM, _TOP]).round(1)

        ticks = np.array([tick for tick in _TICK_HOURS if hours[0] * 0.99 <= tick <= hours[-1]])
        quarters = np.linspace(0, 1, 5)
        return cls(
            [
                Line(label, list(zip(across(hours), up(y), strict=True)))
                for label, y in shares.items()
            ],
            list(zip(across(ticks), map(duration, ticks), strict=True)),
            list(zip(up(quarters), map("{:.0%}".format, quarters), strict=True)),
        )


def decay_curves(effects: pd.DataFrame, tick_hours: float, lookback_hours: float) -> DelayChart:
    """For some rows of `channel_effects`, the share of a touch's effect that is still to come."""
    shortest = min(max(_TICK_HOURS[0], tick_hours / 2), lookback_hours / 2)
    hours = np.geomspace(shortest, lookback_hours, _CURVE_POINTS)
    curve = {name: effects[c].to_numpy() for name, c in CURVE_COLUMNS.items() if c in effects}
    arrived = delay.cdf(curve, hours[:, None])
    return DelayChart.of(
        hours, dict(zip(effects["channel"], (1 - arrived / arrived[-1]).T, strict=True))
    )


def delay_checks(delay_fit: pd.DataFrame) -> dict[str, DelayChart]:
    return {
        str(channel): DelayChart.of(
            rows["delay_hours"].to_numpy(),
            {name: rows[name].to_numpy() for name in ("fitted", "observed")},
        )
        for channel, rows in delay_fit.groupby("channel", sort=False)
    }
