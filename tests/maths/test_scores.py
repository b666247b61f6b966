import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import mannwhitneyu

from pmta_spark.evaluation import scores
from pmta_spark.likelihood.calibration import LOGIT_LIMIT, Recalibration


def test_auc_of_groups_is_that_of_their_users():
    random = np.random.default_rng(0)
    logit = random.normal(size=500).round(1)
    converted = random.random(500) < expit(logit)
    users = pd.DataFrame({"logit": logit, "converted": converted, "users": 1})
    wins = mannwhitneyu(logit[converted], logit[~converted]).statistic
    assert scores.auc(users.groupby("logit").sum()) == pytest.approx(
        wins / converted.sum() / (~converted).sum()
    )


def test_f1_splits_a_tie_at_the_cut():
    groups = pd.DataFrame({"users": [90, 10, 5], "converted": [3, 4, 3]})
    precision = recall = (3 + 4 / 2) / 10
    assert scores.f1_of_top(groups, 10) == pytest.approx(2 / (1 / precision + 1 / recall))


def test_recalibration_recovers_a_planted_line():
    logits, users = np.linspace(-8, -2, 50), np.full(50, 1e6)
    line = Recalibration.fit(logits, users * expit(-1 + 0.6 * logits), users)
    assert (line.intercept, line.slope) == pytest.approx((-1, 0.6), abs=1e-3)


def test_users_given_no_chance_do_not_bend_the_line():
    logits, users = np.r_[-LOGIT_LIMIT, np.linspace(-8, -2, 50)], np.full(51, 1e6)
    chances = np.r_[0.14, expit(logits[1:])]
    line = Recalibration.fit(logits, users * chances, users)
    np.testing.assert_allclose(expit(line(logits)), chances, rtol=1e-3)
