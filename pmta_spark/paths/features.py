"""Feature values become integer codes. The levels and bins are learned, and belong to a model."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.arrays import Ints
from pmta_spark.batches import numbers
from pmta_spark.errors import PmtaError
from pmta_spark.likelihood.design import Design
from pmta_spark.names import ENOUGH_CONVERSIONS, MAX_LEVELS, NOT_SET

_SCREENED_ROWS = 1_000


@dataclass(frozen=True)
class Category:
    """Levels coded from 1, from the one with most conversions down.

    Code 0 is for levels unseen in training. No row informs its effect, so its prior keeps it at 0.
    """

    levels: list[str]
    timed: int
    """How many of the levels have enough conversions to be given a delay curve of their own."""

    @property
    def size(self) -> int:
        return len(self.levels) + 1

    def encode(self, values: pa.Array) -> Ints:
        index = pc.index_in(values, pa.array(self.levels, values.type))
        return numbers(index.fill_null(-1)).astype(np.int64) + 1


@dataclass(frozen=True)
class Bins:
    """Quantile bins, coded from 1. Code 0 is for anything that is not a number."""

    edges: list[float]

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def encode(self, values: pa.Array) -> Ints:
        parsed = pd.to_numeric(numbers(values), errors="coerce")
        return np.where(np.isfinite(parsed), np.searchsorted(self.edges, parsed, "right") + 1, 0)

    def coarsen(self, name: str) -> Column:
        """The same text for all values in a bin, so that they fold together."""
        margin = 1 + max(map(abs, self.edges))
        bounds = np.r_[self.edges[0] - margin, self.edges, self.edges[-1] + margin]
        middles = F.array(*(F.lit(str(middle)) for middle in (bounds[:-1] + bounds[1:]) / 2))
        passed = sum(((as_number(name) >= edge).cast("int") for edge in self.edges), F.lit(0))
        return F.coalesce(middles[passed], F.lit(NOT_SET))


@dataclass(frozen=True)
class Features:
    columns: dict[str, Category | Bins]

    @property
    def timed_channels(self) -> list[str]:
        channel = self.columns["channel"]
        assert isinstance(channel, Category)
        return channel.levels[: channel.timed]

    def levels(self, *names: str) -> dict[str, int]:
        return {name: self.columns[name].size for name in names}

    def timed_levels(self, *names: str) -> dict[str, int]:
        """As `levels`, but with the levels that have few conversions pooled."""
        features = {name: self.columns[name] for name in names}
        return {n: f.timed + 1 if isinstance(f, Category) else f.size for n, f in features.items()}

    def channel_codes(self, rows: pa.RecordBatch) -> Ints:
        return self.columns["channel"].encode(rows["channel"])

    def design(self, rows: pa.RecordBatch) -> Design:
        codes = {name: feature.encode(rows[name]) for name, feature in self.columns.items()}
        return Design.of(codes, rows.num_rows)

    def to_json(self) -> dict[str, Any]:
        return {name: asdict(feature) for name, feature in self.columns.items()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Features":
        return cls({k: Bins(**v) if "edges" in v else Category(**v) for k, v in saved.items()})


def learn_bins(
    rows: DataFrame, names: Sequence[str], numeric: Collection[str], count: int
) -> dict[str, Bins]:
    """Bins for the `numeric` columns, and for any that holds only numbers, some fractional.

    Whole numbers are categories unless named, since they are as often ids as amounts.
    """
    if not (names := [name for name in names if name not in ("channel", "kind")]):
        return {}
    words = [F.max(_is_word(name)) for name in names]
    has_words = rows.limit(_SCREENED_ROWS).agg(*words).collect()[0]
    bins = {}
    for name, has_word in zip(names, has_words, strict=True):
        if has_word and name not in numeric:
            continue
        # Approximate quantiles change with partitioning; those of rounded values are exact.
        rounded = F.format_string("%.2e", as_number(name)).alias("rounded")
        histogram = rows.groupBy(F.when(as_number(name).isNotNull(), rounded).cast("double")).agg(
            F.count("*"), F.max(_is_word(name)), F.max(as_number(name) % 1 != 0)
        )
        values, counts, words_seen, fractions = zip(*histogram.collect(), strict=True)
        if name in numeric or (any(fractions) and not any(words_seen)):
            edges = _quantile_edges(np.array(values, float), np.array(counts), count)
            if edges:
                bins[name] = Bins(edges)
    return bins


def learn_features(
    touches: DataFrame, converting: DataFrame, names: Sequence[str], bins: dict[str, Bins]
) -> Features:
    """Find the levels of the columns that have no bins.

    `converting` has a row for each conversion, with the features of the touch that preceded it.
    """
    categories = [name for name in names if name not in bins]
    pairs = F.array(
        *(F.struct(F.lit(n).alias("name"), F.col(n).alias("level")) for n in categories)
    )
    sightings = touches.select(F.inline(pairs), F.lit(0).alias("conversions")).union(
        converting.select(F.inline(pairs), F.lit(1))
    )
    counts = sightings.groupBy("name", "level").agg(F.sum("conversions").alias("conversions"))
    seen: pd.DataFrame = counts.limit(MAX_LEVELS + 1).toPandas()
    if len(seen) > MAX_LEVELS:
        raise PmtaError(too_many_levels(seen["name"].mode()[0]))
    seen = seen.sort_values(["conversions", "level"], ascending=[False, True])

    def category(name: str) -> Category:
        levels = seen[seen["name"] == name]
        # With a curve each, thousands of levels would put a spike on their one conversion.
        timed = (levels["conversions"] >= ENOUGH_CONVERSIONS).sum()
        return Category(levels["level"].tolist(), int(timed))

    return Features({name: bins.get(name) or category(name) for name in names})


def too_many_levels(name: str) -> str:
    return (
        f"'{name}' has too many distinct values: the channel and features may have {MAX_LEVELS:,} "
        "in all. Leave ids out, group values with an expression under `columns`, or list a number "
        "in features.numeric."
    )


def coarsened(names: Sequence[str], bins: dict[str, Bins]) -> list[Column]:
    return [bins[name].coarsen(name).alias(name) if name in bins else F.col(name) for name in names]


def as_number(name: str) -> Column:
    number = F.expr(f"try_cast(`{name}` AS DOUBLE)")
    return F.when(F.abs(number) < float("inf"), number)


def _is_word(name: str) -> Column:
    return as_number(name).isNull() & (F.col(name) != NOT_SET)


def _quantile_edges(values: np.ndarray, counts: np.ndarray, bins: int) -> list[float]:
    """Edges midway between distinct values, so that equal values never straddle one."""
    order = np.argsort(values)[: np.isfinite(values).sum()]
    if len(order) < 2:
        return []
    values, shares = values[order], np.cumsum(counts[order]) / counts[order].sum()
    below = np.unique(np.searchsorted(shares, np.arange(1, bins) / bins).clip(max=len(values) - 2))
    return ((values[below] + values[below + 1]) / 2).tolist()
