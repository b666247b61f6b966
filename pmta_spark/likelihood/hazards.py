"""Hazards summed over an interval. Fitting, credit, prediction and plots all call these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pmta_spark.arrays import Floats
from pmta_spark.likelihood import delay
from pmta_spark.likelihood.delay import Interval, Pullback
from pmta_spark.likelihood.layout import Slopes, Values

Hazard: TypeAlias = Callable[[Values, Interval], tuple[Floats, Pullback]]


def trigger(values: Values, delays: Interval) -> tuple[Floats, Pullback]:
    """H(hi) − H(lo) for a touch, where H(d) = −log(1 − p F(d)) and p is the `rate`.

    That is −log(1 − q), with q = p (F(hi) − F(lo)) / (1 − p F(lo)) the chance that a touch which
    has triggered nothing by lo does so by hi.
    """
    p = values["rate"]
    inside, pull_inside = delay.mass(values, delays)
    if delays.lo is None:
        waiting: Floats | float = 1.0
    else:
        before, pull_before = delay.mass(values, Interval(None, delays.lo))
        waiting = 1 - p * before
    q = p * inside / waiting

    def pull(weight: Floats) -> Slopes:
        scaled = weight / ((1 - q) * waiting)
        slopes = pull_inside(scaled * p)
        if delays.lo is not None:
            for name, slope in pull_before(scaled * p * q).items():
                slopes[name] += slope
        return slopes | {"rate": scaled * q * (1 - p)}

    return -np.log1p(-q), pull


def additive(values: Values, delays: Interval) -> tuple[Floats, Pullback]:
    """H(hi) − H(lo), where H(d) = β F(d) and β is the `rate`."""
    inside, pull_inside = delay.mass(values, delays)
    hazard = values["rate"] * inside
    return hazard, lambda weight: pull_inside(weight * values["rate"]) | {"rate": weight * hazard}


@dataclass(frozen=True)
class FixedChance:
    """−log(1 − p c), with each row's c known in advance, so that only the `rate` p is free."""

    chance: Floats

    def __call__(self, values: Values, delays: Interval) -> tuple[Floats, Pullback]:
        p = values["rate"]
        q = p * self.chance
        return -np.log1p(-q), lambda weight: {"rate": weight * q * (1 - p) / (1 - q)}


def baseline(values: Values, gaps: Interval) -> tuple[Floats, Pullback]:
    """B(hi) − B(lo), where B(g) = b τ log(1 + g / τ) for a gap g since the user's latest event."""
    b, tau = values["baseline"], values["fade"]
    lo = 0.0 if gaps.lo is None else gaps.lo
    growth = (gaps.hi - lo) / (tau + lo)
    hazard = b * tau * np.log1p(growth)

    def pull(weight: Floats) -> Slopes:
        by_log_tau = hazard - b * tau**2 * growth / (tau + gaps.hi)
        return {"baseline": weight * hazard, "fade": weight * by_log_tau}

    return hazard, pull
