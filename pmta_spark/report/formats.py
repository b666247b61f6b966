"""Numbers as a reader would write them."""

from datetime import date
from math import isfinite

MISSING = "–"


def count(number: float | None) -> str:
    if number is None or not isfinite(number):
        return MISSING
    digits = 1 if abs(number) < 10 and round(number, 1) != round(number) else 0
    return f"{round(number, digits) + 0:,.{digits}f}".replace("-", "−")


def signed(number: float) -> str:
    return ("+" if number > 0 else "") + count(number)


def ratio(number: float | None) -> str:
    if number is None or not isfinite(number):
        return MISSING
    return f"{number:,.{0 if number >= 100 else 1 if number >= 1 or number == 0 else 2}f}"


def hundredths(number: float) -> str:
    return f"{number:.2f}" if isfinite(number) else MISSING


def percent(share: float | None) -> str:
    if share is None or not isfinite(share):
        return MISSING
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.{1 if share < 0.1 and share else 0}%}"


def duration(hours: float) -> str:
    amount, unit = (
        (hours * 60, "min") if hours < 1 else (hours, "h") if hours < 24 else (hours / 24, "d")
    )
    return f"{count(amount)} {unit}"


def day(text: str) -> str:
    given = date.fromisoformat(text[:10])
    return f"{given.day} {given:%b %Y}"
