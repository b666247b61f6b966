"""Words and units that every layer shares."""

BASELINE = "(baseline)"
NO_TOUCH = "(no touch)"
NOT_SET = "(not set)"

HOUR_SECONDS = 3_600
DAY_SECONDS = 86_400
DAY_HOURS = 24
MICROSECONDS = 1_000_000

MAX_LEVELS = 200_000
"""Distinct values of the channel and all features together. Their parameters live on the driver."""

EARLIEST_YEAR = 1980
"""An earlier time is a placeholder or a slip, not an event."""
