"""Every row is accounted for, and awkward logs are credited rightly."""

import csv
import io
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from logs import at, conversion_table, credit_of, saved_models, touch_table
from pyspark.sql import functions as F

import pmta_spark
from pmta_spark.paths import problems
from pmta_spark.paths.timeline import instant
from pmta_spark.simulation.drawing import START

SHOP_VISITS = Path(__file__).parents[1] / "conf" / "examples" / "shop_visits.yaml"
OUTCOMES = ("used", "filtered", "duplicate", "set_aside", "rejected")


@pytest.fixture
def last_touch(spark, tmp_path):
    def run(touches, conversions, **options):
        if isinstance(touches, list):
            touches = touch_table(spark, touches)
        if isinstance(conversions, list):
            conversions = conversion_table(spark, conversions)
        options = {"models": "last_touch"} | options
        return pmta_spark.run(spark, touches, conversions, output=tmp_path, settings=options)

    return run


def counts(results, table):
    return results.stages["sessionize"].details["inputs"][table]


users = st.sampled_from(["007", "7", "u", "", None])
hours = st.sampled_from([0, 0.5, 1, 24, 800, 900, -500_000])
touches = st.tuples(users, hours, st.sampled_from(["a", "b", "", None]))
values = st.sampled_from([0.0, 2.5, 100.0, -3.0, float("nan"), None])
orders = st.tuples(users, hours, st.sampled_from(["x", "y", None, None]), values)


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(touches, min_size=8, max_size=30), st.lists(orders, min_size=5, max_size=15))
def test_rows_credit_and_value_are_conserved_for_any_log(
    spark, campaign_run, tmp_path, touches, orders
):
    schema = "user_id string, timestamp timestamp, conversion_id string, value double"
    results = pmta_spark.run(
        spark,
        touch_table(spark, [("u", 0, "a"), *touches]),
        spark.createDataFrame([(u, at(h), i, v) for u, h, i, v in orders], schema),
        output=tmp_path,
        settings={
            "model": str(campaign_run.location("model.json")),
            "max_rejected_share": 1,
            "as_of": at(960),
        },
    )
    sound = pd.DataFrame(orders, columns=["user", "hours", "id", "value"]).astype({"value": float})
    sound = sound[(sound.hours >= 0) & ~(sound.value < 0)].replace({"user": {"": None}})
    sound = sound.sort_values(["hours", "user", "value"], ascending=[True, True, False])
    accepted = sound[sound.id.isna() | ~sound.id.duplicated()]

    for table, rows in (("exposures", len(touches) + 1), ("conversions", len(orders))):
        assert (
            counts(results, table)["read"]
            == rows
            == sum(counts(results, table)[o] for o in OUTCOMES)
        )
    used = sum(counts(results, table)["used"] for table in ("exposures", "conversions"))
    assert results.stages["sessionize"].tables["paths"] == used
    credit = results.to_pandas("touch_credit")
    assert (credit.credit > 0).all()
    for model in results.published.settings["models"]:
        assert sum(credit_of(results, model).values()) == pytest.approx(len(accepted))
        assert sum(credit_of(results, model, "value").values()) == pytest.approx(
            accepted.value.sum()
        )
    assert credit.groupby(["model", "conversion_id"]).credit.sum().tolist() == pytest.approx(
        [1] * credit.groupby(["model", "conversion_id"]).ngroups
    )


def test_integer_ids_match_the_same_digits_as_text_and_no_others(spark, last_touch):
    conversions = conversion_table(spark, [("7", 3)]).withColumn("user_id", F.lit(7))
    results = last_touch([("7", 1, "seven"), ("007", 2, "padded")], conversions)
    assert credit_of(results, "last_touch") == {"seven": 1}


def test_blank_and_heavy_ids_are_never_pooled_into_a_user(last_touch):
    crowd = [("0", minute / 60, "a") for minute in range(400)]
    touches = [*crowd, ("", 1, "a"), (None, 1, "a"), ("u", 1, "b")]
    results = last_touch(touches, [("0", 9), ("", 9), (None, 9), ("u", 9)], max_events_per_day=200)
    assert credit_of(results, "last_touch") == {"(no touch)": 3, "b": 1}
    assert counts(results, "exposures")["reasons"] == {problems.HEAVY_USER: 400, problems.NO_ID: 2}


