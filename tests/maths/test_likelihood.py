import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import weibull_min

from pmta_spark.likelihood import delay, hazards
from pmta_spark.likelihood.block import COUPLED_CHANNELS, information, log_likelihood
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.design import Design
from pmta_spark.likelihood.layout import Effect, Layout, Parameters, Predictor
from pmta_spark.likelihood.survival import Causes, Converting, Exposure, Waiting

FAMILIES = {
    "exponential": ["scale"],
    "weibull": ["scale", "shape"],
    "two_speeds": ["scale", "shape", "quick_share", "quick_scale", "quick_shape"],
}


def layout_of(family, channels=3):
    channel, site = Effect({"channel": channels}, 1), Effect({"site": 2}, 1)
    predictors = {
        "rate": Predictor.around(0.1, "logit", 1, channel, site),
        "scale": Predictor.around(30, "log", 1, channel, Effect({"channel": 2, "site": 2}, 1)),
        "shape": Predictor.around(0.8, "log", 1, channel),
        "quick_share": Predictor.around(0.3, "logit", 1, channel),
        "quick_scale": Predictor.around(0.2, "log", 1),
        "quick_shape": Predictor.around(1, "log", 1),
        "baseline": Predictor.around(1e-3, "log", 1, Effect({"is_buyer": 2}, 1)),
        "fade": Predictor.around(100, "log", 1, Effect({"is_buyer": 2}, 1)),
    }
    return Layout(
        {name: predictors[name] for name in ["rate", *FAMILIES[family], "baseline", "fade"]}
    )


def random_blocks(random, tick, channels=3, rows=40, conversions=12):
    def design(count, **levels):
        return Design.of({k: random.integers(n, size=count) for k, n in levels.items()}, count)

    def hours(count):
        return np.floor(random.lognormal(1, 2.5, count).clip(max=720) / tick) * tick

    def touches(interval):
        return Exposure(hazards.trigger, design(rows, channel=channels, site=2), interval)

    def gaps(count, interval):
        return Exposure(hazards.baseline, design(count, is_buyer=2), interval)

    causes = (
        Causes(
            touches(Interval.around(hours(rows), tick, 720)),
            random.integers(conversions, size=rows),
        ),
        Causes(
            gaps(conversions, Interval.around(hours(conversions), tick)), np.arange(conversions)
        ),
    )
    return [
        Waiting(touches(Interval(None, hours(rows))), random.normal(2, 2, rows)),
        Waiting(gaps(rows, Interval(None, hours(rows))), random.uniform(0, 5, rows)),
        Converting(causes, conversions),
    ]


def finite_differences(function, vector, step=1e-5):
    steps = np.eye(len(vector)) * step
    return np.array([(function(vector + s) - function(vector - s)) / (2 * step) for s in steps])


@given(st.integers(0, 999), st.sampled_from(list(FAMILIES)), st.sampled_from([1 / 3600, 1, 24]))
def test_gradient_matches_finite_differences(seed, family, tick):
    random = np.random.default_rng(seed)
    layout, blocks = layout_of(family), random_blocks(random, tick)
    vector = layout.prior_mean() + random.normal(0, 0.4, layout.size)
    numeric = finite_differences(lambda v: log_likelihood(Parameters(layout, v), blocks)[0], vector)
    analytic = log_likelihood(Parameters(layout, vector), blocks)[1:]
    np.testing.assert_allclose(analytic, numeric, rtol=1e-5, atol=1e-5)


@given(st.integers(0, 999))
def test_wild_parameters_leave_the_likelihood_finite(seed):
    random = np.random.default_rng(seed)
    layout = layout_of("two_speeds")
    wild = Parameters(layout, random.normal(0, 30, layout.size))
    assert np.isfinite(log_likelihood(wild, random_blocks(random, 1 / 3600))).all()


def test_scores_are_gradients_of_each_conversions_log_hazard():
    layout, block = layout_of("two_speeds"), random_blocks(np.random.default_rng(1), 1)[-1]
    numeric = finite_differences(
        lambda vector: np.log(block.hazards(Parameters(layout, vector))[0]), layout.prior_mean()
    )
    scores = block.scores(Parameters(layout, layout.prior_mean()), COUPLED_CHANNELS)
    np.testing.assert_allclose(scores.toarray(), numeric.T, atol=1e-7)


def test_small_channels_are_uncoupled_and_the_information_stays_semi_definite():
    channels = 2 * COUPLED_CHANNELS
    layout = layout_of("exponential", channels)
    blocks = random_blocks(np.random.default_rng(2), 1, channels, rows=3000, conversions=100)
    matrix = information(Parameters(layout, layout.prior_mean()), blocks).toarray()
    rates = layout.spans["rate"][1][1]
    small = matrix[rates, rates][COUPLED_CHANNELS + 1 :, COUPLED_CHANNELS + 1 :]
    assert np.count_nonzero(small) == np.count_nonzero(small.diagonal()) == len(small)
    assert np.linalg.eigvalsh(matrix).min() > -1e-9


@pytest.mark.parametrize(("hours", "shape"), [(1e-3, 3.0), (700.0, 1.0)])
def test_a_seconds_mass_is_precise_in_both_tails(hours, shape):
    values, tick = {"shape": np.array([shape]), "scale": np.array([10.0])}, 1e-6
    inside, _ = delay.mass(values, Interval.around(np.array([hours]), tick))
    assert inside[0] == pytest.approx(
        weibull_min.pdf(hours, shape, scale=10) * tick, rel=1e-5, abs=0
    )


def test_median_is_among_the_delays_within_the_limit():
    values = {"scale": np.array([100.0])}
    expected = -100 * np.log((1 + np.exp(-0.5)) / 2)
    assert delay.median(values, np.array([50.0]))[0] == pytest.approx(expected)


def test_design_keeps_combinations_apart_when_their_count_overflows():
    codes = {name: np.array([0, 0, 2**16 - 1]) for name in "bcdef"}
    design = Design.of({"a": np.array([1, 2, 3])} | codes, 3)
    assert design.column("a").tolist() == [1, 2, 3]


def test_the_maths_imports_no_spark():
    code = "import sys, pmta_spark.likelihood.survival; sys.exit('pyspark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
