"""A Markov chain of any order, with each channel's removal effect solved exactly.

A state is a window of `order` channels, written as a number whose digits are their codes. A shorter
path is one state, with fewer digits. No state is numbered 0, so 0 is where paths start and end.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from pmta_spark.arrays import Floats, Ints
from pmta_spark.errors import PmtaError
from pmta_spark.models.base import ChannelModel, Model
from pmta_spark.models.sequence_sums import require_outcomes, sum_over
from pmta_spark.paths.sequences import Sequences
from pmta_spark.paths.source import PathSource

if TYPE_CHECKING:
    from pmta_spark.settings import Settings

MAX_STATES = 8_000
"""The dense inverse then takes half a gigabyte, and some ten seconds."""


@dataclass(frozen=True)
class Chain:
    """Counts of moves among the states seen so far."""

    states: Ints
    """In order, so that the first is 0, the start."""
    moves: sparse.csr_array
    endings: Floats
    """States × (conversions, value, non-converters)."""

    @classmethod
    def empty(cls) -> "Chain":
        return cls(np.zeros(1, np.int64), sparse.csr_array((1, 1)), np.zeros((1, 3)))

    @classmethod
    def of(cls, batch: Sequences, codes: Ints, base: int, order: int) -> "Chain":
        path, ends = batch.path_of_touch, np.cumsum(batch.lengths) - 1
        position = np.arange(len(codes)) - (ends - batch.lengths + 1)[path]
        window = np.zeros_like(codes)
        for back in range(order):
            window += np.where(position >= back, np.roll(codes, back), 0) * base**back
        first = np.minimum(batch.lengths, order)[path] - 1
        is_state = position >= first
        numbered, seen = pd.factorize(np.r_[0, window[is_state]], sort=True)
        state = numbered[1:]
        previous = np.where((position == first)[is_state], 0, np.roll(state, 1))
        walkers = (batch.conversions + batch.non_converters)[path[is_state]]
        moves = sparse.csr_array(
            (walkers * (previous != state), (previous, state)), shape=(len(seen),) * 2
        )
        last = np.searchsorted(seen, window[ends])
        totals = batch.conversions, batch.value, batch.non_converters
        return cls(seen, moves, np.column_stack([np.bincount(last, t, len(seen)) for t in totals]))

    def __add__(self, other: "Chain") -> "Chain":
        states = np.union1d(self.states, other.states)
        left, right = self._among(states), other._among(states)
        return Chain(states, left.moves + right.moves, left.endings + right.endings)

    def _among(self, states: Ints) -> "Chain":
        if len(states) == len(self.states):
            return self
        index, moves = np.searchsorted(states, self.states), self.moves.tocoo()
        entries = moves.data, (index[moves.row], index[moves.col])
        endings = np.zeros((len(states), 3))
        endings[index] = self.endings
        return Chain(states, sparse.csr_array(entries, shape=(len(states),) * 2), endings)

    def removal_effects(self, base: int, order: int) -> Floats:
        """Channel codes × (conversions, value): the share lost if the channel leads nowhere.

        With N = (I − Q)⁻¹ and x = N r, walks that first meet the channel's states A there lose
        N[start, A] N[A, A]⁻¹ x[A]. So one inverse serves every channel.
        """
        exits = self.moves.sum(axis=1) + self.endings[:, 0] + self.endings[:, 2]
        exits[exits == 0] = 1
        system = self.moves.toarray(order="F")
        system /= -exits[:, None]
        system[np.diag_indices_from(system)] += 1
        visits = linalg.inv(system, overwrite_a=True, check_finite=False)
        reward = visits @ (self.endings[:, :2] / exits[:, None])
        digits = self.states[:, None] // base ** np.arange(order) % base
        lost = np.zeros((base, 2))
        for code in range(1, base):
            if len(held := np.flatnonzero((digits == code).any(axis=1))):
                lost[code] = visits[0, held] @ np.linalg.solve(
                    visits[np.ix_(held, held)], reward[held]
                )
        return np.maximum(lost, 0) / np.where(reward[0] > 0, reward[0], 1)


@dataclass(frozen=True, kw_only=True)
class Markov(ChannelModel):
    name = "markov"
    needs_times = False
    removal_effects: dict[str, list]
    """The columns `channel`, `conversions` and `value`."""

    @classmethod
    def fit(cls, paths: PathSource, settings: "Settings") -> Model:
        channels, order = paths.channels, settings.markov.order

        def count(batches: Iterable[Sequences]) -> Chain:
            chain = Chain.empty()
            for batch in batches:
                chain += Chain.of(batch, channels.encode(batch.channel), channels.size, order)
                if len(chain.states) > MAX_STATES:
                    break  # The fit will be refused, so spare the rest of the pass.
            return chain

        chain = sum_over(paths, count) if channels.size**order < 2**63 else None
        if chain is None or len(chain.states) > MAX_STATES:
            raise PmtaError(
                f"markov of order {order} on {len(channels.levels):,} channels has more than "
                f"{MAX_STATES:,} states. Lower markov.order, or group the channels with an "
                "expression in exposures.columns.channel."
            )
        require_outcomes(cls.name, bool(chain.endings[:, 0].any()), has_non_converters=True)
        conversions, value = chain.removal_effects(channels.size, order)[1:].T.tolist()
        return cls(
            removal_effects={
                "channel": channels.levels,
                "conversions": conversions,
                "value": value,
            },
            report={"order": order, "states": len(chain.states) - 1},
        )

    def channel_shares(self) -> pd.DataFrame:
        effects = pd.DataFrame(self.removal_effects).set_index("channel")
        shares = effects / effects.sum()
        return shares.fillna({"value": shares["conversions"]}).reset_index()

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"removal_effects": pd.DataFrame(self.removal_effects)}
