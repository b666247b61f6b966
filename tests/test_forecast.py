import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from logs import at
from pyspark.sql import functions as F

import pmta_spark
from pmta_spark.fitting.folding import fold
from pmta_spark.forecasting.nbdfm import forecaster_named
from pmta_spark.models.saved import SavedModels
from pmta_spark.paths import problems
from pmta_spark.paths.clicks import ClickLog, matched
from pmta_spark.paths.clock import Clock
from pmta_spark.paths.timeline import Timeline
from pmta_spark.settings.loading import read_config
from pmta_spark.simulation.campaign import Channel
from pmta_spark.simulation.drawing import START

EXAMPLES = Path(__file__).parents[1] / "conf" / "examples"
CHANNELS = (Channel("quick", 0.5, 0.2, 0.6, 10), Channel("slow", 0.5, 0.6, 1.2, 100))
AS_OF = START + timedelta(days=14)
WEIBULL = {"as_of": AS_OF, "fit.delay": "weibull", "forecast.window_days": 10}


@pytest.fixture(scope="module")
def clicks(spark, tmp_path_factory):
    """14 days of clicks, with every conversion of the next 10."""
    plan = {
        "channels": CHANNELS,
        "user_features": {},
        "delay_stretch": 1,
        "days": 14,
        "follow_up_days": 10,
    }
    tables = pmta_spark.simulate(
        spark, "clicks", rows=50_000, repeats={"lift": 1, "dispersion": 0.5}, **plan
    )
    folder = tmp_path_factory.mktemp("clicks")
    for name, table in zip(("clicks", "conversions"), tables, strict=True):
        table.write.parquet(str(folder / name))
    return folder / "clicks", folder / "conversions"


@pytest.fixture(scope="module")
def forecast(spark, clicks, tmp_path_factory):
    return pmta_spark.forecast(
        spark, *clicks, output=tmp_path_factory.mktemp("forecast"), settings=WEIBULL
    )


def fitted(results, name="nbdfm"):
    model = SavedModels.read(results.location("model.json"), forecaster_named).models[name]
    design = model.features.design(pa.RecordBatch.from_pydict({"channel": ["quick", "slow"]}))
    return model, model.parameters.at(design)


def test_planted_parameters_are_recovered_on_both_engines(spark, clicks, forecast, tmp_path):
    on_spark = pmta_spark.forecast(
        spark, *clicks, output=tmp_path, settings=WEIBULL | {"fit.engine": "spark"}
    )
    planted = {
        "rate": [0.2, 0.6],
        "shape": [0.6, 1.2],
        "scale": [10, 100],
        "dispersion": [0.5, 0.5],
    }
    for engine, results in (("driver", forecast), ("spark", on_spark)):
        model, values = fitted(results)
        assert model.report["engine"] == engine
        for name, truth in planted.items():
            np.testing.assert_allclose(values[name], truth, rtol=0.07)
    np.testing.assert_allclose(
        fitted(on_spark)[0].parameters.vector, fitted(forecast)[0].parameters.vector, atol=1e-6
    )


def test_totals_reconcile_and_their_intervals_cover_what_followed(clicks, forecast):
    joined = pd.read_parquet(clicks[1]).merge(
        pd.read_parquet(clicks[0]), on="click_id", suffixes=("", "_click")
    )
    final = joined[joined.timestamp - joined.timestamp_click <= timedelta(days=10)]
    each = forecast.to_pandas("forecasts")
    assert (len(each), each.observed.sum()) == (
        50_000,
        (final.timestamp < AS_OF.replace(tzinfo=None)).sum(),
    )
    assert each.expected_total.sum() == pytest.approx(len(final), rel=0.01)
    assert each.observed.sum() < 0.85 * len(final)
    for table in ("forecast_by_date", "forecast_by_channel", "forecast_total"):
        assert forecast.to_pandas(table).expected_total.sum() == pytest.approx(
            each.expected_total.sum()
        )

    daily = forecast.to_pandas("forecast_by_date").set_index(["date", "channel"])
    daily["actual"] = final.groupby(
        [final.timestamp_click.dt.date.rename("date"), "channel"]
    ).size()
    closed = daily[daily.expected_remaining == 0]
    assert len(closed) == 2 * 4
    assert (closed.total_high == closed.actual).all()
    still_open = daily.drop(closed.index)
    assert still_open.actual.between(still_open.total_low, still_open.total_high).mean() >= 0.75
    assert (still_open.total_high - still_open.total_low < 0.25 * still_open.actual).all()


