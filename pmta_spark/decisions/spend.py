"""Spend by day, and the dates over which it can be set against conversions."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.names import Grain
from pmta_spark.paths.period import Period, days_of, midnight

_ONE_DAY = timedelta(days=1)
_LEAST_SHARE_OF_DAYS = 0.5


@dataclass(frozen=True)
class Spend:
    rows: DataFrame
    """`channel`, any roll-up columns, `spend` and, if it is dated, `date`."""
    days: tuple[date, date] | None
    """The first and the last that it covers."""
    grain: Grain | None = None

    @classmethod
    def of(cls, rows: DataFrame, grain: Grain | None) -> "Spend":
        """A week's or a month's spend starts on its date, and is spread evenly over its days."""
        if "date" not in rows.columns:
            return cls(rows, None)
        if grain is None:
            grain = grain_of(sorted(row.date for row in rows.select("date").distinct().collect()))
            if grain == "day":
                _require_one_grain(rows)
        if grain != "day":
            end = F.date_add("date", 7) if grain == "week" else F.add_months("date", 1)
            rows = rows.withColumn("spend", F.col("spend") / F.datediff(end, "date"))
            rows = rows.withColumn("date", F.explode(F.sequence("date", F.date_sub(end, 1))))
        first, last = rows.agg(F.min("date"), F.max("date")).collect()[0]
        return cls(rows, first and (first, last), grain)

    def matched(self, reported: Period, touched: Period, zone: str) -> Period:
        """The reported period, less any days at its ends that have touches but no spend."""
        assert self.days is not None
        (first, last), (first_touched, last_touched) = self.days, days_of(touched, zone)
        return reported & Period(
            midnight(first, zone) if first > first_touched else None,
            midnight(last + _ONE_DAY, zone) if last < last_touched else None,
        )

    def within(self, period: Period, zone: str) -> DataFrame:
        """A day counts whole if the period has any of it."""
        if self.days is None:
            return self.rows
        return self.rows.where(F.col("date").between(*days_of(period, zone)))


@dataclass(frozen=True)
class SpendInput:
    spend: Spend
    reconciliation: dict[str, Any]
    """What became of the input's rows."""


def grain_of(dates: Sequence[date]) -> Grain:
    """What one row covers, judged from the distinct dates in order."""
    steps = [(later - earlier).days for earlier, later in pairwise(dates)]
    if steps and min(steps) <= 31 and all(day.day == 1 for day in dates):
        return "month"
    if steps and min(steps) == 7 and all(step % 7 == 0 for step in steps):
        return "week"
    if steps and min(steps) == 1 and len(steps) >= _LEAST_SHARE_OF_DAYS * sum(steps):
        return "day"
    shown = ", ".join(map(str, dates[:3])) + ", …" * (len(dates) > 3)
    raise PmtaError(
        f"The spend's dates ({shown}) do not show how long each row covers. Set "
        "returns.spend_per to day, week or month or, to count it all, spend.columns.date=NULL."
    )


def _require_one_grain(rows: DataFrame) -> None:
    is_monthly = (F.max(F.dayofmonth("date")) == 1) & (F.min("date") < F.max("date"))
    monthly = rows.groupBy("channel").agg(is_monthly.alias("is_monthly")).where("is_monthly")
    for channel, _ in monthly.orderBy("channel").limit(1).collect():
        raise PmtaError(
            f"The spend is daily, but that of '{channel}' is only on the first of each month. "
            "Spread it over its days or, if it was spent then, set returns.spend_per=day."
        )