def test_a_repeated_id_is_one_conversion_and_twins_without_one_are_two(spark, last_touch):
    ids = ["x", "x", "y", None, None]
    rows = [("u", at(2), name) for name in ids]
    results = last_touch(
        [("u", 1, "a")], spark.createDataFrame(rows, ["user_id", "timestamp", "conversion_id"])
    )
    assert credit_of(results, "last_touch") == {"a": 1, "(no touch)": 3}
    assert counts(results, "conversions")["duplicate"] == 1


def test_an_id_that_many_users_share_is_not_taken_for_an_order(spark, last_touch):
    conversions = conversion_table(spark, [(f"u{i}", 2) for i in range(20)])
    with pytest.raises(pmta_spark.PmtaError, match="does not identify an order"):
        last_touch([("u1", 1, "a")], conversions.withColumn("conversion_id", F.lit("purchase")))


def test_mixed_currencies_are_refused(spark, last_touch):
    rows = [("u", at(2), "$5.00"), ("v", at(2), "€5.00")]
    with pytest.raises(pmta_spark.PmtaError, match="different currencies"):
        last_touch([("u", 1, "a")], spark.createDataFrame(rows, ["user_id", "timestamp", "value"]))


def test_a_touch_on_the_day_of_a_dated_conversion_earns_credit(spark, last_touch):
    conversions = spark.createDataFrame([("u", "2025-03-02")], ["user_id", "timestamp"])
    results = last_touch(
        [("u", 1.1, "day before"), ("u", 41.3, "same day"), ("u", 49, "after")], conversions
    )
    assert credit_of(results, "last_touch") == {"same day": 1}


def test_separate_view_and_click_tables(spark, tmp_path):
    results = pmta_spark.run(
        spark,
        conversions=conversion_table(spark, [("u", 3), ("v", 3)]),
        views=touch_table(spark, [("u", 1, "a"), ("v", 2, "a")]),
        clicks=touch_table(spark, [("u", 2, "a")]),
        output=tmp_path,
        settings={"models": "last_touch"},
    )
    assert results.to_pandas("touch_credit").set_index("user_id").kind.to_dict() == {
        "u": "click",
        "v": "view",
    }


@pytest.mark.parametrize(("first_day", "last_day"), [(21, 61), (0, 54)])
def test_conversions_that_cover_fewer_dates_give_the_same_rates(
    spark, campaign, campaign_run, tmp_path, first_day, last_day
):
    start, end = (instant(START + pd.Timedelta(days=day)) for day in (first_day, last_day))
    conversions = spark.read.parquet(str(campaign[1])).where(F.col("timestamp").between(start, end))
    results = pmta_spark.run(spark, campaign[0], conversions, output=tmp_path, stages=["fit"])

    def triggered_per_touch(run):
        effects = saved_models(run).models["pmta"].tables()["channel_effects"]
        return (effects.rate * effects.touches).sum() / effects.touches.sum()

    assert triggered_per_touch(results) == pytest.approx(
        triggered_per_touch(campaign_run), rel=0.08
    )
    exposures = counts(results, "exposures")
    assert exposures["read"] == exposures["used"] + exposures["filtered"]
    assert (exposures["filtered"] > 0) == (last_day < 61)


def test_reporting_on_a_week_changes_nothing_else(pmta, campaign_run, campaign, spark, tmp_path):
    week = {"from": "2025-06-01", "to": "2025-06-08"}
    results = pmta_spark.run(spark, *campaign, output=tmp_path, settings=week)
    whole = campaign_run.to_pandas("touch_credit").query("model == 'pmta'")
    expected = whole[whole.conversion_time.between(*week.values(), inclusive="left")]
    assert (expected.touch_time < week["from"]).any()
    assert credit_of(results) == pytest.approx(expected.groupby("channel").credit.sum().to_dict())


