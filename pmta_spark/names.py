"""Words and units that every layer shares."""

from typing import Literal, TypeAlias

BASELINE = "(baseline)"
NO_TOUCH = "(no touch)"
NOT_SET = "(not set)"
ORGANIC_LABELS = (BASELINE, NO_TOUCH)

HOUR_SECONDS = 3_600
DAY_SECONDS = 86_400
DAY_HOURS = 24
MICROSECONDS = 1_000_000

Tick: TypeAlias = Literal["second", "minute", "hour", "day"]
Grain: TypeAlias = Literal["day", "week", "month"]
Family: TypeAlias = Literal["two_speeds", "weibull", "exponential"]

CONTEXT_COLUMNS = ("touch_number", "clicked_before")
USUAL_FAN_IN = 32

TICK_SECONDS: dict[Tick, int] = {
    "second": 1,
    "minute": 60,
    "hour": HOUR_SECONDS,
    "day": DAY_SECONDS,
}

MAX_LEVELS = 200_000
"""Distinct values of the channel and all features together. Their parameters live on the driver."""

EARLIEST_YEAR = 1980
"""An earlier time is a placeholder or a slip, not an event."""

CURVE_COLUMNS = {
    "shape": "shape",
    "scale": "scale_hours",
    "quick_share": "quick_share",
    "quick_shape": "quick_shape",
    "quick_scale": "quick_scale_hours",
}
"""The predictors of a delay curve, and their columns in `channel_effects`."""

ENOUGH_CONVERSIONS = 20
"""A channel with fewer has too little data to be judged on its own."""

COPIES = "_copies"
"""In rows to be folded: 1, or -1 for a row that takes back an equal one."""
