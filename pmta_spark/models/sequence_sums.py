"""Sum a function of every path's sequence of channels, on the workers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from pmta_spark.arrays import Floats
from pmta_spark.cluster import UNMEASURED_BATCHES, configured
from pmta_spark.errors import PmtaError
from pmta_spark.fitting.tree import Sum, sum_partitions
from pmta_spark.paths.sequences import Sequences
from pmta_spark.paths.source import PathSource


def sum_over(paths: PathSource, summarise: Callable[[Iterable[Sequences]], Sum]) -> Sum:
    rows, to_sequences = paths.sequence_rows()

    with configured(rows.sparkSession, UNMEASURED_BATCHES):
        return sum_partitions(rows, lambda batches: summarise(to_sequences(batches)))


@dataclass(frozen=True)
class TouchCounts:
    """By channel code. Code 0, which no touch in training has, holds the number of paths."""

    converting: Floats
    other: Floats

    @classmethod
    def of(cls, model: str, paths: PathSource) -> "TouchCounts":
        channels = paths.channels

        def count(batches: Iterable[Sequences]) -> Floats:
            counts = np.zeros((2, channels.size))
            for batch in batches:
                codes = channels.encode(batch.channel)
                for row, weight in enumerate((batch.conversions, batch.non_converters)):
                    counts[row] += np.bincount(codes, weight[batch.path_of_touch], channels.size)
                    counts[row, 0] += weight.sum()
            return counts

        converting, other = sum_over(paths, count)
        require_outcomes(model, converting[0] > 0, other[0] > 0)
        return cls(converting, other)

    def converting_share(self) -> Floats:
        """The share of each channel's touches on converting paths; at code 0, of all touches."""
        converting, other = (
            np.r_[counts[1:].sum(), counts[1:]] for counts in (self.converting, self.other)
        )
        return converting / np.maximum(converting + other, 1)


def require_outcomes(model: str, has_conversions: bool, has_non_converters: bool) -> None:
    if not has_conversions:
        raise PmtaError(
            f"{model} needs conversions that follow a touch, and this log has none. Check that "
            "both tables use the same user ids, and that lookback_days is long enough."
        )
    if not has_non_converters:
        raise PmtaError(
            f"{model} needs touches that led to no conversion, and this log has none. Export the "
            "users who did not convert too, or use a rule, such as --models last_touch."
        )
