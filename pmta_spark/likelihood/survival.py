"""The likelihood of paths under competing hazards.

    log L = − Σ_touches H(time at risk) − Σ_gaps B(gap) + Σ_conversions log(1 − exp(−M))

The first two sums are `Waiting` blocks, and the third is `Converting` blocks. M is the hazard
of all of a conversion's possible causes within its tick, and a cause's credit is its share of M.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmta_spark.arrays import Floats, Ints
from pmta_spark.likelihood.block import SMALLEST_CHANCE, score_rows
from pmta_spark.likelihood.delay import Interval, Pullback
from pmta_spark.likelihood.design import Design
from pmta_spark.likelihood.hazards import Hazard
from pmta_spark.likelihood.layout import Parameters


@dataclass(frozen=True)
class Exposure:
    """Rows that are each exposed to one kind of hazard over an interval."""

    hazard: Hazard
    design: Design
    interval: Interval

    def evaluate(self, parameters: Parameters) -> tuple[Floats, Pullback]:
        return self.hazard(parameters.at(self.design), self.interval)


@dataclass(frozen=True)
class Waiting:
    """Time that passed without a conversion. A negative weight takes unobserved time back out."""

    exposure: Exposure
    weight: Floats | float

    def log_likelihood(self, parameters: Parameters, gradient: Floats) -> float:
        hazard, pull = self.exposure.evaluate(parameters)
        weight = np.full_like(hazard, -self.weight)
        parameters.layout.add_gradient(gradient, self.exposure.design, pull(weight))
        return float(np.sum(weight * hazard))

    def scores(self, parameters: Parameters, coupled: int) -> None:
        """Conversions alone estimate the information of a counting process."""


@dataclass(frozen=True)
class Causes:
    """Exposures, each with the index of the outcome that it may bring about."""

    exposure: Exposure
    outcome: Ints


@dataclass(frozen=True)
class Converting:
    """Conversions, with all that was at risk in their tick: touches, and perhaps a baseline."""

    causes: tuple[Causes, ...]
    outcomes: int

    def hazards(self, parameters: Parameters) -> tuple[Floats, list[tuple[Floats, Pullback]]]:
        """The total hazard of each outcome, and the parts that make it up."""
        parts = [causes.exposure.evaluate(parameters) for causes in self.causes]
        total = np.zeros(self.outcomes)
        for causes, (hazard, _) in zip(self.causes, parts, strict=True):
            total += np.bincount(causes.outcome, hazard, self.outcomes)
        return total, parts

    def log_likelihood(self, parameters: Parameters, gradient: Floats) -> float:
        total, parts = self.hazards(parameters)
        total = np.maximum(total, SMALLEST_CHANCE)
        chance = -np.expm1(-total)
        by_total = np.exp(-total) / chance
        for causes, (_, pull) in zip(self.causes, parts, strict=True):
            slopes = pull(by_total[causes.outcome])
            parameters.layout.add_gradient(gradient, causes.exposure.design, slopes)
        return float(np.log(chance).sum())

    def scores(self, parameters: Parameters, coupled: int) -> sparse.csr_array:
        """∇log M for each conversion."""
        total, parts = self.hazards(parameters)
        total = np.maximum(total, SMALLEST_CHANCE)
        touches = self.causes[0]
        channel = touches.exposure.design.column("channel")
        touch_rows, rows = score_rows(touches.outcome, channel, self.outcomes, coupled)
        return sum(
            parameters.layout.jacobian(
                causes.exposure.design,
                pull(1 / total[causes.outcome]),
                touch_rows if causes is touches else causes.outcome,
                rows,
            )
            for causes, (_, pull) in zip(self.causes, parts, strict=True)
        )
