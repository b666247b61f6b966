"""Scores of predictions, from the groups of `outcomes.tally`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmta_spark.likelihood.calibration import Recalibration, log_loss

_COLUMNS = ["logit", "converted", "users"]


def auc(groups: pd.DataFrame) -> float:
    """The chance that a converter outranks a non-converter. Ties count half."""
    others = groups["users"] - groups["converted"]
    below = others.cumsum() - others / 2
    return float(groups["converted"] @ below / (groups["converted"].sum() * others.sum()))


def f1_of_top(groups: pd.DataFrame, top: float) -> float:
    """Of the users likeliest to convert. A tie that straddles the cut counts in proportion."""
    users, converted = (np.r_[0, groups[name][::-1].cumsum()] for name in ("users", "converted"))
    top = min(top, users[-1])
    return float(2 * np.interp(top, users, converted) / (top + converted[-1]))


def fold_scores(groups: pd.DataFrame, top_n: Sequence[int]) -> Iterator[dict[str, Any]]:
    """Each fold's scores, for one model and horizon. Folds with only one outcome have none.

    Log-loss is after a recalibration learned on the other folds, so it tests the ranking's worth
    and not whether a model happens to have the right level.
    """
    for fold, own in groups.groupby("fold"):
        rest = groups[groups["fold"] != fold]
        if not all(0 < part["converted"].sum() < part["users"].sum() for part in (own, rest)):
            continue
        line = Recalibration.fit(*rest[_COLUMNS].to_numpy().T)
        logits, converted, users = own[_COLUMNS].to_numpy().T
        scores = {
            "auc": auc(own),
            "log_loss": log_loss(line(logits), converted, users) / users.sum(),
            "calibration": calibration(own),
            "f1": f1_of_top(own, converted.sum()),
            **{f"f1_top_{top}": f1_of_top(own, top) for top in top_n},
        }
        yield from (
            {"fold": fold, "metric": name, "value": value} for name, value in scores.items()
        )


def calibration(groups: pd.DataFrame) -> float:
    """Actual over predicted. It has no value where nothing was predicted."""
    expected = groups["expected"].sum()
    return float(groups["converted"].sum() / expected) if expected > 1e-9 else np.nan


def over_folds(scores: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """A row per figure: its mean `value`, and its spread."""
    figures = scores.groupby([*keys, "metric"], sort=False, dropna=False)["value"]
    return figures.agg(value="mean", sd="std", low="min", high="max", folds="count").reset_index()
