"""One pass over a checked table: what became of its rows, and when the usable ones happened."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.names import DAY_SECONDS
from pmta_spark.paths.clock import TICK_SECONDS, Tick, coarsest, wall_seconds

_TICK_SHARE = 0.99
_EPOCH = datetime.fromtimestamp(0, timezone.utc)


@dataclass(frozen=True)
class Day:
    rows: int
    first: datetime
    last: datetime


@dataclass(frozen=True)
class Profile:
    problems: Counter[str]
    """How many rows are unusable, by reason."""
    days: list[Day]
    """The usable rows, by day, in order."""
    tick: Tick

    @property
    def used(self) -> int:
        return sum(day.rows for day in self.days)


def profile(rows: DataFrame, zone: str) -> Profile:
    """Summarise rows that have a `timestamp` and a `problem`, which is null on usable ones."""
    wall, micros = F.col("wall"), F.unix_micros("timestamp")
    day = F.when(F.col("problem").isNull(), F.floor(wall / DAY_SECONDS)).alias("date")
    coarse = [tick for tick in TICK_SECONDS if tick != "second"]
    groups = (
        rows.select("problem", "timestamp", wall_seconds(F.col("timestamp"), zone).alias("wall"))
        .groupBy("problem", day)
        .agg(
            F.count("*").alias("rows"),
            F.min(micros).alias("first"),
            F.max(micros).alias("last"),
            *(F.count(F.when(wall % TICK_SECONDS[tick] == 0, 1)).alias(tick) for tick in coarse),
        )
        .collect()
    )
    usable = sorted((group for group in groups if group.problem is None), key=lambda g: g.date)
    used = sum(group.rows for group in usable)
    fitting = [t for t in coarse if used and sum(g[t] for g in usable) >= _TICK_SHARE * used]
    return Profile(
        Counter({group.problem: group.rows for group in groups if group.problem is not None}),
        [Day(group.rows, _moment(group["first"]), _moment(group["last"])) for group in usable],
        coarsest("second", *fitting),
    )


def _moment(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)
