"""Sums by channel, made on the workers and added up on the driver."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from pmta_spark.arrays import Floats, Ints
from pmta_spark.batches import numbers, pieces
from pmta_spark.fitting.tree import sum_partitions


@dataclass(frozen=True)
class ChannelSums:
    """Named arrays, each with a row for each channel."""

    channels: pd.Index = field(default_factory=lambda: pd.Index([], dtype=object))
    sums: dict[str, Floats] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Floats:
        return self.sums[name]

    def __add__(self, other: "ChannelSums") -> "ChannelSums":
        channels = self.channels.union(other.channels)
        left, right = self.of(channels).sums, other.of(channels).sums
        return ChannelSums(channels, left | {n: left.get(n, 0) + s for n, s in right.items()})

    def of(self, channels: pd.Index) -> "ChannelSums":
        """The rows of these channels, with zeros for those that have none."""
        if channels.equals(self.channels):
            return self
        rows = self.channels.get_indexer(channels)  # −1 finds the row that is appended.
        padded = {n: np.r_[s, np.zeros((1, *s.shape[1:]))] for n, s in self.sums.items()}
        return ChannelSums(channels, {name: sums[rows] for name, sums in padded.items()})


def numbered(channel: pa.Array, more: Sequence[str] = ()) -> tuple[Ints, pd.Index]:
    """Each row's number among the channels, which start with `more`."""
    encoded = pa.concat_arrays([pa.array(more, channel.type), channel]).dictionary_encode()
    number = numbers(encoded.indices).astype(np.int64)[len(more) :]
    return number, pd.Index(numbers(encoded.dictionary))


def sum_by_channel(
    rows: DataFrame, summarise: Callable[[pa.RecordBatch], ChannelSums]
) -> ChannelSums:
    return sum_partitions(rows, partial(_sum_pieces, summarise))


def _sum_pieces(
    summarise: Callable[[pa.RecordBatch], ChannelSums], batches: Iterable[pa.RecordBatch]
) -> ChannelSums:
    return sum(map(summarise, pieces(batches)), ChannelSums())
