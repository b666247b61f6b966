"""Why a row is not used. Each reason starts with its outcome, under which the row is counted."""

OUTCOMES = ("filtered", "duplicate", "set aside", "rejected")

EXCLUDED = "filtered: by `where`"
AFTER_AS_OF = "filtered: at or after as_of"
TOO_OLD = "filtered: too old to bear on conversions from `since` on"
UNWATCHED = "filtered: from before conversions were logged, as observed_from says"
PAST_WINDOW = "filtered: past the window after its click"
SEARCH_AD = "filtered: a search ad, by channels.search_ads"
LIGHT_USER = "filtered: its user has under cleaning.min_touches"
RECONVERSION = "filtered: within cleaning.reconversion_days of the one before"

REPEATED_ID = "duplicate: its conversion_id came earlier"
REPEATED_CLICK = "duplicate: its click_id came earlier"

NO_CLICK = "set aside: it has no click"
BEFORE_CLICK = "set aside: it comes before its click"
NO_ID = "set aside: no id"
HEAVY_USER = "set aside: its id is over max_events_per_day"
TOTAL = "set aside: a total of other rows"
NO_AMOUNT = "set aside: no amount"
REFUND = "set aside: a negative value, taken for a refund"

WRONG_FIELD_COUNT = "rejected: not as many fields as the header has"
UNCLOSED_QUOTE = "rejected: a quote is never closed, and takes in the rows after it"
NOT_JSON = "rejected: not a JSON object"
BAD_BYTES = "rejected: bytes that `encoding` cannot decode"
ROUNDED_ID = "rejected: an id that has lost digits, as spreadsheets and floats round them"
NO_TIME = "rejected: no time"
BAD_TIME = "rejected: the time cannot be read; `time_format` can describe it"
EARLY_TIME = "rejected: the time is before 1980, as 0 from a failed join is"
FUTURE_TIME = "rejected: the time is in the future"
BAD_VALUE = "rejected: the value is not a number"
NO_CHANNEL = "rejected: no channel, so it may be a total"
NO_PATH = "rejected: no path"
NEGATIVE_TOTAL = "rejected: a total is negative"
UNEARNED_VALUE = "rejected: value, but no conversions"

# These two last only until the rest of their column has settled the matter.
DAY_OR_MONTH = "rejected: the day and the month could be either way round"
POINT_OR_COMMA = "rejected: the value's mark could be for decimals or thousands"

MALFORMED = (WRONG_FIELD_COUNT, UNCLOSED_QUOTE, NOT_JSON)
"""Rows whose fields mean nothing, so that no filter can be applied to them."""


def outcome(problem: str) -> str:
    return problem.partition(": ")[0]


def reason(problem: str) -> str:
    return problem.partition(": ")[2]
