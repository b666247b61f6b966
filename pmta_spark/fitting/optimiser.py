"""Find the posterior mode with L-BFGS on the driver. Workers give sums; the prior is added here."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.linalg import hadamard
from scipy.optimize import minimize

from pmta_spark.arrays import Floats
from pmta_spark.errors import ConvergenceError
from pmta_spark.fitting.spread import with_first_spreads, with_learned_spreads
from pmta_spark.fitting.whitening import Whitening
from pmta_spark.likelihood.block import COUPLED_CHANNELS, Block, information, log_likelihood
from pmta_spark.likelihood.layout import Layout, Parameters

if TYPE_CHECKING:
    from pmta_spark.fitting.engines import Engine

log = logging.getLogger(__name__)

# The preconditioner goes stale quickly while the first long steps are taken, and slowly after.
_FIRST_ROUNDS = (5, 6, 6)
_ROUND_ITERATIONS = 15
# Once the effects have taken shape, and then no more, so that there is one mode to converge to.
_ROUNDS_THAT_LEARN_SPREADS = (2, 3)
# A preconditioner may be rough, but standard errors need more of the channels coupled.
_COUPLED_FOR_ERRORS = 400
_DRAWS, _DRAWS_OF_HUGE_MODELS, _MOST_DRAWN_VALUES = 64, 16, 4_000_000


@dataclass(frozen=True)
class Fit:
    parameters: Parameters
    report: dict[str, Any]
    whitening: Whitening
    """Of the posterior, at its mode."""

    def deviations(self) -> Floats:
        """Errors that the parameters may well have: draws × parameters.

        Their mean square in any direction is the posterior's variance there. The draws are
        orthogonal, so that is exact for small models, and good to about a tenth for large ones.
        """
        size = len(self.parameters.vector)
        draws = _DRAWS if size * _DRAWS <= _MOST_DRAWN_VALUES else _DRAWS_OF_HUGE_MODELS
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (size, 1))
        return self.whitening.step(signs * hadamard(draws)[np.arange(size) % draws]).T.round(5)


@dataclass(frozen=True)
class _Point:
    vector: Floats
    log_likelihood: float
    gradient: Floats


class _Posterior:
    def __init__(self, engine: "Engine", layout: Layout, priors: Sequence[Block]) -> None:
        self.layout, self.passes = layout, 0
        self.seconds: list[float] = []
        self._engine, self._priors, self._mean = engine, priors, layout.prior_mean()

    def _total(self, summarise: Callable[..., Any], vector: Floats) -> Any:
        self.passes += 1
        at_vector = partial(summarise, Parameters(self.layout, vector))
        return self._engine.total(at_vector) + at_vector(self._priors)

    def evaluate(self, vector: Floats) -> _Point:
        started = time.perf_counter()
        sums = self._total(log_likelihood, vector)
        self.seconds.append(time.perf_counter() - started)
        if not np.isfinite(sums).all():
            raise ConvergenceError(
                f"The fit failed: the likelihood was not finite at pass {self.passes}. "
                "Try fewer features, or a smaller fit.prior_scale."
            )
        return _Point(vector, float(sums[0]), sums[1:])

    def loss(self, point: _Point) -> tuple[float, Floats]:
        """The negative log-posterior, up to a constant, and its gradient."""
        offset = point.vector - self._mean
        pull = self.layout.prior_precision() * offset
        return float(offset @ pull) / 2 - point.log_likelihood, pull - point.gradient

    def data_information(self, point: _Point, coupled: int = COUPLED_CHANNELS) -> sparse.csr_array:
        return self._total(partial(information, coupled=coupled), point.vector)

    def whitening(self, point: _Point, data: sparse.csr_array) -> Whitening:
        # Far from the mode, scores understate curvature. Adding the gradient's size holds each
        # parameter's step to about 1, and vanishes at the mode.
        diagonal = self.layout.prior_precision() + np.abs(self.loss(point)[1])
        return Whitening(sparse.csr_array(data + sparse.diags(diagonal)))


def maximise(
    engine: "Engine",
    layout: Layout,
    tolerance: float,
    max_passes: int,
    priors: Sequence[Block] = (),
    for_intervals: bool = False,
) -> Fit:
    """Start at the prior's centre, and stop when a Newton step would gain under `tolerance`."""
    posterior = _Posterior(engine, with_first_spreads(layout), priors)
    point = posterior.evaluate(layout.prior_mean())
    schedule = chain(_FIRST_ROUNDS, repeat(_ROUND_ITERATIONS))
    for round_number, iterations in enumerate(schedule):
        data = posterior.data_information(point)
        whitening = posterior.whitening(point, data)
        if round_number in _ROUNDS_THAT_LEARN_SPREADS:
            posterior.layout = with_learned_spreads(layout, point.vector, data, whitening)
            whitening = posterior.whitening(point, data)
        gain = _gain(whitening.gradient(posterior.loss(point)[1]))
        log.info("fit: pass %d, about %.3g of log-posterior still to gain", posterior.passes, gain)
        if gain < tolerance:
            break
        short = f"after {posterior.passes} passes, about {gain:.3g} of log-posterior short"
        if posterior.passes >= max_passes:
            raise ConvergenceError(
                f"The fit did not converge: it reached fit.max_passes {short}. "
                "Raise fit.max_passes, or use fewer features."
            )
        passes_left = max_passes - posterior.passes
        better = _descend(posterior, point, whitening, min(iterations, passes_left), tolerance)
        if better is point:
            raise ConvergenceError(
                f"The fit did not converge: no step improved it {short}. "
                "Raise fit.tolerance, or use fewer features."
            )
        point = better
    log.info("fit: converged, at %.3f s a pass", np.median(posterior.seconds))
    channels = max(effect.levels.get("channel", 0) for effect, _ in layout.effects())
    if for_intervals and channels > COUPLED_CHANNELS:
        data = posterior.data_information(point, _COUPLED_FOR_ERRORS)
        whitening = posterior.whitening(point, data)
    report = {
        "converged": True,
        "passes": posterior.passes,
        "parameters": layout.size,
        "log_likelihood": point.log_likelihood,
        "remaining_gain": gain,
    }
    return Fit(Parameters(posterior.layout, point.vector), report | engine.describe(), whitening)


