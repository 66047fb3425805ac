"""Logistic regression of two classes, in both formulations. Each loss is written from its own formula."""

import numpy as np
from scipy import special

from logit_spark.expressions.tree import Expression, call
from logit_spark.families.family import Family, MarginFamily


class Logistic(Family):
    """A family whose scores are log odds."""

    title = "Logistic regression"
    has_probability = True

    def inverse_link(self, scores: np.ndarray) -> np.ndarray:
        return special.expit(scores)

    def link(self, thresholds: np.ndarray) -> np.ndarray:
        return special.logit(thresholds)

    def probability_expression(self, margin: Expression) -> Expression:
        return call("sigmoid", margin)


class BinaryLogistic(Logistic):
    """−y log σ(m) − (1 − y) log(1 − σ(m)), for y in {0, 1}."""

    def targets(self, classes: np.ndarray) -> np.ndarray:
        return classes.astype(np.float64)

    def value_and_gradient(self, margins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        m, y = margins[0], targets
        # σ(m) = a / (a + b) and 1 − σ(m) = b / (a + b), with neither exponent above zero.
        log_a, log_b = np.minimum(m, 0), np.minimum(-m, 0)
        a, b = np.exp(log_a), np.exp(log_b)
        log_sum = np.log1p(a * b)
        value = y * (log_sum - log_a) + (1 - y) * (log_sum - log_b)
        # σ(m) − y, arranged so that nothing cancels when σ(m) is near 1.
        return value, (((1 - y) * a - y * b) / (a + b))[None]

    def hessian(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        tail = np.exp(-np.abs(margins))
        return (tail / (1 + tail) ** 2)[None]


class SignedLogistic(Logistic, MarginFamily):
    """log(1 + e^−gm), for g in {−1, +1}."""

    def loss(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tail = np.exp(-np.abs(z))
        return np.log1p(tail) - np.minimum(z, 0), -np.maximum(tail, z < 0) / (1 + tail)

    def second_derivative(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z))))
