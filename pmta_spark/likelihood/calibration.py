"""Platt's recalibration: a logistic regression of the outcome on a probability's logit."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from pmta_spark.arrays import Floats

LOGIT_LIMIT = 16.0
"""Probabilities of 0 and 1 are brought in to about one in ten million."""


@dataclass(frozen=True)
class Recalibration:
    intercept: float
    slope: float
    of_zero: float
    """The logit for a probability of 0, which some models give buyers. It would bend the line."""

    def __call__(self, logits: Floats) -> Floats:
        return np.where(logits > -LOGIT_LIMIT, self.intercept + self.slope * logits, self.of_zero)

    @classmethod
    def fit(cls, logits: Floats, converted: Floats, users: Floats) -> "Recalibration":
        """From groups of users."""
        is_zero = logits <= -LOGIT_LIMIT
        of_zero = _smoothed_logit(converted[is_zero], users[is_zero], converted.sum() / users.sum())
        logits, converted, users = logits[~is_zero], converted[~is_zero], users[~is_zero]
        centre = logits @ users / max(users.sum(), 1)

        def loss(line: Floats) -> tuple[float, Floats]:
            eta = line[0] + line[1] * (logits - centre)
            excess = users * expit(eta) - converted
            # A unit prior around 1 keeps the slope finite where the groups separate perfectly.
            gradient = np.array([excess.sum(), excess @ (logits - centre) + line[1] - 1])
            return log_loss(eta, converted, users) + (line[1] - 1) ** 2 / 2, gradient

        start = [_smoothed_logit(converted, users, 0.5), 0]
        # A negative slope would turn the ranking upside down.
        level, slope = minimize(
            loss, start, jac=True, bounds=[(None, None), (0, None)], tol=1e-13
        ).x
        return cls(float(level - slope * centre), float(slope), of_zero)


def log_loss(logits: Floats, converted: Floats, users: Floats) -> float:
    """The total over groups of users."""
    return float(np.sum(users * np.logaddexp(0, logits) - converted * logits))


def _smoothed_logit(converted: Floats, users: Floats, usual_rate: float) -> float:
    """As if half a conversion more had been seen, at the usual rate."""
    return float(logit((converted.sum() + 0.5) / (users.sum() + 0.5 / usual_rate)))
