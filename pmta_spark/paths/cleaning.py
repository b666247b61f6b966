"""Optional filters on checked tables: the paper's cleaning, and search ads set apart."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from pmta_spark.names import DAY_SECONDS
from pmta_spark.paths import problems
from pmta_spark.paths.checking import marked


def without_light_users(checked: DataFrame, touches: DataFrame, min_touches: int) -> DataFrame:
    """Users with some touches, but too few. A conversion with none stays, as `(no touch)`."""
    light = touches.groupBy("user_id").agg((F.count("*") < min_touches).alias("_is_light"))
    joined = checked.join(light, "user_id", "left")
    return marked(joined, F.col("_is_light"), problems.LIGHT_USER).drop("_is_light")


def without_reconversions(conversions: DataFrame, days: float) -> DataFrame:
    """Those that follow the same user's previous conversion within so many days."""
    of_user = Window.partitionBy("user_id", "problem").orderBy("timestamp", "conversion_id")
    seconds = F.unix_seconds("timestamp")
    is_soon = seconds - F.lag(seconds).over(of_user) < days * DAY_SECONDS
    return marked(conversions, F.col("user_id").isNotNull() & is_soon, problems.RECONVERSION)


def is_search(channels: Sequence[str]) -> Column:
    return F.col("channel").isin(*channels)


def as_conversions(searches: DataFrame) -> DataFrame:
    """Clicked search ads as conversions of no value. Without `kind`, every touch is a click."""
    clicks = searches.where(F.col("kind") == "click") if "kind" in searches.columns else searches
    return clicks.select(
        "user_id", "timestamp", F.lit("search").alias("conversion_id"), F.lit(0.0).alias("value")
    )
