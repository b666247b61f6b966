"""One pass over a checked table: what became of its rows, and when the usable ones happened."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.names import DAY_SECONDS, TICK_SECONDS, Tick
from pmta_spark.paths.clock import coarsest, wall_seconds

MAX_HEAVY_IDS = 20_000

_TICK_SHARE = 0.99
# An id at the limit has about 60 rows in the sample. The odds of 15 or fewer are below 1e-11.
_SAMPLED_AT_LIMIT, _SAMPLED_TO_SUSPECT = 60, 15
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
    suspects: set[str]
    """Ids that may have too many rows a day."""

    @property
    def used(self) -> int:
        return sum(day.rows for day in self.days)


def profile(rows: DataFrame, zone: str, limit: int | None = None) -> Profile:
    """Summarise a checked table. `limit` is the most rows that a user may have in a day.

    Counting every id would take a shuffle of the log, so a sample names the suspects.
    """
    suspect, is_suspect = F.lit(None).cast("string"), F.lit(False)
    if limit is not None:
        share = min(_SAMPLED_AT_LIMIT / limit, 1)
        suspect = F.when(F.rand(0) < share, F.col("user_id"))
        is_suspect = F.col("rows") > (limit if share == 1 else _SAMPLED_TO_SUSPECT)
    wall, micros = F.col("wall"), F.unix_micros("timestamp")
    coarse = [tick for tick in TICK_SECONDS if tick != "second"]
    by_sampled_id = (
        rows.withColumns({"wall": wall_seconds(F.col("timestamp"), zone), "suspect": suspect})
        .groupBy("problem", "suspect", F.when(F.col("problem").isNull(), _date(wall)).alias("date"))
        .agg(
            F.count("*").alias("rows"),
            F.min(micros).alias("first"),
            F.max(micros).alias("last"),
            *(F.count(F.when(wall % TICK_SECONDS[tick] == 0, 1)).alias(tick) for tick in coarse),
        )
    )
    groups = (
        by_sampled_id.groupBy("problem", "date")
        .agg(
            F.min("first").alias("first"),
            F.max("last").alias("last"),
            F.slice(F.collect_list(F.when(is_suspect, F.col("suspect"))), 1, MAX_HEAVY_IDS).alias(
                "ids"
            ),
            *(F.sum(name).alias(name) for name in ("rows", *coarse)),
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
        {name for group in usable for name in group.ids},
    )


def heavy_ids(rows: DataFrame, zone: str, limit: int, suspects: set[str]) -> set[str]:
    """Those suspects that, by an exact count, have more than `limit` rows on some day."""
    if len(suspects) >= MAX_HEAVY_IDS:
        raise PmtaError(
            f"{MAX_HEAVY_IDS:,} or more ids are near max_events_per_day ({limit:,}) or over it. "
            "Check that user_id is the right column, or raise the limit."
        )
    if not suspects:
        return set()
    date = _date(wall_seconds(F.col("timestamp"), zone))
    daily = rows.where(is_among(suspects)).groupBy("user_id", date).count()
    heavy = daily.where(F.col("count") > limit).select("user_id").distinct()
    return {user for (user,) in heavy.collect()}


def is_among(ids: set[str]) -> Column:
    return F.col("user_id").isin(*sorted(ids))


def _date(wall: Column) -> Column:
    return F.floor(wall / DAY_SECONDS)


def _moment(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)
