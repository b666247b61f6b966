"""Over what stretch of time conversions were logged.

Time in which no conversion could have been seen must not count as time without one.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from pmta_spark.paths.clock import Clock
from pmta_spark.paths.profile import Day

# A silence in which this many conversions were due has odds of about one in a million.
IMPLAUSIBLY_MISSED = 14
# Nights are quiet, whatever the daily rate.
_SHORTEST_SILENCE = timedelta(days=1)
_EDGE = timedelta(days=7)


def complete_until(exposures: Sequence[Day], conversions: Sequence[Day], clock: Clock) -> datetime:
    """The end of the last event's tick or, if conversions fall silent before that, of theirs."""
    last = max(day.last for day in (*exposures, *conversions))
    if conversions:
        edge = conversions[-1].last
        if _is_implausible(conversions, edge, last - edge):
            last = edge
    return clock.end_of_tick(last)


def observed_from(
    exposures: Sequence[Day], conversions: Sequence[Day], clock: Clock
) -> datetime | None:
    """When conversions start, if that is implausibly long after exposures do."""
    if not (exposures and conversions):
        return None
    edge = conversions[0].first
    is_late = _is_implausible(conversions, edge, edge - min(day.first for day in exposures))
    return clock.floor(edge) if is_late else None


def _is_implausible(days: Sequence[Day], edge: datetime, silence: timedelta) -> bool:
    """Judge a silence by the rate of conversions in the week next to it."""
    nearby = sum(day.rows for day in days if abs(day.first - edge) <= _EDGE)
    span = min(max(days[-1].last - days[0].first, _SHORTEST_SILENCE), _EDGE)
    return silence > _SHORTEST_SILENCE and (nearby - 1) * (silence / span) > IMPLAUSIBLY_MISSED
