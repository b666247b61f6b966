"""Join conversions to their clicks."""

from dataclasses import dataclass, replace
from datetime import datetime

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from pmta_spark.names import COPIES, HOUR_SECONDS
from pmta_spark.paths import problems
from pmta_spark.paths.checking import marked
from pmta_spark.paths.coverage import IMPLAUSIBLY_MISSED
from pmta_spark.paths.period import Period
from pmta_spark.paths.timeline import Timeline, instant

# Their ids then take about 200 MB, which Spark's smallest usual driver can hold.
_MOST_BROADCAST = 2_000_000


def _sent_to_clicks(rows: DataFrame, conversions: int) -> DataFrame:
    """Left to itself, Spark would shuffle and sort every click for each join."""
    return F.broadcast(rows) if conversions <= _MOST_BROADCAST else rows


def _no_counts() -> dict[str, Column]:
    return {"observed": F.lit(0), "final": F.lit(0)}


def without_repeats(checked: DataFrame, described_by: list[str]) -> DataFrame:
    """Of the rows with one `click_id`, the earliest stands."""
    twins = Window.partitionBy(
        "problem", "click_id", F.when(F.col("problem").isNotNull(), F.col("timestamp"))
    )
    is_repeat = F.row_number().over(twins.orderBy("timestamp", *described_by)) > 1
    return marked(checked, is_repeat, problems.REPEATED_CLICK)


def with_made_up_ids(
    checked: DataFrame, described_by: list[str], may_have_twins: bool
) -> DataFrame:
    """From content alone, so that every run makes the same ones."""
    twins = Window.partitionBy("user_id", "timestamp").orderBy(*described_by)
    number = F.row_number().over(twins) if may_have_twins else F.lit(1)
    return checked.withColumn(
        "click_id", F.concat_ws("-", "user_id", F.unix_micros("timestamp"), number)
    )


def matched(
    conversions: DataFrame, clicks: DataFrame, key: str, timeline: Timeline, count: int
) -> DataFrame:
    """`count` checked conversions, with their `click` and `delay_hours`, or else a problem.

    By `user_id`, a conversion's click is the user's last one up to its tick.
    """
    seconds = timeline.clock.seconds(F.col("timestamp"))
    own = [name for name in clicks.columns if name != "timestamp"]
    click = F.struct(
        seconds.alias("seconds"), "timestamp", "click_id", *(n for n in own if n != "click_id")
    )
    keys = _sent_to_clicks(conversions.select(key), count)
    relevant = clicks.join(keys, key, "left_semi").select(key, click.alias("click"))
    events = conversions.unionByName(relevant, allowMissingColumns=True)

    is_conversion = F.col("click").isNull()
    owner = key, F.when(F.col(key).isNull(), F.col("conversion_id"))
    in_order = Window.partitionBy(*owner).orderBy(
        F.coalesce("click.seconds", seconds), is_conversion, "click"
    )
    latest = F.last("click", ignorenulls=True).over(
        in_order.rowsBetween(Window.unboundedPreceding, 0)
    )
    has_later_click = F.expr("lead(click) IGNORE NULLS").over(in_order).isNotNull()
    found = events.withColumns({"_latest": latest, "_has_later": has_later_click}).where(
        is_conversion
    )

    delay = (seconds - F.col("_latest.seconds")) / HOUR_SECONDS
    problem = (
        F.when(delay > timeline.lookback_hours, problems.PAST_WINDOW)
        .when(delay.isNull() & F.col("_has_later"), problems.BEFORE_CLICK)
        .when(delay.isNull(), problems.NO_CLICK)
    )
    columns = {
        "click": F.col("_latest"),
        "delay_hours": delay,
        "problem": F.coalesce("problem", problem),
    }
    return found.withColumns(columns).drop("_latest", "_has_later")


