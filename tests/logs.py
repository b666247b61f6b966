"""Small logs, written by hand or simulated."""

from dataclasses import replace
from datetime import datetime, timedelta, timezone

from pmta_spark.lake.runs import MODEL_FILE
from pmta_spark.models.saved import SavedModels
from pmta_spark.paths.clock import Clock
from pmta_spark.paths.sessionize import sessionize
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline
from pmta_spark.simulation.campaign import demo

START = datetime(2025, 3, 1, tzinfo=timezone.utc)
LIVELY_CHANNELS = tuple(
    replace(channel, trigger_probability=5 * channel.trigger_probability)
    for channel in demo().channels
)


def at(hours):
    return START + timedelta(hours=hours)


def timeline(as_of=2400, tick="hour", lookback_days=30, max_touches=1000, observed_from=None):
    since = None if observed_from is None else at(observed_from)
    return Timeline(Clock(tick, "UTC"), at(as_of), since, lookback_days, max_touches)


def touch_table(spark, touches):
    """From (user, hours, channel)."""
    rows = [(user, at(hours), channel) for user, hours, channel in touches]
    return spark.createDataFrame(rows, "user_id string, timestamp timestamp, channel string")


def conversion_table(spark, conversions):
    """From (user, hours) or (user, hours, value)."""
    rows = [
        (user, at(hours), f"c{number}", float(value[0]) if value else 1.0)
        for number, (user, hours, *value) in enumerate(conversions)
    ]
    schema = "user_id string, timestamp timestamp, conversion_id string, value double"
    return spark.createDataFrame(rows, schema)


def paths_of(spark, touches, conversions, **rules):
    rules = timeline(**rules)
    tables = touch_table(spark, touches), conversion_table(spark, conversions)
    return Paths(sessionize(*tables, rules, partitions=2).localCheckpoint(), rules)


def saved_models(results):
    return SavedModels.read(results.location(MODEL_FILE))


def stored_paths(spark, results):
    rules = Timeline.from_json(results.stages["sessionize"].details["timeline"])
    return Paths(results.to_spark(spark, "paths"), rules)


def credit_of(results, model="pmta", column="conversions"):
    credit = results.to_pandas("channel_credit")
    return credit[credit.model == model].set_index("channel")[column].to_dict()
