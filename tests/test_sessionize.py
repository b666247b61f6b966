from datetime import datetime, timedelta, timezone

import pytest
from chispa import assert_df_equality
from logs import at, conversion_table, paths_of, timeline, touch_table
from pyspark.sql import functions as F

from pmta_spark.paths.clock import Clock
from pmta_spark.paths.profile import profile
from pmta_spark.paths.sessionize import sessionize
from pmta_spark.paths.timeline import instant


def test_paths_have_each_events_time_at_risk_gap_and_outcome(spark):
    touches = [("u", 0, "old"), ("u", 30, "a"), ("u", 40.9, "same tick"), ("u", 45, "next")]
    paths = paths_of(spark, touches, [("u", 40.1)], as_of=50, lookback_days=1)
    schema = (
        "position int, channel string, path int, converted boolean, at_risk_hours double, "
        "at_risk_at_end boolean, gap_hours double, is_latest boolean"
    )
    expected = spark.createDataFrame(
        [
            (1, "old", 0, True, 24.0, False, 30.0, False),
            (2, "a", 0, True, 9.5, True, 10.0, False),
            (3, "same tick", 0, True, 0.0, True, 0.0, False),
            (4, None, 0, True, None, None, 5.0, False),
            (5, "next", 1, False, 4.5, True, 4.5, True),
        ],
        schema,
    )
    actual = paths.events.select(expected.columns)
    assert_df_equality(actual, expected, ignore_nullable=True, ignore_row_order=True)


def test_a_touch_pushed_out_keeps_its_time_at_risk_but_earns_nothing(spark):
    touches = [("u", 0, "a"), ("u", 3, "b"), ("u", 7, "c")]
    with paths_of(spark, touches, [("u", 9)], max_touches=2) as paths:
        first = paths.touches.where("channel = 'a'").first()
        assert (first.at_risk_hours, first.at_risk_at_end) == (7, False)
        assert paths.conversions.select("touches.channel").first()[0] == ["b", "c"]


def test_context_counts_earlier_touches_of_the_path_within_the_lookback(spark):
    hours = [0, 1, 2, 3, 4, 100, 102]
    touches = touch_table(spark, [("u", hour, "a") for hour in hours])
    is_click = F.col("timestamp").isin(instant(at(1)), instant(at(100)))
    touches = touches.withColumn("kind", F.when(is_click, "click").otherwise("view"))
    conversions = conversion_table(spark, [("u", 101)])
    paths = sessionize(touches, conversions, timeline(lookback_days=1), 2, context=True)
    rows = paths.where("NOT is_conversion").orderBy("position").collect()
    assert [row.touch_number for row in rows] == ["1", "2", "3-4", "3-4", "5-8", "1", "1"]
    assert [row.clicked_before for row in rows] == ["no", "no", "yes", "yes", "yes", "no", "no"]


@pytest.mark.parametrize("context", [False, True])
def test_sessionizing_takes_one_shuffle_and_one_sort(spark, context, capsys):
    tables = touch_table(spark, [("u", 0, "a")]), conversion_table(spark, [("u", 1)])
    sessionize(*tables, timeline(), 2, context).explain()
    plan = capsys.readouterr().out
    assert (plan.count("Exchange "), plan.count("Sort [")) == (1, 1)


@pytest.mark.parametrize(
    ("step_seconds", "zone", "tick"),
    [
        (7, "UTC", "second"),
        (60, "UTC", "minute"),
        (3600, "UTC", "hour"),
        (86400, "UTC", "day"),
        (86400, "Asia/Kolkata", "minute"),
    ],
)
def test_the_tick_is_the_coarsest_that_nearly_all_stamps_fit(spark, step_seconds, zone, tick):
    seconds = F.col("id") * step_seconds + (F.col("id") == 0).cast("long")
    rows = spark.range(200).select(
        F.timestamp_seconds(seconds).alias("timestamp"), F.lit(None).cast("string").alias("problem")
    )
    assert profile(rows, zone).tick == tick


def test_a_day_with_a_clock_change_is_one_tick(spark):
    clock = Clock("day", "Europe/Paris")
    noon = datetime(2025, 10, 26, 12, tzinfo=timezone.utc)
    assert clock.end_of_tick(noon) - clock.floor(noon) == timedelta(hours=25)
    later, earlier = (clock.seconds(instant(t)) for t in (clock.end_of_tick(noon), noon))
    assert spark.range(1).select(later - earlier).first()[0] == 86_400
