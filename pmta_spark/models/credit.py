"""Share each conversion among its causes, by any model's weights, so that nothing is lost."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from pmta_spark.arrays import Floats, Ints
from pmta_spark.batches import map_pieces, numbers
from pmta_spark.models.base import ChannelModel, PathModel, Weights
from pmta_spark.names import BASELINE, NO_TOUCH, ORGANIC_LABELS
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.source import PathSource

_OF_CONVERSION = ("conversion_id", "user_id", "conversion_time")


def shares(journeys: Journeys, weights: Weights) -> tuple[Floats, Floats]:
    """Each touch's credit, and for each conversion the credit that no touch earns."""
    row, lengths = journeys.row_of_touch, journeys.lengths
    baseline = np.zeros(len(journeys)) if weights.baseline is None else weights.baseline
    total = journeys.total(weights.touches) + baseline
    has_claims = total > 0
    total[~has_claims] = 1
    touches = np.where(has_claims[row], weights.touches / total[row], 1 / lengths[row])
    return touches, np.where(lengths == 0, 1, baseline / total)


def organic_label(journeys: Journeys) -> Ints:
    """Which of the `ORGANIC_LABELS` takes each conversion's credit that no touch earns."""
    return np.where(journeys.lengths == 0, *map(ORGANIC_LABELS.index, (NO_TOUCH, BASELINE)))


def touch_credit(
    conversions: DataFrame, paths: PathSource, models: Sequence[PathModel]
) -> DataFrame:
    """A row for each cause that earns credit, of some rows of `paths.conversions`."""
    timeline, of_touch = paths.timeline, ["touch_time", *paths.touch_columns]

    def credit_by(model: PathModel, journeys: Journeys) -> dict[str, pa.Array]:
        credit = np.concatenate(shares(journeys, model.weigh(journeys, timeline)))
        earning = np.flatnonzero(credit)
        row = np.r_[journeys.row_of_touch, np.arange(len(journeys))][earning]
        touch = pa.array(earning, mask=earning >= journeys.touches.num_rows)
        columns = {
            "model": pa.repeat(model.name, len(row)),
            **{name: journeys.rows[name].take(row) for name in _OF_CONVERSION},
            **{name: journeys.touches[name].take(touch) for name in of_touch},
            "credit": credit[earning] * numbers(journeys.rows["conversions"])[row],
            "value": credit[earning] * numbers(journeys.rows["value"])[row],
        }
        no_ad = pa.array(ORGANIC_LABELS).take(organic_label(journeys)[row])
        return columns | {"channel": pc.coalesce(columns["channel"], no_ad)}

    def credit_by_all(rows: pa.RecordBatch) -> pa.RecordBatch:
        journeys = Journeys(rows)
        table = pa.concat_tables(pa.table(credit_by(model, journeys)) for model in models)
        return table.combine_chunks().to_batches()[0]

    schema = StructType()
    for name in ("model", *_OF_CONVERSION, *of_touch):
        schema.add(name, "timestamp" if name in ("conversion_time", "touch_time") else "string")
    return map_pieces(
        conversions, credit_by_all, schema.add("credit", "double").add("value", "double")
    )


def channel_totals(conversions: DataFrame, model: ChannelModel) -> DataFrame:
    """Rows to `roll_up` by channel: the conversions that had a touch, in the model's shares."""
    totals = conversions.groupBy((F.size("touches") > 0).alias("had_touch")).agg(
        F.sum("conversions").alias("all_conversions"), F.sum("value").alias("all_value")
    )
    shares = model.channel_shares().assign(had_touch=True)
    shares.loc[len(shares)] = NO_TOUCH, 1.0, 1.0, False
    rows = conversions.sparkSession.createDataFrame(shares).join(totals, "had_touch")
    return rows.where(F.col("conversions") > 0).select(
        F.lit(model.name).alias("model"),
        "channel",
        (F.col("conversions") * F.col("all_conversions")).alias("credit"),
        (F.col("value") * F.col("all_value")).alias("value"),
    )


def roll_up(credit: DataFrame, *keys: str) -> DataFrame:
    """Conversions, value and share of conversions, by model and `keys`."""
    totals = credit.groupBy("model", *keys).agg(
        F.sum("credit").alias("conversions"), F.sum("value").alias("value")
    )
    share = F.col("conversions") / F.sum("conversions").over(Window.partitionBy("model"))
    return totals.withColumn("share", share)