@dataclass(frozen=True)
class ClickLog:
    clicks: DataFrame
    """click_id, timestamp, and the columns that describe a click."""
    conversions: DataFrame | None
    """The usable rows of `matched`. None where conversions were not observed at all."""
    timeline: Timeline
    """Its lookback is the window."""
    described_by: list[str]
    conversion_count: int = 0
    dead_hours: float = 0
    """Time after a click in which no conversion can be logged. Delays are measured from its end."""

    @property
    def window_hours(self) -> float:
        """A delay of exactly the window counts, so the window ends where that delay's tick does."""
        return self.timeline.lookback_hours + self.timeline.clock.tick_hours / 2 - self.dead_hours

    def with_dead_time(self, as_of: datetime) -> "ClickLog":
        """Notice a log that merges conversions in a click's own tick into the click.

        A curve made to explain that empty tick starts too slowly, and then ends too soon.
        """
        tick, delay = self.timeline.clock.tick_hours, F.col("delay_hours")
        counts = (F.count(F.when(delay < ticks * tick, 1)) for ticks in (0.5, 1.5))
        same, next_ = replace(self, dead_hours=0).delays(as_of).agg(*counts).collect()[0]
        is_dead = same == 0 and next_ > 2 * IMPLAUSIBLY_MISSED  # The first tick is half as long.
        return replace(self, dead_hours=tick / 2 if is_dead else 0)

    def between(self, start: datetime, end: datetime) -> "ClickLog":
        """The clicks of a period, with all of their conversions."""
        is_inside = Period(start, end).holds
        conversions = self.conversions and self.conversions.where(is_inside("click.timestamp"))
        return replace(
            self, clicks=self.clicks.where(is_inside("timestamp")), conversions=conversions
        )

    def counted(self, as_of: datetime) -> DataFrame:
        """Clicks with the `hours` observed, and their count `observed` by then and `final`."""
        clicks = self.clicks.withColumn("hours", self._observed_hours(as_of))
        if self.conversions is None:
            return clicks.withColumns(_no_counts())
        counts = self._converting(as_of).select("click_id", "observed", "final")
        joined = clicks.join(_sent_to_clicks(counts, self.conversion_count), "click_id", "left")
        return joined.fillna(0, ["observed", "final"])

    def to_fold(self, as_of: datetime) -> DataFrame:
        """Rows whose `COPIES` add up to those of `counted`, and need no join.

        Every click comes with no conversions. One that has some is taken back, and comes again.
        """
        rows = self.clicks.withColumns(_no_counts() | {COPIES: F.lit(1)})
        if self.conversions is not None:
            again = self._converting(as_of).withColumn(COPIES, F.explode(F.lit([-1, 1])))
            counts = {n: F.when(F.col(COPIES) > 0, F.col(n)).otherwise(0) for n in _no_counts()}
            rows = rows.unionByName(again.withColumns(counts).drop("seconds"))
        return rows.withColumn("hours", self._observed_hours(as_of))

    def _converting(self, as_of: datetime) -> DataFrame:
        assert self.conversions is not None
        counts = self.conversions.groupBy("click").agg(
            F.count(F.when(F.col("timestamp") < instant(as_of), 1)).alias("observed"),
            F.count("*").alias("final"),
        )
        return counts.select("click.*", "observed", "final")

    def delays(self, as_of: datetime) -> DataFrame:
        """Conversions seen by then: the click's columns and `hours`, `delay_hours`, `is_first`."""
        assert self.conversions is not None
        seen = self.conversions.where(F.col("timestamp") < instant(as_of)).select(
            "click.*", "delay_hours"
        )
        is_first = F.row_number().over(Window.partitionBy("click_id").orderBy("delay_hours")) == 1
        hours = self._observed_hours(as_of).alias("hours")
        return seen.select(
            *self.described_by,
            hours,
            (F.col("delay_hours") - self.dead_hours).alias("delay_hours"),
            is_first.alias("is_first"),
        )

    def _observed_hours(self, as_of: datetime) -> Column:
        if self.conversions is None:
            return F.lit(0.0)
        elapsed = self.timeline.hours_before(as_of, F.col("timestamp")) - self.dead_hours
        return F.least(F.greatest(elapsed, F.lit(0.0)), F.lit(self.window_hours))
