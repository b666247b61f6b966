import json
from datetime import timedelta

import pandas as pd
import pytest
from chispa import assert_approx_df_equality
from logs import LIVELY_CHANNELS, saved_models, stored_paths
from pyspark.sql import functions as F

import pmta_spark
from pmta_spark.paths.timeline import instant
from pmta_spark.simulation.drawing import START

CUTOFF = START + timedelta(days=40)


def test_nothing_after_the_cutoff_changes_a_parameter_or_a_prediction(spark, campaign, tmp_path):
    exposures, conversions = (spark.read.parquet(str(path)) for path in campaign)
    minute = F.date_trunc("minute", "timestamp")
    price = F.pmod(F.xxhash64("timestamp"), 100) / 10
    exposures = exposures.withColumns({"price": price, "timestamp": minute})
    is_later = F.col("timestamp") >= instant(CUTOFF)

    def later(changed, name):
        return F.when(is_later, changed).otherwise(F.col(name))

    # A new channel, other prices, a finer tick, a bot, and other conversions.
    bot = exposures.orderBy("timestamp").limit(1).withColumn("timestamp", instant(CUTOFF))
    altered = exposures.withColumns(
        {
            "channel": later(F.lit("new"), "channel"),
            "price": later(F.col("price") * 100, "price"),
            "timestamp": later(F.col("timestamp") + timedelta(seconds=7), "timestamp"),
        }
    ).union(bot.crossJoin(spark.range(6_000)).drop("id"))
    fewer = conversions.where(~is_later | (F.xxhash64("user_id") > 0))
    settings = {
        "evaluate": {"cutoff": CUTOFF, "folds": 2, "delay_curves": False},
        "models": ["pmta", "logistic_regression"],
        "features.rate": "price",
        "horizon_days": 7,
    }
    first, second = (
        pmta_spark.run(
            spark, *tables, output=tmp_path / name, settings=settings, stages=["evaluate"]
        )
        for name, tables in (("first", (exposures, conversions)), ("second", (altered, fewer)))
    )

    def fitted(results, fold):
        text = results.location(f"fold-{fold}.json").read_bytes()
        return json.loads(text, parse_float=lambda digits: pytest.approx(float(digits), abs=1e-6))

    assert second.stages["sessionize"].details["timeline"]["clock"]["tick"] == "second"
    for fold in (1, 2):
        saved = json.loads(second.location(f"fold-{fold}.json").read_bytes())
        assert saved == fitted(first, fold)
        assert saved["timeline"]["clock"]["tick"] == "minute"
        assert saved["models"]["pmta"]["features"]["price"]["edges"]
    predictions = (
        run.to_pandas("held_out_predictions").set_index(["model", "user_id"]).sort_index()
        for run in (first, second)
    )
    pd.testing.assert_frame_equal(*predictions, rtol=1e-6)
    assert not first.to_pandas("evaluation").equals(second.to_pandas("evaluation"))


def test_evaluate_scores_every_model_that_predicts(pmta, campaign, tmp_path):
    flags = "--exposures", campaign[0], "--conversions", campaign[1], "--output", tmp_path
    options = "evaluate.folds=2", "evaluate.top_n=100", "features.context=true"
    code, out, error = pmta(
        "evaluate", *flags, "--cutoff", CUTOFF, *(f"--set={o}" for o in options)
    )
    assert code == 0, error
    assert "±" in out
    figures = pmta_spark.open_results(tmp_path).to_pandas("evaluation")
    assert set(figures.horizon_days.dropna()) == {7, 15}, "30 days would run past the log's end"
    week = figures[figures.horizon_days == 7].pivot(index="model", columns="metric", values="value")
    assert len(week) == 6
    assert week[["auc", "log_loss", "calibration", "f1", "f1_top_100"]].notna().all(axis=None)
    assert week.auc["pmta"] > week.auc["simple_probability"]
    curves = figures[figures.horizon_days.isna()].set_index("model").value
    assert curves["weibull_with_context"] > curves["weibull"] > curves["exponential"]


def test_paths_as_they_were_predict_as_a_log_cut_there_does(
    spark, campaign, campaign_run, tmp_path
):
    settings = {"as_of": CUTOFF, "model": str(campaign_run.location("model.json"))}
    cut = pmta_spark.run(spark, *campaign, output=tmp_path, settings=settings, stages=["predict"])
    then = stored_paths(spark, campaign_run).as_it_was(CUTOFF)
    looked_back = saved_models(campaign_run).models["pmta"].predict(then, [7, 15, 30])
    expected = cut.to_spark(spark, "predictions").drop("probability_ongoing")
    assert_approx_df_equality(
        looked_back, expected, 1e-9, ignore_nullable=True, ignore_row_order=True
    )


@pytest.mark.accuracy
def test_the_ongoing_probability_is_calibrated_on_a_steady_campaign(spark, tmp_path):
    tables = pmta_spark.simulate(spark, seed=3, days=130, users=250_000, channels=LIVELY_CHANNELS)
    as_of = START + timedelta(days=100)
    results = pmta_spark.run(
        spark,
        *(t.localCheckpoint() for t in tables),
        output=tmp_path,
        settings={"as_of": as_of, "models": "pmta"},
        stages=["predict"],
    )
    predictions = results.to_pandas("predictions")
    for days, users in predictions.groupby("horizon_days"):
        window = F.col("timestamp").between(instant(as_of), instant(as_of + timedelta(days=days)))
        followed = users.user_id.isin(tables[1].where(window).toPandas().user_id).sum()
        assert followed / users.probability_ongoing.sum() == pytest.approx(1, abs=0.1)
        assert followed / users.probability.sum() > 1.3
