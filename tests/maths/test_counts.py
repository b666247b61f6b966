from math import factorial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import comb
from scipy.stats import nbinom
from test_likelihood import FAMILIES, finite_differences, layout_of

from pmta_spark.forecasting.forecasts import interval
from pmta_spark.likelihood import counts
from pmta_spark.likelihood.block import log_likelihood
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.delays_seen import Delays
from pmta_spark.likelihood.design import Design
from pmta_spark.likelihood.layout import Layout, Parameters, Predictor

TICK = 1e-6
SERIES = np.arange(3_000)


def one_click(distribution, delays, elapsed, **values):
    """The likelihood of a click's delays, as a density."""
    link = "logit" if distribution is counts.bernoulli else "log"
    layout = Layout(
        {n: Predictor.around(v, link if n == "rate" else "log", 1) for n, v in values.items()}
    )
    a = len(delays)
    blocks = [
        counts.Counts(
            distribution, Design.of({}, 1), np.array([a]), np.array([elapsed]), np.ones(1)
        ),
        Delays(Design.of({}, a), Interval.around(np.array(delays), TICK), np.full(a, elapsed)),
    ]
    return (
        np.exp(log_likelihood(Parameters(layout, layout.prior_mean()), blocks)[0])
        * factorial(a)
        / TICK**a
    )


@pytest.mark.parametrize("delays", [[], [2.0], [0.5, 1.0, 6.0]])
@pytest.mark.parametrize("r", [None, 0.3])
def test_the_closed_form_equals_the_slides_infinite_series(delays, r):
    p, rate, elapsed, a = 0.6, 0.2, 7.0, len(delays)
    mu, eventual = p / (1 - p), SERIES[a:]
    prior = p**eventual * (1 - p) if r is None else nbinom.pmf(eventual, r, r / (r + mu))
    seen = factorial(a) * rate**a * np.exp(-rate * sum(delays))
    series = seen * comb(eventual, a) * np.exp(-(eventual - a) * rate * elapsed) * prior

    values = {"rate": mu, "scale": 1 / rate} | ({"dispersion": r} if r else {})
    assert one_click(counts.negative_binomial, delays, elapsed, **values) == pytest.approx(
        series.sum(), rel=1e-7
    )
    arrays = {name: np.array([value]) for name, value in values.items()}
    mean, variance = counts.still_to_come(arrays, np.array([a]), np.array([elapsed]), 1e4)
    assert mean[0] == pytest.approx(np.average(eventual - a, weights=series))
    assert variance[0] == pytest.approx(np.average((eventual - a - mean) ** 2, weights=series))


def test_a_bernoulli_count_is_chapelles_model():
    p, rate = 0.3, 0.2
    values = {"rate": p, "scale": 1 / rate}
    assert one_click(counts.bernoulli, [2.0], 7.0, **values) == pytest.approx(
        p * rate * np.exp(-2 * rate)
    )
    assert one_click(counts.bernoulli, [], 7.0, **values) == pytest.approx(
        1 - p + p * np.exp(-7 * rate)
    )


@given(
    st.integers(0, 999),
    st.sampled_from([None, *FAMILIES]),
    st.sampled_from([counts.negative_binomial, counts.poisson, counts.bernoulli]),
)
def test_gradient_matches_finite_differences(seed, family, distribution):
    random, rows = np.random.default_rng(seed), 30
    every = layout_of("two_speeds").predictors
    is_binary = distribution is counts.bernoulli
    layout = Layout(
        {name: every[name] for name in FAMILIES.get(family, [])}
        | {"rate": Predictor("logit" if is_binary else "log", every["rate"].effects)}
        | {"dispersion": Predictor.around(0.5, "log", 1)}
    )
    design = Design.of(
        {"channel": random.integers(3, size=rows), "site": random.integers(2, size=rows)}, rows
    )
    hours, weight = random.uniform(1, 200, rows), random.uniform(0, 3, rows)
    count = random.integers(2 if is_binary else 5, size=rows).astype(float)
    blocks = [counts.Counts(distribution, design, count, hours, weight)]
    if family:
        blocks.append(
            Delays(design, Interval.around(hours * random.random(rows), 0.1), hours, weight)
        )
    vector = layout.prior_mean() + random.normal(0, 0.4, layout.size)
    numeric = finite_differences(lambda v: log_likelihood(Parameters(layout, v), blocks)[0], vector)
    np.testing.assert_allclose(
        log_likelihood(Parameters(layout, vector), blocks)[1:], numeric, rtol=1e-5, atol=1e-5
    )


def test_an_interval_is_normal_for_large_counts_and_empty_for_none():
    low, high = interval(np.array([1e6, 0]), np.array([4e6, 0]), np.array([[1e6, 0]]))
    assert [*low, *high] == pytest.approx([1e6 - 1.645 * 2e3, 0, 1e6 + 1.645 * 2e3, 0], abs=5)


def test_a_very_uncertain_rate_widens_the_interval():
    drawn = 200 * np.exp(np.random.default_rng(0).normal(0, 2.5, (48, 1)))
    (low,), (high,) = interval(np.array([200.0]), np.array([250.0]), drawn)
    assert low < 20 < 2_000 < high
