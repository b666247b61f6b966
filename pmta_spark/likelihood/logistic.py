"""Several logistic regressions on counts at once, each on its own paths and channels.

    log L = Σ_bags Σ_paths  conversions × η − (conversions + non_converters) × log(1 + exp η)
    η = intercept[bag] + Σ_channels count × coefficient[bag, channel]

Fitting the bags side by side takes one pass over the paths, where fitting them in turn takes many.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from pmta_spark.arrays import Floats
from pmta_spark.likelihood.block import score_rows
from pmta_spark.likelihood.layout import Parameters


@dataclass(frozen=True)
class Bag:
    counts: sparse.csr_array
    """Paths × channel codes. Column 0 is all ones, for the intercept."""
    conversions: Floats
    paths: Floats


@dataclass(frozen=True)
class BaggedLogistic:
    """The parameter vector is bags × channel codes."""

    bags: tuple[Bag, ...]

    def log_likelihood(self, parameters: Parameters, gradient: Floats) -> float:
        total = 0.0
        by_bag = gradient.reshape(len(self.bags), -1)
        for (bag, eta), bag_gradient in zip(self._predictors(parameters), by_bag, strict=True):
            total += float(np.sum(bag.conversions * eta - bag.paths * np.logaddexp(0, eta)))
            bag_gradient += bag.counts.T @ (bag.conversions - bag.paths * expit(eta))
        return total

    def scores(self, parameters: Parameters, coupled: int) -> sparse.csr_array:
        blocks = []
        for bag, eta in self._predictors(parameters):
            counts = bag.counts.tocoo()
            root_of_curvature = np.sqrt(bag.paths * expit(eta) * expit(-eta))
            path, channel = counts.row.astype(np.int64), counts.col.astype(np.int64)
            rows, height = score_rows(path, channel, len(eta), coupled)
            entries = counts.data * root_of_curvature[path], (rows, channel)
            blocks.append(sparse.csr_array(entries, shape=(height, counts.shape[1])))
        return sparse.csr_array(sparse.block_diag(blocks))

    def _predictors(self, parameters: Parameters) -> Iterator[tuple[Bag, Floats]]:
        by_bag = parameters.vector.reshape(len(self.bags), -1)
        return ((bag, bag.counts @ row) for bag, row in zip(self.bags, by_bag, strict=True))
