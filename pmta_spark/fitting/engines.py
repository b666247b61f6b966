"""Pack rows into blocks once, then add up a function of the blocks as often as asked."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.batches import map_pieces
from pmta_spark.cluster import cached, stacked
from pmta_spark.errors import PmtaError
from pmta_spark.fitting import tree
from pmta_spark.fitting.tree import Sum
from pmta_spark.likelihood.block import Block

if TYPE_CHECKING:
    from pmta_spark.settings import FitSettings

CELLS = "block binary"

_MEGABYTE = 2**20
_DRIVER_THREADS = 4


def packed(rows: DataFrame, pack: Callable[[pa.RecordBatch], object]) -> DataFrame:
    """`CELLS`, each with the block that `pack` makes of some of the rows."""
    return map_pieces(rows, lambda piece: to_cell(pack(piece)), CELLS)


def to_cell(block: object) -> pa.RecordBatch:
    return pa.record_batch([pa.array([pickle.dumps(block)])], names=["block"])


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
    """Blocks cached on the workers. A pandas UDF sums each partition, and a tree adds the sums."""

    def __init__(self, cells: DataFrame, partitions: int, fan_in: int) -> None:
        self._cells, self._partitions, self._fan_in = cells, partitions, fan_in

    def total(self, summarise: Callable[[Iterable[Block]], Sum]) -> Sum:
        def sum_partition(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            yield tree.leaf(summarise(pickle.loads(cell) for f in frames for cell in f["block"]))

        leaves = self._cells.mapInPandas(sum_partition, tree.PARTIAL_SUMS)
        total: Sum = tree.tree_sum(leaves, self._partitions, self._fan_in)
        return total

    def describe(self) -> dict[str, Any]:
        levels = tree.levels(self._partitions, self._fan_in)
        return {"engine": "spark", "partitions": self._partitions, "tree_levels": levels}


@contextmanager
def open_engine(sources: Sequence[DataFrame], settings: "FitSettings") -> Iterator[Engine]:
    """Hold the blocks of these `CELLS` until the `with` ends."""
    cells = stacked(sources)
    with cached(cells):
        totals = cells.select(F.length("block").alias("size"), F.spark_partition_id().alias("part"))
        size, last = totals.agg(F.sum("size"), F.max("part")).fillna(0).collect()[0]
        fits_driver = size <= settings.driver_cap_mb * _MEGABYTE
        if settings.engine == "driver" and not fits_driver:
            raise PmtaError(
                f"The packed paths take {size / _MEGABYTE:,.1f} MB, more than fit.driver_cap_mb "
                f"({settings.driver_cap_mb:g}). Set fit.engine=spark, or raise the cap."
            )
        if settings.engine != "spark" and fits_driver:
            yield DriverEngine([pickle.loads(cell) for (cell,) in cells.collect()])
            return
        # Blocks are never shuffled. Those of a lost worker are packed again, perhaps with their
        # rows in another order, and only a whole partition is sure to have the same rows.
        partitions = min(settings.partitions or last + 1, last + 1)
        blocks = cells.coalesce(partitions) if partitions <= last else cells
        yield SparkEngine(blocks, partitions, settings.tree_fan_in)
