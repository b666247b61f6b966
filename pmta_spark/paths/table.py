"""The `paths` table, and the views of it that models read."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from pmta_spark.names import HOUR_SECONDS
from pmta_spark.paths.sequences import of_events
from pmta_spark.paths.sessionize import OWN_COLUMNS
from pmta_spark.paths.source import PathSource, ToSequences
from pmta_spark.paths.timeline import Timeline, instant

USER_STATE = ("is_buyer", "is_new")

_SAMPLE_ROWS, _LEAST_SAMPLED_SHARE = 400_000, 0.01
_HASH_RANGE = 1_000_000_000


def user_state() -> dict[str, Column]:
    """What is known of a user in the gap after an event."""
    has_converted = (F.col("path") > 0) | F.col("is_conversion")
    return {"is_buyer": has_converted, "is_new": F.col("position") == 1}


def sampled(events: DataFrame, share: float) -> DataFrame:
    """Converting paths, and a share of the others, each with the `weight` that it stands for."""
    if share == 1:
        return events.withColumn("weight", F.lit(1.0))
    # Spark's own sampling changes with partitioning; a hash of the user does not.
    chosen = F.pmod(F.xxhash64("user_id", F.lit("sample")), _HASH_RANGE) < share * _HASH_RANGE
    weight = F.when(F.col("converted"), 1.0).otherwise(1 / share)
    return events.where(F.col("converted") | chosen).withColumn("weight", weight)


@dataclass(frozen=True)
class Paths(PathSource):
    """Use it in a `with`, which frees the views that it caches."""

    events: DataFrame
    timeline: Timeline
    stored_rows: int | None = None
    """Known if the events are as they were written: each user's together, and in order."""

    def __enter__(self) -> "Paths":
        return self

    def __exit__(self, *exception: object) -> None:
        for view in ("conversions", "sample"):
            if view in vars(self):
                vars(self)[view].unpersist()

    @cached_property
    def touch_columns(self) -> list[str]:
        return [name for name in self.events.columns if name not in (*OWN_COLUMNS, "weight")]

    @property
    def touches(self) -> DataFrame:
        return self.events.where(~F.col("is_conversion"))

    @property
    def recent(self) -> DataFrame:
        """What bears on the future of users with an event in the lookback.

        That is each touch still at risk, and each user's latest event.
        """
        age = self.timeline.hours_before(self.timeline.as_of, F.col("timestamp"))
        at_risk = F.col("at_risk_at_end") & ~F.col("converted")
        just_bought = F.col("is_conversion") & F.col("is_latest")
        return self.events.where(at_risk | (just_bought & (age < self.timeline.lookback_hours)))

    @cached_property
    def sample(self) -> DataFrame:
        """Every converting path, and a share of the others, with their `weight`.

        One scan so serves everything that needs whole paths.
        """
        share = max(_SAMPLE_ROWS / (self.stored_rows or 1), _LEAST_SAMPLED_SHARE)
        return sampled(self.events, min(share, 1)).persist()

    def as_it_was(self, moment: datetime) -> "Paths":
        """The paths at an earlier moment, in the columns that prediction reads."""
        timeline = replace(self.timeline, as_of=moment)
        age = timeline.hours_before(moment, F.col("timestamp"))
        events = self.events.where(F.col("timestamp") < instant(moment))
        then = {
            "converted": F.col("is_conversion"),
            "at_risk_at_end": (F.col("at_risk_hours") >= age) & (age < timeline.lookback_hours),
            "at_risk_hours": F.when(~F.col("is_conversion"), age),
            "is_latest": F.col("gap_hours") >= age,
            "gap_hours": age,
        }
        return Paths(events.withColumns(then), timeline)

    def sequence_rows(self) -> tuple[DataFrame, ToSequences]:
        events = self.events.where(F.col("user_id").isNotNull())
        start = self.timeline.observed_from
        if self.stored_rows is None:
            events = events.repartition("user_id").sortWithinPartitions("user_id", "position")
        rows = events.select(
            "channel",
            "position",
            "value",
            self.timeline.clock.seconds(F.col("timestamp")).alias("seconds"),
            (F.col("timestamp") >= instant(start) if start else F.lit(True)).alias("is_observed"),
            F.hash("user_id").cast("long").alias("draw"),
        )
        lookback = self.timeline.lookback_hours * HOUR_SECONDS
        return rows, partial(
            of_events, lookback_seconds=lookback, max_touches=self.timeline.max_touches
        )

    @cached_property
    def conversions(self) -> DataFrame:
        """A row per conversion, with the gap before it and its `touches` at risk, oldest first.

        The gap has its `user_state`, and `seems_new` if only the lookback is looked at.
        `gap_hours` is null for a user's first event.
        """
        is_conversion = F.col("is_conversion")
        # Conversions with no user must not meet in one group.
        owner = ["user_id", "_alone"]
        in_order = Window.partitionBy(*owner).orderBy("position")
        events = self.sample.where("converted").withColumns(
            {
                "_alone": F.when(F.col("user_id").isNull(), F.col("conversion_id")),
                "_seconds": self.timeline.clock.seconds(F.col("timestamp")),
            }
        )
        seconds = F.col("_seconds")
        events = events.withColumn("_closing", F.when(is_conversion, seconds)).withColumns(
            {
                "_delay": F.expr("lead(_closing) IGNORE NULLS").over(in_order) - seconds,
                "_gap": seconds - F.lag(seconds).over(in_order),
                "_two_back": seconds - F.lag(seconds, 2).over(in_order),
            }
        )
        touch = F.struct(
            "position",
            F.col("timestamp").alias("touch_time"),
            (F.col("_delay") / HOUR_SECONDS).alias("delay_hours"),
            *self.touch_columns,
        )
        paths = events.groupBy(*owner, "path").agg(
            F.max("conversion_id").alias("conversion_id"),
            F.max(F.when(is_conversion, F.col("timestamp"))).alias("conversion_time"),
            F.max("value").alias("value"),
            F.max(F.when(is_conversion, F.col("_gap") / HOUR_SECONDS)).alias("gap_hours"),
            F.max(is_conversion & (F.col("position") == 2)).alias("is_new"),
            F.max(F.when(is_conversion, F.col("_two_back") / HOUR_SECONDS)).alias("_two_back"),
            F.max(F.when(is_conversion, F.col("_delay"))).alias("_until_next"),
            F.sort_array(F.collect_list(F.when(F.col("at_risk_at_end"), touch))).alias("touches"),
        )
        is_buyer = F.coalesce(F.col("path") > 0, F.lit(False))
        lookback = self.timeline.lookback_hours
        return paths.select(
            "user_id",
            "conversion_id",
            "conversion_time",
            F.lit(1.0).alias("conversions"),
            "value",
            "gap_hours",
            is_buyer.alias("is_buyer"),
            F.coalesce("is_new", F.lit(False)).alias("is_new"),
            (~is_buyer & F.coalesce(F.col("_two_back") > lookback, F.lit(True))).alias("seems_new"),
            F.coalesce(F.col("_until_next") <= lookback * HOUR_SECONDS, F.lit(False)).alias(
                "buys_again"
            ),
            "touches",
        ).persist()

    @property
    def waiting(self) -> DataFrame:
        """The sample's users with touches at risk at `as_of`, each with a `weight`.

        The rows are like those of `conversions`, with delays and gaps measured to `as_of`.
        """
        at_risk = self.sample.where(F.col("at_risk_at_end") & ~F.col("converted"))
        touch = F.struct(
            "position",
            F.col("timestamp").alias("touch_time"),
            F.col("at_risk_hours").alias("delay_hours"),
            *self.touch_columns,
        )
        latest = {"weight": F.col("weight"), "gap_hours": F.col("gap_hours"), **user_state()}
        return at_risk.groupBy("user_id").agg(
            *(F.max(F.when(F.col("is_latest"), c)).alias(name) for name, c in latest.items()),
            F.sort_array(F.collect_list(touch)).alias("touches"),
        )
