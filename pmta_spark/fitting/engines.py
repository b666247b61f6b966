"""Pack rows into blocks once, then add up a function of the blocks as often as asked."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from math import ceil
from operator import add
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import pandas as pd
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.batches import map_pieces
from pmta_spark.cluster import cached, cores
from pmta_spark.errors import PmtaError
from pmta_spark.likelihood.block import Block

if TYPE_CHECKING:
    from pmta_spark.settings import FitSettings

Sum = TypeVar("Sum")
"""Anything that adds with `+` and pickles: an array, or a sparse matrix."""

_MEGABYTE = 2**20
_PARTITION_BYTES = 128 * _MEGABYTE
_DRIVER_THREADS = 4
_PARTIAL_SUMS = "node int, total binary"


@dataclass(frozen=True)
class Source:
    """Rows, and how to turn any run of them into a block."""

    rows: DataFrame
    pack: Callable[[pa.RecordBatch], Block]


class Engine(Protocol):
    def total(self, summarise: Callable[[Iterable[Block]], Sum]) -> Sum:
        """Summarise each partition's blocks, and add the results in a fixed order."""

    def describe(self) -> dict[str, Any]: ...


class DriverEngine:
    """Blocks in this process, for when scheduling a Spark job would cost more than the pass."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._shares = [blocks[start::_DRIVER_THREADS] for start in range(_DRIVER_THREADS)]

    def total(self, summarise: Callable[[Iterable[Block]], Sum]) -> Sum:
        with ThreadPoolExecutor(_DRIVER_THREADS) as threads:  # NumPy releases the GIL.
            return reduce(add, threads.map(summarise, self._shares))

    def describe(self) -> dict[str, Any]:
        return {"engine": "driver"}


class SparkEngine:
    """Blocks cached on the workers. The tree is made of DataFrame steps, so Connect can run it."""

    def __init__(self, blocks: DataFrame, partitions: int, fan_in: int) -> None:
        self._blocks, self._partitions, self._fan_in = blocks, partitions, fan_in
        self._merges = 0
        while partitions > fan_in:
            partitions = ceil(partitions / fan_in)
            self._merges += 1

    def total(self, summarise: Callable[[Iterable[Block]], Sum]) -> Sum:
        def sum_partition(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            task = TaskContext.get()
            assert task is not None
            blocks = (pickle.loads(cell) for frame in frames for cell in frame["block"])
            yield _partial_sum(task.partitionId(), summarise(blocks))

        def merge(children: pd.DataFrame) -> pd.DataFrame:
            total = _add_in_order(zip(children["node"], children["total"], strict=True))
            return _partial_sum(children["parent"].iloc[0], total)

        sums = self._blocks.mapInPandas(sum_partition, _PARTIAL_SUMS)
        for _ in range(self._merges):
            children = sums.withColumn("parent", F.floor(F.col("node") / self._fan_in))
            sums = children.groupBy("parent").applyInPandas(merge, _PARTIAL_SUMS)
        total: Sum = _add_in_order(sums.collect())
        return total

    def describe(self) -> dict[str, Any]:
        return {"engine": "spark", "partitions": self._partitions, "tree_levels": self._merges + 1}


@contextmanager
def open_engine(sources: Sequence[Source], settings: "FitSettings") -> Iterator[Engine]:
    """Pack the sources, and hold their blocks until the `with` ends."""
    packed = reduce(lambda left, right: left.union(right), map(_pack, sources))
    partitions = settings.partitions or cores(packed.sparkSession)
    with cached(packed):
        size = packed.agg(F.sum(F.length("block"))).collect()[0][0] or 0
        fits_driver = size <= settings.driver_cap_mb * _MEGABYTE
        if settings.engine == "driver" and not fits_driver:
            raise PmtaError(
                f"The packed paths take {size / _MEGABYTE:,.1f} MB, more than fit.driver_cap_mb "
                f"({settings.driver_cap_mb:g}). Set fit.engine=spark, or raise the cap."
            )
        if settings.engine != "spark" and fits_driver:
            yield DriverEngine([pickle.loads(cell) for (cell,) in packed.collect()])
            return
        if settings.partitions is None:
            partitions *= max(ceil(size / _PARTITION_BYTES / partitions), 1)
        with cached(packed.repartition(partitions)) as blocks:
            yield SparkEngine(blocks, partitions, settings.tree_fan_in)


def _pack(source: Source) -> DataFrame:
    pack = source.pack  # Bound here, as the closure cannot take the DataFrame to a worker.

    def to_cell(rows: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch([pa.array([pickle.dumps(pack(rows))])], names=["block"])

    return map_pieces(source.rows, to_cell, "block binary")


def _partial_sum(node: int, total: object) -> pd.DataFrame:
    return pd.DataFrame({"node": [node], "total": [pickle.dumps(total)]})


def _add_in_order(sums: Iterable[Sequence[Any]]) -> Any:
    return reduce(add, (pickle.loads(cell) for _, cell in sorted(sums, key=lambda row: row[0])))
