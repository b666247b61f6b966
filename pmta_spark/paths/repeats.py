"""Rule out repeated keys without shuffling the rows."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import SHUFFLE_PARTITIONS


def may_repeat(rows: DataFrame, *key: str) -> bool:
    """Whether two rows share a hash of the key.

    The hashes travel as sorted arrays. Spark's own grouping is slowest when every key differs.
    """
    ranges = int(str(rows.sparkSession.conf.get(SHUFFLE_PARTITIONS)))
    edges = np.linspace(-(2**63), 2**63, ranges + 1)[1:-1].astype(np.int64)

    def split(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        hashes = np.sort(pa.chunked_array([batch[0] for batch in batches], pa.int64()).to_numpy())
        cells = [part.tobytes() for part in np.split(hashes, np.searchsorted(hashes, edges))]
        yield pa.record_batch([np.arange(ranges), cells], names=["range", "hashes"])

    def count_twins(cells: pd.DataFrame) -> pd.DataFrame:
        hashes = np.sort(np.frombuffer(b"".join(cells["hashes"]), np.int64))
        return pd.DataFrame({"twins": [np.sum(hashes[1:] == hashes[:-1])]})

    cells = rows.select(F.xxhash64(*key)).mapInArrow(split, "range long, hashes binary")
    found = cells.groupBy("range").applyInPandas(count_twins, "twins long").collect()
    return any(twins for (twins,) in found)
