"""What every model may ask of paths, whether they come from a log or were aggregated elsewhere."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.names import MAX_LEVELS
from pmta_spark.paths.features import Category, too_many_levels
from pmta_spark.paths.sequences import Sequences
from pmta_spark.paths.timeline import Timeline

ToSequences: TypeAlias = Callable[[Iterable[pa.RecordBatch]], Iterator[Sequences]]


class PathSource(ABC):
    timeline: Timeline

    @property
    @abstractmethod
    def touch_columns(self) -> list[str]:
        """The channel, and whatever else describes a touch."""

    @property
    @abstractmethod
    def touches(self) -> DataFrame: ...

    @property
    @abstractmethod
    def conversions(self) -> DataFrame:
        """A row per converting path, with its `conversions`, `value` and nested `touches`."""

    @abstractmethod
    def sequence_rows(self) -> tuple[DataFrame, ToSequences]:
        """Rows, and how a worker turns a partition of them into sequences."""

    def _touch_weight(self) -> Column:
        """How many touches a row of `touches` stands for."""
        return F.lit(1)

    @cached_property
    def channels(self) -> Category:
        """From the commonest down."""
        counts = self.touches.groupBy("channel").agg(F.sum(self._touch_weight()).alias("touches"))
        seen: pd.DataFrame = counts.limit(MAX_LEVELS + 1).toPandas()
        if len(seen) > MAX_LEVELS:
            raise PmtaError(too_many_levels("channel"))
        seen = seen.sort_values(["touches", "channel"], ascending=[False, True])
        return Category(seen["channel"].tolist(), timed=0)
