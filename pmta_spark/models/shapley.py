"""Shapley values over each path's distinct channels, exactly.

A set of players is a bit mask, and an array over sets has one entry per mask.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pmta_spark.arrays import Floats, Ints
from pmta_spark.models.base import Model, PathModel, Weights
from pmta_spark.models.sequence_sums import require_outcomes, sum_over
from pmta_spark.paths.features import Category, Features
from pmta_spark.paths.journeys import Journeys
from pmta_spark.paths.sequences import Sequences
from pmta_spark.paths.source import PathSource
from pmta_spark.paths.timeline import Timeline

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

NAMED_PLAYERS = 14
"""The commonest channels. All the others play as one, player 0."""


@dataclass(frozen=True, kw_only=True)
class Shapley(PathModel):
    name = "shapley"
    needs_times = False
    features: Features
    worth: list[float]
    """Of each set of players: the conversion rate of the paths that have exactly that set."""

    @classmethod
    def fit(cls, paths: PathSource, settings: "Settings") -> Model:
        named = Category(paths.channels.levels[:NAMED_PLAYERS], timed=0)
        players, sets = named.size, 2**named.size

        def count(batches: Iterable[Sequences]) -> Floats:
            """For conversions and non-converters: paths by set, then touches by player."""
            counts = np.zeros((2, sets + players))
            for batch in batches:
                player = named.encode(batch.channel)
                of_path = _sets(player, batch.path_of_touch, len(batch.lengths))
                for row, weight in zip(
                    counts, (batch.conversions, batch.non_converters), strict=True
                ):
                    row[:sets] += np.bincount(of_path, weight, sets)
                    row[sets:] += np.bincount(player, weight[batch.path_of_touch], players)
            return counts

        converting, other = sum_over(paths, count)
        require_outcomes(cls.name, converting.any(), other.any())
        seen = converting + other
        chance = converting[sets:] / np.maximum(seen[sets:], 1)
        if_independent = 1 - np.prod(np.where(_members(players), 1 - chance, 1), axis=1)
        prior = settings.shapley.prior_paths
        worth = (converting[:sets] + prior * if_independent) / (seen[:sets] + prior)
        return cls(features=Features({"channel": named}), worth=worth.tolist())

    def weigh(self, conversions: Journeys, timeline: Timeline) -> Weights:
        """A player's touches share its value equally."""
        player, row = self.features.channel_codes(conversions.touches), conversions.row_of_touch
        value = self._values[_sets(player, row, len(conversions))[row], player]
        _, pair, touches = np.unique(
            row * (NAMED_PLAYERS + 1) + player, return_inverse=True, return_counts=True
        )
        return Weights(np.maximum(value, 0) / touches[pair])

    @cached_property
    def _values(self) -> Floats:
        return shapley_values(np.array(self.worth))


def shapley_values(worth: Floats) -> Floats:
    """Sets × players: each player's value in the game among that set alone.

    Each subset's dividend, its Möbius transform, is shared equally by its members. That takes
    n² 2ⁿ steps for all sets together, where going through orders would take n! for each.
    """
    members = _members(len(worth).bit_length() - 1)
    dividends = _over_subsets(worth[:, None], sign=-1)
    return _over_subsets(
        dividends * members / np.maximum(members.sum(axis=1, keepdims=True), 1), sign=1
    )


def _over_subsets(by_set: Floats, sign: int) -> Floats:
    """For each set, the sum over its subsets. With sign −1, the inverse of that."""
    total = by_set.copy()
    for bit in range(len(total).bit_length() - 1):
        halves = total.reshape(-1, 2, 2**bit, total.shape[1])
        halves[:, 1] += sign * halves[:, 0]
    return total


def _members(players: int) -> np.ndarray:
    return (np.arange(2**players)[:, None] >> np.arange(players)) % 2 == 1


def _sets(player: Ints, path: Ints, paths: int) -> Ints:
    sets = np.zeros(paths, np.int64)
    np.bitwise_or.at(sets, path, 1 << player)
    return sets
