"""Every model on the same paths: against other tools, planted parameters and awkward logs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs import at, conversion_table, credit_of, paths_of, saved_models, stored_paths, touch_table
from pyspark.sql import functions as F
from scipy.special import expit

import pmta_spark
from pmta_spark.models.registry import MODELS
from pmta_spark.models.sequence_sums import sum_over
from pmta_spark.settings import load_settings
from pmta_spark.settings.loading import read_config

EVERY_MODEL = {"models": list(MODELS), "channels": {"direct": "b", "search": "a"}}


def oracle(real_data, name):
    return pd.read_csv(real_data(f"oracles/{name}.csv"), index_col="channel")


@pytest.mark.parametrize("order", [1, 2, 3])
def test_rules_and_markov_match_the_oracles(spark, real_data, tmp_path, order):
    table = real_data("paths.csv.gz")
    results = pmta_spark.run(
        spark, path_table=table, output=tmp_path, settings={"markov.order": order}
    )
    rules, exact = (
        oracle(real_data, "ca_heuristics"),
        oracle(real_data, f"exact_markov_order{order}"),
    )
    simulated = oracle(real_data, f"ca_markov_order{order}")
    effects = results.to_pandas("removal_effects").set_index("channel")
    for column in ("conversions", "value"):
        for model, theirs in (
            ("first_touch",) * 2,
            ("last_touch",) * 2,
            ("linear", "linear_touch"),
        ):
            expected = rules[f"{theirs}_{column}"]
            assert credit_of(results, model, column) == pytest.approx(
                expected[expected > 0].to_dict(), rel=1e-9
            )
        ours = credit_of(results, "markov", column)
        assert ours == pytest.approx(exact[column].to_dict(), rel=1e-9)
        assert ours == pytest.approx(
            simulated[column].to_dict(), abs=0.002 * simulated[column].sum()
        )
        assert effects[column].to_dict() == pytest.approx(
            exact[f"removal_effect_{column}"].to_dict(), rel=1e-9
        )


def test_a_path_table_has_no_times_and_too_high_an_order_is_refused(spark, tmp_path):
    path = F.concat_ws(" > ", F.col("id") % 101, F.col("id") % 103)
    table = spark.range(10_000).select(path.alias("path"), F.lit(1).alias("conversions"))
    for settings, message in (
        ({"models": "pmta"}, "no times"),
        ({"markov.order": 2}, "Lower markov.order"),
    ):
        with pytest.raises(pmta_spark.PmtaError, match=message):
            pmta_spark.run(spark, path_table=table, output=tmp_path, settings=settings)


def test_sequences_are_cut_to_the_lookback_before_their_end(spark):
    touches = [
        ("u", 0, "old"),
        ("u", 30, "a"),
        ("u", 50, "x"),
        ("u", 100, "b"),
        ("u", 110, "c"),
        ("v", 0, "y"),
    ]
    paths = paths_of(spark, touches, [("u", 40, 9), ("v", 99), (None, 1)], lookback_days=1)

    def listed(batches):
        return [
            (list(names), converted, value)
            for batch in batches
            for names, converted, value in zip(
                np.split(batch.channel.to_pylist(), np.cumsum(batch.lengths)[:-1]),
                batch.conversions,
                batch.value,
                strict=True,
            )
        ]

    assert sum_over(paths, listed) == [(["a"], 1, 9), (["b", "c"], 0, 0)]


@pytest.fixture(scope="module")
def awkward(spark, tmp_path_factory):
    """Five conversions in all, each of value 1, with every model."""
    touches = [
        ("same time", 800, "a"),
        *[("late", 0, "expired"), ("late", 810, "b"), ("late", 830, "after")],
        ("twice", 800, "only converting"),
        *[("once", 700, "seen once"), ("once", 790, "a")],
        *[(f"never {n}", 600 + n, "ab"[n % 2]) for n in range(200)],
    ]
    conversions = [("same time", 800), ("late", 820), ("twice", 801), ("twice", 802), ("once", 840)]
    tables = touch_table(spark, touches), conversion_table(spark, conversions)
    output = tmp_path_factory.mktemp("awkward")
    return tables, pmta_spark.run(spark, *tables, output=output, settings=EVERY_MODEL)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_credits_an_awkward_log_rightly(awkward, model):
    results = awkward[1]
    credit = credit_of(results, model)
    assert sum(credit.values()) == pytest.approx(5)
    assert min(credit.values()) > 0
    assert credit["(no touch)"] == pytest.approx(1)
    assert credit["a"] > 0
    assert not {"expired", "after"} & credit.keys()
    assert credit_of(results, model, "value") == pytest.approx(credit)
    if model != "markov":
        touches = results.to_pandas("touch_credit").query("model == @model")
        assert touches.groupby("conversion_id").credit.sum().tolist() == pytest.approx([1] * 5)


def test_thin_channels_are_finite_shrunk_and_marked(awkward):
    effects = awkward[1].to_pandas("channel_effects").set_index("channel")
    assert np.isfinite(effects.select_dtypes("number")).all(axis=None)
    assert effects.rate["only converting"] < 0.9
    assert effects.too_little_data.all()


def test_every_model_is_unmoved_by_order_and_by_saving(spark, awkward, tmp_path):
    tables, results = awkward
    shuffled = [table.repartition(3, F.xxhash64("timestamp")) for table in tables]
    partitions = {"spark": {"spark.sql.shuffle.partitions": "3"}}
    refitted = pmta_spark.run(spark, *shuffled, output=tmp_path, settings=EVERY_MODEL | partitions)
    rescored = pmta_spark.run(
        spark, *tables, output=tmp_path, settings={"model": str(results.output)}
    )
    for model in MODELS:
        assert credit_of(refitted, model) == pytest.approx(credit_of(results, model), rel=1e-6)
        assert credit_of(rescored, model) == pytest.approx(credit_of(results, model))


@pytest.mark.parametrize(
    "name", [name for name, model in MODELS.items() if "rules" not in model.__module__]
)
def test_fitted_models_say_which_outcome_they_lack(spark, name):
    cases = {"conversions that follow a touch": [("someone else", 2)]}
    if name != "markov":
        cases["touches that led to no conversion"] = [("u", 2)]
    for missing, conversions in cases.items():
        with (
            paths_of(spark, [("u", 1, "a")], conversions) as paths,
            pytest.raises(pmta_spark.PmtaError, match=missing),
        ):
            MODELS[name].fit(paths, load_settings())


def planted(spark, tmp_path, model, users, channels, start_hours, conversion_hours, **settings):
    """Fit a model to touches, and to each user's conversion time where that is finite."""

    def table(**columns):
        hours = pd.to_timedelta(columns.pop("hours"), "h").round("s")
        return spark.createDataFrame(
            pd.DataFrame(columns | {"timestamp": pd.Timestamp(at(0)) + hours})
        )

    buyers = np.flatnonzero(np.isfinite(conversion_hours))
    shown = start_hours <= conversion_hours[users]
    results = pmta_spark.run(
        spark,
        table(
            user_id=users[shown],
            channel=np.array(["a", "b"])[channels[shown]],
            hours=start_hours[shown],
        ),
        table(user_id=buyers, hours=conversion_hours[buyers]),
        output=tmp_path,
        settings={"models": model, "as_of": at(400), "observed_from": at(0)} | settings,
        stages=["fit"],
    )
    return saved_models(results).models[model]


