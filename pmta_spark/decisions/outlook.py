"""On the driver: what `pmta` says of each channel's past touches, with errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pmta_spark.arrays import Floats
from pmta_spark.decisions.sums import Selection
from pmta_spark.likelihood.estimates import Estimates
from pmta_spark.models.channel_sums import ChannelSums
from pmta_spark.names import ENOUGH_CONVERSIONS


@dataclass(frozen=True)
class Outlook:
    """Each method gives a row for each of `channels`. A measure is `conversions` or `value`."""

    sums: ChannelSums
    """Of `Credit.sums` and `Summing.arrivals`."""
    selections: list[Selection]
    cohort: Selection
    """The touches whose worth is in question. They may convert at any time."""
    draws: int

    @property
    def channels(self) -> pd.Index:
        return self.sums.channels

    def credit(self, measure: str, selection: Selection) -> Estimates:
        """How much of what did happen the channel caused."""
        credit, own, shared, squares, credit_squares = self._sums(
            selection, measure, "credit", "own", "shared", "squares", "credit squares"
        )
        return Estimates(credit, own - shared, np.maximum(squares - credit_squares, 0))

    def arrivals(self, measure: str) -> Estimates:
        """What the cohort's touches will yet cause, if there are no further ads."""
        count = self._arrivals()
        mean, square = (self._per_conversion(measure, name) for name in ("credit", "squares"))
        scaled = count * mean
        return Estimates(scaled.mean, scaled.shifts, scaled.variance + count.mean * square)

    def at_maturity(self, measure: str) -> Estimates:
        return self.credit(measure, self.cohort) + self.arrivals(measure)

    def change(self, measure: str, scale: Floats | float) -> Estimates:
        """The expected change in the total, at maturity, had the touches been scaled.

        It is the parabola with the right slope at today's scale, and the right value at 0.
        """
        step = scale - np.ones(len(self.channels))
        slope, if_off = (self._unreplaced(measure, n) for n in ("replaced", "replaced if off"))
        return self._expected(measure) * (slope * step + (slope - if_off) * step**2)

    def marginal(self, measure: str) -> Estimates:
        """The slope of `change` at today's scale."""
        return self._expected(measure) * self._unreplaced(measure, "replaced")

    def _expected(self, measure: str) -> Estimates:
        """As `at_maturity`, but as an estimate of what such touches bring on average.

        The credit's own chance is part of the parameters' error, as far as they were fitted to it.
        """
        credit, own, shared, credit_squares = self._sums(
            self.cohort, measure, "credit", "own", "shared", "credit squares"
        )
        unexplained = np.maximum(credit_squares - np.mean(shared**2, axis=1), 0)
        later = self._arrivals() * self._per_conversion(measure, "credit")
        return Estimates(credit, own, unexplained) + later

    def _unreplaced(self, measure: str, replaced: str) -> Floats:
        """The share of a channel's credit that would be lost, not picked up by another cause.

        Where the buyer bought again anyway, a later conversion replaces nothing.
        """
        credit, later, again = self._sums(self.cohort, measure, "credit", replaced, "bought again")
        one = self._per_conversion(measure, "credit")
        to_come, to_replace = self._sums(self.cohort, "later", "credit", "replaced")
        credit, later = credit + one * to_come, later + one * to_replace
        overall = (later - again)[later > 0].sum() / max(credit[later > 0].sum(), 1e-12)
        # A small channel's few paths say little, so it leans on the others'.
        share = (later - again + overall * one) / np.maximum(credit + one, 1e-12)
        return 1 - share.clip(0, 1)

    def _per_conversion(self, measure: str, name: str) -> Floats:
        """A channel's average, which leans on the overall one while it has few conversions."""
        (total,), (count,) = (
            self._sums(self.cohort, measure, name),
            self._sums(self.cohort, "conversions", "credit"),
        )
        overall = total.sum() / count.sum() if count.any() else float(measure == "conversions")
        return (total + ENOUGH_CONVERSIONS * overall) / (count + ENOUGH_CONVERSIONS)

    def _arrivals(self) -> Estimates:
        return Estimates(*self._sums(self.cohort, "later", "credit", "own", "sampling"))

    def _sums(self, selection: Selection, measure: str, *names: str) -> list[Floats]:
        return [self._sum(f"{self.selections.index(selection)} {measure} {name}") for name in names]

    def _sum(self, name: str) -> Floats:
        """Zeros where there were no rows to sum."""
        per_draw = [self.draws] * name.endswith(("own", "shared"))
        return self.sums.sums.get(name, np.zeros((len(self.channels), *per_draw)))
