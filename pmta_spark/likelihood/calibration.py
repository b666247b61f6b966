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

    @classmethod
    def fit(cls, logits: Floats, converted: Floats, users: Floats) -> "Recalibration":
        """From groups of users. Some must have converted, and some not."""
        centre = np.average(logits, weights=users)

        def loss(line: Floats) -> tuple[float, Floats]:
            eta = line[0] + line[1] * (logits - centre)
            excess = users * expit(eta) - converted
            # A unit prior around 1 keeps the slope finite where the groups separate perfectly.
            gradient = np.array([excess.sum(), excess @ (logits - centre) + line[1] - 1])
            return log_loss(eta, converted, users) + (line[1] - 1) ** 2 / 2, gradient

        start = [logit(converted.sum() / users.sum()), 0]
        # A negative slope would turn the ranking upside down.
        level, slope = minimize(
            loss, start, jac=True, bounds=[(None, None), (0, None)], tol=1e-13
        ).x
        return cls(float(level - slope * centre), float(slope))


def log_loss(logits: Floats, converted: Floats, users: Floats) -> float:
    """The total over groups of users."""
    return float(np.sum(users * np.logaddexp(0, logits) - converted * logits))
