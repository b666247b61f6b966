"""Give an input's columns their standard names and types, and mark the rows that cannot be used."""

from collections.abc import Sequence
from datetime import datetime

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.names import NOT_SET
from pmta_spark.paths.timeline import instant
from pmta_spark.settings import Input


def check_exposures(
    raw: DataFrame, source: Input, features: Sequence[str], as_of: datetime | None
) -> DataFrame:
    has_kind = "kind" in source.columns or "kind" in raw.columns
    names = dict.fromkeys(["channel", *(["kind"] if has_kind else []), *features])
    columns = {n: F.coalesce(_column(source, n).cast("string"), F.lit(NOT_SET)) for n in names}
    return _check(raw, source, columns, as_of)


def check_conversions(raw: DataFrame, source: Input, as_of: datetime | None) -> DataFrame:
    def optional(name: str, default: Column) -> Column:
        return _column(source, name) if name in source.columns or name in raw.columns else default

    columns = {
        "value": optional("value", F.lit(1)).cast("double"),
        "conversion_id": optional("conversion_id", F.lit(None)).cast("string"),
    }
    return _check(raw, source, columns, as_of)


def _column(source: Input, name: str) -> Column:
    return F.expr(source.columns.get(name, f"`{name}`"))


def _check(
    raw: DataFrame, source: Input, columns: dict[str, Column], as_of: datetime | None
) -> DataFrame:
    user, time = (
        _column(source, "user_id").cast("string"),
        _column(source, "timestamp").cast("timestamp"),
    )
    problem = (
        F.when(~F.coalesce(F.expr(source.where or "true"), F.lit(False)), "filtered")
        .when(user.isNull() | time.isNull(), "no user or time")
        .when(time >= instant(as_of) if as_of else F.lit(False), "filtered")
    )
    named = {"user_id": user, "timestamp": time, **columns, "problem": problem}
    try:
        return raw.select(*(column.alias(name) for name, column in named.items()))
    except AnalysisException as error:
        raise PmtaError(str(error).splitlines()[0]) from None
