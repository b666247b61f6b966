"""The delay curve: when a conversion comes, given that one will.

    W(d) = 1 − exp(−(d / scale)^shape)
    F(d) = (1 − quick_share) W(d) + quick_share W_quick(d)

The layout decides the family: without `shape` W is exponential, and without `quick_share` there is
one speed. Curves here and in `hazards` return their value with a pullback, which takes a weight per
row and gives weight × ∂value/∂predictor. Callers that want no gradient pay for none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pmta_spark.arrays import Floats
from pmta_spark.likelihood.layout import Slopes, Values

Pullback: TypeAlias = Callable[[Floats], Slopes]

# Bounds on log z that keep z and exp(−z) normal doubles, also at a delay of zero.
_LOG_Z_LIMITS = (-600.0, 6.4)
# Halvings that take a bisection over 40 factors of e down to rounding error.
_BISECTIONS = 50
# A relative width at which curvature and rounding each put a density off by about 1e-10.
_NARROW = 1e-5


@dataclass(frozen=True)
class Interval:
    """The delays from `lo` to `hi`. No `lo` means from zero, and is quicker."""

    lo: Floats | None
    hi: Floats

    @classmethod
    def around(cls, delay: Floats, tick: float, limit: float = np.inf) -> "Interval":
        """What is known of a delay measured in whole ticks."""
        return cls(np.clip(delay - tick / 2, 0, limit), np.minimum(delay + tick / 2, limit))

    @classmethod
    def at(cls, delay: Floats) -> "Interval":
        """So narrow that its mass is in proportion to the density."""
        return cls(delay * (1 - _NARROW / 2), delay * (1 + _NARROW / 2))


def mass(values: Values, delays: Interval) -> tuple[Floats, Pullback]:
    """F(hi) − F(lo), without the cancellation that subtracting would bring in either tail."""
    slow, pull_slow = _weibull_mass(values, "", delays)
    if "quick_share" not in values:
        return slow, pull_slow
    quick, pull_quick = _weibull_mass(values, "quick_", delays)
    share = values["quick_share"]
    rest = 1 - share

    def pull(weight: Floats) -> Slopes:
        on_quick = weight * share
        on_share = {"quick_share": on_quick * rest * (quick - slow)}
        return pull_slow(weight * rest) | pull_quick(on_quick) | on_share

    return rest * slow + share * quick, pull


def cdf(values: Values, hours: Floats) -> Floats:
    return mass(values, Interval(None, hours))[0]


def density(values: Values, hours: Floats) -> Floats:
    return mass(values, Interval.at(hours))[0] / (hours * _NARROW)


def weibull_hazard(hours: Floats, shape: Floats, scale: Floats) -> Floats:
    """The paper's Eq. 15: (shape / scale) (hours / scale)^(shape − 1)."""
    return shape * np.exp(_weibull_log_z(hours, shape, scale)) / hours


def median(values: Values, limit: Floats) -> Floats:
    """The median of the delays that are no longer than `limit`."""
    half = cdf(values, limit) / 2
    low, high = np.log(limit) - 40, np.log(limit)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        below = cdf(values, np.exp(middle)) < half
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.exp(high)


def _weibull_log_z(hours: Floats, shape: Floats | float, scale: Floats) -> Floats:
    """The log of the Weibull's cumulative hazard, z = (hours / scale)^shape."""
    with np.errstate(divide="ignore"):
        return np.clip(shape * np.log(hours / scale), *_LOG_Z_LIMITS)


def _weibull_mass(values: Values, prefix: str, delays: Interval) -> tuple[Floats, Pullback]:
    shape_name, scale_name = f"{prefix}shape", f"{prefix}scale"
    shape = values.get(shape_name, 1.0)
    log_hi = _weibull_log_z(delays.hi, shape, values[scale_name])
    z_hi = np.exp(log_hi)
    if delays.lo is None:
        inside = -np.expm1(-z_hi)
    else:
        log_lo = _weibull_log_z(delays.lo, shape, values[scale_name])
        z_lo = np.exp(log_lo)
        inside = -np.exp(-z_lo) * np.expm1(z_lo - z_hi)

    def pull(weight: Floats) -> Slopes:
        # ∂W/∂log z = z exp(−z), and log z = shape × (log d − log scale).
        by_log_z = z_hi * np.exp(-z_hi)
        by_log_shape = by_log_z * log_hi
        if delays.lo is not None:
            at_lo = z_lo * np.exp(-z_lo)
            by_log_z, by_log_shape = by_log_z - at_lo, by_log_shape - at_lo * log_lo
        slopes = {scale_name: -shape * weight * by_log_z}
        if shape_name in values:
            slopes[shape_name] = weight * by_log_shape
        return slopes

    return inside, pull
