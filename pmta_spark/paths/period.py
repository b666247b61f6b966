"""A stretch of time over which conversions, touches or spend are counted."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from pmta_spark.batches import numbers
from pmta_spark.names import MICROSECONDS
from pmta_spark.paths.timeline import instant


@dataclass(frozen=True)
class Period:
    """From `start` until before `end`. None sets no limit."""

    start: datetime | None = None
    end: datetime | None = None

    def __and__(self, other: "Period") -> "Period":
        return Period(
            max(filter(None, (self.start, other.start)), default=None),
            min(filter(None, (self.end, other.end)), default=None),
        )

    def holds(self, name: str) -> Column:
        after = F.col(name) >= instant(self.start) if self.start else F.lit(True)
        return after & (F.col(name) < instant(self.end) if self.end else F.lit(True))

    def mask(self, times: pa.Array) -> np.ndarray:
        seconds = numbers(times.cast(pa.int64())) / MICROSECONDS
        start = self.start.timestamp() if self.start else -np.inf
        return (seconds >= start) & (seconds < (self.end.timestamp() if self.end else np.inf))


ALWAYS = Period()


def days_of(period: Period, zone: str) -> tuple[date, date]:
    """The first and last dates of a period that has both ends."""
    assert period.start is not None
    assert period.end is not None
    local, last = ZoneInfo(zone), period.end - timedelta(microseconds=1)
    return period.start.astimezone(local).date(), last.astimezone(local).date()


def midnight(day: date, zone: str) -> datetime:
    return datetime.combine(day, time(), ZoneInfo(zone))
