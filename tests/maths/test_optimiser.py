import numpy as np
import pytest
from scipy import sparse

from pmta_spark.errors import ConvergenceError
from pmta_spark.fitting.engines import DriverEngine
from pmta_spark.fitting.optimiser import maximise
from pmta_spark.fitting.whitening import Whitening
from pmta_spark.likelihood import hazards
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.design import Design
from pmta_spark.likelihood.layout import Effect, Layout, Predictor
from pmta_spark.likelihood.survival import Causes, Converting, Exposure, Waiting

TICK = 1e-3


def one_touch_paths(rates, touches=100_000, scale=20.0, window=100.0):
    """Planted: each touch converts at its channel's rate, after an exponential delay."""
    random = np.random.default_rng(5)
    channel = random.integers(len(rates), size=touches)
    delay = np.where(
        random.random(touches) < rates[channel], random.exponential(scale, touches), np.inf
    )
    seen = delay < window

    def exposure(rows, interval):
        return Exposure(hazards.trigger, Design.of({"channel": rows}, len(rows)), interval)

    causes = Causes(
        exposure(channel[seen], Interval.around(delay[seen], TICK)), np.arange(seen.sum())
    )
    waiting = exposure(channel, Interval(None, np.minimum(delay, window)))
    return DriverEngine([Waiting(waiting, np.ones(touches)), Converting((causes,), seen.sum())])


def layout_for(channels):
    effect = Effect({"channel": channels}, 2.5, learns_spread=True)
    rate = Predictor.around(0.01, "logit", 3, effect)
    return Layout({"rate": rate, "scale": Predictor.around(3, "log", 2)})


def test_planted_parameters_are_recovered():
    rates = np.array([0.02, 0.1, 0.3])
    fit = maximise(one_touch_paths(rates), layout_for(3), 1e-3, 100)
    values = fit.parameters.at(Design.of({"channel": np.arange(3)}, 3))
    np.testing.assert_allclose(values["rate"], rates, rtol=0.1)
    np.testing.assert_allclose(values["scale"], 20, rtol=0.03)


@pytest.mark.parametrize("spread", [0.4, 1.2])
def test_the_spread_of_many_channels_is_learned(spread):
    rates = 1 / (1 + np.exp(np.random.default_rng(6).normal(3, spread, 400)))
    fit = maximise(one_touch_paths(rates), layout_for(400), 1e-3, 100)
    learned = fit.parameters.layout.predictors["rate"].effects[1].prior_sd
    assert learned == pytest.approx(spread, rel=0.2)


def test_running_out_of_passes_is_an_error():
    with pytest.raises(ConvergenceError, match=r"did not converge.*fit\.max_passes"):
        maximise(one_touch_paths(np.array([0.3])), layout_for(1), 1e-3, 3)


def test_whitening_turns_the_information_into_the_identity():
    scores = sparse.random(60, 25, 0.08, random_state=3)
    information = sparse.csr_array(scores.T @ scores + 0.01 * sparse.eye(25))
    whitening = Whitening(information)
    whitened = [whitening.gradient(information @ whitening.step(unit)) for unit in np.eye(25)]
    np.testing.assert_allclose(whitened, np.eye(25), atol=1e-10)
