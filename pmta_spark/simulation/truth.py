"""Compare models' credit with the causes that a simulation recorded."""

import pandas as pd
from pyspark.sql import DataFrame

from pmta_spark.names import BASELINE, NO_TOUCH

TRUTH = "truth"


def shares_beside_truth(conversions: DataFrame, channel_credit: pd.DataFrame) -> pd.DataFrame:
    causes: pd.DataFrame = conversions.groupBy("true_channel").count().toPandas()
    return shares_of_causes(causes.set_index("true_channel")["count"], channel_credit)


def shares_of_causes(causes: pd.Series, channel_credit: pd.DataFrame) -> pd.DataFrame:
    """Shares of conversions: a row per channel, a column for the truth and one per model.

    `(no touch)` is pooled with `(baseline)`, as both say that no ad was the cause.
    """
    pooled = channel_credit.replace({"channel": {NO_TOUCH: BASELINE}})
    counts = pd.concat(
        [causes.rename(TRUTH), pooled.pivot_table("conversions", "channel", "model", "sum")],
        axis="columns",
    ).fillna(0)
    return (counts / counts.sum()).sort_values(TRUTH, ascending=False)


def misallocated(shares: pd.DataFrame) -> pd.Series:
    """For each model, the share of credit that would have to move to match the truth."""
    return shares.drop(columns=TRUTH).sub(shares[TRUTH], axis="index").abs().sum() / 2
