from dataclasses import replace

import numpy as np
import pytest

from pmta_spark.names import BASELINE
from pmta_spark.simulation.campaign import CONTROL, VARIANTS, demo, paper
from pmta_spark.simulation.cohort import Cohort
from pmta_spark.simulation.drawing import COHORT_USERS


def drawn(campaign, seed=0, number=0):
    cohort = Cohort(campaign, seed, number)
    return cohort.exposures().to_pandas(), cohort.conversions().to_pandas()


def test_the_paper_preset_has_the_papers_dimensions():
    exposures, conversions = drawn(paper())
    assert list(exposures) == [
        "user_id",
        "timestamp",
        "channel",
        "site",
        "form",
        "os",
        "browser",
        "kind",
    ]
    assert exposures[["channel", "site", "form"]].nunique().tolist() == [2498, 72, 40]
    assert exposures.timestamp.dt.date.nunique() == 61
    assert len(exposures) / COHORT_USERS == pytest.approx(21, rel=0.02)
    assert len(conversions) / COHORT_USERS == pytest.approx(0.01, rel=0.2)


def test_a_cause_is_a_channel_that_the_user_saw_and_ads_then_stop():
    exposures, conversions = drawn(demo())
    seen = exposures.merge(conversions, on="user_id", suffixes=("", "_converted"))
    assert (seen.timestamp <= seen.timestamp_converted).all()
    caused = conversions[conversions.true_channel != BASELINE]
    assert set(seen[seen.channel == seen.true_channel].user_id) == set(caused.user_id)
    assert CONTROL not in set(caused.true_channel)


def test_variants_change_what_they_say():
    def variant(name):
        return drawn(replace(demo(), **VARIANTS[name]))

    assert BASELINE not in set(variant("A")[1].true_channel)
    assert variant("D")[1].user_id.duplicated().any()
    assert len(variant("E")[0]) < 0.85 * len(variant("B")[0])
    assert all((table.timestamp.dt.hour == 0).all() for table in variant("G"))


def test_seeds_repeat_and_cohorts_share_no_user():
    first, again, other = drawn(demo()), drawn(demo()), drawn(demo(), number=1)
    assert first[0].equals(again[0])
    assert not np.isin(first[1].user_id, other[1].user_id).any()


def test_rows_sets_the_size():
    assert len(drawn(demo().with_rows(100_000))[0]) == pytest.approx(100_000, rel=0.05)
