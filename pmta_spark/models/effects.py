"""What a hazard model says of each channel, in terms that users can read."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.batches import map_pieces, numbers
from pmta_spark.likelihood import delay
from pmta_spark.likelihood.delay import Interval
from pmta_spark.likelihood.layout import Parameters
from pmta_spark.models.hazard_rows import HazardRows

_COLUMN_OF = {
    "shape": "shape",
    "scale": "scale_hours",
    "quick_share": "quick_share",
    "quick_shape": "quick_shape",
    "quick_scale": "quick_scale_hours",
}


def summarise_channels(
    combinations: DataFrame, rows: HazardRows, parameters: Parameters
) -> dict[str, list[Any]]:
    """Averages over each channel's touches, since features make those differ.

    The rate is the chance of triggering a conversion within the lookback. Raw p would extrapolate.
    """
    lookback = rows.timeline.lookback_hours
    curve = [name for name in _COLUMN_OF if name in parameters.layout.predictors]

    def weighted(batch: pa.RecordBatch) -> pa.RecordBatch:
        values, touches = parameters.at(rows.features.design(batch)), numbers(batch["weight"])
        hazard, _ = rows.touch_hazard(values, Interval(None, np.full(len(touches), lookback)))
        return pa.RecordBatch.from_pydict(
            {"channel": batch["channel"], "touches": touches, "rate": -np.expm1(-hazard) * touches}
            | {name: np.log(values[name]) * touches for name in curve}
        )

    schema = ", ".join(["channel string", *(f"{n} double" for n in ["touches", "rate", *curve])])
    touches = F.sum("touches")
    channels: pd.DataFrame = (
        map_pieces(combinations, weighted, schema)
        .groupBy("channel")
        .agg(
            F.round(touches).cast("long").alias("touches"),
            (F.sum("rate") / touches).alias("rate"),
            *(F.exp(F.sum(name) / touches).alias(name) for name in curve),
        )
        .toPandas()
    )
    channels = channels.sort_values(["touches", "channel"], ascending=[False, True])
    typical = {name: channels[name].to_numpy() for name in curve}
    channels["median_delay_hours"] = delay.median(typical, np.full(len(channels), lookback))
    return channels.rename(columns=_COLUMN_OF).to_dict("list")
