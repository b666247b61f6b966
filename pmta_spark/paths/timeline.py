"""What stretch of time a log covers, and the rules by which its events become paths."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F

from pmta_spark.names import DAY_HOURS, HOUR_SECONDS
from pmta_spark.paths.clock import Clock


def instant(moment: datetime) -> Column:
    """A literal that no zone, of the session or of this process, can shift."""
    return F.timestamp_micros(F.lit(round(moment.timestamp() * 1e6)))


@dataclass(frozen=True)
class Timeline:
    clock: Clock
    as_of: datetime
    """The log is complete before this moment, which starts a tick."""
    observed_from: datetime | None
    """When conversions began to be logged, if that was after the first touch."""
    lookback_days: float
    max_touches: int

    @property
    def lookback_hours(self) -> float:
        return self.lookback_days * DAY_HOURS

    def hours_before(self, moment: datetime, timestamp: Column) -> Column:
        """From the middle of an event's tick to a moment that starts a tick, or 0 if later."""
        seconds = self.clock.seconds(instant(moment)) - self.clock.seconds(timestamp)
        return self.waited_hours(seconds)

    def waited_hours(self, seconds: Column) -> Column:
        """From the middle of one tick to the start of the tick `seconds` later."""
        return F.greatest(seconds - self.clock.tick_seconds / 2, F.lit(0.0)) / HOUR_SECONDS

    def to_json(self) -> dict[str, Any]:
        observed_from = self.observed_from and self.observed_from.isoformat()
        return asdict(self) | {"as_of": self.as_of.isoformat(), "observed_from": observed_from}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Timeline":
        return cls(
            Clock(**saved["clock"]),
            datetime.fromisoformat(saved["as_of"]),
            saved["observed_from"] and datetime.fromisoformat(saved["observed_from"]),
            saved["lookback_days"],
            saved["max_touches"],
        )
