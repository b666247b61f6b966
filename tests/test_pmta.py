"""The whole of `pmta`, from raw events, against a plain loop, other engines and others' numbers."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from logs import (
    LIVELY_CHANNELS,
    at,
    conversion_table,
    credit_of,
    saved_models,
    stored_paths,
    touch_table,
)
from plain_loop import PlainLoop
from pyspark.sql import functions as F

import pmta_spark
from pmta_spark.likelihood import delay
from pmta_spark.likelihood.design import Design
from pmta_spark.models.credit import roll_up, touch_credit
from pmta_spark.models.pmta import Pmta
from pmta_spark.settings import load_settings
from pmta_spark.simulation.truth import misallocated, shares_beside_truth

EXAMPLES = Path(__file__).parents[1] / "conf" / "examples"


def values_for(model, **columns):
    return model.parameters.at(model.features.design(pa.RecordBatch.from_pydict(columns)))


def scalar_values(model):
    touch_names = ["rate", "shape", "scale", "quick_share", "quick_shape", "quick_scale"]
    values = {}
    for channel in model.features.columns["channel"].levels:
        row = values_for(model, channel=[channel])
        values[channel] = {name: row[name][0] for name in touch_names}
    for state in product((0, 1), repeat=2):
        codes = {"is_buyer": np.array(state[:1]), "is_new": np.array(state[1:])}
        row = model.parameters.at(Design.of(codes, 1))
        values[state] = {name: row[name][0] for name in ("baseline", "fade")}
    return values


@pytest.mark.parametrize("observed_from", [0, 40])
def test_likelihood_credit_and_predictions_match_a_plain_loop(spark, tmp_path, observed_from):
    random = np.random.default_rng(7)
    kinds = ["a", "b", "c", None]
    events = [
        (f"u{random.integers(60)}", int(random.integers(150)), random.choice(kinds))
        for _ in range(700)
    ]
    settings = {"lookback_days": 1, "max_touches": 2, "horizon_days": [1, 3], "fit.fold": False}
    results = pmta_spark.run(
        spark,
        touch_table(spark, [event for event in events if event[2]]),
        conversion_table(spark, [event[:2] for event in events if not event[2]]),
        output=tmp_path,
        settings=settings | {"as_of": at(150), "observed_from": at(observed_from)},
    )
    model = saved_models(results).models["pmta"]
    loop = PlainLoop(events, scalar_values(model), 150, 24, 2, observed_from)

    assert model.report["log_likelihood"] == pytest.approx(loop.log_likelihood, rel=1e-10)
    assert credit_of(results) == pytest.approx(dict(loop.credit), rel=1e-8)
    predictions = results.to_pandas("predictions").set_index(["user_id", "horizon_days"])
    assert predictions.probability.to_dict() == pytest.approx(
        {
            (user, days): loop.probability(user, 24 * days)
            for user in loop.open_paths
            for days in (1, 3)
        }
    )


@pytest.mark.accuracy
def test_credit_is_close_to_the_truth_where_last_touch_is_not(spark, tmp_path):
    # Large enough for sampling error alone to stay well under the bound.
    tables = pmta_spark.simulate(
        spark, users=50_000, channels=LIVELY_CHANNELS, organic_per_day=0.002
    )
    exposures, conversions = (table.localCheckpoint() for table in tables)
    results = pmta_spark.run(spark, exposures, conversions, output=tmp_path, stages=["attribute"])
    errors = misallocated(shares_beside_truth(conversions, results.to_pandas("channel_credit")))
    assert errors["pmta"] < 0.05 < 0.2 < errors["last_touch"]


def test_channel_effects_recover_the_planted_curve(campaign_run):
    search = campaign_run.to_pandas("channel_effects").set_index("channel").loc["Paid search"]
    assert search.rate == pytest.approx(0.125, rel=0.15)
    assert search.median_delay_hours == pytest.approx(6 * np.log(2) ** 2, rel=0.3)


def refitted_shares(spark, results, **fit):
    with stored_paths(spark, results) as paths:
        model = Pmta.fit(paths, load_settings({"fit": fit}))
        credit = roll_up(touch_credit(paths.conversions, paths, [model]), "channel").toPandas()
    return model, credit.set_index("channel").share.to_dict()


def test_a_spark_tree_of_two_levels_agrees_with_the_driver(spark, campaign_run):
    rough = {"tolerance": 20}  # Every pass is a Spark job, and a few show as much as many.
    driver, _ = refitted_shares(spark, campaign_run, engine="driver", **rough)
    tree, _ = refitted_shares(
        spark, campaign_run, engine="spark", partitions=3, tree_fan_in=2, **rough
    )
    assert (tree.report["engine"], tree.report["tree_levels"]) == ("spark", 2)
    assert tree.report["passes"] == driver.report["passes"] > 5
    np.testing.assert_allclose(tree.parameters.vector, driver.parameters.vector, atol=1e-8)


def test_folding_barely_moves_credit(spark, campaign_run):
    _, shares = refitted_shares(spark, campaign_run, fold=False)
    usual = credit_of(campaign_run, column="share")
    assert 0 < sum(abs(shares[channel] - usual[channel]) for channel in usual) / 2 < 0.001


def test_a_sample_of_non_converters_is_weighted_back_up(spark, campaign_run):
    sampled = refitted_shares(spark, campaign_run, sample=0.3)[0].tables()["channel_effects"]
    whole = campaign_run.to_pandas("channel_effects")
    assert 0 < abs(sampled.touches.sum() / whole.touches.sum() - 1) < 0.05
    assert sampled.rate.max() == pytest.approx(whole.rate.max(), rel=0.05)


def test_row_order_partitioning_slices_and_batch_size_change_nothing(
    spark, campaign, campaign_run, tmp_path
):
    shuffled = [
        spark.read.parquet(str(p)).repartition(5, F.xxhash64("timestamp")) for p in campaign
    ]
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 777)
    try:
        settings = {"spark": {"spark.sql.shuffle.partitions": "3"}, "slices": 2}
        again = pmta_spark.run(spark, *shuffled, output=tmp_path, settings=settings)
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    assert credit_of(again) == pytest.approx(credit_of(campaign_run), rel=1e-6)
    first, second = (
        run.to_pandas("predictions").set_index(["user_id", "horizon_days"]).sort_index()
        for run in (campaign_run, again)
    )
    pd.testing.assert_frame_equal(first, second, rtol=1e-6)


def test_the_driver_engine_refuses_blocks_past_its_cap(spark, campaign_run):
    with pytest.raises(pmta_spark.PmtaError, match=r"fit\.engine=spark"):
        refitted_shares(spark, campaign_run, engine="driver", driver_cap_mb=0.01)


@pytest.mark.accuracy
def test_feature_effects_are_recovered(spark, tmp_path):
    random = np.random.default_rng(8)
    users = 30_000
    site, price = random.choice(["news", "shop"], users), random.uniform(0, 10, users)
    start = pd.Timestamp(at(0)) + pd.to_timedelta(random.integers(86_400, size=users), "s")
    touches = pd.DataFrame(
        {
            "user_id": np.arange(users),
            "timestamp": start,
            "channel": "a",
            "site": site,
            "price": price,
        }
    )
    wait = pd.to_timedelta(random.exponential(np.where(site == "news", 40, 10)), "h").round("s")
    sales = touches.assign(timestamp=start + wait)[
        random.random(users) < np.where(price > 5, 0.3, 0.1)
    ]
    settings = {
        "features": {"rate": "price", "delay": "site", "bins": 2},
        "fit.delay": "exponential",
    }
    tables = spark.createDataFrame(touches), spark.createDataFrame(sales)
    results = pmta_spark.run(spark, *tables, output=tmp_path, settings=settings, stages=["fit"])

    model = saved_models(results).models["pmta"]
    values = values_for(model, channel=["a", "a"], site=["news", "shop"], price=["1.5", "9"])
    np.testing.assert_allclose(values["rate"], [0.1, 0.3], rtol=0.08)
    np.testing.assert_allclose(values["scale"], [40, 10], rtol=0.08)
    unseen = values_for(model, channel=["new"], site=["news"], price=["1.5"])["rate"][0]
    assert 0 < unseen < 1


@pytest.mark.parametrize("by_group", [False, True])
def test_the_published_cure_model_is_reproduced(spark, real_data, tmp_path, by_group):
    trial = pd.read_csv(real_data("cure_trial.txt"), sep=" ").reset_index(drop=True)
    end = 0
    # All follow-up ends together, so that `as_of` censors each patient at the right time.
    start = (end - trial.rectime - trial.censrec) * 24
    touches = touch_table(spark, [(str(i), int(start[i]), trial.group[i]) for i in trial.index])
    relapses = [(str(i), int(end - 1) * 24) for i in trial.index[trial.censrec == 1]]
    settings = {
        "exposures.columns": {"channel": "'all'", "group": "channel"},
        "features.rate": ["group"] if by_group else [],
        "fit": {"delay": "weibull", "baseline": False, "fold": False, "prior_scale": 1000},
        "fit.tolerance": 1e-7,
        "tick": "second",
        "as_of": at(int(end) * 24),
        "observed_from": at(-3000 * 24),
        "lookback_days": 3000,
    }
    tables = touches, conversion_table(spark, relapses)
    results = pmta_spark.run(spark, *tables, output=tmp_path, settings=settings, stages=["fit"])

    model = saved_models(results).models["pmta"]
    values = values_for(model, channel=["all"], group=["Good"])
    never, shape = 1 - values["rate"][0], values["shape"][0]
    if by_group:
        as_density_per_day = model.report["log_likelihood"] + len(relapses) * np.log(86_400)
        assert as_density_per_day == pytest.approx(-2580.012, abs=0.2)
        assert never == pytest.approx(0.673, abs=0.001)
        assert shape == pytest.approx(1.55, abs=0.005)
    else:
        log_lambda = -shape * np.log(values["scale"][0] / 24)
        published = [0.3838745, -11.10519, 0.448163]
        assert [never, log_lambda, np.log(shape)] == pytest.approx(published, abs=0.001)


def test_the_fitted_delay_curve_follows_criteos(spark, real_data, tmp_path):
    file = real_data("criteo_search_clicks.csv")
    settings = pmta_spark.settings.loading.read_config(str(EXAMPLES / "criteo_search.yaml"))
    results = pmta_spark.run(
        spark, file, file, output=tmp_path, settings=settings | {"fit.engine": "spark"}
    )

    clicks = pd.read_csv(file, dtype={"device_type": str})
    observed = (
        np.sort(clicks.query("time_delay_for_conversion >= 0").time_delay_for_conversion) / 3600
    )
    counts = clicks.device_type.value_counts()
    values = values_for(saved_models(results).models["pmta"], channel=list(counts.index))
    curve = delay.cdf(values, np.r_[observed, 720][:, None]) @ (values["rate"] * counts.to_numpy())
    fitted, steps = curve[:-1] / curve[-1], np.arange(len(observed) + 1) / len(observed)
    gap = max(np.max(steps[1:] - fitted), np.max(fitted - steps[:-1]))
    print(f"largest gap between the curves: {gap:.4f}")
    assert gap < 0.07
    assert sum(credit_of(results).values()) == pytest.approx(988)
