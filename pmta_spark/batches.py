"""Run NumPy code over a DataFrame, on pieces small enough for their arrays to stay in cache."""

from collections.abc import Callable, Iterable, Iterator
from math import ceil

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

_PIECE_BYTES = 2**21


def map_pieces(
    rows: DataFrame, transform: Callable[[pa.RecordBatch], pa.RecordBatch], schema: StructType | str
) -> DataFrame:
    """Apply `transform` to every piece. A piece may end anywhere, so groups must be nested rows."""

    def each_piece(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return map(transform, pieces(batches))

    return rows.mapInArrow(each_piece, schema)


def pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        if batch.num_rows:
            step = ceil(batch.num_rows / max(ceil(batch.nbytes / _PIECE_BYTES), 1))
            for start in range(0, batch.num_rows, step):
                yield batch.slice(start, step)


def numbers(column: pa.Array) -> np.ndarray:
    """A column as NumPy: null numbers become NaN."""
    return column.to_numpy(zero_copy_only=False)
