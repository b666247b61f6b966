"""Add up one result per partition, through a tree of DataFrame steps, which Connect can run."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from math import ceil
from operator import add
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import SHUFFLE_PARTITIONS
from pmta_spark.names import USUAL_FAN_IN

Sum = TypeVar("Sum")
"""Anything that adds with `+` and pickles, such as an array or a sparse matrix."""

PARTIAL_SUMS = "node long, total binary"


def sum_partitions(rows: DataFrame, summarise: Callable[[Iterable[pa.RecordBatch]], Sum]) -> Sum:
    """Summarise each partition's batches, of which it may have none, and add the results."""

    def sum_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.RecordBatch.from_pandas(leaf(summarise(batches)))

    partitions = int(str(rows.sparkSession.conf.get(SHUFFLE_PARTITIONS)))
    leaves = rows.mapInArrow(sum_partition, PARTIAL_SUMS)
    total: Sum = tree_sum(leaves, partitions, nothing=lambda: summarise(()))
    return total


def leaf(total: object) -> pd.DataFrame:
    """This task's result, as a row of `PARTIAL_SUMS`. It may be anything that pickles and adds."""
    task = TaskContext.get()
    assert task is not None
    return _partial_sum(task.partitionId(), total)


def levels(partitions: int, fan_in: int) -> int:
    """Rounds of adding, the driver's included."""
    return 1 if partitions <= fan_in else 1 + levels(ceil(partitions / fan_in), fan_in)


def tree_sum(
    leaves: DataFrame, partitions: int, fan_in: int = USUAL_FAN_IN, nothing: Callable[[], Any] = int
) -> Any:
    """`nothing` gives the sum where there are no leaves: Spark starts no task on an empty table."""

    def merge(children: pd.DataFrame) -> pd.DataFrame:
        total = _add_in_order(zip(children["node"], children["total"], strict=True))
        return _partial_sum(children["parent"].iloc[0], total)

    sums = leaves
    for _ in range(levels(partitions, fan_in) - 1):
        children = sums.withColumn("parent", F.floor(F.col("node") / fan_in))
        sums = children.groupBy("parent").applyInPandas(merge, PARTIAL_SUMS)
    found = sums.collect()
    return _add_in_order(found) if found else nothing()


def _partial_sum(node: int, total: object) -> pd.DataFrame:
    return pd.DataFrame({"node": [node], "total": [pickle.dumps(total)]})


def _add_in_order(sums: Iterable[Sequence[Any]]) -> Any:
    """Rounding then does not depend on which task finished first."""
    return reduce(add, (pickle.loads(cell) for _, cell in sorted(sums, key=lambda row: row[0])))
