"""Learn how far the levels of an effect differ, so that small ones are shrunk by the right amount.

With thousands of channels, a prior wide enough for six lets each chase its own noise. This is
MacKay's empirical Bayes update, sd² = Σ effect² / γ, where γ counts the parameters that the data
rather than the prior determine: the effect's part of the trace of (data + prior)⁻¹ data.
"""

import numpy as np
from scipy import sparse

from pmta_spark.arrays import Floats
from pmta_spark.fitting.whitening import Whitening
from pmta_spark.likelihood.layout import Effect, Layout

# Fewer levels than this say too little about their own spread.
_FEWEST_LEVELS = 30
# The first guess. It counts as a few levels, which keeps a spread away from zero.
_FIRST_SD = 0.6
_PRIOR_LEVELS = 2
_TRACE_PROBES = 16


def with_first_spreads(layout: Layout) -> Layout:
    sds = (_FIRST_SD if _learns(e) else e.prior_sd for e, _ in layout.effects())
    return layout.with_prior_sds(sds)


def with_learned_spreads(
    stated: Layout, vector: Floats, data: sparse.csr_array, posterior: Whitening
) -> Layout:
    random = np.random.default_rng(0)  # The same probes every time, so that fits repeat.

    def determined(span: slice) -> float:
        probes = np.zeros((len(vector), _TRACE_PROBES))
        probes[span] = random.choice([-1.0, 1.0], probes[span].shape)
        return max(float(np.sum(probes * posterior.solve(data @ probes))) / _TRACE_PROBES, 0)

    def sd(effect: Effect, span: slice) -> float:
        if not _learns(effect):
            return effect.prior_sd
        squares = np.sum(vector[span] ** 2) + _PRIOR_LEVELS * _FIRST_SD**2
        return float(np.sqrt(squares / (determined(span) + _PRIOR_LEVELS)))

    return stated.with_prior_sds(sd(effect, span) for effect, span in stated.effects())


def _learns(effect: Effect) -> bool:
    return effect.learns_spread and effect.size > _FEWEST_LEVELS
