"""The likelihood of observed delays alone, and a Gamma prior for their shape."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmta_spark.arrays import Floats
from pmta_spark.likelihood import delay
from pmta_spark.likelihood.block import SMALLEST_CHANCE
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.layout import Design, Parameters, Slopes


@dataclass(frozen=True)
class Delays:
    """Σ log (F(hi) − F(lo))."""

    design: Design
    interval: Interval

    def terms(self, parameters: Parameters) -> tuple[Floats, Slopes]:
        inside, pull = delay.mass(parameters.at(self.design), self.interval)
        inside = np.maximum(inside, SMALLEST_CHANCE)
        return np.log(inside), pull(1 / inside)

    def log_likelihood(self, parameters: Parameters, gradient: Floats) -> float:
        terms, slopes = self.terms(parameters)
        parameters.layout.add_gradient(gradient, self.design, slopes)
        return float(terms.sum())

    def scores(self, parameters: Parameters) -> sparse.csr_array:
        return parameters.layout.jacobian_by_row(self.design, self.terms(parameters)[1])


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

    def scores(self, parameters: Parameters) -> sparse.csr_array:
        root_of_curvature = np.sqrt(self.b * parameters.at(self.design)["shape"])
        return parameters.layout.jacobian_by_row(self.design, {"shape": root_of_curvature})
