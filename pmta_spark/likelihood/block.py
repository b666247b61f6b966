"""What the fitting engine needs of a model: its log-likelihood, as a sum of blocks."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
from scipy import sparse

from pmta_spark.arrays import Floats, Ints
from pmta_spark.likelihood.layout import Parameters

# Channel codes rise as channels get smaller. Coupling every pair would fill the information matrix.
COUPLED_CHANNELS = 60
# Keeps a log finite where a trial step makes a chance underflow.
SMALLEST_CHANCE = 1e-280


class Block(Protocol):
    """The likelihood terms of a few thousand rows: few enough for its arrays to stay in cache."""

    def log_likelihood(self, parameters: Parameters, gradient: Floats) -> float:
        """The block's sum. Its gradient is added to `gradient`."""

    def scores(self, parameters: Parameters, coupled: int) -> sparse.csr_array | None:
        """A matrix S for which SᵀS estimates the block's information, if it has any to give.

        Only the `coupled` largest channels need be coupled to one another.
        """


def log_likelihood(parameters: Parameters, blocks: Iterable[Block]) -> Floats:
    """The blocks' log-likelihood followed by its gradient, as one array that adds to others."""
    sums = np.zeros(1 + parameters.layout.size)
    sums[0] = sum(block.log_likelihood(parameters, sums[1:]) for block in blocks)
    return sums


def information(
    parameters: Parameters, blocks: Iterable[Block], coupled: int = COUPLED_CHANNELS
) -> sparse.csr_array:
    total = sparse.csr_array((parameters.layout.size,) * 2)
    for block in blocks:
        scores = block.scores(parameters, coupled)
        if scores is not None:
            total += scores.T @ scores
    return total


def score_rows(
    observation: Ints, channel: Ints, observations: int, coupled: int
) -> tuple[Ints, int]:
    """The row of S for each part of an observation's score, and the number of rows.

    Large channels share the observation's own row, and each small one gets another. So SᵀS is a
    block per small channel, bordered by everything else, and stays positive semi-definite, which
    it would not if those entries were merely dropped.
    """
    small = channel > coupled
    pairs, pair = np.unique(channel[small] * observations + observation[small], return_inverse=True)
    rows = observation.copy()
    rows[small] = observations + pair
    return rows, observations + len(pairs)
