"""The likelihood of observed delays alone, and a Gamma prior for their shape."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmta_spark.arrays import Floats
from pmta_spark.likelihood import delay
from pmta_spark.likelihood.block import SMALLEST_CHANCE
from pmta_spark.likelihood.counts import arrived
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.design import Design
from pmta_spark.likelihood.layout import Parameters, Slopes


@dataclass(frozen=True)
class Delays:
    """Σ weight × log ((F(hi) − F(lo)) / F(limit)), for delays seen only if within their `limit`."""

    design: Design
    interval: Interval
    limit: Floats | None = None
    weight: Floats | float = 1.0

    def log_likelihood(self, parameters: Parameters, gradient: Floats) -> float:
        terms, slopes = self._terms(parameters, self.weight)
        parameters.layout.add_gradient(gradient, self.design, slopes)
        return float(np.sum(self.weight * terms))

    def scores(self, parameters: Parameters, coupled: int) -> sparse.csr_array:
        _, slopes = self._terms(parameters, np.sqrt(self.weight))
        return parameters.layout.jacobian_by_row(self.design, slopes)

    def _terms(self, parameters: Parameters, weight: Floats | float) -> tuple[Floats, Slopes]:
        values = parameters.at(self.design)
        inside, pull = delay.mass(values, self.interval)
        inside = np.maximum(inside, SMALLEST_CHANCE)
        terms, slopes = np.log(inside), pull(weight / inside)
        if self.limit is not None:
            share, pull_log = arrived(values, self.limit)
            terms -= np.log(share)
            for name, slope in pull_log(weight * np.ones_like(share)).items():
                slopes[name] -= slope
        return terms, slopes


@dataclass(frozen=True)
class GammaPriorOnShape:
    """Σ (a − 1) log shape − b shape, over rows that are a channel each."""

    design: Design
    a: float
    b: float

    def log_likelihood(self, parameters: Parameters, gradient: Floats) -> float:
        shape = parameters.at(self.design)["shape"]
        parameters.layout.add_gradient(
            gradient, self.design, {"shape": self.a - 1 - self.b * shape}
        )
        return float(np.sum((self.a - 1) * np.log(shape) - self.b * shape))

    def scores(self, parameters: Parameters, coupled: int) -> sparse.csr_array:
        root_of_curvature = np.sqrt(self.b * parameters.at(self.design)["shape"])
        return parameters.layout.jacobian_by_row(self.design, {"shape": root_of_curvature})
