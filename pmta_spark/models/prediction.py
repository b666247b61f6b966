"""The chance that each user converts, for models in which each event adds to a user's total."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.arrays import Floats
from pmta_spark.batches import map_pieces, numbers
from pmta_spark.names import DAY_HOURS
from pmta_spark.paths.table import USER_STATE, Paths, user_state


def _chance_of_hazard(hazard: Column) -> Column:
    return -F.expm1(-hazard)


def predict_from_sums(
    paths: Paths,
    columns: Sequence[str],
    horizon_days: Sequence[int],
    terms: Callable[[pa.RecordBatch, Floats], Floats],
    chance: Callable[[Column], Column] = _chance_of_hazard,
) -> DataFrame:
    """`terms` takes rows of `paths.recent` and horizons in hours, and gives horizons × rows."""
    hours = np.array(horizon_days, float) * DAY_HOURS
    names = [f"total_{days}" for days in horizon_days]

    def sum_by_user(rows: pa.RecordBatch) -> pa.RecordBatch:
        # A user's rows mostly lie together, so few sums are left to shuffle.
        users = rows["user_id"].dictionary_encode()
        sums = [np.bincount(users.indices, term) for term in terms(rows, hours)]
        return pa.record_batch([users.dictionary, *sums], names=["user_id", *names])

    recent = paths.recent.withColumns(user_state()).select(
        "user_id", *columns, "at_risk_hours", "gap_hours", "is_latest", *USER_STATE
    )
    schema = ", ".join(["user_id string", *(f"{name} double" for name in names)])
    by_horizon = [
        F.struct(F.lit(days).alias("horizon_days"), chance(F.sum(name)).alias("probability"))
        for days, name in zip(horizon_days, names, strict=True)
    ]
    users = map_pieces(recent, sum_by_user, schema).groupBy("user_id")
    return users.agg(F.array(*by_horizon).alias("horizons")).select("user_id", F.inline("horizons"))


def predict_from_touches(
    paths: Paths,
    horizon_days: Sequence[int],
    term: Callable[[pa.RecordBatch], Floats],
    chance: Callable[[Column], Column] = _chance_of_hazard,
) -> DataFrame:
    """For models that know only the channels touched, and so say the same at every horizon."""

    def terms(rows: pa.RecordBatch, horizons: Floats) -> Floats:
        return np.tile(term(rows) * numbers(rows["channel"].is_valid()), (len(horizons), 1))

    return predict_from_sums(paths, ["channel"], horizon_days, terms, chance)
