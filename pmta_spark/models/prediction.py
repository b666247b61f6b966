"""The chance that each user converts, for models in which events add to a user's hazard."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.arrays import Floats
from pmta_spark.batches import map_pieces
from pmta_spark.names import DAY_HOURS
from pmta_spark.paths.table import USER_STATE, Paths, user_state


def predict_from_hazards(
    paths: Paths,
    columns: Sequence[str],
    horizon_days: Sequence[int],
    hazard_ahead: Callable[[pa.RecordBatch, Floats], Floats],
) -> DataFrame:
    """1 − exp(−Σ hazard). `hazard_ahead` takes rows and horizons in hours: horizons × rows."""
    hours = np.array(horizon_days, float) * DAY_HOURS
    names = [f"hazard_{days}" for days in horizon_days]

    def sum_by_user(rows: pa.RecordBatch) -> pa.RecordBatch:
        # A user's rows mostly lie together, so few sums are left to shuffle.
        users = rows["user_id"].dictionary_encode()
        sums = [np.bincount(users.indices, hazard) for hazard in hazard_ahead(rows, hours)]
        return pa.record_batch([users.dictionary, *sums], names=["user_id", *names])

    recent = paths.recent.withColumns(user_state()).select(
        "user_id", *columns, "at_risk_hours", "gap_hours", "is_latest", *USER_STATE
    )
    schema = ", ".join(["user_id string", *(f"{name} double" for name in names)])
    by_horizon = [
        F.struct(F.lit(days).alias("horizon_days"), (-F.expm1(-F.sum(name))).alias("probability"))
        for days, name in zip(horizon_days, names, strict=True)
    ]
    users = map_pieces(recent, sum_by_user, schema).groupBy("user_id")
    return users.agg(F.array(*by_horizon).alias("horizons")).select("user_id", F.inline("horizons"))