def _gain(whitened_gradient: Floats) -> float:
    return float(whitened_gradient @ whitened_gradient) / 2


def _descend(
    posterior: _Posterior, start: _Point, whitening: Whitening, iterations: int, tolerance: float
) -> _Point:
    """One round of L-BFGS in whitened coordinates. Returns the best point seen."""
    best, (best_loss, gradient) = start, posterior.loss(start)
    best_gain = _gain(whitening.gradient(gradient))
    # SciPy's first step has length 1. In these units, that is the Newton step.
    unit = np.sqrt(2 * best_gain)

    def objective(position: Floats) -> tuple[float, Floats]:
        nonlocal best, best_loss, best_gain
        moved = position.any()
        point = (
            posterior.evaluate(start.vector + whitening.step(unit * position)) if moved else start
        )
        loss, gradient = posterior.loss(point)
        whitened = whitening.gradient(gradient)
        if loss < best_loss:
            best, best_loss, best_gain = point, loss, _gain(whitened)
        return loss, unit * whitened

    def stop_if_converged(intermediate_result: object) -> None:
        # With a margin, so that the next preconditioner is likely to agree.
        if best_gain < tolerance / 2:
            raise StopIteration

    options = {"maxiter": iterations, "maxcor": iterations, "ftol": 0, "gtol": 0}
    origin = np.zeros_like(start.vector)
    minimize(
        objective, origin, jac=True, method="L-BFGS-B", callback=stop_if_converged, options=options
    )
    return best
