"""Touches and conversions become the `paths` table, in one shuffle and one sort."""

from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F

from pmta_spark.names import HOUR_SECONDS
from pmta_spark.paths.timeline import Timeline, instant

OWN_COLUMNS = (
    *("user_id", "path", "position", "timestamp", "is_conversion", "conversion_id", "value"),
    *("converted", "at_risk_hours", "at_risk_at_end", "gap_hours", "is_latest"),
)
_TOUCH_NUMBERS = {8: "9+", 4: "5-8", 2: "3-4", 1: "2"}
"""Buckets, by the number of earlier touches that they need."""


def sessionize(
    touches: DataFrame,
    conversions: DataFrame,
    timeline: Timeline,
    partitions: int,
    context: bool = False,
) -> DataFrame:
    """A row per event. `docs/tables.md` describes the columns.

    `touches` has user_id, timestamp, channel and any further text columns. `conversions` has
    user_id, timestamp, conversion_id and value; one with no user is a path of its own.
    """
    described_by = [name for name in touches.columns if name not in ("user_id", "timestamp")]
    known = F.col("user_id").isNotNull()
    # Spark copies a row at every step. A struct is copied in one piece, and text column by column.
    when = ("user_id", "timestamp")
    events = touches.select(*when, F.struct(*described_by).alias("_touch")).unionByName(
        conversions.where(known).select(*when, F.struct("conversion_id", "value").alias("_order")),
        allowMissingColumns=True,
    )

    # Columns derived after the shuffle are not shuffled. The hash makes comparisons cheap, and
    # `user_id` beside it keeps users apart.
    is_conversion = F.col("_order").isNotNull()
    events = events.repartition(partitions, "user_id").withColumns(
        {
            "_user_hash": F.xxhash64("user_id"),
            "_slot": timeline.clock.seconds(F.col("timestamp")) * 2 + is_conversion.cast("long"),
        }
    )
    in_order = Window.partitionBy("_user_hash", "user_id").orderBy(
        "_slot", "timestamp", "_touch", "_order"
    )
    so_far = in_order.rowsBetween(Window.unboundedPreceding, Window.currentRow)
    events = events.withColumn("_conversion_slot", F.when(is_conversion, F.col("_slot"))).select(
        "*",
        F.row_number().over(in_order).alias("position"),
        (F.count("_conversion_slot").over(so_far) - is_conversion.cast("long")).alias("path"),
        F.lead("_slot").over(in_order).alias("_next_slot"),
        F.lead("_slot", timeline.max_touches).over(in_order).alias("_pushed_out_slot"),
        # An aggregate over the rows that follow would take quadratic time; this takes linear.
        F.expr("lead(_conversion_slot) IGNORE NULLS").over(in_order).alias("_end_slot"),
    )
    added = _context(timeline, in_order, "kind" in described_by) if context else {}
    paths = events.select(
        "user_id",
        F.col("path").cast("int"),
        "position",
        "timestamp",
        is_conversion.alias("is_conversion"),
        "_touch.*",
        *(F.when(~is_conversion, column).alias(name) for name, column in added.items()),
        "_order.*",
        (is_conversion | F.col("_end_slot").isNotNull()).alias("converted"),
        *(F.when(~is_conversion, column).alias(name) for name, column in _risk(timeline).items()),
        _hours_until(timeline, F.col("_next_slot")).alias("gap_hours"),
        F.col("_next_slot").isNull().alias("is_latest"),
    )
    lone = {"is_conversion": F.lit(True), "converted": F.lit(True), "is_latest": F.lit(False)}
    return paths.unionByName(conversions.where(~known).withColumns(lone), allowMissingColumns=True)


def _seconds_until(timeline: Timeline, slot: Column) -> Column:
    """From this event's tick to a later slot's or, where there is none, to `as_of`.

    A slot is twice the clock's seconds, plus 1 for a conversion: it follows its tick's touches.
    """
    end = F.coalesce(F.shiftright(slot, 1), timeline.clock.seconds(instant(timeline.as_of)))
    return end - F.shiftright("_slot", 1)


def _hours_until(timeline: Timeline, slot: Column) -> Column:
    """Waiting runs to the middle of a touch's tick, but stops where a conversion's tick starts."""
    seconds = _seconds_until(timeline, slot)
    return F.when(slot % 2 == 0, seconds / HOUR_SECONDS).otherwise(timeline.waited_hours(seconds))


def _risk(timeline: Timeline) -> dict[str, Column]:
    end, pushed_out = F.col("_end_slot"), F.col("_pushed_out_slot")
    is_pushed_out = pushed_out.isNotNull() & (end.isNull() | (pushed_out < end))
    to_end = _hours_until(timeline, end)
    to_pushed_out = F.when(is_pushed_out, _hours_until(timeline, pushed_out))
    within_lookback = _seconds_until(timeline, end) <= timeline.lookback_hours * HOUR_SECONDS
    return {
        "at_risk_hours": F.least(to_end, to_pushed_out, F.lit(float(timeline.lookback_hours))),
        "at_risk_at_end": within_lookback & ~is_pushed_out,
    }


def _context(timeline: Timeline, in_order: WindowSpec, has_kind: bool) -> dict[str, Column]:
    """What came before a touch, on its own path and within the lookback."""
    here = F.struct("path", "_slot")
    oldest_slot = F.col("_slot") - 2 * timeline.lookback_hours * HOUR_SECONDS

    def counts(earlier: Column) -> Column:
        return (earlier["path"] == F.col("path")) & (earlier["_slot"] >= oldest_slot)

    numbers = [
        F.when(counts(F.lag(here, earlier).over(in_order)), bucket)
        for earlier, bucket in _TOUCH_NUMBERS.items()
    ]
    context = {"touch_number": F.coalesce(*numbers, F.lit("1"))}
    if has_kind:
        before = in_order.rowsBetween(Window.unboundedPreceding, -1)
        last_click = F.last(F.when(F.col("_touch.kind") == "click", here), ignorenulls=True).over(
            before
        )
        context["clicked_before"] = F.when(counts(last_click), "yes").otherwise("no")
    return context
