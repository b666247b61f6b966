"""Estimates with their errors, by the delta method along draws of the parameters' error."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pmta_spark.arrays import Floats

COVERAGE = 0.9
"""Of every interval."""

_STANDARD_ERRORS = NormalDist().inv_cdf((1 + COVERAGE) / 2)


def margin(shifts: Floats, variance: Floats | float = 0) -> Floats:
    """Half an interval's width, from rows × draws of shifts and a variance apart from them."""
    return _STANDARD_ERRORS * np.sqrt(np.mean(shifts**2, axis=-1) + variance)


@dataclass(frozen=True)
class Estimates:
    """Some amounts. Errors in the parameters move them together, and chance moves each alone."""

    mean: Floats
    shifts: Floats
    """Amounts × draws: how far each draw of the parameters' error moves the mean."""
    variance: Floats
    """By chance, were the parameters known."""

    def __add__(self, other: "Estimates") -> "Estimates":
        return Estimates(
            self.mean + other.mean, self.shifts + other.shifts, self.variance + other.variance
        )

    def __mul__(self, factor: Floats) -> "Estimates":
        return Estimates(
            self.mean * factor, self.shifts * factor[:, None], self.variance * factor**2
        )

    def total(self) -> "Estimates":
        parts = self.mean, self.shifts, self.variance
        return Estimates(*(part.sum(axis=0, keepdims=True) for part in parts))

    def columns(self, name: str, least: float = 0) -> dict[str, Floats]:
        """The mean, and its interval. Data tell a rate about as well from above as from below."""
        half = margin(self.shifts, self.variance)
        low, high = np.maximum(self.mean - half, least), self.mean + half
        return {name: self.mean, f"{name}_low": low, f"{name}_high": high}
