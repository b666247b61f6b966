"""Shao and Li's logistic regression on touch counts, bagged over paths and channels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from pmta_spark.arrays import Floats, Ints
from pmta_spark.fitting.engines import CELLS, to_cell
from pmta_spark.fitting.estimate import estimate
from pmta_spark.likelihood.layout import Effect, Layout, Predictor
from pmta_spark.likelihood.logistic import Bag, BaggedLogistic
from pmta_spark.models.base import Model, PredictingModel, Weights
from pmta_spark.models.prediction import predict_from_touches
from pmta_spark.models.sequence_sums import TouchCounts
from pmta_spark.paths.features import Category, Features
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.sequences import Sequences
from pmta_spark.paths.source import PathSource
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

_PRIOR_SD = 1.0
_INTERCEPT_UNIT = 10.0
"""The intercept's column is scaled by this, which gives it a prior that much wider."""
# More non-converters than this for each conversion add time, but hardly any precision.
_NON_CONVERTERS_PER_CONVERSION = 20
_GOLDEN = 0x9E3779B97F4A7C15


@dataclass(frozen=True, kw_only=True)
class LogisticRegression(PredictingModel):
    name = "logistic_regression"
    needs_times = False
    features: Features
    intercept: float
    coefficients: list[float]
    """By channel code: the mean over the bags that have the channel."""

    @classmethod
    def fit(cls, paths: PathSource, settings: "Settings") -> Model:
        options, counts = settings.logistic_regression, TouchCounts.of(cls.name, paths)
        size = paths.channels.size
        bags_with_channel = max(round(options.channel_share * options.bags), 1)
        order = np.tile(np.arange(options.bags)[:, None], size)
        has_channel = np.random.default_rng(0).permuted(order, axis=0) < bags_with_channel
        has_channel[:, 0] = True
        thinning = min(_NON_CONVERTERS_PER_CONVERSION * counts.converting[0] / counts.other[0], 1)
        bagging = _Bagging(paths.channels, has_channel, options.path_share, thinning)
        rows, to_sequences = paths.sequence_rows()

        def cells(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return (to_cell(bagging.block(batch)) for batch in to_sequences(batches))

        effect = Effect({"bag": options.bags, "channel": size}, _PRIOR_SD)
        layout = Layout({"rate": Predictor("logit", (effect,))})
        fit = estimate([rows.mapInArrow(cells, CELLS)], layout, settings.fit)

        by_bag = fit.parameters.vector.reshape(has_channel.shape)
        coefficients = np.r_[0, by_bag[:, 1:].sum(axis=0) / bags_with_channel]
        # A bag's intercept has absorbed the average effect of the channels that it lacks.
        touches = counts.converting + counts.other
        absorbed = ~has_channel @ (coefficients * touches / touches[0])
        return cls(
            features=Features({"channel": paths.channels}),
            intercept=float(np.mean(by_bag[:, 0] * _INTERCEPT_UNIT - absorbed)),
            coefficients=coefficients.tolist(),
            report=fit.report,
        )

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        return Weights(np.maximum(self._coefficient(conversions.touches), 0))

    def predict(self, paths: Paths, horizon_days: Sequence[int]) -> DataFrame:
        return predict_from_touches(
            paths,
            horizon_days,
            self._coefficient,
            lambda total: 1 / (1 + F.exp(-self.intercept - total)),
        )

    def _coefficient(self, touches: pa.RecordBatch) -> Floats:
        return np.take(self.coefficients, self.features.channel_codes(touches))


@dataclass(frozen=True)
class _Bagging:
    channels: Category
    has_channel: np.ndarray
    """Bags × channel codes."""
    path_share: float
    thinning: float
    """The further share at which paths with no conversion are kept, and weighted back up."""

    def block(self, batch: Sequences) -> BaggedLogistic:
        paths = np.arange(len(batch.lengths))
        rows = np.r_[batch.path_of_touch, paths]
        columns = np.r_[self.channels.encode(batch.channel), np.zeros_like(paths)]
        entries = np.where(columns == 0, _INTERCEPT_UNIT, 1.0), (rows, columns)
        counts = sparse.csr_array(entries, shape=(len(paths), self.channels.size))
        # A row that stands for many paths cannot be left to chance, so every bag gets its share.
        many = batch.conversions + batch.non_converters
        kept_share = np.where(batch.conversions > 0, 1, self.thinning)
        chance = np.where(many > 1, 1, self.path_share * kept_share)
        scale = self.path_share / chance
        bags = []
        for number, has_channel in enumerate(self.has_channel):
            chosen = np.flatnonzero(_uniform(batch.draw, number) < chance)
            own = sparse.csr_array(counts[chosen] @ sparse.diags(has_channel.astype(float)))
            bags.append(Bag(own, (batch.conversions * scale)[chosen], (many * scale)[chosen]))
        return BaggedLogistic(tuple(bags))


def _uniform(draw: Ints, bag: int) -> Floats:
    """Between 0 and 1, the same on any partitioning, and unrelated from one bag to the next."""
    multiplier = np.uint64(pow(_GOLDEN, bag + 1, 2**64))
    return (draw.astype(np.uint64) * multiplier) / 2.0**64
