"""Read times however they are spelled. Those with no zone are in the session's."""

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, IntegralType, NumericType, StringType

from pmta_spark.names import EARLIEST_YEAR

_DAY_OR_MONTH = r"^(\d{1,2})[-/.](\d{1,2})(?:[-/.](?=\d{4})|[/.](?=\d\d\b))(\d+)"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = rf"(?i:{_MONTHS.replace(' ', '|')})[a-zA-Z]*"
_TWELVE_HOUR = r"(?i)(\d{1,2})(:[\d:.]+)\h*([ap])\.?m\.?"
# A spreadsheet's day numbers for 1980 to 2099, which as seconds would all fall on 1 January 1970.
_SERIAL_DAYS = (29_221, 73_050)
_SERIAL_OF_1970 = 25_569
_COMPACT_YEARS = (EARLIEST_YEAR, 2100)


def parse_time(
    value: Column, kind: DataType, pattern: str | None, day_first: bool | None
) -> Column:
    """Null where it cannot be read, or where it hangs on a `day_first` that is not known."""
    if pattern is not None:
        return F.try_to_timestamp(F.trim(value.cast("string")), F.lit(pattern))
    if isinstance(kind, NumericType):
        return _from_number(value.cast("long" if isinstance(kind, IntegralType) else "double"))
    if not isinstance(kind, StringType):
        return value.cast("timestamp")
    text = F.trim(value)
    # Spark's cast would also take a bare year, and give today's date to a bare time of day.
    return F.coalesce(
        F.when(text.like("____-__-__%"), text.cast("timestamp")),
        F.when(text.rlike(r"^-?\d+$"), _from_number(text.cast("long")))
        .when(text.rlike(r"^\d+[.,]\d+$"), _from_number(F.translate(text, ",", ".").cast("double")))
        .otherwise(
            F.regexp_extract(_as_iso(text, day_first), r"^\d{4}-\d+-\d.*", 0).cast("timestamp")
        ),
    )


def leading_pair(value: Column) -> tuple[Column, Column]:
    """The 1 and the 2 of 1/2/2024, or nulls for any other spelling."""
    first, second = (F.regexp_extract(F.trim(value), _DAY_OR_MONTH, i).cast("int") for i in (1, 2))
    return first, second


def _from_number(number: Column) -> Column:
    """The ranges cannot be confused: a number from one, read as another, is decades off."""

    def is_compact(digits: int) -> Column:
        low, high = (year * 10 ** (digits - 4) for year in _COMPACT_YEARS)
        return number.between(low, high)

    digits = F.rpad(number.cast("long").cast("string"), 14, "0")
    serial = F.timestamp_seconds(F.round((number - _SERIAL_OF_1970) * 86_400))
    micros = (
        F.when(F.abs(number) < 10**11, number * 1_000_000)
        .when(number < 10**14, number * 1_000)
        .when(number < 10**17, number)
        .otherwise(F.call_function("div", number.cast("long"), F.lit(1_000)))
    )
    return (
        F.when(number.between(*_SERIAL_DAYS), F.to_utc_timestamp(serial, F.current_timezone()))
        .when(
            is_compact(8) | is_compact(12) | is_compact(14),
            F.try_to_timestamp(digits, F.lit("yyyyMMddHHmmss")),
        )
        .otherwise(F.timestamp_micros(F.round(micros).cast("long")))
    )


def _as_iso(text: Column, day_first: bool | None) -> Column:
    name = F.lower(F.substring(F.regexp_extract(text, _MONTH, 0), 1, 3))
    month = F.call_function("array_position", F.split(F.lit(_MONTHS), " "), name).cast("string")
    is_afternoon = F.lower(F.regexp_extract(text, _TWELVE_HOUR, 3)) == "p"
    hour = F.regexp_extract(text, _TWELVE_HOUR, 1).cast("int") % 12 + is_afternoon.cast("int") * 12
    rewrites = {
        r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ": F.lit(""),
        r"^(\d{4})[/.](\d{1,2})[/.]": F.lit("$1-$2-"),
        r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)": F.lit("$1-$2-$3 $4:$5:$6"),
        _DAY_OR_MONTH: F.lit({True: "$3-$2-$1", False: "$3-$1-$2", None: ""}[day_first]),
        rf"^(\d{{1,2}})[-. /]*{_MONTH}[-., /]*(\d{{4}}|\d\d\b(?!:))": F.concat(
            F.lit("$2-"), month, F.lit("-$1")
        ),
        rf"^{_MONTH}[-. ]*(\d{{1,2}})[-, ]+(\d{{4}})": F.concat(F.lit("$2-"), month, F.lit("-$1")),
        _TWELVE_HOUR: F.concat(F.coalesce(hour.cast("string"), F.lit("")), F.lit("$2")),
        r"(?<=\d),?\h+(?=\d{1,2}:)": F.lit(" "),
        r"(?<=:\d\d),(?=\d)": F.lit("."),
    }
    iso = text
    for pattern, replacement in rewrites.items():
        iso = F.regexp_replace(iso, F.lit(pattern), replacement)
    # 24-01-05 as typed could be any of three dates, so only a rewritten year gains its century.
    century = F.when(text.rlike(r"^\d\d-\d+-\d\d?\b"), "$1").otherwise("20$1")
    return F.regexp_replace(iso, F.lit(r"^(\d\d-)"), century)