def test_odd_channel_names_are_unchanged_and_stay_text(pmta, last_touch, tmp_path):
    names = ["Search (Brand)", "Search (Generic)", "a > b", "検索", "=1+1", "<b>x", "[red]x\x1b[2J"]
    results = last_touch([(name, 1, name) for name in names], [(name, 2) for name in names])
    assert credit_of(results, "last_touch") == dict.fromkeys(names, 1)
    show = "show", "channel_credit", "--output", tmp_path
    assert {row["channel"] for row in json.loads(pmta(*show, "--format", "json")[1])} == set(names)
    assert "'=1+1" in {
        row["channel"] for row in csv.DictReader(io.StringIO(pmta(*show, "--format", "csv")[1]))
    }
    assert "[red]x\\x1b[2J" in pmta(*show)[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features.rate": "user_id"}, "is an id"),
        ({"features.rate": "who", "exposures.columns.who": "user_id"}, "is an id"),
        ({"features.rate": "position"}, "exposures.columns.ad_position=position"),
        ({"exposures.where": "false"}, "no usable row: 1 filtered"),
    ],
)
def test_what_cannot_work_is_refused(last_touch, options, message):
    with pytest.raises(pmta_spark.PmtaError, match=message):
        last_touch([("u", 1, "a")], [("u", 2)], **options)


def test_a_million_channels_are_refused(spark, last_touch):
    touches = spark.range(1_000_000).select(
        F.col("id").alias("user_id"),
        instant(at(1)).alias("timestamp"),
        F.col("id").alias("channel"),
    )
    with pytest.raises(pmta_spark.PmtaError, match="'channel' has too many distinct values"):
        last_touch(touches, [("1", 2)])


def test_too_many_rejected_rows_stop_the_run_and_can_be_found(pmta, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(
        "user_id,timestamp,channel\nu1,2024-01-01,a\nann@example.com,2024-01-02\nu3,0,a\n"
    )
    flags = "--exposures", log, "--conversions", log, "--output", tmp_path / "out"
    code, _, error = pmta("run", *flags)
    assert code == 2
    assert "log.csv, line 3: ***,2024-01-02" in error
    assert "log.csv, line 4: the time is before 1980" in error
    assert "ann@" not in error + "".join(
        path.read_text() for path in tmp_path.rglob("manifest.json")
    )
    assert pmta("show", "paths", *flags[-2:])[0] == 2
    rejected = json.loads(pmta("show", "rejected_rows", *flags[-2:], "--format", "json")[1])
    assert {row["content"] for row in rejected} == {"ann@example.com,2024-01-02", "u3,0,a"}
    assert rejected[0]["file"].endswith("log.csv")


def test_shop_visits_stops_by_default_and_otherwise_accounts_for_every_line(
    pmta, real_data, tmp_path
):
    file = real_data("shop_visits.csv")
    flags = (
        "--exposures",
        file,
        "--conversions",
        file,
        "--output",
        tmp_path,
        "--config",
        SHOP_VISITS,
    )
    code, _, error = pmta("run", *flags)
    assert (code, "shop_visits.csv, line 111" in error, "6fa04ba1" in error) == (2, True, False)

    code, _, error = pmta("run", *flags, "--set", "max_rejected_share=0.05")
    assert code == 0, error
    results = pmta_spark.open_results(tmp_path)
    lines = len(file.read_text().splitlines()) - 1
    assert [counts(results, "exposures")[key] for key in ("read", *OUTCOMES)] == [
        lines,
        lines - 290,
        0,
        0,
        0,
        290,
    ]
    conversions = counts(results, "conversions")
    assert sum(conversions[outcome] for outcome in OUTCOMES) == lines
    assert sum(credit_of(results).values()) == pytest.approx(1157 - 15)


def test_check_describes_the_log(pmta, tmp_path):
    (tmp_path / "ads.csv").write_text(
        "cookie,timestamp,channel\nalice,2024-01-01,a\nbob,2024-03-01,b\nbob,2024-03-02,b\n"
    )
    (tmp_path / "sales.csv").write_text(
        "user_id,timestamp,revenue\nalice,2024-03-03,1\nbob,2024-03-03,1\ncat,2024-03-09,1\n"
    )
    flags = "check", "--exposures", tmp_path / "ads.csv", "--conversions", tmp_path / "sales.csv"
    code, out, _ = pmta(*flags)
    assert (code, "conversions.columns.value=revenue" in out) == (2, True)

    code, out, error = pmta(*flags, "--set", "exposures.columns.user_id=cookie")
    assert code == 0, error
    for fact in (
        *("tick: day", "Users: 2", "Channels: 2", "bo*** (2 touches)", "Different dates"),
        *("only expired touches: 1", "no touch: 1", "may be too short"),
    ):
        assert fact in out
