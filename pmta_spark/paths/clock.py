"""The log's clock: its resolution, the tick, and the zone in which ticks begin."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from pyspark.sql import Column
from pyspark.sql import functions as F

from pmta_spark.names import HOUR_SECONDS, TICK_SECONDS, Tick


def coarsest(*ticks: Tick) -> Tick:
    return max(ticks, key=TICK_SECONDS.__getitem__)


def wall_seconds(timestamp: Column, zone: str) -> Column:
    """Seconds since 1970 as a wall clock in the zone shows them, whatever the session's zone."""
    return F.unix_seconds(timestamp if zone == "UTC" else F.from_utc_timestamp(timestamp, zone))


@dataclass(frozen=True)
class Clock:
    tick: Tick
    zone: str

    @property
    def tick_seconds(self) -> int:
        return TICK_SECONDS[self.tick]

    @property
    def tick_hours(self) -> float:
        return self.tick_seconds / HOUR_SECONDS

    def seconds(self, timestamp: Column) -> Column:
        """When the timestamp's tick began, on the scale on which delays are measured.

        Days are counted on the calendar, so that a 23-hour day is still one tick. Finer ticks are
        counted in real time, so that a clock change neither stretches nor reverses a delay.
        """
        if self.tick == "second":
            return F.unix_seconds(timestamp)
        wall = wall_seconds(timestamp, self.zone)
        start = wall if self.tick == "day" else F.unix_seconds(timestamp)
        return start - wall % self.tick_seconds

    def floor(self, moment: datetime) -> datetime:
        local = moment.astimezone(ZoneInfo(self.zone))
        into_day = local.hour * HOUR_SECONDS + local.minute * 60 + local.second
        into_tick = timedelta(seconds=into_day % self.tick_seconds, microseconds=local.microsecond)
        start = local if self.tick == "day" else local.astimezone(timezone.utc)
        return (start - into_tick).astimezone(timezone.utc)

    def end_of_tick(self, moment: datetime) -> datetime:
        # Half a tick further, so that a 25-hour day is left behind too.
        return self.floor(self.floor(moment) + timedelta(seconds=1.5 * self.tick_seconds))

    def days_before(self, moment: datetime, days: int) -> datetime:
        """From the start of one tick to that of another."""
        return self.floor(moment - timedelta(days=days, seconds=-self.tick_seconds / 2))
