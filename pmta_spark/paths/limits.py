"""Refuse, before the long steps, features and channels that no model could use."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.names import MAX_LEVELS
from pmta_spark.paths.checking import ACCOUNTING
from pmta_spark.paths.features import as_number, too_many_levels
from pmta_spark.paths.sessionize import OWN_COLUMNS
from pmta_spark.paths.table import USER_STATE

MAX_FEATURES = 100

_SCREENED_ROWS = 2 * MAX_LEVELS
_RESERVED = {
    *OWN_COLUMNS,
    *ACCOUNTING,
    *USER_STATE,
    *("weight", "hours", "rows", "time_bin", "log_hours", "touch_time", "delay_hours", "click_id"),
    *("model", "credit", "conversions", "conversion_time", "share", "date"),
}


def require_free_names(table: str, names: Sequence[str]) -> None:
    if len(names) > MAX_FEATURES:
        raise PmtaError(
            f"{len(names)} columns are named as features, and the limit is {MAX_FEATURES}."
        )
    for name in names:
        if name.lower() in ("user_id", "click_id"):
            raise PmtaError(_is_an_id(name))
        if name.lower() in _RESERVED or name.startswith("_"):
            raise PmtaError(
                f"'{name}' is the name of an output column, so a feature cannot have it. Call the "
                f"feature 'ad_{name}', and add --set {table}.columns.ad_{name}={name}."
            )


def require_few_levels(
    rows: DataFrame, key: str, names: Sequence[str], numeric: Sequence[str]
) -> None:
    """Looks at the first rows only. Fitting counts the levels of all."""
    counts = []
    for name in names:
        is_amount = F.lit(True) if name in numeric else as_number(name) % 1 != 0
        level = F.when(~F.coalesce(is_amount & F.lit(name != "channel"), F.lit(False)), F.col(name))
        is_key = F.min(F.col(name) == F.col(key))
        counts.append(F.struct(F.approx_count_distinct(level, 0.02), is_key))
    found = rows.limit(_SCREENED_ROWS).agg(*counts).collect()[0]
    for name, (levels, equals_key) in zip(names, found, strict=True):
        if equals_key and name != "channel":
            raise PmtaError(_is_an_id(name))
        if levels > MAX_LEVELS:
            raise PmtaError(too_many_levels(name))


def _is_an_id(name: str) -> str:
    return (
        f"'{name}' is an id, so it cannot be a feature: each value would get an effect of its own."
    )