def effects_of(model):
    return model.tables()["channel_effects"].set_index("channel").loc[["a", "b"]]


@pytest.mark.accuracy
def test_additive_hazard_recovers_planted_parameters(spark, tmp_path):
    random, beta, scale = np.random.default_rng(1), np.array([0.1, 0.4]), np.array([10.0, 60.0])
    users = np.repeat(np.arange(15_000), 2)
    channels, start = random.integers(2, size=len(users)), random.uniform(0, 400, len(users))
    with np.errstate(invalid="ignore"):
        delay = -scale[channels] * np.log(1 - random.exponential(1, len(users)) / beta[channels])
    first = np.nan_to_num(start + delay, nan=np.inf).reshape(-1, 2).min(axis=1)
    effects = effects_of(planted(spark, tmp_path, "additive_hazard", users, channels, start, first))
    np.testing.assert_allclose(-np.log1p(-effects.rate), beta, rtol=0.08)
    np.testing.assert_allclose(effects.scale_hours, scale, rtol=0.08)


@pytest.mark.accuracy
def test_time_aware_recovers_planted_parameters_and_ignores_earlier_touches(spark, tmp_path):
    random, rate, scale = np.random.default_rng(2), np.array([0.1, 0.3]), np.array([10.0, 150.0])
    users = np.repeat(np.arange(25_000), 2)
    channels, start = (
        random.integers(2, size=len(users)),
        np.sort(random.uniform(0, 400, (25_000, 2))).ravel(),
    )
    last = channels[1::2]
    times = np.where(
        random.random(25_000) < rate[last], start[1::2] + random.exponential(scale[last]), np.inf
    )
    effects = effects_of(planted(spark, tmp_path, "time_aware", users, channels, start, times))
    np.testing.assert_allclose(effects.rate, rate, rtol=0.1)
    np.testing.assert_allclose(effects.scale_hours, scale, rtol=0.15)


