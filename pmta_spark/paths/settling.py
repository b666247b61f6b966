"""Let a column's clear values settle how its unclear ones are read. Never guess."""

from collections.abc import Collection

from pyspark.sql import Column
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError, plural
from pmta_spark.paths import amounts, problems, times
from pmta_spark.paths.columns import FAULT, RawTable
from pmta_spark.paths.path_table import TOTALS

_MONTHS = 12


def settled(table: RawTable, found: Collection[str]) -> RawTable:
    """The table with the settings that its problems call for, or itself if they call for none."""
    if problems.DAY_OR_MONTH in found:
        return table.with_source(day_first=_is_day_first(table))
    if problems.POINT_OR_COMMA in found:
        return table.with_source(decimal=_decimal_mark(table))
    return table


def _is_day_first(table: RawTable) -> bool:
    text = table.required("timestamp").cast("string")
    first, second = times.leading_pair(text)
    day_first, month_first, unclear = _examples(
        table,
        text,
        (first > _MONTHS) & (second <= _MONTHS),
        (second > _MONTHS) & (first <= _MONTHS),
        first != second,
    )
    if day_first and month_first:
        why = f"have both '{day_first}' and '{month_first}'"
    elif unclear and not (day_first or month_first):
        why = f"have times such as '{unclear}', and none that shows which number is the day"
    else:
        return month_first is None
    raise PmtaError(f"The {plural(table.name)} {why}. Set {table.name}.day_first to true or false.")


def _decimal_mark(table: RawTable) -> str:
    text = table.required("value" if table.origin("value") else _amount_of_paths(table))
    point, comma = amounts.readings(text).values()
    only_point, only_comma, unclear = _examples(
        table,
        text,
        point.isNotNull() & comma.isNull(),
        comma.isNotNull() & point.isNull(),
        point != comma,
    )
    if bool(only_point) == bool(only_comma):
        raise PmtaError(
            f"In the {table.name}, the mark in '{unclear}' could be for decimals or for thousands, "
            f"and the other values do not settle it. Set {table.name}.decimal to '.' or ','."
        )
    return "." if only_point else ","


def _examples(table: RawTable, text: Column, *conditions: Column) -> tuple[str | None, ...]:
    rows = table.rows.where(F.col(FAULT).isNull() & table.is_wanted())
    return tuple(
        rows.agg(*(F.min(F.when(condition, text)) for condition in conditions)).collect()[0]
    )


def _amount_of_paths(table: RawTable) -> str:
    names = (TOTALS["value"], "conversions", TOTALS["conversions"])
    return next(name for name in names if table.origin(name))
