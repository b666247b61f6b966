"""Read amounts of money as people and spreadsheets write them."""

from pyspark.sql import Column
from pyspark.sql import functions as F

_MISSING = ("", "-", "nan", "na", "n/a", "#n/a", "null", "none", "\\n")
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])"
_GROUPING = {".": ",", ",": "."}


def is_missing(text: Column) -> Column:
    return text.isNull() | F.lower(F.trim(text)).isin(*_MISSING)


def currency(text: Column) -> Column:
    """The sign or code that an amount carries, if any."""
    return F.when(~is_missing(text), F.nullif(F.regexp_extract(text, _CURRENCY, 0), F.lit("")))


def readings(text: Column) -> dict[str, Column]:
    """The amount if its decimal mark is a point, and if it is a comma; null if it cannot be."""
    bare = F.regexp_replace(text, rf"{_CURRENCY}|[\h'’]", "")
    signed = F.regexp_replace(bare, r"^\((.*)\)$|^(.*)-$|^−(.*)$", "-$1$2$3")

    def read(mark: str) -> Column:
        grouped = rf"[1-9]\d{{0,2}}(\{_GROUPING[mark]}\d{{2,3}})*\{_GROUPING[mark]}\d{{3}}"
        fits = signed.rlike(rf"^[-+]?(\d*|{grouped})(\{mark}\d*)?([eE][-+]?\d+)?$")
        return F.when(fits, F.translate(signed, mark + _GROUPING[mark], ".").cast("double"))

    return {mark: read(mark) for mark in _GROUPING}
