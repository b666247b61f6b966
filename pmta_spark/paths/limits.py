"""Refuse, before the long steps, features and channels that no model could use."""

from collections.abc import Sequence

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.names import MAX_LEVELS
from pmta_spark.paths.checking import ACCOUNTING
from pmta_spark.paths.features import as_number, too_many_levels
from pmta_spark.paths.sessionize import OWN_COLUMNS
from pmta_spark.paths.table import USER_STATE

MAX_FEATURES = 100

_SCREENED_ROWS = 20_000
_RESERVED = {
    *OWN_COLUMNS,
    *ACCOUNTING,
    *USER_STATE,
    *("seconds", "is_first", "observed", "final", "click_time"),
    *("weight", "hours", "rows", "time_bin", "log_hours", "touch_time", "delay_hours", "click_id"),
    *("model", "credit", "conversions", "conversion_time", "share", "date"),
    *("spend", "roas", "cost_per_conversion"),
}


def require_free_names(table: str, names: Sequence[str]) -> None:
    if len(names) > MAX_FEATURES:
        raise PmtaError(
            f"{len(names)} columns are named as features, and the limit is {MAX_FEATURES}."
        )
    spellings = {"channel": "channel", "kind": "kind"}
    for name in names:
        if (other := spellings.setdefault(name.lower(), name)) != name:
            raise PmtaError(
                f"'{name}' and '{other}' are one column. Spell it '{other}' everywhere."
            )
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
    """Counts only the columns whose first rows hardly repeat. Fitting counts the levels of all."""
    rows = rows.where(F.col(key).isNotNull())
    first: pd.DataFrame = rows.select(key, *names).coalesce(1).limit(_SCREENED_ROWS).toPandas()
    for name in names:
        if name != "channel" and len(first) and first[name].equals(first[key]):
            raise PmtaError(_is_an_id(name))
        if name not in numeric and first[name].nunique() > _SCREENED_ROWS / 2:
            is_amount = F.coalesce(as_number(name) % 1 != 0, F.lit(False))
            levels = rows.where(~is_amount).agg(F.approx_count_distinct(name)).collect()[0][0]
            if levels > MAX_LEVELS:
                raise PmtaError(too_many_levels(name))


def _is_an_id(name: str) -> str:
    return (
        f"'{name}' is an id, so it cannot be a feature: each value would get an effect of its own."
    )
