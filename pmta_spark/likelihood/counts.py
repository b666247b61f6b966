"""The likelihood of a click's conversions, when they come late and more than once.

Of a click's eventual conversions, with mean μ (the `rate`), a share F(e) has arrived after time e.
So the count seen, a, has mean m = μ F(e), and each delay has the density f(d) / F(e):

    log L = log P(a; m) + Σ_conversions log (f(d) / F(e))

`Counts` is the first part, and `delays_seen.Delays` the second. With a negative binomial P this is
NBDFM, short of the constant log a!. With a Bernoulli it is Chapelle's DFM. With no delay curve, F
is 1, and it is a plain regression.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import digamma, gammaln

from pmta_spark.arrays import Floats
from pmta_spark.likelihood import delay
from pmta_spark.likelihood.block import SMALLEST_CHANCE
from pmta_spark.likelihood.delay import Interval, Pullback
from pmta_spark.likelihood.design import Design
from pmta_spark.likelihood.layout import Parameters, Slopes, Values


@dataclass(frozen=True)
class Terms:
    log_chance: Floats
    by_log_mean: Floats
    other_slopes: Slopes
    dampening: Floats | float
    """The information about log m is m times this."""


Distribution: TypeAlias = Callable[[Values, Floats, Floats], Terms]


def dispersion(values: Values) -> Floats | float:
    """The slides' geometric distribution is the negative binomial with r = 1."""
    return values.get("dispersion", 1.0)


def negative_binomial(values: Values, count: Floats, mean: Floats) -> Terms:
    r = np.broadcast_to(dispersion(values), mean.shape)
    log_ratio, dampening = np.log1p(mean / r), r / (r + mean)
    log_chance, by_r = -(count + r) * log_ratio, (mean - count) / (r + mean) - log_ratio
    some = np.flatnonzero(
        count
    )  # Gamma functions are slow, and cancel where there is no conversion.
    a, r_some = count[some], r[some]
    log_chance[some] += (
        gammaln(a + r_some) - gammaln(r_some) - gammaln(a + 1) + a * np.log(mean[some] / r_some)
    )
    by_r[some] += digamma(a + r_some) - digamma(r_some)
    others = {"dispersion": r * by_r} if "dispersion" in values else {}
    return Terms(log_chance, (count - mean) * dampening, others, dampening)


def poisson(values: Values, count: Floats, mean: Floats) -> Terms:
    return Terms(count * np.log(mean) - mean - gammaln(count + 1), count - mean, {}, 1.0)


def bernoulli(values: Values, count: Floats, mean: Floats) -> Terms:
    log_chance = np.where(count > 0, np.log(mean), np.log1p(-mean))
    return Terms(log_chance, (count - mean) / (1 - mean), {}, 1 / (1 - mean))


def arrived(values: Values, hours: Floats) -> tuple[Floats, Pullback]:
    """F(e), and the pullback of its log."""
    if "scale" not in values:
        return np.ones_like(hours), lambda weight: {}
    share, pull = delay.mass(values, Interval(None, hours))
    share = np.maximum(share, np.sqrt(SMALLEST_CHANCE))
    return share, lambda weight: pull(weight / share)


def still_to_come(
    values: Values, seen: Floats, elapsed: Floats, window: float
) -> tuple[Floats, Floats]:
    """The mean and variance of a click's further conversions within the window, under NBDFM.

    They are negative binomial too, with dispersion a + r.
    """
    mu, r = values["rate"], dispersion(values)
    ahead, _ = delay.mass(values, Interval(elapsed, np.full_like(elapsed, window)))
    mean = (seen + r) * mu * ahead / (r + mu * delay.cdf(values, elapsed))
    return mean, mean + mean**2 / (seen + r)


@dataclass(frozen=True)
class Counts:
    distribution: Distribution
    design: Design
    count: Floats
    hours: Floats
    weight: Floats

    def log_likelihood(self, parameters: Parameters, gradient: Floats) -> float:
        terms, pull = self._terms(parameters)
        others = {name: self.weight * slope for name, slope in terms.other_slopes.items()}
        parameters.layout.add_gradient(
            gradient, self.design, pull(self.weight * terms.by_log_mean) | others
        )
        return float(np.sum(self.weight * terms.log_chance))

    def scores(self, parameters: Parameters, coupled: int) -> sparse.csr_array:
        """The count stands in for its mean, so only clicks with conversions inform about log m."""
        terms, pull = self._terms(parameters)
        of_mean = pull(np.sqrt(self.weight * self.count * terms.dampening))
        parts = [
            parameters.layout.jacobian_by_row(self.design, of_mean, np.flatnonzero(self.count))
        ]
        if terms.other_slopes:
            others = {
                name: np.sqrt(self.weight) * slope for name, slope in terms.other_slopes.items()
            }
            parts.append(parameters.layout.jacobian_by_row(self.design, others))
        return sparse.csr_array(sparse.vstack(parts))

    def _terms(self, parameters: Parameters) -> tuple[Terms, Pullback]:
        """With the pullback of log m."""
        values = parameters.at(self.design)
        rate, (share, pull_share) = values["rate"], arrived(values, self.hours)
        by_predictor = 1 - rate if parameters.layout.predictors["rate"].link == "logit" else 1
        terms = self.distribution(values, self.count, rate * share)
        return terms, lambda weight: pull_share(weight) | {"rate": weight * by_predictor}
