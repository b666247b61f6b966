"""A campaign's logs as DataFrames, drawn on the workers a cohort at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import ceil

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from pmta_spark.simulation.campaign import Campaign
from pmta_spark.simulation.cohort import COHORT_USERS, Cohort

_COHORTS_PER_TASK = 4


def simulate(spark: SparkSession, campaign: Campaign, seed: int) -> tuple[DataFrame, DataFrame]:
    """Exposures, and conversions with their `true_channel`."""
    cohorts = ceil(campaign.users / COHORT_USERS)
    numbers = spark.range(cohorts, numPartitions=ceil(cohorts / _COHORTS_PER_TASK))
    specimen = Cohort(replace(campaign, users=1), seed, 0)

    def draw(table: Callable[[Cohort], pa.Table]) -> DataFrame:
        def rows(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for number in batch["id"].to_pylist():
                    yield from table(Cohort(campaign, seed, number)).to_batches()

        return numbers.mapInArrow(rows, from_arrow_schema(table(specimen).schema))

    return draw(Cohort.exposures), draw(Cohort.conversions)
