"""Give an input's columns their standard names and types, and say which rows cannot be used.

A checked table keeps every row. `problem` is null on the usable ones.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from functools import reduce
from operator import or_

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, DecimalType, FloatType, FractionalType, StringType

from pmta_spark.errors import PmtaError
from pmta_spark.names import EARLIEST_YEAR, NOT_SET
from pmta_spark.paths import amounts, problems, times
from pmta_spark.paths.columns import CONTENT, FAULT, FILE, RawTable
from pmta_spark.paths.timeline import instant

ACCOUNTING = ("problem", "file", "content", "time_text")
"""Columns that explain a row, and are not part of it."""

_PLACEHOLDER_IDS = (
    *("", "00000000-0000-0000-0000-000000000000", "0" * 32, NOT_SET, "undefined", "-", "\\N"),
    *("null", "NULL", "Null", "None", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "<NA>"),
)
_EARLIEST = datetime(EARLIEST_YEAR, 1, 1, tzinfo=timezone.utc)
_CLOCK_SKEW = timedelta(days=1)
_TOTAL_WORDS = r"(?i)^\W*(grand |sub-?)?totals?"
_TOTAL, _FIRST_CELL_A_TOTAL = _TOTAL_WORDS + r"\s*(:.*)?$", _TOTAL_WORDS + r"\s*[,;|\t]"

Checks = list[tuple[Column, str]]


def check_touches(
    table: RawTable,
    ids: Sequence[str],
    described_by: Sequence[str],
    defaults: dict[str, str],
    as_of: datetime | None,
) -> DataFrame:
    """Rows need the first of `ids`. `defaults` stand in for columns that the table lacks."""
    columns, checks = _ids(table, ids[:1], ids[1:])
    for name in described_by:
        given = table.optional(name) if name in defaults else table.required(name)
        text = F.lit(defaults[name]) if given is None else _text(table, given)
        columns[name] = _label(name, text)
    if table.is_text:
        undecoded = F.concat_ws("", *columns.values()).contains("\ufffd")
        checks.append((undecoded, problems.BAD_BYTES))
    checks.append((columns[ids[0]].isNull(), problems.NO_ID))
    return _checked(table, columns, checks, as_of)


def check_conversions(table: RawTable, key: str, as_of: datetime | None) -> DataFrame:
    """`value` is null where it is missing, and `currency` where none was written."""
    columns, checks = _ids(table, [key], ["conversion_id"])
    given = table.optional("value")
    value, value_checks = read_amount(table, F.lit(1.0) if given is None else given)
    checks += [*value_checks, (value < 0, problems.REFUND)]
    columns |= {"value": value, "currency": _currency(table, given)}
    return _checked(table, columns, checks, as_of)


def check_spend(table: RawTable, keys: Sequence[str]) -> DataFrame:
    """The amount is `value`. A negative one is a rebate, and counts."""
    columns = {key: _label(key, _text(table, table.required(key))) for key in keys}
    given = table.required("value")
    value, checks = read_amount(table, given)
    if table.is_text:
        checks.append((F.concat_ws("", *columns.values()).contains("\ufffd"), problems.BAD_BYTES))
    is_own_table = table.name == "spend"
    if is_own_table:
        is_unknown = value.isNull() & given.cast("string").rlike("[A-Za-z]")
        is_unnamed = F.coalesce(_text(table, table.required("channel")), F.lit("")) == ""
        checks += [
            (is_unknown, problems.BAD_VALUE),
            (is_unnamed & (value != 0), problems.NO_CHANNEL),
        ]
    columns |= {"value": value, "_currency": _currency(table, given)}
    # Budgets run on into the future.
    checked = _checked(
        table, columns, [*checks, (value.isNull(), problems.NO_AMOUNT)], _latest_plausible()
    )
    if not is_own_table:
        return checked
    labels = [F.col(name).rlike(_TOTAL) for name in (*keys, "time_text")]
    is_total = reduce(or_, labels) | F.col("content").rlike(_FIRST_CELL_A_TOTAL)
    return checked.withColumn(
        "problem", F.when(is_total, problems.TOTAL).otherwise(F.col("problem"))
    )


def _currency(table: RawTable, given: Column | None) -> Column:
    if given is None or not isinstance(table.type_of(given), StringType):
        return F.lit(None).cast("string")
    return amounts.currency(given)


def read_amount(table: RawTable, given: Column) -> tuple[Column, Checks]:
    """A number, null where it is missing, and the ways in which it may be unusable."""
    checks: Checks = []
    if isinstance(table.type_of(given), StringType):
        point, comma = amounts.readings(given).values()
        mark = table.source.decimal
        amount = {".": point, ",": comma, None: F.coalesce(point, comma)}[mark]
        checks.append((amount.isNull() & ~amounts.is_missing(given), problems.BAD_VALUE))
        if mark is None:
            checks.append((point != comma, problems.POINT_OR_COMMA))
    else:
        amount = F.nanvl(given.cast("double"), F.lit(None).cast("double"))
    return amount, [*checks, (F.abs(amount) == float("inf"), problems.BAD_VALUE)]


def usable(checked: DataFrame) -> DataFrame:
    return checked.where(F.col("problem").isNull()).drop(*ACCOUNTING)


def marked(checked: DataFrame, condition: Column, problem: str) -> DataFrame:
    """Give a problem to those usable rows that meet a condition."""
    return checked.withColumn("problem", F.coalesce("problem", F.when(condition, problem)))


def _checked(
    table: RawTable, columns: dict[str, Column], checks: Checks, as_of: datetime | None
) -> DataFrame:
    given, source = table.required("timestamp"), table.source
    kind = table.type_of(given)
    if kind.typeName() in ("struct", "array", "map", "boolean", "binary"):
        raise PmtaError(f"The timestamp of the {table.name} is of type {kind.simpleString()}.")
    if source.time_format is not None:
        _require_pattern(table, source.time_format)
    time, time_text = F.col("_pmta_time"), given.cast("string")
    unread = (
        F.when(F.coalesce(F.trim(time_text), F.lit("")) == "", problems.NO_TIME)
        .when(
            times.leading_pair(time_text)[0].isNotNull()
            & F.lit(source.day_first is None and source.time_format is None),
            problems.DAY_OR_MONTH,
        )
        .otherwise(problems.BAD_TIME)
    )
    problem = (
        F.when(F.col(FAULT).isNotNull(), F.col(FAULT))
        .when(~table.is_wanted(), problems.EXCLUDED)
        .when(time.isNull(), unread)
        .when(time >= instant(as_of) if as_of else F.lit(False), problems.AFTER_AS_OF)
        .when(time < instant(_EARLIEST), problems.EARLY_TIME)
        .when(time > instant(_latest_plausible()), problems.FUTURE_TIME)
    )
    for condition, name in checks:
        problem = problem.when(condition, name)
    parsed = times.parse_time(given, kind, source.time_format, source.day_first)
    rows = table.rows.withColumn("_pmta_time", parsed)
    if table.is_text:
        rows = _computed_once(rows)
    accounting = dict(
        zip(ACCOUNTING, (problem, F.col(FILE), F.col(CONTENT), time_text), strict=True)
    )
    return rows.select(
        *(c.alias(n) for n, c in (columns | {"timestamp": time} | accounting).items())
    )


def _latest_plausible() -> datetime:
    """To the hour, so that Spark can reuse the code that it compiles."""
    return datetime.now(timezone.utc).replace(minute=0, second=0, microsecond=0) + _CLOCK_SKEW


def _require_pattern(table: RawTable, pattern: str) -> None:
    try:
        written = F.date_format(instant(_EARLIEST), pattern)
        table.rows.sparkSession.range(1).select(
            F.try_to_timestamp(written, F.lit(pattern))
        ).collect()
    except (PySparkException, Py4JJavaError):
        raise PmtaError(
            f"{table.name}.time_format must be a Spark pattern, such as 'dd/MM/yyyy HH:mm:ss'."
        ) from None


def _computed_once(rows: DataFrame) -> DataFrame:
    """Spark pushes a filter down by copying in all it refers to, but cannot push it past this."""
    return rows.withColumn("_pmta_time", F.explode(F.array("_pmta_time")))


def _ids(
    table: RawTable, required: Sequence[str], optional: Sequence[str]
) -> tuple[dict[str, Column], Checks]:
    given = {name: table.required(name) for name in required}
    columns, checks = {name: F.lit(None).cast("string") for name in optional}, []
    given |= {name: found for name in optional if (found := table.optional(name)) is not None}
    for name, column in given.items():
        text, kind = _text(table, column), table.type_of(column)
        columns[name] = F.when(~text.isin(*_PLACEHOLDER_IDS), text)
        if isinstance(kind, FractionalType) and not isinstance(kind, DecimalType):
            exact_below = 2**24 if isinstance(kind, FloatType) else 2**53
            checks.append((~F.isnan(column) & (F.abs(column) >= exact_below), problems.ROUNDED_ID))
        elif table.is_text:
            is_rounded = text.contains("+") & text.rlike(r"^\d([.,]\d+)?[eE]\+\d+$")
            checks += [
                (is_rounded, problems.ROUNDED_ID),
                (text.contains("\ufffd"), problems.BAD_BYTES),
            ]
    return columns, checks


def _text(table: RawTable, column: Column) -> Column:
    """Trimmed. 7.0 is 7, since pandas stores integers with gaps as floats."""
    kind = table.type_of(column)
    if isinstance(kind, BinaryType):
        column = F.hex(column)
    elif isinstance(kind, FractionalType):
        whole = F.when(column % 1 == 0, column.cast("decimal(38, 0)").cast("string"))
        column = F.when(~F.isnan(column), F.coalesce(whole, column.cast("string")))
    return F.trim(column.cast("string"))


def _label(name: str, text: Column) -> Column:
    return _kind(text) if name == "kind" else _or_not_set(text)


def _or_not_set(text: Column) -> Column:
    return F.when(text != "", text).otherwise(NOT_SET)


def _kind(text: Column) -> Column:
    lower = F.lower(text)
    return F.when(lower == "impression", "view").otherwise(_or_not_set(lower))
