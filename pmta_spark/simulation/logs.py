"""A campaign's logs as DataFrames, drawn on the workers a cohort at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import ceil

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from pmta_spark.simulation.campaign import Campaign
from pmta_spark.simulation.click_cohort import ClickCohort
from pmta_spark.simulation.cohort import Cohort
from pmta_spark.simulation.drawing import COHORT_USERS, Drawing

_COHORTS_PER_TASK = 4


def simulate(spark: SparkSession, campaign: Campaign, seed: int) -> tuple[DataFrame, DataFrame]:
    """Exposures or clicks, and conversions with their `true_channel`."""
    kind = Cohort if campaign.repeats is None else ClickCohort
    cohorts = ceil(campaign.users / COHORT_USERS)
    numbers = spark.range(cohorts, numPartitions=ceil(cohorts / _COHORTS_PER_TASK))
    specimen = kind(replace(campaign, users=1), seed, 0)

    def draw(table: Callable[[Drawing], pa.Table]) -> DataFrame:
        def rows(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for number in batch["id"].to_pylist():
                    yield from table(kind(campaign, seed, number)).to_batches()

        return numbers.mapInArrow(rows, from_arrow_schema(table(specimen).schema))

    return draw(Drawing.exposures), draw(Drawing.conversions)


def spend_of(exposures: DataFrame, campaign: Campaign) -> DataFrame:
    """What the exposures cost, by date and channel."""
    prices = exposures.sparkSession.createDataFrame(
        pd.DataFrame(
            [(channel.name, float(channel.cost_per_touch)) for channel in campaign.channels],
            columns=["channel", "price"],
        )
    )
    touches = exposures.groupBy(F.to_date("timestamp").alias("date"), "channel").count()
    spend = F.round(F.col("count") * F.col("price"), 2).alias("spend")
    return touches.join(prices, "channel").select("date", "channel", spend).coalesce(1)
