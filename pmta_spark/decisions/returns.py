"""Set any model's credit against spend."""

import re
from collections.abc import Collection, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError

_MOST_UNPAID_SHARE = 0.2


def returns(credit: DataFrame, spend: DataFrame, models: Sequence[str], *keys: str) -> DataFrame:
    """By model and `keys`. Credit with no spend is kept, and so is spend with no credit."""
    spent = spend.select(F.explode(F.array(*map(F.lit, models))).alias("model"), *keys, "spend")
    both = credit.select("model", *keys, "credit", "value").unionByName(
        spent, allowMissingColumns=True
    )
    totals = both.groupBy("model", *keys).agg(
        F.coalesce(F.sum("credit"), F.lit(0.0)).alias("conversions"),
        F.coalesce(F.sum("value"), F.lit(0.0)).alias("value"),
        F.sum("spend").alias("spend"),
    )
    return totals.withColumns(
        {
            "cost_per_conversion": _positive("spend") / _positive("conversions"),
            "roas": F.col("value") / _positive("spend"),
        }
    )


def respelled(spend: DataFrame, channels: Collection[str]) -> DataFrame:
    """A name that differs only in case from exactly one of the log's is that channel."""
    spellings: dict[str, list[str]] = {}
    for channel in channels:
        spellings.setdefault(channel.casefold(), []).append(channel)
    names = [typed for (typed,) in spend.select("channel").distinct().collect()]
    for typed in names:
        if typed.casefold() not in spellings and re.search(
            r"\b(sub)?totals?\b", typed, re.IGNORECASE
        ):
            raise PmtaError(
                f"The spend has '{typed}', which is no channel of the log and may add up other "
                "rows. Leave it out with spend.where, or rename it."
            )
    pairs = [
        (typed, found[0])
        for typed in names
        if len(found := spellings.get(typed.casefold(), [])) == 1 and found != [typed]
    ]
    if not pairs:
        return spend
    logged = spend.sparkSession.createDataFrame(pairs, "channel string, _logged string")
    joined = spend.join(logged, "channel", "left")
    return joined.withColumn("channel", F.coalesce("_logged", "channel")).drop("_logged")


def partly_priced(touch_credit: DataFrame, spend: DataFrame) -> list[str]:
    """Channels that earned much of their credit outside the dates of their own spend."""
    dates = spend.groupBy("channel").agg(
        F.min("date").alias("_first"), F.max("date").alias("_last")
    )
    is_paid = F.to_date("touch_time").between(F.date_sub("_first", 1), F.date_add("_last", 1))
    unpaid = F.sum(F.when(~is_paid, F.col("credit"))) / F.sum("credit")
    shares = touch_credit.join(dates, "channel").groupBy("channel").agg(unpaid.alias("unpaid"))
    return sorted(
        row.channel for row in shares.where(F.col("unpaid") > _MOST_UNPAID_SHARE).collect()
    )


def with_roll_up(spend: DataFrame, touches: DataFrame, name: str) -> DataFrame | None:
    """Spend that lacks a column can take it from the touches, if it follows from the channel."""
    if name in spend.columns:
        return spend
    values = touches.groupBy("channel").agg(F.min(name).alias(name), F.max(name).alias("_last"))
    if not values.where(F.col(name) != F.col("_last")).isEmpty():
        return None
    joined = spend.join(values.drop("_last"), "channel", "left")
    return joined.withColumn(name, F.coalesce(name, "channel"))


def _positive(name: str) -> Column:
    return F.when(F.col(name) > 0, F.col(name))