def test_a_saved_model_scores_fresh_clicks(pmta, forecast, tmp_path):
    bids = tmp_path / "bids.csv"
    flags = "--clicks", bids, "--model", forecast.output, "--output", tmp_path / "o"
    bids.write_text("click_id,timestamp,channel\n1,2025-07-01,slow\n2,2025-07-03,unseen\n")
    code, _, error = pmta("forecast", *flags)
    assert code == 0, error
    rows = json.loads(pmta("show", "forecasts", "--output", tmp_path / "o", "--format", "json")[1])
    expected = {row["channel"]: row["expected_total"] for row in rows}
    assert expected["slow"] == pytest.approx(0.6 * (1 - np.exp(-(2.4**1.2))), rel=0.05)
    assert 0.15 < expected["unseen"] < 0.6

    bids.write_text("click_id,timestamp\n1,2025-07-01\n")
    assert "no 'channel' column" in pmta("forecast", *flags)[2]


def scored(spark, forecast, tmp_path, key, clicks, conversions):
    tables = (
        spark.createDataFrame(
            [(name, at(hours), "slow") for name, hours in rows],
            f"{key} string, timestamp timestamp, channel string",
        )
        for rows in (clicks, conversions)
    )
    results = pmta_spark.forecast(
        spark, *tables, output=tmp_path, settings={"model": str(forecast.location("model.json"))}
    )
    each = results.to_pandas("forecasts").sort_values("click_time")
    return each, results.stages["forecast"].details["inputs"]


def test_conversions_that_belong_to_no_click_are_counted_and_explained(spark, forecast, tmp_path):
    conversions = [("a", 5), ("a", 245), ("a", 246), ("a", 4), ("nobody", 6), (None, 6)]
    each, inputs = scored(
        spark, forecast, tmp_path, "click_id", [("a", 5), ("a", 9), (None, 1)], conversions
    )
    assert each[["click_id", "observed", "expected_remaining"]].to_numpy().tolist() == [["a", 2, 0]]
    assert inputs["clicks"]["reasons"] == {problems.REPEATED_CLICK: 1, problems.NO_ID: 1}
    reasons = {problems.NO_CLICK: 2, problems.BEFORE_CLICK: 1, problems.PAST_WINDOW: 1}
    assert (inputs["conversions"]["used"], inputs["conversions"]["reasons"]) == (2, reasons)


def test_by_user_a_conversion_goes_to_the_last_click(spark, forecast, tmp_path):
    clicks = [("u", 1), ("u", 10), ("v", 11), ("u", 30), ("u", 30)]
    each, _ = scored(spark, forecast, tmp_path, "user_id", clicks, [("u", 5), ("u", 10), ("u", 20)])
    assert each.observed.tolist() == [1, 2, 0, 0, 0]
    assert each.click_id.is_unique


def test_a_bots_clicks_are_not_scored_even_with_no_conversions(spark, forecast, tmp_path):
    rows = [("bot", at(hour), "slow") for hour in range(4)] + [("u", at(1), "slow")]
    clicks = spark.createDataFrame(rows, "user_id string, timestamp timestamp, channel string")
    settings = {"model": str(forecast.output), "max_events_per_day": 3}
    results = pmta_spark.forecast(spark, clicks, output=tmp_path, settings=settings)
    assert [name.partition("-")[0] for name in results.to_pandas("forecasts").click_id] == ["u"]