@pytest.mark.accuracy
def test_the_papers_estimator_recovers_one_touch_paths_seen_to_their_end(spark, tmp_path):
    random, users = np.random.default_rng(3), np.arange(20_000)
    channels, rate, shape, scale = (
        users % 2,
        np.array([0.1, 0.3]),
        np.array([1, 1.6]),
        np.array([8, 40]),
    )
    delay = scale[channels] * random.weibull(shape[channels])
    times = np.where(random.random(len(users)) < rate[channels], delay, np.inf)
    model = planted(
        spark, tmp_path, "pmta_paper", users, channels, np.zeros(len(users)), times, tick="second"
    )
    np.testing.assert_allclose(
        effects_of(model)[["rate", "shape", "scale_hours"]].T, [rate, shape, scale], rtol=0.08
    )
    assert model.tables()["channel_hazards"].channel.tolist() == ["b", "a"]


@pytest.mark.accuracy
def test_simple_probability_recovers_planted_chances(spark, tmp_path):
    users, chance = np.arange(20_000), np.array([0.1, 0.3])
    times = np.where(np.random.default_rng(4).random(len(users)) < chance[users % 2], 5.0, np.inf)
    model = planted(
        spark, tmp_path, "simple_probability", users, users % 2, np.zeros(len(users)), times
    )
    np.testing.assert_allclose(model.chances[1:], chance, rtol=0.08)


@pytest.mark.accuracy
def test_logistic_regression_recovers_planted_coefficients(spark, tmp_path):
    random, truth = np.random.default_rng(5), np.array([0.15, 0.5])
    counts = 1 + random.poisson([2, 1.5], (40_000, 2))
    users, channels = (
        np.repeat(index.ravel(), counts.ravel()) for index in np.indices(counts.shape)
    )
    times = np.where(random.random(len(counts)) < expit(-5 + counts @ truth), 5.0, np.inf)
    model = planted(
        spark, tmp_path, "logistic_regression", users, channels, np.zeros(len(users)), times
    )
    np.testing.assert_allclose(model.coefficients[1:], truth, atol=0.05)
    assert model.intercept == pytest.approx(-5, abs=0.25)


