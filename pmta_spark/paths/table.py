"""The `paths` table, and the views of it that models read."""

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from pmta_spark.names import HOUR_SECONDS
from pmta_spark.paths.sessionize import OWN_COLUMNS
from pmta_spark.paths.timeline import Timeline

USER_STATE = ("is_buyer", "is_new")


def user_state() -> dict[str, Column]:
    """What is known of a user in the gap after an event."""
    has_converted = (F.col("path") > 0) | F.col("is_conversion")
    return {"is_buyer": has_converted, "is_new": F.col("position") == 1}


@dataclass(frozen=True)
class Paths:
    """Use it in a `with`, which frees the view that it caches."""

    events: DataFrame
    timeline: Timeline

    def __enter__(self) -> "Paths":
        return self

    def __exit__(self, *exception: object) -> None:
        if "conversions" in vars(self):
            self.conversions.unpersist()

    @cached_property
    def touch_columns(self) -> list[str]:
        """The channel, and whatever else describes a touch."""
        return [name for name in self.events.columns if name not in OWN_COLUMNS]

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
    def conversions(self) -> DataFrame:
        """A row per conversion, with the gap before it and its `touches` at risk, oldest first.

        The gap has its `user_state`. `gap_hours` is null for a user's first event.
        """
        is_conversion = F.col("is_conversion")
        # Conversions with no user must not meet in one group.
        owner = ["user_id", "_alone"]
        in_order = Window.partitionBy(*owner).orderBy("position")
        events = self.events.where("converted").withColumns(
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
            F.sort_array(F.collect_list(F.when(F.col("at_risk_at_end"), touch))).alias("touches"),
        )
        return paths.select(
            "user_id",
            "conversion_id",
            "conversion_time",
            "value",
            "gap_hours",
            F.coalesce(F.col("path") > 0, F.lit(False)).alias("is_buyer"),
            F.coalesce("is_new", F.lit(False)).alias("is_new"),
            "touches",
        ).persist()