def test_folding_without_a_join_gives_the_rows_that_a_join_would(spark, clicks):
    timeline = Timeline(Clock("second", "UTC"), AS_OF + timedelta(days=10), None, 10, 1)
    seen, converted = (spark.read.parquet(str(table)) for table in clicks)
    converted = converted.withColumn("problem", F.lit(None).cast("string"))
    joined = matched(converted, seen, "click_id", timeline, 0).where("problem IS NULL")
    log, keys = ClickLog(seen, joined, timeline, ["channel"]), ["channel", "observed", "final"]
    quick, plain = (
        fold(rows.withColumn("weight", F.lit(1.0)), keys).orderBy(*keys, "hours").toPandas()
        for rows in (log.to_fold(AS_OF), log.counted(AS_OF))
    )
    assert (quick.final > quick.observed).any()
    pd.testing.assert_frame_equal(quick, plain, rtol=1e-9)


def test_the_backtest_scores_only_days_whose_window_has_closed(pmta, clicks, tmp_path):
    flags = (
        "backtest",
        "--clicks",
        clicks[0],
        "--conversions",
        clicks[1],
        "--output",
        tmp_path,
        "--window-days",
        10,
    )
    code, _, error = pmta(*flags)
    assert (code, "needs 32 days" in error) == (2, True)

    as_of = START + timedelta(days=22, hours=12)
    code, _, error = pmta(
        *flags, "--as-of", as_of, "--set", "backtest={train_days: 10, test_days: 3}"
    )
    assert code == 0, error
    results = pmta_spark.open_results(tmp_path)
    assert sorted(set(results.to_pandas("backtest_by_date").date.astype(str))) == [
        "2025-05-11",
        "2025-05-12",
    ]
    board = results.to_pandas("backtest").set_index("model")
    assert len(board) == 10
    assert board.calibration[["nbdfm", "oracle_poisson"]].tolist() == pytest.approx(
        [1, 1], abs=0.07
    )
    assert board.calibration["poisson"] > 1.15
    assert board.mse["nbdfm"] < board.mse[["dfm", "logistic", "poisson", "negative_binomial"]].min()


def test_cdnow_beats_the_published_figures(spark, real_data, tmp_path):
    file = real_data("cdnow.txt")
    settings = read_config(str(EXAMPLES / "cdnow.yaml")) | {"as_of": "1997-10-01"}
    each = (
        pmta_spark.forecast(spark, file, file, output=tmp_path, settings=settings)
        .to_pandas("forecasts")
        .set_index("click_id")
    )

    days = pd.read_csv(
        file, sep=r"\s+", dtype={"customer_id": str}, parse_dates=["date"]
    ).drop_duplicates(["customer_id", "date"])
    delay = (days.date - days.groupby("customer_id").date.transform("min")).dt.days
    actual = delay.between(1, 365).groupby(days.customer_id).sum()
    mse, calibration = (
        ((actual - each.expected_total) ** 2).mean(),
        actual.sum() / each.expected_total.sum(),
    )
    print(f"MSE {mse:.4f}, actual / forecast {calibration:.1%}")
    assert ((actual - each.observed) ** 2).mean() == pytest.approx(1.939, abs=0.001)
    assert mse <= 1.166
    assert abs(calibration - 1) < 0.075


def test_criteos_forecast_is_closer_than_the_count_so_far(spark, real_data, tmp_path):
    file = real_data("criteo_search_clicks.csv")
    settings = read_config(str(EXAMPLES / "criteo_search_forecast.yaml")) | {"as_of": "2020-10-16"}
    total = (
        pmta_spark.forecast(spark, file, file, output=tmp_path, settings=settings)
        .to_pandas("forecast_total")
        .iloc[0]
    )
    end = pd.Timestamp("2020-10-16").timestamp()
    actual = len(
        pd.read_csv(file).query(f"time_delay_for_conversion >= 0 and click_timestamp < {end}")
    )
    print(actual, total.to_dict())
    assert abs(total.expected_total - actual) < actual - total.observed
