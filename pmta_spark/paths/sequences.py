"""Paths as sequences of channels, for models that need non-converters but not time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from pmta_spark.arrays import Floats, Ints
from pmta_spark.batches import numbers
from pmta_spark.paths.journeys import Journeys

_ROWS_AT_A_TIME = 100_000


@dataclass(frozen=True)
class Sequences:
    """Some paths, none of them empty. One may stand for many that are the same."""

    channel: pa.Array
    """Every touch of every path, in order."""
    lengths: Ints
    conversions: Floats
    value: Floats
    non_converters: Floats
    draw: Ints
    """A hash that does not depend on partitioning, by which to sample."""

    @cached_property
    def path_of_touch(self) -> Ints:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)


def of_path_table(batches: Iterable[pa.RecordBatch]) -> Iterator[Sequences]:
    for rows in batches:
        journeys = Journeys(rows)
        totals = (
            numbers(rows[name]) for name in ("conversions", "value", "non_converters", "draw")
        )
        yield Sequences(journeys.touches["channel"], journeys.lengths, *totals)


def of_events(
    batches: Iterable[pa.RecordBatch], lookback_seconds: float, max_touches: int
) -> Iterator[Sequences]:
    """From events in order of user and position. A batch may end in the middle of a user."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        user_starts = np.flatnonzero(numbers(batch["position"]) == 1)
        if len(user_starts) and sum(map(len, waiting)) >= _ROWS_AT_A_TIME:
            yield _whole_users([*waiting, batch[: user_starts[-1]]], lookback_seconds, max_touches)
            waiting, batch = [], batch[user_starts[-1] :]
        waiting.append(batch)
    if sum(map(len, waiting)):
        yield _whole_users(waiting, lookback_seconds, max_touches)


def _whole_users(
    batches: list[pa.RecordBatch], lookback_seconds: float, max_touches: int
) -> Sequences:
    """Each path is cut to the lookback before its end: its conversion, or its last touch."""
    (events,) = pa.Table.from_batches(batches).combine_chunks().to_batches()
    position, seconds = numbers(events["position"]), numbers(events["seconds"])
    if not ((position == 1) | (np.diff(position, prepend=0) == 1)).all():
        raise ValueError("The paths table has been rewritten in another order. Sessionize again.")
    is_conversion = numbers(events["channel"].is_null())
    is_last = is_conversion | np.r_[position[1:] == 1, True]
    path, last = np.cumsum(is_last) - is_last, np.flatnonzero(is_last)
    end = last[path]
    is_near_end = (seconds[end] - seconds <= lookback_seconds) & (
        position[end] - position < max_touches + is_conversion[end]
    )
    # A path that ended before conversions were logged is not known to have had none.
    kept = is_near_end & ~is_conversion & numbers(events["is_observed"])[end]
    lengths = np.bincount(path[kept], minlength=len(last))
    last = last[lengths > 0]
    converted = is_conversion[last].astype(float)
    return Sequences(
        events["channel"].filter(kept),
        lengths[lengths > 0],
        converted,
        np.nan_to_num(numbers(events["value"])[last]),
        1 - converted,
        numbers(events["draw"])[last] + position[last],
    )
