"""Rows' integer codes, stored so that work is done once for each combination of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pmta_spark.arrays import Floats, Ints

# With shorter runs than this, it is quicker to index every row.
_SHORTEST_MEAN_RUN = 8


@dataclass(frozen=True)
class Design:
    codes: dict[str, Ints]
    """Of each distinct combination."""
    combinations: int
    combination_of_run: Ints
    run_lengths: Ints | None = None
    """Of stretches of equal rows, as in a sorted table. Without them, each row is a run."""

    @classmethod
    def of(cls, codes: Mapping[str, Ints], rows: int) -> "Design":
        key = np.zeros(rows, np.int64)
        for column in codes.values():
            radix = int(column.max(initial=0)) + 1
            if int(key.max(initial=0)) * radix >= 2**62:
                key = np.unique(key, return_inverse=True)[1]
            key = key * radix + column
        starts = np.flatnonzero(np.diff(key, prepend=-1))
        lengths = np.diff(starts, append=rows) if len(starts) * _SHORTEST_MEAN_RUN < rows else None
        if lengths is None:
            starts = np.arange(rows)
        _, first, of_run = np.unique(key[starts], return_index=True, return_inverse=True)
        distinct = {name: column[starts[first]] for name, column in codes.items()}
        return cls(distinct, len(first), of_run, lengths)

    def by_row(self, of_combination: np.ndarray) -> np.ndarray:
        of_run = of_combination[self.combination_of_run]
        return of_run if self.run_lengths is None else of_run.repeat(self.run_lengths)

    def totals(self, of_row: Floats) -> np.ndarray:
        """For each combination."""
        lengths = self.run_lengths
        of_run = of_row if lengths is None else np.add.reduceat(of_row, lengths.cumsum() - lengths)
        return np.bincount(self.combination_of_run, of_run, self.combinations)

    def column(self, name: str) -> Ints:
        return self.by_row(self.codes[name])

    def take(self, rows: Ints) -> "Design":
        of_row = self.by_row(np.arange(self.combinations))
        return Design(self.codes, self.combinations, of_row[rows])
