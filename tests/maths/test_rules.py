from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from journeys import credit, journeys_of

from pmta_spark.models import rules
from pmta_spark.models.logistic_regression import LogisticRegression
from pmta_spark.models.shapley import Shapley, shapley_values
from pmta_spark.models.simple_probability import SimpleProbability
from pmta_spark.paths.features import Category, Features

A_AND_B = Features({"channel": Category(["a", "b"], 0)})
POSITION = rules.PositionBased(weights=[0.4, 0.2, 0.4])
NON_DIRECT = rules.LastNonDirect(direct=["d"])
PAID_SEARCH = rules.LastPaidSearch(direct=["d"], search=["s"])
SHAPLEY = Shapley(features=A_AND_B, worth=[0, 0.1, 0.2, 0.5, 0.4, 0.1, 0, 0.6])
MODELS = [
    *(rules.LastTouch(), rules.FirstTouch(), rules.Linear(), rules.TimeDecay(half_life_days=1e-4)),
    *(POSITION, NON_DIRECT, PAID_SEARCH, SHAPLEY),
    SimpleProbability(features=A_AND_B, chances=[0.1, 0, 1]),
    LogisticRegression(features=A_AND_B, intercept=-3, coefficients=[0, -1, 2]),
]
any_paths = st.lists(st.text("abdsS", max_size=6), min_size=1, max_size=8)


@pytest.mark.parametrize(
    ("model", "path", "expected"),
    [
        (rules.TimeDecay(half_life_days=1), "abc", [1 / 7, 2 / 7, 4 / 7]),
        (POSITION, "a", [1]),
        (rules.PositionBased(weights=[1, 5, 3]), "ab", [0.25, 0.75]),
        (POSITION, "abcd", [0.4, 0.1, 0.1, 0.4]),
        (NON_DIRECT, "abd", [0, 1, 0]),
        (NON_DIRECT, "dd", [0, 1]),
        (PAID_SEARCH, "SSsa", [0, 1, 0, 0]),
        (PAID_SEARCH, "sad", [0, 1, 0]),
        (MODELS[-1], "aa", [0.5, 0.5]),
        (MODELS[-1], "ab", [0, 1]),
        # Channel a is worth 0.2 alone, the unnamed ones 0.1, and together they are worth 0.5.
        (SHAPLEY, "axay", [0.3, 0.2, 0.3, 0.2]),
    ],
)
def test_credit_follows_the_definition(model, path, expected):
    assert credit(model, path)[0] == pytest.approx(expected)


@given(st.sampled_from(MODELS), any_paths)
def test_every_conversions_credit_sums_to_one(model, paths):
    touches, unearned = credit(model, *paths)
    assert (touches >= 0).all()
    assert unearned.tolist() == [not path for path in paths]
    np.testing.assert_allclose(journeys_of(paths).total(touches) + unearned, 1)


@given(any_paths)
def test_all_weight_on_the_last_position_is_last_touch(paths):
    last_only = rules.PositionBased(weights=[0, 0, 1])
    np.testing.assert_array_equal(
        credit(last_only, *paths)[0], credit(rules.LastTouch(), *paths)[0]
    )


@given(st.integers(0, 999), st.integers(1, 31))
def test_shapley_values_match_going_through_every_order(seed, members):
    worth = np.r_[0, np.random.default_rng(seed).random(31)]
    orders = list(permutations(player for player in range(5) if members >> player & 1))
    expected = np.zeros(5)
    for order in orders:
        before = 0
        for player in order:
            expected[player] += (worth[before | 1 << player] - worth[before]) / len(orders)
            before |= 1 << player
    np.testing.assert_allclose(shapley_values(worth)[members], expected, atol=1e-12)
