"""Nested rows of touches, as flat NumPy arrays on a worker."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmta_spark.arrays import Floats, Ints
from pmta_spark.batches import numbers


@dataclass(frozen=True)
class Journeys:
    """Some rows that each have a list of `touches`, such as those of `Paths.conversions`."""

    rows: pa.RecordBatch

    def __len__(self) -> int:
        return self.rows.num_rows

    @cached_property
    def touches(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_struct_array(self.rows["touches"].flatten())

    @cached_property
    def lengths(self) -> Ints:
        return numbers(pc.list_value_length(self.rows["touches"])).astype(np.int64)

    @cached_property
    def row_of_touch(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def touches_after(self) -> Ints:
        """For each touch, how many follow it on its path."""
        return (np.cumsum(self.lengths) - 1)[self.row_of_touch] - np.arange(self.touches.num_rows)

    @property
    def touches_before(self) -> Ints:
        return self.lengths[self.row_of_touch] - 1 - self.touches_after

    @property
    def delay_hours(self) -> Floats:
        return numbers(self.touches["delay_hours"])

    def total(self, per_touch: np.ndarray) -> Floats:
        return np.bincount(self.row_of_touch, per_touch, len(self)).astype(float)
