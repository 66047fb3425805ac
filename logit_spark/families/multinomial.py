"""Logistic regression of any number of classes."""

import numpy as np
from scipy import special

from logit_spark.expressions.tree import Expression, call
from logit_spark.families.logistic import Logistic


class Multinomial(Logistic):
    """log Σ e^m − m[class]."""

    title = "Multinomial logistic regression"
    has_margin_per_class = True

    def value_and_gradient(self, margins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shifted = margins - margins.max(axis=0)
        gradient = np.exp(shifted)
        total = gradient.sum(axis=0)
        gradient /= total
        own = targets, np.arange(len(targets))
        gradient[own] -= 1
        return np.log(total) - shifted[own], gradient

    def hessian(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        p = self.probabilities(margins)
        return p[:, None] * (np.eye(len(p))[:, :, None] - p)

    def scores(self, margins: np.ndarray) -> np.ndarray:
        is_top = np.arange(len(margins))[:, None] == margins.argmax(axis=0)
        total = special.logsumexp(margins, axis=0)
        # For the likeliest class, 1 − p would lose its digits.
        rest_of_top = special.logsumexp(np.where(is_top, -np.inf, margins), axis=0)
        rest_of_others = total + np.log1p(-np.exp(margins - total) * ~is_top)
        return margins - np.where(is_top, rest_of_top, rest_of_others)

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        return special.softmax(margins, axis=0)

    def predictions(self, margins: np.ndarray) -> np.ndarray:
        return margins.argmax(axis=0)

    def probability_expression(self, margin: Expression) -> Expression:
        return call("softmax", margin)

    def prediction_expression(self, margin: Expression) -> Expression:
        return call("argmax", margin)