def test_credit_rolls_up_by_any_column_and_by_date(spark, tmp_path):
    touches = touch_table(spark, [("u", 1, "a1"), ("u", 2, "a2"), ("u", 3, "b1")])
    conversions = conversion_table(spark, [("u", 23.5, 30), ("v", 3, 5)])
    settings = {
        "models": "linear",
        "roll_up": "site",
        "exposures.columns.site": "left(channel, 1)",
        "timezone": "Europe/Paris",
    }
    results = pmta_spark.run(spark, touches, conversions, output=tmp_path, settings=settings)
    by_site = results.to_pandas("credit_by_site").set_index("site").value
    assert by_site.to_dict() == pytest.approx({"a": 20, "b": 10, "(no touch)": 5})
    by_date = results.to_pandas("credit_by_date").astype({"date": str}).groupby("date").value.sum()
    assert by_date.to_dict() == pytest.approx({"2025-03-01": 5, "2025-03-02": 30})


def test_the_papers_cleaning(spark, tmp_path):
    touches = [("one touch", 1, "a"), *[("u", hour, f"c{hour}") for hour in range(25)]]
    conversions = [("one touch", 2), ("u", 30), ("u", 30 + 6 * 24), ("u", 30 + 14 * 24)]
    settings = read_config(str(Path(__file__).parents[1] / "conf" / "paper.yaml")) | {
        "models": "first_touch"
    }
    tables = touch_table(spark, touches), conversion_table(spark, conversions)
    results = pmta_spark.run(spark, *tables, output=tmp_path, settings=settings)
    assert credit_of(results, "first_touch") == {"c5": 1, "(no touch)": 1}
    assert results.stages["sessionize"].details["inputs"]["conversions"]["filtered"] == 2


def test_search_ads_as_conversions_change_the_fit_but_no_total(
    spark, campaign, campaign_run, tmp_path
):
    def run(role):
        settings = {"models": "pmta", "channels": {"search": "Paid search", "search_ads": role}}
        return pmta_spark.run(
            spark, *campaign, output=tmp_path / role, settings=settings, stages=["attribute"]
        )

    excluded, converted = run("exclude"), run("conversions")
    for results in (excluded, converted):
        assert "Paid search" not in credit_of(results)
        for column in ("conversions", "value"):
            totals = (
                sum(credit_of(run, column=column).values()) for run in (results, campaign_run)
            )
            assert next(totals) == pytest.approx(next(totals))
    events = [
        saved_models(r).models["pmta"].report["log_likelihood"] for r in (excluded, converted)
    ]
    assert events[1] < 1.5 * events[0] < 0
    assert stored_paths(spark, converted).events.where("conversion_id = 'search'").isEmpty()


def test_a_path_table_counts_each_row_as_its_paths(spark, tmp_path):
    rows = [("a", 1000, 9000), ("b", 100, 9900), ("c", 0, 90_000), ("a > b", 500, 4500)]
    settings = {
        "models": ["logistic_regression", "shapley"],
        "logistic_regression.channel_share": 1,
    }
    first, second = (
        pmta_spark.run(
            spark,
            path_table=spark.createDataFrame(
                [(path.replace(" ", space), *totals) for path, *totals in rows]
                + [(f"c{space}>c", 0, 2)],
                ["path", "conversions", "non_converters"],
            ),
            output=tmp_path,
            settings=settings,
        )
        for space in ("", "  ")
    )
    model = "logistic_regression"
    assert credit_of(first, model) == pytest.approx(credit_of(second, model))
    assert saved_models(first).models["shapley"].features.columns["channel"].levels == [
        "c",
        "a",
        "b",
    ]


def test_paths_from_before_conversions_were_logged_are_not_non_converters(spark):
    touches = [("early", 1, "a"), ("buyer", 100, "a"), ("other", 100, "a")]
    with paths_of(spark, touches, [("buyer", 101)], observed_from=50) as paths:
        assert MODELS["simple_probability"].fit(paths, load_settings()).chances[1] == 0.5
