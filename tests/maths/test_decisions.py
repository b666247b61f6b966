"""Intervals, what-ifs and budget moves against simulated truth, without Spark."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import LIVELY_CHANNELS

from benchmarks import intervals
from benchmarks.in_memory import study
from pmta_spark import PmtaError
from pmta_spark.decisions.budget import moves
from pmta_spark.decisions.spend import grain_of
from pmta_spark.simulation.campaign import demo

# A sixth of users convert, so that other ads pick up enough for the tests to tell. The organic rate
# stays low: a redrawn total also regains organic conversions from long after the lookback.
LIVELY = replace(demo(), users=15_000, channels=LIVELY_CHANNELS)


@pytest.fixture(scope="module")
def studies():
    campaigns = (campaign for _, campaign in intervals.campaigns(LIVELY, 40))
    return [(campaign, study(campaign, seed), seed) for seed, campaign in enumerate(campaigns)]


def test_intervals_cover_about_nine_times_in_ten(studies):
    rows = pd.concat(intervals.intervals(campaign, found) for campaign, found, _ in studies)
    coverage = intervals.covered(rows).groupby(rows.quantity).mean()
    # Wider than 85% to 95%, for the chance in 40 campaigns. The benchmark has 200.
    assert coverage.drop("organic").between(0.82, 0.97).all(), coverage


def test_a_campaign_drawn_again_changes_as_predicted(studies):
    rows = pd.DataFrame(row for case in studies for row in intervals.changes(*case, "Paid search"))
    found = intervals.differences(rows, "quantity")
    assert ((found.predicted - found.seen).abs() < 3 * found.standard_error).all(), found

    # Credit alone would fail the same check, since it ignores what other ads pick up.
    off = found.loc["Paid search off"]
    outlooks = [found.outlook for _, found, _ in studies]
    credit = [
        o.at_maturity("conversions").mean[o.channels.get_loc("Paid search")] for o in outlooks
    ]
    assert np.mean(credit) + off.seen > 3 * off.standard_error


def test_what_was_still_to_arrive_arrives(studies):
    rows = pd.concat(intervals.intervals(c, found).assign(seed=seed) for c, found, seed in studies)
    totals = rows[rows.quantity == "still to arrive"].groupby("seed")[["estimate", "truth"]].sum()
    errors = totals.estimate - totals.truth
    assert abs(errors.mean()) < 3 * errors.sem() < 0.1 * totals.truth.mean()


amounts = st.floats(0, 1e6)


@given(st.lists(st.tuples(amounts, st.floats(0, 9), st.floats(0, 2), st.booleans()), min_size=1))
def test_moves_keep_the_budget_and_go_only_to_clearly_better_channels(channels):
    spend, low, width, is_held = map(np.array, zip(*channels, strict=True))
    change = moves(spend, np.where(is_held, np.nan, low), low + width, 0.2)
    assert change.sum() == pytest.approx(0, abs=1e-6)
    assert (np.abs(change) <= 0.2 * spend + 1e-6).all()
    assert not change[is_held].any()
    assert (low + width)[change < 0].max(initial=-1) < low[change > 0].min(initial=np.inf)


def test_the_best_channel_fills_first():
    returns = np.array([1.0, 2, 3])
    change = moves(np.array([100.0, 1000, 50]), returns - 0.1, returns + 0.1, 0.2)
    assert change.tolist() == [-20, 10, 10]


def days(*offsets):
    return [date(2025, 5, 1) + timedelta(offset) for offset in offsets]


@pytest.mark.parametrize(
    ("dates", "grain"),
    [(days(0, 1, 2, 5), "day"), (days(0, 7, 21), "week"), (days(0, 31), "month")],
)
def test_the_dates_show_what_a_row_of_spend_covers(dates, grain):
    assert grain_of(dates) == grain


@pytest.mark.parametrize("dates", [days(0), days(0, 16), days(0, 1, 40), days(0, 92, 184)])
def test_odd_dates_are_not_guessed_at(dates):
    with pytest.raises(PmtaError, match=r"returns\.spend_per"):
        grain_of(dates)
