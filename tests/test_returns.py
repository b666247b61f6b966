"""Spend, returns and the report's files, from inputs to tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from logs import LIVELY_CHANNELS, at, conversion_table, credit_of, touch_table
from pyspark.sql import functions as F

import pmta_spark
from benchmarks.in_memory import study
from pmta_spark.decisions import tables
from pmta_spark.simulation.campaign import demo

MEASURES = ["conversions", "value"]


@pytest.fixture
def returns_of(spark, tmp_path):
    """Three buyers on 1, 8 and 14 March, set against some spend by last touch."""
    touches = [("u", 1, "Email"), ("v", 170, "Video"), ("w", 320, "Email"), ("w", 330, "SEO")]
    orders = [("u", 2, 100), ("v", 171, 60), ("w", 331, 30)]

    def run(spend, **settings):
        (tmp_path / "spend.csv").write_text(spend)
        results = pmta_spark.run(
            spark,
            touch_table(spark, touches),
            conversion_table(spark, orders),
            spend=tmp_path / "spend.csv",
            output=tmp_path / "out",
            settings={"models": "last_touch"} | settings,
            stages=["report"],
        )
        returns = results.to_pandas("channel_returns").set_index("channel")
        return returns, results

    return run


def test_rows_are_summed_and_nothing_is_lost(returns_of):
    spend = 'Channel,Cost\nEmail,$10.00\nemail,"$1,015.00"\nVideo,20\nRadio,7\nTotal,1052\n'
    returns, results = returns_of(spend)
    assert returns.spend.dropna().to_dict() == {"Email": 1025, "Video": 20, "Radio": 7}
    assert returns.roas.dropna().to_dict() == {"Email": 100 / 1025, "Video": 3, "Radio": 0}
    assert returns.cost_per_conversion.dropna().to_dict() == {"Email": 1025, "Video": 20}
    assert returns.loc["SEO", MEASURES].tolist() == [1, 30]
    assert returns.too_little_data.all()
    assert "7 was spent on channels with no credit" in results._repr_html_()


def test_only_dates_with_both_spend_and_conversions_count(returns_of):
    days = "".join(f"2025-03-{day:02},Video,1\n" for day in range(5, 25))
    returns, results = returns_of("date,channel,spend\n" + days)
    assert returns.value.to_dict() == {"Video": 60, "SEO": 30}
    details = results.stages["attribute"].details
    assert details["matched_dates"] == ["2025-03-05", "2025-03-14"]
    assert [details["spend"][part] for part in ("total", "used", "on_other_dates")] == [20, 10, 10]
    by_date = results.to_pandas("returns_by_date")
    assert (by_date.spend.sum(), by_date.roas.max()) == (10, 60)


def test_weekly_spend_is_spread_over_the_days_reported(returns_of):
    spend = "date,channel,spend\n2025-03-01,Video,70\n2025-03-08,Video,140\n"
    returns, _ = returns_of(spend, **{"from": "2025-03-07", "to": "2025-03-10"})
    assert returns.loc["Video", ["spend", "roas"]].tolist() == pytest.approx([50, 1.2])


@pytest.mark.parametrize(
    ("spend", "message"),
    [
        ("channel,spend\nEmail,ten\n" + "Video,1\n" * 200, "line 2: the value is not a number"),
        ("channel,spend\nEmail,#N/A\n", "not a number"),
        ("channel,spend\nEmail,1\nVideo,2\n,3\n", "may be a total"),
        ("channel,spend\nEmail,$1\nVideo,€1\n", "different currencies"),
        ("channel,spend,Week of\nEmail,1,2025-03-01\n", "spend.columns.date=Week of"),
        ("channel,Amount spent\nEmail,1\n", "spend.columns.spend=Amount spent"),
    ],
    ids=["amount", "failed lookup", "sum", "currencies", "date", "name"],
)
def test_doubtful_spend_stops_the_run_before_it_starts(returns_of, tmp_path, spend, message):
    with pytest.raises(pmta_spark.PmtaError, match=message):
        returns_of(spend)
    assert not list(tmp_path.glob("out/runs/*/sessionize-*"))


def test_a_subtotal_is_not_counted_as_spend(returns_of):
    with pytest.raises(pmta_spark.PmtaError, match="'Email Total', which is no channel"):
        returns_of("channel,spend\nEmail,1\nEmail Total,1\n")


def test_spend_that_ends_early_or_starts_late_misleads_nothing_else(
    spark, campaign, campaign_run, tmp_path
):
    days = pd.date_range("2025-05-01", "2025-06-20")
    rows = [(day, channel, 10.0) for day in days for channel in ("Email", "Control", "Video")]
    spend = pd.DataFrame(rows, columns=["date", "channel", "spend"])
    spend.query("channel != 'Video' or date > '2025-06-10'").to_csv(tmp_path / "spend.csv")
    settings = {
        "model": str(campaign_run.output),
        "models": "pmta",
        "conversions.columns.value": "1",
    }
    results = pmta_spark.run(
        spark,
        *campaign,
        spend=tmp_path / "spend.csv",
        output=tmp_path,
        settings=settings,
        stages=["report"],
    )
    later = (run.to_pandas("still_to_arrive").conversions.sum() for run in (results, campaign_run))
    assert next(later) == pytest.approx(next(later))
    moves = results.to_pandas("budget").set_index("channel").spend_change
    assert moves.to_dict() == pytest.approx({"Email": 100, "Control": -100, "Video": 0})
    assert "Cost of one more conversion" in results._repr_html_()


@pytest.fixture(scope="module")
def costed(spark, campaign, tmp_path_factory):
    """The campaign with a cost column, and some exposures that have no user."""
    exposures = spark.read.parquet(str(campaign[0]))
    exposures = exposures.union(exposures.limit(100).withColumn("user_id", F.lit("")))
    exposures = exposures.withColumns(
        {"cost": F.length("channel") / 10, "site": (F.hour("timestamp") % 3).cast("string")}
    ).localCheckpoint()
    settings = {"models": "pmta,linear,markov", "roll_up": "site", "observed_from": "2025-05-01"}
    output = tmp_path_factory.mktemp("costed")
    results = pmta_spark.run(
        spark, exposures, campaign[1], output=output, settings=settings, stages=["report"]
    )
    return results, exposures.agg(F.sum("cost")).first()[0]


def test_every_table_reconciles(costed, campaign):
    results, cost = costed
    orders = pd.read_parquet(campaign[1])
    credits = ["channel_credit", "credit_by_date", "credit_by_site"]
    for name in [*credits, "channel_returns", "returns_by_date", "returns_by_site"]:
        totals = results.to_pandas(name).groupby("model").sum(numeric_only=True)
        np.testing.assert_allclose(
            totals[MEASURES], [[len(orders), orders.value.sum()]] * len(totals)
        )
        if name not in credits:
            np.testing.assert_allclose(totals.spend, cost)

    plan, gain = results.to_pandas("budget"), results.to_pandas("budget_gain").iloc[0]
    assert [plan.spend.sum(), plan.suggested_spend.sum(), gain.spend] == pytest.approx([cost] * 3)
    assert plan.value_change.sum() == pytest.approx(gain.value_change)
    assert gain.value_change_low > 0

    later = results.to_pandas("still_to_arrive").set_index("channel")
    now = (
        results.to_pandas("channel_returns")
        .query("model == 'pmta'")
        .set_index("channel")
        .loc[later.index]
    )
    np.testing.assert_allclose(later.value_at_maturity, now.value + later.value)
    np.testing.assert_allclose(now.roas_at_maturity * now.spend, later.value_at_maturity)
    assert ((now.roas_low <= now.roas) & (now.roas < now.roas_high)).all()


def test_spark_gives_the_figures_whose_coverage_is_checked_in_memory(campaign_run):
    campaign = replace(demo(), users=12_000, channels=LIVELY_CHANNELS, organic_per_day=0.002)
    found = study(campaign, seed=1)
    expected = {
        "still_to_arrive": tables.still_to_arrive(found.outlook),
        "what_if": tables.what_if(found.outlook, [0, 0.5, 0.8, 1.2]),
        "channel_credit": tables.credit_intervals(found.outlook, found.outlook.cohort),
    }
    for name, table in expected.items():
        stored = campaign_run.to_pandas(name).dropna()[table.columns]
        left, right = (
            t.sort_values("channel", kind="stable", ignore_index=True) for t in (stored, table)
        )
        pd.testing.assert_frame_equal(left, right, rtol=0.01, atol=0.5)


def test_the_fitted_delays_follow_the_observed(campaign_run):
    curves = campaign_run.to_pandas("delay_fit").query("channel == 'Paid search'")
    assert 0 < (curves.observed - curves.fitted).abs().max() < 0.05


def test_a_new_spend_file_needs_no_new_fit(pmta, spark, campaign, tmp_path):
    flags = "--output", tmp_path / "out", "--models", "pmta"
    logs = "--exposures", campaign[0], "--conversions", campaign[1]
    assert pmta("fit", *logs, *flags, "--set", "fit.tolerance=1")[0] == 0
    (tmp_path / "spend.csv").write_text("channel,spend\nEmail,100\n=1+1,5\n")
    assert pmta("attribute", "--spend", tmp_path / "spend.csv", *flags)[0] == 0
    code, report, _ = pmta("report", *flags)
    assert (code, len(list(tmp_path.glob("out/runs/*/fit-*")))) == (0, 1)

    results = pmta_spark.open_results(tmp_path / "out")
    assert report.strip() == str(results.location("report.html"))
    exported = pd.read_csv(str(results.location("channel_returns.csv"))).set_index("channel")
    assert exported.roas["Email"] == pytest.approx(
        credit_of(results, column="value")["Email"] / 100
    )
    assert exported.spend["'=1+1"] == 5
    assert "touch_credit.csv" not in results.contents


def test_the_report_says_when_conversions_share_a_touchs_time(spark, campaign_run, tmp_path):
    logs = touch_table(spark, [("u", 1, "a"), ("v", 2, "a")]), conversion_table(spark, [("u", 1)])
    results = pmta_spark.run(spark, *logs, output=tmp_path, settings={"models": "linear"})
    assert "close to last touch" in results._repr_html_()
    assert "close to last touch" not in campaign_run._repr_html_()


def test_a_period_with_no_conversions_still_gets_a_report(spark, campaign_run, tmp_path):
    logs = touch_table(spark, [("u", 1, "Email")]), conversion_table(spark, [("u", 2)])
    settings = {"model": str(campaign_run.location("model.json")), "from": at(5), "as_of": at(9)}
    spend = spark.createDataFrame([("Email", 5.0)], "channel string, spend double")
    results = pmta_spark.run(spark, *logs, spend=spend, output=tmp_path, settings=settings)
    assert results.to_spark(spark, "channel_credit").count() == 0
    assert "Nothing yet" in results._repr_html_()
