"""The parameter vector: which linear predictors it holds, where, and under what prior.

A predictor is an intercept plus one Gaussian effect per level of some integer-coded columns.
Codes stand in for one-hot matrices: predicting is a gather, and its gradient a `bincount`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit

from pmta_spark.arrays import Floats, Ints
from pmta_spark.likelihood.design import Design

Values: TypeAlias = Mapping[str, Floats]
"""Per row, the value of each predictor past its link, by name."""

Slopes: TypeAlias = dict[str, Floats]
"""Per row, the derivative of something with respect to each linear predictor, by name."""

Link: TypeAlias = Literal["log", "logit"]

# Far outside any fitted value, yet a wild trial step of the optimiser stays finite.
_PREDICTOR_LIMIT = 35.0
_INVERSE_LINKS: dict[Link, Callable[[Floats], Floats]] = {"log": np.exp, "logit": expit}


@dataclass(frozen=True)
class Effect:
    """One parameter per level of a column, or per combination of levels of several."""

    levels: dict[str, int]
    """How many levels each column has here. Codes beyond them are pooled in level 0."""
    prior_sd: float
    prior_mean: float = 0.0
    learns_spread: bool = False
    """Whether `prior_sd` is only a first guess, which the fit may replace from the data."""

    @property
    def size(self) -> int:
        return prod(self.levels.values())

    def level_of(self, design: Design) -> Ints:
        level = np.zeros(design.combinations, np.int64)
        for column, count in self.levels.items():
            code = design.codes[column]
            level = level * count + np.where(code < count, code, 0)
        return level


@dataclass(frozen=True)
class Predictor:
    link: Link
    effects: tuple[Effect, ...]

    @classmethod
    def around(cls, value: float, link: Link, prior_sd: float, *effects: Effect) -> "Predictor":
        """A predictor whose intercept starts at `value`, which is also the centre of its prior."""
        mean = np.log(value / (1 - value) if link == "logit" else value)
        return cls(link, (Effect({}, prior_sd, float(mean)), *effects))


@dataclass(frozen=True)
class Layout:
    predictors: dict[str, Predictor]

    @cached_property
    def spans(self) -> dict[str, list[tuple[Effect, slice]]]:
        """Where each predictor's effects lie in the vector."""
        spans: dict[str, list[tuple[Effect, slice]]] = {}
        start = 0
        for name, predictor in self.predictors.items():
            for effect in predictor.effects:
                spans.setdefault(name, []).append((effect, slice(start, start + effect.size)))
                start += effect.size
        return spans

    def effects(self) -> Iterator[tuple[Effect, slice]]:
        for spans in self.spans.values():
            yield from spans

    @property
    def size(self) -> int:
        return sum(effect.size for effect, _ in self.effects())

    def prior_mean(self) -> Floats:
        return np.concatenate([np.full(e.size, e.prior_mean) for e, _ in self.effects()])

    def prior_precision(self) -> Floats:
        return np.concatenate([np.full(e.size, e.prior_sd**-2) for e, _ in self.effects()])

    def with_prior_sds(self, sds: Iterable[float]) -> "Layout":
        """The same layout with another standard deviation for each effect, in order."""
        remaining = iter(sds)
        return Layout(
            {
                name: Predictor(
                    p.link, tuple(replace(e, prior_sd=next(remaining)) for e in p.effects)
                )
                for name, p in self.predictors.items()
            }
        )

    def add_gradient(self, gradient: Floats, design: Design, slopes: Slopes) -> None:
        """Add the rows' slopes, summed and carried back to the parameters, to `gradient`."""
        for name, slope in slopes.items():
            total = design.totals(slope)
            for effect, span in self.spans[name]:
                gradient[span] += np.bincount(effect.level_of(design), total, effect.size)

    def jacobian(
        self, design: Design, slopes: Slopes, group: Ints, groups: int
    ) -> sparse.csr_array:
        """As `add_gradient`, but with a sum for each group of rows: groups × parameters."""
        entries = [
            (slope, design.by_row(span.start + effect.level_of(design)))
            for name, slope in slopes.items()
            for effect, span in self.spans[name]
        ]
        values, columns = (np.concatenate(part) for part in zip(*entries, strict=True))
        rows = np.tile(group, len(entries))
        return sparse.csr_array((values, (rows, columns)), shape=(groups, self.size))

    def jacobian_by_row(
        self, design: Design, slopes: Slopes, only: Ints | None = None
    ) -> sparse.csr_array:
        if only is not None:
            design = design.take(only)
            slopes = {name: slope[only] for name, slope in slopes.items()}
        rows = len(next(iter(slopes.values())))
        return self.jacobian(design, slopes, np.arange(rows), rows)


@dataclass(frozen=True)
class Parameters:
    """A parameter vector, with the layout that gives it meaning."""

    layout: Layout
    vector: Floats

    def at(self, design: Design) -> Values:
        return _RowValues(self, design)

    def __or__(self, other: "Parameters") -> "Parameters":
        """The predictors of both, which must have different names."""
        layout = Layout(self.layout.predictors | other.layout.predictors)
        return Parameters(layout, np.r_[self.vector, other.vector])

    def to_json(self) -> dict[str, Any]:
        return {
            name: {
                "link": self.layout.predictors[name].link,
                "effects": [asdict(e) | {"values": self.vector[at].tolist()} for e, at in spans],
            }
            for name, spans in self.layout.spans.items()
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Parameters":
        predictors = {
            name: Predictor(
                predictor["link"],
                tuple(
                    Effect(**{key: value for key, value in effect.items() if key != "values"})
                    for effect in predictor["effects"]
                ),
            )
            for name, predictor in saved.items()
        }
        values = [e["values"] for predictor in saved.values() for e in predictor["effects"]]
        return cls(Layout(predictors), np.concatenate(values))


class _RowValues(Values):
    """Computes a predictor when it is first asked for: a hazard needs only some of them."""

    def __init__(self, parameters: Parameters, design: Design) -> None:
        self._parameters, self._design = parameters, design
        self._known: dict[str, Floats] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._parameters.layout.predictors)

    def __len__(self) -> int:
        return len(self._parameters.layout.predictors)

    def __getitem__(self, name: str) -> Floats:
        if name not in self._known:
            self._known[name] = self._predict(name)
        return self._known[name]

    def _predict(self, name: str) -> Floats:
        layout, vector = self._parameters.layout, self._parameters.vector
        linear = np.zeros(self._design.combinations)
        for effect, span in layout.spans[name]:
            linear += vector[span][effect.level_of(self._design)]
        inverse_link = _INVERSE_LINKS[layout.predictors[name].link]
        natural = inverse_link(linear.clip(-_PREDICTOR_LIMIT, _PREDICTOR_LIMIT))
        return self._design.by_row(natural)
